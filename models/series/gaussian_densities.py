"""Compiled log-densities and moments of several Gaussians, over many steps.

A triangular matrix is held by bands: `bands[d, b]` is entry (d, d − b). A diagonal one has one band.
"""

import math
from typing import NamedTuple

from beliefmesh.base.lanes import lanes_at, like, where
from beliefmesh.models.series.simd import WIDTH, kernel
from beliefmesh.nodes.gaussian_arrays import Floats


class Whitened(NamedTuple):
    """For each state, −2 log density = Σ_d (z_d² + `constants[d]`), where z = `bands` · (x − mean)."""

    means: Floats
    bands: Floats
    constants: Floats


@kernel
def log_densities(model: Whitened, values: Floats, scratch: Floats, logs: Floats, tops: Floats) -> None:
    """Fill `logs` and its rows' maxima, a register of steps at a time. Terms that are NaN are left out.

    `scratch` holds 2 · dimensions + 1 registers.
    """
    states, size, bands = model.bands.shape
    points, deviations, result = lanes_at(scratch[0], 0), lanes_at(scratch[size], 0), scratch[2 * size]
    for start in range(0, len(values), WIDTH):
        count = min(WIDTH, len(values) - start)
        for lane in range(count):
            for d in range(size):
                scratch[d, lane] = values[start + lane, d]
        top = like(points, -math.inf)
        for state in range(states):
            total = like(points, 0.0)
            for d in range(size):
                deviations[d] = points[d] - model.means[state, d]
                row, z = model.bands[state, d], like(points, 0.0)
                for band in range(min(d + 1, bands)):
                    z += row[band] * deviations[d - band]
                total += where(z == z, z * z + model.constants[state, d], 0.0)
            lanes_at(result, 0)[0] = -0.5 * total
            top = max(-0.5 * total, top)
            for lane in range(count):
                logs[start + lane, state] = result[lane]
        lanes_at(result, 0)[0] = top
        for lane in range(count):
            tops[start + lane] = result[lane]


@kernel
def add_moments(means: Floats, values: Floats, weights: Floats, scratch: Floats, sums: Floats) -> None:
    """Add weighted moments about `means[d, state]`, a register of states at a time, skipping NaN.

    `sums[block, d]` holds a register each for the weight, the deviation, and the bands of its square.
    """
    blocks, size, items, _ = sums.shape
    deviations = lanes_at(scratch, 0)
    for step in range(len(values)):
        for block in range(blocks):
            weight = lanes_at(weights[step], 0)[block]
            for d in range(size):
                if not math.isnan(values[step, d]):
                    deviations[d] = values[step, d] - lanes_at(means[d], 0)[block]
                    weighted, total = weight * deviations[d], lanes_at(sums[block, d], 0)
                    total[0] += weight
                    total[1] += weighted
                    for band in range(min(d + 1, items - 2)):
                        total[2 + band] += weighted * deviations[d - band]
