"""Bringing every feature into [-1, 1], as LIBSVM's practical guide advises."""

from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.kernels.vectors import dense, is_sparse

_SPARSE_BELOW = 0.3  # share of entries that are not zero
_NOISE = 1e-14  # a feature that varies by less than this share of its size is constant


class Scaling(NamedTuple):
    """x becomes (x − centre) × factor. A feature that was constant in training gets the factor 0."""

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, X: Any) -> Scaling:
        """If X is mostly zeros, however it is stored, its zeros stay zeros."""
        require_memory(80 * X.shape[1], f"Scaling {X.shape[1]:,} features", "Turn scaling off.")
        low, high = (np.ravel(dense(end)).astype(np.float64) for end in (X.min(axis=0), X.max(axis=0)))
        filled = (
            np.bincount(X.indices[X.data != 0], minlength=len(low)) if is_sparse(X) else (X != 0).sum(axis=0)
        )
        size, centre, radius = np.maximum(-low, high), low / 2 + high / 2, high / 2 - low / 2
        varies = radius > _NOISE * size
        if filled.mean() < _SPARSE_BELOW * X.shape[0]:
            has_zeros = filled < X.shape[0]
            centre, radius = np.where(has_zeros, 0, centre), np.where(has_zeros, size, radius)
        return cls(centre, np.divide(1, radius, out=np.zeros(len(low)), where=varies))

    def apply(self, X: Any) -> Any:
        if not is_sparse(X):
            return (X - self.centre) * self.factor
        from scipy.sparse import csr_matrix

        moved = csr_matrix(X, dtype=np.float64) - csr_matrix(np.ones((X.shape[0], 1))) @ csr_matrix(
            self.centre
        )
        moved.data *= self.factor[moved.indices]
        return moved
