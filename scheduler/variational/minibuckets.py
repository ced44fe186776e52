"""Mini-buckets: elimination in which a bucket that would be too large is cut into several."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.greedy import Heuristic, greedy_order
from beliefmesh.scheduler.exact.orders import find_order, ordering_of
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.exact.sweeps import sweep_order
from beliefmesh.scheduler.exact.tree import NONE

_SEARCH_OPERATIONS = 1e8
_MOST_FOR_MIN_FILL = 5000  # variables
_MOST_TRIED = 16  # mini-buckets that a table is offered to, so that a hub costs no more than its edges


@dataclass
class MiniBuckets:
    """Mini-bucket b eliminates `variables[b]` from `scopes[b]`, and sends the rest to `parents[b]`.

    Those of one variable are adjacent. The last is the root: it has no variables, and takes all constants.
    Factor f is in mini-bucket `homes[f]`.
    """

    homes: list[int]
    variables: list[int] = field(default_factory=list)
    scopes: list[set[int]] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)

    @property
    def is_cut(self) -> bool:
        return len(set(self.variables)) < len(self.variables)

    @property
    def bucket_offsets(self) -> NDArray[np.int64]:
        """Where the mini-buckets of each variable start, and then the root."""
        return np.flatnonzero(np.diff(self.variables, prepend=NONE - 1))


def narrow_order(structure: Structure) -> NDArray[np.int32]:
    """A good elimination order after a short search, however wide the model is."""
    count, best = len(structure.sizes), find_order(structure, affordable=_SEARCH_OPERATIONS)
    if count <= _MOST_FOR_MIN_FILL:  # the search gives up on min-fill when exact inference is hopeless
        order, _ = greedy_order(
            structure, Heuristic(np.zeros(count, np.int64), np.ones(count), np.ones(count))
        )
        other = None if order is None else ordering_of(structure, order)
        if other and (best is None or other.extent.operations < best.extent.operations):
            best = other
    return sweep_order(structure) if best is None else best.order


def mini_buckets(
    structure: Structure, order: NDArray[np.int32], size: float, priorities: NDArray[np.float64] | None = None
) -> MiniBuckets:
    """No mini-bucket has more than `size` entries, unless one factor has.

    Larger tables are placed first. Among equals, so are factors with higher `priorities`.
    """
    bits, limit = np.log2(structure.sizes).tolist(), math.log2(size) + 1e-9
    position, members = np.argsort(order).tolist(), structure.scopes.tolist()
    count = len(structure.offsets) - 1
    ranks = [0.0] * count if priorities is None else priorities.tolist()
    found = MiniBuckets([NONE] * count)
    waiting: list[list[tuple[float, float, int, set[int]]]] = [[] for _ in bits]

    def send(table: int, scope: set[int], rank: float) -> None:
        if scope:
            first = min(scope, key=position.__getitem__)
            waiting[first].append((-round(sum(bits[v] for v in scope), 6), -rank, table, scope))

    for factor, (start, end) in enumerate(pairwise(structure.offsets.tolist())):
        send(factor, set(members[start:end]), ranks[factor])
    for variable in order[structure.sizes[order] > 1].tolist():
        scopes: list[set[int]] = []
        loads: list[float] = []
        strongest: dict[int, float] = {}
        for _, rank, table, scope in sorted(waiting[variable]):
            index = _place(scope, scopes, loads, bits, limit)
            strongest[index] = max(strongest.get(index, -rank), -rank)
            places, place = (found.homes, table) if table < count else (found.parents, table - count)
            places[place] = len(found.scopes) + index
        waiting[variable].clear()
        for index, scope in enumerate(scopes or [{variable}]):
            send(count + len(found.scopes), scope - {variable}, strongest.get(index, 0.0))
            _append(found, variable, scope)
    root = len(found.scopes)
    found.homes = [root if home == NONE else home for home in found.homes]
    found.parents = [root if parent == NONE else parent for parent in found.parents]
    _append(found, NONE, set())
    return found


def _append(found: MiniBuckets, variable: int, scope: set[int]) -> None:
    found.variables.append(variable)
    found.scopes.append(scope)
    found.parents.append(NONE)


def _place(
    scope: set[int], scopes: list[set[int]], loads: list[float], bits: list[float], limit: float
) -> int:
    """Put a table in the mini-bucket that it enlarges least, or in a new one, and return which."""
    best, least = len(scopes), math.inf
    for index in range(max(0, len(scopes) - _MOST_TRIED), len(scopes)):
        growth = sum(bits[v] for v in scope - scopes[index])
        if growth < least and (growth == 0 or loads[index] + growth <= limit):
            best, least = index, growth
    if best == len(scopes):
        scopes.append(set(scope))
        loads.append(sum(bits[v] for v in scope))
    else:
        scopes[best] |= scope
        loads[best] += least
    return best
