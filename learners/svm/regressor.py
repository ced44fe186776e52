"""Support vector regression."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from beliefmesh.kernels.vectors import dense
from beliefmesh.learners.base import check_sample_weight, input_errors
from beliefmesh.learners.svm.machine import Group, SupportVectorMachine
from beliefmesh.learners.svm.matrix import KernelMatrix
from beliefmesh.learners.svm.problem import Problem


class SVR(RegressorMixin, SupportVectorMachine):
    """Regression that ignores errors of up to `epsilon`, and charges C for each unit beyond.

    The parameters and attributes that scikit-learn's SVR has mean the same here, and the others are those
    of `SVC`. `slack_` is each training row's error beyond `epsilon`.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        scale: bool = False,
        cluster: Any = None,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.C, self.epsilon, self.shrinking = tol, C, epsilon, shrinking
        self.cache_size, self.verbose, self.max_iter = cache_size, verbose, max_iter
        self.scale, self.cluster = scale, cluster

    def _problems(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, list[Problem]]:
        self._check_parameters()
        self._require("epsilon", lambda epsilon: 0 <= epsilon < math.inf, "finite and at least 0")
        X, y = self._fit_items(X, y, y_numeric=True)
        with input_errors():
            targets = np.array(y, np.float64)
        bounds = self._bounds(check_sample_weight(sample_weight, len(y)))
        refusal = f"No function of this kernel stays within epsilon={self.epsilon:g} of every target"
        return X, [Problem(np.arange(len(y)), targets, -bounds, bounds, float(self.epsilon), refusal)]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, [problem] = self._problems(X, y, sample_weight)
        matrix = KernelMatrix.of(self.kernel_, X)
        [solution] = self._jobs(matrix, reused=False).solve([problem])
        support = np.flatnonzero(solution.beta)
        self._keep_support(X, matrix, support, solution.beta[None, support])
        self._keep_functions(matrix, [problem], [solution])
        self.n_iter_ = solution.steps
        self.n_support_, self.multipliers_ = np.array([len(support)], np.int32), np.abs(solution.beta)
        self.slack_ = np.maximum(np.abs(problem.targets - solution.fitted) - self.epsilon, 0)
        self._keep_outcome([solution])
        return self

    def _groups(self) -> list[Group]:
        return [Group(slice(0, len(self.support_)), dense(self.dual_coef_).T, np.zeros(1, int))]

    def predict(self, X: Any) -> np.ndarray:
        return self._decide(X)[:, 0]
