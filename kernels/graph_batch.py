"""Many labelled graphs as one set of flat arrays."""

from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.counting import text_key
from beliefmesh.kernels.items import as_items
from beliefmesh.kernels.labelled_graph import LabelledGraph


class GraphBatch(NamedTuple):
    """Graph g has the nodes first_node[g] to first_node[g + 1], numbered across all graphs."""

    first_node: np.ndarray
    labels: np.ndarray
    first_neighbour: np.ndarray
    neighbours: np.ndarray


def batch_of(X: Any, label: str | None) -> GraphBatch:
    """From NetworkX graphs, whose nodes have the attribute `label`, or from `LabelledGraph`s."""
    graphs = [_as_record(item, row, label) for row, item in enumerate(as_items(X, "graphs"))]
    key_for = cache(_label_key)
    keys = [
        g.labels if g.labels.dtype.kind in "biu" else list(map(key_for, g.labels.tolist())) for g in graphs
    ]
    labels = np.concatenate([np.empty(0, np.int64), *keys], dtype=np.int64, casting="unsafe")
    sizes = np.array([len(graph.labels) for graph in graphs], np.int64)
    first_node = np.append(0, np.cumsum(sizes))
    edges = np.concatenate([np.empty((0, 2)), *(g.edges for g in graphs)], dtype=np.int64, casting="unsafe")
    owner = np.repeat(np.arange(len(graphs)), np.array([len(graph.edges) for graph in graphs], np.int64))
    if (outside := (edges < 0) | (edges >= sizes[owner, None])).any():
        at = outside.argmax() // 2
        raise InputError(
            f"Graph {owner[at]} has the edge {edges[at].tolist()}, but {sizes[owner[at]]} nodes."
        )
    one, other = (edges + first_node[owner, None]).T
    links = np.sort(np.concatenate([one << 32 | other, other << 32 | one]))
    links = links[np.diff(links, prepend=-1) > 0]
    first_neighbour = np.append(0, np.cumsum(np.bincount(links >> 32, minlength=len(labels))))
    return GraphBatch(first_node, labels * (label is not None), first_neighbour, links & 0xFFFFFFFF)


def _label_key(label: Any) -> int:
    """Equal labels get equal keys, whatever their type: 1, 1.0 and np.int8(1) are one label."""
    if isinstance(label, Real) and abs(float(label)) < 2**63 and float(label).is_integer():
        return int(label)  # type: ignore[call-overload]
    return text_key(str(label))


def _as_record(graph: Any, row: int, label: str | None) -> LabelledGraph:
    if hasattr(graph, "adjacency"):
        return _from_networkx(graph, row, label)
    if not isinstance(graph, LabelledGraph):
        raise InputError(
            f"Row {row} must be a NetworkX graph or a LabelledGraph, not {type(graph).__name__}."
        )
    labels, edges = np.asarray(graph.labels), np.asarray(graph.edges)
    if labels.ndim != 1 or (edges.size and (edges.shape[1:] != (2,) or edges.dtype.kind not in "iu")):
        raise InputError(f"Graph {row} needs one label for each node, and edges as pairs of node numbers.")
    return LabelledGraph(labels, edges.reshape(-1, 2))


def _from_networkx(graph: Any, row: int, label: str | None) -> LabelledGraph:
    if graph.is_directed():
        raise InputError(f"Graph {row} is directed, and graph kernels are not: pass graph.to_undirected().")
    attributes = dict(graph.nodes(data=True))
    labels = np.zeros(len(attributes), np.int64)
    if label is not None and any(attributes.values()):
        for node, own in attributes.items():
            if label not in own:
                raise InputError(
                    f"Node {node!r} of graph {row} has no attribute {label!r}, only {list(own)}. "
                    "Name one with label=..., or pass label=None to compare structure alone."
                )
        labels = np.fromiter((own[label] for own in attributes.values()), object)
    number = {node: index for index, node in enumerate(attributes)}
    adjacent = dict(graph.adjacency())
    ends = [number[other] for node in attributes for other in adjacent[node]]
    starts = np.repeat(np.arange(len(number)), np.array([len(adjacent[node]) for node in attributes], int))
    return LabelledGraph(labels, np.array([starts, ends], np.int64).T)
