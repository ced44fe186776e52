"""The one reader of tables: delimited text and Parquet, whole or in batches, on any PyArrow file system."""

import io
import os
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads, require_memory
from beliefmesh.base.errors import FormatError, suggest
from beliefmesh.formats.cells import FORMULA, folded, is_date, is_missing_number, is_number
from beliefmesh.formats.dates import is_serial_day, to_dates
from beliefmesh.formats.table_rows import DelimitedFile
from beliefmesh.formats.table_values import CellError, as_numpy, decimal_mark, to_integers, to_numbers
from beliefmesh.formats.text import PathLike, check_expansion, quoted, reading, suffix_of, unpacked_blocks

Column = int | str
"""A column's index from 0, or its name."""

PARQUET_SUFFIXES = (".parquet", ".pq")
_PARQUET_BATCH_CELLS = 1 << 21
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_KIND_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of a file. Cells stay as they were written until a column is asked for as one kind of value.

    Without a header, `names` are "1", "2", ... `line_runs` holds the rows' lines, or for Parquet their
    numbers, in runs. `empty_edges` says whether an empty column was left out before the first, and after
    the last, of a file that has no header.
    """

    path: PathLike
    names: tuple[str, ...]
    has_header: bool
    columns: Sequence[pa.ChunkedArray]
    line_runs: Sequence[Sequence[int]]
    separator: str | None = None
    decimal_mark: str | None = None
    empty_edges: tuple[bool, bool] = (False, False)

    def __len__(self) -> int:
        return sum(map(len, self.line_runs))

    def find(self, column: Column) -> int:
        """The index of a column. A name may differ in letter case and spacing."""
        if not isinstance(column, str):
            if not -len(self.names) <= column < len(self.names):
                raise FormatError(
                    self.path, f"There is no column {column + 1}: the table has {len(self.names)}."
                )
            return column % len(self.names)
        matches = self._indices_for_folded_name.get(folded(column), [])
        matches = [index for index in matches if self.names[index] == column] or matches
        if len(matches) > 1:
            raise FormatError(self.path, f"{len(matches)} columns are called {column!r}.")
        if not matches:
            hint = suggest(column, self.names) if self.has_header else "The file has no header row."
            raise FormatError(self.path, f"There is no column {column!r}. {hint}")
        return matches[0]

    def has_column(self, name: str) -> bool:
        return folded(name) in self._indices_for_folded_name

    def line(self, row: int) -> int:
        """The line on which a row starts, or in a Parquet file its number from 1."""
        for run in self.line_runs:
            if row < len(run):
                return run[row]
            row -= len(run)
        raise IndexError(row)

    def error(self, row: int, column: Column | None, cause: str) -> FormatError:
        """An error that names the file, the line and the column."""
        places = [] if self.separator else [f"row {self.line(row)}"]
        if column is not None:
            index = self.find(column)
            places.append(f"column {quoted(self.names[index]) if self.has_header else index + 1}")
        place = f"In {', '.join(places)}: " if places else ""
        return FormatError(self.path, place + cause, self.line(row) if self.separator else None)

    def refuse_totals(self) -> None:
        """Raise if the last row, and no other near it, starts with a word such as Total."""
        cells = [str(cell).strip().lower() for cell in self.columns[0][-100:].to_pylist()]
        if cells and cells[-1] in ("total", "totals", "sum", "grand total") and cells.count(cells[-1]) == 1:
            raise self.error(len(self) - 1, None, "The last row looks like a row of totals. Remove it.")

    def kind(self, column: Column) -> Literal["number", "date", "text"]:
        """What most of a column's first cells are. 19580329 is a date only under a name that says so."""
        index = self.find(column)
        values = self.columns[index]
        if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
            return "date"
        if pa.types.is_boolean(values.type):
            return "number"
        first = (values.drop_null() if values.null_count else values)[:_KIND_SAMPLE].to_pylist()
        cells = [cell for value in first if not is_missing_number(cell := str(value).strip())]
        dated = re.search(r"date|day|datum", self.names[index], re.IGNORECASE)
        if dated and cells and all(re.fullmatch(r"[12]\d{3}[01]\d[0-3]\d", cell) for cell in cells):
            return "date"
        if (
            re.search(r"(^|[\W_])date$|^day$", self.names[index], re.IGNORECASE)
            and cells
            and all(map(is_serial_day, cells))
        ):
            return "date"  # so that it is refused, and not silently taken for a number
        if 2 * sum(map(is_date, cells)) > len(cells):
            return "date"
        return "number" if 2 * sum(map(is_number, cells)) >= len(cells) else "text"

    def text(self, column: Column) -> pa.ChunkedArray:
        """Trimmed strings, and null for an empty cell. "NA" and "01" stay as they are."""
        with self._converting(column) as values:
            if pa.types.is_floating(values.type):
                values = pc.if_else(pc.is_nan(values), None, values)
            text = pc.utf8_trim_whitespace(values.cast(pa.string()))
            if self.separator and not pc.all(pc.string_is_ascii(text)).as_py():
                text = pc.replace_substring(text, "\xa0", " ")  # as in text copied from a web page
            if self.separator and pc.any(pc.starts_with(text, "'")).as_py():
                text = pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")
            if pc.min(pc.binary_length(text)).as_py() == 0:
                text = pc.if_else(pc.equal(text, ""), None, text)
            return text

    def numbers(self, column: Column, missing: bool = False) -> NDArray[np.float64]:
        """Finite floats. An empty or NA cell is NaN if `missing`, and otherwise an error."""
        with self._converting(column) as values:
            if _is_text(values):
                values = to_numbers(values.cast(pa.string()), self.decimal_mark, self.separator == ";")
            values = values.cast(pa.float64(), safe=False)
            numbers = as_numpy(values.fill_null(np.nan) if values.null_count else values, np.float64)
            wrong = np.isinf(numbers) if missing else ~np.isfinite(numbers)
            if wrong.any():
                row = int(wrong.argmax())
                raise CellError(
                    row, "is infinite" if np.isinf(numbers[row]) else "is missing or NaN, not a number"
                )
            return numbers

    def integers(self, column: Column) -> NDArray[np.int64] | None:
        """Whole numbers, or None unless every cell is one, written plainly."""
        values = self.columns[self.find(column)]
        if values.type in (pa.int64(), pa.int32()) and not values.null_count:
            return as_numpy(values.cast(pa.int64()), np.int64)
        integers = to_integers(values) if values.type == pa.string() else None
        return to_integers(self.text(column)) if integers is None else integers

    def dates(self, column: Column) -> NDArray[np.datetime64]:
        """Moments in microseconds, with NaT for an empty cell."""
        with self._converting(column) as values:
            if pa.types.is_timestamp(values.type):
                return values.cast(pa.timestamp("us"), safe=False).to_numpy()
            return to_dates(self.text(column))

    @cached_property
    def _indices_for_folded_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(folded(name), []).append(index)
        return indices

    @contextmanager
    def _converting(self, column: Column) -> Iterator[pa.ChunkedArray]:
        values = self.columns[self.find(column)]
        try:
            yield values
        except CellError as error:
            cell = values[error.row].as_py()
            subject = "The value" if cell is None else quoted(str(cell).strip())
            raise self.error(error.row, column, f"{subject} {error.cause}.") from None
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            name = self.names[self.find(column)]
            raise FormatError(
                self.path, f"Column {name!r} holds {values.type}, which cannot be used here."
            ) from None


def _is_text(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def scan_table(
    path: PathLike,
    header: bool | None = None,
    *,
    headings: Collection[str] = (),
    keep_empty_rows: bool = False,
    filesystem: Any = None,
) -> Iterator[Table]:
    """A table in batches of a few megabytes. There is at least one, which may have no rows.

    Args:
        path: A Parquet file, or else delimited text, which may be compressed with gzip.
        header: Whether the first row holds names. By default it does if it has words above numbers.
        headings: Words that mark the first row as a header, for tables that are all text.
        keep_empty_rows: Keep rows of bare separators. Blank lines are always skipped.
        filesystem: The `pyarrow.fs.FileSystem` that holds `path`, if it is not the local one.
    """
    batches = _scan(path, header, headings, keep_empty_rows, filesystem)
    with closing(batches), ThreadPoolExecutor(1) as reader:
        if available_threads() == 1:
            yield from batches
            return
        batch = next(batches, None)
        while batch is not None:
            following = reader.submit(lambda: next(batches, None))  # parsed while the caller works
            yield batch
            batch = following.result()


def _scan(
    path: PathLike, header: bool | None, headings: Collection[str], keep_empty_rows: bool, filesystem: Any
) -> Generator[Table]:
    with reading(path), _open(path, filesystem) as (file, size):
        if suffix_of(path) in _WORKBOOK_SUFFIXES:
            raise FormatError(path, "Workbooks are not read. Save the sheet as CSV, in UTF-8.")
        if suffix_of(path) in PARQUET_SUFFIXES or file.peek(5).startswith(b"PAR1\x15"):
            yield from _scan_parquet(path, file, size)
            return
        source = DelimitedFile(path, unpacked_blocks(path, file, size), header, headings, keep_empty_rows)
        layout = source.layout
        names = layout.names or tuple(str(index + 1) for index in range(len(layout.kept)))
        mark = decimal_mark(cell for row in layout.sample for cell in row)
        named = layout.names is not None
        edges = (not named and layout.kept[0] > 0, not named and layout.kept[-1] < layout.width - 1)
        for columns, lines in source:
            yield Table(path, names, named, columns, [lines], layout.separator, mark, edges)


def read_table(
    path: PathLike,
    header: bool | None = None,
    *,
    headings: Collection[str] = (),
    keep_empty_rows: bool = False,
    filesystem: Any = None,
) -> Table:
    """A whole table. The arguments are those of `scan_table`."""
    batches, size = [], 0
    for batch in _scan(path, header, headings, keep_empty_rows, filesystem):
        batches.append(batch)
        size += sum(column.get_total_buffer_size() for column in batch.columns)
        require_memory(size, f"Reading the rest of {path}")
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        for parts in zip(*(batch.columns for batch in batches), strict=True)
    ]
    return replace(batches[0], columns=columns, line_runs=[batch.line_runs[0] for batch in batches])


@contextmanager
def _open(path: PathLike, filesystem: Any) -> Iterator[tuple[io.BufferedReader, int]]:
    if filesystem is None:
        with open(path, "rb") as file:
            yield file, os.fstat(file.fileno()).st_size
    else:
        with filesystem.open_input_file(os.fspath(path)) as remote:
            yield io.BufferedReader(remote), remote.size()


def _scan_parquet(path: PathLike, file: io.BufferedReader, size: int) -> Iterator[Table]:
    import pyarrow.parquet

    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        schema, metadata = parquet.schema_arrow, parquet.metadata
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_expansion(path, size, max(unpacked, metadata.num_rows * len(schema)))
        kept = [index for index, name in enumerate(schema.names) if not name.startswith("__index_level_")]
        names, done = tuple(schema.names[index].strip() for index in kept), 0
        rows = max(_PARQUET_BATCH_CELLS // max(len(schema), 1), 1)
        for batch in parquet.iter_batches(rows) if metadata.num_rows else [schema.empty_table()]:
            columns = [_plain(column) for column in pa.table(batch).select(kept).columns]
            yield Table(path, names, True, columns, [range(done + 1, done + len(batch) + 1)])
            done += len(batch)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise FormatError(path, f"This is not a readable Parquet file ({error}).") from None


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":  # finer than Python's own dates
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
