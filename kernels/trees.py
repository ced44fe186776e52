"""Collins and Duffy's subset-tree kernel, on trees written in brackets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.base.native import compiled
from beliefmesh.kernels.counting import text_key
from beliefmesh.kernels.decaying import Decaying
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.signatures import sparse_arrays, sparse_source, variant
from beliefmesh.kernels.sparse_rows import SparseRows
from beliefmesh.kernels.strings import as_strings

_TOKEN = re.compile(r"\(\s*[^\s()]*|\)|[^\s()]+")


class SubsetTree(Decaying):
    """The sum of decay ** (productions in the fragment) over all pairs of equal fragments of two trees.

    A tree is written as "(S (NP (D the) (N dog)) (VP (V barks)))". A fragment keeps all of a node's
    children or none.
    """

    decay: float = 0.5
    normalize: bool = False
    decay_bounds: Bounds = (1e-3, 1.0)
    reads = "trees"

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> SparseRows:
        """Each tree's inner nodes, children first: the key of its production, and the size of its subtree."""
        key_for, offsets, keys, sizes = cache(text_key), [0], [], []
        for row, text in enumerate(as_strings(X)):
            for production, size in _productions(text, row):
                keys.append(key_for(production))
                sizes.append(size)
            offsets.append(len(keys))
        return SparseRows.of_offsets(np.array(offsets), np.array(keys, np.int64), np.array(sizes, np.int64))

    def _sums(self, a: SparseRows, b: SparseRows | None, slope: bool) -> np.ndarray:
        compare = variant(_common_fragments, _signature, a.dtype)
        trees = sparse_arrays(a), sparse_arrays(a if b is None else b)
        sums = compare(*trees, float(self._value("decay")), slope, b is None)
        if not np.isfinite(sums).all():
            raise InputError(
                f"These trees share too many fragments to count at decay {self.decay}. Lower it."
            )
        return sums


@dataclass
class _OpenNode:
    label: str
    children: list[str] = field(default_factory=list)
    size: int = 1


def _productions(text: str, row: int) -> Iterator[tuple[str, int]]:
    """Inner nodes, children first. A node with no label only wraps others, as in the Penn Treebank."""
    stack = [_OpenNode("")]
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token[0] == "(":
            stack.append(_OpenNode(token[1:].strip()))
        elif len(stack) == 1:
            raise InputError(
                f"Row {row} is not a tree: {token!r} at character {match.start()} is outside all brackets."
            )
        elif token != ")":
            stack[-1].children.append(token)
        else:
            node = stack.pop()
            if not node.children:
                stack[-1].children.append(node.label)
            elif node.label or len(stack) > 1:
                yield " ".join([node.label, *node.children]), node.size
                stack[-1].children.append(f"({node.label}")  # the bracket tells it from a word
                stack[-1].size += node.size
    if len(stack) > 1:
        raise InputError(f"Row {row} is not a tree: the bracket of {stack[-1].label!r} is never closed.")


def _signature(integer: Any) -> tuple[Any, ...]:
    return sparse_source(integer), sparse_source(integer), types.float64, types.boolean, types.boolean


@compiled()
def _group(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chain the nodes that share a production: a hash table of heads, each node's next, and its rank."""
    size = 16
    while size < 4 * len(keys):
        size *= 2
    table, following, rank = np.full(size, -1), np.full(len(keys), -1), np.zeros(len(keys), np.int64)
    for node, key in enumerate(keys):
        at = _place(table, keys, key)
        following[node], table[at] = table[at], node
        rank[node] = rank[following[node]] + 1 if following[node] >= 0 else 0
    return table, following, rank


@compiled(_nrt=False)
def _place(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    at = key & (len(table) - 1)
    while table[at] >= 0 and keys[table[at]] != key:
        at = (at + 1) & (len(table) - 1)
    return at


@compiled()
def _common_fragments(a: Any, b: Any, decay: float, slope: bool, paired: bool) -> np.ndarray:
    """Only pairs of nodes with the same production are visited, and only theirs are stored."""
    out = np.zeros((len(a[0]), 1 if paired else len(b[0])))
    shared, first = np.zeros((1024, 2)), np.zeros(1024, np.int64)  # value and slope, from first[node of b]
    for i in range(len(out)):
        keys, sizes = a[2][a[0][i] : a[1][i]], a[3][a[0][i] : a[1][i]]
        table, following, rank = _group(keys)
        for column in range(out.shape[1]):
            j, used = i if paired else column, 0
            other_keys, other_sizes = b[2][b[0][j] : b[1][j]], b[3][b[0][j] : b[1][j]]
            matches = 0
            for key in other_keys:
                node = table[_place(table, keys, key)]
                matches += rank[node] + 1 if node >= 0 else 0
            if matches > len(shared) or len(other_keys) > len(first):
                shared, first = np.zeros((2 * matches, 2)), np.zeros(2 * len(other_keys), np.int64)
            for other, key in enumerate(other_keys):
                node, first[other] = table[_place(table, keys, key)], used
                while node >= 0:
                    value, power, child, other_child = decay, 1.0, node - 1, other - 1
                    while child > node - sizes[node]:
                        if keys[child] == other_keys[other_child]:
                            at = first[other_child] + rank[child]
                            value, power = (
                                value * (1 + shared[at, 0]),
                                power + shared[at, 1] / (1 + shared[at, 0]),
                            )
                        child, other_child = child - sizes[child], other_child - other_sizes[other_child]
                    at = first[other] + rank[node]
                    shared[at, 0], shared[at, 1] = value, value * power
                    out[i, column] += value * power if slope else value
                    node, used = following[node], used + 1
    return out
