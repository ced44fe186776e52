"""Kernel principal component analysis."""

import warnings
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from beliefmesh.base.budget import memory_budget, require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.native import blas_threads
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.vectors import dense
from beliefmesh.learners.base import input_errors
from beliefmesh.learners.ridge import KernelRidge
from beliefmesh.learners.solvers import leading_eigenpairs
from beliefmesh.learners.whole import WholeGramEstimator

_SOLVERS = ("auto", "dense", "lanczos", "arpack", "randomized")
_TOLERANCE, _MOST_ITERATIONS = 1e-10, 300
_ROWS_PER_COMPONENT = 20  # from here on, iterating is quicker than a dense solver
_ARPACK_UP_TO = 2000  # rows; beyond, one pass over the matrix for each vector is too slow


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, WholeGramEstimator):
    """The leading eigenvectors of the centred Gram matrix.

    The parameters that scikit-learn's KernelPCA has mean the same here, and `kernel` may also be any
    beliefmesh kernel. A few components come from ARPACK on a small matrix, and otherwise from block Lanczos
    on the Gram operator, which keeps no more than `memory_limit` of it. `eigen_solver` can force "dense" or
    "lanczos"; scikit-learn's other values leave the choice open.
    `solver_`, `n_iter_`, `residual_` and `converged_` say what happened.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        remove_zero_eig: bool = False,
        random_state: Any = None,
        memory_limit: float | str | None = None,
        cluster: Any = None,
    ) -> None:
        self.n_components, self.kernel, self.kernel_params = n_components, kernel, kernel_params
        self.gamma, self.degree, self.coef0 = gamma, degree, coef0
        self.alpha, self.fit_inverse_transform = alpha, fit_inverse_transform
        self.eigen_solver, self.tol, self.max_iter = eigen_solver, tol, max_iter
        self.remove_zero_eig, self.random_state = remove_zero_eig, random_state
        self.memory_limit, self.cluster = memory_limit, cluster

    def fit(self, X: Any, y: Any = None) -> Self:
        X, _ = self._fit_items(X)
        self._check_options()
        self._begin(X)
        gram = self._training_gram()
        count = min(self.n_components or len(gram), len(gram))
        self.solver_ = self._choose_solver(len(gram), count)
        values, vectors, means = (self._iterate if self.solver_ == "lanczos" else self._decompose)(
            gram, count
        )
        self._keep_components(values, vectors, rounding=max(values[0], len(gram) * abs(means).max()))
        # With coefficients that sum to 0, centring a new row of K comes down to one offset.
        coefficients = self.eigenvectors_ / np.sqrt(
            np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf)
        )
        self._coefficients = coefficients - coefficients.mean(axis=0)
        self._offset = means @ self._coefficients
        self._inverse = self._learn_inverse(X) if self.fit_inverse_transform else None
        return self

    def _check_options(self) -> None:
        self._check_stopping(self.tol, _MOST_ITERATIONS if self.max_iter is None else self.max_iter)
        if self.n_components is not None and not (
            isinstance(self.n_components, Integral) and self.n_components > 0
        ):
            raise InputError(f"n_components must be a positive integer or None, not {self.n_components!r}.")
        if self.eigen_solver not in _SOLVERS:
            raise InputError(f"eigen_solver must be one of {_SOLVERS}, not {self.eigen_solver!r}.")
        if self.fit_inverse_transform and self.kernel_.kind not in ("vectors", "any"):
            raise InputError(f"fit_inverse_transform needs a kernel on vectors, not {self.kernel_}.")

    def _choose_solver(self, size: int, count: int) -> str:
        needed, width = 8 * size * (size + 2 * count), _block_width(count)
        fits, few = needed <= memory_budget(self.memory_limit), size >= _ROWS_PER_COMPONENT * (count + 5)
        if self.eigen_solver != "dense":
            if fits and few and size <= _ARPACK_UP_TO and self.eigen_solver != "lanczos":
                return "arpack"
            if size >= 4 * width and (few or not fits or self.eigen_solver == "lanczos"):
                require_memory(240 * size * width, f"Finding {count:,} components", "Ask for fewer.")
                return "lanczos"
        limit = None if self.memory_limit is None else memory_budget(self.memory_limit)
        advice = "Set n_components to a small number, so that the matrix need not be held."
        require_memory(needed, f"A dense decomposition of {size:,} rows", advice, limit)
        return "dense"

    def _decompose(self, gram: Gram, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Eigenvalues in falling order, their vectors, and the means of K's rows."""
        matrix = gram.dense()
        means = self._finite(matrix.mean(axis=1))
        matrix -= means
        matrix -= (means - means.mean())[:, None]
        values, vectors = self._eigenpairs(matrix.T, count)
        return values[::-1][:count], vectors[:, ::-1][:, :count], means

    def _eigenpairs(self, matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """At least the `count` largest, in rising order."""
        size = len(matrix)
        if self.solver_ == "arpack":
            operator = LinearOperator(matrix.shape, partial(linalg.blas.dsymv, 1.0, matrix), dtype=float)
            with blas_threads(1), suppress(ArpackError):  # it gives up on a matrix of zeros, for one
                return eigsh(operator, count, which="LA", v0=self._start(size, 1)[:, 0], tol=self.tol)
            self.solver_ = "dense"
        solver = {"driver": "evd"} if 4 * count > size else {"subset_by_index": (size - count, size - 1)}
        return linalg.eigh(matrix, overwrite_a=True, check_finite=False, **solver)

    def _start(self, size: int, width: int) -> np.ndarray:
        with input_errors():
            seed = 0 if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        return np.random.default_rng(seed).standard_normal((size, width))

    def _iterate(self, gram: Gram, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def multiply(vectors: np.ndarray) -> np.ndarray:
            product = gram @ (vectors - vectors.mean(axis=0))
            return product - product.mean(axis=0)

        means = self._finite(gram @ np.full(len(gram), 1 / len(gram)))
        start = self._start(len(gram), _block_width(count))
        tol, max_iter = self.tol or _TOLERANCE, self.max_iter or _MOST_ITERATIONS
        values, solution = leading_eigenpairs(multiply, start, count, tol, max_iter)
        self._record(solution, "Raise max_iter or tol.")
        return values, solution.x, means

    def _keep_components(self, values: np.ndarray, vectors: np.ndarray, rounding: float) -> None:
        if values[-1] < -1e-5 * rounding:
            message = f"The kernel is not positive semi-definite here: an eigenvalue is {values[-1]:.3g}."
            warnings.warn(f"{message} Negative ones count as 0.", linalg.LinAlgWarning, stacklevel=3)
        values = np.where(values > max(1e-12 * values[0], 1e-15 * rounding), values, 0)
        kept = values > 0 if self.remove_zero_eig or self.n_components is None else slice(None)
        values, vectors = values[kept], vectors[:, kept]
        peaks = vectors[abs(vectors).argmax(axis=0), np.arange(len(values))]
        self.eigenvalues_, self.eigenvectors_ = values, vectors * np.sign(peaks)

    def _learn_inverse(self, X: Any) -> KernelRidge:
        ridge = KernelRidge(
            self.alpha, kernel=self.kernel_, memory_limit=self.memory_limit, cluster=self.cluster
        )
        return ridge.fit(self.eigenvectors_ * np.sqrt(self.eigenvalues_), dense(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        self.fit(X)
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def transform(self, X: Any) -> np.ndarray:
        return self._against_training(X) @ self._coefficients - self._offset

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Approximate pre-images of components, by kernel ridge regression with penalty `alpha`."""
        inverse = getattr(self, "_inverse", None)
        if inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return inverse.predict(X)


def _block_width(count: int) -> int:
    """Spare vectors keep close eigenvalues from slowing Lanczos down."""
    return 8 * ((count + count // 4 + 11) // 8)
