"""The two steps of EM for a linear dynamical system, and a first guess to start it from.

Each of the three equations (start, transition, emission) is a regression. It is solved for the change
in its coefficients, from moments of the present residuals, so that large states cancel before squaring.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.models.series.dynamics import Dynamics
from beliefmesh.models.series.gaps import completion, partial_patterns, standardised
from beliefmesh.models.series.sequences import Sequences
from beliefmesh.nodes.gaussian_arrays import Floats, at_least, unit_diagonal

_LEAST_NOISE = 1e-24  # of an observation's mean square: the variance of little more than its rounding
_GUESSED_STEPS = 20_000


def _moments(residuals: Floats, states: Floats, own: Floats, mixed: Floats, spread: Floats) -> Floats:
    """Σ E[v vᵀ] for v = (residual, state, 1), from the means and the summed covariances."""
    means = np.hstack([residuals, states, np.ones((len(states), 1))])
    moments, size = means.T @ means, residuals.shape[1]
    moments[:size, :size] += own
    moments[:size, size:-1] += mixed
    moments[size:-1, :size] += mixed.T
    moments[size:-1, size:-1] += spread
    return moments


def expect(model: Dynamics, batch: Sequences) -> tuple[Any, ...]:
    """The log-likelihood, and the moments of the start, transition and emission equations."""
    means, covariances, logs, links = model.posterior(batch, smooths=True, with_links=True)
    size, firsts, linked = means.shape[1], batch.first_steps(), batch.linked_steps()

    def summed(steps: Any) -> Floats:
        return (steps @ covariances.reshape(batch.steps, size * size)).reshape(size, size)

    spread = covariances[firsts].sum(axis=0)
    start = _moments(means[firsts] - model.start_mean, means[firsts], spread, spread, spread)

    matrix, earlier = model.transition, means[:-1][linked]
    before, after = summed(np.r_[linked, False][: batch.steps]), summed(np.r_[False, linked][: batch.steps])
    mixed = links - matrix @ before
    residuals = means[1:][linked] - earlier @ matrix.T - model.transition_offset
    transition = _moments(residuals, earlier, after - matrix @ links.T - mixed @ matrix.T, mixed, before)

    matrix, missing = model.emission, np.isnan(batch.values)
    residuals = batch.values - means @ matrix.T - model.emission_offset
    complete = ~missing.any(axis=1)
    spread = summed(complete)
    emission = _moments(
        residuals[complete], means[complete], matrix @ spread @ matrix.T, -matrix @ spread, spread
    )
    for observed, steps in partial_patterns(missing):
        fill, unexplained = completion(model.emission_cov, observed)
        loadings, spread = fill @ matrix[observed], covariances[steps].sum(axis=0)
        own = loadings @ spread @ loadings.T + len(steps) * unexplained
        filled = residuals[steps[:, None], observed] @ fill.T
        emission += _moments(filled, means[steps], own, -loadings @ spread, spread)
    return logs.sum(), start, transition, emission, np.nansum(batch.values**2, axis=0)


def _regress(moments: Floats, size: int, learns_matrix: bool, learns_offset: bool) -> tuple[Floats, Floats]:
    """The change in (matrix, offset), and the covariance of what is left."""
    inputs = len(moments) - size
    free = np.flatnonzero([learns_matrix] * (inputs - 1) + [learns_offset])
    mixed, change = moments[:size, size + free], np.zeros((size, inputs))
    if len(free):
        scaled, scales = unit_diagonal(moments[np.ix_(size + free, size + free)])
        change[:, free] = np.linalg.lstsq(scaled, (mixed / scales).T)[0].T / scales
    return change, (moments[:size, :size] - change[:, free] @ mixed.T) / moments[-1, -1]


def maximise(model: Dynamics, statistics: list[Any], learn: frozenset[str]) -> Dynamics:
    start, transition, emission, squares = statistics
    observed, size = model.emission.shape
    new: dict[str, Floats] = {}
    change, left = _regress(start, size, False, "start_mean" in learn)
    new |= {"start_mean": model.start_mean + change[:, -1], "start_cov": _noise(left, model.start_cov)}
    for name, moments, rows in (("transition", transition, size), ("emission", emission, observed)):
        if moments[-1, -1]:
            change, left = _regress(moments, rows, name in learn, f"{name}_offset" in learn)
            new[name] = getattr(model, name) + change[:, :-1]
            new[f"{name}_offset"] = getattr(model, f"{name}_offset") + change[:, -1]
            least = (
                _LEAST_NOISE * np.where(squares, squares / moments[-1, -1], 1.0)
                if name == "emission"
                else 0.0
            )
            new[f"{name}_cov"] = _noise(left, getattr(model, f"{name}_cov"), least)
    return replace(model, **{name: value for name, value in new.items() if name in learn})


def _noise(estimate: Floats, previous: Floats, least: Floats | float = 0.0) -> Floats:
    """An estimated covariance, cleared of rounding: entries that had no noise still have none."""
    noisy = previous.diagonal() > 0
    floor = np.maximum(least, 1e-16 * previous.diagonal())
    return at_least(estimate * np.outer(noisy, noisy), floor)


def guess(sequences: Sequences, size: int) -> Dynamics:
    """Take the principal components of short windows as states, and regress on them."""
    points, centre, scales = standardised(sequences.values)
    points, linked = points[:_GUESSED_STEPS], sequences.linked_steps()[: _GUESSED_STEPS - 1]
    window = 2 * -(-size // len(scales))
    if len(points) < window + 2 * size + 2 or not linked.any():
        raise InputError(f"The sequences are too short to guess a model with {size:,} states.")
    repeated = np.vstack([points, points[-1:].repeat(window - 1, axis=0)])
    windows = np.hstack([repeated[lag : lag + len(points)] for lag in range(window)])
    states = np.linalg.svd(windows, full_matrices=False)[0][:, :size] * np.sqrt(len(points))
    transition = np.linalg.lstsq(states[:-1][linked], states[1:][linked])[0].T
    emission = np.linalg.lstsq(states, points)[0].T
    moves = states[1:][linked] - states[:-1][linked] @ transition.T
    errors = (points - states @ emission.T).var(axis=0)
    return Dynamics(
        transition=transition,
        emission=scales[:, None] * emission,
        transition_cov=moves.T @ moves / len(moves) + 1e-6 * np.eye(size),
        emission_cov=np.diag(scales**2 * (errors + 1e-6)),
        start_mean=np.zeros(size),
        start_cov=np.eye(size),
        transition_offset=np.zeros(size),
        emission_offset=centre,
    )
