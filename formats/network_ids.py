"""Columns of node ids: NumPy int64 or uint64, or else Arrow text. Any of them can be sorted and looked up."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import MISSING_NUMBERS, folded
from beliefmesh.formats.table import Table
from beliefmesh.formats.table_values import as_numpy, first_true
from beliefmesh.formats.text import quoted

Ids = Any
TEXT = "text"
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,19})$"
# As pandas, R and NumPy save whole numbers. From 1e11 a spreadsheet rounds them, and only NumPy's are exact.
_WHOLE_FLOAT = (
    r"^-?((0|[1-9][0-9]{0,14})(\.0+)?|[0-9](\.[0-9]+)?[eE]\+(0[0-9]|10)|[0-9]\.[0-9]{18}e\+1[1-4])$"
)
_ROUNDED = r"^-?[0-9][.,][0-9]+[eE]\+[1-9][0-9]$"
_NO_VALUE = r"^(?i:" + "|".join(map(re.escape, MISSING_NUMBERS)) + r"|-?inf|#[A-Z/0]+[!?])$"
_LARGEST_EXACT_FLOAT = 2**53
_STRAY_SHARE, _FEWEST_NUMBERS = 0.01, 3
_SPARSEST_TABLE = 4  # a table over the range of the ids beats sorting up to this many slots for each


def kind_of(ids: Ids) -> str:
    return ids.dtype.name if isinstance(ids, np.ndarray) else TEXT


def read_ids(table: Table, column: int, as_text: bool = False) -> Ids:
    """Integers if all cells are whole numbers, and else text. An empty cell is an error."""
    values = table.columns[column]
    if not as_text:
        if values.type == pa.uint64() and not values.null_count:
            return as_numpy(values, np.uint64)
        if not pa.types.is_floating(values.type) and (integers := table.integers(column)) is not None:
            return integers
    text = table.text(column)
    if text.null_count:
        raise table.error(first_true(text.is_null()) or 0, column, "The node's id is missing.")
    if not as_text:
        with suppress(pa.ArrowInvalid):
            if pa.types.is_floating(values.type):
                _refuse_rounded(table, column, pc.greater_equal(pc.abs(values), float(_LARGEST_EXACT_FLOAT)))
                return as_numpy(values.cast(pa.int64()), np.int64)
            if _all_match(text, _PLAIN_INTEGER):
                return as_numpy(text.cast(pa.uint64()), np.uint64)
            if _all_match(text, _WHOLE_FLOAT):
                return as_numpy(text.cast(pa.float64()).cast(pa.int64()), np.int64)
    return text.cast(pa.large_string()).combine_chunks()


def find_stray(table: Table, column: int, text: pa.Array) -> FormatError | None:
    """The error to give for a rare word among numbers, which is more likely a broken row than a node.

    A mark for a missing value, or a rounded number, is refused at once.
    """
    if table.kind(column) != "number":
        return None
    _refuse_rounded(table, column, pc.match_substring_regex(text, _ROUNDED))

    def error_at(row: int) -> FormatError:
        cause = f"The ids are numbers, but {quoted(text[row].as_py())} is not."
        return table.error(row, column, f"{cause} If it is a node, use --text-ids.")

    if (row := first_true(pc.match_substring_regex(text, _NO_VALUE))) is not None:
        raise error_at(row)
    words = pc.invert(pc.match_substring_regex(text, r"^-?[0-9][0-9.]*$"))
    rare = words.true_count <= min(max(1, _STRAY_SHARE * len(text)), len(text) - _FEWEST_NUMBERS)
    return error_at(row) if rare and (row := first_true(words)) is not None else None


def _refuse_rounded(table: Table, column: int, rounded: pa.Array) -> None:
    if (row := first_true(rounded)) is not None:
        cause = f"The id {table.columns[column][row]} has been rounded, so different nodes may share it."
        raise table.error(row, column, f"{cause} Keep ids as integers or text.")


def lookalikes(names: Iterable[str]) -> str | None:
    """The first two names that may be one, typed in two ways, as words for a message."""
    first_spelling: dict[str, str] = {}
    for name in names:
        if (other := first_spelling.setdefault(folded(name).rstrip("."), name)) != name:
            show = ascii if normalize("NFC", other) == normalize("NFC", name) else repr
            return f"{show(other)} and {show(name)}"
    return None


def _all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    likely = len(text) and re.match(pattern, text[0].as_py())
    return bool(likely and pc.all(pc.match_substring_regex(text, pattern)).as_py())


def to_arrow(values: Ids) -> pa.Array:
    """Without a copy, and without `pyarrow.array`, which imports pandas."""
    if not isinstance(values, np.ndarray):
        return values
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_list(values: Sequence[int] | Sequence[str]) -> pa.Array:
    """As `to_arrow` does, this keeps pandas from being imported."""
    if all(isinstance(value, int) for value in values):
        return to_arrow(np.array(values, np.int64))
    encoded = [str(value).encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def true_rows(mask: pa.Array) -> NDArray[np.intp]:
    return as_numpy(pa.chunked_array([pc.indices_nonzero(mask)]), np.intp)


def common_kind(columns: Sequence[Ids]) -> str:
    kinds = {kind_of(ids) for ids in columns if len(ids)}
    if len(kinds) <= 1:
        return kinds.pop() if kinds else kind_of(columns[0])
    return TEXT if TEXT in kinds or any(len(ids) and ids.min() < 0 for ids in columns) else "uint64"


def as_kind(ids: Ids, kind: str) -> Ids:
    """The same ids as another kind, which must be able to hold them."""
    if kind_of(ids) == kind:
        return ids
    if kind == TEXT:
        return to_arrow(ids).cast(pa.large_string())
    return as_numpy(pa.chunked_array([to_arrow(ids).cast(kind)]), np.dtype(kind).type)


def fitting(ids: Ids, kind: str) -> NDArray[np.intp]:
    """The positions of the ids that this kind can hold."""
    if kind in (TEXT, kind_of(ids)):
        return np.arange(len(ids))
    limits = np.iinfo(kind)
    if isinstance(ids, np.ndarray):
        return np.flatnonzero((ids >= limits.min) & (ids <= limits.max))
    plain = true_rows(pc.match_substring_regex(ids, _PLAIN_INTEGER))
    return plain[[limits.min <= int(text) <= limits.max for text in take(ids, plain).to_pylist()]]


def concatenate(columns: Sequence[Ids]) -> Ids:
    if len(columns) == 1:
        return columns[0]
    kind = common_kind(columns)
    columns = [as_kind(ids, kind) for ids in columns]
    return pa.concat_arrays(columns) if kind == TEXT else np.concatenate(columns)


def take(ids: Ids, positions: NDArray[np.integer]) -> Ids:
    return ids.take(positions, axis=0) if isinstance(ids, np.ndarray) else ids.take(to_arrow(positions))


def item(ids: Ids, position: int) -> int | str:
    return ids[position : position + 1].tolist()[0]


def distinct(ids: Ids) -> tuple[Ids, NDArray[np.int32]]:
    """The different ids in ascending order, and the position among them of each one given."""
    if not isinstance(ids, np.ndarray):
        encoded = ids.dictionary_encode()
        order = as_numpy(pa.chunked_array([pc.array_sort_indices(encoded.dictionary)]), np.uint64)
        codes = as_numpy(pa.chunked_array([encoded.indices]), np.int32)
        return take(encoded.dictionary, order), _scattered(np.arange(len(order)), order).take(codes)
    if len(ids) and int(ids.max()) - int(lowest := ids.min()) < _SPARSEST_TABLE * len(ids):
        slots = (ids - lowest).view(np.int64)
        present = np.zeros(slots.max() + 1, bool)
        present[slots] = True
        positions = present.cumsum(dtype=np.int32) - np.int32(1)
        return np.flatnonzero(present).astype(ids.dtype) + lowest, positions.take(slots)
    order = ids.argsort()
    ordered = ids.take(order)
    first = starts_of_runs(ordered)
    return ordered[first], _scattered(first.cumsum(dtype=np.int32) - np.int32(1), order)


def _scattered(values: NDArray[np.integer], positions: NDArray[np.integer]) -> NDArray[np.int32]:
    result = np.empty(len(values), np.int32)
    result[positions] = values
    return result


def starts_of_runs(ordered: NDArray[np.integer]) -> NDArray[np.bool_]:
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def cuts_of(ordered: Ids, splitters: Sequence[int | str]) -> NDArray[np.int64]:
    """Where each range starts among ascending ids, and where the last ends. Splitters start the ranges."""
    key = int if isinstance(ordered, np.ndarray) else pa.LargeStringScalar.as_py
    return np.array([0, *(bisect_left(ordered, splitter, key=key) for splitter in splitters), len(ordered)])


def positions_in(ordered: Ids, ids: Ids) -> NDArray[np.int32]:
    """Where each id is among distinct ascending ones, or -1."""
    if not isinstance(ids, np.ndarray):
        found, positions = pc.index_in(ids, ordered), np.full(len(ids), -1, np.int32)
        positions[true_rows(found.is_valid())] = as_numpy(pa.chunked_array([found.drop_null()]), np.int32)
        return positions
    positions = ordered.searchsorted(ids).astype(np.int32)
    return np.where(ordered.take(positions, mode="clip") == ids, positions, np.int32(-1))
