"""The dual problem that classification and regression share, and sequential minimal optimisation on it.

    minimise ½ βᵀKβ − targetsᵀβ + ε Σ|β|   subject to   Σβ = 0,   lower ≤ β ≤ upper

A classifier has targets ±1, ε = 0 and β = yα. A regression has one β = α − α* for each row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.lanes import REGISTER_BYTES, lanes_at, like, where
from beliefmesh.base.native import compiled

PADDING = REGISTER_BYTES // 4  # rows of a block are padded with zeros to a multiple of this


class Dual(NamedTuple):
    """Some variables of the problem. `residual` is targets − Kβ, with the sum over all variables."""

    beta: np.ndarray
    residual: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float

    def take(self, chosen: np.ndarray) -> Dual:
        return Dual(
            self.beta[chosen], self.residual[chosen], self.lower[chosen], self.upper[chosen], self.epsilon
        )

    def free(self) -> np.ndarray:
        """Which variables are neither at a bound nor at zero."""
        return (self.lower < self.beta) & (self.beta < self.upper) & (self.beta != 0)

    def fall_to(self, later: Dual) -> float:
        """How much lower the objective is at `later`, if no other variables have moved."""
        change, slope = later.beta - self.beta, (self.residual + later.residual) / 2
        bias = slope[np.abs(change).argmax()]  # Σ change is zero, but for rounding
        return change @ (slope - bias) - self.epsilon * np.sum(np.abs(later.beta) - np.abs(self.beta))


class Slopes(NamedTuple):
    """What raising each variable gains, and what lowering it costs. Infinite where a bound forbids it.

    At the optimum no gain exceeds any cost, and the bias lies between them.
    """

    gain: np.ndarray
    cost: np.ndarray
    best_gain: float
    least_cost: float

    @property
    def violation(self) -> float:
        """LIBSVM's measure of the distance from the optimum, which `tol` bounds."""
        return self.best_gain - self.least_cost


@compiled(_nrt=False, forceinline=True)
def _offsets(dual: Dual, i: int) -> tuple[float, float]:
    """What to add to a residual for the gain and for the cost."""
    beta, epsilon = dual.beta[i], dual.epsilon
    up = -epsilon if beta >= 0 else epsilon
    down = epsilon if beta <= 0 else -epsilon
    return up if beta < dual.upper[i] else -math.inf, down if beta > dual.lower[i] else math.inf


@compiled()
def slopes_of(dual: Dual) -> Slopes:
    gain, cost = np.empty(len(dual.beta)), np.empty(len(dual.beta))
    best_gain, least_cost = -math.inf, math.inf
    for i in range(len(gain)):
        up, down = _offsets(dual, i)
        gain[i], cost[i] = dual.residual[i] + up, dual.residual[i] + down
        best_gain, least_cost = max(best_gain, gain[i]), min(least_cost, cost[i])
    return Slopes(gain, cost, best_gain, least_cost)


class _Scratch(NamedTuple):
    """Padded rows in the precision of the block."""

    residual: np.ndarray
    up: np.ndarray
    down: np.ndarray
    diagonal: np.ndarray
    position: np.ndarray
    lanes: np.ndarray


@compiled(_nrt=False, forceinline=True)
def _largest(values: Any, positions: Any, room: np.ndarray) -> tuple[float, int]:
    """The largest of some lanes, and the position that goes with it."""
    width, stored = REGISTER_BYTES // room.itemsize, lanes_at(room, 0)
    stored[0], stored[1] = values, positions
    best, largest = 0, room[0]
    for lane in range(1, width):
        best, largest = (lane, room[lane]) if room[lane] > largest else (best, largest)
    return largest, int(room[width + best])


@compiled(_nrt=False, forceinline=True)
def _move(block: np.ndarray, i: int, j: int, step: float, work: _Scratch) -> tuple[float, int]:
    """Update the residuals for β[i] += step and β[j] -= step, and find the best gain after it."""
    residual, up, position = lanes_at(work.residual, 0), lanes_at(work.up, 0), lanes_at(work.position, 0)
    raised, lowered = lanes_at(block, i * block.shape[1]), lanes_at(block, j * block.shape[1])
    best, best_at, size = like(up, -math.inf), like(up, 0), like(up, step)
    for k in range(block.shape[1] * block.itemsize // REGISTER_BYTES):
        moved = residual[k] - size * (raised[k] - lowered[k])
        residual[k], gain = moved, moved + up[k]
        best, best_at = max(gain, best), where(gain > best, position[k], best_at)
    return _largest(best, best_at, work.lanes)


@compiled(_nrt=False, forceinline=True)
def _partner(block: np.ndarray, i: int, gain: float, flat: float, work: _Scratch) -> tuple[int, float]:
    """The variable to lower with i for the largest fall in the objective, and the violation."""
    residual, down, position = lanes_at(work.residual, 0), lanes_at(work.down, 0), lanes_at(work.position, 0)
    row, diagonal = lanes_at(block, i * block.shape[1]), lanes_at(work.diagonal, 0)
    best = best_at = widest = zero = like(row, 0)
    own, top, least = like(row, work.diagonal[i]), like(row, gain), like(row, flat)
    for k in range(block.shape[1] * block.itemsize // REGISTER_BYTES):
        slope = max(top - (residual[k] + down[k]), zero)
        fall = slope * slope / max(own + diagonal[k] - 2 * row[k], least)
        best, best_at, widest = max(fall, best), where(fall > best, position[k], best_at), max(slope, widest)
    return _largest(best, best_at, work.lanes)[1], _largest(widest, best_at, work.lanes)[0]


@compiled(_nrt=False, forceinline=True)
def _step(dual: Dual, i: int, j: int, wanted: float) -> float:
    """Raise i and lower j by `wanted`, or until one of them meets a bound or the kink at zero."""
    beta = dual.beta
    ceiling, floor = 0.0 if beta[i] < 0 else dual.upper[i], 0.0 if beta[j] > 0 else dual.lower[j]
    above, below = ceiling - beta[i], beta[j] - floor
    step = min(wanted, above, below)
    beta[i] = ceiling if step == above else beta[i] + step
    beta[j] = floor if step == below else beta[j] - step
    return step


@compiled()
def optimise_pairs(block: np.ndarray, dual: Dual, centre: float, tol: float, most: int) -> int:
    """Make up to `most` steps with LIBSVM's second-order choice of pairs, and return their number.

    Only `dual.beta` is changed. The steps follow a copy of the residuals in the block's precision, taken
    relative to `centre` so that it resolves whatever violation is left.
    """
    size, rows = len(block), np.zeros((6, max(block.shape[1], 2 * PADDING)), block.dtype)
    work = _Scratch(rows[0], rows[1], rows[2], rows[3], rows[4], rows[5])
    scale = 0.0
    for k in range(size):
        work.residual[k], work.diagonal[k], work.position[k] = dual.residual[k] - centre, block[k, k], k
        work.up[k], work.down[k] = _offsets(dual, k)
        scale = max(scale, abs(block[k, k]))
    for k in range(size, block.shape[1]):
        work.up[k], work.down[k] = -math.inf, math.inf
    flat = (scale if scale else 1.0) * (1e-12 if block.itemsize == 4 else 1e-24)  # stands for no curvature
    i, j, step = 0, 0, 0.0
    for steps in range(most):
        gain, i = _move(block, i, j, step, work)
        j, violation = _partner(block, i, gain, flat, work)
        if not violation > tol:
            return steps
        curvature = np.float64(block[i, i]) + block[j, j] - 2.0 * block[i, j]
        step = _step(dual, i, j, max(gain - (work.residual[j] + work.down[j]), 0.0) / max(curvature, flat))
        work.up[i], work.down[i] = _offsets(dual, i)
        work.up[j], work.down[j] = _offsets(dual, j)
    return most


@compiled(_nrt=False, fastmath={"contract"})
def add_rows(values: np.ndarray, rows: np.ndarray, weights: np.ndarray, first: int, out: np.ndarray) -> None:
    """out += weights @ values[rows, first : first + len(out)], summed in float64."""
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        r0, r1 = values[rows[k], first:], values[rows[min(k + 1, last)], first:]
        r2, r3 = values[rows[min(k + 2, last)], first:], values[rows[min(k + 3, last)], first:]
        w0, w1 = weights[k], weights[k + 1] if k + 1 <= last else 0.0
        w2, w3 = weights[k + 2] if k + 2 <= last else 0.0, weights[k + 3] if k + 3 <= last else 0.0
        for j in range(len(out)):
            out[j] = out[j] + w0 * r0[j] + w1 * r1[j] + w2 * r2[j] + w3 * r3[j]
