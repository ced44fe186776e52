"""Kernels that count features. A feature is known by a 64-bit hash of its content, with no vocabulary.

So items prepared at different times and places can always be compared. Among ten million distinct
features, the chance that any two share a hash is three in a million.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.native import compiled
from beliefmesh.kernels.dot import InnerProduct
from beliefmesh.kernels.sparse_rows import SparseRows


class Counting(InnerProduct):
    """The inner product of feature counts, or with the subclass's field `normalize`, their cosine."""

    def _count(self, X: Any) -> SparseRows:
        raise NotImplementedError

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> SparseRows:
        counts = self._count(X)
        return (counts.unit_length() if self._value("normalize") else counts).astype(dtype)


def text_key(text: str) -> int:
    """A hash that, unlike Python's, is the same in every process."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@compiled()
def mix(state: Any, value: Any) -> Any:
    """The hash of a sequence that ends in `value`, from the hash of the rest: a step of SplitMix64."""
    z = (np.uint64(state) ^ np.uint64(value)) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


def tally(offsets: np.ndarray, keys: np.ndarray, amounts: np.ndarray | None = None) -> SparseRows:
    """Rows with each key once, beside its count or the sum of its amounts. The input is overwritten."""
    amounts = np.ones(len(keys)) if amounts is None else amounts
    merged = _merge_repeats(offsets, keys, amounts)
    return SparseRows.of_offsets(merged, keys[: merged[-1]].copy(), amounts[: merged[-1]].copy())


@compiled()
def _merge_repeats(offsets: np.ndarray, keys: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    merged, kept = np.zeros(len(offsets), np.int64), 0
    table = np.zeros(16, np.int64)  # one past where a key was kept; earlier rows' entries count as empty
    for row in range(len(offsets) - 1):
        while len(table) < 3 * (offsets[row + 1] - offsets[row]):
            table = np.zeros(2 * len(table), np.int64)
        for entry in range(offsets[row], offsets[row + 1]):
            key, at = keys[entry], keys[entry] & (len(table) - 1)
            while table[at] > merged[row] and keys[table[at] - 1] != key:
                at = (at + 1) & (len(table) - 1)
            if table[at] > merged[row]:
                amounts[table[at] - 1] += amounts[entry]
            else:
                keys[kept], amounts[kept] = key, amounts[entry]
                kept += 1
                table[at] = kept
        merged[row + 1] = kept
    return merged
