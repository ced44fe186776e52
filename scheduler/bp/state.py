"""The messages and totals of one shard, and the sweeps over them on all of its threads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads
from beliefmesh.base.team import Team
from beliefmesh.scheduler.bp import sweeps
from beliefmesh.scheduler.bp.layout import Layout, aligned_zeros
from beliefmesh.scheduler.bp.strips import share_out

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
        self._strips, spans = share_out(self.plan, self.threads)
        self._sums = sweeps.Sums(layout.priors, sinks, spans, self.totals, self.drift)

    def flood(self, outside: Outside = (), update: bool = True) -> float:
        """Update all messages from the same totals, add the totals up afresh, and return the residual."""
        plan, sums, work, threads = self.plan, self._sums, self._workspaces, self.threads
        residuals = self._team.run(
            lambda t: sweeps.flood(plan, self._strips[t], update, sums.totals, sums.sinks[t], work[t])
        )
        for entries, values in outside:
            sums.spans[0] = 0, len(self.totals)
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
