"""Dates and times in their usual spellings. One that can be read two ways is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefmesh.formats.table_values import CellError

_MONTHS = "january february march april may june july august september october november december"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(date + _TIME, re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",
        r"(?P<first>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{4}|\d\d)",
        r"(?:(?P<day>\d\d?)[-. ]+)?(?P<month>[a-z]{3,9})[-., ]+(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})[-. ]+(?P<day>\d\d?),? +(?P<year>\d{4}|\d\d)",
    )
]

Parts = dict[str, str]


def to_dates(column: pa.ChunkedArray) -> NDArray[np.datetime64]:
    """Moments in microseconds, with NaT for an empty cell. A time with a zone is turned to UTC."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.timestamp("us")).to_numpy()
    parts = [None if cell is None else _split(row, cell) for row, cell in enumerate(column.to_pylist())]
    day_first = _is_day_first(parts)
    moments = [
        None if fields is None else _moment(row, fields, day_first) for row, fields in enumerate(parts)
    ]
    return pa.array(moments, pa.timestamp("us")).to_numpy(zero_copy_only=False)


def is_serial_day(cell: str) -> bool:
    """Whether a number could be a recent date as spreadsheets count days, from 1900 or from 1904."""
    return re.fullmatch(r"[2-5]\d{4}([.,]\d+)?", cell) is not None


def _split(row: int, cell: str) -> Parts:
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(cell):
            if len(match["year"]) == 2:
                raise CellError(row, "is ambiguous: its year has two digits. Write dates as YYYY-MM-DD")
            return match.groupdict("")
    if is_serial_day(cell):
        raise CellError(
            row, "may be a spreadsheet's day number. Write dates as YYYY-MM-DD, or rename the column"
        )
    raise CellError(row, "is not a date. Write dates as YYYY-MM-DD")


def _is_day_first(parts: Sequence[Parts | None]) -> bool:
    """Which way round 01/02/2024 is, going by the numbers above 12 in its column."""
    pairs = {row: (int(p["first"]), int(p["other"])) for row, p in enumerate(parts) if p and "first" in p}
    for first, other in pairs.values():
        if max(first, other) > 12:
            return first > 12
    for row, (first, other) in pairs.items():
        if first != other:
            raise CellError(
                row, "is ambiguous: the day or the month may come first. Write dates as YYYY-MM-DD"
            )
    return True


def _moment(row: int, parts: Parts, day_first: bool) -> datetime:
    if "first" in parts:
        day, month = (parts["first"], parts["other"]) if day_first else (parts["other"], parts["first"])
    else:
        day, month = parts["day"] or "1", parts["month"]
    hour, minute, zone_hours, zone_minutes = (
        int(parts[name] or 0) for name in ("hour", "minute", "zone_hours", "zone_minutes")
    )
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    zone = timedelta(hours=zone_hours, minutes=zone_minutes) * (-1 if parts["sign"] == "-" else 1)
    seconds = float(parts["second"].replace(",", ".") or 0)
    with suppress(ValueError, OverflowError):
        if seconds < 61:
            start = datetime(int(parts["year"]), _month_number(month), int(day), hour, minute)
            return start + timedelta(seconds=seconds) - zone
    raise CellError(row, "is not a date that exists, in the order of day and month that its column has")


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return [name.startswith(month.lower()) for name in _MONTHS.split()].index(True) + 1
