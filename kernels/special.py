"""Kernels that do not look at coordinates: constants, noise, given matrices and users' functions."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import types
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.base.native import compiled
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.items import as_items, count_items
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.signatures import source, variant
from beliefmesh.kernels.vectors import as_vectors, dense, is_sparse, lay_out

_NOISE_SHARE = 0.1  # of the target's variance, as a starting value


class Constant(Kernel):
    """The same value for every pair."""

    value: float | None = None
    value_bounds: Bounds = None
    learnable = ("value",)
    reads = "any"

    def _check(self) -> None:
        self._check_number("value", least=0)

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        return np.zeros(count_items(X), bool)

    def _fill(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        out[:] = self._value("value")

    def diagonal(self, data: np.ndarray) -> np.ndarray:
        return np.full(len(data), self._value("value"), float)

    def _contract(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = self._value("value") * weights.sum()
        return total, np.array([total])

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return self._starting_at(value=variance)


class White(Kernel):
    """Independent noise: `noise` on the diagonal of K(X), and 0 everywhere in K(X, Y).

    Each prepared item gets a number of its own, and meets noise only where it meets itself.
    """

    noise: float | None = None
    noise_bounds: Bounds = None
    learnable = ("noise",)
    reads = "any"

    def _check(self) -> None:
        self._check_number("noise", least=0)

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        return secrets.randbits(62) + np.arange(count_items(X))

    @staticmethod
    def _meetings(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
        apart = a.min() > b.max() or b.min() > a.max()
        return np.divmod(np.flatnonzero([] if apart else a[:, None] == b), len(b))

    def _fill(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        self._add(a, b, out)

    def _add(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        out[self._meetings(a, b)] += self._value("noise")

    def diagonal(self, data: np.ndarray) -> np.ndarray:
        return np.full(len(data), self._value("noise"), float)

    def _contract(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total = self._value("noise") * weights[self._meetings(a, b)].sum()
        return total, np.array([total])

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return self._starting_at(noise=_NOISE_SHARE * variance)

    def without_noise(self) -> Self:
        return self.with_params(noise=0.0)


@dataclass
class MatrixRows:
    """Chosen rows of a given matrix. Row i of the training matrix is also column i of any other."""

    matrix: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> MatrixRows:
        return MatrixRows(self.matrix, self.rows[rows])


class Precomputed(Kernel):
    """Values given by the user: an item is its row of values against all training items."""

    reads = "precomputed"

    def fitted(self, X: Any) -> Self:
        shape = as_vectors(X).shape
        if shape[0] != shape[1]:
            raise InputError(f"A precomputed training matrix must be square, not {shape[0]}×{shape[1]}.")
        return self

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> MatrixRows:
        matrix = dense(as_vectors(X))
        return MatrixRows(matrix, np.arange(len(matrix)))

    def keep(self, data: MatrixRows, rows: np.ndarray | slice = slice(None)) -> MatrixRows:
        return MatrixRows(data.matrix[:0].copy(), data.rows[rows])

    def _fill(self, a: MatrixRows, b: MatrixRows, out: np.ndarray) -> None:
        given, wanted = a.matrix.shape[1], b.matrix.shape[1]
        if given != wanted:
            raise InputError(f"The matrix has {given} columns, but there are {wanted} training items.")
        signature = _to_single if out.dtype == np.float32 else _to_double
        rows, columns = np.ascontiguousarray(a.rows), np.ascontiguousarray(b.rows)
        if rows.max() >= len(a.matrix) or columns.max() >= given:
            raise InputError(
                "A precomputed matrix holds values only between its items and the training items."
            )
        variant(_gather, signature, a.matrix.dtype)(a.matrix, rows, columns, out)

    def diagonal(self, data: MatrixRows) -> np.ndarray:
        if data.matrix.shape[0] != data.matrix.shape[1]:
            raise InputError("A precomputed matrix does not hold k(x, x) for new items.")
        return data.matrix[data.rows, data.rows].astype(np.float64)


def _to_single(real: Any) -> tuple[Any, ...]:
    return *_to_double(real)[:-1], types.float32[:, :]


def _to_double(real: Any) -> tuple[Any, ...]:
    indices = source(types.int64)
    return types.Array(real, 2, "A", readonly=True), indices, indices, types.float64[:, :]


@compiled()
def _gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        values = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = values[np.uint64(columns[j])]


class Custom(Kernel):
    """A user's function: of two items, or if `vectorized` of two sets of items, giving their matrix.

    It must be symmetric. Rows of numbers reach it as float64 arrays, and other items as they are.
    """

    function: Callable[[Any, Any], Any]
    vectorized: bool = False
    reads = "any"

    def _check(self) -> None:
        if not callable(self.function):
            raise self._refuse("function", "callable")

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Prepared:
        items = as_items(X, "any")
        if is_sparse(items) or items.ndim == 2:
            return lay_out(items, np.float64)
        return items

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        a, b = dense(a), dense(b)
        values = np.asarray(
            dense(self.function(a, b)) if self.vectorized else [[self.function(x, y) for y in b] for x in a]
        )
        if values.shape != out.shape:
            raise InputError(f"The kernel function gave shape {values.shape} for a block of {out.shape}.")
        if not np.isfinite(values).all():
            i, j = np.argwhere(~np.isfinite(values))[0]
            raise InputError(f"The kernel function gave {values[i, j]} for {a[i]!r:.80} and {b[j]!r:.80}.")
        out[:] = values
