"""BLAS and LAPACK, in place on views of a C-ordered float64 matrix, without the GIL.

SciPy's wrappers copy any view that is not contiguous. Triangles here are lower ones, which Fortran reads
as upper ones, and so every product is turned around.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loaded now, so that limits on BLAS threads find its library)
from numba.extending import get_cython_function_address

_SMALLEST_SPLIT = 96


@cache
def _routine(name: str, arguments: int) -> Any:
    library = "lapack" if name in ("dpotrf", "dtrtri", "dlauum") else "blas"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(name: str, *arguments: Any) -> None:
    """Pass everything by reference, and a matrix as its address and its leading dimension."""
    passed: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            assert value.dtype == np.float64 and _has_contiguous_rows(value)
            leading = value.strides[0] // 8 if len(value) > 1 else value.shape[1]
            passed += value.ctypes.data, ctypes.byref(ctypes.c_int(max(leading, 1)))
        elif isinstance(value, int):
            passed.append(ctypes.byref(ctypes.c_int(value)))
        elif isinstance(value, float):
            passed.append(ctypes.byref(ctypes.c_double(value)))
        else:
            passed.append(value)
    _routine(name, len(passed))(*passed)


def _has_contiguous_rows(matrix: np.ndarray) -> bool:
    return matrix.shape[1] <= 1 or matrix.strides[1] == 8 or not matrix.size


def _operand(matrix: np.ndarray) -> tuple[bytes, np.ndarray]:
    return (b"N", matrix) if _has_contiguous_rows(matrix) else (b"T", matrix.T)


def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray, scale: float = 1, keep: float = 1) -> None:
    """out = keep * out + scale * a @ b. Either factor may be a transposed view."""
    (a_form, left), (b_form, right), (height, width) = _operand(a), _operand(b), out.shape
    _call("dgemm", b_form, a_form, width, height, len(b), float(scale), right, left, float(keep), out)


def add_square(out: np.ndarray, a: np.ndarray, scale: float = 1) -> None:
    """Add scale * a @ a.T to the lower triangle of `out`."""
    form, stored = _operand(a)
    _call("dsyrk", b"U", b"T" if form == b"N" else b"N", len(out), a.shape[1], float(scale), stored, 1.0, out)


def symmetric_product(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The product of a symmetric matrix, given by its lower triangle, and a vector."""
    out = np.empty(len(lower))
    _call("dsymv", b"U", len(lower), 1.0, lower, vector[:, None], 0.0, out[:, None])
    return out


def multiply_rows(lower: np.ndarray, rows: np.ndarray, scale: float = 1) -> None:
    """rows = scale * rows @ lower."""
    _call("dtrmm", b"L", b"U", b"N", b"N", len(lower), len(rows), float(scale), lower, rows)


def multiply_columns(lower: np.ndarray, columns: np.ndarray, transposed: bool = False) -> None:
    """columns = lower @ columns, or lower.T @ columns."""
    form = b"T" if transposed else b"N"
    _call("dtrmm", b"R", b"U", form, b"N", columns.shape[1], len(lower), 1.0, lower, columns)


def solve_rows(lower: np.ndarray, rows: np.ndarray, transposed: bool = False) -> None:
    """Replace each row r by the x for which lower @ x = r, or lower.T @ x = r."""
    size, form = len(lower), b"N" if transposed else b"T"
    if len(rows) == 1:
        _call("dtrsv", b"U", form, b"N", size, lower, rows.T)
    elif transposed or size <= _SMALLEST_SPLIT:
        _call("dtrsm", b"L", b"U", form, b"N", size, len(rows), 1.0, lower, rows)
    else:  # halving moves the work into products, which run faster than the library's own solve
        half = (size + 31) // 32 * 16
        solve_rows(lower[:half, :half], rows[:, :half])
        add_product(rows[:, half:], rows[:, :half], lower[half:, :half].T, -1)
        solve_rows(lower[half:, half:], rows[:, half:])


def _lapack(name: str, lower: np.ndarray, *flags: bytes) -> bool:
    status = ctypes.c_int()
    _call(name, b"U", *flags, len(lower), lower, ctypes.byref(status))
    return status.value == 0


def factorise(lower: np.ndarray) -> bool:
    """Replace a symmetric matrix by its Cholesky factor. False if it is not positive definite."""
    return _lapack("dpotrf", lower)


def invert(lower: np.ndarray) -> None:
    _lapack("dtrtri", lower, b"N")


def square(lower: np.ndarray) -> None:
    """Replace a triangle by that of lower.T @ lower."""
    _lapack("dlauum", lower)
