"""A square-root Kalman filter and smoother that use only orthogonal transformations.

The predicted state is x = a + Uᵀz, with z standard normal. One QR decomposition a step,

                 y     x'    z               y    x'   z
    noise of y [ √R    0     0 ]         e [ S    K    F ]
    noise of x [ 0     √Q    0 ]   →     z'[ 0    U'   G ]
             z [ UCᵀ   UAᵀ   I ]         r [ 0    0    H ]

rewrites it as z = Fᵀe + Gᵀz' + Hᵀr, where the innovation e is known, z' belongs to the next step, and
nothing later depends on r. Smoothing runs that equation backward. No covariance is inverted or
subtracted, so singular ones do no harm and none turns indefinite.

U, G and H are a "stage". They do not depend on the observed values, so once they have settled to
rounding, a stage is reused for as long as the same entries are observed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.lanes import lanes_at, where
from beliefmesh.models.series.simd import WIDTH, helper, inlined, kernel, weighted_sum
from beliefmesh.models.series.small_matrices import FULL, LOWER, UPPER, absorb, assign, copy_square, multiply
from beliefmesh.nodes.gaussian_arrays import Floats

_SETTLED = 1e-15
_LOG_2_PI = math.log(2 * math.pi)
_ROOT, _ONWARD, _RESIDUAL = range(3)  # U, G and H in a stage


class System(NamedTuple):
    """A model, in rows with the columns (y, x', z), filled up to whole registers.

    `noise` is the upper two rows of blocks above, `loadings` is (Cᵀ, Aᵀ, 0) and `constants` the offsets.
    `start` is the first step's U, with its a as one more row. `columns` counts 0, 1, 2, ...
    """

    noise: Floats
    loadings: Floats
    constants: Floats
    start: Floats
    columns: Floats


class Trace(NamedTuple):
    """What the forward pass leaves for the backward one: a, Fᵀe and a stage, for each step."""

    means: Floats
    corrections: Floats
    stage_for_step: NDArray[np.int64]
    stages: Floats


class ForwardWork(NamedTuple):
    """Scratch. `vectors` has two rows: the predictions, and 1 for each column in use."""

    state: Floats
    noise: Floats
    top: Floats
    block: Floats
    vectors: Floats
    pivots: Floats


class BackwardWork(NamedTuple):
    """Scratch matrices of the state's size, `block` with twice the rows. `vectors` has three rows."""

    columns: Floats
    identity: Floats
    stage: Floats
    spread: Floats
    top: Floats
    block: Floats
    roots: Floats
    moments: Floats
    vectors: Floats
    pivots: Floats


@helper
def _has_settled(new: Floats, corner: int, old: Floats, size: int) -> bool:
    """Whether the triangle in `new`, from (corner, corner), equals `old` to rounding."""
    for j in range(size):
        change = scale = 0.0
        for i in range(j + 1):
            change += abs(new[corner + i, corner + j] - old[i, j])
            scale += abs(old[i, j])
        if not change <= _SETTLED * scale:
            return False
    return True


@helper
def _drop_missing(system: System, work: ForwardWork, observed: int) -> None:
    """Make `work.noise` the root of the noise in the entries that are observed."""
    blocks, in_use = work.noise.shape[1] // WIDTH, work.vectors[1]
    dropped = 0
    for i in range(len(work.noise)):
        is_dropped = in_use[i] == 0
        for lane in range(blocks):
            row = lanes_at(system.noise[i], 0)[lane] * lanes_at(in_use, 0)[lane]
            lanes_at(work.noise[i], 0)[lane] = row * in_use[i]
            if is_dropped:
                lanes_at(work.top[dropped], 0)[lane] = row
        dropped += is_dropped
    absorb(work.noise[:observed], work.top[:dropped], system.columns, work.pivots)


@helper
def _factorise(system: System, work: ForwardWork, observed: int) -> float:
    """The QR decomposition of one step. Gives −2 log of the innovation's normalising constant."""
    size, in_use = len(work.block), work.vectors[1]
    assign(work.noise, work.top)
    multiply(work.state, system.loadings, work.block, observed + size, UPPER)
    for i in range(size):
        row, one = lanes_at(work.block[i], 0), float(observed + size + i)
        for lane in range(len(in_use) // WIDTH):
            index = lanes_at(system.columns, 0)[lane]
            loaded = where(index < float(observed + size), row[lane] * lanes_at(in_use, 0)[lane], 0.0)
            row[lane] = where(index == one, 1.0, loaded)
    absorb(work.top, work.block, system.columns, work.pivots)
    constant = 0.0
    for j in range(observed):
        if in_use[j]:
            constant += _LOG_2_PI + 2 * math.log(work.top[j, j])
    return constant


@inlined
def _condition(system: System, work: ForwardWork, values: Floats) -> float:
    """Predict (y, x', z), and condition on each observed entry in turn. Gives |e|²."""
    size, blocks = len(work.block), len(system.constants) // WIDTH
    predictions, squares = lanes_at(work.vectors, 0), 0.0
    for lane in range(blocks):
        moved = weighted_sum(work.state[size], size, lanes_at(system.loadings, 0) + lane, blocks)
        predictions[lane] = moved + lanes_at(system.constants, 0)[lane]
    for j in range(len(values)):
        if not math.isnan(values[j]):
            innovation = (values[j] - work.vectors[0, j]) * (1.0 / work.top[j, j])
            squares += innovation * innovation
            for lane in range(j // WIDTH, blocks):
                predictions[lane] += innovation * lanes_at(work.top[j], 0)[lane]
    return squares


@kernel
def forward(
    system: System, work: ForwardWork, values: Floats, offsets: NDArray[np.int64], trace: Trace, logs: Floats
) -> int:
    """Fill the log-likelihoods, and `trace` unless it is empty. Gives the step of an overflow, or -1.

    `work.state` ends as the prediction for the step after the last, laid out as `system.start`.
    """
    observed, size = values.shape[1], len(work.block)
    predictions, in_use, mean = work.vectors[0], work.vectors[1], work.state[size]
    stage, constant, keeps = -1, 0.0, len(trace.means) > 0
    assign(system.noise, work.noise)
    for run in range(len(offsets) - 1):
        assign(system.start, work.state)
        total, settled = 0.0, False
        for step in range(offsets[run], offsets[run + 1]):
            changed = False
            for j in range(observed):
                present = 0.0 if math.isnan(values[step, j]) else 1.0
                changed |= present != in_use[j]
                in_use[j] = present
            if changed:
                _drop_missing(system, work, observed)
            if changed or not settled:
                constant, stage = _factorise(system, work, observed), stage + 1
                if keeps:
                    copy_square(work.state, 0, 0, trace.stages[stage, _ROOT], size)
                    copy_square(work.top, observed, observed + size, trace.stages[stage, _ONWARD], size)
                    copy_square(work.block, 0, observed + size, trace.stages[stage, _RESIDUAL], size)
                settled = _has_settled(work.top, observed, work.state, size)
                if not settled:
                    copy_square(work.top, observed, observed, work.state, size)
            total += constant + _condition(system, work, values[step])
            if keeps:
                trace.stage_for_step[step] = stage
                for i in range(size):
                    trace.means[step, i], trace.corrections[step, i] = (
                        mean[i],
                        predictions[observed + size + i],
                    )
            magnitude = total
            for i in range(size):
                mean[i] = predictions[observed + i]
                magnitude += mean[i] + work.state[i, i]
            if not math.isfinite(magnitude):
                return step
        logs[run] = -0.5 * total
    return -1


@helper
def _step_back(work: BackwardWork, stage: Floats, with_links: bool) -> bool:
    """From the root of z''s covariance in `spread` to that of z. Gives whether it has settled.

    `moments` gets the covariance of x and, `with_links`, that of x' with x.
    """
    size, root = len(work.spread), work.stage[_ROOT]
    copy_square(stage[_ROOT], 0, 0, root, size)
    copy_square(stage[_ONWARD], 0, 0, work.stage[_ONWARD], size)
    copy_square(stage[_RESIDUAL], 0, 0, work.block[size:], size)
    multiply(work.spread, work.stage[_ONWARD], work.block, size, UPPER)
    if with_links:
        multiply(work.block, root, work.roots[1], size, FULL)
        multiply(work.roots[0].T, work.roots[1], work.moments[1], size, LOWER)
    for lane in range(work.top.size // WIDTH):
        lanes_at(work.top, 0)[lane] = 0.0
    absorb(work.top, work.block, work.columns, work.pivots)
    settled = _has_settled(work.top, 0, work.spread, size)
    assign(work.top, work.spread)
    multiply(work.spread, root, work.roots[0], size, UPPER)
    multiply(work.roots[0].T, work.roots[0], work.moments[0], size, LOWER)
    return settled


@kernel
def backward(
    work: BackwardWork,
    trace: Trace,
    offsets: NDArray[np.int64],
    smooths: bool,
    covariances: Floats,
    links: Floats,
) -> None:
    """Turn `trace.means` into smoothed or else filtered means, and fill their `covariances`.

    Filtering is smoothing that knows nothing of z'. Unless `links` is empty, it gains Σ Cov(x', x).
    """
    size, blocks = len(work.spread), work.spread.shape[1] // WIDTH
    later, current, shift = work.vectors[0], work.vectors[1], work.vectors[2]
    for run in range(len(offsets) - 1):
        stage, settled = -1, False
        for step in range(offsets[run + 1] - 1, offsets[run] - 1, -1):
            linked = smooths and step + 1 < offsets[run + 1]
            if trace.stage_for_step[step] != stage or not settled:
                if not linked:
                    assign(work.identity, work.spread)
                repeated, stage = trace.stage_for_step[step] == stage, trace.stage_for_step[step]
                settled = _step_back(work, trace.stages[stage], len(links) > 0) and repeated
                settled |= not smooths
            for lane in range(blocks):
                onward = weighted_sum(
                    later, size if linked else 0, lanes_at(work.stage[_ONWARD], 0) + lane, blocks
                )
                lanes_at(current, 0)[lane] = onward + lanes_at(trace.corrections[step], 0)[lane]
            for lane in range(blocks):
                lanes_at(later, 0)[lane] = lanes_at(current, 0)[lane]
                lanes_at(shift, 0)[lane] = weighted_sum(current, size, lanes_at(work.stage, 0) + lane, blocks)
            for i in range(size):
                trace.means[step, i] += shift[i]
            copy_square(work.moments[0], 0, 0, covariances[step], size)
            for i in range(len(links) if linked else 0):
                for lane in range(blocks):
                    lanes_at(links[i], 0)[lane] += lanes_at(work.moments[1, i], 0)[lane]
