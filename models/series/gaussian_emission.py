"""Hidden states that each emit a Gaussian number or vector."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.models.series.chain_sweep import Likelihoods
from beliefmesh.models.series.emissions import Emission, Statistics
from beliefmesh.models.series.gaps import completion, partial_patterns
from beliefmesh.models.series.gaussian_densities import Whitened, add_moments, log_densities
from beliefmesh.models.series.sequences import StepError, real_rows
from beliefmesh.models.series.simd import WIDTH, aligned, in_parts, padded, rows_with_slack
from beliefmesh.nodes.gaussian_arrays import Floats, at_least, covariance, finite, read_only

_FAR = -1e6  # below this log-density, rounding would blur the differences between states
_FARTHEST = -1e290
_LEAST_VARIANCE = 1e-24  # of a mean's square, which leaves a collapsed state little more than rounding
_LEAST_WEIGHT = 1e-250


class GaussianEmission(Emission):
    """State k emits N(`means[k]`, `covariances[k]`). NaN marks a missing observation, or entry of one.

    For numbers, both have shape (states,). For vectors, `means` is (states, size), and `covariances` is
    (states, size, size), or (states, size) for independent entries, which fitting keeps independent.
    """

    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        centres, spreads = finite(means, "The means"), finite(covariances, "The covariances")
        if centres.ndim not in (1, 2) or not centres.size:
            raise InputError(f"The means must have shape (states,) or (states, size), not {centres.shape}.")
        self._shapes = centres.shape, spreads.shape
        self._means = centres.reshape(len(centres), -1)
        self.states, self.size = states, size = self._means.shape
        self.step_ndim = int(size > 1)
        if spreads.shape not in (centres.shape, (states, size), (states, size, size)):
            raise InputError(
                f"With means of shape {centres.shape}, the covariances must have shape {centres.shape} "
                f"or {(states, size, size)}, not {spreads.shape}."
            )
        self._full = spreads.ndim == 3 and size > 1
        self._spreads = spreads if self._full else spreads.reshape(states, size)
        for state in range(states) if self._full else np.flatnonzero(self._spreads.min(axis=1) <= 0):
            self._spreads[state] = covariance(self._spreads[state], size, f"The covariance of state {state}")

    def __repr__(self) -> str:
        return f"GaussianEmission(size {self.size})"

    def __reduce__(self) -> tuple[Any, ...]:
        return GaussianEmission, (self.means, self.covariances)

    @property
    def means(self) -> Floats:
        return read_only(self._means.reshape(self._shapes[0]))

    @property
    def covariances(self) -> Floats:
        return read_only(self._spreads.reshape(self._shapes[1]))

    def encode(self, values: NDArray[Any]) -> Floats:
        return real_rows(values, self.size)

    @cached_property
    def _density(self) -> _Density:
        return _Density(self._means, self._spreads)

    def likelihoods(self, values: Floats) -> Likelihoods:
        logs, tops, shifts = self._density.at(values)
        for observed, steps in partial_patterns(np.isnan(values)) if self._full else ():
            marginal = _Density(self._means[:, observed], self._spreads[:, observed[:, None], observed])
            logs[steps], tops[steps], shifts[steps] = marginal.at(values[steps[:, None], observed])
        if len(values) and not shifts.min() > _FARTHEST:
            step = int((shifts > _FARTHEST).argmin())
            raise StepError(step, "The observation is over 1e145 standard deviations from every mean.")
        return Likelihoods(logs, tops, np.arange(len(values)), shifts)

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(states), self.size))
        if self._full:
            for state, root in enumerate(np.linalg.cholesky(self._spreads)):
                noise[states == state] @= root.T
        else:
            noise *= np.sqrt(self._spreads)[states]
        return (self._means[states] + noise).reshape(len(states), *self._shapes[0][1:])

    def statistics(self, values: Floats, posteriors: Floats) -> Statistics:
        """Each state's weights, and its first and second moments about its present mean."""
        patterns = list(partial_patterns(np.isnan(values))) if self._full else []
        complete = np.where(np.isnan(values).any(1, keepdims=True), np.nan, values) if patterns else values
        weights, first, second = self._moments(complete, posteriors)
        for observed, steps in patterns:
            fill, unexplained = completion(self._spreads, observed)
            deviations = (values[steps[:, None], observed] - self._means[:, None, observed]) @ fill.mT
            weighted, mass = deviations * posteriors[steps].T[..., None], posteriors[steps].sum(axis=0)
            weights += mass[:, None]
            first += weighted.sum(axis=1)
            second += weighted.mT @ deviations + mass[:, None, None] * unexplained
        return weights, first, second

    def _moments(self, values: Floats, posteriors: Floats) -> tuple[Floats, Floats, Floats]:
        means, items = padded(self._means.T), 2 + (self.size if self._full else 1)

        def add(part: slice) -> Floats:
            sums = aligned(means.shape[1] // WIDTH, self.size, items, WIDTH)
            add_moments(means, values[part], posteriors[part], aligned(self.size, WIDTH), sums)
            return sums.transpose(0, 3, 1, 2).reshape(-1, self.size, items)[: self.states]

        with np.errstate(invalid="ignore"):
            sums = np.sum(in_parts(add, len(values), means.size), axis=0)
        if not self._full:
            return sums[..., 0], sums[..., 1], sums[..., 2]
        index = np.arange(self.size)
        second = sums[:, np.maximum.outer(index, index), 2 + abs(index - index[:, None])]
        return sums[..., 0], sums[..., 1], second

    def refitted(self, statistics: Statistics) -> GaussianEmission:
        weights, first, second = statistics
        visited = weights > _LEAST_WEIGHT
        weights = np.where(visited, weights, _LEAST_WEIGHT)
        moves = np.where(visited, first / weights, 0.0)
        means = self._means + moves
        if self._full:
            spreads = second / weights[..., None] - moves[..., None] * moves[:, None]
            spreads = np.where(visited[..., None], spreads, self._spreads)
        else:
            spreads = np.where(visited, second / weights - moves**2, self._spreads)
        variances = spreads.diagonal(axis1=1, axis2=2) if self._full else spreads
        shares = weights / weights.sum(axis=0)
        overall = (shares * (variances + (means - (shares * means).sum(axis=0)) ** 2)).sum(axis=0)
        least = _LEAST_VARIANCE * np.maximum(means**2, np.where(overall > 0, 1e-6 * overall, 1.0))
        raised = (
            np.array(list(map(at_least, spreads, least, strict=True))) if self._full else spreads.clip(least)
        )
        emission = GaussianEmission(means.reshape(self._shapes[0]), raised.reshape(self._shapes[1]))
        emission.collapsed = tuple(np.flatnonzero((variances < least).any(axis=1)).tolist())
        return emission


class _Density:
    """The log-densities of all states, from variances or from full covariances."""

    def __init__(self, means: Floats, spreads: Floats) -> None:
        if spreads.ndim == 2:
            self._whiteners = bands = spreads[..., None] ** -0.5
        else:
            self._whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(spreads)))
            index = np.arange(means.shape[1])
            bands = self._whiteners[:, index[:, None], index[:, None] - index]
        constants = math.log(2 * math.pi) - 2 * np.log(bands[..., 0])
        self._model = Whitened(*map(np.ascontiguousarray, (means, bands, constants)))

    def at(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """`logs`, `tops` and `shifts`, as in `Likelihoods`."""
        model, values = self._model, np.ascontiguousarray(values)
        logs, tops = rows_with_slack(len(values), len(model.means)), np.empty(len(values))

        def fill(part: slice) -> None:
            scratch = aligned(2 * values.shape[1] + 1, WIDTH)
            log_densities(model, values[part], scratch, logs[part], tops[part])

        in_parts(fill, len(values), model.bands.size)
        shifts = np.zeros(len(values))
        if len(values) and tops.min() < _FAR:
            far = np.flatnonzero(tops < _FAR)
            shifts[far] = tops[far]
            far = far[tops[far] > _FARTHEST]
            for _ in range(2):  # only the first round tells which state is really the best
                logs[far] = self._relative(values[far], logs[far].argmax(axis=1))
            tops[far] = logs[far].max(axis=1)
        return logs, tops, shifts

    def _relative(self, values: Floats, references: NDArray[np.int64]) -> Floats:
        """Log-densities less those of reference states, as (z − z')(z + z'), where huge terms cancel."""
        means, _, constants = self._model
        logs = np.empty((len(values), len(means)))
        for reference in np.unique(references):
            points = values[references == reference]
            offsets = np.nan_to_num(points - means[reference])[None]
            own = self._whiteners[reference, None]
            gaps = _whiten(self._whiteners - own, offsets)
            gaps += _whiten(self._whiteners, (means[reference] - means)[:, None])
            with np.errstate(over="ignore"):
                terms = (
                    gaps * (gaps + 2 * _whiten(own, offsets)) + (constants - constants[reference])[:, None]
                )
            logs[references == reference] = -0.5 * terms.sum(axis=2, where=~np.isnan(points)).T
        return logs


def _whiten(whiteners: Floats, deviations: Floats) -> Floats:
    return deviations * whiteners.mT if whiteners.shape[2] == 1 else deviations @ whiteners.mT
