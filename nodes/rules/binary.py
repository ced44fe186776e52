"""The message rule for pairs of binary variables whose tables have no zero and no extreme entry."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import like, where
from beliefmesh.base.native import compiled, inner
from beliefmesh.nodes.rules.rule import Rule, linear_reach


def binary_rule(log_ratios: NDArray[np.floating], maximum: bool, dtype: np.dtype[Any]) -> Rule | None:
    """The rule, or None if the tables are beyond its range.

    `log_ratios` holds each table's log entries 01, 10 and 11, less its entry 00. For symmetric (Ising)
    tables, one column for entry 01 is enough, and saves memory traffic.
    """
    if not max(log_ratios.max(), -log_ratios.min()) <= linear_reach(dtype) / 2:
        return None
    sizes = (2, 2, log_ratios.shape[1])
    if maximum:
        return Rule(_max_product, sizes, log_ratios)
    return Rule(_sum_product, sizes, np.exp(log_ratios, dtype=dtype))


def log_ratios_of(log_tables: NDArray[np.float64]) -> NDArray[np.float64]:
    entries = log_tables.reshape(-1, 4)
    with np.errstate(invalid="ignore"):
        return entries[:, 1 : 2 if _all_symmetric(entries) else 4] - entries[:, :1]


@compiled(_nrt=False)
def _all_symmetric(entries: NDArray[np.float64]) -> bool:
    for row in range(len(entries)):
        if entries[row, 0] != entries[row, 3] or entries[row, 1] != entries[row, 2]:
            return False
    return True


@inner(forceinline=True)
def _table(sizes: Any, parameters: Any, unit: float) -> tuple[Any, Any, Any]:
    if sizes[2] == 1:
        return parameters[0], parameters[0], like(parameters, unit)
    return parameters[0], parameters[1], parameters[2]


@inner(forceinline=True)
def _summed(cavity: Any, zero_one: Any, one_zero: Any, one_one: Any) -> Any:
    smaller = exp(-abs(cavity))  # the likelier state has weight 1, so nothing overflows
    zero, one = where(cavity > 0, smaller, 1.0), where(cavity > 0, 1.0, smaller)
    return log((zero_one * zero + one_one * one) / (zero + one_zero * one))


@inner(forceinline=True)
def _maximised(cavity: Any, zero_one: Any, one_zero: Any, one_one: Any) -> Any:
    zero, one = min(-cavity, 0.0), min(cavity, 0.0)
    return max(zero_one + zero, one_one + one) - max(zero, one_zero + one)


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    zero_one, one_zero, one_one = _table(sizes, parameters, 1.0)
    first, second = cavities[0], cavities[1]
    messages[0] = _summed(second, one_zero, zero_one, one_one)
    messages[1] = _summed(first, zero_one, one_zero, one_one)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    zero_one, one_zero, one_one = _table(sizes, parameters, 0.0)
    messages[0] = _maximised(cavities[1], one_zero, zero_one, one_one)
    messages[1] = _maximised(cavities[0], zero_one, one_zero, one_one)
