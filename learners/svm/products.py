"""Weighted sums of kernel rows, which update the residuals: on threads with a cache, or on a cluster."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import available_threads
from beliefmesh.base.errors import WorkerLostError
from beliefmesh.base.execution import Executor, WorkerGroup
from beliefmesh.base.team import Team
from beliefmesh.kernels.tiles import TILE, Region, Source, fill, spans
from beliefmesh.learners.svm.cache import RowCache
from beliefmesh.learners.svm.matrix import KernelMatrix
from beliefmesh.learners.svm.smo import add_rows

_WORTH_THREADS, _WORTH_SENDING = 1e7, 3e8  # values × (effort + _OVERHEAD)
_OVERHEAD = 20
_ALONE = Team(1)
_MOST_LOSSES = 5  # in one product


class Columns(NamedTuple):
    """The columns of a run of products. A new object starts a new run, and empties the cache."""

    items: np.ndarray
    dtype: np.dtype


class Products:
    """Kernel rows on the threads of one process. Those asked for again are kept, in up to `memory` bytes."""

    def __init__(self, matrix: KernelMatrix, memory: float) -> None:
        self._matrix = matrix
        self._team: Team | None = None
        self.memory = memory if matrix.slow and matrix.features is None else 0
        self._cache = RowCache(len(matrix.diagonal), self.memory) if self.memory else None
        self._columns: Columns | None = None

    def _team_for(self, values: int) -> Team:
        if values * (self._matrix.effort + _OVERHEAD) < _WORTH_THREADS:
            return _ALONE
        self._team = self._team or Team(available_threads())
        return self._team

    def square(self, items: np.ndarray, out: np.ndarray) -> None:
        """out[i, j] = K[items[i], items[j]]."""
        data, whole = self._matrix.data(out.dtype)[items], slice(0, len(items))
        source, team = Source(self._matrix.kernel, data, data, out.dtype), self._team_for(out.size)
        region = Region(whole, whole, mirrored=len(items) > TILE)
        if team is _ALONE and not region.mirrored:
            source.block(region, out)
            return
        tiles = region.split(_even_size(len(items), TILE, team.size))
        _share_out(team, list(tiles), lambda tile: fill(tile, source, out, lower=False))

    def multiply(self, rows: np.ndarray, weights: np.ndarray, columns: Columns | None) -> np.ndarray:
        """weights @ K[rows, columns]. None stands for the columns of the call before."""
        if columns is not None and columns is not self._columns:
            self._columns = columns
            if self._cache:
                self._cache.reset(len(columns.items), columns.dtype)
        assert self._columns is not None
        items, dtype = self._columns
        kernel, data, cache = self._matrix.kernel, self._matrix.data(dtype), self._cache
        slots, known = cache.claim(rows) if cache else (rows, np.zeros(len(rows), bool))
        missing = np.flatnonzero(~known)
        batches = [(data[rows[at]], weights[at], slots[at]) for at in _batches(missing)]
        total = np.zeros(len(items))

        def work(span: slice) -> None:
            if cache:
                add_rows(cache.values, slots[known], weights[known], span.start, total[span])
            if not batches:
                return
            others = data[items[span]]
            room = np.empty((len(batches[0][0]), len(others)), dtype)
            for batch, batch_weights, batch_slots in batches:
                values = kernel.block(batch, others, room[: len(batch)])
                add_rows(values, np.arange(len(batch)), batch_weights, 0, total[span])
                if cache:
                    cache.store(batch_slots, span.start, values)

        team = self._team_for(len(items) * len(rows))
        _share_out(team, spans(slice(0, len(items)), _even_size(len(items), 2 * TILE, team.size)), work)
        return total

    def close(self) -> None:
        self._cache = self._team = None


def _even_size(count: int, most: int, threads: int) -> int:
    """A size of about `most` or less, in whole registers, that gives each thread as many parts."""
    parts = threads * math.ceil(count / (most * threads))
    return 32 * math.ceil(count / (32 * parts))


def _share_out(team: Team, parts: list[Any], work: Callable[[Any], object]) -> None:
    waiting = iter(parts)
    team.run(lambda _: [work(part) for part in waiting])


def _batches(rows: np.ndarray) -> Sequence[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // TILE)) if len(rows) else ()


class LinearProducts(Products):
    """A linear kernel needs no rows: their weighted sum is one vector of features."""

    def multiply(self, rows: np.ndarray, weights: np.ndarray, columns: Columns | None) -> np.ndarray:
        features = self._matrix.features
        if columns is not None and columns is not self._columns:
            self._columns = columns
            self._chosen = features if len(columns.items) == features.shape[0] else features[columns.items]
        return self._chosen @ (features[rows].T @ weights)


class ShardedProducts(Products):
    """Each worker of a cluster takes a share of the columns, with a cache of its own.

    Workers hold nothing that cannot be computed again, so a lost one costs only its cache.
    """

    def __init__(self, matrix: KernelMatrix, memory: float, executor: Executor, shared: Any) -> None:
        super().__init__(matrix, 0)
        self._start = lambda: executor.spawn(Products, [(shared, memory)] * executor.workers)
        self._group: WorkerGroup | None = None
        self._sent: Columns | None = None

    def multiply(self, rows: np.ndarray, weights: np.ndarray, columns: Columns | None) -> np.ndarray:
        assert columns is not None
        if len(rows) * len(columns.items) * (self._matrix.effort + _OVERHEAD) < _WORTH_SENDING:
            return super().multiply(rows, weights, columns)
        group = self._group = self._group or self._start()
        for losses in range(_MOST_LOSSES + 1):
            shares = [
                (rows, weights, None if columns is self._sent else Columns(share, columns.dtype))
                for share in np.array_split(columns.items, len(group))
            ]
            try:
                parts = group.call_each("multiply", shares)
                break
            except WorkerLostError:
                if losses == _MOST_LOSSES:
                    raise
                self._sent = None
                group.rebuild()
        self._sent = columns
        return np.concatenate(parts)

    def close(self) -> None:
        super().close()
        if self._group:
            self._group.close()
