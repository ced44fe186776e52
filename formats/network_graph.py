"""A network in blocks of nodes, and the versioned folder that stores one. docs/networks.md has the layout."""

import json
import secrets
import zlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.formats.network_ids import cuts_of
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import Array, FolderStore, Store, checksum
from beliefmesh.formats.text import reading

FORMAT, VERSION = "beliefmesh graph", 1
_MANIFEST = "graph.json"
_DATA_PREFIX = "arrays-"


class Summary(NamedTuple):
    """What is known of a graph without reading it. `heaviest` is the largest weight, or None without any.

    Block b holds the next `node_counts[b]` nodes in order of id. Each but the first starts at a splitter.
    """

    id_kind: str
    splitters: list[int | str]
    node_counts: list[int]
    edge_counts: list[int]
    heaviest: float | None
    repeats: int
    self_loops: int


@dataclass(frozen=True)
class Column:
    """One array for each block, checked against its CRC-32 whenever it is read."""

    store: Store
    task: str
    name: str
    checksums: list[int]

    def __getitem__(self, block: int) -> Array:
        try:
            array = self.store.get(f"{self.task}-{block}", self.name)
            if checksum(array) == self.checksums[block]:
                return array
        except pa.ArrowException:
            pass
        place = getattr(self.store, "folder", "memory")
        raise FormatError(place, f"The {self.name} of block {block} are damaged: their checksum is wrong.")


def put_checked(store: Store, task: str, **arrays: Array | None) -> dict[str, int]:
    """Store one block of some columns, and return their checksums."""
    store.put(task, **arrays)
    return {name: checksum(array) for name, array in arrays.items() if array is not None}


def columns_from(store: Store, task: str, checksums: Sequence[dict[str, int]]) -> dict[str, Column]:
    return {name: Column(store, task, name, [block[name] for block in checksums]) for name in checksums[0]}


@dataclass(frozen=True)
class BlockGraph:
    """Nodes are numbered in order of id. Each edge is listed once, under its end of lower degree: its anchor.

    The columns "ids", "degrees" and "counts" (of anchored edges) have an item for each node, and "neighbours"
    and "weights" one for each edge. "owners", if present, is a partition into `shards` by `partitioner`.
    """

    summary: Summary
    columns: Mapping[str, Column] = field(repr=False)
    partitioner: str | None = None
    shards: int = 1

    @property
    def blocks(self) -> range:
        return range(len(self.summary.node_counts))

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The number of each block's first node, and then the number of nodes."""
        return np.cumsum([0, *self.summary.node_counts])

    @property
    def nodes(self) -> int:
        return int(self.starts[-1])

    @property
    def edges(self) -> int:
        return sum(self.summary.edge_counts)

    @property
    def shared(self) -> bool:
        return self.columns["ids"].store.shared

    def anchors(self, block: int) -> NDArray[np.int32]:
        """The anchor of each of a block's edges."""
        return np.arange(*self.starts[block : block + 2], dtype=np.int32).repeat(
            self.columns["counts"][block]
        )

    def look_up(self, name: str, nodes: NDArray[np.int32]) -> NDArray[Any]:
        """A column's values for some nodes in ascending order. Only their blocks are read."""
        cuts = nodes.searchsorted(self.starts.astype(np.int32))
        touched = np.flatnonzero(np.diff(cuts)).tolist() or [0]
        column = self.columns[name]
        places = {block: nodes[cuts[block] : cuts[block + 1]] - self.starts[block] for block in touched}
        return np.concatenate([column[block].take(rows, axis=0) for block, rows in places.items()])

    def degree(self, node: str) -> float:
        """Of a node that the graph has, by its text id."""
        block = bisect_right(self.summary.splitters, node)
        return float(self.columns["degrees"][block][cuts_of(self.columns["ids"][block], [node])[1]])

    def identity(self) -> list[Any]:
        """The same for the same edges, wherever they are stored and however they are partitioned."""
        return [(name, self.columns[name].checksums) for name in sorted(self.columns) if name != "owners"]


def is_stored_graph(folder: Location) -> bool:
    return (folder / _MANIFEST).exists()


def check_graph_folder(folder: Location) -> None:
    """Refuse, before any long work, a folder that `save_graph` should not write to."""
    if not folder.exists() or is_stored_graph(folder):
        return
    if not folder.is_folder() or any(not child.name.startswith(_DATA_PREFIX) for child in folder.children()):
        raise InputError(f"Cannot store a graph in {folder}: it exists, and is not a stored graph.")


def save_graph(graph: BlockGraph, folder: Location, executor: Executor) -> BlockGraph:
    """Replacing the manifest is the commit, so that a graph already there stays whole until then."""
    data = FolderStore(folder / f"{_DATA_PREFIX}{secrets.token_hex(6)}")
    data.folder.make_folder()
    content = {
        "format": FORMAT,
        "version": VERSION,
        "arrays": data.folder.name,
        "summary": graph.summary._asdict(),
        "partitioner": graph.partitioner,
        "shards": graph.shards,
        "checksums": {name: column.checksums for name, column in graph.columns.items()},
    }
    try:
        list(executor.map(_copy_block, graph.blocks, graph, data))
        with (folder / _MANIFEST).output() as stream:
            stream.write(json.dumps({**content, "crc32": _crc_of(content)}).encode())
    except BaseException:
        data.folder.delete()
        raise
    for child in folder.children():
        if child.name.startswith(_DATA_PREFIX) and child.name != data.folder.name:
            child.delete()
    moved = {name: replace(column, store=data, task="block") for name, column in graph.columns.items()}
    return replace(graph, columns=moved)


def _copy_block(block: int, graph: BlockGraph, target: Store) -> None:
    target.put(f"block-{block}", **{name: column[block] for name, column in graph.columns.items()})


def _crc_of(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())


def open_graph(folder: Location) -> BlockGraph:
    path = (folder / _MANIFEST).path
    with reading(path), folder.system.open_input_file(path) as file:
        document = file.read()
    try:
        content = json.loads(document)
        if content["format"] == FORMAT and content["version"] != VERSION:
            found = f"The graph has format version {content['version']}"
            raise FormatError(path, f"{found}, and this release of beliefmesh reads version {VERSION}.")
        if content.pop("crc32") != _crc_of(content):
            raise KeyError("crc32")
        store = FolderStore(folder / content["arrays"])
        columns = {name: Column(store, "block", name, sums) for name, sums in content["checksums"].items()}
        return BlockGraph(Summary(**content["summary"]), columns, content["partitioner"], content["shards"])
    except FormatError:
        raise
    except ValueError, KeyError, TypeError:
        raise FormatError(path, "This is not a stored beliefmesh graph, or it is damaged.") from None
