"""Iterative linear algebra that needs only products with the Gram operator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress

Operator = Callable[[np.ndarray], np.ndarray]
"""A symmetric matrix, as the function that multiplies columns by it."""

_MOST_BLOCKS = 12  # of the Lanczos basis, before it restarts from its best vectors


class Solution(NamedTuple):
    """`residual` is the largest |b - A x| / |b| over the columns, from a product with the final x."""

    x: np.ndarray
    iterations: int
    residual: float
    converged: bool


def low_rank_preconditioner(factor: np.ndarray, diagonal: np.ndarray | float) -> Operator:
    """The inverse of factor @ factor.T + diag(diagonal), for a positive diagonal. It overwrites `factor`."""
    root = np.sqrt(np.reshape(diagonal, (-1, 1)))
    factor /= root
    values, vectors = np.linalg.eigh(factor.T @ factor)
    shrink = 1 / (1 + np.maximum(values, 0)[:, None])

    def apply(columns: np.ndarray) -> np.ndarray:
        scaled = columns / root
        return (scaled - factor @ (vectors @ (shrink * (vectors.T @ (factor.T @ scaled))))) / root

    return apply


def conjugate_gradients(
    multiply: Operator, targets: np.ndarray, precondition: Operator, tol: float, max_iter: int
) -> Solution:
    """Solve A x = targets for all columns at once, with A positive definite.

    The recurrence drifts from the true residual, so it is checked, and restarted while that still helps.
    """
    norms = np.linalg.norm(targets, axis=0)
    norms[norms == 0] = 1
    x, residuals, iterations = np.zeros(targets.shape), np.array(targets, float), 0
    reached, before = _worst(residuals, norms), np.inf
    with Progress("Conjugate gradients") as bar:
        while tol < reached < before / 2 and iterations < max_iter:
            directions, alignment = np.zeros(x.shape), np.ones(len(norms))
            while _worst(residuals, norms) > tol and iterations < max_iter:
                smoothed = precondition(residuals)
                previous, alignment = alignment, np.vecdot(residuals.T, smoothed.T)
                directions = smoothed + _ratio(alignment, previous) * directions
                products, iterations = multiply(directions), iterations + 1
                steps = _ratio(alignment, np.vecdot(directions.T, products.T))
                if not steps.any():  # A is not positive definite
                    break
                x += steps * directions
                residuals -= steps * products
                bar.advance(note=f"residual {_worst(residuals, norms):.1e}")
            residuals = targets - multiply(x)
            reached, before = _worst(residuals, norms), reached
    return Solution(x, iterations, reached, reached <= tol)


def _worst(residuals: np.ndarray, norms: np.ndarray) -> float:
    return float((np.linalg.norm(residuals, axis=0) / norms).max())


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def leading_eigenpairs(
    multiply: Operator, start: np.ndarray, count: int, tol: float, max_iter: int
) -> tuple[np.ndarray, Solution]:
    """The `count` largest eigenvalues, and their vectors as `x`, by restarted block Lanczos from `start`.

    Whole blocks suit an operator whose every product is a pass over the data. The residual is the largest
    |A v - λ v|, relative to the largest eigenvalue.
    """
    size, width = start.shape
    room = min(_MOST_BLOCKS * width, size)
    basis, images, projected = np.empty((room, size)), np.empty((room, size)), np.zeros((room, room))
    fresh, used, iterations = start.T, 0, 0
    # Idle BLAS threads spin for a while, and would take the cores from the products' own threads.
    with Progress("Lanczos") as bar, blas_threads(1):
        while True:
            for _ in range(2):  # once is not enough when the block is nearly inside the basis
                fresh = _orthonormal(fresh - (fresh @ basis[:used].T) @ basis[:used])
            new, used, iterations = slice(used, used + width), used + width, iterations + 1
            basis[new], images[new] = fresh, multiply(fresh.T).T
            projected[new, :used] = images[new] @ basis[:used].T
            values, mixes = np.linalg.eigh(projected[:used, :used])
            values, mixes = values[::-1], np.ascontiguousarray(mixes.T[::-1])
            vectors = mixes[:width] @ basis[:used]
            fresh = mixes[:width] @ images[:used] - values[:width, None] * vectors
            residual = float(np.linalg.norm(fresh[:count], axis=1).max() / (abs(values).max() or 1))
            bar.advance(note=f"residual {residual:.1e}")
            if residual <= tol or iterations >= max_iter:
                return values[:count], Solution(vectors[:count].T, iterations, residual, residual <= tol)
            if used + width > room:
                kept = mixes[: max(width, room // 3)]
                basis[: len(kept)], images[: len(kept)] = kept @ basis[:used], kept @ images[:used]
                used = len(kept)
                projected[:used, :used] = np.diag(values[:used])


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    return np.linalg.qr(rows.T)[0].T
