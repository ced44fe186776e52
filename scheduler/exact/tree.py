"""The bucket tree of an elimination order, and what it costs, worked out before any table is made."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.exact.shrink import Structure

NONE = -1
_MOST_SCOPE_ENTRIES = 1 << 22  # on top of `_MOST_MEAN_WIDTH` for each variable
_MOST_MEAN_WIDTH = 32
_MOST_OPERATIONS = 1e290
_WORTH_THREADS = 1e7  # operations
# What the steps of inference cost, in units of one multiplication over a large clique.
_BUCKET_OPERATIONS, _INPUT_OPERATIONS = 300, 100
_FACTOR_ENTRY_OPERATIONS, _MESSAGE_ENTRY_OPERATIONS = 10, 2
_HOISTED_SIZE = 64  # an input this small, or a pairwise one, is multiplied in outside the inner loop


class Tree(NamedTuple):
    """Bucket b multiplies its input tables, eliminates `variables[b]` and passes on a message.

    Tables are numbered with the factors first, and then each bucket's message. The last bucket is the
    root. It eliminates nothing, and its message is the joint table of the variables that were kept. A
    scope runs in elimination order, so each input of a bucket has one row for each state of its variable.
    """

    sizes: NDArray[np.int64]  # by variable
    variables: NDArray[np.int32]  # by bucket
    rows: NDArray[np.int64]
    first_input: NDArray[np.int64]
    next_input: NDArray[np.int64]  # by table
    consumers: NDArray[np.int64]
    table_sizes: NDArray[np.float64]
    scope_offsets: NDArray[np.int64]
    scopes: NDArray[np.int32]

    @property
    def num_factors(self) -> int:
        return len(self.table_sizes) - len(self.rows)

    @property
    def clique_sizes(self) -> NDArray[np.float64]:
        return self.rows * self.table_sizes[self.num_factors :]

    def scope(self, table: int) -> NDArray[np.int32]:
        return self.scopes[self.scope_offsets[table] : self.scope_offsets[table + 1]]


class Extent(NamedTuple):
    """The size of a tree. `operations` is for one pass, and the last two are the most of any bucket."""

    width: int
    entries: float
    operations: float
    inputs: int
    input_row_entries: float

    @property
    def is_worth_threads(self) -> bool:
        return self.operations > _WORTH_THREADS


def build_tree(
    structure: Structure, order: NDArray[np.int32], kept: tuple[int, ...] = ()
) -> tuple[Tree, Extent] | None:
    """The tree that eliminates all but `kept`, in this order. None if it is too wide even to list."""
    count, is_eliminated = len(structure.sizes), structure.sizes > 1
    if kept:
        is_eliminated[list(kept)] = False
    sequence = np.concatenate([order[is_eliminated[order]], np.array([*kept, NONE], dtype=np.int32)])
    buckets = len(sequence) - len(kept)
    tables = len(structure.offsets) - 1 + buckets
    positions = np.empty(count, dtype=np.int64)
    positions[sequence[:-1]] = np.arange(len(sequence) - 1)
    sequence[buckets - 1] = NONE
    for room in (8 * count + 4096, _MOST_MEAN_WIDTH * count + _MOST_SCOPE_ENTRIES):
        tree = Tree(
            sizes=structure.sizes,
            variables=sequence[:buckets],
            rows=np.empty(buckets, dtype=np.int64),
            first_input=np.full(buckets, NONE),
            next_input=np.empty(tables, dtype=np.int64),
            consumers=np.empty(tables, dtype=np.int64),
            table_sizes=np.empty(tables),
            scope_offsets=np.zeros(tables + 1, dtype=np.int64),
            scopes=np.empty(len(structure.scopes) + room, dtype=np.int32),
        )
        if _fill(structure, positions, np.array(kept, dtype=np.int32), np.full(count, NONE), tree):
            extent = Extent(*_measure(tree))
            return (tree, extent) if extent.operations < _MOST_OPERATIONS else None
    return None


def maximal_cliques(tree: Tree) -> list[tuple[int, ...]]:
    """The cliques that lie inside no other, each with its variables in ascending order."""
    widths, parents = np.diff(tree.scope_offsets[tree.num_factors :]), tree.consumers[tree.num_factors :]
    is_maximal = tree.variables != NONE
    is_maximal[parents[widths > widths[parents]]] = False
    return [
        tuple(sorted([int(tree.variables[bucket]), *tree.scope(tree.num_factors + bucket).tolist()]))
        for bucket in np.flatnonzero(is_maximal).tolist()
    ]


def depth_first(tree: Tree) -> NDArray[np.int32]:
    """An order with the same tree, in which every subtree is finished before the next is begun."""
    parents = tree.consumers[tree.num_factors :]
    places = np.ones(len(parents), dtype=np.int64)
    _place_subtrees(parents, places, np.zeros_like(places))
    order = np.empty_like(tree.variables)
    order[places] = tree.variables
    return order[:-1]


@kernel
def _place_subtrees(parents: NDArray[np.int64], places: NDArray[np.int64], free: NDArray[np.int64]) -> None:
    """`places` starts as ones, holds the sizes of subtrees for a while, and ends as each bucket's place."""
    root = len(parents) - 1
    for bucket in range(root):
        places[parents[bucket]] += places[bucket]
    places[root] = free[root] = root
    for bucket in range(root - 1, -1, -1):
        size, place = places[bucket], free[parents[bucket]] - 1
        places[bucket] = free[bucket] = place
        free[parents[bucket]] -= size


@helper
def _add_variables(
    tree: Tree,
    table: int,
    variables: NDArray[np.int32],
    positions: NDArray[np.int64],
    seen: NDArray[np.int64],
) -> None:
    """Insert into the scope of the newest table those of `variables` that it lacks."""
    for variable in variables:
        if seen[variable] != table and tree.sizes[variable] > 1:
            seen[variable] = table
            place = tree.scope_offsets[table + 1]
            while (
                place > tree.scope_offsets[table] and positions[tree.scopes[place - 1]] > positions[variable]
            ):
                tree.scopes[place] = tree.scopes[place - 1]
                place -= 1
            tree.scopes[place] = variable
            tree.scope_offsets[table + 1] += 1
            tree.table_sizes[table] *= tree.sizes[variable]


@helper
def _fill_message(
    tree: Tree, bucket: int, kept: NDArray[np.int32], positions: NDArray[np.int64], seen: NDArray[np.int64]
) -> None:
    table = len(tree.table_sizes) - len(tree.rows) + bucket
    if tree.variables[bucket] == NONE:
        tree.rows[bucket] = 1
        _add_variables(tree, table, kept, positions, seen)
    else:
        tree.rows[bucket], seen[tree.variables[bucket]] = tree.sizes[tree.variables[bucket]], table
    source = tree.first_input[bucket]
    while source != NONE:
        scope = tree.scopes[tree.scope_offsets[source] : tree.scope_offsets[source + 1]]
        _add_variables(tree, table, scope, positions, seen)
        source = tree.next_input[source]


@kernel
def _fill(
    structure: Structure,
    positions: NDArray[np.int64],
    kept: NDArray[np.int32],
    seen: NDArray[np.int64],
    tree: Tree,
) -> bool:
    """Work out every table's scope and the bucket that takes it. False if they grow too large."""
    factors, root = len(structure.offsets) - 1, len(tree.rows) - 1
    for table in range(len(tree.table_sizes)):
        start = tree.scope_offsets[table + 1] = tree.scope_offsets[table]
        if start + len(seen) > len(tree.scopes):
            return False
        tree.table_sizes[table] = 1.0
        if table < factors:
            scope = structure.scopes[structure.offsets[table] : structure.offsets[table + 1]]
            _add_variables(tree, table, scope, positions, seen)
        else:
            _fill_message(tree, table - factors, kept, positions, seen)
        if tree.table_sizes[table] > _MOST_OPERATIONS:
            return False
        consumer = root
        if tree.scope_offsets[table + 1] > start and positions[tree.scopes[start]] < root:
            consumer = positions[tree.scopes[start]]
        tree.consumers[table] = consumer
        if table != factors + root:
            tree.next_input[table], tree.first_input[consumer] = tree.first_input[consumer], table
    return True


@kernel
def _measure(tree: Tree) -> tuple[int, float, float, int, float]:
    """The fields of `Extent`."""
    factors, offsets = len(tree.table_sizes) - len(tree.rows), tree.scope_offsets
    width, entries, operations, most_inputs, most_sums = 0, 0.0, 0.0, 0, 0.0
    for bucket in range(len(tree.rows)):
        message_size = tree.table_sizes[factors + bucket]
        size, axes = (
            tree.rows[bucket] * message_size,
            offsets[factors + bucket + 1] - offsets[factors + bucket],
        )
        operations += size + _MESSAGE_ENTRY_OPERATIONS * message_size + _BUCKET_OPERATIONS
        inputs, sums, table = 0, 0.0, tree.first_input[bucket]
        while table != NONE:
            table_size = tree.table_sizes[table]
            is_hoisted = table_size <= _HOISTED_SIZE or offsets[table + 1] - offsets[table] <= 2
            operations += _INPUT_OPERATIONS + (0 if is_hoisted else size)
            operations += _FACTOR_ENTRY_OPERATIONS * table_size if table < factors else 0
            sums += table_size / tree.rows[bucket] if table_size < size else 0
            inputs, table = inputs + 1, tree.next_input[table]
        entries += size
        width = axes if axes > width else width
        most_inputs = inputs if inputs > most_inputs else most_inputs
        most_sums = sums if sums > most_sums else most_sums
    return width, entries, operations, most_inputs, most_sums
