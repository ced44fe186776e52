"""A set of Gibbs chains: finding states to start from, and moving them on within the time allowed."""

import copy
import math
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.mixing import Stretch
from beliefmesh.scheduler.sampling.model import joint_size, nothing_found
from beliefmesh.scheduler.sampling.options import SEARCH_SECONDS
from beliefmesh.scheduler.sampling.program import Sweep
from beliefmesh.scheduler.sampling.simd import LANES, random_keys
from beliefmesh.scheduler.sampling.sweeps import Bundle, advance, copy_of, traced
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.tables import Indices, Reals

_ROUND_SECONDS = 0.15  # between looks at the clock
_WORTH_THREADS = 5e-4  # seconds
_PENALTIES = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 40.0)
_REPLAYED_STATES = 1 << 18


class Chains:
    """How the sweeps are cut into rounds, and who runs them, has no effect on any result."""

    def __init__(self, problem: Problem, sweep: Sweep, count: int, clock: Clock, progress: Progress) -> None:
        self.problem, self.count, self.clock, self.progress = problem, count, clock, progress
        self.note = "looking for a start"
        self._rows = int(sweep.model.offsets[-1]) + joint_size(problem)
        keys = random_keys(problem.seed, -(-count // LANES))
        self._begin(sweep, [self._random_bundle(key, sweep.model.sizes) for key in keys])

    def _begin(self, sweep: Sweep, bundles: list[Bundle]) -> None:
        self.sweep, self._shared = sweep, self.problem.executor.share(sweep)
        self.bundles = self._start = bundles
        self.sweep_seconds = self._pace = sweep.seconds * len(bundles)

    def with_sweep(self, sweep: Sweep) -> Chains:
        """New chains that start where these are."""
        chains = copy.copy(self)
        chains._begin(sweep, list(map(_renewed, self.bundles)))
        return chains

    @property
    def age(self) -> int:
        return self.bundles[0].age

    def visits(self) -> Reals:
        """How often a sweep tallies each row."""
        sizes = self.sweep.model.sizes
        uses = np.bincount(self.sweep.program.variables, minlength=len(sizes))
        return np.concatenate([uses.repeat(sizes), np.ones(joint_size(self.problem))])

    def find_starts(self) -> int:
        """Anneal each chain from its random state to a possible one. Returns how many found their own."""
        states = self._states()
        found, length, spent = self._are_possible(states), 1, 0.0
        while not found.all() and (not spent or (self.clock.left and spent < SEARCH_SECONDS / 2)):
            for penalty in _PENALTIES:
                self.run_to(self.age + length, penalty)
            latest = self._states()
            is_new = self._are_possible(latest) & ~found
            states[:, is_new], found = latest[:, is_new], found | is_new
            length, spent = 2 * length, spent + len(_PENALTIES) * length * self.sweep_seconds
        if not found.any():
            raise nothing_found(self.problem, f"{self.age:,} sweeps of {self.count} chains")
        states[:, ~found] = states[:, np.resize(np.flatnonzero(found), (~found).sum())]
        self.bundles = [
            _renewed(bundle)._replace(states=own)
            for bundle, own in zip(self.bundles, np.hsplit(states, len(self.bundles)), strict=True)
        ]
        return int(found[: self.count].sum())

    def begin_stretch(self) -> None:
        empty = np.broadcast_to(0.0, (self._rows, LANES))
        self.bundles = self._start = [bundle._replace(tally=empty) for bundle in self.bundles]

    def stretch(self) -> Stretch:
        """What the chains have done since `begin_stretch`."""
        sums = np.hstack([bundle.tally for bundle in self.bundles])[:, : self.count]
        return Stretch(self._start, self.age - self._start[0].age, sums)

    def run_to(self, age: int, penalty: float | None = None) -> None:
        """Sweep until the chains have this age or time is up. New chains always get one sweep."""
        problem, clock, before = self.problem, self.clock, self.age
        if clock.counted and clock.left < math.inf:
            age = min(age, before + math.ceil(clock.left / self.sweep_seconds)) or 1
        while self.age < age and (clock.left or not self.age):
            seconds = min(_ROUND_SECONDS, clock.left)
            count, started = max(1, min(age - self.age, int(seconds / self._pace))), time.perf_counter()
            is_brief = count * self.sweep_seconds < _WORTH_THREADS and not problem.executor.distributed
            executor = Threads(1) if is_brief else problem.executor
            self.bundles = list(
                executor.map(advance, self.bundles, self._shared, count, problem.query or (), penalty)
            )
            self._pace = (time.perf_counter() - started) / count
            self.progress.update(clock.used, f"{self.age:,} sweeps, {self.note}")
        clock.spend((self.age - before) * self.sweep_seconds)

    def _random_bundle(self, key: int, sizes: Indices) -> Bundle:
        states = np.floor(np.random.default_rng(key % 2**64).random((len(sizes), LANES)) * sizes[:, None])
        return Bundle(key, 0, states, np.broadcast_to(0.0, (self._rows, LANES)))

    def _states(self) -> Reals:
        return np.hstack([bundle.states for bundle in self.bundles])

    def _are_possible(self, states: Reals) -> NDArray[np.bool_]:
        core = self.sweep.core
        if core.factors.log_values.min(initial=0) > -np.inf:
            return np.ones(states.shape[1], np.bool_)
        return np.array([core.score(chain) > -np.inf for chain in states.T.astype(np.int64)])


def _renewed(bundle: Bundle) -> Bundle:
    """The same states at age 0, with random numbers that have not been used."""
    return bundle._replace(key=random_keys(bundle.key % 2**64, 1)[0], age=0)


def replay(sweep: Sweep, start: list[Bundle], chains: int, sweeps: int) -> Iterator[tuple[Reals, Reals]]:
    """The states after each of these sweeps, with the chains side by side, and their equal weights."""
    everything, bundles = np.arange(len(sweep.model.sizes)), list(map(copy_of, start))
    step = max(1, _REPLAYED_STATES // (chains * len(everything) + 1))
    for done in range(0, sweeps, step):
        count, traces = min(step, sweeps - done), []
        for index, bundle in enumerate(bundles):
            bundles[index], trace = traced(bundle, sweep, count, everything)
            traces.append(trace.transpose(0, 2, 1))
        states = np.hstack(traces)[:, :chains].reshape(count * chains, len(everything))
        yield states, np.full(len(states), 1 / (chains * sweeps))
