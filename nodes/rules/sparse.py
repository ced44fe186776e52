"""The message rule for sparse tables, in O(entries × arity)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import any_lane, like
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.discrete import read_cavities, write_messages
from beliefmesh.nodes.rules.rule import Rule, linear_reach
from beliefmesh.nodes.rules.semiring import MAXIMUM, SUM_OF_LOGS, SUM_OF_WEIGHTS, plus, times, zero
from beliefmesh.nodes.rules.table import lowest_product


def sparse_rule(
    shape: tuple[int, ...],
    assignments: NDArray[np.int64],
    log_weights: NDArray[np.float64],
    maximum: bool,
    dtype: np.dtype[Any],
) -> Rule:
    """`sizes` is the shape, the number of entries, and where each entry's states lie among all states."""
    places = assignments + np.cumsum((0, *shape[:-1]))
    sizes, scratch = (*shape, len(places), *places.ravel().tolist()), 2 * sum(shape) + len(shape)
    logs = log_weights - np.nan_to_num(log_weights.max(axis=1, keepdims=True), neginf=0.0)
    if maximum:
        return Rule(_max_product, sizes, logs, scratch)
    lowest_safe = -2 * linear_reach(dtype) - logs.min(axis=1, where=logs > -np.inf, initial=0.0)
    return Rule(_sum_product, sizes, np.column_stack([lowest_safe, np.exp(logs), logs]), scratch)


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    states = read_cavities(arity, sizes, cavities, scratch)
    if any_lane(lowest_product(arity, sizes, scratch) < parameters[0]):
        _add_entries(SUM_OF_LOGS, arity, sizes, parameters + (1 + sizes[arity]), scratch, states)
    else:
        for state in range(states):
            scratch[state] = exp(scratch[state])
        _add_entries(SUM_OF_WEIGHTS, arity, sizes, parameters + 1, scratch, states)
        for state in range(states, 2 * states):
            scratch[state] = log(scratch[state])
    write_messages(arity, sizes, scratch + states, messages)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    states = read_cavities(arity, sizes, cavities, scratch)
    _add_entries(MAXIMUM, arity, sizes, parameters, scratch, states)
    write_messages(arity, sizes, scratch + states, messages)


@inner(forceinline=True)
def _add_entries(mode: np.integer, arity: int, sizes: Any, table: Any, weights: Any, states: int) -> None:
    """From the cavities in the first `states` items of `weights`, write the messages in the next ones."""
    results, earlier = weights + states, weights + 2 * states
    for state in range(states):
        results[state] = zero(mode, weights)
    for entry in range(sizes[arity]):
        first, product = arity + 1 + entry * arity, table[entry]
        for slot in range(arity):
            earlier[slot] = product
            product = times(mode, product, weights[sizes[first + slot]])
        later = like(weights, 1.0 if mode == SUM_OF_WEIGHTS else 0.0)
        for slot in range(arity - 1, -1, -1):
            state = sizes[first + slot]
            results[state] = plus(mode, results[state], times(mode, earlier[slot], later))
            later = times(mode, later, weights[state])
