"""Edge lists: which columns hold the two ends and the weight, and which files each task reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded, is_number
from beliefmesh.formats.network_ids import TEXT, Ids, find_stray, kind_of, read_ids
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.table import Column, Table, scan_table
from beliefmesh.formats.text import quoted

AUTO = "auto"
_TASK_BYTES = 16 << 20  # smaller files are read together
_HEAVIEST = 1e200  # sums of such weights stay finite
_END_NAMES = (
    *(("source", "target"), ("src", "dst"), ("from", "to"), ("source", "destination"), ("src", "dest")),
    *(("sender", "receiver"), ("sender", "recipient"), ("payer", "payee"), ("follower", "followee")),
    *(("buyer", "seller"), ("caller", "callee"), ("citing", "cited"), ("user_id", "item_id")),
    *(("source_id", "target_id"), ("src_id", "dst_id"), ("from_id", "to_id"), ("fromnodeid", "tonodeid")),
    *((f"{word}{gap}1", f"{word}{gap}2") for word in ("node", "id", "user") for gap in ("", "_", " ")),
)
_WEIGHT_NAMES = ("weight", "weights", "strength")
_HEADINGS = (*(name for pair in _END_NAMES for name in pair), *_WEIGHT_NAMES)


class Doubt(NamedTuple):
    """A first row of words above other words. It is an edge if one of its `ends` has another neighbour."""

    path: str
    line: int
    ends: tuple[str, str]

    def error(self) -> FormatError:
        ends = " or ".join(map(quoted, self.ends))
        question = f"Is this row a header or an edge? No other edge has {ends}."
        return FormatError(self.path, f"{question} Use --header or --no-header.", self.line)


class Edges(NamedTuple):
    """A batch of rows. `origin` names their file, and `doubt` is about that file's first row.

    `stray` is about a rare word among numbers. It is to be raised unless other batches have text ids.
    """

    first: Ids
    second: Ids
    weights: NDArray[np.float64] | None = None
    origin: str = ""
    doubt: Doubt | None = None
    stray: FormatError | None = None


class Wanted(NamedTuple):
    """How to read a table. With no `ends`, or the weight `AUTO`, those columns are told by name or place."""

    ends: Sequence[Column] | None = None
    weight: Column | None = AUTO
    header: bool | None = None
    text_ids: bool = False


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
        batches = scan_table(file.path, wanted.header, headings=headings, filesystem=file.filesystem)
        yield from read_edges(batches, wanted)


def read_edges(batches: Iterable[Table], wanted: Wanted) -> Iterator[Edges]:
    """The edges in the batches of one table."""
    ends: list[int] = []
    for table in filter(len, batches):
        if not ends:
            weight = _weight_column(table, wanted)
            ends = [table.find(end) for end in wanted.ends] if wanted.ends else _guess_ends(table, weight)
            if ends[0] == ends[1]:
                raise FormatError(table.path, "The two ends of an edge must be different columns.")
            doubt = _doubt(table, ends) if wanted.header is None and weight is None else None
        _refuse_second_header(table, ends)
        weights = None if weight is None else _read_weights(table, weight)
        nodes = {end: read_ids(table, end, wanted.text_ids) for end in ends}
        stray = _stray(table, nodes) if table.separator and not wanted.text_ids else None
        yield Edges(nodes[ends[0]], nodes[ends[1]], weights, str(table.path), doubt, stray)


def _refuse_second_header(table: Table, ends: list[int]) -> None:
    if table.has_header and table.separator:
        first, second = (pc.starts_with(table.columns[end], table.names[end]) for end in ends)
        for row in pc.indices_nonzero(pc.and_(first, second)).to_pylist():
            if all(table.columns[end][row].as_py().strip() == table.names[end] for end in ends):
                raise table.error(
                    row, None, "This row repeats the header. Give the parts as a folder instead."
                )


def _doubt(table: Table, ends: list[int]) -> Doubt | None:
    if table.has_header or not table.separator:
        return None
    if any(is_number(str(column[0].as_py()).strip()) for column in table.columns):
        return None
    first, second = (table.text(end)[0].as_py() for end in ends)
    return Doubt(str(table.path), table.line(0), (first, second))


def _stray(table: Table, nodes: dict[int, Ids]) -> FormatError | None:
    """The first, if strays are the only ids that are text."""
    strays = [find_stray(table, column, own) for column, own in nodes.items() if kind_of(own) == TEXT]
    return strays[0] if strays and all(strays) else None


def _weight_column(table: Table, wanted: Wanted) -> int | None:
    if wanted.weight != AUTO:
        return None if wanted.weight is None else table.find(wanted.weight)
    if table.has_header:
        return next((table.find(name) for name in _WEIGHT_NAMES if table.has_column(name)), None)
    if _third_cell(table).startswith("{'weight'"):
        advice = "Save them with NetworkX's write_weighted_edgelist, or use --weight none."
        raise table.error(0, None, f"The weights are inside dictionaries. {advice}")
    return 2 if not wanted.ends and len(table.names) > 2 and table.kind(2) == "number" else None


def _third_cell(table: Table) -> str:
    return str(table.columns[2][0].as_py()).strip() if len(table.names) > 2 else ""


def _guess_ends(table: Table, weight: int | None) -> list[int]:
    if len(table.names) < 2:
        raise table.error(0, None, "An edge needs two nodes, but the table has only one column.")
    if not table.has_header:
        attributes = _third_cell(table).startswith("{")  # as NetworkX writes them
        if len(table.names) > 2 and table.kind(1) == table.kind(2) == "text" and not attributes:
            question = "Which two of these columns of text are an edge's ends?"
            raise table.error(0, None, f"{question} Give their names or numbers with --columns A,B.")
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
