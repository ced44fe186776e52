"""Columns of text as numbers, in the spellings that people and spreadsheets use."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.formats.cells import MISSING_NUMBERS

# 1,234 and 1.234 can be read both ways. Anything else with a mark between digits shows which is decimal.
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_SPACES = " '\xa0\u202f"
_OTHER_MARK = {".": ",", ",": "."}


class CellError(Exception):
    """A cell cannot be read. `cause` completes a sentence that starts with the cell's text."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def as_numpy(column: pa.ChunkedArray, dtype: type[np.number]) -> NDArray[Any]:
    """A column without nulls as a new array. Arrow's own `to_numpy` would import pandas."""
    size = np.dtype(dtype).itemsize
    parts = [np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * size) for c in column.chunks if len(c)]
    return np.concatenate([np.empty(0, dtype), *parts])


def first_true(mask: pa.ChunkedArray) -> int | None:
    return pc.index(mask, True).as_py() if pc.any(mask).as_py() else None


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    return rf"[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells show beyond doubt, if they show just one."""
    telling = [cell for cell in cells if ("." in cell or "," in cell) and not re.fullmatch(_EITHER_WAY, cell)]
    marks = [mark for mark in ".," if any(map(re.compile(_number_pattern(mark)).fullmatch, telling))]
    return marks[0] if len(marks) == 1 else None


def to_numbers(column: pa.ChunkedArray, mark: str | None, semicolons: bool) -> pa.ChunkedArray:
    """Floats, with null where a value is missing. `mark` is the file's decimal mark, if that is known."""
    if mark == "." or (mark is None and not semicolons):
        for plain in (lambda: column, lambda: pc.ascii_trim_whitespace(column)):
            with suppress(pa.ArrowInvalid):
                return plain().cast(pa.float64())
    text = pc.replace_substring(pc.utf8_trim_whitespace(column), "−", "-")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(["", *MISSING_NUMBERS])), None, text)
    mark = mark or _column_mark(text, semicolons)
    valid = pc.match_substring_regex(text, rf"^(?:{_number_pattern(mark)}|[-+]?(?i:inf|infinity))$")
    if (row := first_true(pc.invert(valid))) is not None:
        other = re.fullmatch(_number_pattern(_OTHER_MARK[mark]), text[row].as_py(), re.ASCII)
        raise CellError(
            row, f"does not use the file's decimal mark, {mark!r}" if other else "is not a number"
        )
    grouping = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    if pc.any(pc.match_substring_regex(text, grouping)).as_py():
        text = pc.replace_substring_regex(text, grouping, "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def _column_mark(text: pa.ChunkedArray, semicolons: bool) -> str:
    either_way = pc.match_substring_regex(text, f"^{_EITHER_WAY}$")
    marked = pc.match_substring_regex(text, "[.,]")
    telling = text.filter(pc.and_not(marked, either_way))[:1000].to_pylist()
    if mark := decimal_mark(telling) or decimal_mark(telling[:1]):
        return mark
    row = first_true(either_way)
    if row is None:
        return "."
    mark = text[row].as_py()[-4]
    # Files with semicolons come from countries with decimal commas, and the others from those with points.
    if mark == ("," if semicolons else ".") or (mark == "." and pc.all(either_way).as_py()):
        return mark
    raise CellError(
        row, f"is ambiguous: {mark!r} may mark decimals or thousands. Save without thousands marks"
    )


def to_integers(column: pa.ChunkedArray) -> NDArray[np.int64] | None:
    """Integers, if every cell is one in its plain spelling: 007 and 7 are different names."""
    if column.null_count:
        return None
    try:
        values = column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return None if any(map(_has_leading_zero, column.chunks)) else as_numpy(values, np.int64)


def _has_leading_zero(numbers: pa.StringArray) -> bool:
    if len(numbers) == 0:
        return False
    _, offset_buffer, characters = numbers.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(numbers) + 1, 4 * numbers.offset)
    # Only the minus sign and 0 come before 1 in ASCII.
    suspects = np.frombuffer(characters, np.uint8).take(offsets[:-1]) < ord("1")
    if not (suspects & (np.diff(offsets) > 1)).any():
        return False
    return bool(pc.any(pc.match_substring_regex(numbers, "^(0.|-0)")).as_py())
