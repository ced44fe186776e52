"""Low-rank factors of a Gram matrix, by randomly pivoted Cholesky."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.progress import Progress

if TYPE_CHECKING:
    from beliefmesh.kernels.gram import Gram

_PROPOSALS = 128


class LowRank(NamedTuple):
    """K ≈ factor @ factor.T, exactly in the rows `pivots`. `residual` is the diagonal of what is left."""

    factor: np.ndarray
    pivots: np.ndarray
    residual: np.ndarray


def pivoted_cholesky(gram: "Gram", rank: int, tol: float, seed: Any) -> LowRank:
    """Pivots are drawn in proportion to the residual diagonal.

    They are proposed in blocks and thinned by rejection, which keeps the distribution of drawing them one
    by one while the work goes into matrix products (Epperly, Tropp and Webber's accelerated method).
    """
    from scipy.linalg.blas import dtrsm

    if not gram.symmetric:
        raise InputError("Only the matrix of one data set with itself has a Cholesky factor.")
    if not isinstance(rank, Integral) or rank < 1 or not 0 <= tol < 1:
        raise InputError(f"rank must be a positive integer and tol lie in [0, 1), not {rank!r} and {tol!r}.")
    size, random = len(gram), np.random.default_rng(seed)
    rank = min(rank, size)
    require_memory(8 * size * (rank + 2 * _PROPOSALS), f"A factor of rank {rank:,}", "Ask for a lower rank.")
    residual = np.maximum(gram.diagonal().astype(np.float64), 0)
    rounding, enough = 100 * np.finfo(gram.dtype).eps * residual, tol * residual.sum()
    transposed, pivots = np.empty((rank, size)), np.empty(0, np.int64)
    with Progress("Pivoted Cholesky", rank) as bar:
        while len(pivots) < rank and residual.sum() > enough:
            known = transposed[: len(pivots)]
            proposed = random.choice(size, _PROPOSALS, p=residual / residual.sum())
            core = gram.block(proposed, proposed) - known[:, proposed].T @ known[:, proposed]
            residual[proposed] = (
                core.diagonal()
            )  # afresh, so that a pivot that rounding kept alive is dropped
            thresholds = np.maximum(random.random(_PROPOSALS) * core.diagonal(), rounding[proposed])
            accepted, lower = _thin(core, thresholds, rank - len(pivots))
            if accepted:
                chosen, fresh = proposed[accepted], transposed[len(pivots) : len(pivots) + len(accepted)]
                np.subtract(gram.rows(chosen), known[:, chosen].T @ known, out=fresh)
                fresh[:] = dtrsm(1.0, lower, fresh.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
                residual -= np.einsum("ij,ij->j", fresh, fresh)
                residual[chosen], pivots = 0, np.append(pivots, chosen)
            residual[residual <= rounding] = 0
            bar.update(len(pivots))
    return LowRank(transposed[: len(pivots)].T, pivots, residual)


def _thin(core: np.ndarray, thresholds: np.ndarray, most: int) -> tuple[list[int], np.ndarray]:
    """Accept each proposal whose residual, after those before it, passes its threshold; and their factor."""
    accepted: list[int] = []
    lower = np.zeros(core.shape)
    for j, threshold in enumerate(thresholds):
        column = core[j:, j] - lower[j:, :j] @ lower[j, :j]
        if column[0] > threshold and len(accepted) < most:
            lower[j:, j] = column / np.sqrt(column[0])
            accepted.append(j)
    return accepted, lower[np.ix_(accepted, accepted)]
