"""The method used when none is given: exact where that fits, and otherwise an approximation."""

from dataclasses import dataclass

from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.exact.methods import JunctionTree
from beliefmesh.scheduler.exact.plan import Budget, TooWideError
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result

EXACT_SECONDS = 30.0
"""With no `time_limit`, the most that exact inference may be expected to take."""

_VERY_LARGE = 400_000  # edges of the factor graph, not counting those of unary factors
_ENTRIES_PER_EDGE = 200  # table entries that count as one more edge
_FEW_LOOPS = 1000


@dataclass(frozen=True)
class Automatic:
    """A junction tree if it fits the limits on time and memory, and otherwise loopy BP."""

    def solve(self, problem: Problem) -> Result:
        if is_worth_ordering(problem) and not _is_large_forest(problem):
            exact, budget = JunctionTree(), exact_budget(problem)
            try:
                plan = exact.plan(problem, budget)
            except TooWideError:
                if problem.task == "map" and problem.query is not None:  # BP has no marginal MAP
                    raise
            else:
                return exact.execute(problem, plan, budget)
        from beliefmesh.scheduler.bp.method import LoopyBP

        return LoopyBP().solve(problem)


def exact_budget(problem: Problem) -> Budget:
    return Budget(problem.executor, problem.time_limit or EXACT_SECONDS, problem.memory_limit)


def is_worth_ordering(problem: Problem) -> bool:
    """False for a very large graph with many loops, on which even a failed search would take long."""
    graph = problem.graph
    if graph.is_bayesian and (problem.query is not None or problem.task == "log_z"):
        return True  # pruning may leave little of it
    size, loops = _size_and_loops(graph)
    return size < _VERY_LARGE or loops < _FEW_LOOPS or (problem.task == "map" and problem.query is not None)


def _is_large_forest(problem: Problem) -> bool:
    """BP is exact on a forest, and on a very large one it is quicker than building a junction tree."""
    graph, evidence = problem.graph, problem.evidence
    if problem.query is not None or _size_and_loops(graph)[0] < _VERY_LARGE:
        return False
    from beliefmesh.scheduler.bp import discrete
    from beliefmesh.scheduler.bp.forest import first_loop

    return first_loop(discrete.whole_part(graph, evidence), discrete.clamped_by(graph, evidence)) is None


def _size_and_loops(graph: FrozenGraph) -> tuple[float, int]:
    """The factor graph's size in edges, and a lower bound on how many of them close a loop."""
    edges = factors = entries = 0
    for group in graph.groups:
        count, arity = group.scopes.shape
        if arity > 1:
            edges, factors = edges + count * arity, factors + count
            entries += count * (group.values.size // len(group.values))
    return edges + entries / _ENTRIES_PER_EDGE, edges - factors - graph.num_variables
