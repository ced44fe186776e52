"""Paths of a Markov chain: the most probable one, and random ones."""

import math

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.lanes import any_lane, lanes_at, like, where
from beliefmesh.models.series.chain_sweep import Likelihoods, largest
from beliefmesh.models.series.simd import helper, kernel
from beliefmesh.nodes.gaussian_arrays import Floats

_LOWEST_SCORE = -1e8  # below this, scores are shifted back to 0 before rounding can hide small terms


@kernel
def best_paths(
    log_start: Floats,
    log_tiles: Floats,
    seen: Likelihoods,
    offsets: NDArray[np.int64],
    vectors: Floats,
    choices: NDArray[np.uint16],
    path: NDArray[np.int64],
) -> int:
    """Viterbi's algorithm on each sequence. Gives the first impossible step, or -1.

    `choices` has a row for each step of the longest sequence, and `vectors` three rows of scratch.
    """
    states, scores = seen.logs.shape[1], vectors[0]
    weighted, arriving, chosen = lanes_at(scores, 0), lanes_at(vectors[1], 0), lanes_at(vectors[2], 0)
    for run in range(len(offsets) - 1):
        start, stop = offsets[run], offsets[run + 1]
        for block in range(len(log_tiles)):
            arriving[block] = lanes_at(log_start, 0)[block]
        for step in range(start, stop):
            logs, top = lanes_at(seen.logs[seen.rows[step]], 0), seen.tops[seen.rows[step]]
            shift, in_range = top if -abs(top) < _LOWEST_SCORE else 0.0, False
            for block in range(len(log_tiles)):
                weighted[block] = arriving[block] + (logs[block] - shift)
                in_range |= any_lane(weighted[block] > _LOWEST_SCORE)
            if not in_range and not _shift_to_zero(scores, states):
                return step
            for block in range(len(log_tiles)):
                column = lanes_at(log_tiles[block], 0)
                best, origin = scores[0] + column[0], like(column, 0.0)
                for source in range(1, states):
                    score = scores[source] + column[source]
                    origin, best = where(score >= best, float(source), origin), max(score, best)
                arriving[block], chosen[block] = best, origin
            row = choices[step - start]
            for state in range(states):
                row[state] = np.int32(vectors[2, state])
        last = 0
        for state in range(states):
            last = state if scores[state] > scores[last] else last
        for step in range(stop - 1, start - 1, -1):
            path[step] = last
            last = choices[max(step - start - 1, 0), last]
    return -1


@helper
def _shift_to_zero(scores: Floats, states: int) -> bool:
    best = largest(scores, states)
    for state in range(states):
        scores[state] -= best
    return best > -math.inf


@kernel
def walk(cumulative: Floats, uniforms: Floats, path: NDArray[np.int64]) -> None:
    """A random path. The rows of `cumulative` are those of the transitions, and then the start's."""
    state = len(cumulative) - 1
    for step in range(len(path)):
        row, state = cumulative[state], 0
        while row[state] <= uniforms[step]:
            state += 1
        path[step] = state
