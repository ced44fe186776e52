"""Estimates from Markov chains, and whether the chains have mixed.

Each chain is cut into a few stretches. If it has mixed, their means are independent, so their spread gives
the standard error with no model of the autocorrelation. R-hat compares that spread with the variance of
each state's indicator within the stretches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefmesh.scheduler.sampling.options import LEAST_EFFECTIVE_SIZE
from beliefmesh.scheduler.sampling.result import Estimate
from beliefmesh.scheduler.sampling.sweeps import Bundle
from beliefmesh.scheduler.variational.tables import Reals

MOST_R_HAT = 1.01
_ROUNDING = 1e-12  # a variance that is only rounding must not be divided by


class Stretch(NamedTuple):
    """Some sweeps of all chains, from the bundles `start` on. `sums` is (states and cells, chains)."""

    start: list[Bundle]
    sweeps: int
    sums: Reals


def estimate_from(stretches: Sequence[Stretch], visits: Reals) -> Estimate:
    """`visits` says how often each row is tallied in a sweep. A fixed variable's row never is."""
    chains, sweeps = stretches[0].sums.shape[1], sum(stretch.sweeps for stretch in stretches)
    draws, pieces, scale = chains * sweeps, chains * len(stretches), 1 / np.maximum(visits, 1)
    means = sum(np.einsum("ij->i", stretch.sums) for stretch in stretches) * scale / draws
    scatter = np.zeros_like(means)
    for stretch in stretches:
        deviations = stretch.sums - (means * stretch.sweeps / scale)[:, None]
        scatter += np.einsum("ij,ij->i", deviations, deviations) * scale**2 / stretch.sweeps
    means = np.where(visits > 0, means.clip(0, 1), 1.0)
    variances, squared_errors = means * (1 - means) + _ROUNDING, scatter / (max(pieces - 1, 1) * draws)
    within, length = np.maximum(variances - scatter / draws, _ROUNDING), draws / pieces
    r_hat = max(
        1.0, float(np.sqrt((1 - 1 / length) * (1 + (pieces * squared_errors / within).max(initial=0))))
    )
    size = draws / max(1.0, draws * float((squared_errors / variances).max(initial=0)))
    doubt = ""
    if r_hat > MOST_R_HAT:
        doubt = "the chains have not mixed"
    elif size < LEAST_EFFECTIVE_SIZE or len(stretches) < 2:
        doubt = "there are too few effective samples"
    return Estimate(means, np.sqrt(squared_errors), draws, size, pieces - 1, doubt, r_hat)
