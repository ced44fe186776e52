"""The log marginal likelihood of a regression, and its gradient."""

import numpy as np

from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.learners import blas, dense
from beliefmesh.learners.gp.cholesky import factorise, square_matrix
from beliefmesh.learners.gp.posterior import gaussian_log_density
from beliefmesh.learners.gp.system import System, squares

_NUDGE = 1e-4


class GaussianEvidence:
    """log p(targets) as a function of the kernel. One array holds K, its factor and its inverse in turn."""

    def __init__(self, targets: np.ndarray, noise: np.ndarray, data: Prepared) -> None:
        self._data, self._targets, self._noise = data, targets, noise
        self._matrix = square_matrix(len(targets), "The likelihood's gradient is computed in one process.")

    def value(self, kernel: Kernel) -> float:
        factorise(System(kernel, self._data, self._noise), self._matrix)
        self._weights = dense.solve(self._matrix, self._targets)
        fit = float((self._weights * self._targets).sum())
        return gaussian_log_density(fit, dense.log_determinant(self._matrix), self._targets.shape)

    def information(self, kernel: Kernel, units: np.ndarray) -> np.ndarray:
        """Half of (dK w)ᵀ A⁻¹ (dK w), in these units of theta, between `value` and `gradient`.

        It only guides the search, so dK comes from finite differences.
        """
        thetas = kernel.theta + _NUDGE * np.vstack([0 * units, np.diag(units)])
        products = np.array([(Gram(kernel.with_theta(t), self._data) @ self._weights).T for t in thetas])
        changes = (products[1:] - products[0]) / _NUDGE
        blas.solve_rows(self._matrix, rows := changes.reshape(-1, len(self._matrix)).copy())
        return squares(rows.reshape(len(units), -1), full=True) / 2

    def gradient(self, kernel: Kernel) -> np.ndarray:
        """By `kernel.theta`, straight after `value`: half the trace of (wwᵀ - A⁻¹) dK, for each target."""
        dense.invert(self._matrix)
        dense.add_low_rank(self._matrix, -self._targets.shape[1], self._weights, self._weights)
        return Gram(kernel, self._data).contract(self._matrix) / 2
