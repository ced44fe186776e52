"""Kernels that are a function of the inner product."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.kernels.base import Kernel, weighted_sum
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.products import inner_products
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.vectors import Vectors, as_vectors, dense, lay_out, squared_norms


class InnerProduct(Kernel):
    """The inner product of whatever features `prepare` makes."""

    def _fill(self, a: Vectors, b: Vectors, out: np.ndarray) -> None:
        inner_products(a, b, out)

    def diagonal(self, data: Vectors) -> np.ndarray:
        return squared_norms(data)


class Linear(InnerProduct):
    """x · y."""

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Vectors:
        return lay_out(as_vectors(X), dtype)

    def feature_map(self, X: Any) -> np.ndarray:
        """Rows whose inner products are the kernel's values: X itself."""
        return dense(as_vectors(X)).astype(np.float64)


class Cosine(InnerProduct):
    """x · y / (|x| |y|), and 0 for a zero vector."""

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Vectors:
        rows = lay_out(as_vectors(X), np.float64)
        if isinstance(rows, SparseRows):
            return rows.unit_length().astype(dtype)
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        rows = rows / np.where(peaks > 0, peaks, 1)  # so that the squares neither overflow nor vanish
        return (rows / np.sqrt(np.maximum(squared_norms(rows), 1))[:, None]).astype(dtype, copy=False)


class _OfAffineProduct(Kernel):
    """f(gamma x · y + coef0)."""

    learnable = ("gamma", "coef0")

    def _check(self) -> None:
        self._check_number("gamma", least=0)
        self._check_number("coef0", least=-np.inf)

    def _apply(self, t: np.ndarray) -> np.ndarray:
        """Replace t by f(t)."""
        raise NotImplementedError

    def _slope(self, t: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _affine(self, products: np.ndarray) -> np.ndarray:
        products *= float(self._value("gamma"))
        if coef0 := float(self._value("coef0")):
            products += coef0
        return products

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Vectors:
        return lay_out(as_vectors(X), dtype)

    def _fill(self, a: Vectors, b: Vectors, out: np.ndarray) -> None:
        self._apply(self._affine(inner_products(a, b, out)))

    def diagonal(self, data: Vectors) -> np.ndarray:
        return self._apply(self._affine(squared_norms(data)))

    def _contract(self, a: Vectors, b: Vectors, weights: np.ndarray) -> tuple[float, np.ndarray]:
        products = inner_products(a, b, np.empty(weights.shape))
        t = self._affine(products.copy())
        slopes = weights * self._slope(t)
        by_gamma = self._value("gamma") * weighted_sum(slopes, products)
        return weighted_sum(weights, self._apply(t)), np.array(
            [by_gamma, self._value("coef0") * slopes.sum()]
        )

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return self._starting_at(gamma=1 / (squared_norms(self.prepare(X)).mean() or 1))


class Polynomial(_OfAffineProduct):
    """(gamma x · y + coef0) ** degree."""

    degree: int = 3
    gamma: float | None = None
    coef0: float = 1.0
    gamma_bounds: Bounds = None
    coef0_bounds: Bounds = None

    def _check(self) -> None:
        super()._check()
        self._check_integer("degree", least=0)

    def _apply(self, t: np.ndarray) -> np.ndarray:
        return _raise(t, self.degree)

    def _slope(self, t: np.ndarray) -> np.ndarray:
        return self.degree * _raise(t.copy(), max(self.degree - 1, 0))

    def feature_map(self, X: Any) -> np.ndarray:
        """Rows whose inner products are the kernel's values: weighted monomials, lowest degree first."""
        from beliefmesh.kernels.monomials import weighted_monomials

        if self.coef0 < 0:
            raise self._refuse("coef0", "at least 0 for a feature map to exist")
        return weighted_monomials(as_vectors(X), self.degree, self._value("gamma"), self.coef0)


class Sigmoid(_OfAffineProduct):
    """tanh(gamma x · y + coef0). It does not meet Mercer's condition in general."""

    gamma: float | None = None
    coef0: float = 1.0
    gamma_bounds: Bounds = None
    coef0_bounds: Bounds = None

    def _apply(self, t: np.ndarray) -> np.ndarray:
        return np.tanh(t, out=t)

    def _slope(self, t: np.ndarray) -> np.ndarray:
        return 1 - np.tanh(t) ** 2


def _raise(t: np.ndarray, degree: int) -> np.ndarray:
    """t ** degree in place, by squaring, which is many times quicker than `np.power`."""
    if degree == 0:
        t[:] = 1
    elif degree % 2 == 0:
        _raise(np.square(t, out=t), degree // 2)
    elif degree > 1:
        t *= _raise(np.square(t), degree // 2)
    return t
