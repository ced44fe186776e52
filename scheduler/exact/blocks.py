"""Walking the product of a bucket's inputs in blocks that stay in cache. No clique is ever stored.

A block covers the fastest axes of the bucket's message, for one state (a row) of its variable. Tables hold
plain numbers or logarithms, and the caller says which.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.kernel import helper, vector_helper
from beliefmesh.scheduler.exact.tree import NONE, Extent, Tree

_USUAL_BLOCK, _SHORT_BLOCK, _LARGEST_BLOCK = 1024, 96, 8192
_MOST_MAPPED = 1 << 17  # inputs × block

# How an input meets the blocks: one entry for each block, the same entries for all, a run of entries
# as long as the block, or entries found through a map.
CONSTANT, REPEATED, ALIGNED, MAPPED = range(4)
# The columns of `Walk.inputs`. One stride for each axis of the message follows them.
TABLE, KIND, START, ROW_SIZE, OFFSET, SUMS, _STRIDES = range(7)


class Walk(NamedTuple):
    """One thread's scratch space."""

    inputs: NDArray[np.int64]
    maps: NDArray[np.uint32]  # for each input, the entry under each position of a block
    radices: NDArray[np.int64]  # the sizes of the message's axes
    digits: NDArray[np.int64]  # the current block's states on the axes outside it
    repeated: NDArray[np.float64]  # the product of the REPEATED inputs
    product: NDArray[np.float64]
    total: NDArray[np.float64]
    sums: NDArray[np.float64]  # the beliefs over one row of each input


class Blocks(NamedTuple):
    inputs: int
    outer_axes: int
    length: int
    number: int


def new_walk(extent: Extent, distributes: bool) -> Walk:
    block = int(min(extent.entries, _LARGEST_BLOCK))
    return Walk(
        np.empty((extent.inputs, _STRIDES + extent.width), dtype=np.int64),
        np.empty(max(extent.inputs, min(extent.inputs * block, _MOST_MAPPED)), dtype=np.uint32),
        np.empty(extent.width, dtype=np.int64),
        np.empty(extent.width, dtype=np.int64),
        np.empty(block),
        np.empty(block),
        np.empty(block),
        np.empty(int(extent.input_row_entries) if distributes else 0),
    )


def walk_bytes(extent: Extent, distributes: bool) -> float:
    block = min(extent.entries, _LARGEST_BLOCK)
    maps, listed = min(extent.inputs * block, _MOST_MAPPED), extent.inputs * (_STRIDES + extent.width + 1)
    return 4 * maps + 8 * (listed + 3 * block + (extent.input_row_entries if distributes else 0))


@helper
def arrange(tree: Tree, starts: NDArray[np.int64], bucket: int, walk: Walk) -> Blocks:
    """Choose a bucket's blocks, and work out how each input meets them."""
    message = len(tree.table_sizes) - len(tree.rows) + bucket
    axes = tree.scopes[tree.scope_offsets[message] : tree.scope_offsets[message + 1]]
    count, table = 0, tree.first_input[bucket]
    while table != NONE:
        walk.inputs[count, TABLE], table = table, tree.next_input[table]
        count += 1
    outer, length, number = len(axes), 1, 1
    for axis in range(len(axes) - 1, -1, -1):
        walk.radices[axis] = tree.sizes[axes[axis]]
        longer = length * walk.radices[axis]
        limit = _LARGEST_BLOCK if length < _SHORT_BLOCK else _USUAL_BLOCK
        if outer == axis + 1 and longer <= limit and longer * count <= _MOST_MAPPED:
            outer, length = axis, longer
        else:
            number *= walk.radices[axis]
    for index in range(count):
        row, entries = walk.inputs[index], walk.maps[index * length :]
        first, place = tree.scope_offsets[row[TABLE]], tree.scope_offsets[row[TABLE] + 1] - 1
        entries[0], mapped, stride, inner = 0, 1, 1, 1
        for axis in range(len(axes) - 1, -1, -1):
            step = 0
            if place >= first and tree.scopes[place] == axes[axis]:
                step, stride, place = stride, stride * walk.radices[axis], place - 1
            row[_STRIDES + axis] = step
            if axis >= outer:
                for entry in range(mapped * (walk.radices[axis] - 1)):
                    entries[mapped + entry] = entries[entry] + step
                mapped, inner = mapped * walk.radices[axis], stride
        row[START], row[ROW_SIZE] = starts[row[TABLE]], stride
        row[KIND] = (
            CONSTANT
            if inner == 1
            else ALIGNED
            if inner == length
            else REPEATED
            if inner == stride
            else MAPPED
        )
    return Blocks(count, outer, length, number)


@helper
def start_row(
    values: NDArray[np.float64], walk: Walk, blocks: Blocks, state: int, block: int, is_log: bool
) -> None:
    """Go to a block, for one state of the bucket's variable."""
    for axis in range(blocks.outer_axes - 1, -1, -1):
        walk.digits[axis], block = block % walk.radices[axis], block // walk.radices[axis]
    for entry in range(blocks.length):
        walk.repeated[entry] = 0.0 if is_log else 1.0
    for index in range(blocks.inputs):
        row = walk.inputs[index]
        row[OFFSET] = 0
        for axis in range(blocks.outer_axes):
            row[OFFSET] += walk.digits[axis] * row[_STRIDES + axis]
        if row[KIND] == REPEATED:
            table = values[row[START] + state * row[ROW_SIZE] :]
            _multiply_mapped(walk.repeated, table, walk.maps[index * blocks.length :], blocks.length, is_log)


@helper
def next_block(walk: Walk, blocks: Blocks) -> None:
    for axis in range(blocks.outer_axes - 1, -1, -1):
        move = 1 if walk.digits[axis] + 1 < walk.radices[axis] else -walk.digits[axis]
        walk.digits[axis] += move
        for index in range(blocks.inputs):
            walk.inputs[index, OFFSET] += move * walk.inputs[index, _STRIDES + axis]
        if move == 1:
            break


@helper
def multiply_block(
    values: NDArray[np.float64], walk: Walk, blocks: Blocks, state: int, scale: float, is_log: bool
) -> bool:
    """Put `scale` times the inputs in `walk.product`. False, with nothing done, if all is plainly zero."""
    for index in range(blocks.inputs):
        row = walk.inputs[index]
        if row[KIND] == CONSTANT:
            value = values[row[START] + state * row[ROW_SIZE] + row[OFFSET]]
            scale = scale + value if is_log else scale * value
    if scale == (-np.inf if is_log else 0.0):
        return False
    product, repeated = walk.product, walk.repeated
    for entry in range(blocks.length):
        product[entry] = repeated[entry] + scale if is_log else repeated[entry] * scale
    for index in range(blocks.inputs):
        row = walk.inputs[index]
        table = values[row[START] + state * row[ROW_SIZE] + row[OFFSET] :]
        if row[KIND] == ALIGNED:
            multiply_aligned(product, table, blocks.length, is_log)
        elif row[KIND] == MAPPED:
            _multiply_mapped(product, table, walk.maps[index * blocks.length :], blocks.length, is_log)
    return True


@helper
def multiply_aligned(
    product: NDArray[np.float64], table: NDArray[np.float64], length: int, is_log: bool
) -> None:
    for entry in range(length):
        product[entry] = product[entry] + table[entry] if is_log else product[entry] * table[entry]


@helper
def _multiply_mapped(
    product: NDArray[np.float64],
    table: NDArray[np.float64],
    entries: NDArray[np.uint32],
    length: int,
    is_log: bool,
) -> None:
    for entry in range(length):
        value = table[entries[entry]]
        product[entry] = product[entry] + value if is_log else product[entry] * value


@vector_helper
def add_into(total: NDArray[np.float64], block: NDArray[np.float64], length: int) -> float:
    """Add a block to a total, and return the block's sum."""
    mass = 0.0
    for entry in range(length):
        total[entry] += block[entry]
        mass += block[entry]
    return mass


@helper
def add_mapped(
    total: NDArray[np.float64], block: NDArray[np.float64], entries: NDArray[np.uint32], length: int
) -> None:
    for entry in range(length):
        total[entries[entry]] += block[entry]
