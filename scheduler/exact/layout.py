"""Where a tree's tables go in memory.

Buckets are cut into segments. Only messages that cross from one segment to another are kept. All other
tables share one region, and are computed again on the way back: for a long tree, that takes one more
pass and about the square root of the memory.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.tree import Tree

_SEGMENT_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024)
_WINDOW = (-0.15, 0.15)


class Layout(NamedTuple):
    """Segment s has the buckets from `bounds[s]` to `bounds[s + 1]`."""

    starts: NDArray[np.float64]
    entries: float
    bounds: list[int]

    @property
    def is_segmented(self) -> bool:
        return len(self.bounds) > 2


def whole_layout(tree: Tree) -> Layout:
    ends = tree.table_sizes.cumsum()
    return Layout(ends - tree.table_sizes, float(ends[-1]), [0, len(tree.rows)])


def segmented_layout(tree: Tree) -> Layout:
    """The smallest layout found. The tree should be in depth-first order."""
    by_consumer = np.argsort(tree.consumers, kind="stable")
    loads = np.bincount(tree.consumers, tree.table_sizes, len(tree.rows)).cumsum()
    messages = tree.table_sizes[tree.num_factors :]
    in_flight = (messages - np.bincount(tree.consumers[tree.num_factors :], messages)).cumsum()
    best, misses = whole_layout(tree), 0
    for count in _SEGMENT_COUNTS:
        # Each cut is near an even share of the load, where the least is on its way to a later bucket.
        windows = np.searchsorted(loads, (np.arange(1, count)[:, None] + _WINDOW) * (loads[-1] / count))
        begins = np.zeros(len(loads) + 1, dtype=np.int64)
        begins[[first + in_flight[first : last + 1].argmin() + 1 for first, last in windows]] = 1
        layout = _layout_of(tree, begins[:-1].cumsum(), by_consumer)
        best, misses = (layout, 0) if layout.entries < best.entries else (best, misses + 1)
        if misses == 3:
            break
    return best


def _layout_of(tree: Tree, segments: NDArray[np.int64], by_consumer: NDArray[np.intp]) -> Layout:
    used_in = segments[tree.consumers]
    crosses = np.concatenate(
        [np.zeros(tree.num_factors, dtype=np.bool_), used_in[tree.num_factors :] != segments]
    )
    kept_sizes = tree.table_sizes * crosses
    starts = kept_sizes.cumsum() - kept_sizes
    passing = by_consumer[~crosses[by_consumer]]
    sizes, segment = tree.table_sizes[passing], used_in[passing]
    totals = np.bincount(segment, sizes)
    starts[passing] = kept_sizes.sum() + sizes.cumsum() - sizes - (totals.cumsum() - totals)[segment]
    cuts = np.flatnonzero(np.diff(segments)) + 1
    return Layout(starts, float(kept_sizes.sum() + totals.max()), [0, *cuts.tolist(), len(segments)])
