"""NumPy's .npy files of numbers. Nothing is ever unpickled."""

import io
import math
import os
import tokenize
import warnings

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import FormatError
from beliefmesh.formats.text import PathLike, read_bytes, reading


def read_matrix(path: PathLike) -> NDArray[np.float64]:
    """A finite matrix. An array with one axis becomes one column."""
    packed = os.fspath(path).lower().endswith(".gz")
    with reading(path), io.BytesIO(read_bytes(path)) if packed else open(path, "rb") as file:
        shape, fortran_order, dtype = _header(path, file)
        if dtype.kind not in "biuf" or len(shape) not in (1, 2) or min(shape) < 1:
            raise FormatError(path, f"Expected rows of numbers, but found {dtype} values of shape {shape}.")
        start = file.tell()
        if file.seek(0, os.SEEK_END) - start < math.prod(shape) * dtype.itemsize:
            raise FormatError(path, f"The file is too short for an array of shape {shape}. It is truncated.")
        require_memory(math.prod(shape) * (dtype.itemsize + 8), f"Reading {path}")
        file.seek(start)
        flat = np.empty(math.prod(shape), dtype)
        file.readinto(flat.view(np.uint8).data)
    array = flat.reshape(shape, order="F" if fortran_order else "C")
    matrix = np.ascontiguousarray(array.reshape(len(array), -1), dtype=np.float64)
    if not np.isfinite(matrix).all():
        row, column = np.unravel_index(np.isfinite(matrix).argmin(), matrix.shape)
        raise FormatError(
            path, f"Row {row + 1}, column {column + 1} is {matrix[row, column]}, not a finite number."
        )
    return matrix


def _header(path: PathLike, file: io.BufferedIOBase) -> tuple[tuple[int, ...], bool, np.dtype]:
    readers = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
    try:
        with warnings.catch_warnings(action="ignore"):  # the header is parsed as Python, which may warn
            return readers[np.lib.format.read_magic(file)](file)
    except ValueError, KeyError, SyntaxError, TypeError, tokenize.TokenError:
        raise FormatError(path, "This is not a .npy file, or its header is damaged.") from None
