"""Blocks of inner products between dense or sparse rows."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from beliefmesh.base.lanes import REGISTER_BYTES, lanes_at, like
from beliefmesh.base.native import compiled
from beliefmesh.kernels.signatures import sparse_arrays, sparse_source, variant, workspace
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.vectors import Vectors, alike

_CHUNK = 1024  # columns indexed at a time, so that a row of sums stays in the first-level cache
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def inner_products(a: Vectors, b: Vectors, out: np.ndarray) -> np.ndarray:
    """out[i, j] = a[i] · b[j]."""
    left, right = alike(a, b, out.dtype)
    work = workspace(out, left.dtype)
    if isinstance(left, np.ndarray):
        np.matmul(left, right.T, out=work)
    else:
        multiply = variant(_sparse_products, _sparse_signature, work.dtype)
        multiply(sparse_arrays(left), sparse_arrays(right), left.width, work)
    if work is not out:
        out[:] = work
    return out


def _sparse_signature(real: Any) -> tuple[Any, ...]:
    return sparse_source(real), sparse_source(real), types.int64, real[:, :]


def sparse_norms(rows: SparseRows) -> np.ndarray:
    """Each row's inner product with itself, in float64."""
    return variant(_sparse_norms, _norms_signature, rows.dtype)(sparse_arrays(rows))


def _norms_signature(real: Any) -> tuple[Any, ...]:
    return (sparse_source(real),)


@compiled(fastmath={"reassoc", "contract"})
def _sparse_norms(rows: Any) -> np.ndarray:
    starts, ends, _, values = rows
    norms = np.zeros(len(starts))
    for i in range(len(starts)):
        total = 0.0
        for at in range(np.uint64(starts[i]), np.uint64(ends[i])):
            total += np.float64(values[at]) ** 2
        norms[i] = total
    return norms


class _Index(NamedTuple):
    """Some columns of a block by feature: common features as dense rows, and rare ones as lists."""

    dense_at: np.ndarray  # where each slot's row starts in `dense`, or -1
    dense: np.ndarray
    offsets: np.ndarray  # slot s has entries offsets[s] to offsets[s + 1] of `columns` and `values`
    columns: np.ndarray
    values: np.ndarray


@compiled(inline="always")
def _probe(table: np.ndarray, key_of_slot: np.ndarray, key: int) -> Any:
    """Where `key` is in the hash table, or belongs. Slot 0 stands for no key."""
    mask = np.uint64(len(table) - 1)
    at = (np.uint64(key) * _GOLDEN >> np.uint64(32)) & mask
    while table[at] and key_of_slot[table[at]] != key:
        at = (at + np.uint64(1)) & mask
    return at


@compiled()
def _number_features(a: Any, width: int) -> Any:
    """Give the keys of `a` the slots 1, 2, ...: the table, the key of each slot, the slot of each entry."""
    starts, ends, keys, _ = a
    entries = 0
    for i in range(len(starts)):
        entries += ends[i] - starts[i]
    most, size = min(entries, width) if width else entries, 1024
    while size < 2 * most:
        size *= 2
    table, slots = np.zeros(size, np.uint32), np.zeros(entries, np.uint32)
    key_of_slot, count, entry = np.empty(most + 1, np.int64), 1, 0
    for i in range(len(starts)):
        for key in keys[starts[i] : ends[i]]:
            at = _probe(table, key_of_slot, key)
            if not table[at]:
                table[at], key_of_slot[count] = count, key
                count += 1
            slots[entry] = table[at]
            entry += 1
    return table, key_of_slot[:count], slots


@compiled()
def _index_columns(b: Any, first: int, count: int, table: np.ndarray, key_of_slot: np.ndarray) -> _Index:
    starts, ends, keys, values = b
    lanes, entries = REGISTER_BYTES // values.itemsize, 0
    for j in range(first, first + count):
        entries += ends[j] - starts[j]
    slots, offsets, entry = np.zeros(entries, np.uint32), np.zeros(len(key_of_slot) + 1, np.uint32), 0
    for j in range(first, first + count):
        for key in keys[starts[j] : ends[j]]:
            slots[entry] = table[_probe(table, key_of_slot, key)]
            offsets[slots[entry]] += 1
            entry += 1
    dense_at, dense_size, listed = np.empty(len(key_of_slot), np.int64), 0, 0
    padded = (count + 4 * lanes - 1) // (
        4 * lanes
    ) * 4 * lanes + lanes  # the extra spreads rows over the cache
    for slot in range(1, len(key_of_slot)):
        if offsets[slot] * lanes >= padded:
            dense_at[slot] = dense_size
            dense_size += padded
        else:
            dense_at[slot] = -1
            listed += offsets[slot]
        offsets[slot] = listed  # the end of the list, which filling moves to its start
    offsets[-1] = listed
    dense, columns = np.zeros(dense_size, values.dtype), np.zeros(listed, np.uint32)
    listed_values, entry = np.zeros(listed, values.dtype), 0
    for j in range(count):
        for value in values[starts[first + j] : ends[first + j]]:
            slot = slots[entry]
            entry += 1
            if slot and dense_at[slot] >= 0:
                dense[dense_at[slot] + j] = value
            elif slot:
                offsets[slot] -= 1
                columns[offsets[slot]], listed_values[offsets[slot]] = j, value
    return _Index(dense_at, dense, offsets, columns, listed_values)


@compiled()
def _sparse_products(a: Any, b: Any, width: int, out: np.ndarray) -> None:
    starts, ends, _, values = a
    table, key_of_slot, slots = _number_features(a, width)
    lanes, sums = REGISTER_BYTES // values.itemsize, np.zeros(_CHUNK, values.dtype)
    common_at, common_values = np.empty(len(key_of_slot), np.int64), np.zeros(len(key_of_slot), values.dtype)
    for first in range(0, out.shape[1], _CHUNK):
        count = min(_CHUNK, out.shape[1] - first)
        dense_at, dense, offsets, columns, listed = _index_columns(b, first, count, table, key_of_slot)
        entry = 0
        for i in range(len(starts)):
            common = 0
            for value in values[starts[i] : ends[i]]:
                slot = slots[entry]
                entry += 1
                common_at[common], common_values[common] = dense_at[slot], value
                common += dense_at[slot] >= 0
                for at in range(np.uint64(offsets[slot]), np.uint64(offsets[slot + 1])):
                    sums[columns[at]] += value * listed[at]
            for j in range(0, count if common else 0, 4 * lanes):
                total = lanes_at(sums, j)
                s0, s1, s2, s3 = total[0], total[1], total[2], total[3]
                for k in range(common):
                    row, x = lanes_at(dense, common_at[k] + j), like(total, common_values[k])
                    s0, s1, s2, s3 = s0 + x * row[0], s1 + x * row[1], s2 + x * row[2], s3 + x * row[3]
                total[0], total[1], total[2], total[3] = s0, s1, s2, s3
            _move_row(sums, out[i, first : first + count])


@compiled(inline="always")
def _move_row(sums: np.ndarray, row: np.ndarray) -> None:
    """Copy the sums into a contiguous row, and clear them."""
    lanes = REGISTER_BYTES // sums.itemsize
    source, target = lanes_at(sums, 0), lanes_at(row, 0)
    for step in range(len(row) // lanes):
        target[step], source[step] = source[step], 0
    for j in range(len(row) // lanes * lanes, len(row)):
        row[j], sums[j] = sums[j], 0
