"""Choosing the shard that owns each variable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.scheduler.partition_stream import Scopes, breadth_first, degrees_of, stream, window_of

PARTITIONERS = ("auto", "contiguous", "metis", "streaming")

_WORTH_A_LOOK = range(100_000, 20_000_000)  # factors: fewer exchange too little, and more take too long
_MOST_FOR_METIS = 5_000_000
_METIS_BYTES_PER_ENTRY = 100
_FEWEST_PER_METIS_PART = 8  # with fewer variables it prints complaints and leaves parts empty
_SAMPLE = 2000
_SMALL_CUT = 0.2
_MOST_MESH_DEGREE = 64


class Quality(NamedTuple):
    """`cut` is the share of edges between shards. `balance` is the busiest shard's work over the mean."""

    partitioner: str
    shards: int
    cut: float
    balance: float

    def __str__(self) -> str:
        cut = f"{self.cut:.1%} of edges cut, balance {self.balance:.2f}"
        return f"{self.shards:,} shards ({self.partitioner}): {cut}"


def balance_of(loads: Sequence[float] | NDArray[np.floating]) -> float:
    return float(np.max(loads) / np.mean(loads))


def partition(work: NDArray[np.float64], scopes: Scopes, parts: int, partitioner: str) -> NDArray[np.int32]:
    """An owner for each variable, so that all parts get about the same `work`.

    `scopes` holds arrays of factors' variables. They may be loaded as they are asked for.
    """
    if partitioner == "auto":
        partitioner = choose(work, scopes, parts)
    if partitioner == "contiguous" or parts == 1 or len(work) == 0:
        return contiguous(work, parts, 0.0, work.sum())
    if partitioner == "metis" and len(work) >= _FEWEST_PER_METIS_PART * parts:
        return _metis(work, scopes, parts)
    return stream(work, scopes, parts)


def contiguous(work: NDArray[np.float64], parts: int, before: float, total: float) -> NDArray[np.int32]:
    """Owners for a range of the variables, when those `before` it have that much of the `total` work."""
    middles = before + work.cumsum() - work / 2
    return np.minimum(middles * (parts / max(total, 1)), parts - 1).astype(np.int32)


def needs_edges(partitioner: str, factors: int, parts: int) -> bool:
    """Whether the answer could be other than contiguous ranges."""
    return parts > 1 and (factors in _WORTH_A_LOOK if partitioner == "auto" else partitioner != "contiguous")


def choose(work: NDArray[np.float64], scopes: Scopes, parts: int) -> str:
    """Contiguous ranges, unless the graph is a mesh whose numbering hides that.

    Only then does a better cut remove nearly all traffic, which repays the partitioner within one run.
    """
    factors = sum(map(len, scopes))
    if not needs_edges("auto", factors, parts):
        return "contiguous"
    owners = contiguous(work, parts, 0.0, work.sum())
    random = np.random.default_rng(0)
    samples = [owners[rows[random.integers(0, len(rows), _SAMPLE)]] for rows in scopes if len(rows)]
    cuts = [np.mean(sample.min(axis=1) < sample.max(axis=1)) for sample in samples]
    if np.average(cuts, weights=[len(rows) for rows in scopes if len(rows)]) <= _SMALL_CUT:
        return "contiguous"
    if not _is_mesh(scopes, len(work)):
        return "contiguous"
    return "metis" if factors <= _MOST_FOR_METIS else "streaming"


def _is_mesh(scopes: Scopes, count: int) -> bool:
    """Whether few edges leave a ball around a variable."""
    degrees = degrees_of(scopes, count)
    if degrees.max() > _MOST_MESH_DEGREE:
        return False
    window = window_of(scopes, degrees, 0, count)
    ball = breadth_first(window, int(degrees.argmax()), min(_SAMPLE, count // 4))
    around = np.concatenate([window.neighbours[window.starts[row] : window.starts[row + 1]] for row in ball])
    return bool(np.isin(around, ball, invert=True).mean() <= _SMALL_CUT)


def _metis(work: NDArray[np.float64], scopes: Scopes, parts: int) -> NDArray[np.int32]:
    import pymetis

    degrees = degrees_of(scopes, len(work))
    advice = 'Use the partitioner "streaming".'
    require_memory(_METIS_BYTES_PER_ENTRY * int(degrees.sum()), "Partitioning with METIS", advice)
    neighbours = window_of(scopes, degrees, 0, len(work)).neighbours
    # METIS takes each pair once, so factors over the same variables become one heavier edge.
    pairs, counts = np.unique(np.arange(len(work)).repeat(degrees) << 32 | neighbours, return_counts=True)
    starts = np.searchsorted(pairs, np.arange(len(work) + 1) << 32)
    graph = pymetis.CSRAdjacency(starts, pairs & 0xFFFFFFFF)
    weights = np.ceil(work).astype(np.int64)
    found = pymetis.part_graph(parts, graph, vweights=weights, eweights=counts, recursive=False)
    return np.asarray(found.vertex_part, np.int32)
