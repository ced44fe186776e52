"""What one `sync` iteration costs, from what a mean shard has to do in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.execution import Executor
from beliefmesh.models.scaling.experiment import Measurement, count_edges, ising_on, measure, synthetic_model
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.bp.discrete import whole_part
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.bp.split import packed

_EXCHANGES = 2  # in an iteration
_VALUE_BYTES = 8
_FEW_SHARDS = 16  # a sample graph cut this coarsely still has an inside
_MESH_GROWTH = 0.75  # a border that grows more slowly than this power of the edges is a mesh's


class Load(NamedTuple):
    """One iteration: a mean shard's updates, frames and bytes, and how many shards the scheduler calls."""

    updates: float
    frames: float
    bytes: float
    shards: float

    @classmethod
    def of(cls, run: Measurement) -> Self:
        turns = run.iterations * run.shards
        return cls(run.updates / turns, run.frames / turns, run.bytes / turns, run.shards)


@dataclass(frozen=True)
class CostModel:
    """`prices` are the seconds for each unit of a `Load`, and then for the iteration itself."""

    prices: NDArray[np.float64]

    @classmethod
    def calibrate(cls, kind: str, nodes: int, executors: Sequence[Executor]) -> Self:
        """Fit the prices to short runs on graphs of its own, which vary one part of the load at a time."""
        from scipy.optimize import nnls

        apart = ising_on(np.arange(64, dtype=np.int32).reshape(-1, 2), 64)
        graphs = [apart, synthetic_model("grid", 64), synthetic_model(kind, max(64, nodes * 2 // 3), seed=1)]
        graphs.append(
            synthetic_model("grid" if kind == "planted" else "planted", max(64, nodes // 4), seed=1)
        )
        method = LoopyBP("sync", tol=0, max_iter=30, partitioner="contiguous")
        runs = [measure(graph, method, executor) for executor in executors for graph in graphs]
        # Each row is divided by its own time, so that it is the relative errors that are small.
        rows = np.array([np.array([*Load.of(run), 1]) * run.iterations / run.seconds for run in runs])
        scales = np.maximum(rows.max(axis=0), 1e-300)
        return cls(nnls(rows / scales, np.ones(len(rows)))[0] / scales)

    def seconds(self, load: Load, latency: float = 0.0, bandwidth: float = math.inf) -> float:
        """For one iteration. `bandwidth` is each worker's, in bytes a second."""
        network = _EXCHANGES * latency + load.bytes / bandwidth if load.frames else 0.0
        return float(self.prices @ [*load, 1]) + network


class Traffic:
    """Counts the frames and bytes of a kind of network on any number of shards, at any size.

    They are counted on a sample graph, and grown at the rate seen between a quarter of it and all of it.
    """

    def __init__(self, kind: str, nodes: int, partitioner: str) -> None:
        self._sample, self._partitioner = synthetic_model(kind, nodes), partitioner
        quarter = synthetic_model(kind, nodes // 4)
        ratio = self._count(self._sample, _FEW_SHARDS)[1] / self._count(quarter, _FEW_SHARDS)[1]
        self.growth = min(1.0, math.log(ratio, count_edges(self._sample) / count_edges(quarter)))

    def load(self, edges: float, shards: int) -> Load:
        # A mesh's shard has the same few neighbours however many shards there are.
        is_mesh = self.growth < _MESH_GROWTH
        frames, size = self._count(self._sample, min(shards, _FEW_SHARDS) if is_mesh else shards)
        scale = edges / count_edges(self._sample)
        if not is_mesh and scale > 1:  # a sample may be too small for every pair of shards to meet
            frames = _EXCHANGES * (shards - 1)
        return Load(edges / shards, frames, size * scale**self.growth, shards)

    def _count(self, graph: FrozenGraph, shards: int) -> tuple[float, float]:
        whole = whole_part(graph, Evidence())
        placement = packed(whole, shards, self._partitioner)
        copies = [
            group.scopes.astype(np.int64) * shards + placement.homes[key][:, None]
            for key, group in whole.groups.items()
        ]
        variables, holders = np.divmod(np.unique(np.concatenate([c.ravel() for c in copies])), shards)
        owners = placement.owners[variables]
        pairs = (holders * shards + owners)[holders != owners]
        return _EXCHANGES * len(np.unique(pairs)) / shards, _EXCHANGES * _VALUE_BYTES * len(pairs) / shards
