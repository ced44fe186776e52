"""Newton steps on the free variables, for problems on which steps in pairs would take millions of turns.

That happens with a large C, unscaled features or a kernel of low rank. The objective is then nearly flat
along directions that involve many variables, and one Newton step follows such a direction to its end.
"""

import math

import numpy as np

from beliefmesh.base.native import compiled
from beliefmesh.learners.svm.smo import Dual

_RIDGES = (4, 400, 40_000)  # in units of rounding error; the first that makes K positive definite is used


def minimise_free(block: np.ndarray, dual: Dual, free: np.ndarray) -> int:
    """Move `dual.beta[free]` towards its minimum, fixing each variable that meets a bound on the way.

    Returns the number of steps. Nothing moves if the kernel is indefinite, or if rounding spoils the result.
    """
    kernel, start = block[np.ix_(free, free)], dual.beta[free]
    factor = _factorise(kernel)
    if factor is None:
        return 0
    slope = dual.residual[free] - dual.epsilon * np.sign(start)
    slope -= slope.mean()
    lower, upper = np.where(start > 0, 0, dual.lower[free]), np.where(start < 0, 0, dual.upper[free])
    beta = start.copy()
    steps = _descend(factor, slope.copy(), beta, lower, upper)
    del factor
    change = beta - start
    if change @ (kernel @ change) < 2 * (change @ slope):
        dual.beta[free] = beta
    return steps


def _factorise(kernel: np.ndarray) -> np.ndarray | None:
    """U with UᵀU = K + constant + ridge. The constant is no change where Σβ = 0, and steadies the bias."""
    diagonal = kernel.diagonal().astype(np.float64)
    constant = np.median(diagonal) or 1.0
    rounding = np.finfo(kernel.dtype).eps * math.sqrt(len(kernel)) * (diagonal + constant)
    system = np.add(kernel, constant, dtype=np.float64)
    for ridge in _RIDGES:
        np.fill_diagonal(system, diagonal + constant + ridge * rounding)
        try:
            return np.ascontiguousarray(np.linalg.cholesky(system, upper=True))
        except np.linalg.LinAlgError:
            continue
    return None


@compiled(_nrt=False, fastmath={"reassoc", "contract"})
def _direction(factor: np.ndarray, slope: np.ndarray, moving: np.ndarray, room: np.ndarray) -> None:
    """Solve UᵀU d = slope − bias with Σd = 0 into room[0], over the variables that are still moving."""
    size, direction, ones = len(slope), room[0], room[1]
    along = length = 0.0
    for k in range(size):
        direction[k], ones[k] = slope[k], 1.0
    for k in range(size):
        a, b = (direction[k] / factor[k, k], ones[k] / factor[k, k]) if moving[k] else (0.0, 0.0)
        direction[k], ones[k], along, length = a, b, along + a * b, length + b * b
        row, later, later_ones = factor[k, k + 1 :], direction[k + 1 :], ones[k + 1 :]
        for j in range(len(row) if moving[k] else 0):
            later[j] -= a * row[j]
            later_ones[j] -= b * row[j]
    total, count = 0.0, 0
    for k in range(size - 1, -1, -1):
        if moving[k]:
            row, later, known = factor[k, k + 1 :], direction[k + 1 :], 0.0
            for j in range(len(row)):
                known += row[j] * later[j]
            direction[k] = (direction[k] - along / length * ones[k] - known) / factor[k, k]
            total, count = total + direction[k], count + 1
    for k in range(size):
        direction[k] -= total / count if moving[k] else 0.0


@compiled(_nrt=False, fastmath={"contract"})
def _remove(factor: np.ndarray, gone: int, moving: np.ndarray) -> None:
    """Take one variable out of the factor, by rotating its row into the rows below."""
    moving[gone] = False
    for k in range(gone + 1, len(factor)):
        if moving[k]:
            row, extra = factor[k, k:], factor[gone, k:]
            length = math.hypot(row[0], extra[0])
            cosine, sine = row[0] / length, extra[0] / length
            for j in range(len(row)):
                row[j], extra[j] = cosine * row[j] + sine * extra[j], cosine * extra[j] - sine * row[j]


@compiled()
def _descend(
    factor: np.ndarray, slope: np.ndarray, beta: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> int:
    size = len(beta)
    moving, room = np.ones(size, np.bool_), np.empty((2, size))
    for steps in range(1, size):
        _direction(factor, slope, moving, room)
        direction, share, blocked = room[0], 1.0, -1
        for k in range(size):
            space = (upper[k] if direction[k] > 0 else lower[k]) - beta[k]
            if abs(space) < share * abs(direction[k]):
                share, blocked = space / direction[k], k
        for k in range(size):
            beta[k] = min(max(beta[k] + share * direction[k], lower[k]), upper[k])
            slope[k] *= 1 - share
        if blocked < 0:
            return steps
        beta[blocked] = upper[blocked] if direction[blocked] > 0 else lower[blocked]
        _remove(factor, blocked, moving)
    return size
