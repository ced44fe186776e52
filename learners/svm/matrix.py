"""The training set's kernel matrix, in the forms that the solver reads it in."""

from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.dot import Linear, Polynomial, Sigmoid
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.names import Borrowed
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.special import Custom, MatrixRows, Precomputed
from beliefmesh.kernels.stationary import RBF

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
SINGLE_FROM = 512  # rows below which float32 saves less than checking it costs

_SPARSE_UP_TO, _SPARSE_FROM_WIDTH = 0.15, 64
_EFFORT_OF_SPARSE_ROW, _EFFORT_UNKNOWN = 30, 1000
_SLOW = 100


class KernelMatrix(NamedTuple):
    """`single` is None where float32 cannot help. `effort` is the cost of a value, in dense features.

    A linear kernel also has its `features`, which are measured from `origin` if they are dense. That changes
    only the bias, and keeps a large offset from drowning the differences between rows.
    """

    kernel: Kernel
    double: Prepared
    single: Prepared | None
    diagonal: np.ndarray
    effort: float
    features: Any = None
    origin: np.ndarray | None = None

    @classmethod
    def of(cls, kernel: Kernel, X: Any) -> KernelMatrix:
        X, origin = _thinned(kernel, X), None
        if isinstance(kernel, Linear) and isinstance(features := kernel.prepare(X), np.ndarray):
            origin = features.mean(axis=0)
            X = features - origin
        double = kernel.prepare(X)
        with np.errstate(over="ignore"):
            diagonal = np.abs(kernel.diagonal(double))
        if not diagonal.max() < 1e300:
            raise InputError(f"{kernel} overflows on row {diagonal.argmax()}. Scale the features.")
        if isinstance(kernel, Linear):
            require_memory(3 * DOUBLE.itemsize * X.shape[1], f"A weight for each of {X.shape[1]:,} features")
            return cls(kernel, double, None, diagonal, _effort(kernel, double), X, origin)
        helps = len(double) >= SINGLE_FROM and 1e-10 < diagonal.max() < 1e10 and not kernel.costly
        return cls(
            kernel, double, kernel.prepare(X, SINGLE) if helps else None, diagonal, _effort(kernel, double)
        )

    @property
    def slow(self) -> bool:
        """Whether reading a value back from memory is clearly quicker than computing it again."""
        return self.effort >= _SLOW

    def data(self, dtype: np.dtype) -> Prepared:
        return self.single if dtype == SINGLE else self.double

    def block(self, rows: np.ndarray, columns: np.ndarray, dtype: np.dtype) -> np.ndarray:
        data = self.data(dtype)
        return self.kernel.block(data[rows], data[columns], np.empty((len(rows), len(columns)), dtype))

    def stored(self, executor: Executor, memory: float) -> tuple[KernelMatrix, float]:
        """The matrix computed once for all who need it, if that pays and fits; and the memory then left."""
        count = len(self.diagonal)
        size = DOUBLE.itemsize * count**2
        if not self.slow or size > 0.75 * memory:
            return self, memory
        rows = MatrixRows(Gram(self.kernel, self.double, None, executor).dense(), np.arange(count))
        single = None if self.single is None else rows
        return KernelMatrix(Precomputed(), rows, single, self.diagonal, 0), memory - size


def _effort(kernel: Kernel, data: Prepared) -> float:
    if kernel.costly or isinstance(kernel, Custom | Borrowed):
        return _EFFORT_UNKNOWN
    if isinstance(data, MatrixRows):
        return 0
    if isinstance(data, SparseRows):
        return _EFFORT_OF_SPARSE_ROW + 2 * float(np.mean(data.ends - data.starts))
    return data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else _EFFORT_UNKNOWN


def _thinned(kernel: Kernel, X: Any) -> Any:
    """X as a sparse matrix, if it is a dense one of mostly zeros and the kernel is quicker that way."""
    plain = isinstance(kernel, Linear | Polynomial | Sigmoid) or (
        isinstance(kernel, RBF) and kernel.covariance is None
    )
    if not (plain and isinstance(X, np.ndarray) and X.shape[1] >= _SPARSE_FROM_WIDTH):
        return X
    return (
        as_csr(X)
        if np.count_nonzero(X[:: len(X) // 256 + 1], axis=1).mean() < _SPARSE_UP_TO * X.shape[1]
        else X
    )


def as_csr(X: np.ndarray) -> Any:
    """Several times quicker than SciPy's own conversion."""
    from scipy.sparse import csr_matrix

    rows, columns = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    return csr_matrix((X[rows, columns], columns, np.searchsorted(rows, np.arange(len(X) + 1))), X.shape)
