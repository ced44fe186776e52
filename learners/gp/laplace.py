"""Laplace's approximation for two classes under the logistic link (Rasmussen and Williams, chapters 3 and 5).

At the mode it is a regression whose noise is 1 / W, where W is the curvature of the log likelihood. So
it is written in terms of A = K + 1 / W, and shares the regressor's posterior.
"""

import numpy as np
from scipy.special import expit, log_expit

from beliefmesh.base.budget import require_memory
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.learners import blas, dense
from beliefmesh.learners.gp.cholesky import CholeskySolver, square_matrix
from beliefmesh.learners.gp.posterior import ExactPosterior
from beliefmesh.learners.gp.system import System

_LEAST_CURVATURE = 1e-30
_TOLERANCE = 1e-8  # on a Newton step, in units of the latent function
_NEARLY_THERE = 1e-3  # a step after which the next is far smaller, unless rounding rules
_REUSES = 4  # most steps with one factor


def require_room(rows: int) -> None:
    """The kernel matrix and its factor must both fit in this process."""
    require_memory(16 * rows**2, f"A classifier on {rows:,} rows", "Fit it on fewer rows, or use SVC.")


class LaplaceEvidence:
    """The approximate log p(labels) as a function of the kernel. Each search starts from the last mode."""

    def __init__(self, positive: np.ndarray, max_iter: int, data: Prepared) -> None:
        self._data, self.signs, self._max_iter = data, np.where(positive, 1.0, -1.0), max_iter
        self.kernel_matrix, self.factor = (square_matrix(len(data)) for _ in range(2))
        self._weights = np.zeros(len(data))  # K⁻¹ latent
        self.latent = np.zeros(len(data))

    def _objective(self, weights: np.ndarray, latent: np.ndarray) -> float:
        return float(log_expit(self.signs * latent).sum() - weights @ latent / 2)

    def value(self, kernel: Kernel) -> float:
        Gram(kernel, self._data).dense(self.kernel_matrix, lower=True)
        self.iterations, self.converged, before = 0, False, np.inf
        if self.latent.any():
            self._resume(kernel, self.latent)
        while not self.converged and self.iterations < self._max_iter:
            self._factorise(kernel, self.latent)
            moved, self.iterations = self._step(), self.iterations + 1
            self.converged = moved <= _TOLERANCE or before / 2 <= moved < _NEARLY_THERE
            before = moved
            for _ in range(_REUSES):  # steps with a stale factor cost n², and not n³
                if moved <= _TOLERANCE / 10 or moved > 1:
                    break
                moved = self._step()
        spread = dense.log_determinant(self.factor) - float(np.log(self._system.added).sum())
        self._value = self._objective(self._weights, self.latent) - spread / 2
        return self._value

    def _resume(self, kernel: Kernel, mode: np.ndarray) -> None:
        """Take Newton's step from the last kernel's mode, unless starting afresh is better."""
        self._factorise(kernel, mode)
        pseudo_targets = mode + self._slope(mode) * self._system.noise
        self._weights = dense.solve(self.factor, pseudo_targets[:, None])[:, 0]
        self.latent, zero = blas.symmetric_product(self.kernel_matrix, self._weights), np.zeros(len(mode))
        if not self._objective(self._weights, self.latent) > self._objective(zero, zero):
            self._weights = self.latent = zero

    def _slope(self, latent: np.ndarray) -> np.ndarray:
        return self.signs * expit(-self.signs * latent)

    def _factorise(self, kernel: Kernel, latent: np.ndarray) -> None:
        self._system = self.factorise(
            kernel, 1 / np.maximum(expit(latent) * expit(-latent), _LEAST_CURVATURE)
        )

    def factorise(self, kernel: Kernel, noise: np.ndarray) -> System:
        """Put the factor of the stored kernel matrix plus this noise in `factor`."""

        def attempt(system: System) -> bool:
            dense.copy_lower(self.kernel_matrix, self.factor)
            self.factor.flat[:: system.size + 1] += system.added
            return dense.cholesky(self.factor)

        return System(kernel, self._data, noise).stabilised(attempt)

    def _step(self) -> float:
        """Newton's step under the present factor, halved until it gains. Returns its full length."""
        wanted = (self._slope(self.latent) - self._weights) * self._system.added
        step = dense.solve(self.factor, wanted[:, None])[:, 0]
        change = blas.symmetric_product(self.kernel_matrix, step)
        length, share = float(np.abs(change).max()), 1.0
        start = self._objective(self._weights, self.latent)
        while share * length > _NEARLY_THERE:
            if self._objective(self._weights + share * step, self.latent + share * change) >= start:
                break
            share /= 2
        self._weights, self.latent = self._weights + share * step, self.latent + share * change
        return length

    def gradient(self, kernel: Kernel) -> np.ndarray:
        """By `kernel.theta`, straight after `value`, with the part that comes from the mode's moving."""
        inverse, noise, weights = self.factor, self._system.added, self._weights
        dense.invert(inverse)
        by_mode = (1 - inverse.diagonal() * noise) * (expit(self.latent) - 0.5)
        shift = blas.symmetric_product(inverse, by_mode * noise)
        dense.add_low_rank(inverse, -1, np.c_[weights + shift, weights], np.c_[weights, shift])
        return Gram(kernel, self._data).contract(inverse) / 2

    def posterior(self) -> ExactPosterior:
        """That of the latent function, straight after `value`."""
        solver = CholeskySolver(self._system, self.factor)
        return ExactPosterior(self._system, self._weights[:, None], self._value, solver.name, solver)
