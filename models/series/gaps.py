"""Gaussian vectors of which only some entries were observed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.gaussian_arrays import Floats


class Pattern(NamedTuple):
    """The steps at which just these entries were observed."""

    observed: NDArray[np.int64]
    steps: NDArray[np.int64]


def partial_patterns(missing: NDArray[np.bool_]) -> Iterator[Pattern]:
    """The steps that miss some entries but not all, grouped by which."""
    if missing.shape[1] == 1 or not missing.any():
        return
    steps = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
    if not len(steps):
        return
    keys = np.packbits(missing[steps], axis=1)
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)) + 1
    for alike in np.split(steps[order], changes):
        yield Pattern(np.flatnonzero(~missing[alike[0]]), alike)


def completion(covariance: Floats, observed: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """J and S such that a centred vector, given its `observed` entries v, is N(J v, S)."""
    rows = covariance[..., observed, :]
    fill = np.asarray(np.linalg.solve(rows[..., observed], rows)).mT
    return fill, covariance - fill @ rows


def standardised(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns scaled to mean 0 and variance 1, with 0 in the gaps; and their means and scales."""
    unseen = np.isnan(values).all(axis=0)
    if unseen.any():
        raise InputError(f"Column {unseen.argmax()} of the observations has no values.")
    centre, scales = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scales[scales == 0] = 1.0
    return np.nan_to_num((values - centre) / scales), centre, scales
