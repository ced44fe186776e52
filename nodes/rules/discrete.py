"""How a message about a discrete variable is stored.

It holds the logarithm of each state's weight, shifted so that the largest is 0. A binary variable needs just
one number, the log-odds of state 1. An impossible state is infinite, and a contradiction is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import inner


def message_widths(cardinalities: NDArray[np.int32]) -> NDArray[np.int32]:
    return cardinalities - (cardinalities == 2)


def encode(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Messages (m, width) from log weights (m, states)."""
    with np.errstate(invalid="ignore"):
        return logs[:, 1:] - logs[:, :1] if logs.shape[1] == 2 else logs - logs.max(axis=1, keepdims=True)


def decode(messages: NDArray[np.floating], states: int) -> NDArray[np.float64]:
    """Log weights (m, states) whose largest is 0, from messages, cavities or totals (m, width)."""
    values = messages.astype(np.float64)
    if states == 2:
        return np.minimum(np.hstack([-values, values]), 0.0)
    return values - values.max(axis=1, keepdims=True)


def without(total: NDArray[np.floating], part: NDArray[np.floating]) -> NDArray[np.floating]:
    """`total - part`, except that an impossible state stays so, which changes no belief."""
    return np.subtract(total, part, out=total.copy(), where=np.isfinite(total))


@inner()
def read_cavities(arity: int, sizes: Any, cavities: Any, logs: Any) -> int:
    """`decode` inside a kernel, for all of a factor's variables. Returns how many logs were written."""
    count = 0
    for slot in range(arity):
        states = sizes[slot]
        if states == 2:
            logs[count], logs[count + 1] = min(-cavities[0], 0.0), min(cavities[0], 0.0)
            cavities += 1
        else:
            _shift_to_zero(states, cavities, logs + count)
            cavities += states
        count += states
    return count


@inner()
def write_messages(arity: int, sizes: Any, logs: Any, messages: Any) -> None:
    """`encode` inside a kernel, for all of a factor's variables."""
    for slot in range(arity):
        states = sizes[slot]
        if states == 2:
            messages[0] = logs[1] - logs[0]
            messages += 1
        else:
            _shift_to_zero(states, logs, messages)
            messages += states
        logs += states


@inner()
def _shift_to_zero(states: int, source: Any, target: Any) -> None:
    largest = source[0]
    for state in range(1, states):
        largest = max(source[state], largest)
    for state in range(states):
        target[state] = source[state] - largest
