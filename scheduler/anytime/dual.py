"""Descent on the dual of MAP: every step gives an upper bound on all scores, and none raises it."""

import math

import numpy as np

from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.propagation import Outcome, Propagation, Rule
from beliefmesh.scheduler.variational.tables import Reals


class Dual(Propagation):
    """TRW-S, on regions of any size (Kolmogorov's sequential reweighted message passing)."""

    def bound(self) -> float:
        return self.log_z(self._rule(np.zeros(len(self.owners))))

    def tighten(self, goal: float, tol: float, max_iter: int, clock: Clock) -> Outcome:
        """Sweep until the bound is down to `goal`, or falls by less than `tol` of its size."""
        onward, back = self._chain_rules()
        bound, fall, iterations = math.inf, math.inf, 0
        while iterations < max_iter and bound > goal and fall >= tol and (clock.left or not iterations):
            self.sweep(onward, self.forward)
            self.sweep(back, self.backward)
            clock.spend(self.sweep_seconds)
            before, bound, iterations = bound, self.bound(), iterations + 1
            fall = (before - bound) / max(abs(bound), 1)
        self.smooth(np.zeros(1), clock)  # leaves nothing in the inner regions, where decoding would miss it
        return Outcome(iterations, max(fall, 0.0))

    def smooth(self, temperatures: Reals, clock: Clock) -> None:
        """Descend on a smoothed dual, which has no corners in which to get stuck."""
        shares = 1 / self.degrees[self.owners]
        for temperature in temperatures:
            self.sweep(self._rule(shares, temperature), self.forward)
            self.sweep(self._rule(shares, temperature), self.backward)
            clock.spend(2 * self.sweep_seconds)
            if not clock.left:
                break

    def _chain_rules(self) -> tuple[Rule, Rule]:
        """In each direction, an inner region shares its total among the outer ones that lead further."""
        members, owners, regions = self.cover.members, self.owners, len(self.tables.offsets)
        first, last = np.full(regions, len(self.degrees)), np.full(regions, -1)
        np.minimum.at(first, members, owners)
        np.maximum.at(last, members, owners)
        onward, back = last[members] > owners, first[members] < owners
        chains = np.maximum(np.maximum(np.bincount(owners, onward), np.bincount(owners, back)), 1)[owners]
        return self._rule(onward / chains), self._rule(back / chains)

    def _rule(self, shares: Reals, temperature: float = 0.0) -> Rule:
        return Rule(shares, np.zeros(len(self.degrees)), self.state.totals.values, float(temperature), 0.0)
