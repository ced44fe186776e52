"""The logistic function, averaged under normal distributions."""

import numpy as np
from scipy.special import expit, ndtr

from beliefmesh.kernels.tiles import spans

_NORMAL = np.linspace(-8, 8, 65)
_LOGISTIC = np.linspace(-24, 24, 65)
_NORMAL_WEIGHTS = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_LOGISTIC_WEIGHTS = np.cosh(_LOGISTIC / 2) ** -2 / (np.cosh(_LOGISTIC / 2) ** -2).sum()
_WIDE = 2.0  # about the logistic distribution's own standard deviation


def expected_logistic(mean: np.ndarray, variance: np.ndarray, slopes: bool = False) -> np.ndarray:
    """The average to about 1e-9; with `slopes`, also its first two derivatives by the mean, as rows.

    It is the chance that a normal variable exceeds a logistic one. The trapezoid rule runs over the
    narrower of the two, so that what it sums is smooth.
    """
    deviation, out = np.sqrt(variance), np.empty((3 if slopes else 1, len(mean)))
    for part in spans(slice(0, len(mean)), 1024):
        narrow = deviation[part] < _WIDE
        for rule, chosen in ((_over_normal, narrow), (_over_logistic, ~narrow)):
            out[:, part][:, chosen] = rule(mean[part][chosen, None], deviation[part][chosen, None], slopes)
    return out if slopes else out[0]


def _over_normal(mean: np.ndarray, deviation: np.ndarray, slopes: bool) -> list[np.ndarray]:
    p = expit(mean + deviation * _NORMAL)
    values = [p, p * (1 - p), p * (1 - p) * (1 - 2 * p)] if slopes else [p]
    return [each @ _NORMAL_WEIGHTS for each in values]


def _over_logistic(mean: np.ndarray, deviation: np.ndarray, slopes: bool) -> list[np.ndarray]:
    z = (mean - _LOGISTIC) / deviation
    values = [ndtr(z)]
    if slopes:
        density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * deviation)
        values += [density, -density * z / deviation]
    return [each @ _LOGISTIC_WEIGHTS for each in values]
