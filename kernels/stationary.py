"""Kernels that depend only on the difference between two vectors."""

import math
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.kernels import bessel
from beliefmesh.kernels.base import Kernel, weighted_sum
from beliefmesh.kernels.distances import GAUSSIAN, MATERN, PLAIN, Decay, decayed_distances, feature_sums
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.vectors import Vectors, alike, as_vectors, column_spread, dense, is_sparse, lay_out

_SINGLE_PRECISION_REACH = 100  # length scales from the origin within which float32 keeps five digits
_SHORTEST, _LONGEST = 1e-150, 1e150  # so that the square of a length scale is a float
_POLYNOMIAL_FOR_NU = {0.5: (1.0, 0.0, 0.0), 1.5: (1.0, 1.0, 0.0), 2.5: (1.0, 1.0, 1 / 3)}


class _Radial(Kernel):
    """f(r²), where r is the distance in length scales and f(0) = 1.

    Subclasses have the fields `lengthscale` and `ard`, and give f and its slope.
    """

    def _check(self) -> None:
        scales = np.asarray(self._value("lengthscale"))
        if scales.dtype.kind not in "iuf" or scales.ndim > 1 or not scales.size:
            raise self._refuse("lengthscale", "a number, or one number for each feature")
        if not ((scales >= _SHORTEST) & (scales <= _LONGEST)).all():
            raise self._refuse("lengthscale", "positive and finite")

    def _scales(self, features: int) -> np.ndarray:
        scales = np.array(self._value("lengthscale"), float, ndmin=1)
        if len(scales) not in (1, features):
            raise InputError(f"There are {len(scales)} length scales, but the data has {features} columns.")
        return scales

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Vectors:
        """Rows stay in float64, whatever `dtype`, if rounding them would move the kernel's values."""
        matrix = as_vectors(X)
        scales = self._scales(matrix.shape[1])
        single = np.dtype(dtype) == np.float32 and _survives_float32(matrix, scales)
        return lay_out(matrix, np.float32 if single else np.float64)

    def _decayed(self, a: Vectors, b: Vectors, decay: Decay, out: np.ndarray | None = None) -> np.ndarray:
        weights = self._scales(a.shape[1]) ** -2
        out = np.empty((len(a), len(b))) if out is None else out
        if len(weights) > 1:
            return decayed_distances(a, b, weights, decay, out)
        return decayed_distances(a, b, None, decay._replace(scale=decay.scale * weights[0]), out)

    def _fill(self, a: Vectors, b: Vectors, out: np.ndarray) -> None:
        self._fill_scaled(a, b, out, 1.0)

    def _fill_scaled(self, a: Vectors, b: Vectors, out: np.ndarray, factor: float) -> None:
        raise NotImplementedError

    def _slopes(self, a: Vectors, b: Vectors, values: np.ndarray) -> np.ndarray:
        """-2 df/d(r²), which may overwrite the block of values."""
        raise NotImplementedError

    def diagonal(self, data: Vectors) -> np.ndarray:
        return np.ones(len(data))

    def _contract(self, a: Vectors, b: Vectors, weights: np.ndarray) -> tuple[float, np.ndarray]:
        values, scales = self.block(a, b), self._scales(a.shape[1])
        total = weighted_sum(weights, values)
        slopes = self._slopes(a, b, values)
        slopes *= weights
        if len(scales) == 1:
            return total, np.array([weighted_sum(slopes, self._decayed(a, b, Decay(PLAIN, 1.0)))])
        return total, feature_sums(dense(a), dense(b), slopes) / scales**2

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        spread = column_spread(as_vectors(X))
        if not self._value("ard"):
            return self._starting_at(lengthscale=np.linalg.norm(spread) or 1.0)
        started = self._starting_at(lengthscale=np.where(spread > 0, spread, 1) * math.sqrt(len(spread)))
        return started.with_params(lengthscale=started._scales(len(spread)) * np.ones(len(spread)))


def _survives_float32(matrix: Any, scales: np.ndarray) -> bool:
    if scales.min() < 1e-12 or scales.max() > 1e12:
        return False
    if is_sparse(matrix):
        values, scales = matrix.data, scales[matrix.indices] if len(scales) > 1 else scales
    else:
        values = matrix
    return matrix.dtype == np.float32 or bool((abs(values) <= _SINGLE_PRECISION_REACH * scales).all())


class RBF(_Radial):
    """exp(-r²/2), with r in units of `lengthscale`: one number, or one for each feature.

    With `covariance`, r² is (x - y)ᵀ covariance⁻¹ (x - y) / lengthscale². With `ard`, learning starts
    from one length scale for each feature.
    """

    lengthscale: Any = None
    covariance: Any = None
    ard: bool = False
    lengthscale_bounds: Bounds = None
    learnable = ("lengthscale",)

    def _check(self) -> None:
        super()._check()
        if self.covariance is not None:
            if self.ard or np.size(self.lengthscale) > 1:
                raise self._refuse("lengthscale", "one number when a covariance is given")
            self._whitening = _whitening(self.covariance)

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Vectors:
        if self.covariance is None:
            return super().prepare(X, dtype)
        rows, size = super().prepare(X), len(self._whitening)
        if rows.shape[1] != size:
            raise InputError(f"The covariance is {size}×{size}, but the data has {rows.shape[1]} columns.")
        return rows

    def _decayed(self, a: Vectors, b: Vectors, decay: Decay, out: np.ndarray | None = None) -> np.ndarray:
        if self.covariance is not None:
            origin = dense(a[:1])  # whitening rounds in proportion to the distance from here
            a, b = ((dense(rows) - origin) @ self._whitening for rows in (a, b))
        return super()._decayed(a, b, decay, out)

    def _fill_scaled(self, a: Vectors, b: Vectors, out: np.ndarray, factor: float) -> None:
        self._decayed(a, b, Decay(GAUSSIAN, 0.5, factor), out)

    def _slopes(self, a: Vectors, b: Vectors, values: np.ndarray) -> np.ndarray:
        return values

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return super().with_data_scale(X) if self.covariance is None else self


def _whitening(covariance: Any) -> np.ndarray:
    """W such that |x W|² = xᵀ covariance⁻¹ x."""
    matrix = as_vectors(covariance).astype(np.float64)
    if matrix.shape[0] != matrix.shape[1] or not np.allclose(
        matrix, matrix.T, atol=1e-12 * abs(matrix).max()
    ):
        raise InputError("RBF's covariance must be a square, symmetric matrix.")
    try:
        return np.linalg.inv(np.linalg.cholesky(matrix)).T
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(matrix)[0]
        raise InputError(
            f"RBF's covariance must be positive definite, but has eigenvalue {least:.3g}."
        ) from None


class Matern(_Radial):
    """2^(1-ν) / Γ(ν) s^ν K_ν(s), with s = sqrt(2ν) r. It is the RBF kernel at ν = inf."""

    lengthscale: Any = None
    nu: float = 1.5
    ard: bool = False
    lengthscale_bounds: Bounds = None
    learnable = ("lengthscale",)

    def _check(self) -> None:
        super()._check()
        if not isinstance(self.nu, Real) or not self.nu > 0:
            raise self._refuse("nu", "positive")

    def _correlation(self, a: Vectors, b: Vectors, nu: float, factor: float, out: np.ndarray) -> np.ndarray:
        """`factor` times the Matérn function of order `nu`, at this kernel's own s."""
        if nu >= bessel.GAUSSIAN_FROM:
            return self._decayed(a, b, Decay(GAUSSIAN, 0.5, factor), out)
        if nu in _POLYNOMIAL_FOR_NU:
            coefficients = (factor * c for c in _POLYNOMIAL_FOR_NU[nu])
            return self._decayed(a, b, Decay(MATERN, 2.0 * self.nu, *coefficients), out)
        return np.multiply(
            bessel.matern(nu, self._decayed(a, b, Decay(PLAIN, 2.0 * self.nu))), factor, out=out
        )

    def _fill_scaled(self, a: Vectors, b: Vectors, out: np.ndarray, factor: float) -> None:
        self._correlation(a, b, float(self.nu), factor, out)

    def _slopes(self, a: Vectors, b: Vectors, values: np.ndarray) -> np.ndarray:
        if self.nu > 1:  # the slope is a Matérn function of the order below
            return self._correlation(a, b, self.nu - 1.0, 1 / (1 - 1 / self.nu), values)
        squares = self._decayed(a, b, Decay(PLAIN, 2.0 * self.nu))
        if self.nu == 0.5:
            return values / np.sqrt(np.where(squares > 0, squares, np.inf))
        return 2 * self.nu * bessel.rough_slope(self.nu, squares)


class RationalQuadratic(_Radial):
    """(1 + r² / (2 alpha)) ** -alpha: a mixture of RBF kernels of many length scales."""

    lengthscale: Any = None
    alpha: float = 1.0
    ard: bool = False
    lengthscale_bounds: Bounds = None
    alpha_bounds: Bounds = None
    learnable = ("lengthscale", "alpha")

    def _check(self) -> None:
        super()._check()
        self._check_number("alpha")

    def _ratios(self, a: Vectors, b: Vectors, out: np.ndarray | None = None) -> np.ndarray:
        return self._decayed(a, b, Decay(PLAIN, 0.5 / self._value("alpha")), out)

    def _fill_scaled(self, a: Vectors, b: Vectors, out: np.ndarray, factor: float) -> None:
        np.log1p(self._ratios(a, b, out), out=out)
        out *= -float(self._value("alpha"))
        np.exp(out, out=out)
        out *= factor

    def _slopes(self, a: Vectors, b: Vectors, values: np.ndarray) -> np.ndarray:
        return values / (1 + self._ratios(a, b))

    def _contract(self, a: Vectors, b: Vectors, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, by_lengthscale = super()._contract(a, b, weights)
        ratios = self._ratios(a, b)
        by_alpha = self._value("alpha") * self.block(a, b) * (ratios / (1 + ratios) - np.log1p(ratios))
        return total, np.append(by_lengthscale, weighted_sum(weights, by_alpha))


class Periodic(Kernel):
    """exp(-2 Σ sin²(π (x - y) / period) / lengthscale²), summed over the features.

    On one feature this is scikit-learn's ExpSineSquared; on several, it stays positive semi-definite.
    """

    lengthscale: float = 1.0
    period: float | None = None
    lengthscale_bounds: Bounds = None
    period_bounds: Bounds = None
    learnable = ("lengthscale", "period")

    def _check(self) -> None:
        self._check_number("lengthscale", least=_SHORTEST)
        self._check_number("period")

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        return np.ascontiguousarray(dense(as_vectors(X)), np.float64)

    def _on_circles(self, rows: np.ndarray) -> np.ndarray:
        """Sines, then cosines: chords between such points are 2 sin(π (x - y) / period)."""
        period = self._value("period")
        angles = np.fmod(rows, period) * (2 * np.pi / period)  # fmod is exact, however large the rows
        return np.hstack([np.sin(angles), np.cos(angles)])

    def _fill(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        a, b = alike(a, b, np.float64)
        RBF(self.lengthscale)._fill(self._on_circles(a), self._on_circles(b), out)

    def diagonal(self, data: np.ndarray) -> np.ndarray:
        return np.ones(len(data))

    def _contract(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        left, right, features = self._on_circles(a), self._on_circles(b), a.shape[1]
        total, by_lengthscale = RBF(self.lengthscale)._contract(left, right, weights)
        weighted, by_period = weights * self.block(a, b), 0.0
        for k in range(features):
            sines = left[:, [k, features + k]] @ (right[:, [features + k, k]] * [1, -1]).T
            by_period += weighted_sum(weighted, sines * (a[:, k, None] - b[:, k]))
        by_period *= 2 * np.pi / (self._value("period") * self._value("lengthscale") ** 2)
        return total, np.append(by_lengthscale, by_period)

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        return self._starting_at(period=column_spread(as_vectors(X)).max() or 1.0)
