"""The linear system behind a Gaussian process, and what its solvers have in common."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.learners.solvers import Solution

_JITTERS = 10.0 ** np.arange(-10, -3)  # as shares of the mean of the diagonal
_WORTH_SENDING = 2e8  # values of a cheap kernel


class NotPositiveDefiniteError(InputError):
    """The kernel matrix has no Cholesky factor, even with jitter."""


class System(NamedTuple):
    """A = kernel(data, data) + diag(noise + jitter), where `noise` has one variance for each row."""

    kernel: Kernel
    data: Prepared
    noise: np.ndarray
    jitter: float = 0.0

    @property
    def size(self) -> int:
        return len(self.noise)

    @property
    def added(self) -> np.ndarray:
        """What is added to the kernel's diagonal."""
        return self.noise + self.jitter

    def all_noise(self) -> np.ndarray:
        """The variance of each observation around the function, white terms of the kernel included."""
        white = self.kernel.diagonal(self.data) - self.kernel.without_noise().diagonal(self.data)
        return self.added + np.maximum(white, 0)

    def gram(self, executor: Executor | None = None, test: Prepared | None = None) -> Gram:
        """The kernel's matrix, or that of `test` against the data, on the cluster if it is worth sending."""
        values = self.size * (self.size if test is None else len(test))
        distributed = executor is not None and executor.distributed
        where = executor if distributed and (values >= _WORTH_SENDING or self.kernel.costly) else None
        if test is None:
            return Gram(self.kernel, self.data, None, where)
        return Gram(self.kernel, test, self.data, where)

    def stabilised(self, factorise: Callable[[System], bool]) -> System:
        """This system with the least jitter at which `factorise` succeeds."""
        if factorise(self):
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            scale = float(np.abs(self.kernel.diagonal(self.data)).mean()) or 1.0
        if not np.isfinite(scale):
            raise NotPositiveDefiniteError(f"{self.kernel} overflows on this data. Scale the features.")
        for jitter in scale * _JITTERS:
            if jitter > self.jitter and factorise(system := self._replace(jitter=float(jitter))):
                return system
        raise NotPositiveDefiniteError(
            f"{self.kernel} is not positive definite on this data, even with {jitter:.2g} added to the "
            "diagonal. A Gaussian process needs a kernel that meets Mercer's condition."
        )


class Settings(NamedTuple):
    """How and where to solve. `record` is told the outcome of every iterative solve."""

    solver: str
    executor: Executor
    memory_limit: float | str | None
    tol: float
    max_iter: int
    record: Callable[[Solution], None]


class Solver:
    """A way to apply A⁻¹. Its `system` includes whatever jitter it needed."""

    name: ClassVar[str]
    system: System
    log_determinant: float

    @property
    def usable(self) -> bool:
        """False once the workers that held the solver's state have gone."""
        return True

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """A⁻¹ targets, with one column for each target."""
        raise NotImplementedError

    def explained(self, test: Prepared, full: bool) -> np.ndarray:
        """K(test, data) A⁻¹ K(data, test): in full, or its diagonal."""
        raise NotImplementedError

    def inverse_diagonal(self) -> np.ndarray:
        raise NotImplementedError

    def extend(self, system: System) -> None:
        """Go on to a system that has further rows after the present ones."""
        raise NotImplementedError


def unit_rows(chosen: slice, columns: slice) -> np.ndarray:
    """A block of the identity matrix."""
    return np.eye(chosen.stop - chosen.start, columns.stop - columns.start, chosen.start - columns.start)


def squares(rows: np.ndarray, full: bool = False) -> np.ndarray:
    """rows @ rows.T, or its diagonal."""
    return rows @ rows.T if full else np.einsum("ij,ij->i", rows, rows)
