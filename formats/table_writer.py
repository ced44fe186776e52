"""The one writer of tables: CSV, TSV and Parquet."""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beliefmesh.base.errors import InputError
from beliefmesh.formats.cells import FORMULA, NEEDS_QUOTES, PLAIN_NUMBER, csv_cell
from beliefmesh.formats.table import PARQUET_SUFFIXES
from beliefmesh.formats.text import PathLike, binary_output, check_writable, suffix_of

Columns = Mapping[str, Any]
"""Equally long lists, NumPy arrays or Arrow arrays, by name. None and NaN are written as empty cells."""

_SEPARATOR_FOR_SUFFIX = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_CELLS_AT_ONCE = 1 << 19


def check_table_path(path: PathLike | None) -> None:
    """Refuse a path that `write_table` could not write, before any long work is done for it."""
    if path is None:
        return
    if suffix_of(path) not in (*_SEPARATOR_FOR_SUFFIX, *PARQUET_SUFFIXES):
        raise InputError(f"Cannot write {path}: a table's extension must be .csv, .tsv or .parquet.")
    check_writable(path)


def write_table(path: PathLike | None, columns: Columns | Iterable[Columns]) -> None:
    """Write columns, or batches of them, to a file that appears whole, or as CSV to standard output."""
    check_table_path(path)
    batches = map(pa.table, [columns] if isinstance(columns, (Mapping, pa.Table)) else columns)
    if path is None:
        sys.stdout.writelines(str(piece, "utf-8") for piece in _delimited(batches, ","))
        return
    with binary_output(path) as file:
        if suffix_of(path) in PARQUET_SUFFIXES:
            _write_parquet(file, batches)
        else:
            file.writelines(_delimited(batches, _SEPARATOR_FOR_SUFFIX[suffix_of(path)]))


def _write_parquet(file: io.BufferedIOBase, batches: Iterator[pa.Table]) -> None:
    import pyarrow.parquet

    first = next(batches, pa.table({}))
    repetitive = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=repetitive) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch.cast(first.schema))


def _delimited(batches: Iterable[pa.Table], separator: str) -> Iterator[bytes]:
    # Arrow's own writer quotes every string or none, so the lines are joined here.
    for number, table in enumerate(batches):
        if number == 0:
            yield (separator.join(map(csv_cell, table.column_names)) + "\n").encode()
        for batch in table.to_batches(max(_CELLS_AT_ONCE // max(table.num_columns, 1), 1)):
            empty = '""' if table.num_columns == 1 else ""  # or the row would be a blank line
            cells = [_cells(column) for column in batch.columns]
            lines = pc.binary_join_element_wise(
                *cells, separator, null_handling="replace", null_replacement=empty
            )
            if len(lines):
                whole = pa.ListArray.from_arrays([0, len(lines)], lines)
                yield pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes() + b"\n"


def _cells(column: pa.Array) -> pa.Array:
    """What `csv_cell` does, for a whole column."""
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
    text = column.cast(pa.string())
    if (
        pa.types.is_integer(column.type)
        or not pc.any(pc.match_substring_regex(text, f"^{FORMULA}|{NEEDS_QUOTES}")).as_py()
    ):
        return text
    is_plain_number = pc.match_substring_regex(text, f"^{PLAIN_NUMBER}$")
    text = pc.if_else(is_plain_number, text, pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1"))
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, NEEDS_QUOTES), in_quotes, text)
