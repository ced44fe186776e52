"""Gibbs sampling in large exact blocks, which averages each block's marginals instead of counting states."""

from typing import NamedTuple

import numpy as np

from beliefmesh.base.execution import Executor
from beliefmesh.scheduler.anytime.annealing import anneal, sweep_seconds
from beliefmesh.scheduler.anytime.blocks import largest_block, random_block, set_up_seconds
from beliefmesh.scheduler.exact.plan import OPERATIONS_PER_SECOND
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.rounds import run_round
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables

_HELD_WEIGHT = 1e-3  # a held variable's state counts only if it is hardly ever free
_FIRST_SIZE = 2.0**10
_ARITHMETIC_SHARE = 2.0  # blocks grow until solving one takes this many times as long as choosing it
_BURN_IN = 0.1
_LEAST_STEPS = 10  # of every chain, before they are listened to
_STRETCHES, _MOST_BATCHES = 5, 16  # batches from one round, and in all


class Chain(NamedTuple):
    """`batches` has sums of weighted marginals, each over a stretch of the chain."""

    states: Indices
    rng: np.random.Generator
    size: float = _FIRST_SIZE
    steps: int = 0
    batches: tuple[Reals, ...] = ()


class Chains:
    def __init__(self, model: Tables, starts: list[Indices], memory: float, rng: np.random.Generator) -> None:
        """Every start must be a possible assignment."""
        self.model, self.largest = model, largest_block(model, memory / len(starts))
        self.chains = [Chain(*pair) for pair in zip(starts, rng.spawn(len(starts)), strict=True)]

    def advance(self, executor: Executor, clock: Clock, seconds: float) -> None:
        self.chains = run_round(executor, _advance, self.chains, (self.model, self.largest), clock, seconds)

    def estimate(self) -> tuple[Reals, Reals] | None:
        """The marginals, and the variance of the square root of each. None if it is too early to say."""
        if any(chain.steps < _LEAST_STEPS for chain in self.chains):
            return None
        wholes = [sum(chain.batches[1:], chain.batches[0]) for chain in self.chains]
        batches = [batch for chain in self.chains for batch in chain.batches]
        mean = self.model.normalised(np.sum(wholes, axis=0))
        return mean, np.maximum(self._variance(wholes, mean), self._variance(batches, mean))

    def _variance(self, sums: list[Reals], mean: Reals) -> Reals:
        weights = np.array([part.sum() for part in sums])
        errors = np.sqrt([self.model.normalised(part) for part in sums]) - np.sqrt(mean)
        return weights @ errors**2 / weights.sum() / (len(sums) - 1)


def _advance(chain: Chain, common: tuple[Tables, float], clock: Clock) -> Chain:
    (model, largest), (states, rng, size, steps, batches) = common, chain
    wanted = _ARITHMETIC_SHARE * set_up_seconds(model) * OPERATIONS_PER_SECOND / 2
    sweeps = np.ones(int(set_up_seconds(model) / 2 / sweep_seconds(model)))
    stretches = np.zeros((_STRETCHES, model.offsets[-1]))
    while clock.left:
        states = anneal(model, states, sweeps, rng, clock)  # most of a dense model is outside any block
        run = random_block(model, states, "marginals", min(size, largest), rng, clock)
        size = min(size * 1.3, largest) if run.plan.cost.operations < wanted else max(size / 1.3, 2.0)
        run.collect(0)
        states = run.sample(1, rng)[0]
        if batches or clock.used > _BURN_IN * clock.seconds:
            weights = np.where(run.plan.model.domains.sizes > 1, 1, _HELD_WEIGHT).repeat(model.sizes)
            stretches[min(int(_STRETCHES * clock.used / clock.seconds), _STRETCHES - 1)] += (
                weights * run.marginals()
            )
            steps += 1
    batches += tuple(sums for sums in stretches if sums.any())
    if len(batches) > _MOST_BATCHES:
        batches = tuple(np.sum(batches[first : first + 2], axis=0) for first in range(0, len(batches), 2))
    return Chain(states, rng, size, steps, batches)
