"""Solving many problems on one kernel matrix: class pairs, folds, and the steps of a search."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from beliefmesh.base.execution import Executor
from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.learners.svm.matrix import KernelMatrix
from beliefmesh.learners.svm.problem import Problem, Solution
from beliefmesh.learners.svm.products import LinearProducts, Products, ShardedProducts
from beliefmesh.learners.svm.solver import Settings, Solver
from beliefmesh.learners.svm.working_set import WHOLE_UP_TO

_QUICK = 1e6  # sum of squared sizes below which handing problems out takes longer than solving them
_TASKS_PER_WORKER = 8
_CACHE_SHARE = 0.6  # of the memory bound, where rows are cached; the rest is for the working set's block


class Jobs:
    """Problems run side by side, except that one which would hold up the rest gets all workers to itself."""

    def __init__(self, matrix: KernelMatrix, executor: Executor, settings: Settings, reused: bool) -> None:
        """If the matrix is `reused` by several problems, it may be computed once for all of them."""
        memory = settings.memory
        if reused or len(matrix.diagonal) <= WHOLE_UP_TO:
            matrix, memory = matrix.stored(executor, memory)
        self._matrix, self._executor, self._settings = matrix, executor, settings._replace(memory=memory)
        self._handle: Any = None

    def _shared(self) -> Any:
        if self._handle is None:
            self._handle = self._executor.share(self._matrix)
        return self._handle

    def solve(self, problems: Sequence[Problem]) -> list[Solution]:
        costs = np.array([len(problem.rows) ** 2 for problem in problems])
        solutions: dict[int, Solution] = {}
        alone = (costs * self._executor.workers >= costs.sum()) | (costs.sum() < _QUICK)
        total = len(problems) if len(problems) > 1 else None
        with Progress("Support vector machine", total) as bar, blas_threads(1):
            for index in np.flatnonzero(alone).tolist():
                solutions[index] = self._solve_alone(
                    problems[index],
                    lambda violation: bar.update(len(solutions), f"violation {violation:.2g}"),
                )
            for index, solution in self._solve_together(problems, np.flatnonzero(~alone), costs):
                solutions[index] = solution
                bar.update(len(solutions))
        return [solutions[index] for index in range(len(problems))]

    def _solve_alone(self, problem: Problem, report: Callable[[float], None]) -> Solution:
        matrix, settings = self._matrix, self._settings
        if self._executor.distributed and matrix.features is None and len(problem.rows) > WHOLE_UP_TO:
            products = ShardedProducts(matrix, settings.memory, self._executor, self._shared())
            return _solve(problem, matrix, settings, report, products)
        return _solve(problem, matrix, settings, report)

    def _solve_together(
        self, problems: Sequence[Problem], chosen: np.ndarray, costs: np.ndarray
    ) -> Iterator[tuple[int, Solution]]:
        if not len(chosen):
            return
        executor, settings = self._executor, self._settings
        if isinstance(executor, Threads):
            settings = settings._replace(memory=settings.memory / executor.workers)
        largest_first = chosen[np.argsort(-costs[chosen], kind="stable")]
        count = min(len(chosen), _TASKS_PER_WORKER * executor.workers)
        batches = [largest_first[first::count] for first in range(count)]
        tasks = ([problems[index] for index in batch] for batch in batches)
        for batch, solved in zip(
            batches, executor.map(_solve_each, tasks, self._shared(), settings), strict=True
        ):
            yield from zip(batch, solved, strict=True)


def _solve_each(problems: list[Problem], matrix: KernelMatrix, settings: Settings) -> list[Solution]:
    return [_solve(problem, matrix, settings, lambda _: None) for problem in problems]


def _solve(
    problem: Problem,
    matrix: KernelMatrix,
    settings: Settings,
    report: Callable[[float], None],
    products: Products | None = None,
) -> Solution:
    if products is None:
        kind = Products if matrix.features is None else LinearProducts
        products = kind(matrix, settings.memory * _CACHE_SHARE)
    settings = settings._replace(memory=settings.memory - products.memory)
    with closing(products), np.errstate(over="ignore", invalid="ignore"):  # a hard margin may run away
        return Solver(matrix, products, problem, settings, report).solve()
