"""Time series in a table: a row for each step, with optional columns for its sequence and its time."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, suggest
from beliefmesh.formats.cells import folded, is_missing_number, is_number
from beliefmesh.formats.evidence import respelt
from beliefmesh.formats.labels import checked_classes, lookalikes
from beliefmesh.formats.table import read_table
from beliefmesh.formats.table_values import as_numpy
from beliefmesh.formats.text import PathLike, quoted

ID_HEADINGS = ("sequence", "series", "id")
TIME_HEADINGS = ("step", "time", "t", "timestamp", "date")
_OTHER_HEADINGS = ("symbol", "observation", "value")
_CALENDAR_HEADINGS = ("year", "quarter", "month", "week", "day", "hour", "minute", "period", "index")
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_FEWEST_TO_JUDGE = 10  # steps, to tell a counter or a heading from chance
_UNEVEN = 1.5  # times the usual interval


class SeriesTable:
    """The steps of a file, ordered by sequence and time. `rows[i]` is the table's row for step i.

    Args:
        columns: The observed columns, by name, or by number from 1. By default, all the others.
        id_column: Rows with the same value here form a sequence. By default, one of `ID_HEADINGS`.
        time_column: Orders a sequence's rows. By default, one of `TIME_HEADINGS`, dates or a counter.
        expected: The columns that a model names, which stand for `columns` if the file has a header.
        symbols: Names that are observations, and so no header.
    """

    def __init__(
        self,
        path: PathLike,
        columns: Sequence[str] = (),
        id_column: str | None = None,
        time_column: str | None = None,
        expected: Sequence[str] = (),
        symbols: Sequence[str] = (),
    ) -> None:
        named = [name for name in (*columns, id_column, time_column) if name and not name.isdecimal()]
        headings = {*map(folded, (*ID_HEADINGS, *TIME_HEADINGS, *_OTHER_HEADINGS, *expected))}
        headings -= {*map(folded, symbols)}
        self.table = table = read_table(
            path, True if named else None, headings=headings, keep_empty_rows=True
        )
        self.observed = [self._find(name) for name in columns or (expected if table.has_header else ())]
        taken = [*self.observed, *(self._find(name) for name in (id_column, time_column) if name)]
        self._id = self._role(id_column, ID_HEADINGS, taken)
        self._time = self._role(time_column, TIME_HEADINGS, taken)
        others = [index for index in range(len(table.names)) if index not in (self._id, self._time)]
        if self._time is None:
            self._time = next((i for i in others if i not in self.observed and table.kind(i) == "date"), None)
        if self._time is None and not self.observed and len(others) > 1:
            self._time = next(filter(self._is_counter, others), None)
        self._is_chosen = bool(self.observed)
        self.observed = self.observed or [i for i in others if i != self._time and table.names[i]]
        for index in self.observed if len(self.observed) > 1 and not self._is_chosen else ():
            if folded(name := table.names[index]) in _CALENDAR_HEADINGS:
                raise FormatError(
                    path, f"Column {name!r} may be a time. Name the observed ones with --columns."
                )
        if not self.observed:
            raise FormatError(path, "No column is left for the observations. Name them with --columns.")
        if 0 in (self._id, self._time):  # among observations, "total" may be a symbol
            table.refuse_totals()
        self.rows = self._rows_in_use()
        sequences = self._sequence_numbers(guessed=id_column is None)
        self.lengths = np.bincount(sequences)
        self._order(sequences)

    @property
    def names(self) -> list[str] | None:
        """The observed columns' names, if the file has a header."""
        return [self.table.names[index] for index in self.observed] if self.table.has_header else None

    def _find(self, name: str) -> int:
        is_position = name.isdecimal() and int(name) > 0 and not self.table.has_column(name)
        return self.table.find(int(name) - 1 if is_position else name)

    def _role(self, name: str | None, headings: Sequence[str], taken: Sequence[int]) -> int | None:
        if name is not None:
            return self._find(name)
        found = (self.table.find(heading) for heading in headings if self.table.has_column(heading))
        return next((index for index in found if index not in taken), None)

    def _is_counter(self, column: int) -> bool:
        """Whether whole numbers rise through each sequence: evenly, or under a heading such as year."""
        table = self.table
        if table.kind(column) != "number":
            return False
        values = table.numbers(column, missing=True)
        ids = np.zeros(len(table)) if self._id is None else _encoded(table.text(self._id))[0]
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        rises = np.diff(values[rows])[np.diff(ids[rows]) == 0]
        if not len(rises) or rises.min() <= 0 or (rises % 1).any():
            return False
        is_named = folded(table.names[column]) in ("", *_CALENDAR_HEADINGS)
        return is_named or (len(rises) >= _FEWEST_TO_JUDGE and rises.min() == rises.max())

    def _rows_in_use(self) -> NDArray[np.int64]:
        """A row of empty cells is a missing step, unless it trails or lacks its sequence or time."""
        table, filled = self.table, np.zeros(len(self.table), dtype=bool)
        keys = [index for index in (self._id, self._time) if index is not None]
        for index in [*keys, *self.observed]:
            if not filled.all():
                filled |= as_numpy(pc.is_valid(table.text(index)).cast(pa.uint8()), np.uint8) > 0
        if not filled.any():
            raise FormatError(table.path, "The file holds no observations.")
        rows = np.flatnonzero(filled)
        if keys:
            return rows
        count = int(rows[-1]) + 1
        if len(table.names) == 1 and table.line(count - 1) - table.line(0) >= count:
            lines = np.concatenate([np.asarray(run) for run in table.line_runs])
            cause = (
                "A skipped line may or may not be a step. Write NA for a missing value, or remove the line."
            )
            raise FormatError(table.path, cause, int(lines[(np.diff(lines) > 1).argmax()]) + 1)
        return np.arange(count)

    def _sequence_numbers(self, guessed: bool) -> NDArray[np.int64]:
        if self._id is None:
            return np.zeros(len(self.rows), dtype=np.int64)
        numbers, names = _encoded(self.table.text(self._id).take(self.rows))
        if numbers.max() == len(names):
            raise self.error(int(numbers.argmax()), "The sequence's id is missing.", self._id)
        if guessed and len(names) == len(numbers) > 1:
            name = self.table.names[self._id]
            cause = f"Column {name!r} differs in every row. Give --time {name} if it orders one sequence."
            raise FormatError(self.table.path, cause)
        for other, name in lookalikes(names)[:1]:
            cause = f"The ids {quoted(other)} and {quoted(name)} look alike, but are separate sequences."
            warnings.warn(f"{self.table.path}: {cause}", stacklevel=2)
        return numbers

    def _order(self, sequences: NDArray[np.int64]) -> None:
        if self._time is None:
            self.rows = self.rows[np.argsort(sequences, kind="stable")]
            return
        table, kind = self.table, self.table.kind(self._time)
        times: Any = self._times_of_day(self._time) if kind == "text" else None
        is_daily = times is not None
        if not is_daily:
            times = (table.dates(self._time) if kind == "date" else table.numbers(self._time, True))[
                self.rows
            ]
        if np.isnan(times).any():
            raise self.error(int(np.isnan(times).argmax()), "The time is missing.", self._time)
        order = np.lexsort((times, sequences))
        self.rows = self.rows[order]
        later = np.flatnonzero(np.diff(sequences[order]) == 0)
        if is_daily and (backward := np.diff(order)[later] < 0).any():
            cause = "The times of day go backward, and may have passed midnight. Add the dates."
            raise self.error(int(later[backward.argmax()]) + 1, cause, self._time)
        intervals = np.diff(times[order])[later].astype(np.float64)
        if len(later) and intervals.min() == 0:
            cause = (
                "This time occurs twice in one sequence. If there are several, name their column with --id."
            )
            raise self.error(int(later[intervals.argmin()]) + 1, cause, self._time)
        if len(later) and (wide := intervals > _UNEVEN * np.median(intervals)).any():
            cause = "The times jump here, but each row counts as one step. Add empty rows for missing steps."
            warnings.warn(str(self.error(int(later[wide.argmax()]) + 1, cause, self._time)), stacklevel=2)

    def _times_of_day(self, column: int) -> NDArray[np.float64] | None:
        """Seconds since midnight, or None unless every cell is a time such as 8:05 or 08:05:30.5."""
        numbers, cells = _encoded(self.table.text(column).take(self.rows))
        clocks = [clock for cell in cells if (clock := _TIME_OF_DAY.fullmatch(cell))]
        if len(clocks) < len(cells):
            return None
        seconds = [3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0) for clock in clocks]
        return np.array([*seconds, np.nan])[numbers]

    def error(self, step: int, cause: str, column: int | None = None) -> FormatError:
        return self.table.error(int(self.rows[step]), column, cause)

    def numbers(self) -> NDArray[np.float64]:
        """(steps, columns), with NaN where a value is missing."""
        columns = [self.table.numbers(index, missing=True)[self.rows] for index in self.observed]
        for index, values in zip(self.observed, columns, strict=True):
            self._warn_if_empty(index, values)
        return np.column_stack(columns)

    def _warn_if_empty(self, column: int, values: NDArray[np.float64]) -> None:
        if np.isnan(values).all():
            cause = f"Column {quoted(self.table.names[column])} holds no values, so it is never observed."
            warnings.warn(f"{self.table.path}: {cause}", stacklevel=3)

    def symbols(self, known: Sequence[str] | None) -> tuple[NDArray[np.float64], list[str]]:
        """Each step's index among the symbols, or NaN; and the symbols, which are found unless `known`."""
        column = self.observed[0]
        numbers, cells = _encoded(self.table.text(column).take(self.rows))
        spelt = [cell if known and cell in known else _plain(cell) for cell in cells]
        if known is None:
            self._check_new_symbols(np.array([*spelt, ""], dtype=object), numbers)
        names = sorted({*spelt} - {""}, key=lambda name: (len(name) * name.isdecimal(), name))
        index_for_name = {name: float(index) for index, name in enumerate(names if known is None else known)}
        indices = np.full(len(cells) + 1, np.nan)
        for number, name in enumerate(spelt):
            if name:
                name = respelt(name, index_for_name)
                if name not in index_for_name:
                    cause = f"The model has no symbol {quoted(name)}. {suggest(name, index_for_name)}"
                    raise self.error(int((numbers == number).argmax()), cause, column)
                indices[number] = index_for_name[name]
        self._warn_if_empty(column, indices)
        return indices[numbers], list(index_for_name)

    def _check_new_symbols(self, symbols: NDArray[np.object_], numbers: NDArray[np.int64]) -> None:
        """With no model to go by, a heading or a second spelling would become a symbol of its own."""
        first, column = symbols[numbers[0]], self.observed[0]
        may_have_header = not (self.table.has_header or self._is_chosen or is_number(first) or not first)
        if may_have_header and len(numbers) >= _FEWEST_TO_JUDGE and (numbers == numbers[0]).sum() == 1:
            advice = f"If it is a heading, give it as --columns. If not, give --columns {column + 1}."
            raise self.error(0, f"{quoted(first)} occurs only here. {advice}")
        is_word = np.array([len(symbol) > 1 for symbol in symbols])  # in a text, T and t are two symbols
        if lookalikes(symbols[is_word]):
            steps = np.flatnonzero(is_word[numbers])
            checked_classes(symbols[numbers[steps]], lambda at, cause: self.error(steps[at], cause, column))

    def sequence_keys(self) -> dict[str, Any]:
        """The column that names each sequence, if there is one."""
        if self._id is None:
            return {}
        firsts = self.rows[self.lengths.cumsum() - self.lengths]
        return {self._heading(self._id, "sequence"): self.table.text(self._id).take(firsts)}

    def by_row(self, results: dict[str, NDArray[Any]]) -> dict[str, Any]:
        """Results for each step, in the file's order and after the columns that identify it."""
        order, keys = np.argsort(self.rows, kind="stable"), {}
        for index, heading in ((self._id, "sequence"), (self._time, "time")):
            if index is not None:
                keys[self._heading(index, heading)] = self.table.text(index).take(self.rows[order])
        if self._time is None:
            keys["step"] = order - (self.lengths.cumsum() - self.lengths).repeat(self.lengths)[order]
        return beside(keys, {name: values.take(order) for name, values in results.items()})

    def _heading(self, index: int, otherwise: str) -> str:
        return (self.table.has_header and self.table.names[index]) or otherwise


def beside(keys: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    """Both sets of columns. A key whose name a result has too is renamed."""
    return {f"input_{name}" if name in results else name: key for name, key in keys.items()} | results


def _encoded(text: pa.ChunkedArray) -> tuple[NDArray[np.int64], list[str]]:
    """Each cell's place among the distinct ones, by first appearance. Empty cells come after them all."""
    distinct = pc.unique(text).drop_null()
    places = pc.index_in(text, distinct).fill_null(len(distinct))
    return as_numpy(places.cast(pa.int64()), np.int64), distinct.to_pylist()


def _plain(cell: str) -> str:
    """A symbol as it is named: "" if it is missing, and 3 for the 3.0 that a column with gaps is saved as."""
    if is_missing_number(cell) and cell.lower() != "none":
        return ""
    return cell[:-2] if cell.endswith(".0") and cell[:-2].lstrip("-").isdecimal() else cell
