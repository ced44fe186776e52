"""Paths of a Markov chain: the most probable one, and random ones."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.lanes import any_lane, lanes_at, like, where
from beliefmesh.models.series.chain_sweep import Likelihoods, largest
from beliefmesh.models.series.simd import helper, inlined, kernel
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
    states, chosen = seen.logs.shape[1], lanes_at(vectors[2], 0)
    for run in range(len(offsets) - 1):
        start, stop = offsets[run], offsets[run + 1]
        for step in range(start, stop):
            earlier, scores = vectors[~step & 1], lanes_at(vectors[step & 1], 0)
            logs, top = lanes_at(seen.logs[seen.rows[step]], 0), seen.tops[seen.rows[step]]
            shift, in_range = top if -abs(top) < _LOWEST_SCORE else 0.0, False
            for block in range(len(log_tiles)):
                best = lanes_at(log_start, 0)[block]
                if step > start:
                    best, chosen[block] = _best_sources(earlier, states, lanes_at(log_tiles[block], 0))
                scores[block] = best + (logs[block] - shift)
                in_range |= any_lane(scores[block] > _LOWEST_SCORE)
            if not in_range and not _shift_to_zero(vectors[step & 1], states):
                return step
            row = choices[step - start]
            for state in range(states):
                row[state] = np.int32(vectors[2, state])
        final = vectors[~stop & 1]
        last = 0
        for state in range(states):
            last = state if final[state] > final[last] else last
        for step in range(stop - 1, start - 1, -1):
            path[step] = last
            last = choices[step - start, np.uint64(last)]
    return -1


@inlined
def _best_sources(scores: Floats, states: int, columns: Any) -> tuple[Any, Any]:
    """For a register of states, the best score to arrive with, and the last state that gives it."""
    best, origin = scores[0] + columns[0], like(columns, 0.0)
    for source in range(1, states):
        score = scores[source] + columns[source]
        origin, best = where(score >= best, float(source), origin), max(score, best)
    return best, origin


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
