"""Working out from its first lines how a delimited file is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded, is_date, is_missing_number, is_number, unguarded
from beliefmesh.formats.text import PathLike, suffix_of

MOST_COLUMNS = 100_000
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 4000
_MOST_TITLE_ROWS = 20
_SEPARATORS = "\t;|,"  # in order of preference: a comma may also be a decimal mark
_SPREADSHEET_ERROR = re.compile(r"\s*+#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_END = "\ufdd0"  # a line that no file holds


class Record(NamedTuple):
    """One row's trimmed cells, or None if a quotation in it is still open. `line` counts from 0."""

    line: int
    cells: list[str] | None


class Layout(NamedTuple):
    """Rows start at line `skip`, from 0, and have `width` cells, of which those in `kept` are ever filled."""

    separator: str
    skip: int
    width: int
    kept: tuple[int, ...]
    names: tuple[str, ...] | None
    hash_is_text: bool
    sample: list[list[str]]


def is_comment(line: str, separator: str, text_width: int | None) -> bool:
    """Whether a line is a comment. In a table of text, a full row such as `#tag,x` is data."""
    if not line.lstrip().startswith("#") or _SPREADSHEET_ERROR.match(line):
        return False
    return text_width != line.count(separator) + 1 or not re.match(r"\s*#[^\s#]", line)


def records(lines: Sequence[str], separator: str, text_width: int | None = None) -> Iterator[Record]:
    """The rows of these lines, without comments. A blank line has no cells. Raises `csv.Error`."""
    start: int | None = None

    def content() -> Iterator[str]:
        nonlocal start
        for number, line in enumerate([*lines, _END]):
            if start is None:
                if "#" in line and is_comment(line, separator, text_width):
                    continue
                start = number
            yield (line.replace("\t", " ").strip() if separator == " " else line) + "\n"

    for cells in csv.reader(content(), delimiter=separator, skipinitialspace=True):
        assert start is not None
        if start < len(lines):
            complete = not (cells and cells[-1].endswith(_END + "\n"))
            blank = not lines[start].strip() and separator not in lines[start].replace(" ", "")
            yield Record(start, [] if blank else [cell.strip() for cell in cells] if complete else None)
        start = None


def find_layout(path: PathLike, lines: list[str], header: bool | None, headings: Collection[str]) -> Layout:
    """The layout of a file that starts with these lines."""
    lines, hinted = _without_preamble(lines)
    separator = hinted or _find_separator(path, lines)
    rows = _sample(lines, separator)
    if (width := _usual_width(rows)[0]) > MOST_COLUMNS:
        raise FormatError(path, f"The table has {width:,} columns. The limit is {MOST_COLUMNS:,}.", 1)
    first = _first_table_row(rows, separator == " ", header, headings)
    body = [cells for _, cells in rows[first:] if any(cells)]
    if not body:
        raise FormatError(path, "The file holds no rows.", 1)
    start, width, names = rows[first][0], len(body[0]), None
    detected = _is_header(body[0], body[1:], headings)
    if start and not detected and header is not False:
        names = _commented_header(lines[start - 1].strip(), separator, body, header, headings)
    if names is None and (detected if header is None else header):
        names, body = body[0], body[1:]
        start += 1 + sum(name.count("\n") for name in names)
    hash_is_text = separator != " " and not (body and all(is_number(cells[0]) for cells in body))
    if names is None and separator == "," and first:
        _refuse_lone_decimal_column(path, rows[first - 1], body)
    while names is None and hash_is_text and start and _is_hash_row(lines[start - 1], separator, width):
        start -= 1
    kept = _used_columns(body, names, width)
    kept_names = None if names is None else tuple(unguarded(names[column]) for column in kept)
    return Layout(separator, start, width, kept, kept_names, hash_is_text, body)


def _without_preamble(lines: list[str]) -> tuple[list[str], str | None]:
    """The lines with Excel's `sep=;` and any `%` comments at the top made blank, and that separator."""
    lines = lines.copy()
    hint = re.fullmatch(r'"?sep=([,;|\t])"?[,;\s]*', lines[0]) if lines else None
    for number, line in enumerate(lines):
        if line.startswith(("% ", "%%")) or line in ("%", "") or (hint and number == 0):
            lines[number] = ""
        elif not line.startswith("#"):
            break
    return lines, hint[1] if hint else None


def _is_hash_row(line: str, separator: str, width: int) -> bool:
    return line.startswith("#") and not is_comment(line, separator, width)


def _used_columns(body: list[list[str]], names: list[str] | None, width: int) -> tuple[int, ...]:
    """Without names, only empty columns at the edges are left out: one between others is missing data."""
    rows = [*body, names or []]
    used = [column for column in range(width) if any(column < len(row) and row[column] for row in rows)]
    return tuple(used if names else range(used[0], used[-1] + 1))


def _sample(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    cell_count = 0
    with suppress(csv.Error):  # it is reported when the row is read
        for line, cells in islice(records(lines, separator), _SAMPLE_ROWS):
            if cells is None or (cell_count > _SAMPLE_CELLS and len(rows) > _MOST_TITLE_ROWS):
                break
            rows.append((line, cells))
            cell_count += len(cells)
    return rows


def _usual_width(rows: list[tuple[int, list[str]]]) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    counts = Counter(len(cells) for _, cells in rows if any(cells))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(counts.total(), 1)


def _find_separator(path: PathLike, lines: list[str]) -> str:
    shares = {}
    for separator in _SEPARATORS:
        width, share = _usual_width(_sample(lines, separator))
        shares[separator] = share if width > 1 else 0
    best = max(shares, key=lambda separator: shares[separator])
    rows = _sample(lines, " ")
    width, share = _usual_width(rows)
    numeric = all(map(is_number, next((cells for _, cells in reversed(rows) if cells), [])))
    if shares[best] and not (best == "\t" and numeric and share > shares[best]):
        return best
    # In a .csv file of one column, a space is more likely part of a name.
    return " " if width > 1 and (numeric or share == 1 or suffix_of(path) not in (".csv", ".tsv")) else "\t"


def _first_table_row(
    rows: list[tuple[int, list[str]]], spaced: bool, header: bool | None, headings: Collection[str]
) -> int:
    """The index of the row that follows any title and notes."""
    filled = [index for index, (_, cells) in enumerate(rows) if any(cells)]
    width = _usual_width(rows)[0]
    content = [rows[index][1] for index in filled]
    fullest = max((sum(map(bool, cells)) for cells in content if len(cells) == width), default=0)
    first = 0
    for place in range(1, min(len(filled), _MOST_TITLE_ROWS)):
        cells, above = content[place], content[:place]
        like_data = sum(len(row) == width and any(map(_is_value, row)) for row in above)
        before = above[-1]
        has_gaps = len(before) == width and all(_is_value(cell) for cell in before if cell)
        if _is_value(before[0]) or like_data > 2 or (has_gaps and any(map(_is_value, cells))):
            break
        if place == 1 and width == len(before) == 2 and not before[0] and _is_value(cells[0]):
            break  # one named column beside an index, as pandas writes it
        if len(cells) != width:
            continue
        set_apart = filled[place] > filled[place - 1] + 1
        partial = all(sum(map(bool, row)) < fullest or len(row) > width for row in above)
        if (set_apart or partial) and _is_header(cells, content[place + 1 :], headings):
            first = place
        elif first == 0 and partial:  # with no header to go by, only what cannot be a row is a title
            lone = all(sum(map(bool, row)) == 1 for row in above)
            notes = set_apart and (header or all(len(row) != width for row in above))
            sentence = is_number(cells[0]) and all(len(row) > width for row in above) and spaced
            first = place if lone or notes or sentence else 0
    return filled[first] if filled else 0


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _is_header(top: list[str], body: list[list[str]], headings: Collection[str]) -> bool:
    """Whether a row holds names: words above columns of numbers, or words known as headings."""
    known = set(map(folded, headings))
    words, numbers, fractional = 0, [], True
    for column, cell in enumerate(top):
        below = [row[column] for row in body if column < len(row) and not is_missing_number(row[column])]
        if folded(cell) in known and cell not in below:
            return True
        if _is_value(cell):
            numbers.append(cell)
            fractional &= any("." in value for value in below)
        elif not is_missing_number(cell) and 2 * sum(map(_is_value, below)) > len(below):
            words += 1
    if not numbers:
        return words > 0
    # Years, or the numbers that pandas gives to columns without names.
    counted = all(re.fullmatch(r"[0-9]{1,5}", cell) for cell in numbers) and len(numbers) > 1
    if counted and numbers == [str(int(numbers[0]) + step) for step in range(len(numbers))]:
        return (words > 0 and len(numbers[0]) == 4) or (numbers[0] == "0" and fractional and len(numbers) > 2)
    return words > len(numbers)


def _commented_header(
    line: str, separator: str, body: list[list[str]], header: bool | None, headings: Collection[str]
) -> list[str] | None:
    """The names in a comment just above the rows, as in `# x,y` or `#source,target`."""
    if separator == " " or not line.startswith("#") or separator not in line:
        return None
    cells = [cell.strip().strip('"') for cell in line[1:].split(separator)]
    if len(cells) != len(body[0]) or any(map(_is_value, cells)):
        return None
    return cells if _is_header(cells, body, headings) or (header and not line.startswith("# ")) else None


def _refuse_lone_decimal_column(path: PathLike, title: tuple[int, list[str]], body: list[list[str]]) -> None:
    line, cells = title
    pairs = all(len(row) == 2 and re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in body)
    if pairs and len(cells) == 1 and " " not in cells[0]:
        cause = (
            "This could be one column with decimal commas, or a title above two columns. "
            "Use decimal points, or name both columns."
        )
        raise FormatError(path, cause, line + 1)
