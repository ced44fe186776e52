"""Edge lists: which columns hold the two ends and the weight, and which files each task reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded
from beliefmesh.formats.network_ids import Ids, read_ids
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.table import Column, Table, scan_table

AUTO = "auto"
_TASK_BYTES = 16 << 20  # smaller files are read together
_HEAVIEST = 1e200  # sums of such weights stay finite
_END_NAMES = (
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("source", "destination"), ("src", "dest")),
    *(("sender", "receiver"), ("sender", "recipient"), ("payer", "payee"), ("follower", "followee")),
    *(("source_id", "target_id"), ("src_id", "dst_id"), ("from_id", "to_id"), ("fromnodeid", "tonodeid")),
    *((f"{word}{gap}1", f"{word}{gap}2") for word in ("node", "id", "user") for gap in ("", "_", " ")),
)
_WEIGHT_NAMES = ("weight", "weights", "strength")
_HEADINGS = (*(name for pair in _END_NAMES for name in pair), *_WEIGHT_NAMES)


class Edges(NamedTuple):
    """A batch of rows. `origin` names their file."""

    first: Ids
    second: Ids
    weights: NDArray[np.float64] | None = None
    origin: str = ""


class Wanted(NamedTuple):
    """The columns to read. With no `ends`, or the weight `AUTO`, they are told by name or place."""

    ends: Sequence[Column] | None = None
    weight: Column | None = AUTO


EdgeSource = Callable[[], Iterable[Edges]]
"""One task's share of the edges. It may be sent to a worker, and called more than once."""


def grouped(files: Sequence[tuple[Location, int]]) -> list[list[Location]]:
    """Files in runs that are each worth a task."""
    groups: list[list[Location]] = []
    room = 0
    for file, size in files:
        if size >= room:
            groups.append([])
            room = _TASK_BYTES
        groups[-1].append(file)
        room -= size
    return groups


def file_sources(files: Sequence[tuple[Location, int]], wanted: Wanted) -> list[EdgeSource]:
    return [partial(_read_files, group, wanted) for group in grouped(files)]


def _read_files(files: Sequence[Location], wanted: Wanted) -> Iterator[Edges]:
    named = [column for column in (*(wanted.ends or ()), wanted.weight) if isinstance(column, str)]
    headings = {*_HEADINGS, *named} - {AUTO}
    for file in files:
        yield from read_edges(scan_table(file.path, headings=headings, filesystem=file.filesystem), wanted)


def read_edges(batches: Iterable[Table], wanted: Wanted) -> Iterator[Edges]:
    """The edges in the batches of one table."""
    ends: list[int] = []
    for table in filter(len, batches):
        if not ends:
            weight = _weight_column(table, wanted)
            ends = [table.find(end) for end in wanted.ends] if wanted.ends else _guess_ends(table, weight)
        weights = None if weight is None else _read_weights(table, weight)
        yield Edges(read_ids(table, ends[0]), read_ids(table, ends[1]), weights, str(table.path))


def _weight_column(table: Table, wanted: Wanted) -> int | None:
    if wanted.weight != AUTO:
        return None if wanted.weight is None else table.find(wanted.weight)
    if table.has_header:
        return next((table.find(name) for name in _WEIGHT_NAMES if table.has_column(name)), None)
    return 2 if not wanted.ends and len(table.names) > 2 and table.kind(2) == "number" else None


def _guess_ends(table: Table, weight: int | None) -> list[int]:
    if len(table.names) < 2:
        raise table.error(0, None, "An edge needs two nodes, but the table has only one column.")
    if not table.has_header:
        return [0, 1]
    for pair in (*_END_NAMES, ("u", "v")):
        if all(map(table.has_column, pair)):
            return list(map(table.find, pair))
    others = [
        index
        for index, name in enumerate(table.names)
        if name and index != weight and folded(name) not in _WEIGHT_NAMES
    ]
    if len(others) != 2:
        question = f"Which of the columns {', '.join(table.names)} are an edge's two ends?"
        raise FormatError(table.path, f"{question} Name them with --columns A,B.")
    return others


def _read_weights(table: Table, column: int) -> NDArray[np.float64]:
    weights = table.numbers(column)
    if problem := first_bad_weight(weights):
        raise table.error(problem[0], column, f"{problem[1]} To ignore weights, use --weight none.")
    return weights


def first_bad_weight(weights: NDArray[np.float64]) -> tuple[int, str] | None:
    """Its row, and what is wrong with it."""
    allowed = (weights >= 0) & (weights <= _HEAVIEST)
    if allowed.all():
        return None
    row = int(allowed.argmin())
    return row, f"A weight must be from 0 to {_HEAVIEST:g}, not {weights[row]:g}."
