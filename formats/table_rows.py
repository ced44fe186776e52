"""The rows of a delimited file, block by block.

PyArrow parses a block whose lines are all ordinary rows. A block with anything else in it, such as a
comment or a fault, goes through the csv module, which knows the line of every row.
"""

import codecs
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from beliefmesh.base.budget import format_size
from beliefmesh.base.errors import FormatError
from beliefmesh.formats.table_layout import Layout, find_layout, records
from beliefmesh.formats.text import PathLike, decode, with_line_feeds

LONGEST_LINE = 16 * 10**6
_HEAD_BYTES = 1 << 20
_LINE_FEED, _SPACE = ord("\n"), ord(" ")
_NAME_FOR_SEPARATOR = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


class Rows(NamedTuple):
    """Columns of text, with null for an empty cell, and the line of each row."""

    columns: list[pa.ChunkedArray]
    lines: Sequence[int]


class DelimitedFile:
    """Iterating gives `Rows`: at least once, even if there are none."""

    def __init__(
        self,
        path: PathLike,
        blocks: Iterator[bytes],
        header: bool | None,
        headings: Collection[str],
        keep_empty: bool,
    ) -> None:
        self._path, self._keep_empty = path, keep_empty
        self._line = 1  # of the next block
        self._blocks = self._whole_lines(blocks)
        first = next(self._blocks, b"")
        head = first[: first.find(b"\n", _HEAD_BYTES) + 1 or None]
        self.layout: Layout = find_layout(path, _lines_of(path, head, 1), header, headings)
        self._first = b"".join(first.split(b"\n", self.layout.skip)[self.layout.skip :])
        self._line += self.layout.skip

    def __iter__(self) -> Iterator[Rows]:
        block: bytes | None = self._first
        while block is not None:
            rows, unfinished = self._parse(block)
            yield rows
            block = next(self._blocks, None)
            if unfinished and block is None:
                raise FormatError(self._path, "A quotation mark is never closed.", self._line)
            block = block and unfinished + block

    def _whole_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Blocks that end at the end of a line, with line feeds for line ends."""
        rest = b""
        for number, (block, following) in enumerate(pairwise(chain(blocks, [b""]))):
            block = block if number else block.removeprefix(codecs.BOM_UTF8)
            # A carriage return at the very end waits for the line feed that may start the next block.
            end = max(block.rfind(b"\n"), block.rfind(b"\r", max(len(block) - _HEAD_BYTES, 0), -1)) + 1
            whole, rest = ((rest, memoryview(block)[:end]), block[end:]) if end else ((), rest + block)
            if len(rest) > LONGEST_LINE:
                cause = f"A line is longer than {format_size(LONGEST_LINE)}, which is the limit."
                raise FormatError(self._path, cause, self._line)
            if rest and not following:  # in one batch with the others, as if it had its line end
                yield with_line_feeds(b"".join((*whole, rest, b"\n")))
            elif whole:
                yield with_line_feeds(b"".join(whole))

    def _parse(self, block: bytes) -> tuple[Rows, bytes]:
        """The rows of a block, and the lines at its end whose quotation is still open."""
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == _LINE_FEED))
        columns = self._parse_ordinary(block, count)
        if columns is None and self.layout.separator == " " and b'"' not in block:
            columns = self._parse_ordinary(_single_spaced(block), count)
        if columns is None:
            return self._parse_by_line(_lines_of(self._path, block, self._line))
        self._line += count
        return Rows(columns, range(self._line - count, self._line)), b""

    def _parse_ordinary(self, block: bytes, count: int) -> list[pa.ChunkedArray] | None:
        layout, spaced = self.layout, self.layout.separator == " "
        if (b"#" in block and re.search(rb"\n[ \t]*+#", b"\n" + block)) or (spaced and b"\t" in block):
            return None
        if b'"' in block and (block.count(b'"') % 2 or re.search(rb' "(?<=[,;|\t\n ] ")|\A "', block)):
            return None
        names = [str(column) for column in range(layout.width)]
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(block),
                pa.csv.ReadOptions(column_names=names),
                pa.csv.ParseOptions(delimiter=layout.separator),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [table.column(column) for column in layout.kept]
        empty_cells = sum(column.null_count for column in table.columns)
        stray = empty_cells - sum(column.null_count for column in columns) < count * (
            layout.width - len(columns)
        )
        if len(table) != count or stray or (spaced and empty_cells):
            return None
        return None if self._has_empty_row(block, columns) else columns

    def _has_empty_row(self, block: bytes, columns: list[pa.ChunkedArray]) -> bool:
        separator = self.layout.separator
        if separator == " " or (b" " not in block and not all(column.null_count for column in columns)):
            return False
        return re.search(rf'\n[ \t"{separator}]*+\n'.encode(), b"\n" + block) is not None

    def _parse_by_line(self, lines: list[str]) -> tuple[Rows, bytes]:
        layout, rows, numbers = self.layout, [], []
        done, latest = len(lines), -1
        try:
            for latest, cells in records(
                lines, layout.separator, layout.width if layout.hash_is_text else None
            ):
                if cells is None:
                    done = latest
                elif any(cells) or (self._keep_empty and len(cells) == layout.width):
                    rows.append(self._kept_cells(cells, self._line + latest))
                    numbers.append(self._line + latest)
        except csv.Error:
            cause = (
                f"A cell is longer than {csv.field_size_limit():,} characters. Is a quotation mark left open?"
            )
            raise FormatError(self._path, cause, self._line + latest + 1) from None
        self._line += done
        columns = [
            pa.chunked_array([[row[column] or None for row in rows]], pa.string())
            for column in range(len(layout.kept))
        ]
        return Rows(columns, numbers), "".join(line + "\n" for line in lines[done:]).encode()

    def _kept_cells(self, cells: list[str], line: int) -> list[str]:
        layout = self.layout
        if len(cells) == len(layout.kept) == layout.width:
            return cells
        if len(cells) > layout.kept[-1]:
            kept = [cells[column] for column in layout.kept]
            if sum(map(bool, kept)) == sum(map(bool, cells)):
                return kept
        separators = _NAME_FOR_SEPARATOR[layout.separator]
        found = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
        cause = f"This row has {found}, but the table has {len(layout.kept)} columns between {separators}."
        raise FormatError(self._path, cause, line)


def _lines_of(path: PathLike, block: bytes, first_line: int) -> list[str]:
    return decode(path, block, first_line).split("\n")[:-1]


def _single_spaced(block: bytes) -> bytes:
    """The block with one space between cells, and none at either end of a line."""
    data = np.frombuffer(b"\n" + block.replace(b"\t", b" "), np.uint8)
    data = data[:-1][(data[:-1] != _SPACE) | ((data[1:] != _SPACE) & (data[1:] != _LINE_FEED))]
    return data[1:][(data[1:] != _SPACE) | (data[:-1] != _LINE_FEED)].tobytes() + b"\n"
