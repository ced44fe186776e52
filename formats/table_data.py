"""A table as a data set: which columns are features, and which is the target."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads, require_memory
from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded, is_missing_number, is_number
from beliefmesh.formats.data_record import DataLayout, object_array, whole_if_possible
from beliefmesh.formats.strings import TARGET_HEADINGS
from beliefmesh.formats.table import Column, Table
from beliefmesh.formats.table_values import first_true
from beliefmesh.formats.text import quoted

_YEAR = np.timedelta64(31_556_952, "s")  # 365.2425 days
_ROWS_WORTH_THREADS = 10_000
_COLUMNS_AT_ONCE = 16  # a matrix filled column by column would be swept once for each


def decimal_years(dates: NDArray[np.datetime64]) -> NDArray[np.float64]:
    """Dates on an even scale on which a year is 1, such as 1958.24."""
    return 1970 + (dates - np.datetime64("1970-01-01")) / _YEAR


def column_index(table: Table, column: Column) -> int:
    """A column given by name, by index, or by the words of a command line: first, last or a number from 1."""
    if isinstance(column, str) and not (table.has_header and table.has_column(column)):
        word = column.strip().lower()
        if word in ("first", "last"):
            column = -(word == "last")
        elif word.removeprefix("-").isdecimal():
            if int(word) == 0:
                raise FormatError(table.path, "Columns are numbered from 1.")
            column = int(word) - (int(word) > 0)
    if not isinstance(column, str):
        _refuse_empty_edge(table, last=column < 0)
    return table.find(column)


def _refuse_empty_edge(table: Table, last: bool, numbering_helps: bool = True) -> None:
    """Columns cannot be counted from an edge at which an empty one was left out."""
    if table.empty_edges[last]:
        verb, edge = ("ends", "last") if last else ("starts", "first")
        choice = f" If column {len(table.names)} is the target, give --target {len(table.names)}."
        cause = (
            f"Every row {verb} with a separator, which may be a stray one or stand for a {edge} column with "
            "no values. Remove it, or add a header."
        )
        raise FormatError(table.path, cause + choice * (last and numbering_helps), table.line(0))


def new_layout(
    table: Table, target: Column | None, labelled: bool, columns: Sequence[Column] | None, regression: bool
) -> DataLayout:
    """The layout of a training file."""
    # pandas and R save their row numbers in a first column that has no name.
    indexed = table.has_header and len(table.names) > 1 and table.names[0] in ("", "Unnamed: 0")
    everything = list(range(indexed, len(table.names)))
    positions = everything if columns is None else [column_index(table, column) for column in columns]
    if target is not None:
        position: int | None = column_index(table, target)
    else:
        others = [index for index in everything if columns is None or index not in positions]
        if regression and len(positions) > 2:  # so that the error is about the text, and not the true target
            others = [index for index in others if table.kind(index) != "text"] or others
        position = _likely_target(table, others) if labelled and others else None
    positions = [index for index in positions if index != position]
    if not positions:
        raise FormatError(table.path, "The table has no column of features beside its target.")
    kinds = [table.kind(index) for index in positions]
    if "text" in kinds and len(kinds) > 1:
        _refuse_text_features(table, positions[kinds.index("text")], position if target is None else None)
    return DataLayout(
        kind="strings" if kinds == ["text"] else "vectors",
        width=len(positions),
        names=[table.names[index] for index in positions] if table.has_header else None,
        target_name=table.names[position] if table.has_header and position is not None else None,
        positions=positions,
        target_position=position,
        file_width=len(table.names),
        dates=[feature for feature, kind in enumerate(kinds) if kind == "date"],
    )


def _refuse_text_features(table: Table, feature: int, guessed_target: int | None) -> None:
    """The cases in which naming the first cell that is not a number would mislead."""
    if (
        len(table) == 1
        and not table.has_header
        and all(table.kind(i) == "text" for i in range(len(table.names)))
    ):
        raise FormatError(table.path, "The table has a header, but no rows.")
    if guessed_target is not None and table.kind(guessed_target) == "text":
        both = " and ".join(quoted(table.names[index]) for index in sorted((feature, guessed_target)))
        cause = (
            f"The columns {both} both hold text, but only the target may. Remove one, or code it as numbers."
        )
        raise FormatError(table.path, cause)


def _likely_target(table: Table, candidates: list[int]) -> int:
    """A column named as targets are; or else the column of text with the shortest cells; or else the last."""
    for heading in TARGET_HEADINGS:
        named = [index for index in candidates if folded(table.names[index]) == heading]
        if named and not (heading == "y" and table.has_column("x")):  # beside x, y may be a coordinate
            return named[0]
    texts = [index for index in candidates if table.kind(index) == "text"]
    if len(texts) == 1 and len(candidates) > 2:
        return texts[0]
    if texts and len(candidates) == 2:
        return min(candidates, key=lambda index: _variety(table, index))
    if candidates[-1] == len(table.names) - 1:
        _refuse_empty_edge(table, last=True)
    return candidates[-1]


def _variety(table: Table, column: int) -> tuple[int, int]:
    text = table.text(column)[:1000]
    return pc.count_distinct(text).as_py(), pc.sum(pc.binary_length(text)).as_py() or 0


def matched_layout(table: Table, like: DataLayout, target: Column | None) -> DataLayout:
    """`like`, with the positions that its columns have in this table, where the target may be absent."""
    position = None if target is None else column_index(table, target)
    width = len(table.names)
    if like.names is not None and table.has_header:
        positions = [table.find(name) for name in like.names]
        if position is None and like.target_name is not None and table.has_column(like.target_name):
            position = table.find(like.target_name)
    elif like.positions is not None and width == like.file_width and position in (None, like.target_position):
        positions, position = list(like.positions), like.target_position
    elif width == like.width and position is None:
        positions = list(range(width))
        for last, place in ((False, 0), (True, width)):  # an empty target is no loss, but a feature would be
            if like.target_position not in (None, place):
                _refuse_empty_edge(table, last, numbering_helps=False)
    elif width == like.width + 1:
        position = _likely_target(table, list(range(width))) if position is None else position
        positions = [index for index in range(width) if index != position]
    else:
        raise FormatError(
            table.path, f"The table has {width} columns, but the model has {like.width} features."
        )
    return like._replace(positions=positions, target_position=position, file_width=width)


def read_items(table: Table, layout: DataLayout) -> NDArray[Any]:
    """The feature columns as a matrix, or the one column of text as strings."""
    assert layout.positions is not None
    _check_rows(table)
    if layout.kind == "strings":
        return object_array([cell or "" for cell in table.text(layout.positions[0]).to_pylist()])
    require_memory(8 * len(table) * layout.width, f"The matrix of {table.path}")
    matrix = np.empty((len(table), layout.width))
    dated = [feature in layout.dates for feature in range(layout.width)]
    with ThreadPoolExecutor(available_threads()) as threads:
        for start in range(0, layout.width, _COLUMNS_AT_ONCE):
            span = slice(start, start + _COLUMNS_AT_ONCE)
            convert = threads.map if len(table) > _ROWS_WORTH_THREADS else map
            matrix[:, span] = np.array(
                list(convert(partial(_feature, table), layout.positions[span], dated[span]))
            ).T
    return matrix


def _check_rows(table: Table) -> None:
    if len(table) == 0:
        raise FormatError(table.path, "The table has a header, but no rows.")
    table.refuse_totals()


def _feature(table: Table, column: int, dated: bool) -> NDArray[np.float64]:
    if not dated or (table.kind(column) == "number" and table.numbers(column).max() < 10_000):
        return table.numbers(column)
    dates = table.dates(column)
    if np.isnat(dates).any():
        raise table.error(int(np.isnat(dates).argmax()), column, "The date is missing.")
    return decimal_years(dates)


def read_target(table: Table, column: int, regression: bool, missing: bool) -> NDArray[Any]:
    """Floats for a regression. Otherwise labels: numbers if they all are, and else strings."""
    if regression:
        return table.numbers(column, missing)
    numeric = table.kind(column) == "number"
    if numeric:
        with suppress(FormatError):
            return whole_if_possible(table.numbers(column))
    text = table.text(column)
    if (row := first_true(text.is_null())) is not None:
        raise table.error(row, column, "The label is missing.")
    if numeric:
        words = pc.unique(text).to_pylist()
        if all(is_number(word) or is_missing_number(word) for word in words) and any(map(is_number, words)):
            table.numbers(column)  # raises, with the place of the cell that is missing or ambiguous
    return object_array(text.to_pylist())
