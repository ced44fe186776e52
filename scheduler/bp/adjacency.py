"""Which blocks of factors touch each total, for the schedules that follow the graph."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import compiled, inner
from beliefmesh.scheduler.bp.layout import Layout, Plan
from beliefmesh.scheduler.bp.sweeps import entry_range


class Adjacency(NamedTuple):
    """Total e is touched by `blocks[starts[e]:starts[e + 1]]`."""

    starts: NDArray[np.int64]
    blocks: NDArray[np.uint32]
    run_for_block: NDArray[np.uint32]


def adjacency_of(layout: Layout) -> Adjacency:
    plan = layout.plan
    run_for_block = np.arange(len(plan.runs), dtype=np.uint32).repeat(plan.runs["blocks"])
    adjacency = Adjacency(
        np.zeros(len(layout.priors) + 2, np.int64), np.empty_like(plan.entries), run_for_block
    )
    _sort_blocks(plan, adjacency)
    return adjacency


@compiled(_nrt=False)
def _sort_blocks(plan: Plan, adjacency: Adjacency) -> None:
    counts, cursors = adjacency.starts[2:], adjacency.starts[1:]  # each cursor ends at the next one's start
    for i in range(len(plan.entries)):
        counts[plan.entries[i]] += 1
    for entry in range(1, len(counts)):
        counts[entry] += counts[entry - 1]
    for block in range(len(adjacency.run_for_block)):
        for entry in block_entries(plan, adjacency, block):
            adjacency.blocks[cursors[entry]] = block
            cursors[entry] += 1


@inner(inline="always")
def block_entries(plan: Plan, adjacency: Adjacency, block: int) -> NDArray[np.uint32]:
    start, stop = entry_range(plan.runs[adjacency.run_for_block[block]], block, 1)
    return plan.entries[start:stop]


@inner(inline="always")
def blocks_at(adjacency: Adjacency, entry: int) -> NDArray[np.uint32]:
    return adjacency.blocks[adjacency.starts[entry] : adjacency.starts[entry + 1]]
