"""The message rule for parity checks: one pass over the variables in each direction.

It carries the weights of even and of odd, which unlike products of tanh lose nothing when bits are certain.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.lanes import like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.rule import Rule
from beliefmesh.nodes.rules.semiring import (
    MAXIMUM,
    SUM_OF_LOGS,
    SUM_OF_WEIGHTS,
    bit_weights,
    least_weight,
    log_odds,
    may_underflow,
    plus,
    times,
    zero,
)

SCRATCH_PER_VARIABLE = 4


def parity_rule(odd: NDArray[np.float64], arity: int, maximum: bool) -> Rule:
    """`odd` is a column: 1 for each check of odd parity, and 0 for even."""
    return Rule(_max_product if maximum else _sum_product, (), odd, SCRATCH_PER_VARIABLE * arity)


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    smallest = parity_messages(SUM_OF_WEIGHTS, arity, parameters[0], cavities, messages, scratch)
    if may_underflow(smallest) and may_underflow(least_weight(arity, cavities)):  # or else it is a true zero
        parity_messages(SUM_OF_LOGS, arity, parameters[0], cavities, messages, scratch)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    parity_messages(MAXIMUM, arity, parameters[0], cavities, messages, scratch)


@inner(forceinline=True)
def parity_messages(
    mode: np.integer, arity: int, is_odd: Any, cavities: Any, messages: Any, scratch: Any
) -> Any:
    """Write the messages, and return the smallest weight in any of them."""
    nothing, one = zero(mode, scratch), like(scratch, 1.0 if mode == SUM_OF_WEIGHTS else 0.0)
    earlier, smallest = (where(is_odd > 0, nothing, one), where(is_odd > 0, one, nothing)), one
    for slot in range(arity):
        own, kept = bit_weights(mode, cavities[slot]), scratch + SCRATCH_PER_VARIABLE * slot
        kept[0], kept[1], kept[2], kept[3] = own[0], own[1], earlier[0], earlier[1]
        earlier = _exclusive_or(mode, earlier, own)
    later = (one, nothing)
    for slot in range(arity - 1, -1, -1):
        kept = scratch + SCRATCH_PER_VARIABLE * slot
        even, odd = _exclusive_or(mode, (kept[2], kept[3]), later)
        messages[slot], smallest = log_odds(mode, even, odd), min(min(even, odd), smallest)
        later = _exclusive_or(mode, later, (kept[0], kept[1]))
    return smallest


@inner(forceinline=True)
def _exclusive_or(mode: np.integer, a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    even = plus(mode, times(mode, a[0], b[0]), times(mode, a[1], b[1]))
    return even, plus(mode, times(mode, a[0], b[1]), times(mode, a[1], b[0]))
