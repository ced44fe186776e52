"""Single cells of a delimited file: what they look like, and how text is kept safe in one."""

import re
import unicodedata

MISSING_NUMBERS = ("na", "n/a", "#n/a", "nan", "-nan", "null", "none", "?", "<na>")

# A spreadsheet runs a cell that starts with one of these marks, unless an apostrophe comes first. Text that
# already starts with apostrophes and a mark gets one more, so that reading always takes exactly one away.
FORMULA = r"'*[=+\-@\t\r]"
PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
NEEDS_QUOTES = r'[",;|\t\r\n]|^[#%]'

_NUMBER = re.compile(r"[-+−]?(?:[.,]?\d[\d.,\xa0\u202f]*+(?:e[-+]?\d++)?|inf|infinity)", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"\d{{4}}[-/.]\d\d?([-/.]\d\d?)?(?![\d.])|\d\d?([-/.])\d\d?\2\d\d|\d\d?[-. ]+{_MONTH}[-, ]+\d\d"
    rf"|{_MONTH}[- ]\d\d?",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some country's spelling."""
    return _NUMBER.fullmatch(cell) is not None


def is_date(cell: str) -> bool:
    """Whether a cell starts as a date does."""
    return _DATE.match(cell) is not None and not re.fullmatch(r"\d++\.\d++(?:[eE].*)?", cell)


def is_missing_number(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_NUMBERS


def folded(name: str) -> str:
    """A name without the differences that people do not mean: letter case, accent encoding and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def guarded(text: str) -> str:
    """Text that no spreadsheet will take for a formula."""
    return "'" + text if re.match(FORMULA, text) and not re.fullmatch(PLAIN_NUMBER, text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if re.match("'" + FORMULA, cell) else cell


def csv_cell(text: str) -> str:
    """Text as one cell of a CSV file."""
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if re.search(NEEDS_QUOTES, text) else text
