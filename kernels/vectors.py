"""Checking rows of numbers, dense or sparse, and laying them out for blocks."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.sparse_rows import SparseRows

Vectors = np.ndarray | SparseRows

_DENSE_FROM = 0.3  # share of stored entries from which dense arithmetic is quicker, at no cost in memory


def is_sparse(X: Any) -> bool:
    module = sys.modules.get("scipy.sparse")  # not imported, so no matrix can be sparse
    return module is not None and module.issparse(X)


def float_type(dtype: DTypeLike) -> np.dtype:
    """The type behind a `dtype=` argument."""
    if not any(np.dtype(known) == dtype for known in (np.float64, np.float32)):
        raise InputError(f"dtype must be float64 or float32, not {dtype!r}.")
    return np.dtype(dtype)


def as_vectors(X: Any) -> Any:
    """X as a finite matrix of floats: a NumPy array, or CSR with sorted columns. Copies only if needed."""
    matrix: Any = _as_csr(X) if is_sparse(X) else _as_array(X)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(
            f"The data must have one row of numbers for each item, but its shape is {matrix.shape}. "
            "For a single feature, use X.reshape(-1, 1)."
        )
    if matrix.dtype.kind in "cmM":
        raise InputError(f"The data holds values of type {matrix.dtype}. Convert them to real numbers.")
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(np.float64)
    finite = np.isfinite(matrix.data if is_sparse(matrix) else matrix)
    if not finite.all():
        at = int(finite.argmin())
        if is_sparse(matrix):
            row, column = int(np.searchsorted(matrix.indptr, at, side="right")) - 1, matrix.indices[at]
        else:
            row, column = divmod(at, matrix.shape[1])
        value = "NaN" if np.isnan(matrix[row, column]) else "infinity"
        raise InputError(f"The data holds {value} in row {row}, column {column} (counted from 0).")
    return matrix


def _as_csr(X: Any) -> Any:
    matrix = X.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_array(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
        return array if array.dtype.kind in "biufcmM" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(describe_bad_rows(X) or f"The data is not a matrix of numbers: {error}") from error


def describe_bad_rows(X: Any) -> str | None:
    """Where rows fail to form a matrix of numbers, if that is the trouble with them."""
    rows = np.asarray(X) if hasattr(X, "__array__") else X
    if not isinstance(rows, list | tuple | np.ndarray) or getattr(rows, "ndim", 1) == 0:
        return None
    for index, row in enumerate(rows):
        if isinstance(row, str):
            return (
                f"Row {index} is text, but this kernel reads numbers. Use a string kernel such as Spectrum."
            )
        if not isinstance(row, list | tuple | np.ndarray):
            return None
        if len(row) != len(rows[0]):
            return f"Row {index} has {len(row)} values, but row 0 has {len(rows[0])}."
        for column, cell in enumerate(row if getattr(row, "dtype", np.dtype(object)).kind in "OUS" else ()):
            try:
                float(cell)
            except TypeError, ValueError:
                return f"Row {index}, column {column} (counted from 0) holds {cell!r}, which is not a number."
    return None


def lay_out(matrix: Any, dtype: DTypeLike) -> Vectors:
    """A checked matrix in the form that blocks are computed from."""
    if not is_sparse(matrix):
        return np.ascontiguousarray(matrix, dtype)
    if matrix.nnz >= _DENSE_FROM * matrix.shape[0] * matrix.shape[1]:
        return matrix.astype(dtype).toarray()
    return SparseRows.of_csr(matrix, dtype)


def dense(data: Any) -> np.ndarray:
    """Rows as a NumPy array, whichever way they are stored."""
    return data.toarray() if hasattr(data, "toarray") else data


def squared_norms(data: Vectors) -> np.ndarray:
    if isinstance(data, SparseRows):
        return data.squared_norms()
    return np.einsum("ij,ij->i", data, data, dtype=np.float64)


def column_spread(matrix: Any) -> np.ndarray:
    """Each column's standard deviation, and 0 for one that is constant."""
    if is_sparse(matrix):
        mean, mean_square = (np.ravel(m.mean(axis=0)) for m in (matrix, matrix.multiply(matrix)))
        return np.sqrt(np.maximum(mean_square - mean**2, 0), dtype=np.float64)
    return (matrix - matrix[0]).std(axis=0, dtype=np.float64)


def alike(a: Vectors, b: Vectors, dtype: DTypeLike) -> tuple[Any, Any]:
    """Both sides in one layout and one type, which is at least as precise as `dtype`."""
    if a.shape[1] != b.shape[1]:
        raise InputError(f"One set of rows has {a.shape[1]} columns, but the other has {b.shape[1]}.")
    if isinstance(a, SparseRows) != isinstance(b, SparseRows):
        a, b = (SparseRows.of_dense(rows) if isinstance(rows, np.ndarray) else rows for rows in (a, b))
    common = np.result_type(a.dtype, b.dtype, dtype)
    return a.astype(common, copy=False), b.astype(common, copy=False)
