"""A table as a data set: which columns are features, and which is the target."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads, require_memory
from beliefmesh.base.errors import FormatError
from beliefmesh.formats import categories
from beliefmesh.formats.cells import folded, is_missing_number, is_number
from beliefmesh.formats.data_record import (
    DataLayout,
    composed,
    marked_categories,
    object_array,
    whole_if_possible,
)
from beliefmesh.formats.strings import TARGET_HEADINGS
from beliefmesh.formats.table import Column, Table
from beliefmesh.formats.table_values import first_true
from beliefmesh.formats.text import quoted
from beliefmesh.kernels.dates import dates_as_years

_ROWS_WORTH_THREADS = 10_000
_COLUMNS_AT_ONCE = 16  # a matrix filled column by column would be swept once for each


class ColumnChoice(NamedTuple):
    """What the user said about a table's columns. By default, the features are all that are left."""

    target: Column | None
    features: Sequence[Column] | None
    ignored: Sequence[Column]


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


def new_layout(table: Table, choice: ColumnChoice, labelled: bool, regression: bool) -> DataLayout:
    """The layout of a training file."""
    if len(table) == 1 and not table.has_header and len(table.names) > 1 and categories.is_all_text(table):
        raise FormatError(table.path, "The table has a header, but no rows.")
    _check_rows(table)
    positions, position = _features_and_target(table, choice, labelled, regression)
    if position is not None:
        positions = [index for index in positions if not categories.is_remark(table, index)] or positions
    if not positions:
        raise FormatError(table.path, "The table has no column of features beside its target.")
    kinds = [table.kind(index) for index in positions]
    # With no target, a column of words may well be the labels, and stays an error.
    coded = len(kinds) > 1 and (position is not None or choice.features is not None)
    features: list[int] = []
    dates, words_from_feature = [], []
    for index, kind in zip(positions, kinds, strict=True):
        words = categories.categories_of(table, index) if coded and kind == "text" else None
        dates += [len(features)] * (kind == "date")
        words_from_feature += [(len(features), words)] if words else []
        features += [index] * (len(marked_categories(words)) if words else 1)
    return DataLayout(
        kind="strings" if kinds == ["text"] else "vectors",
        width=len(features),
        names=[table.names[index] for index in features] if table.has_header else None,
        target_name=table.names[position] if table.has_header and position is not None else None,
        positions=features,
        target_position=position,
        file_width=len(table.names),
        dates=dates,
        categories=words_from_feature,
    )


def _features_and_target(
    table: Table, choice: ColumnChoice, labelled: bool, regression: bool
) -> tuple[list[int], int | None]:
    # pandas and R save their row numbers in a first column that has no name.
    indexed = table.has_header and len(table.names) > 1 and table.names[0] in ("", "Unnamed: 0")
    ignored = {column_index(table, column) for column in choice.ignored}
    usable = [index for index in range(indexed, len(table.names)) if index not in ignored]
    target = None if choice.target is None else column_index(table, choice.target)
    if choice.features is None:
        identifiers = [i for i in usable if i != target and categories.is_identifier(table, i)]
        for index in identifiers:
            cause = f"Column {quoted(table.names[index])} only identifies the rows, and is left out."
            warnings.warn(f"{cause} To use it, list it in --columns.", stacklevel=4)
        features = others = [index for index in usable if index not in identifiers]
    else:
        listed = dict.fromkeys(column_index(table, column) for column in choice.features)
        features = [index for index in listed if index not in ignored]
        others = [index for index in usable if index not in listed]
    if target is None and labelled and others:
        target = _likely_target(table, others, regression)
    return [index for index in features if index != target], target


def _likely_target(table: Table, candidates: list[int], regression: bool = False) -> int:
    """A column named as targets are; or else the first, if it alone is text; or else the last."""
    for heading in TARGET_HEADINGS:
        named = [index for index in candidates if folded(table.names[index]) == heading]
        if named and not (heading == "y" and table.has_column("x")):  # beside x, y may be a coordinate
            return named[0]
    texts = [index for index in candidates if table.kind(index) == "text"]
    remarks = {index for index in texts if categories.is_remark(table, index)}
    if regression or len(remarks) < len(texts):  # or else it may be a target with one class
        candidates, texts = (
            [index for index in some if index not in remarks] for some in (candidates, texts)
        )
    last = max(candidates, default=len(table.names) - 1)
    if regression:
        numbers = [index for index in candidates if table.kind(index) == "number"]
        if len(numbers) > 1 and last not in numbers:
            raise _undecided(table, numbers[0], numbers[-1])
        last = max(numbers, default=last)
    elif texts and len(candidates) == 2:
        return min(candidates, key=lambda index: _variety(table, index))
    elif texts and last not in texts:
        is_binary = _variety(table, last)[0] == 2 < len(table)
        if texts == candidates[:1] and not is_binary:
            return texts[0]
        raise _undecided(table, texts[-1], last)
    if last == len(table.names) - 1:
        _refuse_empty_edge(table, last=True)
    return last


def _undecided(table: Table, *columns: int) -> FormatError:
    both = " or ".join(quoted(table.names[index]) for index in columns)
    return FormatError(table.path, f"The target could be column {both}. Name it with --target.")


def _variety(table: Table, column: int) -> tuple[int, int]:
    text = table.text(column)[:1000]
    return pc.count_distinct(text).as_py(), pc.sum(pc.binary_length(text)).as_py() or 0


def matched_layout(table: Table, like: DataLayout, target: Column | None) -> DataLayout:
    """`like`, with the positions that its columns have in this table, where the target may be absent."""
    position = None if target is None else column_index(table, target)
    width, sources = len(table.names), _source_numbers(like)
    needed = sources[-1] + 1
    if like.names is not None and table.has_header:
        positions = [table.find(name) for name in like.names]
        if position is None and like.target_name is not None and table.has_column(like.target_name):
            position = table.find(like.target_name)
    elif like.positions is not None and width == like.file_width and position in (None, like.target_position):
        positions, position = list(like.positions), like.target_position
    elif width == needed and position is None:
        positions = sources
        for last, place in ((False, 0), (True, width)):  # an empty target is no loss, but a feature would be
            if like.target_position not in (None, place):
                _refuse_empty_edge(table, last, numbering_helps=False)
    elif width == needed + 1:
        position = _likely_target(table, list(range(width))) if position is None else position
        positions = [source + (source >= position) for source in sources]
    else:
        raise FormatError(table.path, f"The table has {width} columns, but the model has {needed} features.")
    return like._replace(positions=positions, target_position=position, file_width=width)


def _source_numbers(layout: DataLayout) -> list[int]:
    """For each feature, which of the feature columns it comes from."""
    starts = np.ones(layout.width, int)
    for first, words in layout.categories:
        starts[first + 1 : first + len(marked_categories(words))] = 0
    return (starts.cumsum() - 1).tolist()


def read_items(table: Table, layout: DataLayout) -> NDArray[Any]:
    """The feature columns as a matrix, or the one column of text as strings."""
    assert layout.positions is not None
    _check_rows(table)
    if layout.kind == "strings":
        return object_array([composed(cell or "") for cell in table.text(layout.positions[0]).to_pylist()])
    require_memory(8 * len(table) * layout.width, f"The matrix of {table.path}")
    matrix = np.empty((len(table), layout.width))
    coded = np.zeros(layout.width, bool)
    for first, words in layout.categories:
        values = categories.indicators(table, layout.positions[first], words)
        matrix[:, first : first + len(values)], coded[first : first + len(values)] = values.T, True
    plain, positions = np.flatnonzero(~coded).tolist(), layout.positions
    with ThreadPoolExecutor(available_threads()) as threads:
        convert = threads.map if len(table) > _ROWS_WORTH_THREADS else map
        for start in range(0, len(plain), _COLUMNS_AT_ONCE):
            batch = plain[start : start + _COLUMNS_AT_ONCE]
            columns = convert(lambda at: _feature(table, positions[at], at in layout.dates), batch)
            matrix[:, batch] = np.array(list(columns)).T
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
    return dates_as_years(dates)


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
