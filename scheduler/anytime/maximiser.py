"""MAP on a wide model: the dual lowers an upper bound while local search raises the score.

The gap between the two rules out states. Once few enough are left, an exact run closes it.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import TooLargeError
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import Threads
from beliefmesh.scheduler.anytime.dual import Dual
from beliefmesh.scheduler.anytime.search import Search
from beliefmesh.scheduler.exact.plan import Budget, Question
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import Cover, cycle_cover, factor_cover, largest_join_graph
from beliefmesh.scheduler.variational.propagation import Outcome
from beliefmesh.scheduler.variational.rounds import exact_within, run_round, task_count
from beliefmesh.scheduler.variational.tables import ContradictionError, Indices, Reals, Tables

_PRECISION = 1e-9  # a gap of this share of the score is rounding
_FIRST_ROUND_SECONDS, _LONGEST_ROUND_SECONDS, _ROUND_GROWTH = 0.15, 30.0, 1.7
_DUAL_SWEEPS = 300  # that a round's regions must be small enough for
_SMOOTHING = 30.0  # the first temperature, in units of the gap for each factor
_DUAL_TOLERANCE = 1e-7
_CYCLE_SECONDS = 8e-5  # for each variable


class Finding(NamedTuple):
    """What a task found. Only one that ran the dual has a finite `bound`, and new `losses`."""

    assignment: Indices
    bound: float
    losses: Reals


class Maximiser:
    """`model` loses the states that cannot beat `best`, which is in its numbering."""

    def __init__(self, model: Tables, memory: float, seed: int | None) -> None:
        self.model, self.memory, self.rng = model, memory, np.random.default_rng(seed or 0)
        self.best, self.losses = np.zeros(len(model.sizes), dtype=np.int64), np.zeros(model.offsets[-1])
        self.answer = model.given_states(self.best), model.score(self.best)
        self.bound, self.rounds, self.tries_cycles = math.inf, 0, False
        self._round_seconds = _FIRST_ROUND_SECONDS

    @property
    def score(self) -> float:
        return self.answer[1]

    @property
    def is_proven(self) -> bool:
        return self.bound <= self._goal

    @property
    def _goal(self) -> float:
        return self.score + _PRECISION * max(1, abs(self.score)) if self.score > -math.inf else -math.inf

    def start(self, cover: Cover, tol: float, max_iter: int, clock: Clock) -> Outcome:
        """Run the dual on these regions, decode it, and climb from there."""
        dual, iterations, batch = Dual(self.model, cover), 0, 8
        descent = Clock(clock.left / 2, clock.counted, clock.stop)
        while True:
            steps, fall = dual.tighten(self._goal, tol, min(batch, max_iter - iterations), descent)
            iterations, batch = iterations + steps, 2 * batch
            self.bound = min(self.bound, dual.bound())
            self._offer(decoded := dual.decode(np.arange(len(self.best))))
            if self.is_proven or fall < tol or iterations >= max_iter or not descent.left:
                break
        clock.spend(descent.used)
        if not self.is_proven and clock.left:
            self.losses = dual.losses()
            del dual
            search = self._search(self.rng, clock)
            search.polish(decoded)
            self._offer(search.best)
        return Outcome(iterations, fall)

    def improve(self, executor: Executor, clock: Clock, until_possible: bool = False) -> None:
        """Work in ever longer rounds until the best assignment is proven, or just has a score at all."""
        tasks = task_count(executor, clock)
        while clock.left and not self.is_proven and not (until_possible and self.score > -math.inf):
            worker, seconds = copy.copy(self), self._round_seconds
            worker.memory = self.memory / tasks
            orders = list(enumerate(self.rng.spawn(tasks)))
            findings = run_round(executor, _work, orders, worker, clock, seconds)
            search = self._search(self.rng, clock)
            for finding in findings:
                search.fuse(finding.assignment.copy())
            self._offer(search.best)
            self.tries_cycles ^= findings[0].bound > self.bound - (self.bound - self.score) / 20
            self._prune(findings[0])
            if not self.is_proven and not (until_possible and self.score > -math.inf):
                self.finish_exactly(Threads(), min(seconds / 2, clock.left), clock)
            self.rounds += 1
            self._round_seconds = min(seconds * _ROUND_GROWTH, _LONGEST_ROUND_SECONDS)

    def finish_exactly(self, executor: Executor, seconds: float, clock: Clock) -> None:
        """Solve what is left of the model, if that fits."""
        budget = Budget(executor, seconds, int(self.memory))
        if seconds and (found := exact_within(self.model.shrunk(), Question("map"), budget, clock)):
            if found.log_value == -math.inf:
                raise ContradictionError
            self._offer(found.values)
            self.bound = self.score

    def _offer(self, assignment: Indices) -> None:
        if (score := self.model.score(assignment)) >= self.score:
            self.best, self.answer = assignment, (self.model.given_states(assignment), score)

    def _search(self, rng: np.random.Generator, clock: Clock) -> Search:
        return Search(self.model, self.best, self.losses, self.memory, rng, clock)

    def _prune(self, finding: Finding) -> None:
        if finding.bound == math.inf or finding.bound > self.bound + (self.bound - self.score) / 2:
            return  # a dual that ended far from the best one is a poor guide
        self.bound, self.losses = min(self.bound, finding.bound), finding.losses
        allowed: NDArray[np.bool_] = finding.bound - finding.losses >= 2 * self.score - self._goal
        allowed[self.model.offsets[:-1] + self.best] = True
        if self.score > -math.inf and not allowed.all():
            smaller = self.model.restricted(allowed)
            assert smaller is not None
            self.losses = self.losses[np.searchsorted(self.model.given_places, smaller.given_places)]
            self.model, self.best = smaller, smaller.own_states(self.answer[0])


def _work(order: tuple[int, np.random.Generator], state: Maximiser, clock: Clock) -> Finding:
    """The first task of a round spends half of its time on the dual. The others only search."""
    index, rng = order
    bound, losses, decoded = math.inf, state.losses, None
    if index == 0 and (dual := _descended(state, clock.portion(clock.left / 2))):
        bound, losses = dual.bound(), dual.losses()
        decoded = dual.decode(rng.permutation(len(state.best)))
        del dual
    search = Search(state.model, state.best, losses, state.memory, rng, clock)
    if decoded is not None:
        search.polish(decoded)
    if bound > search.score + _PRECISION * max(1, abs(search.score)):
        search.explore()
    return Finding(search.best, bound, losses)


def _short_cycles(state: Maximiser, clock: Clock) -> Cover | None:
    seconds = _CYCLE_SECONDS * len(state.best)
    if clock.left < 2 * seconds:
        return None
    clock.spend(seconds)
    try:
        cover = cycle_cover(state.model, 4, spare_steps=0)
    except TooLargeError:
        return None
    return (
        cover
        if cover.memory <= state.memory and cover.sweep_seconds <= 3 * clock.left / _DUAL_SWEEPS
        else None
    )


def _descended(state: Maximiser, clock: Clock) -> Dual | None:
    model = state.model
    cover = _short_cycles(state, clock) if state.tries_cycles else None
    cover = cover or largest_join_graph(model, clock.left / _DUAL_SWEEPS, state.memory, clock)
    cover = cover or factor_cover(model)
    if cover.memory > state.memory or not clock.left:
        return None
    dual = Dual(model, cover)
    dual.tighten(state.score, _DUAL_TOLERANCE, 5, clock)
    if (gap := min(state.bound, dual.bound()) - state.score) < math.inf and gap > 0:
        steps = int(clock.left / 4 / dual.sweep_seconds)
        hot = _SMOOTHING * gap / len(cover.homes)
        dual.smooth(np.geomspace(hot, hot / 100, min(steps, 10 * _DUAL_SWEEPS)), clock)
    dual.tighten(state.score, _DUAL_TOLERANCE, _DUAL_SWEEPS, clock)
    return dual


def possible_assignment(model: Tables, memory: float, clock: Clock) -> Indices | None:
    """An assignment that meets no zero, if one is found in time."""
    maximiser = Maximiser(model, memory, seed=0)
    maximiser.start(factor_cover(model), _DUAL_TOLERANCE, 20, clock)
    maximiser.improve(Threads(), clock, until_possible=True)
    return model.own_states(maximiser.answer[0]) if maximiser.score > -math.inf else None
