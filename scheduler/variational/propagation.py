"""Message passing between regions, by the update of Heskes, Albers and Kappen.

An outer region's table is always the sum of its factors and of the messages that it has received. An inner
region adds up what its outer regions would believe without it, and hands each a share of that total. The
shares make this generalized BP, its convergent variant, or descent on the dual of MAP.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefmesh.base.elementary import exp
from beliefmesh.base.progress import Progress
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import Cover
from beliefmesh.scheduler.variational.links import Links, make_links, peak_of, project, soft_maximum, spread
from beliefmesh.scheduler.variational.regions import Packed, Regions, zeros_over
from beliefmesh.scheduler.variational.tables import ContradictionError, Indices, Reals, Tables, owners_of

_LARGEST_MESSAGE = 1e6  # zeros can drive messages up without end, which would cost the tables their digits
_NEGLIGIBLE = -100.0  # a state this unlikely no longer counts in the residual
_MOST_INNER_SWEEPS, _INNER_GAIN = 20, 0.1


class Rule(NamedTuple):
    """Link l is handed `shares[l]` of its inner region's total, which takes in `pulls[i]` of `anchors`."""

    shares: Reals
    pulls: Reals
    anchors: Reals
    temperature: float
    damping: float


class State(NamedTuple):
    """The links of inner region i are `offsets[i]:offsets[i + 1]`. Each has a message to its outer region."""

    offsets: Indices
    links: Links
    tables: Packed
    messages: Packed
    totals: Packed
    incoming: Reals
    scratch: Reals


class Outcome(NamedTuple):
    iterations: int
    residual: float


class Propagation(Regions):
    def __init__(self, model: Tables, cover: Cover) -> None:
        super().__init__(model, cover.outer, cover.homes)
        self.cover, self.degrees, self.owners = cover, np.diff(cover.offsets), owners_of(cover.offsets)
        totals = zeros_over(cover.inner)
        sizes = np.diff(totals.offsets)
        starts = offsets_of(sizes[self.owners])
        links = make_links(cover.outer, cover.members, cover.inner, self.owners)
        messages, incoming = (
            Packed(starts, np.zeros(starts[-1])),
            np.empty((sizes * self.degrees).max(initial=1)),
        )
        self.state = State(cover.offsets, links, self.tables, messages, totals, incoming, self.scratch)
        self.forward = np.flatnonzero(sizes > 1)
        self.backward = self.forward[::-1].copy()
        self.sweep_seconds = cover.sweep_seconds

    def rule(self, damping: float = 0.0, convex: bool = False) -> Rule:
        """The rule that seeks a stationary point of the regions' free energy.

        A negative count that is not allowed, as none is if `convex`, gives way to the tangent of that
        region's entropy at `anchors`.
        """
        counts = self.cover.counts
        kept = np.where(convex | (self.degrees + counts < 1), np.maximum(counts, 0), counts)
        shares, totals = 1 / (self.degrees + kept), self.state.totals.values
        anchors = totals.copy() if convex else totals
        return Rule(shares[self.owners], (kept - counts) * shares, anchors, 1.0, float(damping))

    def restart(self) -> None:
        self.load_factors()
        self.state.messages.values[:] = self.state.totals.values[:] = 0

    def sweep(self, rule: Rule, sequence: Indices) -> float:
        """Update these inner regions in turn. Returns the largest undamped change in a log-ratio."""
        residual = _sweep(self.state, rule, sequence)
        if residual == math.inf:
            raise ContradictionError
        return residual

    def settle(
        self, rule: Rule, tol: float, max_iter: int, clock: Clock, inner: Indices | None = None
    ) -> Outcome:
        """Sweep back and forth over some inner regions, by default all, until the residual is below `tol`."""
        ways = (self.backward, self.forward) if inner is None else (inner[::-1].copy(), inner)
        with Progress("Generalized BP", max_iter) as progress:
            for iteration in range(1, max_iter + 1):
                residual = self.sweep(rule, ways[iteration % 2])
                clock.spend(self.sweep_seconds)
                progress.update(iteration)
                if residual < tol or not clock.left:
                    break
        return Outcome(iteration, residual)

    def descend(self, rule: Rule, tol: float, max_iter: int, clock: Clock) -> Outcome:
        """The double loop: minimise a convex bound on the free energy, move the anchors there, and repeat."""
        with Progress("Generalized BP", max_iter) as progress:
            for iteration in range(1, max_iter + 1):
                rule.anchors[:] = self.state.totals.values
                residual = self.sweep(rule, self.backward)
                progress.update(iteration)
                if (residual < tol and iteration > 1) or not clock.left:
                    break
                self.settle(rule, _INNER_GAIN * residual, _MOST_INNER_SWEEPS, clock)
        return Outcome(iteration, residual)

    def log_z(self, rule: Rule, outer: Indices | None = None, inner: Indices | None = None) -> float:
        """Minus the free energy of some regions, by default all. At temperature 0, a bound on every score."""
        outer = np.arange(len(self.tables.offsets) - 1) if outer is None else outer
        value = _log_z(self.state, rule, self.cover.counts, outer, self.forward if inner is None else inner)
        if value == -math.inf:
            raise ContradictionError
        return value


@kernel
def _sweep(state: State, rule: Rule, sequence: Indices) -> float:
    residual = 0.0
    for region in sequence:
        start, end = state.totals.offsets[region], state.totals.offsets[region + 1]
        total, pull = state.totals.values[start:end], rule.pulls[region]
        first, size = state.offsets[region], end - start
        for entry in range(size):
            total[entry] = pull * rule.anchors[start + entry] if pull else 0.0
        for link in range(first, state.offsets[region + 1]):
            incoming = state.incoming[(link - first) * size : (link - first + 1) * size]
            table = state.tables.values[state.tables.offsets[state.links.regions[link]] :]
            project(state.links, link, table, rule.temperature, incoming, state.scratch)
            message = state.messages.values[state.messages.offsets[link] :]
            for entry in range(size):
                total[entry] += incoming[entry] - message[entry]
        best = peak_of(total)
        peak = total[best]
        if peak == -np.inf:
            return np.inf
        for entry in range(size):
            total[entry] -= peak
        for link in range(first, state.offsets[region + 1]):
            change = _answer(state, rule, link, total, state.incoming[(link - first) * size :], best)
            residual = change if change > residual else residual
    return residual


@helper
def _answer(state: State, rule: Rule, link: int, total: Reals, belief: Reals, best: int) -> float:
    """Move an outer region's `belief` about an inner one to its share of the total."""
    message = state.messages.values[state.messages.offsets[link] :]
    share, peak, residual = rule.shares[link], belief[best], 0.0
    for entry in range(len(total)):
        if total[entry] == -np.inf:
            belief[entry] = -np.inf
            continue
        wanted, held = share * total[entry], belief[entry] - peak
        if abs(wanted - held) > residual and (wanted > _NEGLIGIBLE or held > _NEGLIGIBLE):
            residual = abs(wanted - held)
        step = (1 - rule.damping) * (wanted - held)
        belief[entry] = step if abs(message[entry] + step) < _LARGEST_MESSAGE else 0.0
        message[entry] += belief[entry]
    spread(state.links, link, state.tables.values[state.tables.offsets[state.links.regions[link]] :], belief)
    return residual


@kernel
def _log_z(state: State, rule: Rule, counts: Reals, outer: Indices, inner: Indices) -> float:
    value, tables = 0.0, state.tables
    for region in outer:
        value += soft_maximum(
            tables.values[tables.offsets[region] : tables.offsets[region + 1]], rule.temperature
        )
    for region in inner:
        total = state.totals.values[state.totals.offsets[region] : state.totals.offsets[region + 1]]
        share, best = rule.shares[state.offsets[region]], -np.inf
        log_mass = share * soft_maximum(total, 1 / share) if rule.temperature else 0.0
        for entry in range(len(total)):
            if total[entry] == -np.inf:
                continue
            kept = 0.0  # what the messages have taken from the model
            for link in range(state.offsets[region], state.offsets[region + 1]):
                kept -= state.messages.values[state.messages.offsets[link] + entry]
            best = kept if kept > best else best
            log_belief = share * total[entry] - log_mass
            value += exp(log_belief) * (kept - counts[region] * log_belief) if rule.temperature else 0.0
        value += 0.0 if rule.temperature else best
    return value
