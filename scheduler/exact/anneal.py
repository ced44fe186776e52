"""Improving an order by simulated annealing on a binary tree of products.

The leaves are the factors, and a variable is summed out at the first node that has all of its factors. A
move turns (a × b) × c into (a × c) × b. That changes two nodes, so it takes a few operations on bit sets,
where a random restart would begin from nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.exact.tree import NONE, Tree

MOST_TABLES = 20_000  # the bit sets grow with the square of this
_HOT, _COLD = 0.5, 0.06


class _Products(NamedTuple):
    """Nodes are the tree's factors, and then the products. Bit b stands for the variable of bucket b."""

    children: NDArray[np.int64]
    scopes: NDArray[np.int64]  # what is left of a node's variables after summing
    costs: NDArray[np.float64]
    sizes: NDArray[np.float64]  # by bit


def anneal(tree: Tree, sweeps: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """The variables that a tree eliminates, in a new order, after `sweeps` tries at moving each node."""
    products, top = _products_of(tree)
    if top == NONE:
        return tree.variables[:-1]
    _anneal(products, sweeps, int(rng.integers(1 << 62)))
    depths = np.zeros(len(products.children), dtype=np.int64)
    level = np.array([top])
    while len(level := level[products.children[level, 0] != NONE]):
        depths[products.children[level]] = depths[level, None] + 1
        level = products.children[level].ravel()
    highest = np.full(len(products.sizes), len(depths))
    for node in np.argsort(-depths)[: np.count_nonzero(depths)].tolist():
        members = np.unpackbits(products.scopes[node].view(np.uint8), bitorder="little").view(bool)
        highest[members] = depths[node]
    return tree.variables[np.argsort(-highest[: len(tree.rows) - 1], kind="stable")]


def _products_of(tree: Tree) -> tuple[_Products, int]:
    """Each bucket becomes a chain of products, from its smallest input to its largest."""
    root, factors = len(tree.rows) - 1, tree.num_factors
    bit_of = dict(zip(tree.variables.tolist(), range(root), strict=False))
    scopes = [sum(1 << bit_of[v] for v in tree.scope(f).tolist() if v in bit_of) for f in range(factors)]
    children = [(NONE, NONE)] * factors
    waiting: list[list[int]] = [[] for _ in tree.rows]
    for factor in range(factors):
        waiting[tree.consumers[factor]] += [factor] if scopes[factor].bit_count() > 1 else []
    top = NONE  # stays so if no factor joins two variables
    for bucket, inputs in enumerate(waiting):
        if not inputs:
            continue
        top, *others = sorted(inputs, key=lambda node: scopes[node].bit_count())
        for node in others:
            children.append((top, node))
            scopes.append(scopes[top] | scopes[node])
            top = len(scopes) - 1
        scopes[top] &= ~(1 << bucket)
        if bucket < root:
            waiting[tree.consumers[factors + bucket]].append(top)
    words = root // 64 + 1
    bits = np.frombuffer(bytearray().join(scope.to_bytes(8 * words, "little") for scope in scopes), np.int64)
    sizes = np.resize(tree.rows.astype(np.float64), 64 * words)
    return _Products(np.array(children), bits.reshape(-1, words), np.zeros(len(scopes)), sizes), top


@intrinsic
def _trailing_zeros(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return word(word), generate


@helper
def _size(sizes: NDArray[np.float64], word: int, bits: int) -> float:
    size = 1.0
    while bits:
        size *= sizes[64 * word + _trailing_zeros(bits)]
        bits &= bits - 1
    return size


@kernel
def _anneal(products: _Products, sweeps: int, random: int) -> None:
    children, scopes, costs, sizes = products
    words = scopes.shape[1]
    for node in range(len(children)):
        costs[node], left, right = 1.0, children[node, 0], children[node, 1]
        for word in range(0 if left == NONE else words):
            costs[node] *= _size(sizes, word, scopes[left, word] | scopes[right, word])
    for sweep in range(sweeps):
        temperature = _HOT + (_COLD - _HOT) * sweep / sweeps
        for outer in range(len(children)):
            if children[outer, 0] == NONE:
                continue
            random = random * 6364136223846793005 + 1442695040888963407
            side, inner_side = random >> 62 & 1, random >> 61 & 1
            if children[children[outer, side], 0] == NONE:
                side = 1 - side
            inner, c = children[outer, side], children[outer, 1 - side]
            a, b = children[inner, inner_side], children[inner, 1 - inner_side]
            if a == NONE:
                continue
            shared = inner_cost = outer_cost = 1.0
            for word in range(words):
                below, above = scopes[a, word] | scopes[c, word], scopes[b, word] | scopes[outer, word]
                if below | above:
                    shared *= _size(sizes, word, below & above)
                    inner_cost *= _size(sizes, word, below & ~above)
                    outer_cost *= _size(sizes, word, above & ~below)
            ratio = shared * (inner_cost + outer_cost) / (costs[inner] + costs[outer])
            if ratio <= 1 or ratio < (((random >> 28 & 0xFFFFFFFF) + 1) / 2.0**32) ** -temperature:
                children[inner, 1 - inner_side], children[outer, 1 - side] = c, b
                costs[inner], costs[outer] = shared * inner_cost, shared * outer_cost
                for word in range(words):
                    below, above = scopes[a, word] | scopes[c, word], scopes[b, word] | scopes[outer, word]
                    scopes[inner, word] = below & above
