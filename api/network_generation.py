"""Writing a synthetic network: as a stored graph or an edge list, with the classes of some nodes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.formats.network_build import build_graph
from beliefmesh.formats.network_edges import Edges
from beliefmesh.formats.network_graph import check_graph_folder, is_stored_graph, save_graph
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_tables import check_target, is_folder_name, write_batches
from beliefmesh.formats.table_writer import Columns
from beliefmesh.models.network.generators import Integers, SyntheticNetwork, sparse_ids
from beliefmesh.network_folders import shared_workshop
from beliefmesh.network_placement import place
from beliefmesh.scheduler.bp.method import LoopyBP

_NODES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Generation:
    network: SyntheticNetwork
    sparse: bool

    @staticmethod
    def targets(output: str, labels: str | None, parts: bool) -> tuple[Location, Location | None, bool]:
        """Where the edges and the labels go, checked, and whether the former is a stored graph."""
        target = Location.of(output)
        is_file = not is_folder_name(target)
        if parts and (is_file or is_stored_graph(target)):
            raise InputError(f"--parts needs a folder without an extension or a stored graph, not {output}.")
        check_target(target, folder=not is_file)
        if stored := not (is_file or parts):
            check_graph_folder(target)
        labels_target = None if labels is None else Location.of(labels)
        if labels_target:
            check_target(labels_target, [target], folder=is_folder_name(labels_target))
        return target, labels_target, stored

    def store(
        self,
        target: Location,
        executor: Executor,
        shards: int | None,
        partitioner: str | None,
        scratch: str | None,
    ) -> str:
        options = LoopyBP(shards=shards, partitioner=partitioner or "auto")
        shards = options.shards or (executor.workers if executor.distributed else 1)
        if partitioner and shards == 1:
            raise InputError("--partitioner needs --shards, the number of parts to cut the graph into.")
        sources = [partial(self._edges, index) for index in range(self.network.batches)]
        with shared_workshop(executor, Location.of(scratch) if scratch else target.parent) as workshop:
            graph = build_graph(sources, *workshop)
            report = f"{graph.nodes:,} nodes and {graph.edges:,} edges"
            if shards > 1:
                placement = place(graph, shards, options.partitioner, workshop)
                graph = placement.graph
                report += f" in {shards:,} shards ({graph.partitioner}, balance {placement.balance:.2f})"
            save_graph(graph, target, executor)
        return report

    def write_edges(self, target: Location, executor: Executor) -> str:
        write_batches(target, self._edge_columns, range(self.network.batches), executor)
        return f"{self.network.nodes:,} nodes and {self.network.rows:,} rows of edges"

    def write_labels(self, target: Location, share: float, executor: Executor) -> None:
        starts = range(0, self.network.nodes, _NODES_AT_ONCE)
        write_batches(target, partial(self._label_columns, share), starts, executor)

    def _ids(self, nodes: Integers) -> Integers:
        return sparse_ids(nodes) if self.sparse else nodes

    def _edges(self, index: int) -> list[Edges]:
        first, second = self.network.batch(index)
        return [Edges(self._ids(first), self._ids(second))]

    def _edge_columns(self, index: int) -> Columns:
        (edges,) = self._edges(index)
        return {"source": edges.first, "target": edges.second}

    def _label_columns(self, share: float, start: int) -> Columns:
        nodes = self.network.known(share, start, start + _NODES_AT_ONCE)
        return {"node": self._ids(nodes), "label": self.network.classes_of(nodes).astype(np.int64)}
