"""The solver for a matrix that fits in this process: one Cholesky factor, made in place."""

import math
from collections.abc import Callable

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.execution import Executor
from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.kernels.base import Prepared
from beliefmesh.kernels.tiles import spans
from beliefmesh.learners import blas, dense
from beliefmesh.learners.gp.system import Solver, System, squares, unit_rows

_MOST_ROWS = 1024  # solved for at once by one thread
_QUICK_OPERATIONS = 3e7


def square_matrix(size: int, advice: str = "") -> np.ndarray:
    require_memory(8 * size**2, f"Factorising a {size:,} × {size:,} kernel matrix", advice)
    return np.zeros((size, size))


def factorise(system: System, out: np.ndarray, executor: Executor | None = None) -> System:
    """Write the system's factor into the lower triangle of `out`. Returns the system with its jitter."""

    def attempt(system: System) -> bool:
        system.gram(executor).dense(out, lower=True)
        out.flat[:: len(out) + 1] += system.added
        return dense.cholesky(out)

    return system.stabilised(attempt)


def by_chunks(task: Callable[[slice], np.ndarray], count: int, size: int) -> np.ndarray:
    """Join the results of `task` over `count` rows, each of which meets a triangle of side `size`."""
    threads = Threads(1 if count * size * (size + 100) < _QUICK_OPERATIONS or count < 16 else None)
    rounds = math.ceil(count / (_MOST_ROWS * threads.workers))
    chunks, results = spans(slice(0, count), math.ceil(count / (rounds * threads.workers))), []
    with blas_threads(1), Progress("Variances", len(chunks)) as bar:
        for result in threads.map(task, chunks):
            results.append(result)
            bar.advance()
    return np.concatenate(results)


class CholeskySolver(Solver):
    name = "cholesky"

    def __init__(self, system: System, factor: np.ndarray) -> None:
        self.system, self.factor, self.log_determinant = system, factor, dense.log_determinant(factor)

    @classmethod
    def of(cls, system: System, executor: Executor | None = None) -> CholeskySolver:
        factor = square_matrix(system.size, "Use solver='auto'.")
        return cls(factorise(system, factor, executor), factor)

    def solve(self, targets: np.ndarray) -> np.ndarray:
        return dense.solve(self.factor, targets)

    def whiten(self, test: Prepared) -> np.ndarray:
        """K(test, data) L⁻ᵀ, on the calling thread."""
        rows = self.system.kernel.block(test, self.system.data)
        blas.solve_rows(self.factor, rows)
        return rows

    def explained(self, test: Prepared, full: bool) -> np.ndarray:
        count, size = len(test), self.system.size
        if full:
            return squares(by_chunks(lambda rows: self.whiten(test[rows]), count, size), full)
        return by_chunks(lambda rows: squares(self.whiten(test[rows])), count, size)

    def inverse_diagonal(self) -> np.ndarray:
        def part(chosen: slice) -> np.ndarray:
            rest = slice(chosen.start, self.system.size)  # the solution is zero before this
            rows = unit_rows(chosen, rest)
            blas.solve_rows(self.factor[rest, rest], rows)
            return squares(rows)

        return by_chunks(part, self.system.size, self.system.size)

    def extend(self, system: System) -> None:
        known, factor = self.system.size, square_matrix(system.size)
        dense.copy_lower(self.factor, factor)
        system.gram(test=system.data[known:]).dense(factor[known:])
        factor[known:, known:].flat[:: system.size - known + 1] += system.added[known:]
        self.system = system if dense.cholesky(factor, known) else factorise(system, factor)
        self.factor, self.log_determinant = factor, dense.log_determinant(factor)
