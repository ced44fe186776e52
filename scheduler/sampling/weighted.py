"""The samplers whose draws are independent and weighted. They differ only in their proposal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import ClassVar

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.progress import Progress
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.model import joint_size, nothing_found, size_of, tables_of
from beliefmesh.scheduler.sampling.options import SEARCH_SECONDS, Sampler
from beliefmesh.scheduler.sampling.proposals import Proposal, ancestral_proposal, unconditioned
from beliefmesh.scheduler.sampling.result import SampleResult, result_of
from beliefmesh.scheduler.sampling.simd import LANES, random_keys
from beliefmesh.scheduler.sampling.weights import (
    STATES_AT_ONCE,
    Sums,
    estimate_from,
    merge,
    rows_of,
    sums_over,
)
from beliefmesh.scheduler.variational.clock import Clock

_FIRST_SECONDS, _MOST_SECONDS = 1e-3, 0.04  # of a batch
_GROWTH = 0.25  # the size of a batch, as a share of those before it
_BYTES_PER_EDGE, _BYTES_PER_ENTRY, _BYTES_PER_VARIABLE = 60, 32, 300


@dataclass(frozen=True)
class WeightedSampler(Sampler):
    def proposal(self, problem: Problem, clock: Clock, spare_memory: int | None) -> Proposal:
        raise NotImplementedError

    def solve(self, problem: Problem) -> SampleResult:
        clock, needed = self.start_clock(problem), _bytes_needed(problem)
        require_memory(needed, f"Sampling ({self.name})", limit=problem.memory_limit)
        spare = None if problem.memory_limit is None else problem.memory_limit - needed
        proposal, (key,) = self.proposal(problem, clock, spare), random_keys(problem.seed, 1)
        sums = self._run(problem, proposal, key, clock)
        if not sums.powers[0]:
            raise nothing_found(problem, f"{sums.draws:,} draws")
        estimate = estimate_from(sums, proposal)
        shortfall = self.shortfall(estimate.largest_error(problem, proposal.model))
        estimate = estimate._replace(doubt=estimate.doubt or shortfall)
        again = partial(rows_of, proposal, key, range(sums.draws), sums.peak + math.log(sums.powers[0]))
        return result_of(problem, proposal.model, estimate, again, method=self.name, iterations=sums.draws)

    def _run(self, problem: Problem, proposal: Proposal, key: int, clock: Clock) -> Sums:
        """Batches depend only on the model and are added up in order, whoever draws them."""
        seconds, sums = proposal.seconds, None
        with Progress(self.name.capitalize(), self.samples) as progress:
            try:
                for batch in _batch_sums(problem, proposal, key, self._spans(seconds), clock):
                    sums = batch if sums is None else merge(sums, batch)
                    clock.spend(batch.draws * seconds)
                    progress.update(sums.draws, f"{sums.draws:,} samples")
                    if not clock.left or self._is_done(problem, proposal, sums, sums.draws * seconds):
                        break
            except KeyboardInterrupt:
                if sums is None or not sums.powers[0]:
                    raise
        assert sums is not None
        return sums

    def _is_done(self, problem: Problem, proposal: Proposal, sums: Sums, work: float) -> bool:
        if not sums.powers[0]:
            return self.samples is None and work > SEARCH_SECONDS
        if not self.goal:
            return False
        estimate = estimate_from(sums, proposal)
        return not estimate.doubt and estimate.largest_error(problem, proposal.model) <= self.goal

    def _spans(self, seconds_each: float) -> Iterator[range]:
        done, wanted = 0, math.inf if self.samples is None else int(self.samples)
        while done < wanted:
            size = min(max(_GROWTH * done, _FIRST_SECONDS / seconds_each), _MOST_SECONDS / seconds_each)
            span = range(done, int(min(done + LANES * math.ceil(size / LANES), wanted)))
            yield span
            done = span.stop

    def _require_network(self, problem: Problem) -> None:
        if not problem.graph.is_bayesian:
            raise InputError(
                f"{self.name.capitalize()} needs a Bayesian network, and this model is a factor graph. "
                "Use importance sampling (method 'is') or Gibbs sampling (method 'gibbs')."
            )


@dataclass(frozen=True)
class ForwardSampling(WeightedSampler):
    """Draws from a Bayesian network's own tables. Those that contradict the evidence get no weight.

    Args:
        samples: How many to draw. By default, as many as `tol` needs.
        tol: The standard error at which to stop. By default 0.001, unless `samples` is given.
    """

    name: ClassVar[str] = "forward sampling"

    def proposal(self, problem: Problem, clock: Clock, spare_memory: int | None) -> Proposal:
        self._require_network(problem)
        with tables_of(problem):  # refuses evidence that is plainly impossible
            return ancestral_proposal(problem.graph, unconditioned(problem.graph, problem.evidence))


@dataclass(frozen=True)
class LikelihoodWeighting(WeightedSampler):
    """Draws the unobserved variables of a Bayesian network, and weighs by the likelihood of the rest.

    Args:
        samples: How many to draw. By default, as many as `tol` needs.
        tol: The standard error at which to stop. By default 0.001, unless `samples` is given.
    """

    name: ClassVar[str] = "likelihood weighting"

    def proposal(self, problem: Problem, clock: Clock, spare_memory: int | None) -> Proposal:
        self._require_network(problem)
        with tables_of(problem, keeps_scopes=True) as model:
            return ancestral_proposal(problem.graph, model)


def _batch_sums(
    problem: Problem, proposal: Proposal, key: int, spans: Iterator[range], clock: Clock
) -> Iterator[Sums]:
    """The first batch is drawn here, since it may be all that is needed or all that there is time for."""
    question, executor = (key, problem.query or (), joint_size(problem)), problem.executor
    yield sums_over(next(spans), proposal, *question)
    yield from executor.map(
        sums_over, takewhile(lambda _: clock.left, spans), executor.share(proposal), *question
    )


def _bytes_needed(problem: Problem) -> int:
    """For the tables and their layout, and for the states and tallies of the batches in flight."""
    graph, tasks = problem.graph, 1 if problem.executor.distributed else problem.executor.workers
    rows = int(graph.variables.offsets[-1]) + joint_size(problem)
    edges, entries = size_of(graph)
    in_flight = tasks * (16 * max(STATES_AT_ONCE, LANES * graph.num_variables) + 96 * rows) + 96 * rows
    return (
        in_flight
        + _BYTES_PER_EDGE * edges
        + _BYTES_PER_ENTRY * entries
        + _BYTES_PER_VARIABLE * graph.num_variables
    )
