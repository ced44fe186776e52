"""One compiled variant for each float type.

Left to itself, Numba compiles again for every mix of read-only, writable and strided arguments.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from beliefmesh.kernels.sparse_rows import SparseRows


def source(item: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that is only read."""
    return types.Array(item, dimensions, "C", readonly=True)


def sparse_source(real: Any) -> Any:
    """The type of `sparse_arrays`."""
    return types.Tuple([source(types.int64)] * 3 + [source(real)])


def sparse_arrays(rows: SparseRows) -> tuple[np.ndarray, ...]:
    return rows.starts, rows.ends, rows.keys, rows.values


@cache
def variant(
    function: Any, signature: Callable[[Any], tuple[Any, ...]], dtype: np.dtype
) -> Callable[..., Any]:
    """`function` compiled for `signature(dtype)`. It trusts its caller to pass exactly those types."""
    return function.compile(signature(from_dtype(dtype)))


def workspace(out: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`out` if compiled code can write rows of `dtype` into it, or else an array to copy from."""
    return out if out.dtype == dtype and out.strides[1] == out.itemsize else np.empty(out.shape, dtype)
