"""Compiled loops over runs of buckets, from `first` up to but not including `end`."""

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.blocks import Walk
from beliefmesh.scheduler.exact.buckets import Share, Source, collect, distribute, prepare, ready_weight
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import Domains, list_entries
from beliefmesh.scheduler.exact.store import Store, settle
from beliefmesh.scheduler.exact.tree import NONE, Tree


@kernel
def collect_run(
    source: Source, tree: Tree, store: Store, walk: Walk, first: int, end: int, first_max: int, horizon: int
) -> None:
    """Send messages toward the root, but not to buckets from `horizon` on, which already have them."""
    factors = len(store.starts) - len(tree.rows)
    for bucket in range(first, end):
        prepare(source, tree, store, bucket, bucket >= first_max)
        if tree.consumers[factors + bucket] < horizon:
            low, high = collect(tree, store, walk, bucket, bucket >= first_max, Share(0, 1))
            size = int(tree.table_sizes[factors + bucket])
            settle(store, factors + bucket, size, store.adds_logs[bucket], low, high)


@kernel
def distribute_run(
    tree: Tree,
    store: Store,
    walk: Walk,
    first: int,
    end: int,
    first_wanted: int,
    offsets: NDArray[np.int64],
    masses: NDArray[np.float64],
) -> None:
    """Send weights back. The masses of variable v's possible states go to `masses[offsets[v]:]`.

    The root's variable is -1, so its mass goes to a spare entry at the end.
    """
    for bucket in range(end - 1, first - 1, -1):
        ready_weight(tree, store, bucket)
        distribute(
            tree, store, walk, bucket, first_wanted, Share(0, 1), masses[offsets[tree.variables[bucket]] :]
        )


@kernel
def write_marginals(
    domains: Domains, masses: NDArray[np.float64], probabilities: NDArray[np.float64]
) -> None:
    """Normalise the masses of `distribute_run`, and move them to their states in a zeroed array."""
    for variable in range(len(domains.sizes)):
        start, size, total = domains.offsets[variable], domains.sizes[variable], 0.0
        for index in range(start, start + size):
            total += masses[index]
        for index in range(start, start + size):
            probabilities[start + domains.states[index]] = 1.0 if size == 1 else masses[index] / total


@kernel
def add_factor_beliefs(
    source: Source,
    tree: Tree,
    store: Store,
    first: int,
    end: int,
    weight: float,
    starts: NDArray[np.int64],
    beliefs: NDArray[np.float64],
) -> None:
    """Add the beliefs that `distribute_run` left to full-size tables, for the factors that have `starts`."""
    for bucket in range(first, end):
        table = tree.first_input[bucket]
        while table != NONE:
            if table < len(starts) - 1:
                axes = tree.scopes[tree.scope_offsets[table] : tree.scope_offsets[table + 1]]
                belief = store.values[store.starts[table] :]
                for entry in range(list_entries(source.factors, source.domains, table, axes, source.entries)):
                    beliefs[starts[table] + source.entries[entry]] += weight * belief[entry]
            table = tree.next_input[table]


@kernel
def choose_run(
    tree: Tree,
    store: Store,
    first: int,
    end: int,
    uniforms: NDArray[np.float64],
    choices: NDArray[np.int64],
    weights: NDArray[np.float64],
) -> None:
    """Extend each row of `choices`, which index the possible states, to the variables of these buckets.

    With `uniforms`, by row and bucket, states are drawn. With none, the first of the best is taken.
    """
    for row in range(len(choices)):
        chosen = choices[row]
        for bucket in range(end - 1, first - 1, -1):
            size, is_log = tree.rows[bucket], store.adds_logs[bucket]
            if tree.variables[bucket] == NONE:
                continue
            for state in range(size):
                weights[state] = 0.0 if is_log else 1.0
            table = tree.first_input[bucket]
            while table != NONE:
                offset, stride = 0, 1
                for place in range(tree.scope_offsets[table + 1] - 1, tree.scope_offsets[table], -1):
                    offset += chosen[tree.scopes[place]] * stride
                    stride *= tree.sizes[tree.scopes[place]]
                for state in range(size):
                    value = store.values[store.starts[table] + state * stride + offset]
                    weights[state] = weights[state] + value if is_log else weights[state] * value
                table = tree.next_input[table]
            best = 0
            for state in range(size):
                best = state if weights[state] > weights[best] else best
            if len(uniforms):
                peak, total = weights[best], 0.0
                for state in range(size):
                    total += np.exp(weights[state] - peak) if is_log else weights[state]
                    weights[state] = total
                best = 0
                while weights[best] <= uniforms[row, bucket - first] * total and weights[best] < total:
                    best += 1
            chosen[tree.variables[bucket]] = best
