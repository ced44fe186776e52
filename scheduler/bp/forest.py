"""Graphs with no loop: finding them, and the two passes that solve them exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import compiled
from beliefmesh.scheduler.bp.adjacency import Adjacency, adjacency_of, block_entries, blocks_at
from beliefmesh.scheduler.bp.layout import Layout, Plan
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.sweeps import Reals, Workspace, entry_range, propose

_NO_PARENT, _UNREACHED = -1, -2


def first_loop(part: Part, clamped: NDArray[np.bool_]) -> tuple[int, int] | None:
    """The group and row of a factor that closes a loop. A loop through a clamped variable is none."""
    roots = np.arange(len(part.widths), dtype=np.int32)
    for key, group in part.groups.items():
        if group.scopes.shape[1] > 1 and (row := _join(group.scopes, clamped, roots)) >= 0:
            return key, row
    return None


@compiled(_nrt=False)
def _join(scopes: NDArray[np.int32], clamped: NDArray[np.bool_], roots: NDArray[np.int32]) -> int:
    for row in range(len(scopes)):
        joined = -1
        for slot in range(scopes.shape[1]):
            root = scopes[row, slot]
            if clamped[root]:
                continue
            while roots[root] != root:
                roots[root] = roots[roots[root]]
                root = roots[root]
            if root == joined:
                return row
            if joined >= 0:
                roots[root] = joined
            else:
                joined = root
    return -1


class Walk(NamedTuple):
    """A breadth-first order of the free variables and of the factors, each laid out as its own block."""

    offsets: NDArray[np.int64]
    variable_for_entry: NDArray[np.int32]
    variables: NDArray[np.int32]
    blocks: NDArray[np.int64]
    parent_for_block: NDArray[np.int32]


def walk(layout: Layout, widths: NDArray[np.int32], clamped: NDArray[np.bool_]) -> tuple[Adjacency, Walk]:
    adjacency = adjacency_of(layout)
    order = Walk(
        np.append(0, widths.cumsum()),
        np.arange(len(widths), dtype=np.int32).repeat(widths),
        np.empty(len(widths) - clamped.sum(), np.int32),
        np.empty(layout.blocks, np.int64),
        np.full(layout.blocks, _UNREACHED, np.int32),
    )
    reached = _search(layout.plan, adjacency, order, clamped.copy())
    order.blocks[reached:] = np.flatnonzero(order.parent_for_block == _UNREACHED)
    order.parent_for_block[order.blocks[reached:]] = _NO_PARENT
    return adjacency, order


@compiled(_nrt=False)
def _search(plan: Plan, adjacency: Adjacency, order: Walk, seen: NDArray[np.bool_]) -> int:
    head = tail = reached = 0
    for root in range(len(seen)):
        if not seen[root]:
            seen[root], order.variables[tail] = True, root
            tail += 1
        while head < tail:
            parent = order.variables[head]
            head += 1
            for block in blocks_at(adjacency, order.offsets[parent]):
                if order.parent_for_block[block] != _UNREACHED:
                    continue
                order.parent_for_block[block], order.blocks[reached] = parent, block
                reached += 1
                for entry in block_entries(plan, adjacency, block):
                    child = order.variable_for_entry[entry]
                    if not seen[child]:
                        seen[child], order.variables[tail] = True, child
                        tail += 1
    return reached


@compiled(_nrt=False)
def two_passes(plan: Plan, adjacency: Adjacency, order: Walk, totals: Reals, work: Workspace) -> None:
    """From the leaves to the roots and back. Each message starts at zero and is written once."""
    count = len(order.blocks)
    for step in range(2 * count):
        upward = step < count
        block = order.blocks[count - 1 - step if upward else step - count]
        run = plan.runs[adjacency.run_for_block[block]]
        propose(plan, run, block, 1, totals, work)
        start, stop = entry_range(run, block, 1)
        for i in range(stop - start):
            entry = plan.entries[start + i]
            if (order.variable_for_entry[entry] == order.parent_for_block[block]) == upward:
                plan.messages[start + i] = work.fresh[i]
                totals[entry] += work.fresh[i]
