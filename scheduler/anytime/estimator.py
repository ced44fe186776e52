"""Ever better marginals: loopy BP, then exact runs on ever smaller cuts, checked by block sampling.

The cuts are biased and the chains are noisy. Time goes to whichever seems nearer the truth.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefmesh.base.execution import Executor
from beliefmesh.scheduler.anytime import ladder
from beliefmesh.scheduler.anytime.chains import Chains
from beliefmesh.scheduler.anytime.compensation import CutModel
from beliefmesh.scheduler.anytime.cuts import edge_strengths, search_seconds
from beliefmesh.scheduler.anytime.maximiser import possible_assignment
from beliefmesh.scheduler.anytime.search import Search
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import factor_cover
from beliefmesh.scheduler.variational.propagation import Propagation
from beliefmesh.scheduler.variational.rounds import run_round, task_count
from beliefmesh.scheduler.variational.tables import Reals, Tables

SETTLED = 0.01
"""The answer has converged when independent estimates of every probability agree to within this."""

_FINISHED, _FINISHED_IF_COUNTED = 1e-6, 1e-3
_BP_TOLERANCE, _BP_SWEEPS, _BP_DAMPING = 1e-6, 300, 0.3
_PUSH = 10.0  # in logarithms, away from BP's first answer
_OTHER_MODE, _LIGHTEST_MODE = 0.05, 12.0  # the least mean distance, and how far its log Z may be below
_FIRST_EPOCH_SECONDS, _EPOCH_GROWTH = 0.2, 4.0
_LONGEST_SAMPLING_SECONDS = 2.0
_PLAUSIBLE_NOISE = 25.0  # in variances
_FEWEST_PASSES, _MOST_PASSES = 8, 25


class Best(NamedTuple):
    """`residual` is the largest disagreement about a probability between independent estimates."""

    method: str
    marginals: Reals
    log_z: float
    residual: float
    factor_beliefs: Callable[[], Reals]


class Estimator:
    """`best` is replaced in one step, so that it can be read after an interrupt."""

    def __init__(self, model: Tables, memory: float, seed: int | None, clock: Clock) -> None:
        self.model, self.memory, self.rng = model, memory, np.random.default_rng(seed or 0)
        self.iterations, self._passes = 0, _MOST_PASSES // 2
        self._chains: Chains | None = None
        self._bias_share = 0.5  # of the squared distance between cuts and chains, what noise does not explain
        bp = Propagation(model, factor_cover(model))
        alone = edge_strengths(model, bp.factor_beliefs())
        self._guesses: list[Reals] = []
        self._bias = np.ones(len(model.sizes))  # for each variable, the squared distance between cuts
        self.best = self._deterministic = self._by_bp(bp, clock)
        # BP's beliefs show which edges matter, but it is often too sure that one does not.
        self.strengths = np.sqrt(alone * edge_strengths(model, self.best.factor_beliefs())) + alone / 50

    def improve(self, executor: Executor, clock: Clock, samples: bool) -> None:
        """Work in ever longer epochs, until time is up or nothing changes any more."""
        seconds = max(_FIRST_EPOCH_SECONDS, 3 * search_seconds(self.model))
        finished, epochs = _FINISHED_IF_COUNTED if clock.counted else _FINISHED, 0
        while clock.left > search_seconds(self.model) + 0.01 and (
            not epochs or self.best.residual > finished
        ):
            seconds = clock.left if clock.left < (1 + _EPOCH_GROWTH / 2) * seconds else seconds
            is_sampled = samples and epochs > 0 and self._deterministic.residual > _FINISHED_IF_COUNTED
            cutting = np.clip(1.3 - 1.2 * self._bias_share, 0.1, 0.85) if is_sampled else 1.0
            epoch = clock.portion(seconds)
            self._climb(executor, epoch.portion(cutting * seconds))
            if is_sampled:
                self._sample(executor, epoch)
            seconds, epochs = seconds * _EPOCH_GROWTH, epochs + 1

    def _by_bp(self, bp: Propagation, clock: Clock) -> Best:
        """Run BP from the usual start, and then from as far from its answer as can be."""
        model, rule = self.model, bp.rule(damping=_BP_DAMPING)
        self.iterations, residual = bp.settle(rule, _BP_TOLERANCE, _BP_SWEEPS, clock.portion(clock.left / 2))
        first, log_z, beliefs = bp.marginals(), bp.log_z(rule), bp.factor_beliefs()
        self._guesses, spread = [first], 1.0
        if residual < _BP_TOLERANCE and clock.left:
            own, push = (
                bp.tables.values[: len(first)],
                -_PUSH * np.sign(first - 1 / model.sizes.repeat(model.sizes)),
            )
            bp.restart()
            own += push
            bp.settle(bp.rule(), _BP_TOLERANCE, 4, clock)
            own -= push
            if bp.settle(rule, _BP_TOLERANCE, _BP_SWEEPS, clock).residual < _BP_TOLERANCE:
                second, other_log_z = bp.marginals(), bp.log_z(rule)
                spread = np.abs(first - second).max(initial=0)
                if np.abs(first - second).mean() > _OTHER_MODE and other_log_z > log_z - _LIGHTEST_MODE:
                    self._guesses.append(second)
                    first, log_z = ladder.mixture(model, self._guesses, [log_z, other_log_z])
        return Best("loopy BP", first, log_z, float(spread), partial(np.asarray, beliefs))

    def _climb(self, executor: Executor, clock: Clock) -> None:
        if clock.left < 2 * search_seconds(self.model):
            return
        model, tasks, last = self.model, task_count(executor, clock), self._deterministic
        rung = ladder.Rung(model, self.strengths, self._guesses, self._passes, int(self.memory / tasks))
        orders = list(enumerate(self.rng.spawn(tasks)))
        attempts = [a for a in run_round(executor, ladder.attempt, orders, rung, clock, clock.left) if a]
        if not attempts:
            return
        estimates = [attempt.mixed for attempt in attempts]
        marginals = ladder.consensus(model, estimates)
        surest = min(attempts, key=lambda attempt: attempt.mixed.doubts.sum() + attempt.mixed.residual)
        others = [a.mixed.marginals for a in attempts if a is not surest] or [last.marginals]
        residual = max(
            surest.mixed.residual, *(np.abs(other - surest.mixed.marginals).max() for other in others)
        )
        self._guesses = [mode.marginals for mode in surest.modes] if len(surest.modes) > 1 else [marginals]
        self._passes = int(np.clip(1.3 * surest.mixed.passes + 3, _FEWEST_PASSES, _MOST_PASSES))
        self.iterations += surest.mixed.passes
        beliefs = partial(CutModel(model, surest.cut, int(self.memory)).factor_beliefs, surest.mixed.messages)
        method = f"generalized BP (width {surest.cut.ordering.extent.width})"
        self._bias = np.mean([self._distances(other, surest.mixed.marginals) for other in others], axis=0)
        self._deterministic = Best(method, marginals, surest.mixed.log_z, float(residual), beliefs)
        self._blend()

    def _sample(self, executor: Executor, clock: Clock) -> None:
        self._chains = self._chains or self._new_chains(executor, clock)
        while self._chains and clock.left > 0.01:
            self._chains.advance(executor, clock, _LONGEST_SAMPLING_SECONDS)
            self._blend()

    def _new_chains(self, executor: Executor, clock: Clock) -> Chains | None:
        """They start far apart: near each mode, or else near draws from the marginals."""
        model, starts, spare = self.model, [], None
        for index in range(task_count(executor, clock)):
            losses = -np.log(self._guesses[index % len(self._guesses)] + 1e-300)
            drawn = model.least_states(losses - self.rng.gumbel(size=len(losses)))
            if model.score(drawn) == -math.inf:
                search = Search(model, drawn, losses, self.memory, self.rng, clock)
                search.polish(drawn)
                drawn = search.best
            if model.score(drawn) == -math.inf:
                spare = possible_assignment(model, self.memory, clock) if spare is None else spare
                if spare is None:
                    return None
                drawn = spare
            starts.append(drawn)
        return Chains(model, starts, self.memory, self.rng)

    def _distances(self, one: Reals, other: Reals) -> Reals:
        return np.add.reduceat((np.sqrt(one) - np.sqrt(other)) ** 2, self.model.offsets[:-1])

    def _blend(self) -> None:
        """Weigh cuts against chains for each variable, by the bias of the one and the noise of the other."""
        cuts, sampled = self._deterministic, self._chains and self._chains.estimate()
        if not sampled:
            self.best = cuts
            return
        mean, variances = sampled
        noise = np.add.reduceat(variances, self.model.offsets[:-1])
        noise += np.sqrt(noise).mean() ** 2 / 10 + 1e-300
        distance = self._distances(cuts.marginals, mean) + 1e-300
        bias = np.maximum(np.minimum(self._bias, distance) / 2, distance - _PLAUSIBLE_NOISE * noise)
        trust = noise / (noise + bias)
        self._bias_share = 1 - float(np.average(trust, weights=np.sqrt(distance)))
        error = float(4 * np.sqrt(variances * mean).max())  # two standard errors
        if cuts.residual <= min(error, SETTLED) and np.abs(cuts.marginals - mean).max() < 2 * error:
            self.best = cuts  # the chains have nothing to add, and nothing to object
            return
        marginals = mean + trust.repeat(self.model.sizes) * (cuts.marginals - mean)
        method, residual = f"{cuts.method} and block sampling", error + float(np.abs(marginals - mean).max())
        self.best = cuts._replace(method=method, marginals=marginals, residual=min(residual, 1.0))
