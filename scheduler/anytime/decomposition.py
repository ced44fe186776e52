"""`DualDecomposition`: MAP with an upper bound."""

from dataclasses import dataclass

from beliefmesh.base.budget import memory_budget
from beliefmesh.base.errors import InputError
from beliefmesh.scheduler.anytime.maximiser import Maximiser
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.method import RegionMethod, tables_for

_REPAIR_SECONDS = 10.0


@dataclass(eq=False, repr=False, kw_only=True)
class BoundedResult(Result):
    """An assignment, with `bounds` from its score up to one that no assignment can beat."""

    @property
    def gap(self) -> float:
        assert self.bounds is not None
        return self.bounds[1] - self.bounds[0]

    def status(self) -> str:
        if self.exact:
            return f"{self.method}: exact (proven optimal)"
        if self.log_score == -float("inf"):
            return f"{self.method}: NOT converged, and found no assignment that is possible"
        ending = "converged" if self.converged else "NOT converged"
        return f"{self.method}: approximate, {ending}; the best log score is at most {self.gap:.3g} higher"


def bounded_result(
    problem: Problem, maximiser: Maximiser, iterations: int, has_settled: bool
) -> BoundedResult:
    (assignment, score), is_proven = maximiser.answer, maximiser.is_proven
    bound = score if is_proven else maximiser.bound
    result = BoundedResult(
        graph=problem.graph,
        evidence=problem.evidence,
        task="map",
        method="dual decomposition and local search",
        exact=is_proven,
        converged=is_proven or (has_settled and score > -float("inf")),
        iterations=iterations,
        residual=bound - score,
    )
    result.assignment, result.log_score, result.bounds = assignment, score, (score, bound)
    return result


@dataclass(frozen=True)
class DualDecomposition(RegionMethod):
    """MAP by TRW-S, decoding and local search. `result.bounds` is the score and an upper bound.

    The result is exact if the two meet, and has converged once the bound stops falling.

    Args:
        size: The most entries in a region's table. Larger regions tighten the bound.
        cycles: Instead, make regions of all cycles of up to this many variables.
        tol: Stop when an iteration lowers the bound by less than this share of it.
        max_iter: The most iterations, each a sweep there and back.
    """

    size: int = 1
    tol: float = 1e-6

    def solve(self, problem: Problem) -> BoundedResult:
        if problem.task != "map" or problem.query is not None:
            raise InputError('DualDecomposition answers task="map" (--task map), with no query.')
        clock = Clock(problem.time_limit or float("inf"))
        with tables_for(problem) as model:
            maximiser = Maximiser(model, memory_budget(problem.memory_limit), problem.seed)
            iterations, fall = maximiser.start(self.cover(model, problem), self.tol, self.max_iter, clock)
            repair = clock if problem.time_limit else Clock(_REPAIR_SECONDS, counted=True)
            maximiser.improve(problem.executor, repair, until_possible=True)
        return bounded_result(problem, maximiser, iterations, fall < self.tol)
