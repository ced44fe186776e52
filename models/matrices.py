"""The matrices that builders take, dense or sparse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.tables import as_numbers


def as_sparse(matrix: Any, what: str) -> Any:
    """A CSR copy of a matrix of finite numbers, with sorted indices and no stored zero."""
    given = matrix if sparse.issparse(matrix) else as_numbers(matrix, what)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a real matrix, not {given.dtype} of shape {given.shape}.")
    rows = sparse.csr_array(given, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    require_entries(rows, np.isfinite(rows.data), f"{what} must be finite")
    return rows


def require_entries(rows: Any, good: NDArray[np.bool_], demand: str) -> None:
    """Refuse a CSR matrix unless all its stored entries are `good`."""
    if not good.all():
        at = int(good.argmin())
        row = rows.indptr.searchsorted(at, side="right") - 1
        raise InputError(f"{demand}, but entry [{row}, {rows.indices[at]}] is {rows.data[at]:g}.")


def one_for_each(values: ArrayLike, count: int, what: str) -> NDArray[np.float64]:
    """`count` finite numbers, from that many or from one."""
    numbers = as_numbers(values, what)
    if numbers.shape not in ((), (count,)):
        raise InputError(f"{what} must be one number or {count:,} of them, not of shape {numbers.shape}.")
    if not (finite := np.isfinite(numbers)).all():
        raise InputError(
            f"{what} must be finite, but item {finite.argmin()} is {numbers.flat[finite.argmin()]}."
        )
    return np.broadcast_to(numbers, count)


def rows_by_length(rows: Any) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """For each length of row in a CSR matrix: the rows, and the (rows, length) positions of their entries."""
    lengths = np.diff(rows.indptr)
    order = lengths.argsort(kind="stable")
    alike = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else []
    return [(own, rows.indptr[own, None] + np.arange(lengths[own[0]])) for own in alike]
