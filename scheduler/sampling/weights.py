"""Sums over weighted draws, and the estimates that they give."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from beliefmesh.base.lanes import lanes_at, like, where
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.sampling.model import joint_cells
from beliefmesh.scheduler.sampling.options import LEAST_EFFECTIVE_SIZE
from beliefmesh.scheduler.sampling.proposals import Proposal, draw
from beliefmesh.scheduler.sampling.result import Estimate
from beliefmesh.scheduler.sampling.simd import LANES, lane_array
from beliefmesh.scheduler.variational.tables import Indices, Reals

STATES_AT_ONCE = 1 << 17
_LEAST_TAIL_SIZE = 10  # the effective number of draws behind the variance of the weights
_LEAST_LOG_HITS = math.log(3)  # draws due in a hidden mode as heavy as all that was seen
_LOWEST = -1e300


class Sums(NamedTuple):
    """Weights are divided by e^`peak`, the largest of them. `powers` has the sums of w, w² and w⁴.

    `tally` has the sums of w and of w² for each state, and then for each cell of the joint.
    """

    draws: int
    peak: float
    powers: Reals
    tally: Reals


def merge(one: Sums, other: Sums) -> Sums:
    high, low = (one, other) if one.peak >= other.peak else (other, one)
    scales = math.exp(low.peak - high.peak) ** np.array([1, 2, 4])
    return Sums(
        one.draws + other.draws,
        high.peak,
        high.powers + scales * low.powers,
        high.tally + scales[:2, None] * low.tally,
    )


def pieces(proposal: Proposal, key: int, span: range) -> Iterator[tuple[int, Reals, Reals]]:
    """The draws of a span that starts at a multiple of LANES, in pieces that stay in cache.

    A piece is the number of draws and what `draw` returns, with no weight on the lanes past the end.
    """
    step = LANES * max(1, STATES_AT_ONCE // (LANES * (len(proposal.model.sizes) + 4)))
    for start in span[::step]:
        count = min(step, span.stop - start)
        states, log_weights = draw(proposal, key, start // LANES, -(-count // LANES))
        log_weights.ravel()[count:] = -np.inf
        yield count, states, log_weights


def rows_of(
    proposal: Proposal, key: int, span: range, log_total: float = 0.0
) -> Iterator[tuple[Reals, Reals]]:
    """The draws as rows of states, and their weights divided by e^`log_total`."""
    for count, states, log_weights in pieces(proposal, key, span):
        rows = states.transpose(0, 2, 1).reshape(log_weights.size, -1)
        yield rows[:count], np.exp(log_weights.ravel()[:count] - log_total)


def sums_over(span: range, proposal: Proposal, key: int, query: tuple[int, ...], cells: int) -> Sums:
    model = proposal.model

    def sums_of(count: int, states: Reals, log_weights: Reals) -> Sums:
        peak = max(float(log_weights.max()), _LOWEST)
        weights, tally = np.exp(log_weights - peak), np.zeros((2, model.offsets[-1] + cells))
        _tally(model.offsets, states, weights, lane_array(2), tally)
        squares = np.square(weights)
        if query:
            places = joint_cells(model, query, states[:, query]).ravel()
            tally[:, -cells:] = [np.bincount(places, each.ravel(), cells) for each in (weights, squares)]
        return Sums(count, peak, np.array([weights.sum(), squares.sum(), np.square(squares).sum()]), tally)

    return reduce(merge, (sums_of(*piece) for piece in pieces(proposal, key, span)))


def estimate_from(sums: Sums, proposal: Proposal) -> Estimate:
    """Self-normalised estimates, with errors by the delta method. Some weight must be positive."""
    (total, squares, fourths), states = sums.powers.tolist(), proposal.model.offsets[-1]
    means = sums.tally[0] / total
    means[:states] = proposal.model.normalised(means[:states])
    others = np.maximum(squares - sums.tally[1], 0)
    errors = np.sqrt(sums.tally[1] * (1 - means) ** 2 + others * means**2) / total
    errors[means == 1] = 0.0
    size, tail_size, log_total = total**2 / squares, squares**2 / fourths, sums.peak + math.log(total)
    doubt = ""
    if size < LEAST_EFFECTIVE_SIZE:
        doubt = (
            "the weights have collapsed" if 10 * size < sums.draws else "there are too few effective samples"
        )
    elif tail_size < _LEAST_TAIL_SIZE:
        doubt = "a few draws have very large weights"
    elif proposal.ceiling + _LEAST_LOG_HITS > log_total:
        # Likelihoods give a ceiling so loose that it says something only of states that were never drawn.
        if not proposal.weighing.cancels:
            doubt = "the bound on the weights leaves room for a mode that was never drawn"
        elif not means[:states].all():
            doubt = "some states were never drawn, and one draw of them could outweigh all others"
    return Estimate(
        values=means,
        errors=errors,
        draws=sums.draws,
        effective_size=size,
        freedom=tail_size,
        doubt=doubt,
        log_z=log_total - math.log(sums.draws),
        log_z_error=math.sqrt(max(1 / size - 1 / sums.draws, 0.0)),
    )


@kernel
def _tally(offsets: Indices, states: Reals, weights: Reals, spare: Reals, tally: Reals) -> None:
    count, weight, sums = len(offsets) - 1, lanes_at(weights, 0), lanes_at(spare, 0)
    for variable in range(count):
        drawn = lanes_at(states, variable * LANES)
        for place in range(offsets[variable], offsets[variable + 1]):
            total = squares = like(weight, 0.0)
            for group in range(len(weights)):
                share = where(drawn[group * count] == place - offsets[variable], weight[group], 0.0)
                total, squares = total + share, squares + share * share
            sums[0], sums[1] = total, squares
            for lane in range(LANES):
                tally[0, place] += spare[0, lane]
                tally[1, place] += spare[1, lane]
