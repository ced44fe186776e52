"""The arithmetic of one bucket: its message on the way to the root, and its beliefs on the way back.

On the way back, each message is overwritten with a weight: the posterior over its scope, divided by the
message. A bucket's inputs times its weight are then the posterior over its clique.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.scheduler.exact.blocks import (
    ALIGNED,
    CONSTANT,
    KIND,
    MAPPED,
    OFFSET,
    REPEATED,
    ROW_SIZE,
    START,
    SUMS,
    TABLE,
    Blocks,
    Walk,
    add_into,
    add_mapped,
    arrange,
    multiply_aligned,
    multiply_block,
    next_block,
    start_row,
)
from beliefmesh.scheduler.exact.kernel import flag, helper, kernel, widen
from beliefmesh.scheduler.exact.shrink import Domains, list_entries
from beliefmesh.scheduler.exact.store import SAFE_SPAN, Store, convert, extremes, settle
from beliefmesh.scheduler.exact.tree import NONE, Tree

_CHUNK = 16384  # entries of a message that are finished together, while they are in cache
_NEGLIGIBLE = -37.0  # 1 + exp(this) rounds to 1
_LEAST_PROBABILITY = 1e-300
_UNWANTED, _IN_PLACE = -1, -2  # inputs that need no room for sums; the second spans the whole clique


class Source(NamedTuple):
    """Where a run's factors come from. `entries` is scratch space for `list_entries`."""

    factors: FlatFactors
    domains: Domains
    entries: NDArray[np.int64]


class Share(NamedTuple):
    """One thread's part of a bucket."""

    part: int
    parts: int


@kernel
def prepare(source: Source, tree: Tree, store: Store, bucket: int, maximise: bool) -> None:
    """Load a bucket's factors, choose between plain numbers and logarithms, and convert its inputs."""
    span, table = 0.0, tree.first_input[bucket]
    while table != NONE:
        if table < len(source.factors.table_starts):
            axes = tree.scopes[tree.scope_offsets[table] : tree.scope_offsets[table + 1]]
            size = list_entries(source.factors, source.domains, table, axes, source.entries)
            logs = source.factors.log_values[source.factors.table_starts[table] :]
            values = store.values[store.starts[table] : store.starts[table] + size]
            for entry in range(size):
                values[entry] = logs[source.entries[entry]]
            low, high = extremes(values, flag(True), np.inf, -np.inf)
            settle(store, table, size, flag(True), low, high)
        span += store.spans[table]
        table = tree.next_input[table]
    store.adds_logs[bucket] = maximise or span > SAFE_SPAN
    table = tree.first_input[bucket]
    while table != NONE:
        convert(store, table, int(tree.table_sizes[table]), store.adds_logs[bucket])
        table = tree.next_input[table]


@kernel
def collect(
    tree: Tree, store: Store, walk: Walk, bucket: int, maximise: bool, share: Share
) -> tuple[float, float]:
    """Write a share of a prepared bucket's message, and return that share's `extremes`."""
    blocks, is_log = arrange(tree, store.starts, bucket, walk), store.adds_logs[bucket]
    message = store.values[store.starts[len(store.starts) - len(tree.rows) + bucket] :]
    first, end = blocks.number * share.part // share.parts, blocks.number * (share.part + 1) // share.parts
    low, high = np.inf, -np.inf
    while first < end:
        last = first + _CHUNK // blocks.length
        last = last if last < end else end
        chunk = message[first * blocks.length : last * blocks.length]
        for entry in range(len(chunk)):
            chunk[entry] = -np.inf if is_log else 0.0
        for state in range(tree.rows[bucket]):
            start_row(store.values, walk, blocks, state, first, is_log)
            for block in range(last - first):
                if multiply_block(store.values, walk, blocks, state, 0.0 if is_log else 1.0, is_log):
                    _eliminate(chunk[block * blocks.length :], walk.product, blocks.length, maximise, is_log)
                next_block(walk, blocks)
        low, high = extremes(chunk, is_log, low, high)
        first = last
    return low, high


@helper
def _eliminate(
    total: NDArray[np.float64], block: NDArray[np.float64], length: int, maximise: bool, is_log: bool
) -> None:
    if maximise:
        for entry in range(length):
            total[entry] = block[entry] if block[entry] > total[entry] else total[entry]
    elif is_log:
        for entry in range(length):
            gap = -abs(total[entry] - block[entry])  # NaN between two zeros
            larger = block[entry] if block[entry] > total[entry] else total[entry]
            total[entry] = larger + log(1 + exp(gap)) if gap > _NEGLIGIBLE else larger
    else:
        add_into(total, block, length)


@kernel
def ready_weight(tree: Tree, store: Store, bucket: int) -> None:
    """Put the weight that a bucket got from its parent in the bucket's own arithmetic."""
    message = len(store.starts) - len(tree.rows) + bucket
    convert(store, message, int(tree.table_sizes[message]), store.adds_logs[bucket])


@kernel
def distribute(
    tree: Tree,
    store: Store,
    walk: Walk,
    bucket: int,
    first_wanted: int,
    share: Share,
    marginal: NDArray[np.float64],
) -> None:
    """For a share of its variable's states, find their `marginal` and update the bucket's inputs.

    Tables from `first_wanted` on are overwritten: a message by its weight, and a factor by its belief.
    """
    blocks, is_log = arrange(tree, store.starts, bucket, walk), store.adds_logs[bucket]
    factors = len(store.starts) - len(tree.rows)
    weight, log_scale = store.values[store.starts[factors + bucket] :], store.log_scales[factors + bucket]
    scale, used = -log_scale if is_log else np.exp(-log_scale), 0
    for index in range(blocks.inputs):
        row = walk.inputs[index]
        if row[TABLE] < first_wanted:
            row[SUMS] = _UNWANTED
        elif row[ROW_SIZE] == blocks.length * blocks.number:
            row[SUMS] = _IN_PLACE
        else:
            row[SUMS], used = used, used + row[ROW_SIZE]
    sums, product = walk.sums, walk.product
    for state in range(share.part, tree.rows[bucket], share.parts):
        for entry in range(used):
            sums[entry] = 0.0
        for entry in range(blocks.length):
            walk.total[entry] = 0.0
        start_row(store.values, walk, blocks, state, widen(0), is_log)
        mass = 0.0
        for block in range(blocks.number):
            if multiply_block(store.values, walk, blocks, state, scale, is_log):
                multiply_aligned(product, weight[block * blocks.length :], blocks.length, is_log)
                for entry in range(blocks.length if is_log else 0):
                    product[entry] = exp(product[entry])
            else:
                for entry in range(blocks.length):
                    product[entry] = 0.0
            mass += _project(store.values, walk, blocks, state, factors, is_log)
            next_block(walk, blocks)
        marginal[state] = mass
        for index in range(blocks.inputs):
            row = walk.inputs[index]
            if row[SUMS] >= 0:
                if row[KIND] == REPEATED:
                    add_mapped(
                        sums[row[SUMS] :], walk.total, walk.maps[index * blocks.length :], blocks.length
                    )
                table = store.values[row[START] + state * row[ROW_SIZE] :]
                _overwrite(table, sums[row[SUMS] :], row[ROW_SIZE], row[TABLE] < factors, is_log)


@helper
def _project(
    values: NDArray[np.float64], walk: Walk, blocks: Blocks, state: int, factors: int, is_log: bool
) -> float:
    """Pass a block of the posterior to the inputs, and return its mass."""
    mass = add_into(walk.total, walk.product, blocks.length)
    for index in range(blocks.inputs):
        row = walk.inputs[index]
        if row[SUMS] == _IN_PLACE:
            table = values[row[START] + state * row[ROW_SIZE] + row[OFFSET] :]
            _overwrite(table, walk.product, blocks.length, row[TABLE] < factors, is_log)
        elif row[SUMS] != _UNWANTED and mass > 0:
            sums = walk.sums[row[SUMS] + row[OFFSET] :]
            if row[KIND] == CONSTANT:
                sums[0] += mass
            elif row[KIND] == ALIGNED:
                add_into(sums, walk.product, blocks.length)
            elif row[KIND] == MAPPED:
                add_mapped(sums, walk.product, walk.maps[index * blocks.length :], blocks.length)
    return mass


@helper
def _overwrite(
    table: NDArray[np.float64], posterior: NDArray[np.float64], length: int, is_factor: bool, is_log: bool
) -> None:
    if is_factor:
        for entry in range(length):
            table[entry] = posterior[entry]
    elif is_log:
        for entry in range(length):
            weight = log(posterior[entry]) - table[entry]
            table[entry] = weight if posterior[entry] > _LEAST_PROBABILITY else -np.inf
    else:
        for entry in range(length):
            table[entry] = posterior[entry] / table[entry] if posterior[entry] > 0 else 0.0
