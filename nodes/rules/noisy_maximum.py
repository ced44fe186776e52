"""The max-product rules for noisy-OR.

With the child off, the parents are independent. With it on, the best set of parents solves a knapsack
problem, since each has a price (its cavity) and a value (its hazard, -log of its chance of failing).
A few parents are searched exhaustively. For many, the usual greedy answers stand in, in O(degree²).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.rule import Rule
from beliefmesh.nodes.rules.semiring import MAXIMUM, bit_weights


def noisy_maximum_rule(log_failures: NDArray[np.float64], exactly: bool) -> Rule:
    """`log_failures` has the log of each parent's chance of failing, and then the leak's."""
    arity = log_failures.shape[1]
    if exactly:
        return Rule(_exhaustive, (), -log_failures, 2 * arity + 2 ** (arity + 1))
    return Rule(_greedy, (), -log_failures, 6 * arity)


@inner()
def _log_firing(hazard: Any) -> Any:
    """log(1 - e^-hazard). Dividing by the logarithm cancels the rounding of a small hazard."""
    failing = exp(-hazard)
    corrected = where(failing < 1, (1 - failing) * hazard / -log(failing), hazard)
    return log(where(hazard < 1, corrected, 1 - failing))


@inner()
def _finish(parents: int, hazards: Any, cavities: Any, best: Any, messages: Any) -> None:
    """`best` holds, with the child on, the best score for each state of each parent, and then the best."""
    child_off, child_on = bit_weights(MAXIMUM, cavities[parents])
    later = -hazards[parents]
    for slot in range(parents - 1, -1, -1):
        off, on = bit_weights(MAXIMUM, cavities[slot])
        messages[slot] = later
        later += max(off, on - hazards[slot])
    messages[parents], earlier = best[2 * parents] - later, child_off
    for slot in range(parents):
        quiet, (off, on) = earlier + messages[slot], bit_weights(MAXIMUM, cavities[slot])
        messages[slot] = max(quiet - hazards[slot], child_on + best[2 * slot + 1])
        messages[slot] -= max(quiet, child_on + best[2 * slot])
        earlier += max(off, on - hazards[slot])


def _exhaustive(arity: int, sizes: Any, hazards: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    parents, best = arity - 1, scratch
    scores, prices = scratch + 2 * arity, scratch + (2 * arity + (1 << parents))
    scores[0], prices[0] = hazards[parents], 0.0
    for slot in range(parents):  # the prices of all sets of the first `slot` parents start at 2^slot - 1
        count, (off, on) = 1 << slot, bit_weights(MAXIMUM, cavities[slot])
        before, after = prices + (count - 1), prices + (2 * count - 1)
        for chosen in range(count):
            scores[count + chosen] = scores[chosen] + hazards[slot]
            after[chosen], after[count + chosen] = before[chosen] + off, before[chosen] + on
    for chosen in range(1 << parents):
        scores[chosen] = _log_firing(scores[chosen])
    for slot in range(parents - 1, -1, -1):
        count, (off, on) = 1 << slot, bit_weights(MAXIMUM, cavities[slot])
        if_off = if_on = like(scratch, -math.inf)
        for chosen in range(count):
            price, without, within = prices[count - 1 + chosen], scores[chosen], scores[count + chosen]
            if_off, if_on = max(price + without, if_off), max(price + within, if_on)
            scores[chosen] = max(without + off, within + on)
        best[2 * slot], best[2 * slot + 1] = if_off, if_on
    best[2 * parents] = scores[0]
    _finish(parents, hazards, cavities, best, messages)


def _greedy(arity: int, sizes: Any, hazards: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    parents, best = arity - 1, scratch
    rates, chosen, sums = scratch + 2 * arity, scratch + 3 * arity, scratch + 4 * arity
    for slot in range(2 * arity):
        best[slot] = -math.inf
    for slot in range(parents):
        rates[slot] = -cavities[slot] / hazards[slot]
    # Parents that cost nothing are always on. Add none; or one; or one and all that are better value.
    for trial in range(2 * parents + 1):
        added = trial // 2
        for slot in range(parents):
            chosen[slot] = where(cavities[slot] >= 0, like(scratch, 1.0), 0.0)
            if trial % 2:
                better = rates[slot] <= rates[added] if slot < added else rates[slot] < rates[added]
                chosen[slot] = where(better, 1.0, chosen[slot])
        chosen[added] = 1.0
        _try_with_one_change(parents, hazards, cavities, chosen, sums, best)
    _finish(parents, hazards, cavities, best, messages)


@inner()
def _try_with_one_change(
    parents: int, hazards: Any, cavities: Any, chosen: Any, sums: Any, best: Any
) -> None:
    hazard, price = hazards[parents], like(best, 0.0)
    for slot in range(parents):
        sums[2 * slot], sums[2 * slot + 1] = hazard, price
        hazard += where(chosen[slot] > 0, hazards[slot], 0.0)
        price += min(where(chosen[slot] > 0, cavities[slot], -cavities[slot]), 0.0)
    best[2 * parents] = max(price + _log_firing(hazard), best[2 * parents])
    hazard = price = like(best, 0.0)
    for slot in range(parents - 1, -1, -1):
        others, their_price = sums[2 * slot] + hazard, sums[2 * slot + 1] + price
        best[2 * slot] = max(their_price + _log_firing(others), best[2 * slot])
        best[2 * slot + 1] = max(their_price + _log_firing(others + hazards[slot]), best[2 * slot + 1])
        hazard += where(chosen[slot] > 0, hazards[slot], 0.0)
        price += min(where(chosen[slot] > 0, cavities[slot], -cavities[slot]), 0.0)
