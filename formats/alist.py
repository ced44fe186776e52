"""MacKay's alist files, which hold a sparse matrix of zeros and ones, such as a code's parity checks.

A file has the numbers of columns (bits) and rows (checks), their largest degrees, each column's degree,
each row's, then each column's rows and each row's columns. Those count from 1, and zeros are padding.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from beliefmesh.formats.numbers import NumberFile, strip_comments
from beliefmesh.formats.text import PathLike, read_text

HOLDS_NAMES = False

_MOST = 2**31 - 1
_HEAD = 4


def read(path: PathLike) -> Any:
    """The matrix, as a (checks, bits) CSR array."""
    file = NumberFile(path, strip_comments(read_text(path)))
    bits = file.integer(0, "the number of bits", 1, _MOST)
    checks = file.integer(1, "the number of checks", 1, _MOST)
    start = _HEAD + bits + checks
    if len(file) < start:
        raise file.truncated(f"the degrees of {bits:,} bits and {checks:,} checks")
    bit_degrees = file.integers(np.arange(_HEAD, _HEAD + bits), "a bit's number of checks", 0, checks)
    check_degrees = file.integers(np.arange(_HEAD + bits, start), "a check's number of bits", 0, bits)
    if (ones := int(bit_degrees.sum())) != check_degrees.sum():
        raise file.error(
            _HEAD, f"The bits' degrees add up to {ones:,}, but the checks' to {check_degrees.sum():,}."
        )
    listed = start + np.flatnonzero(file.values[start:])
    if len(listed) < 2 * ones:
        hint = " (bits and checks are numbered from 1)" if len(file) - start == 2 * ones else ""
        raise file.truncated(f"both lists of its {ones:,} entries{hint}")
    if len(listed) > 2 * ones:
        file.check_ends_at(int(listed[2 * ones]), "the last check's bits")
    by_bit = _entries(file, listed[:ones], bit_degrees, checks, ("bit", "check"))
    by_check = _entries(file, listed[ones:], check_degrees, bits, ("check", "bit"))
    if (differences := (by_check - by_bit.T).tocoo()).nnz:
        at = differences.data.argmax()
        check, bit = int(differences.row[at]), int(differences.col[at])
        cause = f"Check {check + 1} lists bit {bit + 1}, but that bit does not list the check."
        raise file.error(int(listed[ones + by_check.indptr[check]]), cause)
    return by_check


def _entries(
    file: NumberFile, places: NDArray[np.int64], degrees: NDArray[np.int64], most: int, names: tuple[str, str]
) -> Any:
    """One of the two lists, as a matrix with a row for each item that lists others."""
    others = file.integers(places, f"the number of a {names[1]}", 1, most) - 1
    offsets = np.append(0, degrees.cumsum())
    matrix = sparse.csr_array((np.ones(len(others)), others, offsets), shape=(len(degrees), most))
    matrix.sum_duplicates()
    if matrix.nnz < len(others):
        item = int((np.diff(matrix.indptr) < degrees).argmax())
        cause = f"{names[0].capitalize()} {item + 1} lists a {names[1]} twice."
        raise file.error(int(places[degrees[:item].sum()]), cause)
    return matrix


def lines(matrix: Any) -> Iterator[str]:
    """The text for a sparse (checks, bits) matrix, padded with zeros as MacKay's own files are."""
    sides = (matrix.T.tocsr(), matrix.tocsr())
    degrees = [np.diff(side.indptr) for side in sides]
    largest = [int(own.max(initial=0)) for own in degrees]
    for row in (map(len, degrees), largest, *degrees):
        yield " ".join(map(str, row)) + "\n"
    for side, width in zip(sides, largest, strict=True):
        for members in np.split(side.indices + 1, side.indptr[1:-1]):
            yield " ".join(map(str, members.tolist())) + " 0" * (width - len(members)) + "\n"
