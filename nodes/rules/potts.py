"""The message rule for Potts factors, in O(states).

The message for state x is e^strength × cavity(x) ⊕ the cavities of all other states.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.binary import binary_rule
from beliefmesh.nodes.rules.discrete import write_messages
from beliefmesh.nodes.rules.rule import Rule, linear_reach
from beliefmesh.nodes.rules.semiring import log_add
from beliefmesh.nodes.rules.table import table_rule


def potts_rule(
    strengths: NDArray[np.float64], states: int, count: int, maximum: bool, dtype: np.dtype[Any]
) -> Rule:
    """The rule for `count` factors. `strengths` is a column, with one row or one for each."""
    if states <= 2:
        rule = binary_rule(-strengths, maximum, dtype) if states == 2 else None
        return rule or table_rule(np.where(np.eye(states), strengths[..., None], 0.0), count, maximum, dtype)
    sizes = (states, states)
    if strengths.min() >= 0 and maximum:
        return Rule(_attracting_maximum, sizes, -strengths)
    if strengths.min() >= 0 and strengths.max() <= linear_reach(dtype):
        return Rule(_attracting_sum, sizes, np.hstack([np.exp(-strengths), -np.expm1(-strengths)]))
    return Rule(_max_product if maximum else _sum_product, sizes, strengths)


@inner(forceinline=True)
def _largest(states: int, logs: Any) -> Any:
    even, odd = logs[0], logs[states - 1]
    for state in range(1, states - 1, 2):  # two at once, or each would wait for the last
        odd, even = max(logs[state], odd), max(logs[state + 1], even)
    return max(even, odd)


def _attracting_sum(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, _: Any) -> None:
    """The table is a constant plus a diagonal, and both are positive."""
    states, constant, diagonal = sizes[0], parameters[0], parameters[1]
    for side in range(2):
        logs, out = cavities + side * states, messages + (1 - side) * states
        largest, total = _largest(states, logs), like(out, 0.0)
        for state in range(states):
            out[state] = exp(logs[state] - largest)
            total += out[state]
        scale = 1 / (constant * total + diagonal)
        floor, rise = constant * total * scale, diagonal * scale
        for state in range(states):
            out[state] = log(floor + rise * out[state])


def _attracting_maximum(
    arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, _: Any
) -> None:
    states, floor = sizes[0], parameters[0]
    for side in range(2):
        logs, out = cavities + side * states, messages + (1 - side) * states
        largest = _largest(states, logs)
        for state in range(states):
            out[state] = max(floor, logs[state] - largest)


@inner()
def _best_two(states: int, logs: Any) -> tuple[Any, Any]:
    first = second = like(logs, -math.inf)
    for state in range(states):
        first, second = max(logs[state], first), max(min(logs[state], first), second)
    return first, second


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, _: Any) -> None:
    """Any strength. The likeliest state is summed apart, since taking it out again could leave only noise."""
    states, strength = sizes[0], parameters[0]
    for side in range(2):
        logs, out = cavities + side * states, messages + (1 - side) * states
        first, second = _best_two(states, logs)
        shift, rest = where(second > -math.inf, second, first), like(out, 0.0)
        for state in range(states):
            rest += exp(min(logs[state], second) - shift)
        rest = shift - first + log(max(rest - 1, 0.0))  # the likeliest was counted as 1
        total = 1 + exp(rest)
        for state in range(states):
            own = logs[state] - first
            out[state] = log_add(strength + own, where(own == 0, rest, log(total - exp(own))))
    write_messages(arity, sizes, messages, messages)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, _: Any) -> None:
    states, strength = sizes[0], parameters[0]
    for side in range(2):
        logs, out = cavities + side * states, messages + (1 - side) * states
        first, second = _best_two(states, logs)
        for state in range(states):
            own = logs[state] - first
            out[state] = max(strength + own, where(own == 0, second - first, 0.0))
    write_messages(arity, sizes, messages, messages)
