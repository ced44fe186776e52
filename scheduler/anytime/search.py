"""Local search for a high-scoring assignment: exact moves on large blocks, annealing, and fusion."""

import math

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.anytime.annealing import anneal, sweep_seconds
from beliefmesh.scheduler.anytime.blocks import largest_block, random_block
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables

_SMALL_BLOCK, _LARGE_BLOCK = 2.0**11, 2.0**17
_PATIENCE = 3  # moves that gain nothing, before a climb ends
_MOST_RIVALS = 3  # states that a move offers each variable, on average
_ANNEALING_SECONDS = 0.03
_COOLING = (1.0, 1.0, 0.8, 0.6, 0.4)
_LEAST_GAIN, _LEAST_LOSS = 1e-9, 1e-2


def softened(model: Tables) -> Tables:
    """The model with a penalty in place of each zero, so that meeting fewer of them counts as better."""
    logs = model.factors.log_values
    finite = np.isfinite(logs)
    if finite.all():
        return model
    low, high = logs.min(where=finite, initial=0), logs.max(where=finite, initial=0)
    return model.with_logs(np.where(finite, logs, low - 1000 * (1 + high - low)))


class Search:
    """`best` only ever improves. `losses` says how unpromising each state is, and is 0 for the likeliest."""

    def __init__(
        self,
        model: Tables,
        start: Indices,
        losses: Reals,
        memory: float,
        rng: np.random.Generator,
        clock: Clock,
    ) -> None:
        self.model, self.soft, self.rng, self.clock = model, softened(model), rng, clock
        self.losses = np.minimum(losses, 1e100)
        ties = np.count_nonzero(losses < _LEAST_LOSS) - len(model.sizes)
        self._is_unguided = ties > (len(losses) - len(model.sizes)) * 0.8
        self.best, self.score = start, self.soft.score(start)
        self.largest = largest_block(model, memory)
        self.size = min(_SMALL_BLOCK, self.largest)

    def polish(self, start: Indices) -> None:
        """Climb from an assignment, and keep what is good in it."""
        self.fuse(self._climb(anneal(self.soft, start, np.zeros(3), self.rng, self.clock)))

    def explore(self) -> None:
        """Until time is up, leave the best assignment and climb again, mostly in the way that does best."""
        ways = (self._heat_sites, self._heat_blocks, self._follow_dual)
        merits, temperatures = np.ones(len(ways)), np.full(len(ways), self._first_temperature())
        while self.clock.left:
            way, before = self.rng.choice(len(ways), p=merits / merits.sum()), self.score
            self.size = min(
                _SMALL_BLOCK * (_LARGE_BLOCK / _SMALL_BLOCK) ** self.rng.random() ** 2, self.largest
            )
            found = self._climb(ways[way](temperatures[way] * self.rng.lognormal(sigma=0.3)))
            has_left = abs(self.soft.score(found) - before) > _LEAST_GAIN
            temperatures[way] = np.clip(temperatures[way] * (0.9 if has_left else 1.4), 1e-12, 1e12)
            self.fuse(found)
            merits[way] += self.score > before + _LEAST_GAIN

    def fuse(self, other: Indices) -> None:
        """Take the best mixture of `best` and another assignment."""
        if (score := self.soft.score(other)) > self.score:
            self.best, self.score, other = other, score, self.best
        if self.clock.left and (other != self.best).any():
            self.best = self._move(self._states_of(other), self.best)
            self.score = self.soft.score(self.best)

    def _first_temperature(self) -> float:
        logs = self.model.factors.log_values
        finite = logs[np.isfinite(logs)]
        return float(np.abs(finite - np.median(finite)).mean()) / 2 + 1e-9

    def _heat_sites(self, temperature: float) -> Indices:
        sweeps = 10 + int(_ANNEALING_SECONDS * self.rng.lognormal() / sweep_seconds(self.model))
        return anneal(self.soft, self.best, np.linspace(temperature, 0, sweeps), self.rng, self.clock)

    def _heat_blocks(self, temperature: float) -> Indices:
        states = self.best
        for share in _COOLING:
            if self.clock.left:
                heated = self.soft.with_logs(self.soft.factors.log_values / (share * temperature))
                run = random_block(heated, states, "samples", self.size, self.rng, self.clock)
                run.collect(0)
                states = run.sample(1, self.rng)[0]
        return states

    def _follow_dual(self, temperature: float) -> Indices:
        """Start afresh, from states that the dual favours."""
        keys = self.losses + self.rng.random() * temperature * self.rng.exponential(size=len(self.losses))
        start = self.model.least_states(keys)
        return self._move(self._promising(), start)

    def _climb(self, states: Indices) -> Indices:
        score, failures = self.soft.score(states), 0
        while failures < _PATIENCE and self.clock.left:
            states = self._move(self._promising(), states)
            before, score = score, self.soft.score(states)
            failures = 0 if score > before + _LEAST_GAIN else failures + 1
        return states

    def _promising(self) -> NDArray[np.bool_]:
        """The states with the least losses, or now and then one state for all, as in α-expansion."""
        sizes, rng, count = self.model.sizes, self.rng, len(self.losses)
        rivals = count - len(sizes)
        if rivals > _MOST_RIVALS * len(sizes) and rng.random() < 0.3:
            return self._states_of(np.minimum(rng.integers(sizes.max()), sizes - 1))
        kept = len(sizes) + int(rng.uniform(0.3, 1.3) * min(rivals, _MOST_RIVALS * len(sizes)))
        if kept >= count or (self._is_unguided and rivals <= _MOST_RIVALS * len(sizes)):
            return np.ones(count, dtype=np.bool_)
        keys = (self.losses + 1e-9) * rng.lognormal(sigma=rng.random() / 2, size=count)
        return keys < np.partition(keys, kept)[kept]

    def _states_of(self, assignment: Indices) -> NDArray[np.bool_]:
        chosen = np.zeros(len(self.losses), dtype=np.bool_)
        chosen[self.model.offsets[:-1] + assignment] = True
        return chosen

    def _move(self, allowed: NDArray[np.bool_], states: Indices) -> Indices:
        """The best change to a block of variables, each of which keeps its state or takes an allowed one."""
        model = self.model if self.model.score(states) > -math.inf else self.soft
        allowed |= self._states_of(states)
        part = model if allowed.all() else model.restricted(allowed)
        assert part is not None
        self.clock.spend(10 * sweep_seconds(model))
        start = part.own_states(model.given_states(states))
        run = random_block(part, start, "map", self.size, self.rng, self.clock)
        run.collect(0)
        return model.own_states(part.given_states(run.best()))
