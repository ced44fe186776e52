"""Titsias's variational posterior on inducing points, from statistics that are summed shard by shard.

With L the factor of the inducing points' matrix, a row's features are φ = L⁻¹ K(points, x), and the model
is linear regression on them. What they leave of the prior variance stays in the error bars.
"""

import operator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress
from beliefmesh.kernels.base import Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.tiles import spans
from beliefmesh.learners import blas, dense
from beliefmesh.learners.gp.cholesky import CholeskySolver, by_chunks
from beliefmesh.learners.gp.posterior import gaussian_log_density
from beliefmesh.learners.gp.system import NotPositiveDefiniteError, Settings, System, squares

_CANDIDATES_PER_POINT = 10
_FEWEST_CANDIDATES = 10_000
_ROWS_PER_SHARD, _ROWS_AT_ONCE = 1 << 15, 1 << 10
_LEAST_NOISE = 1e-11  # times the prior variance and the root of the rows; less would drown in rounding


class Statistics(NamedTuple):
    """Sums over rows, each divided by its noise: φφᵀ (lower triangle), φyᵀ, |y|² and k(x, x) - |φ|²."""

    features: np.ndarray
    targets: np.ndarray
    energy: float
    left_over: float

    def plus(self, other: Statistics) -> Statistics:
        return Statistics._make(map(operator.add, self, other, strict=True))


class _Rows(NamedTuple):
    data: Prepared
    targets: np.ndarray
    noise: np.ndarray


def _shard_statistics(shard: slice, rows: _Rows, basis: CholeskySolver) -> Statistics:
    size = basis.system.size
    features, targets = np.zeros((size, size)), np.zeros((size, rows.targets.shape[1]))
    energy = left_over = 0.0
    for part in spans(shard, _ROWS_AT_ONCE):
        data, root = rows.data[part], np.sqrt(rows.noise[part, None])
        whitened, scaled = basis.whiten(data), rows.targets[part] / root
        left_over += (np.maximum(basis.system.kernel.diagonal(data) - squares(whitened), 0) / root.T**2).sum()
        whitened /= root
        blas.add_square(features, whitened.T)
        blas.add_product(targets, whitened.T, scaled)
        energy += (scaled**2).sum()
    return Statistics(features, targets, float(energy), float(left_over))


def _gather(
    system: System, targets: np.ndarray, first: int, basis: CholeskySolver, settings: Settings
) -> Statistics:
    """The statistics of the rows from `first` on."""
    executor, rest = settings.executor, slice(first, system.size)
    rows = _Rows(system.data[rest], targets[rest], system.all_noise()[rest])
    count = system.size - first
    shards = spans(slice(0, count), min(_ROWS_PER_SHARD, max(_ROWS_AT_ONCE, -(-count // executor.workers))))
    with blas_threads(1), Progress("Inducing statistics", len(shards)) as bar:
        parts = executor.map(_shard_statistics, shards, executor.share(rows), executor.share(basis))
        total = next(parts)
        for part in parts:
            total = total.plus(part)
            bar.advance()
    return total


def _choose_basis(system: System, count: int, random: np.random.Generator) -> CholeskySolver:
    """Pivoted Cholesky on a sample of the rows. It takes fewer points if they leave nothing to explain."""
    kernel, sample = system.kernel.without_noise(), max(_CANDIDATES_PER_POINT * count, _FEWEST_CANDIDATES)
    rows = np.sort(random.choice(system.size, min(sample, system.size), replace=False))
    pivots = Gram(kernel, system.data[rows]).low_rank(count, tol=1e-12, seed=random).pivots
    chosen = rows[pivots] if len(pivots) else rows[:1]
    return CholeskySolver.of(System(kernel, kernel.keep(system.data, chosen), np.zeros(len(chosen))))


def _with_least_noise(system: System) -> System:
    least = _LEAST_NOISE * np.sqrt(system.size) * float(system.kernel.diagonal(system.data).mean()) or 1.0
    return system._replace(jitter=float(least)) if system.all_noise().min() < least else system


@dataclass(eq=False)
class InducingPosterior:
    """`log_likelihood` is the variational lower bound. `precision` is the factor of I + Σ φφᵀ / noise."""

    system: System
    points: System
    factor: np.ndarray
    statistics: Statistics
    precision: np.ndarray
    weights: np.ndarray
    log_likelihood: float
    method: ClassVar[str] = "inducing"
    exact: ClassVar[bool] = False

    @classmethod
    def fit(
        cls, count: int, random: np.random.Generator, system: System, targets: np.ndarray, settings: Settings
    ) -> InducingPosterior:
        count = min(count, system.size)
        copies = 6 + 3 * settings.executor.workers
        require_memory(8 * copies * count**2, f"A model with {count:,} inducing points", "Use fewer.")
        system = _with_least_noise(system)
        basis = _choose_basis(system, count, random)
        return cls._solved(system, basis, _gather(system, targets, 0, basis, settings))

    @classmethod
    def _solved(cls, system: System, basis: CholeskySolver, statistics: Statistics) -> InducingPosterior:
        precision = statistics.features + np.eye(basis.system.size)
        if not dense.cholesky(precision):
            raise NotPositiveDefiniteError("There is too little noise for inducing points. Raise alpha.")
        coefficients = dense.solve(precision, statistics.targets)
        bound = gaussian_log_density(
            statistics.energy - float((coefficients * statistics.targets).sum()),
            dense.log_determinant(precision) + float(np.log(system.all_noise()).sum()) + statistics.left_over,
            (system.size, coefficients.shape[1]),
        )
        blas.solve_rows(basis.factor, coefficients.T, transposed=True)
        return cls(system, basis.system, basis.factor, statistics, precision, coefficients, bound)

    @property
    def _basis(self) -> CholeskySolver:
        return CholeskySolver(self.points, self.factor)

    def extended(self, system: System, targets: np.ndarray, settings: Settings) -> InducingPosterior:
        """The posterior for a system with further rows, on the same inducing points."""
        system = system._replace(jitter=self.system.jitter)
        if (floored := _with_least_noise(system)).jitter and not system.jitter:
            return self._solved(floored, self._basis, _gather(floored, targets, 0, self._basis, settings))
        added = _gather(system, targets, self.system.size, self._basis, settings)
        return self._solved(system, self._basis, self.statistics.plus(added))

    def residual(self, targets: np.ndarray, settings: Settings) -> float:
        return float("nan")  # the system of all rows is not the one solved

    def mean(self, test: Prepared, settings: Settings) -> np.ndarray:
        return self.points.gram(settings.executor, test) @ self.weights

    def _spanned_and_uncertain(self, test: Prepared, full: bool) -> tuple[np.ndarray, np.ndarray]:
        """The prior covariance that the features span, and the posterior covariance of that part."""
        basis = self._basis

        def both(rows: slice) -> np.ndarray:
            whitened = basis.whiten(test[rows])
            uncertain = whitened.copy()
            blas.solve_rows(self.precision, uncertain)
            return np.stack(
                [whitened, uncertain] if full else [squares(whitened), squares(uncertain)], axis=1
            )

        spanned, uncertain = by_chunks(both, len(test), self.points.size).swapaxes(0, 1)
        return (squares(spanned, full), squares(uncertain, full)) if full else (spanned, uncertain)

    def explained(self, test: Prepared, full: bool, settings: Settings) -> np.ndarray:
        spanned, uncertain = self._spanned_and_uncertain(test, full)
        return spanned - uncertain

    def leave_one_out(self, targets: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        data, noise = self.system.data, self.system.all_noise()
        spanned, uncertain = self._spanned_and_uncertain(data, False)
        inflation = 1 / np.maximum(1 - uncertain / noise, np.finfo(float).eps)
        left_over = np.maximum(self.points.kernel.diagonal(data) - spanned, 0)
        errors = (targets - self.mean(data, settings)) * inflation[:, None]
        return targets - errors, noise * inflation + left_over
