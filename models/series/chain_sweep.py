"""One pass of sum-product along a chain, forward or backward: m' ∝ (m ∘ likelihood) M.

A message is held as probabilities while all of them are at least `FAINT`, and otherwise as logarithms.
Probabilities are positive and logarithms are not, so the first entry tells which. Only the steps that
need logarithms pay for them, and no state is ever rounded away.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import any_lane, lanes_at, like, where
from beliefmesh.models.series.simd import WIDTH, helper, inlined, kernel, weighted_sum
from beliefmesh.nodes.gaussian_arrays import Floats

FAINT = 1e-70
_TRUSTED = 1e-280  # terms that underflowed cannot have changed a sum above this

# What a pass leaves in each row of its output. SMOOTH and COUNT expect the opposite pass's MESSAGE there.
NOTHING, MESSAGE, FILTER, SMOOTH, COUNT = range(5)

# The rows of `Pass.vectors`.
CURRENT, _PREVIOUS, _FILTERED, _LOG_FILTERED, _POSTERIOR = range(5)
VECTORS = 5


class Likelihoods(NamedTuple):
    """Step t has the log-likelihoods `logs[rows[t]]`, whose largest, if any is finite, is in `tops`.

    `shifts[rows[t]]` was taken out of them all, where it would have swamped their differences.
    """

    logs: Floats
    tops: Floats
    rows: NDArray[np.int64]
    shifts: Floats


class Direction(NamedTuple):
    """The matrix M of one direction, and the message that a sequence starts with.

    `tiles[b, i]` is register b of row i. The non-zero entries of that register's columns are listed too,
    lane by lane: the first `depths[b]` of `sources[b]` are their rows, with `log_weights[b]`.
    `padding` is 1 beyond the last state.
    """

    stride: int
    first: Floats
    padding: Floats
    tiles: Floats
    depths: NDArray[np.int64]
    sources: NDArray[np.uint16]
    log_weights: Floats


class Pass(NamedTuple):
    """A pass's own memory. The expected count of i → j is `ratios[i, j]` · M[i, j] + `counts[i, j]`."""

    vectors: Floats
    terms: Floats
    ratios: Floats
    counts: Floats


@kernel
def lay_out(matrix: Floats, first: Floats, way: Direction) -> None:
    """Fill a direction whose arrays are all zero."""
    states, is_plain = len(first), True
    for state in range(states):
        is_plain &= first[state] >= FAINT
    for state in range(len(way.first)):
        block, lane, depth = state // WIDTH, state % WIDTH, 0
        value = first[state] if state < states else 0.0
        way.first[state], way.padding[state] = value if is_plain else min(np.log(value), 0.0), state >= states
        for source in range(states):
            way.log_weights[block, source, lane] = -math.inf
            if state < states and matrix[source, state] > 0:
                way.tiles[block, source, lane] = matrix[source, state]
                way.sources[block, depth, lane] = source
                way.log_weights[block, depth, lane] = math.log(matrix[source, state])
                depth += 1
        way.depths[block] = max(way.depths[block], depth)


@kernel
def sweep(
    way: Direction,
    own: Pass,
    seen: Likelihoods,
    offsets: NDArray[np.int64],
    mode: int,
    resume: bool,
    out: Floats,
    log_scales: Floats,
) -> int:
    """Pass over the steps between each two offsets, and return the first impossible one, or -1.

    `log_scales` gets the log of what each run was divided by. With `resume`, a run goes on from the
    message that the last call ended with.
    """
    states = seen.logs.shape[1]
    message, filtered, posterior = own.vectors[CURRENT], own.vectors[_FILTERED], own.vectors[_POSTERIOR]
    for run in range(len(offsets) - 1):
        if not resume:
            _copy(way.first, message, len(message))
        step = offsets[run] if way.stride > 0 else offsets[run + 1] - 1
        linked = resume and way.stride > 0  # only one of two passes that meet counts the link between them
        scale, log_scale = 1.0, 0.0
        for _ in range(offsets[run + 1] - offsets[run]):
            logs, top = seen.logs[seen.rows[step]], seen.tops[seen.rows[step]]
            if mode == MESSAGE:
                _copy(message, out[step], states)
            elif mode >= SMOOTH:
                _combine(way, message, logs, top, out[step], posterior)
                if mode == COUNT and linked:
                    _count(way, own, states)
            total = _plain_step(way, own, logs, top) if message[0] > 0 else 0.0
            if total > 0:
                scale *= total
                if scale < 1e-200:
                    scale, log_scale = 1.0, log_scale + math.log(scale)
            else:
                log_total = _log_step(way, own, logs, top)
                if log_total == -math.inf:
                    return step
                log_scale += log_total
            if mode == FILTER:
                _copy(filtered, out[step], states)
            log_scale += top + seen.shifts[seen.rows[step]]
            linked, step = True, step + way.stride
        log_scales[run] = log_scale + math.log(scale)
    return -1


@inlined
def _copy(source: Floats, target: Floats, count: int) -> None:
    for state in range(count):
        target[state] = source[state]


@inlined
def _total(values: Floats, count: int) -> float:
    a = b = c = d = 0.0
    for quad in range((count + 3) >> 2):
        a, b = a + values[4 * quad], b + values[4 * quad + 1]
        c, d = c + values[4 * quad + 2], d + values[4 * quad + 3]
    return (a + b) + (c + d)


@inlined
def _shifted(logs: Floats, start: int, top: float) -> Any:
    """Lanes past the last state belong to the next row. The bound keeps them harmless."""
    return min(lanes_at(logs, start)[0] - top, 0.0)


@inlined
def _logs_of(message: Floats, start: int) -> Any:
    values = lanes_at(message, start)[0]
    return log(values) if message[0] > 0 else values


@inlined
def _propagate(way: Direction, own: Pass, states: int) -> tuple[float, bool]:
    """Normalise FILTERED and multiply it by M into CURRENT. Gives its former sum, and if that is faint."""
    filtered, following = own.vectors[_FILTERED], lanes_at(own.vectors[CURRENT], 0)
    total = _total(filtered, states)
    inverse, faint = 1.0 / total, False
    for block in range(len(way.tiles)):
        value = weighted_sum(filtered, states, lanes_at(way.tiles[block], 0), 1) * inverse
        following[block] = value
        faint |= any_lane(value + lanes_at(way.padding, 0)[block] < FAINT)
    for block in range(len(way.tiles)):
        lanes_at(filtered, 0)[block] *= inverse
    return total, faint


@inlined
def _plain_step(way: Direction, own: Pass, logs: Floats, top: float) -> float:
    """One step in probabilities. Gives the normaliser, or 0 if the step needs logarithms."""
    message, filtered = lanes_at(own.vectors[CURRENT], 0), lanes_at(own.vectors[_FILTERED], 0)
    for block in range(len(way.tiles)):
        lanes_at(own.vectors[_PREVIOUS], 0)[block] = message[block]
        filtered[block] = message[block] * exp(_shifted(logs, block * WIDTH, top))
    total, faint = _propagate(way, own, len(logs))
    if total > 0 and not faint:
        return total
    for block in range(len(way.tiles)):
        message[block] = lanes_at(own.vectors[_PREVIOUS], 0)[block]
    return 0.0


@helper
def _log_step(way: Direction, own: Pass, logs: Floats, top: float) -> float:
    """One step that is right at any magnitude. Gives the log of the normaliser."""
    states, blocks = len(logs), len(way.tiles)
    message, log_filtered = own.vectors[CURRENT], own.vectors[_LOG_FILTERED]
    weights = lanes_at(log_filtered, 0)
    for block in range(blocks):
        weights[block] = _logs_of(message, block * WIDTH) + _shifted(logs, block * WIDTH, top)
    best = largest(log_filtered, states)
    if best == -math.inf:
        return best
    for block in range(blocks):
        lanes_at(own.vectors[_FILTERED], 0)[block] = exp(weights[block] - best)
    total, faint = _propagate(way, own, states)
    log_total = math.log(total)
    for block in range(blocks):
        weights[block] = (weights[block] - best) - log_total
    for block in range(blocks if faint else 0):
        value = lanes_at(message, 0)[block]
        is_lost = any_lane(value + lanes_at(way.padding, 0)[block] < _TRUSTED)
        lanes_at(message, 0)[block] = min(_log_columns(way, own, block) if is_lost else log(value), 0.0)
    return best + log_total


@inlined
def largest(values: Floats, count: int) -> float:
    best = -math.inf
    for state in range(count):
        best = values[state] if values[state] > best else best
    return best


@inlined
def _log_columns(way: Direction, own: Pass, block: int) -> Any:
    """log Σ filtered[i] · M[i, j] for a register of columns j, term by term."""
    terms, log_weights = lanes_at(own.terms, 0), lanes_at(way.log_weights[block], 0)
    for entry in range(way.depths[block]):
        for lane in range(WIDTH):
            own.terms[entry, lane] = own.vectors[_LOG_FILTERED, way.sources[block, entry, lane]]
    best, total = like(terms, -1e300), like(terms, 0.0)
    for entry in range(way.depths[block]):
        best = max(terms[entry] + log_weights[entry], best)
    for entry in range(way.depths[block]):
        total += exp(terms[entry] + log_weights[entry] - best)
    return best + log(total)


@inlined
def _combine(way: Direction, message: Floats, logs: Floats, top: float, row: Floats, into: Floats) -> None:
    """Replace the opposite pass's message in `row` by the posterior, which `into` gets too."""
    states, posterior, padding = len(row), lanes_at(into, 0), lanes_at(way.padding, 0)
    if message[0] > 0 and row[0] > 0:
        for block in range(len(way.tiles)):
            both = lanes_at(message, 0)[block] * lanes_at(row, 0)[block]
            posterior[block] = where(
                padding[block] > 0.0, 0.0, both * exp(_shifted(logs, block * WIDTH, top))
            )
    else:
        for block in range(len(way.tiles)):
            start = block * WIDTH
            posterior[block] = _logs_of(message, start) + _logs_of(row, start) + _shifted(logs, start, top)
        best = largest(into, states)
        for block in range(len(way.tiles)):
            posterior[block] = where(padding[block] > 0.0, 0.0, exp(posterior[block] - best))
    inverse = 1.0 / _total(into, states)
    for block in range(len(way.tiles)):
        posterior[block] *= inverse
    _copy(into, row, states)


@inlined
def _count(way: Direction, own: Pass, states: int) -> None:
    """Add P(i before, j now) = filtered[i] · M[i, j] · posterior[j] / message[j]."""
    message, filtered, posterior = own.vectors[CURRENT], own.vectors[_FILTERED], own.vectors[_POSTERIOR]
    if message[0] > 0:
        for block in range(len(way.tiles)):
            ratio = lanes_at(posterior, 0)[block] / max(lanes_at(message, 0)[block], FAINT)
            ratios = lanes_at(own.ratios[block], 0)
            for source in range(states):
                ratios[source] += filtered[source] * ratio
        return
    for state in range(states):
        if posterior[state] > 0:
            block, lane = state // WIDTH, state % WIDTH
            for entry in range(way.depths[block]):
                source = way.sources[block, entry, lane]
                term = own.vectors[_LOG_FILTERED, source] + way.log_weights[block, entry, lane]
                own.counts[source, state] += posterior[state] * exp(term - message[state])
