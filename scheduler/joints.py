"""Joint queries for methods that give only marginals, by the chain rule: P(a, b) = P(a) P(b | a).

Their own beliefs will not do: those take variables that share no region to be independent.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError, TooLargeError
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.scheduler.exact.conflicts import impossible_evidence
from beliefmesh.scheduler.exact.plan import Budget
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.clock import Clock

MOST_RUNS = 256


def asks_for_joint(problem: Problem) -> bool:
    return problem.task == "marginals" and problem.query is not None


def joint_by[R: Result](solve: Callable[[Problem], R], problem: Problem) -> R:
    """`joint_within` for a method that keeps to the problem's own time limit."""

    def timed(part: Problem, clock: Clock) -> R:
        return solve(replace(part, time_limit=problem.time_limit and max(clock.left, 1e-3)))

    return joint_within(timed, problem, Clock(problem.time_limit or math.inf))


def joint_within[R: Result](solve: Callable[[Problem, Clock], R], problem: Problem, clock: Clock) -> R:
    """The result of the run with no added evidence, and in it the joint. The runs share the clock evenly."""
    query, sizes = problem.query or (), problem.graph.variables.cardinalities
    free = [1 if variable in problem.evidence.hard else int(sizes[variable]) for variable in query]
    axes = np.argsort(free, kind="stable")  # the last variable costs no runs
    order, counts = [query[axis] for axis in axes], sorted(free)
    runs = 1 + sum(math.prod(counts[: place + 1]) for place in range(len(counts) - 1) if counts[place] > 1)
    if runs > MOST_RUNS:
        raise TooLargeError(
            f"An approximate joint of these {len(query)} variables takes {runs:,} runs, and the limit is "
            f"{MOST_RUNS}. Query fewer variables, or use a sampler such as Gibbs (--method gibbs)."
        )
    chain = _Chain(solve, replace(problem, query=None), clock, runs)
    joint = chain.joint(order, problem.evidence, chain.first)
    if not joint.any():
        raise impossible_evidence(
            problem.graph, problem.evidence, Budget(problem.executor, 1.0, problem.memory_limit)
        )
    chain.first.query, chain.first.joint = query, joint.transpose(axes.argsort())
    return chain.first


class _Chain[R: Result]:
    """The runs of one query. `first` ends up no more exact or converged than the worst of them."""

    def __init__(
        self, solve: Callable[[Problem, Clock], R], problem: Problem, clock: Clock, runs: int
    ) -> None:
        self._solve, self._problem, self._clock, self._runs_left = solve, problem, clock, runs
        self.first = self._run(problem.evidence)

    def joint(self, variables: list[int], evidence: Evidence, result: R) -> NDArray[np.float64]:
        """P(variables | evidence), or zeros if that evidence is impossible. `result` has its marginals."""
        head, *rest = variables
        weights = result.marginal(head)
        if not rest:
            return weights
        joint = np.zeros(self._problem.graph.variables.cardinalities[variables])
        for state in np.flatnonzero(weights).tolist():
            given = evidence.observing(head, state)
            if np.count_nonzero(weights) == 1:
                joint[state] = self.joint(rest, given, result)
            else:
                joint[state] = weights[state] * self._conditional(rest, given, result)
        return joint / (joint.sum() or 1.0)

    def _conditional(self, variables: list[int], evidence: Evidence, before: R) -> NDArray[np.float64]:
        first = self.first
        if not self._clock.left:
            first.exact, first.converged, first.residual = False, False, max(first.residual, 1.0)
            return reduce(np.multiply.outer, map(before.marginal, variables))
        try:
            result = self._run(evidence)
        except ImpossibleEvidenceError:
            return np.zeros(())
        first.exact, first.converged = first.exact and result.exact, first.converged and result.converged
        first.residual = max(first.residual, result.residual)
        return self.joint(variables, evidence, result)

    def _run(self, evidence: Evidence) -> R:
        share = self._clock.portion(self._clock.left / max(self._runs_left, 1))
        self._runs_left -= 1
        return self._solve(replace(self._problem, evidence=evidence), share)
