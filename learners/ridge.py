"""Kernel ridge regression."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import MultiOutputMixin, RegressorMixin

from beliefmesh.base.budget import memory_budget
from beliefmesh.base.errors import InputError
from beliefmesh.kernels.gram import Gram
from beliefmesh.learners import dense
from beliefmesh.learners.base import check_sample_weight, input_errors
from beliefmesh.learners.solvers import conjugate_gradients, low_rank_preconditioner
from beliefmesh.learners.whole import WholeGramEstimator

_PRECONDITIONER_RANK = 2000


class KernelRidge(MultiOutputMixin, RegressorMixin, WholeGramEstimator):
    """Least squares with a penalty in the kernel's space: `dual_coef_` solves (K + alpha I) c = y.

    The parameters that scikit-learn's KernelRidge has mean the same here, and `kernel` may also be any
    beliefmesh kernel. While K fits in `memory_limit` (by default, half of the free memory), it is factorised
    in place. Past that, preconditioned conjugate gradients run until |y - (K + alpha I) c| <= tol |y|.
    `solver_`, `n_iter_`, `residual_` and `converged_` say what happened.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        memory_limit: float | str | None = None,
        cluster: Any = None,
    ) -> None:
        self.alpha, self.kernel, self.kernel_params = alpha, kernel, kernel_params
        self.gamma, self.degree, self.coef0 = gamma, degree, coef0
        self.tol, self.max_iter, self.memory_limit, self.cluster = tol, max_iter, memory_limit, cluster

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._fit_items(X, y, multi_output=True, y_numeric=True)
        self._check_stopping(self.tol, self.max_iter)
        with input_errors():
            targets = np.asarray(y, np.float64).reshape(len(y), -1)
        alphas = self._alphas(targets.shape[1])
        roots = np.sqrt(check_sample_weight(sample_weight, len(y)))[:, None]
        self._begin(X)
        self._finite(self._training_gram().diagonal())
        self.solver_ = "cholesky" if 8 * len(y) ** 2 <= memory_budget(self.memory_limit) else "cg"
        solve, coefficients = (
            self._factorise if self.solver_ == "cholesky" else self._iterate,
            targets * roots,
        )
        for alpha in np.unique(alphas):
            chosen = alphas == alpha
            coefficients[:, chosen] = solve(self._training_gram(), roots, alpha, coefficients[:, chosen])
        self.dual_coef_ = (coefficients * roots).reshape(np.shape(y))
        return self

    def _alphas(self, targets: int) -> np.ndarray:
        alphas = np.ravel(self.alpha)
        if alphas.dtype.kind not in "iuf" or not ((alphas >= 0) & (alphas < np.inf)).all():
            raise InputError(f"alpha must be finite and at least 0, not {self.alpha!r}.")
        if len(alphas) not in (1, targets):
            raise InputError(f"There are {len(alphas)} values of alpha, but {targets} targets.")
        return alphas * np.ones(targets)

    def _factorise(self, gram: Gram, roots: np.ndarray, alpha: float, targets: np.ndarray) -> np.ndarray:
        """Solve (R K R + alpha I) x = targets, where R holds the square roots of the sample weights."""

        def system() -> np.ndarray:
            matrix = gram.dense(lower=True)
            for scale in (roots, roots.T) if (roots != 1).any() else ():
                np.multiply(matrix, scale, out=matrix)
            matrix.flat[:: len(matrix) + 1] += alpha
            return matrix

        factor = system()
        if dense.cholesky(factor):
            return dense.solve(factor, targets)
        del factor
        message = "K + alpha I is singular or indefinite, so the least-squares solution is used."
        warnings.warn(message, linalg.LinAlgWarning, stacklevel=3)
        self.solver_ = "least squares"
        values, vectors = linalg.eigh(system().T, lower=False, overwrite_a=True)
        values[abs(values) <= len(values) * np.finfo(float).eps * abs(values).max()] = np.inf
        return vectors @ (vectors.T @ targets / values[:, None])

    def _iterate(self, gram: Gram, roots: np.ndarray, alpha: float, targets: np.ndarray) -> np.ndarray:
        """The same system as in `_factorise`. The preconditioner takes up to half of the memory budget."""
        size, budget = len(gram), memory_budget(self.memory_limit)
        factor, _, left = gram.low_rank(max(1, min(_PRECONDITIONER_RANK, size // 8, budget // (16 * size))))
        gram.memory_limit = max(1, budget - factor.nbytes)
        factor *= roots
        floor = 1e-10 * np.vdot(factor.T, factor.T) / size or 1.0  # keeps it invertible when alpha is 0
        precondition = low_rank_preconditioner(factor, max(alpha, floor) + left * roots[:, 0] ** 2)
        solution = conjugate_gradients(
            lambda x: roots * (gram @ (roots * x)) + alpha * x, targets, precondition, self.tol, self.max_iter
        )
        self._record(solution, "Raise alpha, max_iter or memory_limit.")
        return solution.x

    def predict(self, X: Any) -> np.ndarray:
        return self._against_training(X) @ self.dual_coef_
