"""Which shard owns each node of a network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.formats.network_graph import BlockGraph, columns_from, put_checked
from beliefmesh.formats.network_store import Store, Workshop, run_stage
from beliefmesh.scheduler import partition


class Placement(NamedTuple):
    """`graph` has the column "owners". `owned` and `anchored` count nodes and edges by block and shard."""

    graph: BlockGraph
    owned: NDArray[np.int64]
    anchored: NDArray[np.int64]

    @property
    def balance(self) -> float:
        return partition.balance_of((self.owned + self.anchored).sum(axis=0))


def place(graph: BlockGraph, shards: int, partitioner: str, workshop: Workshop) -> Placement:
    """A stored partition is used if its parts can be shared out evenly. An edge goes with its anchor."""
    store, executor = workshop
    stored = shards > 1 and graph.shards % shards == 0 and partitioner in ("auto", graph.partitioner)
    if not stored:
        graph = replace(graph, partitioner="contiguous")
        if partition.needs_edges(partitioner, graph.edges, shards):
            (graph,) = run_stage("Partitioning", executor, _partition, [graph], 1, shards, partitioner, store)
    found = run_stage("Placing nodes", executor, _own, graph.blocks, len(graph.blocks), graph, shards, store)
    checksums, owned, anchored = zip(*found, strict=True)
    columns = {**graph.columns, **columns_from(store, "owners", checksums)}
    return Placement(replace(graph, columns=columns, shards=shards), np.array(owned), np.array(anchored))


class _Scopes(Sequence[NDArray[np.int32]]):
    """Each block's edges, read when they are asked for."""

    def __init__(self, graph: BlockGraph) -> None:
        self._graph = graph

    def __len__(self) -> int:
        return len(self._graph.blocks)

    def __getitem__(self, index: Any) -> Any:
        block = self._graph.blocks[index]
        return np.stack([self._graph.anchors(block), self._graph.columns["neighbours"][block]], axis=1)


def _partition(graph: BlockGraph, shards: int, partitioner: str, store: Store) -> BlockGraph:
    work = 1.0 + np.concatenate([graph.columns["counts"][block] for block in graph.blocks])
    scopes = _Scopes(graph) if partitioner == "streaming" else list(_Scopes(graph))
    if partitioner == "auto" and (partitioner := partition.choose(work, scopes, shards)) == "contiguous":
        return graph
    owners = np.split(partition.partition(work, scopes, shards, partitioner), graph.starts[1:-1])
    checksums = [put_checked(store, f"parts-{block}", owners=own) for block, own in enumerate(owners)]
    columns = {**graph.columns, **columns_from(store, "parts", checksums)}
    return replace(graph, columns=columns, partitioner=partitioner, shards=shards)


def _own(block: int, graph: BlockGraph, shards: int, store: Store) -> tuple[dict[str, int], Any, Any]:
    counts = graph.columns["counts"][block]
    if graph.partitioner == "contiguous":
        before = graph.starts[block] + sum(graph.summary.edge_counts[:block])
        owners = partition.contiguous(1.0 + counts, shards, before, graph.nodes + graph.edges)
    else:
        owners = graph.columns["owners"][block] // np.int32(graph.shards // shards)
    owned, anchored = (np.bincount(owners, own, shards).astype(np.int64) for own in (None, counts))
    return put_checked(store, f"owners-{block}", owners=owners), owned, anchored
