"""The message rule for noisy-OR, and so for OR and AND: one pass over the parents in each direction.

It carries the weight of "no parent has fired yet" and that of "one has". Nothing is ever subtracted.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import log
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
)


def gate_rule(chances: NDArray[np.float64], active: int, maximum: bool, dtype: np.dtype[Any]) -> Rule:
    """`chances` has each parent's probability of firing, and then the leak.

    `active` is the state that counts as on. Max-product is right only for chances of 0 and 1.
    """
    parameters = np.empty((*chances.shape, 2), dtype)
    parameters[..., 0], parameters[..., 1] = 1 - chances, chances
    kernel = _max_product if maximum else _sum_product
    return Rule(kernel, (1 if active else -1,), parameters.reshape(len(chances), -1), 4 * chances.shape[1])


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    smallest = _gate(SUM_OF_WEIGHTS, arity - 1, sizes[0], parameters, cavities, messages, scratch)
    if may_underflow(smallest) and may_underflow(_least_possible(arity, parameters, cavities, scratch)):
        _gate(SUM_OF_LOGS, arity - 1, sizes[0], parameters, cavities, messages, scratch)


def _max_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    _gate(MAXIMUM, arity - 1, sizes[0], parameters, cavities, messages, scratch)


@inner()
def _least_possible(arity: int, parameters: Any, cavities: Any, scratch: Any) -> Any:
    """A bound below every weight that is not truly zero, as those from hard evidence are.

    Such a weight has a term in which at most one parent fires. Its factors are the other parents' staying
    quiet, the states of that parent and of the child, and up to three chances.
    """
    all_quiet = chance = like(scratch, 1.0)
    for slot in range(arity - 1):
        quiet = scratch[4 * slot] + scratch[4 * slot + 1] * parameters[2 * slot]
        all_quiet *= where(quiet > 0, quiet, 1.0)
    for index in range(2 * arity):
        chance = min(where(parameters[index] > 0, parameters[index], 1.0), chance)
    states = least_weight(arity - 1, cavities) * least_weight(1, cavities + (arity - 1))
    return all_quiet * states * chance * chance * chance


@inner(forceinline=True)
def _chances(mode: np.integer, parameters: Any, slot: int) -> tuple[Any, Any]:
    """The weights of failing and of firing."""
    fails, fires = parameters[2 * slot], parameters[2 * slot + 1]
    return (fails, fires) if mode == SUM_OF_WEIGHTS else (log(fails), log(fires))


@inner(forceinline=True)
def _gate(
    mode: np.integer, parents: int, sign: int, parameters: Any, cavities: Any, messages: Any, scratch: Any
) -> Any:
    """Write the messages, and return the smallest weight in any of them."""
    quiet, fired = _chances(mode, parameters, parents)
    for slot in range(parents):
        (off, on), (fails, fires) = bit_weights(mode, sign * cavities[slot]), _chances(mode, parameters, slot)
        kept = scratch + 4 * slot
        kept[0], kept[1], kept[2], kept[3] = off, on, quiet, fired
        fired = plus(mode, fired, times(mode, quiet, times(mode, on, fires)))
        quiet = times(mode, quiet, plus(mode, off, times(mode, on, fails)))
    messages[parents], smallest = sign * log_odds(mode, quiet, fired), min(quiet, fired)

    # The weight of the later parents and the child, if nothing has fired yet and if something has.
    if_quiet, if_fired = bit_weights(mode, sign * cavities[parents])
    for slot in range(parents - 1, -1, -1):
        kept, (fails, fires) = scratch + 4 * slot, _chances(mode, parameters, slot)
        if_on = plus(mode, times(mode, fails, if_quiet), times(mode, fires, if_fired))
        already = times(mode, kept[3], if_fired)
        off = plus(mode, already, times(mode, kept[2], if_quiet))
        on = plus(mode, already, times(mode, kept[2], if_on))
        messages[slot], smallest = sign * log_odds(mode, off, on), min(min(off, on), smallest)
        if_quiet = plus(mode, times(mode, kept[0], if_quiet), times(mode, kept[1], if_on))
    return smallest
