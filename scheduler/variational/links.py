"""Moving numbers between a region's table and a table over some of its variables. All hold logarithms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.variational.tables import Indices, Reals

_SHORT_BLOCK = 16


class Links(NamedTuple):
    """Link l joins region `regions[l]` to a smaller table.

    The region's table is read as rows. Its entry (row, column) lies over entry `rows[row] + columns[column]`
    of the smaller table, so the maps take only about the square root of the table's memory.
    """

    regions: Indices
    starts: Indices  # of each link's `columns` and then its `rows`, in `maps`
    maps: NDArray[np.uint32]


def make_links(outer: Structure, regions: Indices, inner: Structure, scopes: Indices) -> Links:
    """Link l joins scope `regions[l]` of `outer` to scope `scopes[l]` of `inner`, which lies within it."""
    links = Links(regions, np.zeros(2 * len(regions) + 1, dtype=np.int64), np.empty(0, dtype=np.uint32))
    _fill_maps(outer, inner, scopes, links)
    links = links._replace(maps=np.zeros(links.starts[-1], dtype=np.uint32))
    _fill_maps(outer, inner, scopes, links)
    return links


@kernel
def _fill_maps(outer: Structure, inner: Structure, scopes: Indices, links: Links) -> None:
    """With no room for the maps, only their `starts` are worked out."""
    for link in range(len(scopes)):
        axes = outer.scopes[outer.offsets[links.regions[link]] : outer.offsets[links.regions[link] + 1]]
        size, start, filled, columns = 1, links.starts[2 * link], 1, 0
        for variable in axes:
            size *= outer.sizes[variable]
        for axis in range(len(axes) - 1, -1, -1):
            if not columns and filled >= _SHORT_BLOCK and filled * filled >= size:
                start, filled, columns = start + filled, 1, filled
            states, stride = outer.sizes[axes[axis]], 0
            for place in range(inner.offsets[scopes[link]], inner.offsets[scopes[link] + 1]):
                stride = 1 if inner.scopes[place] == axes[axis] else stride * outer.sizes[inner.scopes[place]]
            for entry in range(start, start + filled * (states - 1) if len(links.maps) else 0):
                links.maps[entry + filled] = links.maps[entry] + stride
            filled *= states
        columns = columns or filled
        links.starts[2 * link + 1] = links.starts[2 * link] + columns
        links.starts[2 * link + 2] = links.starts[2 * link + 1] + size // columns


@helper
def spread(links: Links, link: int, table: Reals, values: Reals) -> None:
    """Add the smaller table `values` to the region's `table`."""
    columns = links.maps[links.starts[2 * link] : links.starts[2 * link + 1]]
    rows = links.maps[links.starts[2 * link + 1] : links.starts[2 * link + 2]]
    for row in range(len(rows)):
        block, under = table[row * len(columns) :], values[rows[row] :]
        for column in range(len(columns)):
            block[column] += under[columns[column]]


@helper
def project(links: Links, link: int, table: Reals, temperature: float, out: Reals, scratch: Reals) -> None:
    """`out` = T log Σ exp(table / T) over the other variables, which for T = 0 is their maximum.

    `scratch` has room for `out` and for one row.
    """
    columns = links.maps[links.starts[2 * link] : links.starts[2 * link + 1]]
    rows = links.maps[links.starts[2 * link + 1] : links.starts[2 * link + 2]]
    width, sums, terms = len(columns), scratch, scratch[len(out) :]
    for entry in range(len(out)):
        out[entry], sums[entry] = -np.inf, 0.0
    for row in range(len(rows)):
        block, peaks = table[row * width :], out[rows[row] :]
        for column in range(width):
            peak = peaks[columns[column]]
            peaks[columns[column]] = block[column] if block[column] > peak else peak
    if temperature == 0:
        return
    coldness = 1 / temperature
    for row in range(len(rows)):
        block, peaks, totals = table[row * width :], out[rows[row] :], sums[rows[row] :]
        for column in range(width):
            terms[column] = block[column] - peaks[columns[column]]
        for column in range(width):
            terms[column] = exp(terms[column] * coldness)
        for column in range(width):
            totals[columns[column]] += terms[column]
    for entry in range(len(out)):
        out[entry] += temperature * log(sums[entry]) if out[entry] > -np.inf else 0.0


@helper
def peak_of(values: Reals) -> int:
    """The place of the first largest value."""
    best = 0
    for entry in range(len(values)):
        best = entry if values[entry] > values[best] else best
    return best


@helper
def soft_maximum(values: Reals, temperature: float) -> float:
    """T log Σ exp(values / T), which for T = 0 is their maximum."""
    peak, total = values[peak_of(values)], 0.0
    if temperature == 0 or peak == -np.inf:
        return peak
    for entry in range(len(values)):
        total += exp((values[entry] - peak) / temperature)
    return peak + temperature * log(total)
