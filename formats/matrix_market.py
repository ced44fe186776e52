"""Matrix Market files of real numbers: a precision matrix, and its potential."""

import re
from typing import Any

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.numbers import NumberFile, strip_comments
from beliefmesh.formats.text import PathLike, read_text, suffix_of
from beliefmesh.nodes.gaussian import GaussianGraph
from beliefmesh.nodes.gaussian_arrays import Floats
from beliefmesh.nodes.gaussian_terms import matrix_entries
from beliefmesh.nodes.graph import MOST_VARIABLES

_BANNER = re.compile(r"\s*%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+(\S+)[^\S\n]+(\S+)", re.I)


def read(path: PathLike, potential: PathLike | None = None) -> GaussianGraph:
    """The graph of a precision matrix. `potential` is a column in Matrix Market, or just its numbers."""
    matrix = _matrix(path, read_text(path))
    if matrix.nnz < matrix.shape[0]:  # before anything as long as a made-up size is allocated
        raise FormatError(path, "The precision matrix is not positive definite: its diagonal has a gap.")
    potentials = None if potential is None else _column(potential, matrix.shape[0])
    try:
        return GaussianGraph.from_entries(matrix_entries(matrix, potentials, first_index=1))
    except InputError as error:
        raise FormatError(path, str(error)) from None


def _column(path: PathLike, size: int) -> Floats:
    text = read_text(path)
    if suffix_of(path) == ".mtx" or _BANNER.match(text):
        matrix = _matrix(path, text)
        if matrix.shape not in ((size, 1), (1, size)):
            raise FormatError(path, f"The potential must have shape {(size, 1)}, not {matrix.shape}.")
        return matrix.toarray().ravel()
    file = NumberFile(path, strip_comments(text))
    if len(file) != size:
        raise FormatError(path, f"The potential needs {size:,} numbers, but the file holds {len(file):,}.")
    return _finite(file).values


def _finite(file: NumberFile) -> NumberFile:
    if not np.isfinite(file.values).all():
        raise file.error(int(np.isfinite(file.values).argmin()), "A number is NaN or infinite.")
    return file


def _matrix(path: PathLike, text: str) -> Any:
    """A SciPy COO array. Repeated entries add up, as is the convention."""
    from scipy import sparse

    banner = _BANNER.match(text)
    if banner is None:
        example = "%%MatrixMarket matrix coordinate real symmetric"
        raise FormatError(path, f"A Matrix Market file starts with a line such as {example!r}.", 1)
    layout, field, symmetry = (word.lower() for word in banner.groups())
    if field not in ("real", "double", "integer") or symmetry not in ("general", "symmetric"):
        cause = (
            f"The matrix must be real or integer, and general or symmetric, not {field!r} and {symmetry!r}."
        )
        raise FormatError(path, cause, 1)
    file, mirrored = _finite(NumberFile(path, strip_comments(text))), symmetry == "symmetric"
    height = file.integer(0, "the number of rows", 1, MOST_VARIABLES)
    width = file.integer(1, "the number of columns", 1, MOST_VARIABLES)
    if mirrored and height != width:
        raise file.error(1, f"A symmetric matrix is square, not {height:,} by {width:,}.")
    rows, columns, values = (_listed if layout == "coordinate" else _dense)(file, height, width, mirrored)
    if mirrored:
        off = rows != columns
        rows, columns, values = (
            np.r_[rows, columns[off]],
            np.r_[columns, rows[off]],
            np.r_[values, values[off]],
        )
    return sparse.coo_array((values, (rows.astype(np.int32), columns.astype(np.int32))), (height, width))


def _expect(file: NumberFile, count: int) -> None:
    if len(file) < count:
        raise file.truncated("its last entry")
    file.check_ends_at(count, "the last entry")
    require_memory(40 * count, f"Reading {file.path}")


def _listed(file: NumberFile, height: int, width: int, mirrored: bool) -> tuple[Any, Any, Floats]:
    _expect(file, 3 + 3 * file.integer(2, "the number of entries", 0, 2**53))
    starts = np.arange(3, len(file), 3)
    rows = file.integers(starts, "a row", 1, height) - 1
    columns = file.integers(starts + 1, "a column", 1, width) - 1
    above, below = rows < columns, rows > columns
    if mirrored and above.any() and below.any():
        twice = above & np.isin(columns * width + rows, (rows * width + columns)[below])
        if twice.any():
            cause = "This entry is listed on both sides of the diagonal. List one side, or write 'general'."
            raise file.error(int(starts[twice.argmax()]), cause)
    return rows, columns, file.values[5::3]


def _dense(file: NumberFile, height: int, width: int, mirrored: bool) -> tuple[Any, Any, Floats]:
    """Column by column, and of a symmetric matrix only the lower triangle."""
    _expect(file, 2 + (height * (height + 1) // 2 if mirrored else height * width))
    columns, rows = np.triu_indices(height) if mirrored else np.divmod(np.arange(height * width), height)
    return rows, columns, file.values[2:]
