"""`GeneralizedBP`: belief propagation between regions of several variables."""

import math
from dataclasses import dataclass

from beliefmesh.scheduler.joints import asks_for_joint, joint_by
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.method import RegionMethod, check_damping, refuse_map, tables_for
from beliefmesh.scheduler.variational.propagation import Propagation
from beliefmesh.scheduler.variational.result import ApproximateResult, approximate_result

_EXACT_TO_ROUNDING = 1e-10


@dataclass(frozen=True)
class GeneralizedBP(RegionMethod):
    """Marginals and log Z by belief propagation on a join graph, or on Kikuchi's regions.

    Args:
        size: The most entries in a region's table. 1 is loopy BP, and a large enough size is exact.
        cycles: Instead, make regions of all cycles of up to this many variables: 4 for a grid's squares.
        convergent: Lower the free energy at every step, by a double loop. That is slower, but cannot
            oscillate. By default, it takes over if plain updates have not settled.
        damping: The share of its old logarithm that a message keeps in plain updates.
        tol: The residual at which to stop: the largest undamped change in a message's log-ratios.
        max_iter: The most sweeps of plain updates, and the most steps of the outer loop.
    """

    size: int = 4096
    convergent: bool | None = None
    damping: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_damping(self.damping)

    def solve(self, problem: Problem) -> ApproximateResult:
        refuse_map(problem, "GeneralizedBP")
        if asks_for_joint(problem):
            return joint_by(self.solve, problem)
        clock = Clock(problem.time_limit or math.inf)
        with tables_for(problem) as model:
            cover = self.cover(model, problem)
            regions, is_exact = Propagation(model, cover), self.cycles is None and cover.is_forest
            iterations, residual, is_convex = 0, math.inf, False
            if is_exact:
                rule = regions.rule()
                iterations, residual = regions.settle(rule, _EXACT_TO_ROUNDING, self.max_iter, clock)
            elif not self.convergent:
                rule = regions.rule(self.damping)
                plain = clock.portion(clock.left / 2 if self.convergent is None else math.inf)
                iterations, residual = regions.settle(rule, self.tol, self.max_iter, plain)
            takes_over = self.convergent is None and residual >= self.tol > 0
            if not is_exact and (self.convergent or takes_over):
                regions.restart()
                rule, is_convex = regions.rule(convex=True), True
                steps, residual = regions.descend(rule, self.tol, self.max_iter, clock)
                iterations += steps
            log_z = regions.log_z(rule)
        is_exact &= residual < _EXACT_TO_ROUNDING
        result = approximate_result(
            problem,
            model,
            regions.marginals(),
            regions.factor_beliefs,
            method="generalized BP (double loop)" if is_convex else "generalized BP",
            exact=is_exact,
            converged=is_exact or residual < self.tol,
            iterations=iterations,
            residual=residual,
        )
        result.log_z = log_z
        return result
