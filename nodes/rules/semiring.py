"""The three kinds of arithmetic in which a rule can run, so that one algorithm serves all of them.

Sum-product multiplies plain weights where nothing can underflow, and otherwise works in logarithms.
The mode is a constant in each kernel, so no test of it is left after inlining.
"""

import math
from typing import Any

import numpy as np

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import any_lane, like, where
from beliefmesh.base.native import inner

SUM_OF_WEIGHTS, SUM_OF_LOGS, MAXIMUM = np.arange(3)  # NumPy integers, or Numba compiles once for each
_TINY = (1e-28, 1e-280)  # for float32, in which the second rounds to zero, and for float64


@inner(forceinline=True)
def zero(mode: np.integer, model: Any) -> Any:
    """The weight of what is impossible, in the lanes behind the pointer `model`."""
    return like(model, 0.0 if mode == SUM_OF_WEIGHTS else -math.inf)


@inner(forceinline=True)
def times(mode: np.integer, first: Any, second: Any) -> Any:
    return first * second if mode == SUM_OF_WEIGHTS else first + second


@inner(forceinline=True)
def plus(mode: np.integer, first: Any, second: Any) -> Any:
    if mode == SUM_OF_WEIGHTS:
        return first + second
    return max(first, second) if mode == MAXIMUM else log_add(first, second)


@inner()
def log_add(first: Any, second: Any) -> Any:
    """log(e^first + e^second)."""
    gap = abs(first - second)
    return max(first, second) + where(gap < math.inf, log(1 + exp(-gap)), 0.0)


@inner(forceinline=True)
def bit_weights(mode: np.integer, log_odds: Any) -> tuple[Any, Any]:
    """The weights of the states 0 and 1, scaled so that their `plus` is one."""
    if mode == SUM_OF_WEIGHTS:
        odds = exp(-abs(log_odds))
        larger = 1 / (1 + odds)
        smaller = odds * larger
    else:
        larger = -plus(mode, like(log_odds, 0.0), -abs(log_odds))
        smaller = larger - abs(log_odds)
    return where(log_odds > 0, smaller, larger), where(log_odds > 0, larger, smaller)


@inner(forceinline=True)
def log_odds(mode: np.integer, off: Any, on: Any) -> Any:
    return log(on / off) if mode == SUM_OF_WEIGHTS else on - off


@inner()
def least_weight(count: int, log_odds: Any) -> Any:
    """About the smallest weight of a state of these bits, leaving out those that are truly zero."""
    strongest = like(log_odds, 0.0)
    for bit in range(count):
        strongest = max(where(abs(log_odds[bit]) < math.inf, abs(log_odds[bit]), 0.0), strongest)
    return exp(-strongest)


@inner(forceinline=True)
def may_underflow(weight: Any) -> bool:
    """Whether in some lane a weight is so small that terms of it may have been lost, or is zero."""
    return any_lane(weight < _TINY[0 if any_lane(like(weight, _TINY[1]) == 0) else 1])
