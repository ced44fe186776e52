"""The exact posterior of a Gaussian process, and the choice of its solver."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from beliefmesh.base.budget import memory_budget, parse_size, require_memory
from beliefmesh.kernels.base import Prepared
from beliefmesh.learners.gp.cholesky import CholeskySolver
from beliefmesh.learners.gp.iterative import IterativeSolver
from beliefmesh.learners.gp.system import Settings, Solver, System
from beliefmesh.learners.gp.tiled import TiledSolver, bytes_per_worker

SOLVERS = ("auto", "cholesky", "tiled", "cg")
_SMALL = 1000  # rows, whose matrix fits anywhere
_MOST_ROWS_BESIDE_CLUSTER = 12_000
_WORKER_SHARE = 0.7  # of a worker's free memory that its panels may take


def choose_solver(size: int, settings: Settings) -> str:
    """The first of Cholesky, tiled Cholesky and conjugate gradients that fits in memory."""
    executor, limit = settings.executor, settings.memory_limit
    if settings.solver != "auto":
        return settings.solver
    if size <= _SMALL and limit is None:
        return "cholesky"
    if 8 * size**2 <= memory_budget(limit) and not (
        executor.distributed and size > _MOST_ROWS_BESIDE_CLUSTER
    ):
        return "cholesky"
    needed, room = _tiled_memory(size, settings)
    return "tiled" if needed <= room else "cg"


def _tiled_memory(size: int, settings: Settings) -> tuple[float, int]:
    """The bytes that each process needs for a tiled factor, and those it may take."""
    executor, limit = settings.executor, settings.memory_limit
    if not executor.distributed:
        return bytes_per_worker(size, 1), memory_budget(limit)
    room = int(_WORKER_SHARE * executor.worker_memory()) if limit is None else parse_size(limit)
    return bytes_per_worker(size, executor.workers), room


def _new_solver(system: System, settings: Settings) -> Solver:
    name = choose_solver(system.size, settings)
    if name == "tiled":
        needed, room = _tiled_memory(system.size, settings)
        what = f"Each process's part of a tiled factor of {system.size:,} rows"
        require_memory(needed, what, "Use more workers, or solver='auto'.", room)
        return TiledSolver(system, settings.executor)
    return IterativeSolver(system, settings) if name == "cg" else CholeskySolver.of(system, settings.executor)


def gaussian_log_density(fit: float, log_determinant: float, shape: tuple[int, ...]) -> float:
    """That of targets of this (rows, targets) shape, given the sum of their yᵀA⁻¹y, and log |A|."""
    rows, targets = shape
    return -(fit + targets * (log_determinant + rows * math.log(2 * math.pi))) / 2


@dataclass(eq=False)
class ExactPosterior:
    """The mean is K(test, data) @ weights. The solver is not stored, but made again when it is needed."""

    system: System
    weights: np.ndarray
    log_likelihood: float
    method: str
    solver: Solver | None = None
    exact: ClassVar[bool] = True

    @classmethod
    def fit(cls, system: System, targets: np.ndarray, settings: Settings) -> ExactPosterior:
        return cls._solved(_new_solver(system, settings), targets)

    @classmethod
    def _solved(cls, solver: Solver, targets: np.ndarray) -> ExactPosterior:
        weights = solver.solve(targets)
        density = gaussian_log_density(
            float((weights * targets).sum()), solver.log_determinant, targets.shape
        )
        return cls(solver.system, weights, density, solver.name, solver)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "solver": None}

    def ready_solver(self, settings: Settings) -> Solver:
        if self.solver is None or not self.solver.usable:
            self.solver = None  # free it first
            self.solver = _new_solver(self.system, _unless_iterative(settings))
        return self.solver

    def extended(self, system: System, targets: np.ndarray, settings: Settings) -> ExactPosterior:
        """The posterior for a system with further rows. It takes this one's solver over."""
        solver, self.solver = self.solver, None
        system = system._replace(jitter=self.system.jitter)
        if solver is None or not solver.usable:
            return self.fit(system, targets, _unless_iterative(settings))
        if solver.name == "cholesky" != choose_solver(system.size, settings):
            del solver
            return self.fit(system, targets, settings)
        solver.extend(system)
        return self._solved(solver, targets)

    def residual(self, targets: np.ndarray, settings: Settings) -> float:
        """The largest |y - A weights| / |y| over the targets, from a fresh product with the kernel."""
        image = self.system.gram(settings.executor) @ self.weights + self.system.added[:, None] * self.weights
        norms = np.linalg.norm(targets, axis=0)
        return float((np.linalg.norm(targets - image, axis=0) / np.where(norms > 0, norms, 1)).max())

    def mean(self, test: Prepared, settings: Settings) -> np.ndarray:
        return self.system.gram(settings.executor, test) @ self.weights

    def explained(self, test: Prepared, full: bool, settings: Settings) -> np.ndarray:
        """What the observations take from the prior covariance: in full, or its diagonal."""
        return self.ready_solver(settings).explained(test, full)

    def leave_one_out(self, targets: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each observation, given all the others."""
        variances = 1 / self.ready_solver(settings).inverse_diagonal()
        return targets - self.weights * variances[:, None], variances


def _unless_iterative(settings: Settings) -> Settings:
    """A factor that is made again goes wherever there is room now: its cluster may have gone."""
    return settings if settings.solver == "cg" else settings._replace(solver="auto")
