"""Kernels made of other kernels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.vectors import as_vectors


@dataclass
class Parts:
    """The same items, prepared for each of two kernels."""

    first: Prepared
    second: Prepared

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Any) -> Parts:
        return Parts(self.first[rows], self.second[rows])


class _Pair(Kernel):
    k1: Kernel
    k2: Kernel

    def _check(self) -> None:
        for name in ("k1", "k2"):
            if not isinstance(getattr(self, name), Kernel):
                raise self._refuse(name, "a kernel")
        if len({self.k1.kind, self.k2.kind} - {"any"}) > 1:
            raise InputError(f"{self.k1} reads {self.k1.kind}, but {self.k2} reads {self.k2.kind}.")

    @property
    def kind(self) -> str:
        return self.k2.kind if self.k1.kind == "any" else self.k1.kind

    def fitted(self, X: Any) -> Self:
        return self.with_params(k1=self.k1.fitted(X), k2=self.k2.fitted(X))

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Parts:
        return Parts(self.k1.prepare(X, dtype), self.k2.prepare(X, dtype))

    def keep(self, data: Parts, rows: np.ndarray | slice = slice(None)) -> Parts:
        return Parts(self.k1.keep(data.first, rows), self.k2.keep(data.second, rows))


class Sum(_Pair):
    """k1 + k2."""

    def _fill(self, a: Parts, b: Parts, out: np.ndarray) -> None:
        self.k1._fill(a.first, b.first, out)
        self.k2._add(a.second, b.second, out)

    def diagonal(self, data: Parts) -> np.ndarray:
        return self.k1.diagonal(data.first) + self.k2.diagonal(data.second)

    def _contract(self, a: Parts, b: Parts, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total1, gradient1 = self.k1._contract(a.first, b.first, weights)
        total2, gradient2 = self.k2._contract(a.second, b.second, weights)
        return total1 + total2, np.concatenate([gradient1, gradient2])

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        k1, k2 = self.k1.with_data_scale(X, variance), self.k2.with_data_scale(X, variance)
        return self.with_params(k1=k1, k2=k2)

    def __repr__(self) -> str:
        return f"{self.k1} + {self.k2}"


class Product(_Pair):
    """k1 * k2."""

    def _fill(self, a: Parts, b: Parts, out: np.ndarray) -> None:
        self.k1._fill(a.first, b.first, out)
        out *= self.k2.block(a.second, b.second, np.empty(out.shape, out.dtype))

    def diagonal(self, data: Parts) -> np.ndarray:
        return self.k1.diagonal(data.first) * self.k2.diagonal(data.second)

    def _contract(self, a: Parts, b: Parts, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient1 = self.k1._contract(a.first, b.first, weights * self.k2.block(a.second, b.second))
        _, gradient2 = self.k2._contract(a.second, b.second, weights * self.k1.block(a.first, b.first))
        return total, np.concatenate([gradient1, gradient2])

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        k1 = self.k1.with_data_scale(X, variance)
        return self.with_params(k1=k1, k2=self.k2.with_data_scale(X, variance / _mean_diagonal(k1, X)))

    def __repr__(self) -> str:
        return f"{_factor(self.k1)} * {_factor(self.k2)}"


class _Wrapper(Kernel):
    kernel: Kernel

    def _check(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise self._refuse("kernel", "a kernel")

    @property
    def kind(self) -> str:
        return self.kernel.kind

    def _inner_items(self, X: Any) -> Any:
        return X

    def fitted(self, X: Any) -> Self:
        return self.with_params(kernel=self.kernel.fitted(self._inner_items(X)))

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Prepared:
        return self.kernel.prepare(self._inner_items(X), dtype)

    def keep(self, data: Prepared, rows: np.ndarray | slice = slice(None)) -> Prepared:
        return self.kernel.keep(data, rows)

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return self.with_params(kernel=self.kernel.with_data_scale(self._inner_items(X), variance))


class Scaled(_Wrapper):
    """variance * kernel, which is what multiplying by a number gives."""

    variance: float | None = None
    variance_bounds: Bounds = None
    learnable = ("variance",)

    def _check(self) -> None:
        super()._check()
        self._check_number("variance", least=0)

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        self.kernel._fill_scaled(a, b, out, float(self._value("variance")))

    def diagonal(self, data: Prepared) -> np.ndarray:
        return self._value("variance") * self.kernel.diagonal(data)

    def _contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = self.kernel._contract(a, b, weights)
        return self._value("variance") * total, self._value("variance") * np.append(total, gradient)

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        inner = self.kernel.with_data_scale(X)
        return self.with_params(kernel=inner)._starting_at(variance=variance / _mean_diagonal(inner, X))

    def __repr__(self) -> str:
        if self.variance is None or self.variance_bounds is not None:
            return super().__repr__()
        return f"{self.variance:.6g} * {_factor(self.kernel)}"


class Columns(_Wrapper):
    """A kernel on the chosen columns, numbered from 0."""

    columns: Any

    def _check(self) -> None:
        super()._check()
        chosen = np.atleast_1d(self.columns)
        if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or not chosen.size or chosen.min() < 0:
            raise self._refuse("columns", "a list of column numbers, counted from 0")
        if self.kernel.kind not in ("vectors", "any"):
            raise self._refuse("kernel", "a kernel on vectors")

    @property
    def kind(self) -> str:
        return "vectors"

    def _inner_items(self, X: Any) -> Any:
        X, chosen = as_vectors(X), np.atleast_1d(self.columns)
        if chosen.max() >= X.shape[1]:
            raise InputError(f"There is no column {chosen.max()}: the data has {X.shape[1]} columns.")
        return X[:, chosen]

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        self.kernel._fill(a, b, out)

    def diagonal(self, data: Prepared) -> np.ndarray:
        return self.kernel.diagonal(data)

    def _contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> tuple[float, np.ndarray]:
        return self.kernel._contract(a, b, weights)


class Normalized(_Wrapper):
    """k(x, y) / sqrt(k(x, x) k(y, y)), and 0 for an item whose k(x, x) is 0."""

    def _inverse_norms(self, data: Prepared) -> np.ndarray:
        squares = self.kernel.diagonal(data)
        return np.where(squares > 0, squares, np.inf) ** -0.5

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        raw = self.kernel.block(a, b, out if out.dtype == np.float64 else None)  # it may overflow float32
        np.multiply(raw, np.outer(self._inverse_norms(a), self._inverse_norms(b)), out=out)

    def diagonal(self, data: Prepared) -> np.ndarray:
        return (self.kernel.diagonal(data) > 0).astype(float)

    def _contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> tuple[float, np.ndarray]:
        inverse_a, inverse_b = self._inverse_norms(a), self._inverse_norms(b)
        weights = weights * np.outer(inverse_a, inverse_b)
        total, gradient = self.kernel._contract(a, b, weights)
        if gradient.size:
            weights *= self.kernel.block(a, b)
            gradient -= self.kernel._diagonal_gradient(a, weights.sum(axis=1) * inverse_a**2) / 2
            gradient -= self.kernel._diagonal_gradient(b, weights.sum(axis=0) * inverse_b**2) / 2
        return total, gradient


def _factor(kernel: Kernel) -> str:
    return f"({kernel})" if isinstance(kernel, Sum) else repr(kernel)


def _mean_diagonal(kernel: Kernel, X: Any) -> float:
    return float(kernel.diagonal(kernel.fitted(X).prepare(X)).mean()) or 1.0
