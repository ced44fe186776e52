"""`Gibbs`: its options, and which sweeps count towards the answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import ClassVar, NamedTuple

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.base.progress import Progress
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.blocks import REACHES
from beliefmesh.scheduler.sampling.chains import Chains, replay
from beliefmesh.scheduler.sampling.mixing import Stretch, estimate_from
from beliefmesh.scheduler.sampling.model import joint_size, size_of, tables_of
from beliefmesh.scheduler.sampling.options import DEFAULT_SECONDS, Sampler
from beliefmesh.scheduler.sampling.program import Sweep, plan_sweep
from beliefmesh.scheduler.sampling.result import Estimate, SampleResult, result_of
from beliefmesh.scheduler.sampling.simd import LANES
from beliefmesh.scheduler.variational.method import check_count

_KEPT = 3  # stretches, each twice as long as the last, so that the first eighth of a run is left out
_FIRST_STRETCH, _LEAST_BURN_IN = 4, 32
_LARGE = 50_000  # variables, from which threads share the colours of one bundle of chains
_TRIAL_SWEEPS, _STUCK_R_HAT = 500, 1.1  # when to try larger blocks
_MOST_BLOCK_BYTES = 1 << 28  # for those
_BYTES_PER_EDGE, _BYTES_PER_ENTRY = 150, 24


class _Run(NamedTuple):
    chains: Chains
    kept: list[Stretch]
    estimate: Estimate


@dataclass(frozen=True)
class Gibbs(Sampler):
    """Blocked Gibbs sampling, in several chains. It has converged when R-hat and the sample size say so.

    Args:
        samples: How many to keep, over all chains. By default, as many as `tol` needs.
        tol: The standard error at which to stop. By default 0.001, unless `samples` is given.
        chains: By default 16, or 8 for a very large model. Each 8 are one task for a worker.
        burn_in: The sweeps of each chain to leave out. By default, the first eighth of the run or more.
        block_size: The most entries in a clique within a block. With 1, variables are drawn one by one.
            By default 64, and up to 4,096 if the chains do not mix.
    """

    chains: int | None = None
    burn_in: int | None = None
    block_size: int | None = None
    name: ClassVar[str] = "Gibbs"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("chains", 2), ("burn_in", 0), ("block_size", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)

    def solve(self, problem: Problem) -> SampleResult:
        clock = self.start_clock(problem)
        if problem.task == "log_z":
            raise InputError("Gibbs sampling gives no log Z. Use importance sampling (method 'is').")
        number = int(self.chains or (LANES if problem.graph.num_variables >= _LARGE else 2 * LANES))
        needed = _bytes_needed(problem, number)
        require_memory(needed, f"Gibbs sampling in {number} chains", limit=problem.memory_limit)
        spare = None if problem.memory_limit is None else problem.memory_limit - needed
        reach = REACHES[0] if self.block_size is None else REACHES[0]._replace(clique=int(self.block_size))
        with tables_of(problem) as model, Progress("Gibbs sampling", problem.time_limit) as progress:
            chains = Chains(problem, plan_sweep(problem, model, reach, spare), number, clock, progress)
            starts = chains.find_starts()
            chains, kept, estimate = self._run(chains, self._stronger_sweeps(chains, spare))
        doubt = estimate.doubt or self._other_doubt(number, starts, kept[0])
        estimate = estimate._replace(doubt=doubt or self.shortfall(estimate.largest_error(problem, model)))
        again = partial(replay, chains.sweep, kept[0].start, number, estimate.draws // number)
        largest = chains.sweep.largest_block
        blocks = f", blocks of up to {largest:,} variables" if largest > 1 else ""
        method = f"{self.name} ({number} chains{blocks})"
        return result_of(problem, model, estimate, again, method=method, iterations=chains.age)

    def _run(self, chains: Chains, stronger: Iterator[Sweep]) -> _Run:
        """Whether to stop is decided only between stretches, whose lengths owe nothing to the clock."""
        problem, model, visits = chains.problem, chains.sweep.model, chains.visits()
        burn_in, chains.note = self._burn_in(chains.count), "burning in"
        kept: list[Stretch] = []
        try:
            for end in self._stretch_ends(chains.count):
                chains.begin_stretch()
                chains.run_to(end)
                if chains.age < end or not chains.clock.left:
                    break
                earlier = [stretch for stretch in kept if not stretch.start[0].age < burn_in < end]
                kept = [*earlier[1 - _KEPT :], chains.stretch()]
                if len(kept) < _KEPT or (end <= burn_in and end < _TRIAL_SWEEPS):
                    continue
                estimate = estimate_from(kept, visits)
                chains.note = f"R-hat {estimate.r_hat:.3f}"
                is_precise = self.goal and estimate.largest_error(problem, model) <= self.goal
                if is_precise and end > burn_in and not estimate.doubt:
                    return _Run(chains, kept, estimate)
                is_stuck = end >= _TRIAL_SWEEPS and (estimate.r_hat or 0) > _STUCK_R_HAT
                if is_stuck and (sweep := next(stronger, None)):
                    return self._run(chains.with_sweep(sweep), stronger)
        except KeyboardInterrupt:
            if not chains.age:
                raise
        kept = _with_last(kept, chains.stretch())
        return _Run(chains, kept, estimate_from(kept, visits))

    def _stronger_sweeps(self, chains: Chains, memory: int | None) -> Iterator[Sweep]:
        """Sweeps in ever larger blocks, for as long as enough of them fit the time and the memory."""
        problem, sweeps = chains.problem, max(_TRIAL_SWEEPS, (self.samples or 0) // chains.count)
        memory = _MOST_BLOCK_BYTES if memory is None else min(memory // len(REACHES), _MOST_BLOCK_BYTES)
        for reach in REACHES[1:] if self.block_size is None else ():
            try:
                sweep = plan_sweep(problem, chains.sweep.model, reach, memory)
            except TooLargeError:
                return
            if sweeps * sweep.seconds * len(chains.bundles) > (problem.time_limit or DEFAULT_SECONDS):
                return
            yield sweep

    def _burn_in(self, chains: int) -> int:
        if self.burn_in is not None:
            return int(self.burn_in)
        return max(_LEAST_BURN_IN, (self.samples or 0) // (chains * (2**_KEPT - 1)))

    def _stretch_ends(self, chains: int) -> Iterator[int]:
        """Burn-in is cut into stretches too, in case time runs out during it."""
        burn_in = self._burn_in(chains)
        halvings = (burn_in // _FIRST_STRETCH).bit_length() or burn_in > 0
        yield from (burn_in >> shift for shift in reversed(range(halvings)))
        if self.samples is None:
            yield from (burn_in + max(burn_in, _LEAST_BURN_IN) * (2**power - 1) for power in count(1))
        else:
            sweeps = -(-int(self.samples) // chains)
            lengths = {-(-sweeps * (2**power - 1) // (2**_KEPT - 1)) for power in range(1, _KEPT + 1)}
            yield from (burn_in + length for length in sorted(lengths))

    def _other_doubt(self, chains: int, starts: int, first: Stretch) -> str:
        if 2 * starts <= chains:  # chains that share a start can agree without having mixed
            return f"only {starts} of the chains found a possible state to start from"
        return "the run ended during burn-in" if first.start[0].age < (self.burn_in or 0) else ""


def _with_last(kept: list[Stretch], last: Stretch) -> list[Stretch]:
    """A stretch that was cut short joins the one before, since on its own it would understate the error."""
    if not last.sweeps or (kept and kept[-1].start is last.start):
        return kept
    if kept and last.sweeps < kept[-1].sweeps:
        return [*kept[:-1], Stretch(kept[-1].start, kept[-1].sweeps + last.sweeps, kept[-1].sums + last.sums)]
    return [*kept[1 - _KEPT :], last]


def _bytes_needed(problem: Problem, chains: int) -> int:
    """For the tables, the layout, and the states and tallies of the stretches that are held at once."""
    graph, lanes = problem.graph, -(-chains // LANES) * LANES
    rows = int(graph.variables.offsets[-1]) + joint_size(problem) + graph.num_variables
    edges, entries = size_of(graph)
    return (
        8 * lanes * rows * (_KEPT + 4)
        + _BYTES_PER_EDGE * (edges + graph.num_variables)
        + _BYTES_PER_ENTRY * entries
    )
