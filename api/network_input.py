"""The forms in which `propagate` takes a network and its labels: files, arrays, matrices and graphs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.network_build import build_graph
from beliefmesh.formats.network_edges import (
    AUTO,
    Edges,
    EdgeSource,
    Wanted,
    file_sources,
    first_bad_weight,
    read_edges,
)
from beliefmesh.formats.network_graph import BlockGraph, is_stored_graph, open_graph
from beliefmesh.formats.network_labels import NODE_NAMES, TableSource, class_values, table_sources
from beliefmesh.formats.network_location import Location, is_path
from beliefmesh.formats.network_store import Workshop
from beliefmesh.formats.table import Table

_STORED_BYTES_PER_EDGE = 4
_MOST_TYPED_NODES = 100_000  # a program wrote any larger network, and its ids mean what they say


class EdgeInput(NamedTuple):
    """Either `sources` or a `stored` graph. `size` is the bytes in its files.

    A matrix or a graph object lists its `added` nodes as self-loops, so that those in no edge are kept.
    A graph object's `nodes` have the numbers in `order`. Ids that are `maybe_typed` may have slips in them.
    """

    sources: Sequence[EdgeSource] = ()
    stored: BlockGraph | None = None
    location: Location | None = None
    size: int = 0
    added: int = 0
    nodes: NDArray[np.object_] | None = None
    order: NDArray[np.int32] | None = None
    maybe_typed: bool = False

    def graph(self, workshop: Workshop) -> BlockGraph:
        if self.stored:
            return self.stored
        graph = build_graph(self.sources, *workshop)
        if self.maybe_typed and graph.summary.id_kind == ids.TEXT and graph.nodes <= _MOST_TYPED_NODES:
            names = (name for block in graph.blocks for name in graph.columns["ids"][block].to_pylist())
            if twins := ids.lookalikes(names):
                warnings.warn(f"{twins} look alike, but are taken as two nodes.", stacklevel=5)
        loops = graph.summary.self_loops - self.added
        return replace(graph, summary=graph.summary._replace(self_loops=loops))


class KnownInput(NamedTuple):
    """`value_for_name` leads back from a class's text to the caller's own object."""

    sources: Sequence[TableSource]
    location: Location | None = None
    value_for_name: Mapping[str, Any] | None = None

    def class_values(self, names: list[str]) -> list[Any]:
        if self.value_for_name is None:
            return class_values(names)
        return [self.value_for_name.get(name, name) for name in names]


def edge_input(edges: Any, wanted: Wanted, filesystem: Any, labels: Location | None) -> EdgeInput:
    if wanted.ends is not None and (isinstance(wanted.ends, str) or len(wanted.ends) != 2):
        raise InputError(f"columns names the two ends of an edge, not {wanted.ends!r}.")
    if is_path(edges):
        location = Location.of(edges, filesystem)
        if location.is_folder() and is_stored_graph(location):
            if wanted != Wanted():
                raise InputError(
                    f"{location} is a stored graph, whose columns, ids and weights are already chosen."
                )
            graph = open_graph(location)
            return EdgeInput(stored=graph, location=location, size=_STORED_BYTES_PER_EDGE * graph.edges)
        files = [(file, size) for file, size in location.parts() if file != labels or file == location]
        sources, size = file_sources(files, wanted), sum(size for _, size in files)
        return EdgeInput(sources, location=location, size=size, maybe_typed=not wanted.text_ids)
    if hasattr(edges, "tocoo"):
        return _from_matrix(edges, wanted)
    if hasattr(edges, "adjacency"):
        return _from_networkx(edges, wanted)
    return EdgeInput([partial(read_edges, [_table_of("edges", edges)], wanted)])


def _from_matrix(matrix: Any, wanted: Wanted) -> EdgeInput:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not {matrix.shape}.")
    entries = matrix.tocoo()
    kept = entries.data != 0
    first, second, values = entries.row[kept], entries.col[kept], entries.data[kept]
    edges = _weighed(np.arange(matrix.shape[0]), (first, second), None if wanted.weight is None else values)
    return EdgeInput([lambda: edges], added=matrix.shape[0])


def _from_networkx(graph: Any, wanted: Wanted) -> EdgeInput:
    nodes = np.fromiter(graph, object, len(graph))
    names = ids.read_ids(_table("nodes", {"node": _column(nodes)}), 0)
    different, order = ids.distinct(names)
    if len(different) < len(nodes):
        twin = nodes[(np.bincount(order)[order] > 1).argmax()]
        raise InputError(f"Two nodes of the graph are both written {twin}. Rename one.")
    index_for_node = {node: index for index, node in enumerate(graph)}
    rows = list(graph.edges(data="weight" if wanted.weight in (AUTO, None) else wanted.weight, default=1))
    first, second = (np.fromiter((index_for_node[row[end]] for row in rows), np.int64) for end in (0, 1))
    edges = _weighed(names, (first, second), None if wanted.weight is None else [row[2] for row in rows])
    return EdgeInput([lambda: edges], added=len(nodes), nodes=nodes, order=order)


def _weighed(nodes: ids.Ids, ends: tuple[NDArray[Any], NDArray[Any]], values: Any) -> list[Edges]:
    """The edges between these positions among the nodes, and a loop at every node."""
    first, second = (ids.take(nodes, positions) for positions in ends)
    try:
        weights = np.asarray(1 if values is None else values, np.float64)
    except TypeError, ValueError:
        raise InputError("The weights of edges must be numbers.") from None
    if (weights == 1).all():
        return [Edges(first, second), Edges(nodes, nodes)]
    if problem := first_bad_weight(weights):
        pair = [ids.item(column, problem[0]) for column in (first, second)]
        raise InputError(f"The edge from {pair[0]!r} to {pair[1]!r}: {problem[1]}")
    return [Edges(first, second, weights), Edges(nodes, nodes, np.zeros(len(nodes)))]


def known_input(known: Any, priors: bool, filesystem: Any) -> KnownInput:
    """A mapping, a table, or an array with an item for each node from 0."""
    what = "priors" if priors else "labels"
    if is_path(known):
        location = Location.of(known, filesystem)
        return KnownInput(table_sources(location.parts()), location)
    value_for_name = None
    if hasattr(known, "columns"):
        table = _table_of(what, known.reset_index(names="node") if _is_by_node(known, priors) else known)
    elif priors:
        nodes, values = _keys_and_values(known, what, dimensions=2)
        table = _table(what, {"node": nodes, **{f"p_{i}": _column(row) for i, row in enumerate(values.T)}})
    else:
        nodes, values = _keys_and_values(known, what, dimensions=1)
        if values.dtype == object:
            by_place = not _is_mapping(known)  # a mapping leaves the unknown out, so there -1 is a class
            given = [None if _is_missing(value) or (by_place and value == -1) else value for value in values]
            value_for_name = {str(value).strip(): value for value in given if value is not None}
            labels = pa.array([None if value is None else str(value) for value in given], pa.string())
        else:
            labels = pa.array(values, mask=values == -1 if values.dtype.kind in "if" else None)
        table = _table(what, {"node": nodes, "label": labels})
    return KnownInput([lambda: [table]], value_for_name=value_for_name)


def _is_by_node(frame: Any, priors: bool) -> bool:
    """Whether a data frame has its nodes in its index, and not in a column."""
    if not hasattr(frame, "reset_index") or not len(frame.columns) or set(frame.columns) & set(NODE_NAMES):
        return False
    all_fractions = priors and all(dtype.kind == "f" for dtype in frame.dtypes)
    return len(frame.columns) == 1 or frame.index.name is not None or all_fractions


def _is_mapping(known: Any) -> bool:
    """A pandas series with the default index is an array."""
    index = getattr(known, "index", None)
    return hasattr(known, "items") and (getattr(index, "start", None), getattr(index, "step", None)) != (0, 1)


def _is_missing(value: Any) -> bool:
    """None, NaN, or the NA of pandas, which is neither equal nor unequal to itself."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _keys_and_values(known: Any, what: str, dimensions: int) -> tuple[pa.Array, NDArray[Any]]:
    try:
        if _is_mapping(known):
            pairs = list(known.items())
            nodes, given = _column([node for node, _ in pairs]), [value for _, value in pairs]
            values = np.array(given, float) if dimensions == 2 else np.fromiter(given, object, len(given))
        else:
            values = np.asarray(
                known, float if dimensions == 2 else None if hasattr(known, "dtype") else object
            )
            nodes = _column(np.arange(len(values)))
        if values.ndim == dimensions:
            return nodes, values
    except TypeError, ValueError:
        pass
    each = "a class" if dimensions == 1 else "a row of probabilities"
    raise InputError(
        f"{what} must be a file, a mapping from node to {each}, or an array with {each} per node."
    )


def _table_of(what: str, rows: Any) -> Table:
    if isinstance(rows, pa.Table):
        return _table(what, dict(zip(rows.column_names, rows.columns, strict=True)))
    if hasattr(rows, "columns"):
        named = not all(isinstance(name, Integral) for name in rows.columns)
        return _table(what, {str(name): _column(rows[name].to_numpy()) for name in rows.columns}, named)
    try:
        columns = list(rows.T if isinstance(rows, np.ndarray) and rows.ndim == 2 else zip(*rows, strict=True))
    except TypeError, ValueError:
        columns = [()]
    if len(columns) not in (0, 2, 3):
        raise InputError(
            "The network must be a path, a SciPy sparse matrix, a NetworkX graph, a data frame, or rows of "
            "two nodes and perhaps a weight."
        )
    return _table(what, {str(place): _column(cells) for place, cells in enumerate(columns, 1)}, named=False)


def _column(cells: Any) -> pa.Array:
    """Numbers as they are, and anything else as text."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        return ids.to_arrow(cells.astype(float if cells.dtype.kind == "f" else cells.dtype.name, copy=False))
    if all(isinstance(cell, int | np.integer) and -(2**63) <= cell < 2**63 for cell in cells):
        return ids.to_arrow(np.array(cells, np.int64))
    return pa.array([None if _is_missing(cell) else str(cell) for cell in cells], pa.string())


def _table(what: str, columns: Mapping[str, Any], named: bool = True) -> Table:
    chunked = [
        pa.chunked_array([column]) if isinstance(column, pa.Array) else column for column in columns.values()
    ]
    return Table(what, tuple(columns), named, chunked, [range(1, len(chunked[0]) + 1 if chunked else 1)])
