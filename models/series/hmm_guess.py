"""A first hidden Markov model for a data set, from which Baum-Welch can start."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.models.series.em import whole_number
from beliefmesh.models.series.emissions import CategoricalEmission, Emission
from beliefmesh.models.series.gaps import standardised
from beliefmesh.models.series.gaussian_emission import GaussianEmission
from beliefmesh.models.series.sequences import Sequences, as_reals
from beliefmesh.nodes.gaussian_arrays import Floats

KINDS = ("gaussian", "diagonal", "categorical")
MOST_SYMBOLS = 10**7
_STAYING = 0.5
_CLUSTERED_STEPS = 5000
_CLUSTERINGS, _ROUNDS = 5, 15


def guess_parameters(
    observations: Any, lengths: ArrayLike | None, states: int, kind: str, rng: np.random.Generator
) -> tuple[Floats, Floats, Emission]:
    if kind not in KINDS:
        raise InputError(f"There is no kind of emission {kind!r}. {suggest(str(kind), KINDS)}")
    require_memory(64 * whole_number(states, "The number of states", 1) ** 2, f"An HMM of {states:,} states")
    emission: Emission
    if kind == "categorical":
        emission = _categorical(Sequences.of(observations, lengths, 0), states, rng)
    else:
        emission = _gaussian(
            Sequences.of_unknown_size(observations, lengths), states, kind == "gaussian", rng
        )
    return np.full(states, 1 / states), _STAYING * np.eye(states) + (1 - _STAYING) / states, emission


def _categorical(sequences: Sequences, states: int, rng: np.random.Generator) -> CategoricalEmission:
    """The symbols' frequencies, shaken differently for each state."""
    values = sequences.values.reshape(-1)
    names = None
    if values.dtype.kind in "UO":
        names = sorted({value for value in values.tolist() if isinstance(value, str)}) or None
    count = len(names) if names else np.nanmax(as_reals(values), initial=0) + 1
    if count > MOST_SYMBOLS:
        raise InputError(f"Symbols are numbered from 0 and below {MOST_SYMBOLS:,}, but one is {count - 1:g}.")
    count = int(count)
    require_memory(64 * states * count, f"A table of {states:,} states and {count:,} symbols")
    codes = sequences.converted(CategoricalEmission(np.full((1, count), 1 / count), names).encode).values
    weights = (np.bincount(codes, minlength=count)[:count] + 1) * rng.gamma(2.0, size=(states, count))
    return CategoricalEmission(weights / weights.sum(axis=1, keepdims=True), names)


def _gaussian(sequences: Sequences, states: int, full: bool, rng: np.random.Generator) -> GaussianEmission:
    """The best of a few k-means clusterings, each state with the spread within clusters."""
    points, centre, scales = standardised(sequences.values)
    points = points[~np.isnan(sequences.values).all(axis=1)]
    if len(points) < states:
        raise InputError(f"{len(points):,} observations are too few for {states:,} states.")
    points = points[rng.choice(len(points), min(len(points), max(_CLUSTERED_STEPS, states)), replace=False)]
    clusterings = [_k_means(points, states, rng) for _ in range(_CLUSTERINGS)]
    means, within = min(clusterings, key=lambda clustering: clustering[1].sum())
    means = centre + scales * means[np.argsort(means[:, 0])]
    variances = np.tile(scales**2 * np.maximum(within, 1e-4), (states, 1))
    if len(scales) == 1:
        return GaussianEmission(means[:, 0], variances[:, 0])
    return GaussianEmission(means, variances[..., None] * np.eye(len(scales)) if full else variances)


def _k_means(points: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, NDArray[np.float64]]:
    """Centres by k-means++ and Lloyd's rounds, and each column's variance about them."""
    centres, distances = np.empty((count, points.shape[1])), np.full(len(points), 1e100)
    for index in range(count):
        centres[index] = points[rng.choice(len(points), p=(distances + 1e-300) / (distances + 1e-300).sum())]
        distances = np.minimum(distances, ((points - centres[index]) ** 2).sum(axis=1))
    for _ in range(_ROUNDS):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        sizes = np.bincount(nearest, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(nearest, column, count) for column in points.T])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres, ((points - centres[nearest]) ** 2).mean(axis=0)
