"""Exact inference on a cut model, with messages between the copies of each variable to make up for the cut.

This is belief propagation on a join graph (Choi and Darwiche's edge deletion), at a junction tree's speed.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefmesh.base.threads import Threads
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.anytime.cuts import Cut
from beliefmesh.scheduler.exact.plan import Budget, Plan, Question
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.shrink import Shrunk, Structure
from beliefmesh.scheduler.exact.slices import answer
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.rounds import OutOfTimeError, pace_keeper
from beliefmesh.scheduler.variational.tables import Reals, Tables, runs, whole_domains

TOLERANCE = 1e-5

_FLOOR = -100.0
_MOST_PASSES = 100
_MOST_DAMPING = 0.6


class Estimate(NamedTuple):
    """`residual` is how far the copies still disagree. `doubts` is how far each marginal hangs on the cut."""

    marginals: Reals
    log_z: float
    passes: int
    residual: float
    doubts: Reals
    messages: Reals


class CutModel:
    """Each copy of a split variable has one more factor, which holds the message from the other copies."""

    def __init__(self, model: Tables, cut: Cut, memory: int) -> None:
        self.model, self.order, self.memory = model, cut.ordering.order, memory
        sizes, offsets, scopes = cut.structure
        is_split = np.bincount(cut.origins) > 1
        copies = np.flatnonzero(is_split[cut.origins])
        self.widths, variables = sizes[copies], cut.origins[copies]
        self.starts, own = offsets_of(self.widths), len(model.factors.log_values)
        factors = FlatFactors(
            np.concatenate([offsets, offsets[-1] + 1 + np.arange(len(copies))]),
            np.concatenate([scopes, copies.astype(np.int32)]),
            np.concatenate([model.factors.table_starts, own + self.starts[:-1]]),
            np.concatenate([model.factors.log_values, np.zeros(self.starts[-1])]),
        )
        domains = whole_domains(sizes)
        self.shrunk = Shrunk(factors, domains, Structure(sizes, factors.scope_offsets, factors.scopes))
        self.copy_states = runs(domains.offsets[copies], self.widths)
        self.variable_states = runs(model.offsets[variables], self.widths)
        edges = np.bincount(scopes, minlength=len(sizes))
        self.elsewhere = (1 - edges[copies] / np.bincount(cut.origins, edges)[variables]).repeat(self.widths)

    @property
    def messages(self) -> Reals:
        return self.shrunk.factors.log_values[len(self.model.factors.log_values) :]

    def plan(self, question: Question) -> Plan:
        return make_plan(
            self.shrunk, question, Budget(Threads(), 1e9, self.memory), self.order, improve=False
        )

    def settle(self, plan: Plan, guess: Reals, clock: Clock) -> Estimate | None:
        """Iterate from a guess at the marginals. None if there is no time, or the zeros leave no state."""
        self.messages[:] = self.elsewhere * np.log(np.maximum(guess[self.variable_states], 1e-9))
        estimate, first, damping, longest = None, None, 0.0, 0.0
        for passes in range(1, _MOST_PASSES + 1):
            if clock.left <= longest:
                break
            before = clock.used
            try:
                log_z, beliefs = answer(plan, Threads(), watch=pace_keeper(clock))
            except OutOfTimeError:
                break
            clock.spend(2 * plan.cost.seconds)
            longest = max(longest, clock.used - before)
            if log_z == -math.inf:
                return None
            marginals, correction, wanted = self._combine(beliefs)
            residual = np.abs(beliefs[self.copy_states] - marginals[self.variable_states]).max(initial=0)
            if estimate and residual > 0.8 * estimate.residual:
                damping = min(damping + 0.15, _MOST_DAMPING)
            first = beliefs[: len(marginals)] if first is None else first
            doubts = np.add.reduceat(np.abs(marginals - first), self.model.offsets[:-1])
            estimate = Estimate(
                marginals, log_z + correction, passes, float(residual), doubts, self.messages.copy()
            )
            if residual < TOLERANCE:
                break
            self.messages[:] = (1 - damping) * wanted + damping * self.messages
        return estimate

    def factor_beliefs(self, messages: Reals) -> Reals:
        self.messages[:] = messages
        return answer(self.plan(Question("beliefs")), Threads(), self.model.table_offsets).values

    def _combine(self, beliefs: Reals) -> tuple[Reals, float, Reals]:
        """The marginals, the Bethe correction to log Z, and the messages that the copies would now send."""
        model, states = self.model, self.variable_states
        logs = np.log(np.maximum(beliefs, 1e-300))
        cavities = logs[self.copy_states] - self.messages
        totals = logs[: model.offsets[-1]].copy()
        totals[states] = np.bincount(states, cavities)[states]
        peaks = np.maximum.reduceat(totals, model.offsets[:-1])
        weights = np.exp(totals - peaks.repeat(model.sizes))
        correction = float((peaks + np.log(np.add.reduceat(weights, model.offsets[:-1]))).sum())
        wanted = totals[states] - cavities
        wanted -= np.maximum.reduceat(wanted, self.starts[:-1]).repeat(self.widths)
        return model.normalised(weights), correction, np.maximum(wanted, _FLOOR)
