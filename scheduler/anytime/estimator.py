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
from beliefmesh.scheduler.anytime.compensation import CutModel, Estimate
from beliefmesh.scheduler.anytime.cuts import search_seconds
from beliefmesh.scheduler.anytime.maximiser import possible_assignment
from beliefmesh.scheduler.anytime.search import Search
from beliefmesh.scheduler.anytime.start import Start
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.rounds import run_round, task_count
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables

SETTLED = 0.01
"""An answer has converged when independent estimates of it agree to within this."""

_FINISHED, _FINISHED_IF_COUNTED = 1e-6, 1e-3
_FIRST_EPOCH_SECONDS, _EPOCH_GROWTH = 0.2, 4.0
_LONGEST_SAMPLING_SECONDS = 2.0
_PLAUSIBLE_NOISE = 25.0  # in variances
_FEWEST_PASSES, _MOST_PASSES = 8, 25


class Best(NamedTuple):
    """`residual` is how far apart independent estimates of a probability are."""

    method: str
    marginals: Reals
    log_z: float
    residual: float
    log_z_residual: float
    factor_beliefs: Callable[[], Reals]

    def residual_for(self, task: str) -> float:
        return self.log_z_residual if task == "log_z" else self.residual


class Estimator:
    """`best` is replaced in one step, so that it can be read after an interrupt."""

    def __init__(self, model: Tables, start: Start, memory: float, seed: int | None) -> None:
        self.model, self.strengths, self.memory = model, start.strengths, memory
        self.rng, self.iterations = np.random.default_rng(seed or 0), start.iterations
        self._guesses, self._passes = start.modes, _MOST_PASSES // 2
        self._chains: Chains | None = None
        self._bias = np.ones(len(model.sizes))  # for each variable, the squared distance between cuts
        self._bias_share = 0.5  # of the distance between cuts and chains, what noise does not explain
        marginals, log_z = ladder.mixture(model, start.modes, start.log_zs)
        beliefs = partial(np.asarray, start.factor_beliefs)
        self.best = self._deterministic = Best("loopy BP", marginals, log_z, start.spread, math.inf, beliefs)
        self.possible: Indices | None = None

    def find_possible(self, clock: Clock) -> None:
        """Cuts can agree on a model that has no possible assignment at all, so look for one."""
        self.possible = self.model.least_states(-self.best.marginals)
        if self.model.score(self.possible) == -math.inf:
            self.possible = None  # until one is found, in case of an interrupt
            self.possible = possible_assignment(self.model, self.memory, clock)

    def improve(self, executor: Executor, clock: Clock, task: str) -> None:
        """Work in ever longer epochs, until time is up or nothing changes any more."""
        seconds = max(_FIRST_EPOCH_SECONDS, 3 * search_seconds(self.model))
        finished, epochs = _FINISHED_IF_COUNTED if clock.counted else _FINISHED, 0
        while clock.left > search_seconds(self.model) + 0.01 and (
            not epochs or self.best.residual_for(task) > finished
        ):
            seconds = clock.left if clock.left < (1 + _EPOCH_GROWTH / 2) * seconds else seconds
            is_sampled = (
                task == "marginals" and epochs > 0 and self._deterministic.residual > _FINISHED_IF_COUNTED
            )
            cutting = np.clip(1.3 - 1.2 * self._bias_share, 0.1, 0.85) if is_sampled else 1.0
            epoch = clock.portion(seconds)
            self._climb(executor, epoch.portion(cutting * seconds))
            if is_sampled:
                self._sample(executor, epoch)
            seconds, epochs = seconds * _EPOCH_GROWTH, epochs + 1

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
        rivals: list[Estimate | Best] = [a.mixed for a in attempts if a is not surest] or [last]
        others = [rival.marginals for rival in rivals]
        log_z_residual = max(
            surest.mixed.residual, *(abs(rival.log_z - surest.mixed.log_z) for rival in rivals)
        )
        residual = max(
            surest.mixed.residual, *(np.abs(other - surest.mixed.marginals).max() for other in others)
        )
        self._guesses = [mode.marginals for mode in surest.modes] if len(surest.modes) > 1 else [marginals]
        self._passes = int(np.clip(1.3 * surest.mixed.passes + 3, _FEWEST_PASSES, _MOST_PASSES))
        self.iterations += surest.mixed.passes
        beliefs = partial(CutModel(model, surest.cut, int(self.memory)).factor_beliefs, surest.mixed.messages)
        method = f"generalized BP (width {surest.cut.ordering.extent.width})"
        self._bias = np.mean([self._distances(other, surest.mixed.marginals) for other in others], axis=0)
        self._deterministic = Best(
            method, marginals, surest.mixed.log_z, float(residual), log_z_residual, beliefs
        )
        self._blend()

    def _sample(self, executor: Executor, clock: Clock) -> None:
        self._chains = self._chains or self._new_chains(executor, clock)
        while self._chains and clock.left > 0.01:
            self._chains.advance(executor, clock, _LONGEST_SAMPLING_SECONDS)
            self._blend()

    def _new_chains(self, executor: Executor, clock: Clock) -> Chains | None:
        """They start far apart, so that stuck chains disagree: near each mode, and else anywhere."""
        model, starts = self.model, []
        for index in range(task_count(executor, clock)):
            guess = self._guesses[index] if index < len(self._guesses) else np.ones(model.offsets[-1])
            losses = -np.log(guess + 1e-300)
            drawn = model.least_states(losses - self.rng.gumbel(size=len(losses)))
            if model.score(drawn) == -math.inf:
                search = Search(model, drawn, losses, self.memory, self.rng, clock)
                search.polish(drawn)
                drawn = search.best
            if model.score(drawn) > -math.inf:
                self.possible = drawn
            elif self.possible is None:
                return None
            starts.append(self.possible)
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
