"""Files that are one long run of numbers, as UAI and libDAI models are."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.text import PathLike, line_at, quoted

_COMMENT = re.compile(r"(?:#|//|%).*")
_WORD = re.compile(r"\S+")
_SPACE = re.compile(r"\s")
_CHUNK = 1 << 18  # characters split at a time, since a list of words is ten times their size


def strip_comments(text: str) -> str:
    """The text without its comments, and with its lines where they were."""
    return _COMMENT.sub("", text) if any(mark in text for mark in "#/%") else text


def parse_numbers(text: str) -> NDArray[np.float64]:
    """The numbers between the white space of `text`. Raises `ValueError` if any word is not one."""
    if "_" in text:  # Python alone reads 1_0 as 10
        raise ValueError(text)
    if len(text) <= _CHUNK:
        return np.array(text.split(), dtype=np.float64)
    return np.concatenate([np.array(text[a:b].split(), dtype=np.float64) for a, b in _chunks(text)])


def first_non_number(text: str) -> re.Match[str]:
    """The first word of `text` that `parse_numbers` refuses."""
    start, stop = next((a, b) for a, b in _chunks(text) if not _is_numeric(text[a:b]))
    return next(word for word in _WORD.finditer(text, start, stop) if not _is_numeric(word[0]))


def _is_numeric(text: str) -> bool:
    try:
        parse_numbers(text)
    except ValueError:
        return False
    return True


def _chunks(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + _CHUNK)
        stop = space.end() if space else len(text)
        yield start, stop
        start = stop


def runs(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges `start .. start + length`, end to end."""
    return (starts - (np.cumsum(lengths) - lengths)).repeat(lengths) + np.arange(lengths.sum())


class NumberFile:
    """All the numbers of a file. The line that one stands on is worked out only for an error."""

    def __init__(self, path: PathLike, text: str) -> None:
        self.path, self._text = path, text
        try:
            self.values = parse_numbers(text)
        except ValueError:
            word = first_non_number(text)
            raise FormatError(
                path, f"{quoted(word[0])} is not a number.", line_at(text, word.start())
            ) from None

    def __len__(self) -> int:
        return len(self.values)

    def error(self, index: int, cause: str) -> FormatError:
        """An error at the line of the number with this index, or at the last line."""
        for start, stop in _chunks(self._text):
            count = len(self._text[start:stop].split())
            if index < count:
                word = next(islice(_WORD.finditer(self._text, start), index, None))
                return FormatError(self.path, cause, line_at(self._text, word.start()))
            index -= count
        return FormatError(self.path, cause, line_at(self._text, len(self._text.rstrip())))

    def truncated(self, what: str) -> FormatError:
        return self.error(len(self), f"The file ends before {what}. It is truncated, or a count is wrong.")

    def integer(self, index: int, what: str, lowest: int, highest: int) -> int:
        """One whole number within bounds."""
        if index >= len(self):
            raise self.truncated(what)
        return int(self.integers(np.array([index]), what, lowest, highest)[0])

    def integers(
        self, indices: NDArray[np.int64], what: str, lowest: int, highest: int | NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """Whole numbers within bounds, which may be an upper bound for each."""
        values = self.values[indices]
        good = (lowest <= values) & (values <= highest) & (values == np.floor(values))
        if not good.all():
            at = int(good.argmin())
            bound = highest if isinstance(highest, int) else highest[at]
            cause = (
                f"Expected {what}, a whole number from {lowest} to {bound:,}, but found {values[at]:.15g}."
            )
            raise self.error(int(indices[at]), cause)
        return values.astype(np.int64)

    def check_weights(self, weights: NDArray[np.float64], indices: NDArray[np.int64] | range) -> None:
        """Refuse table entries, found at these indices, that are negative or not finite."""
        good = (weights >= 0) & (weights < np.inf)
        if not good.all():
            at = int(good.argmin())
            value = weights[at]
            fault = "NaN" if np.isnan(value) else f"negative ({value:g})" if value < 0 else "infinite"
            raise self.error(
                int(indices[at]), f"A table entry is {fault}. Entries are finite weights from 0."
            )

    def check_ends_at(self, index: int, what: str) -> None:
        if index < len(self):
            raise self.error(index, f"More numbers follow {what}. A count is wrong.")
