"""Compiled products and QR decompositions of matrices whose rows are whole registers.

At these sizes, a call to LAPACK would cost more than the work.
"""

import math

import numpy as np

from beliefmesh.base.lanes import lanes_at, like, where
from beliefmesh.models.series.simd import WIDTH, helper, inlined, weighted_sum
from beliefmesh.nodes.gaussian_arrays import Floats

FULL, UPPER, LOWER = map(np.int64, range(3))  # Numba would compile once for each plain int
_VANISHED = 1e-300


@helper
def absorb(top: Floats, block: Floats, columns: Floats, pivots: Floats) -> None:
    """Reflect `block` into the upper trapezoid `top`, clearing one of its columns for each row of that.

    `columns` counts 0, 1, 2, ..., and `pivots` is scratch for a column.
    """
    rows, blocks = len(block), top.shape[1] // WIDTH
    for j in range(len(top)):
        squares = 0.0
        for i in range(rows):
            pivots[i] = block[i, j]
            squares += pivots[i] * pivots[i]
        if squares < _VANISHED:
            continue
        corner = top[j, j]
        norm = math.sqrt(corner * corner + squares)
        by_norm, by_sum = 1.0 / norm, 1.0 / (corner + norm)
        for lane in range(j // WIDTH, blocks):
            head, column = lanes_at(top[j], 0) + lane, lanes_at(block, 0) + lane
            index, old = lanes_at(columns, 0)[lane], head[0]
            new = (corner * old + weighted_sum(pivots, rows, column, blocks)) * by_norm
            head[0] = where(index < float(j), 0.0, new)
            change = (old + new) * by_sum
            for i in range(rows):
                column[i * blocks] -= pivots[i] * change


@helper
def multiply(left: Floats, right: Floats, out: Floats, columns: int, shape: np.int64) -> None:
    """out = left · right in their first `columns`, four rows at a time. `shape` tells where left is 0."""
    size, blocks = len(right), right.shape[1] // WIDTH
    for i in range(0, size, 4):
        j, k, m = min(i + 1, size - 1), min(i + 2, size - 1), min(i + 3, size - 1)
        first, stop = np.uint64(i if shape == UPPER else 0), np.uint64(m + 1 if shape == LOWER else size)
        one, two, three, four = left[i], left[j], left[k], left[m]
        for lane in range((columns + WIDTH - 1) // WIDTH):
            rows = lanes_at(right, 0) + lane
            a = b = c = d = like(rows, 0.0)
            for term in range(first, stop):
                row = rows[np.int64(term) * blocks]
                a, b, c, d = (
                    a + one[term] * row,
                    b + two[term] * row,
                    c + three[term] * row,
                    d + four[term] * row,
                )
            into = lanes_at(out, 0) + lane
            into[i * blocks], into[j * blocks], into[k * blocks], into[m * blocks] = a, b, c, d


@inlined
def copy_square(source: Floats, first_row: int, first_column: int, target: Floats, size: int) -> None:
    for i in range(size):
        row, into = source[first_row + i, first_column:], target[i]
        for lane in range(size // WIDTH):
            lanes_at(into, 0)[lane] = lanes_at(row, 0)[lane]
        for j in range(np.uint64(size - size % WIDTH), np.uint64(size)):
            into[j] = row[j]


@inlined
def assign(source: Floats, target: Floats) -> None:
    for lane in range(source.size // WIDTH):
        lanes_at(target, 0)[lane] = lanes_at(source, 0)[lane]
