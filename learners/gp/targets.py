"""A regression's targets: checking them, their noise, and the mean and scale that are taken out of them."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.items import count_items
from beliefmesh.learners.base import input_errors

_LARGEST = 1e140  # so that variances, and their bounds, are floats


def check_targets(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have no empty target, and their targets as columns."""
    with input_errors():
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y")
    if len(y) != count:
        raise InputError(f"There are {count} samples, but {len(y)} targets.")
    targets = y.reshape(count, -1)
    rows = np.flatnonzero(~np.isnan(targets).any(axis=1))
    if not len(rows):
        raise InputError("Every row's target is empty or NaN.")
    if (peak := np.abs(targets[rows]).max()) > _LARGEST:
        raise InputError(f"A target of {peak:.3g} is too large to have a variance. Scale the targets.")
    return rows, targets[rows]


def check_noise(alpha: Any, count: int, rows: np.ndarray) -> np.ndarray:
    """The noise variance of the chosen rows, from one number or one for each of `count`."""
    given = np.asarray(alpha)
    if given.dtype.kind not in "iuf":
        raise InputError(f"alpha must be a noise variance, or one for each row, not {alpha!r:.80}.")
    if given.shape not in ((), (1,), (count,)):
        raise InputError(
            f"alpha must be one number or {count}, one for each row, but has shape {given.shape}."
        )
    noise = np.broadcast_to(given, count)[rows].astype(np.float64)
    if not (valid := (noise >= 0) & (noise < np.inf)).all():
        place = f" in row {rows[valid.argmin()]}" if given.size > 1 else ""
        raise InputError(f"alpha must be finite and at least 0, but is {noise[valid.argmin()]}{place}.")
    return noise


def given_mean(mean: Any, X: Any, targets: int) -> np.ndarray:
    """The values of a mean that the user gave as a number or a function, broadcastable to the targets."""
    if isinstance(mean, str) and mean in ("auto", "zero", "constant"):
        return np.zeros((1, 1))
    if isinstance(mean, Real) and np.isfinite(float(mean)):
        return np.full((1, 1), float(mean))
    if not callable(mean):
        raise InputError(f"mean must be 'auto', 'zero', 'constant', a number or a function, not {mean!r}.")
    values, count = np.asarray(mean(X), np.float64), count_items(X)
    if values.shape not in ((), (count,), (count, 1), (count, targets)):
        raise InputError(
            f"The mean function must give one value for each of {count} rows, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise InputError("The mean function gave a value that is not finite.")
    return values.reshape(count if values.ndim else 1, -1)


class Scaling(NamedTuple):
    """The process models (target - offset) / scale. Both have one entry for each target."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, centre: bool, rescale: bool) -> Scaling:
        moved = targets - targets[0]  # so that a constant target has exactly no spread
        offset, spread = targets[0] + moved.mean(axis=0), moved.std(axis=0)
        return cls(offset * centre, np.where(rescale & (spread > 0), spread, 1.0))

    def apply(self, targets: np.ndarray) -> np.ndarray:
        return (targets - self.offset) / self.scale

    def means(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.offset

    def variances(self, values: np.ndarray) -> np.ndarray:
        """Variances or covariances in the targets' units, with a last axis for the targets."""
        return values[..., None] * self.scale**2


def squeezed(values: np.ndarray) -> np.ndarray:
    """Without the last axis, if there is only one target."""
    return values[..., 0] if values.shape[-1] == 1 else values
