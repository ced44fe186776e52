"""The solver for a matrix that nothing can hold: preconditioned conjugate gradients on the Gram operator."""

import math

import numpy as np

from beliefmesh.base.budget import memory_budget
from beliefmesh.kernels.base import Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.tiles import spans
from beliefmesh.learners.gp.system import Settings, Solver, System, unit_rows
from beliefmesh.learners.solvers import conjugate_gradients, low_rank_preconditioner

_MOST_RANK = 3000
_MOST_COLUMNS = 512
_COPIES_OF_COLUMNS = 8  # that an iteration holds


class IterativeSolver(Solver):
    """Half of the memory budget goes to the preconditioner, and a quarter each to tiles and to columns."""

    name = "cg"
    log_determinant = math.nan  # it could only be estimated, with an error that cannot be checked

    def __init__(self, system: System, settings: Settings) -> None:
        self._settings = settings
        self.extend(system)

    @property
    def usable(self) -> bool:
        return not getattr(self._settings.executor, "closed", False)

    def extend(self, system: System) -> None:
        size, executor = system.size, self._settings.executor
        budget = memory_budget(self._settings.memory_limit)
        rank = max(1, min(_MOST_RANK, size // 4 + 32, budget // (16 * size)))
        factor, _, left = Gram(system.kernel.without_noise(), system.data, None, executor).low_rank(rank)
        noise, floor = system.all_noise(), 1e-10 * float(system.kernel.diagonal(system.data).mean()) or 1.0
        self.system = system._replace(jitter=floor) if noise.min() < floor / 2 else system
        noise += self.system.jitter - system.jitter
        self._least_noise = float(noise.min())
        self._precondition = low_rank_preconditioner(factor, noise + left)
        self._gram = Gram(system.kernel, system.data, None, executor, memory_limit=budget // 4 + 1)
        self._columns = min(_MOST_COLUMNS, max(16, budget // (4 * 8 * _COPIES_OF_COLUMNS * size)))

    def _multiply(self, columns: np.ndarray) -> np.ndarray:
        return self._gram @ columns + self.system.added[:, None] * columns

    def _solve(self, columns: np.ndarray, tol: float) -> np.ndarray:
        solution = conjugate_gradients(
            self._multiply, columns, self._precondition, tol, self._settings.max_iter
        )
        self._settings.record(solution)
        return solution.x

    def solve(self, targets: np.ndarray) -> np.ndarray:
        return self._solve(targets, self._settings.tol)

    def explained(self, test: Prepared, full: bool) -> np.ndarray:
        """For x ≈ A⁻¹k with residual r, x·(k + r) falls short of k·A⁻¹k by at most |r|² / noise.

        So variances are never too small, and the solve goes on until that bound is `tol` of the prior's.
        """
        prior, solved, corrected, diagonal = self.system.kernel.diagonal(test), [], [], []
        for chosen in spans(slice(0, len(test)), self._columns):
            columns = self.system.kernel.block(self.system.data, test[chosen])
            reach = np.einsum("ij,ij->j", columns, columns) / np.where(prior[chosen] > 0, prior[chosen], 1)
            tol = math.sqrt(self._settings.tol * self._least_noise / max(reach.max(), self._least_noise))
            x = self._solve(columns, tol)
            image = 2 * columns - self._multiply(x)
            diagonal.append(np.einsum("ij,ij->j", x, image))
            if full:
                solved.append(x)
                corrected.append(image)
        if not full:
            return np.concatenate(diagonal)
        products = np.hstack(solved).T @ np.hstack(corrected)
        return (products + products.T) / 2

    def inverse_diagonal(self) -> np.ndarray:
        everything = slice(0, self.system.size)
        chunks = spans(everything, self._columns)
        return np.concatenate([self.solve(unit_rows(everything, c))[c].diagonal() for c in chunks])
