"""A streaming partitioner, whose memory grows with the variables and not with the edges.

It is restreamed linear deterministic greedy: each variable joins the part that holds most of its neighbours,
discounted by how full that part is. Variables come in breadth-first order, so that parts grow as regions.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.native import compiled

_MOST_PASSES = 16
_SETTLED = 0.01  # the share of variables that may still move in the last pass
_SLACK = 1.02
_WINDOW_ENTRIES = 1 << 28  # a gigabyte of neighbours

Scopes = Sequence[NDArray[np.int32]]


class Window(NamedTuple):
    """Variable `first + i` has the neighbours `neighbours[starts[i]:starts[i + 1]]`."""

    first: int
    starts: NDArray[np.int64]
    neighbours: NDArray[np.int32]


def pairs_of(scopes: Scopes) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int32]]]:
    """Factors as edges: each joins its first variable to its others."""
    for rows in scopes:
        for column in range(1, rows.shape[1]):
            yield rows[:, 0].astype(np.int32), rows[:, column].astype(np.int32)


def degrees_of(scopes: Scopes, count: int) -> NDArray[np.int64]:
    degrees = np.zeros(count, np.int64)
    for ends in pairs_of(scopes):
        for variables in ends:
            np.add.at(degrees, variables, 1)
    return degrees


def window_of(scopes: Scopes, degrees: NDArray[np.int64], first: int, stop: int) -> Window:
    """The neighbours of a range of variables, from one pass over the factors."""
    starts = np.append(0, degrees[first:stop].cumsum())
    window, cursors = Window(first, starts, np.empty(starts[-1], np.int32)), starts[:-1].copy()
    for ends in pairs_of(scopes):
        _list_neighbours(window, cursors, *ends)
        _list_neighbours(window, cursors, *ends[::-1])
    return window


@compiled(_nrt=False)
def _list_neighbours(
    window: Window, cursors: NDArray[np.int64], near: NDArray[np.int32], far: NDArray[np.int32]
) -> None:
    for edge in range(len(near)):
        row = near[edge] - window.first
        if 0 <= row < len(cursors):
            window.neighbours[cursors[row]] = far[edge]
            cursors[row] += 1


def breadth_first(window: Window, root: int, count: int) -> NDArray[np.int32]:
    """The first `count` rows of the window that a search from the row `root` reaches, or restarts at."""
    order = np.empty(count, np.int32)
    _search(window, root, order, np.zeros(len(window.starts) - 1, bool))
    return order


@compiled(_nrt=False)
def _search(window: Window, root: int, order: NDArray[np.int32], seen: NDArray[np.bool_]) -> None:
    tail = 0
    for head in range(len(order)):
        if head == tail:
            while seen[root]:
                root = (root + 1) % len(seen)
            seen[root], order[tail] = True, root
            tail += 1
        for entry in range(window.starts[order[head]], window.starts[order[head] + 1]):
            row = window.neighbours[entry] - window.first
            if tail < len(order) and 0 <= row < len(seen) and not seen[row]:
                seen[row], order[tail] = True, row
                tail += 1


class _Parts(NamedTuple):
    owners: NDArray[np.int32]
    room: NDArray[np.float64]  # the work that each part may still take
    votes: NDArray[np.float64]


def stream(work: NDArray[np.float64], scopes: Scopes, parts: int) -> NDArray[np.int32]:
    degrees = degrees_of(scopes, len(work))
    limits = np.arange(_WINDOW_ENTRIES, degrees.sum(), _WINDOW_ENTRIES)
    bounds = np.unique([0, *np.searchsorted(degrees.cumsum(), limits), len(work)]).tolist()

    @lru_cache(maxsize=1)  # a graph that fits one window is read once
    def load(first: int, stop: int) -> tuple[Window, NDArray[np.int32]]:
        window = window_of(scopes, degrees, first, stop)
        return window, breadth_first(window, 0, stop - first)

    state = _Parts(np.full(len(work), -1, np.int32), np.empty(parts), np.zeros(parts))
    # A hub is copied to most parts wherever it lives, so it has little say in where its neighbours go.
    say = (1 / np.maximum(degrees, 2 * degrees.mean() + 1)).astype(np.float32)
    for _ in range(_MOST_PASSES):
        before = state.owners.copy()
        state.room[:] = _SLACK * work.sum() / parts
        for first, stop in pairwise(bounds):
            _assign(*load(first, stop), work, say, state)
        if np.count_nonzero(state.owners != before) <= _SETTLED * len(work):
            break
    return state.owners


@compiled()
def _assign(
    window: Window, order: NDArray[np.int32], work: NDArray[np.float64], say: NDArray[np.float32], to: _Parts
) -> None:
    owners, room, votes = to
    for row in order:
        variable = window.first + row
        neighbours = window.neighbours[window.starts[row] : window.starts[row + 1]]
        for neighbour in neighbours:
            if owners[neighbour] >= 0:
                votes[owners[neighbour]] += say[neighbour]
        best, best_score = -1, 0.0
        for neighbour in neighbours:
            part = owners[neighbour]
            if part >= 0:
                score = votes[part] * (room[part] - work[variable])
                votes[part] = 0
                if score > best_score:
                    best, best_score = part, score
        if best < 0:
            best = int(room.argmax())
        owners[variable] = best
        room[best] -= work[variable]
