"""One two-class or regression problem, and what its solution says."""

import math
from typing import NamedTuple

import numpy as np

from beliefmesh.learners.svm.smo import Dual, slopes_of


class Solution(NamedTuple):
    """The decision function is Σ β[i] k(x[i], x) + bias, and `fitted` is its value on the problem's rows."""

    beta: np.ndarray
    bias: float
    fitted: np.ndarray
    squared_norm: float
    objective: float
    gap: float
    violation: float
    steps: int
    converged: bool


class Problem(NamedTuple):
    """The dual problem on some `rows` of the training set, in rising order.

    A row whose bounds are both zero takes no part, yet gets its fitted value: that is how folds hold rows
    out. `start` is the solution for bounds that were `growth` times smaller. `refusal` says what it
    means if the bounds are infinite and there is no solution.
    """

    rows: np.ndarray
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0
    refusal: str = ""
    start: Solution | None = None
    growth: float = 1.0

    def without(self, held_out: np.ndarray) -> Problem:
        return self._replace(lower=np.where(held_out, 0, self.lower), upper=np.where(held_out, 0, self.upper))

    def widened(self, growth: float, start: Solution | None) -> Problem:
        """The problem for a C that is `growth` times larger."""
        return self._replace(lower=self.lower * growth, upper=self.upper * growth, start=start, growth=growth)

    def first_dual(self) -> Dual:
        beta, residual = np.zeros(len(self.rows)), self.targets.copy()
        if (start := self.start) is not None:
            linear = start.squared_norm / 2 - start.objective
            stretch = self.growth if (self.growth + 1) * start.squared_norm / 2 < linear else 1.0
            beta, residual = start.beta * stretch, self.targets - stretch * (start.fitted - start.bias)
        return Dual(beta, residual, self.lower.copy(), self.upper.copy(), self.epsilon)


def summarise(problem: Problem, dual: Dual, steps: int, tol: float, rounding_error: float) -> Solution:
    beta, targets, slopes = dual.beta, problem.targets, slopes_of(dual)
    free, ends = dual.free(), [end for end in (slopes.best_gain, slopes.least_cost) if math.isfinite(end)]
    bias = float(slopes.gain[free].mean()) if free.any() else sum(ends) / max(len(ends), 1)
    squared_norm, error = float(beta @ (targets - dual.residual)), dual.residual - bias
    objective = squared_norm / 2 - float(targets @ beta) + dual.epsilon * float(np.abs(beta).sum())
    price = np.where(error > 0, dual.upper, -dual.lower)
    slack = np.maximum(np.abs(error) - dual.epsilon, 0)
    charged = (slack > 0) & (price > 0)
    primal, worst = squared_norm / 2 + float(price[charged] @ slack[charged]), slack[charged].max(initial=0)
    if worst < 1 and not np.logical_and(dual.lower, dual.upper).any():
        primal = min(primal, squared_norm / 2 / (1 - worst) ** 2)  # a classifier stretched to have no slack
    violation = max(slopes.violation, rounding_error)
    fitted, gap = targets - error, max(primal + objective, 0.0)
    return Solution(beta, bias, fitted, squared_norm, objective, gap, violation, steps, violation <= tol)


def assign_folds(targets: np.ndarray, folds: int, random: np.random.RandomState) -> np.ndarray:
    """A random fold for each row, such that every fold has its share of each class or range of targets."""
    shuffled = random.permutation(len(targets))
    assigned = np.empty(len(targets), int)
    assigned[shuffled[np.argsort(targets[shuffled], kind="stable")]] = np.arange(len(targets)) % folds
    return assigned
