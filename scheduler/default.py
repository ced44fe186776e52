"""The method used when none is given: exact where that fits, and otherwise an approximation."""

import math
from dataclasses import dataclass, replace

import numpy as np

from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.exact.methods import LONGEST_SECONDS, JunctionTree
from beliefmesh.scheduler.exact.plan import Budget, TooWideError
from beliefmesh.scheduler.joints import asks_for_joint, joint_within
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.rounds import OutOfTimeError, pace_keeper, stopping_on_interrupt

EXACT_SECONDS = 30.0
"""With no `time_limit`, the most that exact inference may be expected to take."""

APPROXIMATE_SECONDS = 10.0
"""With no `time_limit`, the work that an approximation gets. It is counted, and not timed."""

_QUICK_SECONDS, _HURRIED_SECONDS, _A_WEEK = 1.0, 0.3, 604_800.0
_OPTIMISM = 1.25
_VERY_LARGE = 400_000  # edges of the factor graph, not counting those of unary factors
_ENTRIES_PER_EDGE = 200  # table entries that count as one more edge
_FEW_LOOPS = 1000


@dataclass(frozen=True)
class Automatic:
    """A junction tree if it fits the limits on time and memory, and otherwise the best approximation."""

    def solve(self, problem: Problem) -> Result:
        if problem.task == "map" and problem.query is not None:  # marginal MAP has no approximation
            exact, budget = JunctionTree(), exact_budget(problem)
            return exact.execute(problem, exact.plan(problem, budget), budget)
        limit = problem.time_limit
        clock = Clock(APPROXIMATE_SECONDS, counted=True) if limit is None else Clock(min(limit, _A_WEEK))
        if is_worth_ordering(problem) and not _is_large_forest(problem):
            try:
                with stopping_on_interrupt(clock):
                    result = _exactly(problem, clock)
                    if not clock.counted:  # a failed search for a tree must leave time for some answer
                        clock.seconds = max(clock.seconds, clock.used + min(clock.seconds, _HURRIED_SECONDS))
                    result = result or _approximately(problem, clock)
            except KeyboardInterrupt:  # with no answer yet, make a quick one
                clock, problem = Clock(_HURRIED_SECONDS), replace(problem, time_limit=_HURRIED_SECONDS)
                result = _approximately(problem, clock)
            if result is not None:
                return result
        return by_bp(problem, clock)


def by_bp(problem: Problem, clock: Clock) -> Result:
    """The last resort, which takes a model of any size or structure."""
    from beliefmesh.scheduler.bp.method import LoopyBP

    with stopping_on_interrupt(clock, raises=False):
        if asks_for_joint(problem) and problem.checkpoint is None and not _is_within_a_factor(problem):
            return joint_within(by_bp, problem, clock)
        limit = problem.time_limit and max(clock.left, 1e-3)
        return LoopyBP().solve(replace(problem, time_limit=limit, stop=clock.stop))


def _is_within_a_factor(problem: Problem) -> bool:
    query = problem.query or ()
    return any(
        (np.isin(group.scopes, query).sum(axis=1) == len(query)).any() for group in problem.graph.groups
    )


def _exactly(problem: Problem, clock: Clock) -> Result | None:
    """Under a time limit, a run that is somewhat over by the estimate is begun, and judged by its pace."""
    exact, budget = JunctionTree(), exact_budget(problem)
    seconds = budget.seconds if clock.counted else _OPTIMISM * min(budget.seconds, clock.left)
    if problem.task == "map" and problem.checkpoint is None:
        seconds = min(seconds, _QUICK_SECONDS)  # a longer run waits until the dual has had its turn
    try:
        plan = exact.plan(problem, budget._replace(seconds=seconds))
        is_brief = plan.cost.seconds < _HURRIED_SECONDS  # no approximation would come sooner
        return exact.execute(problem, plan, budget, None if is_brief else pace_keeper(clock))
    except TooWideError, OutOfTimeError:
        return None


def _approximately(problem: Problem, clock: Clock) -> Result | None:
    if problem.checkpoint is not None:  # only BP can save its state
        return None
    if asks_for_joint(problem):
        return joint_within(_approximate_marginals, problem, clock)
    from beliefmesh.scheduler.anytime.method import approximate

    return approximate(problem, clock, exact_budget(problem).seconds)


def _approximate_marginals(problem: Problem, clock: Clock) -> Result:
    return (is_worth_ordering(problem) and _approximately(problem, clock)) or by_bp(problem, clock)


def exact_budget(problem: Problem) -> Budget:
    """An infinite time limit is no reason to spend days with nothing to show."""
    seconds = LONGEST_SECONDS if problem.time_limit == math.inf else problem.time_limit or EXACT_SECONDS
    return Budget(problem.executor, seconds, problem.memory_limit)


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
            entries += count * (group.entries_per_factor)
    return edges + entries / _ENTRIES_PER_EDGE, edges - factors - graph.num_variables
