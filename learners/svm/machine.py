"""What the classifier and the regressor share: their parameters, their fit's outcome, and prediction."""

import math
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import exceptions
from sklearn.utils.validation import check_is_fitted

from beliefmesh.base import errors
from beliefmesh.base.errors import InputError
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.items import count_items
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.special import Custom, Precomputed
from beliefmesh.kernels.tiles import TILE, Source, spans
from beliefmesh.kernels.vectors import dense, is_sparse
from beliefmesh.learners.base import KernelEstimator
from beliefmesh.learners.svm.jobs import Jobs
from beliefmesh.learners.svm.matrix import KernelMatrix, as_csr
from beliefmesh.learners.svm.problem import Problem, Solution
from beliefmesh.learners.svm.scaling import Scaling
from beliefmesh.learners.svm.solver import Settings

_MEGABYTE = 1 << 20
_MOST_BATCH_VALUES = 1 << 21


class NotConvergedWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for either library's ConvergenceWarning."""


class Group(NamedTuple):
    """Support vectors, such as those of one class, that count in the same decision functions."""

    support: slice
    coefficients: np.ndarray  # a row for each vector, a column for each of `outputs`
    outputs: np.ndarray


class SupportVectorMachine(KernelEstimator):
    C: float
    tol: float
    max_iter: int
    cache_size: float
    shrinking: bool
    verbose: bool | int
    scale: bool
    intercept_: np.ndarray
    dual_coef_: Any
    _weights: Any

    def _problems(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, list[Problem]]:
        """The checked items and the problems to solve on them. This sets `kernel_`."""
        raise NotImplementedError

    def _groups(self) -> list[Group]:
        raise NotImplementedError

    def _require(self, name: str, holds: Callable[[Any], bool], wanted: str, kind: Any = Real) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and holds(value)):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")

    def _require_flags(self, *names: str) -> None:
        for name in names:
            self._require(name, lambda flag: flag in (0, 1), "True or False", (Integral, np.bool_))

    def _check_parameters(self) -> None:
        self._require("C", lambda C: C > 0, "positive")
        for name in ("tol", "cache_size"):
            self._require(name, lambda value: 0 < value < math.inf, "positive and finite")
        self._require("max_iter", lambda most: most >= -1, "a number of steps, or -1 for no limit", Integral)
        self._require("degree", lambda degree: degree >= 0, "a whole number of at least 0", Integral)
        self._require("coef0", math.isfinite, "a finite number")
        self._require_flags("shrinking", "scale")

    def _check_items(self, X: Any, kind: str, reset: bool) -> Any:
        items = super()._check_items(X, kind, reset)
        if reset:
            self.__dict__.pop("intercept_", None)  # so that a fit which fails leaves no mixture of two models
            scalable = self.scale and kind != "precomputed" and items.ndim == 2
            self.scaling_ = Scaling.of(items) if scalable else None
        return items if self.scaling_ is None else self.scaling_.apply(items)

    def _bounds(self, weights: np.ndarray) -> np.ndarray:
        """C for each row. A row without weight stays out even when C is infinite."""
        return np.where(weights > 0, float(self.C), 0) * weights

    def _jobs(self, matrix: KernelMatrix, reused: bool) -> Jobs:
        settings = Settings(float(self.tol), int(self.max_iter), self.shrinking, self.cache_size * _MEGABYTE)
        return Jobs(matrix, self._fit_executor(), settings, reused)

    def _keep_support(
        self, X: Any, matrix: KernelMatrix, support: np.ndarray, coefficients: np.ndarray
    ) -> None:
        self.support_, self.shape_fit_ = support.astype(np.int32), X.shape
        self.support_vectors_ = X[support] if X.ndim == 1 else X[support].astype(np.float64)
        if isinstance(self.kernel_, Precomputed):
            self.support_vectors_ = np.empty((0, 0))
        stays_sparse = is_sparse(X) and not isinstance(self.kernel_, Precomputed | Custom)
        self.dual_coef_ = type(X)(coefficients) if stays_sparse else coefficients
        self._support = None if matrix.features is not None else self.kernel_.keep(matrix.double, support)

    def _keep_outcome(self, solutions: Sequence[Solution]) -> None:
        self.dual_objective_ = sum(solution.objective for solution in solutions)
        self.duality_gap_ = sum(solution.gap for solution in solutions)
        self.residual_ = max(solution.violation for solution in solutions)
        self.converged_ = all(solution.converged for solution in solutions)
        self.fit_status_ = int(not self.converged_)
        if self.verbose:
            steps = sum(solution.steps for solution in solutions)
            print(f"{steps:,} steps, dual objective {self.dual_objective_:.8g}, gap {self.duality_gap_:.2g}")
        if self.converged_:
            return
        cut_short = any(solution.steps == self.max_iter for solution in solutions)
        cause = f"max_iter={self.max_iter} was reached" if cut_short else "float64 resolves no more"
        advice = "Raise max_iter, or scale" if cut_short else "Lower C, raise tol, or scale"
        outcome = (
            f"{type(self).__name__} stopped at a violation of {self.residual_:.2g}, above tol={self.tol:g}"
        )
        warnings.warn(f"{outcome}: {cause}. {advice} the features.", NotConvergedWarning, stacklevel=3)

    def _keep_functions(
        self, matrix: KernelMatrix, problems: Sequence[Problem], solutions: Sequence[Solution], sign: int = 1
    ) -> None:
        """Set the intercepts, and a linear kernel's weight vectors, after `_keep_support`."""
        self.intercept_, self._weights = sign * np.array([solution.bias for solution in solutions]), None
        if matrix.features is None:
            return
        from scipy.sparse import csr_matrix

        beta = np.concatenate([solution.beta for solution in solutions])
        rows = np.concatenate([problem.rows for problem in problems])
        offsets = np.cumsum([0, *(len(problem.rows) for problem in problems)])
        weights = (
            csr_matrix((sign * beta, rows, offsets), (len(problems), len(matrix.diagonal))) @ matrix.features
        )
        if matrix.origin is not None:
            self.intercept_ -= weights @ matrix.origin
        self._weights = type(self.dual_coef_)(weights) if is_sparse(self.dual_coef_) else dense(weights)

    @property
    def coef_(self) -> Any:
        """The weight vector of each decision function, for a linear kernel."""
        check_is_fitted(self)
        if self._weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._weights.copy()

    def _decide(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """`finish` of the values of all decision functions, a batch of items at a time."""
        check_is_fitted(self)
        items = self._new_items(X)
        count, outputs = count_items(items), len(self.intercept_)
        most = max(1, _MOST_BATCH_VALUES // outputs)
        if self._weights is not None:
            batches = (dense(items[span] @ self._weights.T) for span in spans(slice(0, count), most))
            return np.concatenate([finish(batch + self.intercept_) for batch in batches])
        if isinstance(self._support, SparseRows) and isinstance(items, np.ndarray) and items.ndim == 2:
            items = as_csr(items)
        gram = Gram(self.kernel_, self.kernel_.prepare(items), self._support, self._executor())
        tasks = gram.executor.workers * (2 if gram.executor.distributed else 8)
        size = min(most, max(-(-count // tasks), 16 if self.kernel_.costly else TILE))
        parts = gram.map(_decide_span, spans(slice(0, count), size), self._groups(), self.intercept_, finish)
        return np.concatenate(list(parts))

    def _widen(self, width: int) -> None:
        """Accept unscaled rows with further features, which were zero throughout training."""
        vectors, self.n_features_in_ = self.support_vectors_, width
        self.support_vectors_ = vectors = vectors.copy() if is_sparse(vectors) else as_csr(vectors)
        vectors.resize(vectors.shape[0], width)
        self._support = self.kernel_.prepare(vectors)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")


def _decide_span(
    span: slice,
    source: Source,
    groups: list[Group],
    intercepts: np.ndarray,
    finish: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    values = np.tile(intercepts[:, None], span.stop - span.start)
    room = np.empty(TILE * TILE)
    for rows in spans(slice(0, values.shape[1]), TILE):
        items = source.rows[span][rows]
        for support, coefficients, outputs in groups:
            for part in spans(slice(0, len(coefficients)), TILE):
                vectors = source.columns[support.start + part.start : support.start + part.stop]
                tile = room[: len(items) * len(vectors)].reshape(len(items), len(vectors))
                values[outputs, rows] += (source.kernel.block(items, vectors, tile) @ coefficients[part]).T
    return finish(values.T)
