"""Blocks of squared distances, and of the decays that RBF and Matérn kernels make of them.

Narrow rows are subtracted directly, which loses nothing however far they lie from the origin. Wide and
sparse rows go through |x|² + |y|² - 2 x·y, and the pairs where that cancels are done again directly.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba import types
from numba.extending import overload

from beliefmesh.base.elementary import exp, sqrt
from beliefmesh.base.lanes import REGISTER_BYTES, lanes_at, like
from beliefmesh.base.native import compiled
from beliefmesh.kernels.products import inner_products, sparse_norms
from beliefmesh.kernels.signatures import source, sparse_arrays, sparse_source, variant, workspace
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.vectors import Vectors, alike

PLAIN, GAUSSIAN, MATERN = range(3)

# Zen subtracts in other units than those that multiply, so there a distance costs no more than a product.
_DIRECT_UP_TO = 256 if get_host_cpu_name().startswith("znver") else 48
_WEIGHTED_DIRECT_UP_TO = 48
_TWO_REGISTERS = bool(get_host_cpu_features().get("avx512f"))  # elsewhere eight sums would spill
_PANEL_BYTES = 1 << 17


class Decay(NamedTuple):
    """What becomes of t = scale r².

    PLAIN keeps t, GAUSSIAN gives c0 exp(-t), and MATERN (c0 + c1 s + c2 s²) exp(-s) with s = sqrt(t).
    """

    form: int
    scale: float
    c0: float = 1.0
    c1: float = 0.0
    c2: float = 0.0


_DECAY = types.NamedTuple([types.int64] + [types.float64] * 4, Decay)


def decayed_distances(
    a: Vectors, b: Vectors, weights: np.ndarray | None, decay: Decay, out: np.ndarray
) -> np.ndarray:
    """out[i, j] = decay(sum of weights (a[i] - b[j])²)."""
    left, right = alike(a, b, out.dtype)
    work = workspace(out, left.dtype)
    per_feature = np.empty(0, work.dtype) if weights is None else weights.astype(work.dtype)
    if not isinstance(left, np.ndarray):
        _sparse_distances(left, right, per_feature, decay, work)
    else:
        _dense_distances(np.ascontiguousarray(left), np.ascontiguousarray(right), per_feature, decay, work)
    if work is not out:
        out[:] = work
    return out


def _sparse_distances(
    a: SparseRows, b: SparseRows, weights: np.ndarray, decay: Decay, out: np.ndarray
) -> None:
    left, right = _stretched(a, weights), _stretched(b, weights)
    inner_products(left, right, out)
    norms = tuple(sparse_norms(rows).astype(out.dtype) for rows in (left, right))
    variant(_finish, _sparse_signature, out.dtype)(
        sparse_arrays(a), sparse_arrays(b), weights, norms, decay, out
    )


def _stretched(rows: SparseRows, weights: np.ndarray) -> SparseRows:
    if not weights.size:
        return rows
    rows = rows.compact()
    return replace(rows, values=rows.values * np.sqrt(weights[rows.keys]))


def _dense_distances(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, decay: Decay, out: np.ndarray
) -> None:
    if not weights.size and a.shape[1] <= _DIRECT_UP_TO:
        variant(_direct, _direct_signature, out.dtype)(a, b, None, decay, out)
    elif a.shape[1] <= _WEIGHTED_DIRECT_UP_TO:
        variant(_direct, _weighted_signature, out.dtype)(a, b, weights, decay, out)
    else:
        origin = a.mean(axis=0)
        moved = [rows - origin for rows in (a, b)]
        for rows in moved if weights.size else ():
            rows *= np.sqrt(weights)
        with np.errstate(over="ignore", invalid="ignore"):  # such pairs are done again
            inner_products(moved[0], moved[1], out)
            norms = tuple(np.vecdot(rows, rows) for rows in moved)
        variant(_finish, _dense_signature, out.dtype)(a, b, weights, norms, decay, out)


def _direct_signature(real: Any) -> tuple[Any, ...]:
    return source(real, 2), source(real, 2), types.none, _DECAY, real[:, :]


def _weighted_signature(real: Any) -> tuple[Any, ...]:
    return source(real, 2), source(real, 2), source(real), _DECAY, real[:, :]


def _dense_signature(real: Any) -> tuple[Any, ...]:
    return source(real, 2), source(real, 2), source(real), types.UniTuple(source(real), 2), _DECAY, real[:, :]


def _sparse_signature(real: Any) -> tuple[Any, ...]:
    return (
        sparse_source(real),
        sparse_source(real),
        source(real),
        types.UniTuple(source(real), 2),
        _DECAY,
        real[:, :],
    )


@compiled(_nrt=False)
def _decay_row(squares: np.ndarray, decay: Decay, row: np.ndarray) -> None:
    """Fill a contiguous row from squared distances, which are padded to whole registers and overwritten."""
    lanes = REGISTER_BYTES // squares.itemsize
    r2, target, whole = lanes_at(squares, 0), lanes_at(row, 0), len(row) // lanes
    form, scale, c0, c1, c2 = decay
    for step in range((len(row) + lanes - 1) // lanes):
        t = r2[step] * scale
        if form == GAUSSIAN:
            t = c0 * exp(-t)
        elif form == MATERN:
            s = sqrt(min(t, 1e6))  # exp(-s) is 0 by then, and the polynomial must stay finite
            t = (c0 + s * (c1 + s * c2)) * exp(-s)
        (target if step < whole else r2)[step] = t
    for j in range(whole * lanes, len(row)):
        row[j] = squares[j]


@compiled(inline="always")
def _aligned(size: int, model: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line, so that no register straddles two."""
    room = np.zeros(size + REGISTER_BYTES, model.dtype)
    skip = (REGISTER_BYTES - np.int64(room.ctypes.data) % REGISTER_BYTES) // model.itemsize
    return room[skip : skip + size]


@compiled(_nrt=False, forceinline=True)
def _square(difference: Any, weights: np.ndarray | None, k: int) -> Any:
    if weights is None:
        return difference * difference
    return difference * weights[k] * difference


@compiled(_nrt=False)
def _four_rows(a: np.ndarray, i: int, panel: Any, weights: np.ndarray | None, out: Any, stride: int) -> None:
    """Squared distances from rows i to i + 3 of `a` to the columns of one panel, summed in registers."""
    last = len(a) - 1
    a0, a1, a2, a3 = a[i], a[min(i + 1, last)], a[min(i + 2, last)], a[min(i + 3, last)]
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = like(out, 0)
    for k in range(a.shape[1]):
        y = panel[0]
        s0, s1 = s0 + _square(y - a0[k], weights, k), s1 + _square(y - a1[k], weights, k)
        s2, s3 = s2 + _square(y - a2[k], weights, k), s3 + _square(y - a3[k], weights, k)
        if _TWO_REGISTERS:
            y = panel[1]
            t0, t1 = t0 + _square(y - a0[k], weights, k), t1 + _square(y - a1[k], weights, k)
            t2, t3 = t2 + _square(y - a2[k], weights, k), t3 + _square(y - a3[k], weights, k)
        panel += 1 + _TWO_REGISTERS
    out[0], out[stride], out[2 * stride], out[3 * stride] = s0, s1, s2, s3
    if _TWO_REGISTERS:
        out[1], out[stride + 1], out[2 * stride + 1], out[3 * stride + 1] = t0, t1, t2, t3


@compiled()
def _direct(a: np.ndarray, b: np.ndarray, weights: np.ndarray | None, decay: Decay, out: np.ndarray) -> None:
    features, lanes = a.shape[1], REGISTER_BYTES // a.itemsize
    width = lanes * (1 + _TWO_REGISTERS)
    chunk = width * max(1, min(_PANEL_BYTES // (features * a.itemsize), 1024, len(b) + width - 1) // width)
    panels, squares = _aligned(chunk * features, a), _aligned(4 * chunk, a)
    for first in range(0, len(b), chunk):
        count = min(chunk, len(b) - first)
        for j in range(count):  # a panel holds `width` columns, feature by feature
            place, column = panels[j // width * width * features + j % width :], b[first + j]
            for k in range(features):
                place[k * width] = column[k]
        for i in range(0, len(a), 4):
            for j in range(0, count, width):
                _four_rows(
                    a, i, lanes_at(panels, j * features), weights, lanes_at(squares, j), chunk // lanes
                )
            for row in range(min(4, len(a) - i)):
                _decay_row(squares[row * chunk :], decay, out[i + row, first : first + count])


def _pair_distance(a: Any, i: int, b: Any, j: int, weights: np.ndarray) -> float:
    """One squared distance, by subtraction. It exists only in compiled code."""
    raise NotImplementedError


@overload(_pair_distance, strict=False, jit_options={"fastmath": {"reassoc", "contract"}})
def _pair_distance_for(a: Any, i: Any, b: Any, j: Any, weights: Any) -> Any:
    return _dense_pair if isinstance(a, types.Array) else _sparse_pair


def _dense_pair(a: Any, i: Any, b: Any, j: Any, weights: Any) -> Any:
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2 * (weights[k] if len(weights) else 1.0)
    return total


def _sparse_pair(a: Any, i: Any, b: Any, j: Any, weights: Any) -> Any:
    p, p_end, q, q_end, total = a[0][i], a[1][i], b[0][j], b[1][j], 0.0
    while p < p_end or q < q_end:
        in_a = p < p_end and (q == q_end or a[2][p] <= b[2][q])
        in_b = q < q_end and (p == p_end or b[2][q] <= a[2][p])
        difference = (a[3][p] if in_a else 0.0) - (b[3][q] if in_b else 0.0)
        total += difference**2 * (weights[a[2][p] if in_a else b[2][q]] if len(weights) else 1.0)
        p, q = p + in_a, q + in_b
    return total


@compiled()
def _finish(a: Any, b: Any, weights: np.ndarray, norms: Any, decay: Decay, out: np.ndarray) -> None:
    """Turn the inner products in `out` into decayed distances."""
    a_norms, b_norms = norms
    squares = _aligned(out.shape[1] + REGISTER_BYTES, weights)
    cancelled = like(squares[0], 1e-3 if out.itemsize == 8 else 1 / 64)  # share of the norms that is left
    for i in range(len(out)):
        products, norm, doubts = lanes_at(out[i], 0), a_norms[i], 0
        copy = lanes_at(squares, 0)
        whole = out.shape[1] * out.itemsize // REGISTER_BYTES
        for step in range(whole):
            copy[step] = products[step]
        for j in range(whole * REGISTER_BYTES // out.itemsize, out.shape[1]):
            squares[j] = out[i, j]
        for j in range(out.shape[1]):
            both = norm + b_norms[j]
            squares[j] = both - (squares[j] + squares[j])
            doubts += not (cancelled * both <= squares[j] < math.inf)
        for j in range(out.shape[1] if doubts else 0):
            if not (cancelled * (norm + b_norms[j]) <= squares[j] < math.inf):
                squares[j] = _pair_distance(a, i, b, j, weights)
        _decay_row(squares, decay, out[i])


def feature_sums(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each feature k, the sum over i and j of weights[i, j] (a[i, k] - b[j, k])²."""
    arrays = (np.ascontiguousarray(array, np.float64) for array in (a, b.T, weights))
    return variant(_feature_sums, _sums_signature, np.dtype(np.float64))(*arrays)


def _sums_signature(real: Any) -> tuple[Any, ...]:
    return (source(real, 2),) * 3


@compiled(fastmath={"reassoc", "contract"})
def _feature_sums(a: np.ndarray, b_by_feature: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(a.shape[1])
    for i in range(len(a)):
        for k in range(a.shape[1]):
            x, total = a[i, k], 0.0
            for j in range(weights.shape[1]):
                total += weights[i, j] * (x - b_by_feature[k, j]) ** 2
            sums[k] += total
    return sums
