"""Kernels on undirected graphs with labelled nodes. Labels and weights of edges play no part."""

from itertools import pairwise
from typing import Any

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.native import compiled
from beliefmesh.kernels.counting import Counting, mix, tally
from beliefmesh.kernels.graph_batch import GraphBatch, batch_of
from beliefmesh.kernels.sparse_rows import SparseRows

_PATHS_AT_A_TIME = 1 << 20


class WeisfeilerLehman(Counting):
    """The inner product of label counts, summed over the given labels and `iterations` refinements of them.

    `label` names the node attribute of NetworkX graphs. With None, all nodes start alike.
    """

    iterations: int = 5
    normalize: bool = False
    label: str | None = "label"
    reads = "graphs"

    def _check(self) -> None:
        self._check_integer("iterations", least=0)

    def _count(self, X: Any) -> SparseRows:
        graphs, rounds = batch_of(X, self.label), int(self.iterations) + 1
        require_memory(32 * rounds * len(graphs.labels), f"Refining labels {self.iterations:,} times")
        return tally(graphs.first_node * rounds, _refined_labels(graphs, rounds).ravel())


class ShortestPath(Counting):
    """The inner product of the counts of (label, label, distance) over ordered pairs of connected nodes."""

    normalize: bool = False
    label: str | None = "label"
    reads = "graphs"

    def _count(self, X: Any) -> SparseRows:
        graphs = batch_of(X, self.label)
        sizes = np.diff(graphs.first_node)
        reach = np.append(0, np.cumsum(np.repeat(sizes, sizes)))  # most paths from the nodes before each
        cuts = np.searchsorted(reach, np.arange(0, reach[-1] + 1, _PATHS_AT_A_TIME))
        parts, counts = [], np.zeros(len(sizes), np.int64)
        for first, last in pairwise([*cuts, len(graphs.labels)]):
            ends, keys = _paths(graphs, first, last, reach[last] - reach[first])
            parts.append(tally(ends[np.clip(graphs.first_node, first, last) - first], keys))
            counts += parts[-1].ends - parts[-1].starts
        keys, amounts = np.concatenate([p.keys for p in parts]), np.concatenate([p.values for p in parts])
        return tally(np.append(0, np.cumsum(counts)), keys, amounts)


@compiled()
def _refined_labels(graphs: GraphBatch, rounds: int) -> np.ndarray:
    """A node's next label hashes its own with the sum of its neighbours', which ignores their order."""
    _, labels, first_neighbour, neighbours = graphs
    keys = np.empty((len(labels), rounds), np.int64)
    for node, label in enumerate(labels):
        keys[node, 0] = mix(np.int64(0), label)
    for step in range(1, rounds):
        for node in range(len(labels)):
            around = np.uint64(0)
            for neighbour in neighbours[first_neighbour[node] : first_neighbour[node + 1]]:
                around += np.uint64(keys[neighbour, step - 1])
            keys[node, step] = mix(mix(keys[node, step - 1], step), np.int64(around))
    return keys


@compiled()
def _paths(graphs: GraphBatch, first: int, last: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Breadth-first search from each of these nodes: where its keys end, and the keys."""
    _, labels, first_neighbour, neighbours = graphs
    ends, keys, count = np.zeros(last - first + 1, np.int64), np.empty(most, np.int64), 0
    queue, distance = np.empty(len(labels), np.int64), np.zeros(len(labels), np.int64)  # plus 1; 0 is unseen
    for source in range(first, last):
        queue[0], distance[source], head, tail = source, 1, 0, 1
        origin = mix(np.int64(1), labels[source])
        while head < tail:
            node, head = queue[head], head + 1
            for neighbour in neighbours[first_neighbour[node] : first_neighbour[node + 1]]:
                if not distance[neighbour]:
                    distance[neighbour], queue[tail] = distance[node] + 1, neighbour
                    keys[count] = mix(mix(origin, labels[neighbour]), distance[node])
                    tail, count = tail + 1, count + 1
        for node in queue[:tail]:
            distance[node] = 0
        ends[source - first + 1] = count
    return ends, keys[:count]
