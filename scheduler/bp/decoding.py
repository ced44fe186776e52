"""From max-product messages to one assignment.

Taking each variable's best state on its own can mix two optima into a bad one. Here variables are decided
breadth first, each given those before it, which is exact on a forest.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import compiled
from beliefmesh.scheduler.bp.adjacency import Adjacency, block_entries, blocks_at
from beliefmesh.scheduler.bp.forest import Walk, walk
from beliefmesh.scheduler.bp.layout import Layout, Messages, Plan
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.sweeps import Reals, Workspace, new_workspace, propose


def decode(
    whole: Part,
    cardinalities: NDArray[np.int32],
    messages: Sequence[Messages],
    totals: Reals,
    clamped: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """A state for each variable that is not clamped, and -1 where the earlier choices left it none."""
    layout = Layout(whole, maximum=True, dtype=np.dtype(np.float64), schedule="sequential")
    layout.load(messages)
    adjacency, order = walk(layout, whole.widths, clamped)
    states = np.full(len(cardinalities), -1)
    values = (layout.priors, totals.astype(np.float64))
    _decide(layout.plan, adjacency, order, cardinalities == 2, values, states, new_workspace(layout, 0.0))
    return states


@compiled(_nrt=False)
def _decide(
    plan: Plan,
    adjacency: Adjacency,
    order: Walk,
    is_binary: NDArray[np.bool_],
    values: tuple[Reals, Reals],
    states: NDArray[np.int64],
    work: Workspace,
) -> None:
    scores, totals = values
    for variable in order.variables:
        start, stop = order.offsets[variable], order.offsets[variable + 1]
        for block in blocks_at(adjacency, start):
            run = plan.runs[adjacency.run_for_block[block]]
            propose(plan, run, block, 1, totals, work)
            entries = block_entries(plan, adjacency, block)
            for i in range(len(entries)):
                if start <= entries[i] < stop:
                    scores[entries[i]] += work.fresh[i]
        if is_binary[variable]:
            if not math.isnan(scores[start]):
                states[variable] = scores[start] > 0
                totals[start] = math.inf if states[variable] else -math.inf
            continue
        best = -math.inf
        for entry in range(start, stop):
            if scores[entry] > best:
                best, states[variable] = scores[entry], entry - start
        if best > -math.inf:
            for entry in range(start, stop):
                totals[entry] = 0.0 if entry - start == states[variable] else -math.inf
