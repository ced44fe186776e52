"""The message rule for dense tables of any shape.

The message to variable i is ⊕ over all other variables of table ⊗ their cavities. Variables are taken out
of the table one at a time, so all of a factor's messages cost about four passes over it, whatever its arity.
Sum-product multiplies plain weights where nothing can underflow, and otherwise works in logarithms.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import any_lane, like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.binary import binary_rule, log_ratios_of
from beliefmesh.nodes.rules.discrete import read_cavities, write_messages
from beliefmesh.nodes.rules.rule import Rule, linear_reach
from beliefmesh.nodes.rules.semiring import MAXIMUM, SUM_OF_LOGS, SUM_OF_WEIGHTS

_WORTH_A_BINARY_KERNEL = 64  # factors


def table_rule(log_tables: NDArray[np.float64], count: int, maximum: bool, dtype: np.dtype[Any]) -> Rule:
    """The rule for `count` factors with these tables, (count, *shape) or (1, *shape)."""
    shape = log_tables.shape[1:]
    is_binary = shape == (2, 2) and count >= _WORTH_A_BINARY_KERNEL
    if is_binary and (rule := binary_rule(log_ratios_of(log_tables), maximum, dtype)):
        return rule
    logs = log_tables.reshape(len(log_tables), -1)
    logs = logs - np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0.0)
    sizes = (*shape, logs.shape[1])
    scratch = 2 * sum(shape) + 2 * sum(math.prod(shape[slot + 1 :]) for slot in range(len(shape)))
    if maximum:
        return Rule(_max_product, sizes, logs, scratch)
    return Rule(_sum_product, sizes, _sum_parameters(logs, dtype), scratch)


def _sum_parameters(logs: NDArray[np.float64], dtype: np.dtype[Any]) -> NDArray[np.floating]:
    """Each row: the lowest log weight of cavities that is safe, the weights and, if needed, their logs.

    With no zero or tiny entry in the table, what underflows is negligible beside what does not.
    """
    count, size = logs.shape
    always_safe = logs.min() >= -linear_reach(dtype)
    parameters = np.empty((count, 1 + size * (1 if always_safe else 2)), dtype)
    parameters[:, 1 : 1 + size] = np.exp(logs)
    if always_safe:
        parameters[:, 0] = -np.inf
    else:
        parameters[:, 0] = -2 * linear_reach(dtype) - logs.min(axis=1, where=logs > -np.inf, initial=0.0)
        parameters[:, 1 + size :] = logs
    return parameters


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    states = read_cavities(arity, sizes, cavities, scratch)
    results, lowest_safe = scratch + states, parameters[0]
    if any_lane(lowest_safe > -math.inf) and any_lane(lowest_product(arity, sizes, scratch) < lowest_safe):
        _eliminate(SUM_OF_LOGS, arity, sizes, parameters + (1 + sizes[arity]), scratch, states)
    else:
        for state in range(states):
            scratch[state] = exp(scratch[state])
        _eliminate(SUM_OF_WEIGHTS, arity, sizes, parameters + 1, scratch, states)
        for state in range(states):
            results[state] = log(results[state])
    write_messages(arity, sizes, results, messages)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    states = read_cavities(arity, sizes, cavities, scratch)
    _eliminate(MAXIMUM, arity, sizes, parameters, scratch, states)
    write_messages(arity, sizes, scratch + states, messages)


@inner()
def lowest_product(arity: int, sizes: Any, logs: Any) -> Any:
    """The log of the smallest product of cavity weights that is not zero."""
    total = like(logs, 0.0)
    for slot in range(arity):
        lowest = like(logs, 0.0)
        for state in range(sizes[slot]):
            lowest = where(logs[state] > -math.inf, min(logs[state], lowest), lowest)
        total += lowest
        logs += sizes[slot]
    return total


@inner()
def _eliminate(mode: np.integer, arity: int, sizes: Any, table: Any, weights: Any, states: int) -> None:
    """From the cavities in the first `states` items of `weights`, write the messages in the next ones."""
    # `later` is the outer product of the weights of all later variables. Each lies after the one before.
    later, length, weights = weights + 2 * states, 1, weights + states
    later[0] = 1.0 if mode == SUM_OF_WEIGHTS else 0.0
    for slot in range(arity - 1, 0, -1):
        weights += -sizes[slot]
        for state in range(sizes[slot]):
            weight, target = weights[state], later + length * (state + 1)
            for rest in range(length):
                target[rest] = weight * later[rest] if mode == SUM_OF_WEIGHTS else weight + later[rest]
        later, length = later + length, length * sizes[slot]

    weights, reduced = weights + -sizes[0], later + length
    _contract(mode, table, (sizes[0], length), (length, 1), later, weights + states)
    _contract(mode, table, (length, 1), (sizes[0], length), weights, reduced)
    for slot in range(1, arity):
        weights, size = weights + sizes[slot - 1], sizes[slot]
        length //= size
        later += -length
        _contract(mode, reduced, (size, length), (length, 1), later, weights + states)
        if slot < arity - 1:
            _contract(mode, reduced, (length, 1), (size, length), weights, reduced + size * length)
            reduced += size * length


@inner()
def _contract(
    mode: np.integer, table: Any, kept: tuple[int, int], summed: tuple[int, int], weights: Any, out: Any
) -> None:
    """out[x] = ⊕_r table[x, r] ⊗ weights[r]. Each axis is given as its length and its stride."""
    (rows, row_stride), (terms, stride) = kept, summed
    for row in range(0, rows, 4):  # four at once keep the multipliers busy; the last may repeat
        second, third, fourth = min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
        p, q = table + row * row_stride, table + second * row_stride
        r, s = table + third * row_stride, table + fourth * row_stride
        a = b = c = d = like(out, 0.0 if mode == SUM_OF_WEIGHTS else -math.inf)
        if mode == SUM_OF_WEIGHTS:
            for term in range(terms):
                weight, at = weights[term], term * stride
                a, b, c, d = a + p[at] * weight, b + q[at] * weight, c + r[at] * weight, d + s[at] * weight
        else:
            for term in range(terms):
                weight, at = weights[term], term * stride
                a, b = max(p[at] + weight, a), max(q[at] + weight, b)
                c, d = max(r[at] + weight, c), max(s[at] + weight, d)
        out[row], out[second], out[third], out[fourth] = a, b, c, d
    if mode == SUM_OF_LOGS:
        for row in range(rows):
            largest, total = where(out[row] > -math.inf, out[row], 0.0), like(out, 0.0)
            for term in range(terms):
                total += exp(table[row * row_stride + term * stride] + weights[term] - largest)
            out[row] = largest + log(total)
