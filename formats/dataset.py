"""Data sets for the kernel methods, in whichever format they come."""

import os
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from beliefmesh.base.errors import FormatError
from beliefmesh.formats import npy, strings, table_data
from beliefmesh.formats.cells import is_date, is_missing_number, is_number
from beliefmesh.formats.data_record import DataLayout, Dataset
from beliefmesh.formats.labels import checked_classes
from beliefmesh.formats.table import PARQUET_SUFFIXES, Column, Table, read_table
from beliefmesh.formats.text import PathLike, quoted, read_head, suffix_of

__all__ = ["DataLayout", "Dataset", "read_dataset"]

_FORMAT_FOR_SUFFIX = {
    ".npy": "npy",
    **dict.fromkeys((".csv", *PARQUET_SUFFIXES), "table"),
    **dict.fromkeys((".fasta", ".fa", ".faa", ".fna"), "fasta"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
}
_SNIFFED_LINES = 100


def read_dataset(
    path: PathLike,
    target: Column | None = None,
    *,
    labelled: bool = True,
    regression: bool = False,
    missing_targets: bool = False,
    columns: Sequence[Column] | None = None,
    ignore: Sequence[Column] = (),
    like: DataLayout | None = None,
) -> Dataset:
    """Read CSV, Parquet, .npy, LIBSVM, FASTA, lines of text, or a folder of TU graphs.

    Args:
        path: The format goes by the extension, or else by the first lines. Text may be gzipped.
        target: A table's target column: a name, an index, or the text "first", "last" or a number from 1.
        labelled: Whether to find a target in a table when none is given: the column called target, label
            or class, or else the first if it alone is text, or else the last.
        regression: Whether targets must be numbers, which are then floats.
        missing_targets: In a regression, give NaN for an empty target instead of an error.
        columns: A table's feature columns. By default, all but the target and identifiers.
        ignore: Columns of a table to leave out.
        like: The layout of the training data, to read a test file the same way. Its target is optional.
            A LIBSVM file that uses features which the training file did not gives a wider matrix.
    """
    form = _format_of(path)
    if form in ("table", "npy"):
        headings = (*strings.TARGET_HEADINGS, *strings.TEXT_HEADINGS, *((like and like.names) or ()))
        named = [column for column in (target, *(columns or ()), *ignore) if isinstance(column, str)]
        headings += tuple(name for name in named if not is_number(name) and name not in ("first", "last"))
        table = _matrix_table(path) if form == "npy" else read_table(path, headings=headings)
        if like is None:
            choice = table_data.ColumnChoice(target, columns, ignore)
            layout = table_data.new_layout(table, choice, labelled, regression)
        else:
            layout = table_data.matched_layout(table, like, target)
        items, position = table_data.read_items(table, layout), layout.target_position
        labels = (
            None if position is None else table_data.read_target(table, position, regression, missing_targets)
        )
        dataset = Dataset(items, labels, layout)
    elif target is not None or columns is not None or ignore:
        raise FormatError(path, f"This file is read as {form}, which has no columns to choose from.")
    else:
        dataset = _read_other(path, form, like)
    dataset = _checked(path, dataset, regression, like)
    if like is not None or not labelled or dataset.target is None or dataset.target.dtype != object:
        return dataset

    def error_at(row: int, cause: str) -> FormatError:
        if form == "table":
            return table.error(row, position, cause)
        return FormatError(path, f"In item {row + 1:,}: {cause}")

    return dataset._replace(target=checked_classes(dataset.target, error_at))


def _read_other(path: PathLike, form: str, like: DataLayout | None) -> Dataset:
    if form == "libsvm":
        from beliefmesh.formats import libsvm

        return libsvm.read(path, like)
    if form == "graphs":
        from beliefmesh.formats import tu_graphs

        return tu_graphs.read(path)
    return strings.read_fasta(path) if form == "fasta" else strings.read_lines(path, form == "labelled text")


def _checked(path: PathLike, dataset: Dataset, regression: bool, like: DataLayout | None) -> Dataset:
    if like is not None and dataset.layout.kind != like.kind:
        raise FormatError(path, f"The file holds {dataset.layout.kind}, but the model takes {like.kind}.")
    if not regression or dataset.target is None:
        return dataset
    if dataset.target.dtype == object:
        word = next((label for label in dataset.target if not is_number(label)), dataset.target[0])
        raise FormatError(path, f"A regression needs numbers as targets, but one is {quoted(word)}.")
    return dataset._replace(target=dataset.target.astype(np.float64))


def _matrix_table(path: PathLike) -> Table:
    matrix = np.ascontiguousarray(npy.read_matrix(path).T)
    arrays = (pa.Array.from_buffers(pa.float64(), len(row), [None, pa.py_buffer(row)]) for row in matrix)
    names = tuple(str(index + 1) for index in range(len(matrix)))
    return Table(path, names, False, [pa.chunked_array([a]) for a in arrays], [range(1, matrix.shape[1] + 1)])


def _format_of(path: PathLike) -> str:
    suffix = suffix_of(path)
    if os.path.isdir(path):
        return "graphs"
    if suffix in _FORMAT_FOR_SUFFIX or (os.path.exists(path) and not os.path.isfile(path)):
        return _FORMAT_FOR_SUFFIX.get(suffix, "table")  # a pipe cannot be looked into first
    head = read_head(path).decode("utf-8-sig", errors="replace")
    lines = [line for line in head.splitlines() if line.strip() and line[0] not in "#;"][:_SNIFFED_LINES]
    if not lines or head.startswith("PAR1"):
        return "table"
    if lines[0].lstrip().startswith(">"):
        return "fasta"
    if _most(lines, _is_libsvm_line) and any(":" in line for line in lines):
        return "libsvm"
    if _most(lines, _is_labelled_text) and not _is_text_first(lines):
        return "labelled text"
    delimited = (
        suffix == ".tsv" or _most(lines, lambda line: "\t" in line.strip()) or _starts_with_labels(lines)
    )
    return "table" if delimited or _most(lines, _is_mostly_values) else "text"


def _starts_with_labels(lines: list[str]) -> bool:
    """Whether every line starts with a word and a comma or semicolon, and the words repeat."""
    starts = [re.match(r"[^\s,;]{1,30}[,;](?! )", line) for line in lines]
    return all(starts) and 2 * len({start[0] for start in starts if start}) <= len(lines)


def _most(lines: list[str], test: Callable[[str], bool]) -> bool:
    return 2 * sum(map(test, lines)) > len(lines)


def _is_libsvm_line(line: str) -> bool:
    return (
        re.match(r"\s*+([-+.\de]++\s*+$|(\S++\s++)??(qid|\d++):[^\s:]++(\s++\d++:|\s*+$|\s*+#))", line)
        is not None
    )


def _is_labelled_text(line: str) -> bool:
    label, _, text = line.partition("\t")
    is_text = bool(text) and "\t" not in text.strip() and not _is_mostly_values(text)
    return is_text and len(label) < 100 and not is_date(label) and not re.fullmatch(r"-?\d*[.,]\d+", label)


def _is_text_first(lines: list[str]) -> bool:
    """Whether it is the second column that repeats, as labels do."""
    firsts, _, seconds = zip(*(line.partition("\t") for line in lines), strict=True)
    return len(set(seconds)) < len(set(firsts))


def _is_mostly_values(line: str) -> bool:
    cells = re.split(r'[,;|\s"]+', line[:1000].strip(' "'))
    return 2 * sum(is_number(cell) or is_date(cell) or is_missing_number(cell) for cell in cells) >= len(
        cells
    )
