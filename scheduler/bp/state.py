"""The messages and totals of one shard, and the sweeps over them on all of its threads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads
from beliefmesh.base.team import Team
from beliefmesh.scheduler.bp import sweeps
from beliefmesh.scheduler.bp.layout import Layout, aligned_zeros

_ENTRIES_PER_THREAD = 30_000  # with fewer, waking a thread takes longer than its work

Outside = Sequence[tuple[NDArray[np.int64], NDArray[np.floating]]]
"""What other shards add to the totals: positions, and values for them."""


class State:
    def __init__(self, layout: Layout, damping: float, tracks_drift: bool) -> None:
        self.layout, self.plan = layout, layout.plan
        self.threads = max(1, min(available_threads(), len(self.plan.entries) // _ENTRIES_PER_THREAD))
        self._team = Team(self.threads)
        self._workspaces = [sweeps.new_workspace(layout, damping) for _ in range(self.threads)]
        self.workspace = self._workspaces[0]
        count = len(layout.priors)
        self.totals = layout.priors.copy()
        self.drift = np.zeros(count if tracks_drift else 0, layout.dtype)
        sinks = aligned_zeros(self.threads * count, layout.dtype).reshape(self.threads, count)
        spans = np.array([(0, count), *map(self._span, range(1, self.threads))], np.int64)
        self._sums = sweeps.Sums(layout.priors, sinks, spans, self.totals, self.drift)

    def _span(self, thread: int) -> tuple[int, int]:
        """The range of totals that a thread's share of the factors touches."""
        low, high = len(self.totals), 0
        for run in self.plan.runs:
            blocks = run["blocks"] * np.array([thread, thread + 1]) // self.threads
            start, stop = run["message_start"] + blocks * run["message_step"]
            if start < stop:
                entries = self.plan.entries[start:stop]
                low, high = min(low, int(entries.min())), max(high, int(entries.max()) + 1)
        return low, high

    def flood(self, outside: Outside = (), update: bool = True) -> float:
        """Update all messages from the same totals, add the totals up afresh, and return the residual."""
        plan, sums, work, threads = self.plan, self._sums, self._workspaces, self.threads
        residuals = self._team.run(
            lambda t: sweeps.flood(plan, (t, threads), update, sums.totals, sums.sinks[t], work[t])
        )
        for entries, values in outside:
            with np.errstate(invalid="ignore"):
                sums.sinks[0, entries] += values
        self._team.run(lambda t: sweeps.collect(sums, (t, threads), work[t]))
        return worst(residuals)

    def update_in_turn(self, outside: Outside) -> float:
        """Update each factor from the newest messages, and return the residual."""
        residual = sweeps.update_in_turn(self.plan, self.totals, self.workspace)
        self.flood(outside, update=False)  # or rounding would build up in the totals
        return float(residual)


def worst(residuals: Sequence[float]) -> float:
    """The largest, or NaN if there is one."""
    return float(max(residuals, key=lambda residual: (residual != residual, residual)))
