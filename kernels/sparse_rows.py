"""Rows of (key, value) pairs: sparse vectors, and the feature counts of strings and graphs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@dataclass
class SparseRows:
    """Row i is `keys[starts[i]:ends[i]]` with its `values`, so choosing rows copies no entries.

    Keys are column numbers in rising order, or else 64-bit hashes of features, and then `width` is 0.
    """

    starts: np.ndarray
    ends: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    width: int = 0

    @classmethod
    def of_offsets(
        cls, offsets: np.ndarray, keys: np.ndarray, values: np.ndarray, width: int = 0
    ) -> SparseRows:
        offsets = offsets.astype(np.int64, copy=False)
        return cls(offsets[:-1], offsets[1:], keys.astype(np.int64, copy=False), values, width)

    @classmethod
    def of_csr(cls, matrix: Any, dtype: DTypeLike) -> SparseRows:
        values = np.ascontiguousarray(matrix.data, dtype)
        return cls.of_offsets(matrix.indptr, matrix.indices, values, matrix.shape[1])

    @classmethod
    def of_dense(cls, matrix: np.ndarray) -> SparseRows:
        stored = matrix != 0
        offsets = np.append(0, np.cumsum(stored.sum(axis=1)))
        return cls.of_offsets(
            offsets, np.flatnonzero(stored) % matrix.shape[1], matrix[stored], matrix.shape[1]
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> SparseRows:
        starts, ends = np.ascontiguousarray(self.starts[rows]), np.ascontiguousarray(self.ends[rows])
        return SparseRows(starts, ends, self.keys, self.values, self.width)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.compact())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def compact(self) -> SparseRows:
        """The same rows, with their entries in order and no others."""
        offsets = np.append(0, np.cumsum(self.ends - self.starts))
        if offsets[-1] == len(self.keys) and np.array_equal(offsets[:-1], self.starts):
            return self
        at = np.repeat(self.starts - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])
        return SparseRows.of_offsets(offsets, self.keys[at], self.values[at], self.width)

    def astype(self, dtype: DTypeLike, copy: bool = False) -> SparseRows:
        if self.dtype == dtype and not copy:
            return self
        rows = self.compact()
        return replace(rows, values=rows.values.astype(dtype))

    def row_of_entry(self) -> np.ndarray:
        """The row of each entry of `compact()`."""
        return np.repeat(np.arange(len(self)), self.ends - self.starts)

    def squared_norms(self) -> np.ndarray:
        from beliefmesh.kernels.products import sparse_norms

        return sparse_norms(self)

    def unit_length(self) -> SparseRows:
        """Each row divided by its length. Rows of zeros stay as they are."""
        rows = self.compact()
        sizes, peaks = rows.ends - rows.starts, np.zeros(len(rows))
        peaks[sizes > 0] = np.maximum.reduceat(np.abs(rows.values), rows.starts[sizes > 0])
        peaks[peaks == 0] = 1
        rows = replace(rows, values=rows.values / peaks.repeat(sizes))  # so that no square overflows
        rows.values /= np.sqrt(np.maximum(rows.squared_norms(), 1)).repeat(sizes)
        return rows

    def toarray(self) -> np.ndarray:
        rows, array = self.compact(), np.zeros(self.shape, self.dtype)
        array[rows.row_of_entry(), rows.keys] = rows.values
        return array
