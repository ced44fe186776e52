"""The message rule for truncated linear factors, in O(states) whatever the truncation.

Within the truncation the table is geometric, so each message is a sum over a sliding window. The states are
cut into blocks as long as the window, which is then the end of one block and the start of the next
(van Herk's method). Nothing is subtracted, so the same code finds sums and maxima, for either sign of slope.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.discrete import read_cavities, write_messages
from beliefmesh.nodes.rules.rule import Rule, linear_reach
from beliefmesh.nodes.rules.semiring import MAXIMUM, SUM_OF_LOGS, SUM_OF_WEIGHTS, plus, times, zero


def linear_rule(
    slopes: NDArray[np.float64], truncation: float, states: int, maximum: bool, dtype: np.dtype[Any]
) -> Rule:
    """`slopes` is a column, and `truncation` is above 1 and below `states`."""
    window = math.ceil(truncation) - 1
    logs, sizes, scratch = -slopes * [1, truncation], (states, states, window), 2 * (states + window + 1)
    if not maximum and abs(logs).max() <= linear_reach(dtype):
        return Rule(_sum_of_weights, sizes, np.exp(logs), scratch)
    return Rule(_max_product if maximum else _sum_of_logs, sizes, logs, scratch)


def _sum_of_weights(
    arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any
) -> None:
    _linear(SUM_OF_WEIGHTS, arity, sizes, parameters, cavities, messages, scratch)


def _sum_of_logs(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    _linear(SUM_OF_LOGS, arity, sizes, parameters, cavities, messages, scratch)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    _linear(MAXIMUM, arity, sizes, parameters, cavities, messages, scratch)


@inner(forceinline=True)
def _linear(
    mode: np.integer, arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any
) -> None:
    states, window, ratio, floor = sizes[0], sizes[2], parameters[0], parameters[1]
    powers = scratch + read_cavities(arity, sizes, cavities, scratch)
    powers[0] = 1.0 if mode == SUM_OF_WEIGHTS else 0.0
    for distance in range(window):
        powers[distance + 1] = times(mode, powers[distance], ratio)
    for side in range(arity):
        weights, out = scratch + side * states, messages + (1 - side) * states
        for state in range(states):
            out[state] = weights[state] = exp(weights[state]) if mode == SUM_OF_WEIGHTS else weights[state]
        for step in (1, -1):
            first = 0 if step == 1 else states - 1
            _add_one_side(mode, (states, window, step), powers, floor, weights + first, out + first)
        if mode == SUM_OF_WEIGHTS:
            for state in range(states):
                out[state] = log(out[state])
    write_messages(arity, sizes, messages, messages)


@inner(forceinline=True)
def _add_one_side(
    mode: np.integer, sizes: tuple[int, int, int], powers: Any, floor: Any, weights: Any, out: Any
) -> None:
    """Add to each state what comes from those before it. Item i of `weights` and `out` is at i × step."""
    (states, window, step), nothing = sizes, zero(mode, out)
    tails, far = powers + (window + 1), nothing  # tails[i]: the last block from item i, seen from its end
    for start in range(0, states, window):
        near = tail = nothing
        if start:
            for back in range(1, window + 1):
                tail = plus(mode, tail, times(mode, powers[back], weights[(start - back) * step]))
                tails[window - back] = tail
        for state in range(start, min(start + window, states)):
            total = plus(mode, out[state * step], near)
            if start:
                tail = times(mode, powers[state - start], tails[state - start])
                total = plus(mode, total, plus(mode, tail, times(mode, floor, far)))
                far = plus(mode, far, weights[(state - window) * step])
            out[state * step] = total
            near = times(mode, powers[1], plus(mode, near, weights[state * step]))
