"""Graph data sets in the TU Dortmund format: a folder of NAME_A.txt, NAME_graph_indicator.txt and so on."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.data_record import DataLayout, Dataset, object_array, whole_if_possible
from beliefmesh.formats.table import Table, read_table
from beliefmesh.formats.text import PathLike
from beliefmesh.kernels.labelled_graph import LabelledGraph

_INDICATOR = "_graph_indicator.txt"


def read(folder: PathLike) -> Dataset:
    """Without a file of node labels, every node has the label 0. Edge labels and attributes are not read."""
    found = sorted([*Path(folder).glob(f"*{_INDICATOR}"), *Path(folder).glob(f"*{_INDICATOR}.gz")])
    if len(found) != 1:
        raise FormatError(folder, f"A folder of TU graphs holds one file NAME{_INDICATOR}, not {len(found)}.")
    stem = str(found[0]).removesuffix(".gz").removesuffix(_INDICATOR)
    indicator = read_table(found[0], header=False)
    graph_of_node = _numbered(indicator, 0, "graph", len(indicator) + 1_000_000)
    node_labels = _column(stem, ["node_labels"], len(graph_of_node), "nodes")
    count = int(graph_of_node.max()) + 1
    target = _column(stem, ["graph_labels", "graph_attributes"], count, "graphs")
    edges = _edges(stem, graph_of_node)
    nodes, node_ends = _grouped(graph_of_node, count)
    rank = np.empty_like(nodes)
    rank[nodes] = np.arange(len(nodes)) - np.append(0, node_ends)[graph_of_node[nodes]]
    order, edge_ends = _grouped(graph_of_node[edges[:, 0]], count)
    labels = np.zeros(len(nodes), np.int64) if node_labels is None else node_labels[nodes]
    graphs = map(
        LabelledGraph, np.split(labels, node_ends), np.split(rank[edges[order]], edge_ends), strict=True
    )
    return Dataset(object_array(list(graphs)), target, DataLayout("graphs"))


def _grouped(graph_of_item: NDArray[np.int64], count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The items in order of their graphs, and where each graph but the last ends."""
    return np.argsort(graph_of_item, kind="stable"), np.bincount(graph_of_item, minlength=count).cumsum()[:-1]


def _existing(stem: str, part: str) -> Path | None:
    return next(filter(Path.exists, (Path(f"{stem}_{part}.txt"), Path(f"{stem}_{part}.txt.gz"))), None)


def _numbered(table: Table, column: int, what: str, most: int) -> NDArray[np.int64]:
    """A column that counts from 1, as indices from 0."""
    values = table.numbers(column)
    wrong = (values < 1) | (values > most) | (values != np.floor(values))
    if wrong.any():
        row = int(wrong.argmax())
        raise table.error(row, column, f"Expected a {what} from 1 to {most:,}, but found {values[row]:.15g}.")
    return values.astype(np.int64) - 1


def _column(stem: str, parts: list[str], count: int, what: str) -> NDArray[np.number] | None:
    path = next(filter(None, (_existing(stem, part) for part in parts)), None)
    if path is None:
        return None
    table = read_table(path, header=False)
    if len(table) != count:
        raise FormatError(path, f"There are {len(table):,} rows here for {count:,} {what}.")
    return whole_if_possible(table.numbers(0))


def _edges(stem: str, graph_of_node: NDArray[np.int64]) -> NDArray[np.int64]:
    path = _existing(stem, "A") or Path(f"{stem}_A.txt")
    table = read_table(path, header=False)
    edges = np.column_stack([_numbered(table, column, "node", len(graph_of_node)) for column in (0, 1)])
    crossing = graph_of_node[edges[:, 0]] != graph_of_node[edges[:, 1]]
    if crossing.any():
        raise table.error(int(crossing.argmax()), None, "This edge joins nodes of two different graphs.")
    return edges
