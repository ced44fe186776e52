"""The solver for a matrix that only the workers together can hold: a Cholesky factor, dealt out by rows.

Each step sends one finished panel of rows to all workers, who work out its columns in their own panels.
A panel remembers how far it has got. So one pass over the steps builds the factor, repairs it after the
loss of a worker, or extends it by new rows.
"""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from beliefmesh.base.errors import WorkerLostError
from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.kernels.base import Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.tiles import spans
from beliefmesh.learners import blas, dense
from beliefmesh.learners.gp.system import Solver, System, squares, unit_rows

RightSides = Callable[[System, slice], np.ndarray]
"""Right-hand sides, one in each row: gives a new array of their entries for some of the system's rows."""

_HEIGHT = 384  # of a panel
_MOST_RIGHT_SIDES = 1024
_MOST_LOSSES = 4


def bytes_per_worker(size: int, workers: int) -> float:
    """A worker's share of the lower triangle, and the panels in passing."""
    return 8 * size * (size / 2 / workers + 2 * min(_HEIGHT, size))


class Panels:
    """One worker's panels. Panel i holds the rows `blocks[i]` of the factor, up to the diagonal."""

    def __init__(self) -> None:
        self._panels: dict[int, np.ndarray] = {}
        self._finished: dict[int, int] = {}  # how many blocks of columns
        self._sides: dict[int, np.ndarray] = {}

    def clear(self) -> None:
        self._panels, self._finished = {}, {}

    def load(self, system: System, blocks: list[slice], own: range) -> None:
        """Fill the panels that are not here yet from the kernel."""
        self._system, self._blocks, added = system, blocks, system.added
        for index in own:
            rows = blocks[index]
            if index not in self._panels or self._panels[index].shape[1] != rows.stop:
                panel = Gram(system.kernel, system.data[rows], system.data[: rows.stop]).dense()
                panel[:, rows].flat[:: len(panel) + 1] += added[rows]
                self._panels[index], self._finished[index] = panel, 0

    def finish(self, index: int) -> np.ndarray | None:
        """A panel whose earlier columns are done, with its corner factorised. None if that is singular."""
        panel = self._panels[index]
        if self._finished[index] == index:
            if not dense.cholesky_corner(panel):
                return None
            self._finished[index] += 1
        return panel

    def eliminate(self, index: int, pivot: np.ndarray) -> None:
        columns = self._blocks[index]
        for own, panel in self._panels.items():
            if self._finished[own] == index < own:
                blas.add_product(
                    panel[:, columns], panel[:, : columns.start], pivot[:, : columns.start].T, -1
                )
                blas.solve_rows(pivot[:, columns], panel[:, columns])
                self._finished[own] += 1

    def begin(self, sides: RightSides) -> np.ndarray | None:
        """Start a forward substitution. The owner of the first block returns its solution."""
        self._sides = {own: sides(self._system, self._blocks[own]) for own in self._panels}
        return self._solve(0)

    def substitute(self, index: int, solved: np.ndarray) -> np.ndarray | None:
        """Use the solution for one block. The owner of the next returns its solution."""
        for own, sides in self._sides.items():
            blas.add_product(sides, solved, self._panels[own][:, self._blocks[index]].T, -1)
        return self._solve(index + 1)

    def _solve(self, index: int) -> np.ndarray | None:
        sides = self._sides.pop(index, None)
        if sides is not None:
            blas.solve_rows(self._panels[index][:, self._blocks[index]], sides)
        return sides

    def substitute_back(self, index: int, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One block's solution under the transposed factor, and what it takes from the blocks before."""
        panel, rows, solved = self._panels[index], self._blocks[index], sides.copy()
        blas.solve_rows(panel[:, rows], solved, transposed=True)
        return solved, solved @ panel[:, : rows.start]


class TiledSolver(Solver):
    name = "tiled"

    def __init__(self, system: System, executor: Executor) -> None:
        self._executor, self._lock, self._intact = executor, threading.Lock(), True
        self._group = executor.spawn(Panels, [()] * executor.workers)
        weakref.finalize(self, self._group.close).atexit = False
        self.extend(system)

    @property
    def usable(self) -> bool:
        return not getattr(self._executor, "closed", False)

    def extend(self, system: System) -> None:
        self.system = system.stabilised(lambda tried: self._surviving(partial(self._factorise, tried), False))

    def _surviving[T](self, work: Callable[[], T], needs_factor: bool = True) -> T:
        """Do the work, replacing lost workers and their panels."""
        losses = 0
        with self._lock:
            while True:
                try:
                    damaged, self._intact = not self._intact, False
                    if damaged:
                        self._group.rebuild()
                    if damaged and needs_factor:
                        self.system = self.system.stabilised(self._factorise)
                    result, self._intact = work(), True
                    return result
                except WorkerLostError:
                    if (losses := losses + 1) > _MOST_LOSSES:
                        raise

    def _ask_owner(self, method: str, index: int, *arguments: Any) -> Any:
        owner, workers = index % len(self._group), range(len(self._group))
        return self._group.call_each(method, [(index, *arguments) if w == owner else None for w in workers])[
            owner
        ]

    def _factorise(self, system: System) -> bool:
        blocks, workers = spans(slice(0, system.size), _HEIGHT), len(self._group)
        shared, log_determinant = self._executor.share(system), 0.0
        self._group.call_each(
            "load", [(shared, blocks, range(w, len(blocks), workers)) for w in range(workers)]
        )
        with Progress("Tiled Cholesky factor", len(blocks)) as bar:
            for index, rows in enumerate(blocks):
                if (pivot := self._ask_owner("finish", index)) is None:
                    self._group.call("clear")
                    return False
                log_determinant += dense.log_determinant(pivot[:, rows])
                self._group.call("eliminate", index, self._executor.share(pivot))
                bar.advance()
        self._blocks, self.log_determinant = blocks, log_determinant
        return True

    def _forward(
        self, sides: RightSides, reduce: Callable[[np.ndarray], np.ndarray], join: bool
    ) -> np.ndarray:
        """`reduce` of each block of sides L⁻ᵀ: side by side if `join`, and else summed."""
        answers, parts = self._group.call("begin", sides), list[np.ndarray]()
        for index in range(len(self._blocks)):
            solved = answers[index % len(answers)]
            parts.append(reduce(solved) if join or not parts else parts.pop() + reduce(solved))
            answers = self._group.call("substitute", index, self._executor.share(solved))
        return np.hstack(parts)

    def solve(self, targets: np.ndarray) -> np.ndarray:
        def work() -> np.ndarray:
            rows = np.ascontiguousarray(self._forward(partial(_given, targets), np.array, join=True))
            for index, block in reversed(list(enumerate(self._blocks))):
                rows[:, block], taken = self._ask_owner("substitute_back", index, rows[:, block])
                rows[:, : block.start] -= taken
            return rows.T

        return self._surviving(work)

    def _squares(self, count: int, sides: Callable[[slice], RightSides], full: bool = False) -> np.ndarray:
        parts, reduce = [], partial(squares, full=full)
        with Progress("Variances", count) as bar:
            for chosen in spans(slice(0, count), count if full else _MOST_RIGHT_SIDES):
                parts.append(self._surviving(partial(self._forward, sides(chosen), reduce, join=False)))
                bar.update(chosen.stop)
        return np.concatenate(parts)

    def explained(self, test: Prepared, full: bool) -> np.ndarray:
        return self._squares(len(test), lambda chosen: partial(_covariances, test[chosen]), full)

    def inverse_diagonal(self) -> np.ndarray:
        return self._squares(self.system.size, lambda chosen: partial(_units, chosen))


def _given(targets: np.ndarray, system: System, rows: slice) -> np.ndarray:
    return targets[rows].T.copy()


def _covariances(test: Prepared, system: System, rows: slice) -> np.ndarray:
    return system.kernel.block(test, system.data[rows])


def _units(chosen: slice, system: System, rows: slice) -> np.ndarray:
    return unit_rows(chosen, rows)
