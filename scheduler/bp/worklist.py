"""Largest change first: update only the factors whose inputs have moved.

A heap would cost more than the updates. Instead changes are taken in bands: all those within a factor of
the largest, and whatever they cause at that size, before any smaller one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import compiled
from beliefmesh.scheduler.bp.adjacency import Adjacency, adjacency_of, block_entries, blocks_at
from beliefmesh.scheduler.bp.layout import Plan
from beliefmesh.scheduler.bp.state import Outside, State
from beliefmesh.scheduler.bp.sweeps import Reals, Workspace, update_in_place

_BAND_RATIO = 8
_FLOOD_ADVANTAGE = 4  # how much cheaper a block is in a flood, on one thread
_SWEEPS_BETWEEN_ROUNDUPS = 8  # an oscillating corner must not starve the rest
_CROWDED = -1


class _Lists(NamedTuple):
    drift: Reals
    moved: NDArray[np.uint32]  # totals whose drift is in the band
    due: NDArray[np.uint32]  # blocks to update in this round
    is_due: NDArray[np.bool_]


class Worklist:
    """`floor` is the size of change that is no longer worth passing on."""

    def __init__(self, state: State, floor: float) -> None:
        self._state, self._floor = state, floor
        self._adjacency = adjacency_of(state.layout)
        self._blocks = blocks = state.layout.blocks
        moved = np.empty(len(state.drift), np.uint32)
        self._lists = _Lists(state.drift, moved, np.empty(blocks, np.uint32), np.zeros(blocks, bool))
        self._crowd = 1 / (_FLOOD_ADVANTAGE * state.threads) if state.layout.lanes > 1 else 1.0
        self._sweeps = 0

    def pending(self) -> float:
        """The largest change that has not been passed on."""
        return float(self._state.drift.max(initial=0))

    def relax(self, outside: Outside) -> float:
        """Do about one sweep's worth of updates, or fewer if none is left. Returns the work in sweeps."""
        state, done = self._state, 0
        self._sweeps += 1
        roundup = self._sweeps % _SWEEPS_BETWEEN_ROUNDUPS == 0
        while (largest := self.pending()) > self._floor and done < max(1, self._blocks):
            threshold = self._floor if roundup else max(self._floor, min(largest, 1e30) / _BAND_RATIO)
            limits = (threshold, 1.0 if roundup else float(self._blocks - done), self._crowd)
            updated = _work_band(
                state.plan, self._adjacency, self._lists, state.totals, state.workspace, limits
            )
            if updated == _CROWDED:
                self._lists.is_due[:] = False
                state.flood(outside)
                updated = self._blocks
            done, roundup = done + updated, False
        return done / max(1, self._blocks)


@compiled(_nrt=False)
def _work_band(
    plan: Plan, adjacency: Adjacency, lists: _Lists, totals: Reals, work: Workspace, limits: tuple[float, ...]
) -> int:
    """Pass on the changes above a threshold, in rounds, until none is left or the budget of blocks is spent.

    Gives up with `_CROWDED` when more than the given share is due, since a flood is then quicker.
    """
    (threshold, budget, crowd), (drift, moved, due, is_due) = limits, lists
    moved_count = updated = 0
    for entry in range(len(drift)):
        if drift[entry] > threshold:
            moved[moved_count] = entry
            moved_count += 1
            if moved_count > crowd * len(drift):
                return _CROWDED
    while moved_count:
        due_count = 0
        for entry in moved[:moved_count]:  # once a round, or a hub would be scanned for each neighbour
            drift[entry] = 0
            for block in blocks_at(adjacency, entry):
                if not is_due[block]:
                    is_due[block], due[due_count] = True, block
                    due_count += 1
        if due_count > crowd * len(due):
            return _CROWDED
        moved_count = 0
        for block in due[:due_count]:
            is_due[block] = False
            run = plan.runs[adjacency.run_for_block[block]]
            update_in_place(plan, run, block, totals, work)
            entries = block_entries(plan, adjacency, block)
            for i in range(len(entries)):
                entry, change = entries[i], abs(work.fresh[i]) / work.rate
                before = drift[entry]
                drift[entry] = change if change > before else before
                if before <= threshold < drift[entry]:
                    moved[moved_count] = entry
                    moved_count += 1
        updated += due_count
        if updated >= budget:
            break
    return updated
