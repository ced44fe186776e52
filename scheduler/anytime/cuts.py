"""Choosing which variables to split into copies, so that what is left can be solved exactly.

A cut gives each edge of the factor graph a label. Edges of one variable with one label share a copy.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.greedy import Heuristic, greedy_order
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.orders import Ordering, ordering_of
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.exact.sweeps import sweep_order
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.minibuckets import mini_buckets, narrow_order
from beliefmesh.scheduler.variational.regions import Packed
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables, owners_of

_BISECTIONS = 7
_EDGE_SECONDS, _MINI_BUCKET_SECONDS = 1.2e-6, 3e-6  # for each edge of each cut that is tried


class Cut(NamedTuple):
    """`structure` is over copies, and copy c stands for variable `origins[c]`. The first is the variable."""

    structure: Structure
    origins: Indices
    ordering: Ordering
    loss: float


def search_seconds(model: Tables) -> float:
    """About how long it takes to choose a cut."""
    return _BISECTIONS * _EDGE_SECONDS * len(model.factors.scopes)


def edge_strengths(model: Tables, beliefs: Reals) -> Reals:
    """For each edge, the mutual information between its variable and the rest of its factor's belief."""
    strengths = np.zeros(len(model.factors.scopes))
    marginal = np.empty(model.sizes.max(initial=1))
    _measure(model.structure, model.strides, Packed(model.table_offsets, beliefs), marginal, strengths)
    return np.maximum(strengths, 1e-12)


class Cutter:
    """Looks for cuts that lose little strength, and leave a tree of at most `operations`."""

    def __init__(self, structure: Structure, strengths: Reals, operations: float, clock: Clock) -> None:
        self.structure, self.strengths, self.operations, self.clock = structure, strengths, operations, clock
        self.factor_of = owners_of(structure.offsets)
        self.factor_strengths = np.bincount(self.factor_of, strengths, len(structure.offsets) - 1).astype(
            float
        )

    def along_separators(self, seed: int) -> Cut | None:
        """A cut through few edges, which suits meshes and models with many zeros."""
        cuts = [self._by_parts(seed)]
        seconds = _BISECTIONS * _MINI_BUCKET_SECONDS * len(self.structure.scopes)
        if self.clock.left > 4 * seconds:
            self.clock.spend(seconds)
            cuts.append(self._largest(partial(self._by_mini_buckets, narrow_order(self.structure))))
        return min(filter(None, cuts), key=lambda cut: cut.loss, default=None)

    def through_weak_edges(self) -> Cut | None:
        return self._largest(self._by_strength)

    def _largest(self, attempt: Callable[[float], Cut | None]) -> Cut | None:
        """Bisect for the highest level, from 0 to 1, at which a cut still fits."""
        best, low, high = None, 0.0, 1.0
        for _ in range(_BISECTIONS):
            if not self.clock.left:
                break
            level = (low + high) / 2
            cut = attempt(level)
            best, low, high = (best, low, level) if cut is None else (cut, level, high)
        return best

    def _by_mini_buckets(self, order: NDArray[np.int32], level: float) -> Cut | None:
        buckets = mini_buckets(self.structure, order, self.operations**level, self.factor_strengths)
        ends: list[dict[int, int]] = [{} for _ in buckets.scopes]  # where each variable is eliminated
        for bucket in range(len(ends) - 2, -1, -1):
            above = ends[buckets.parents[bucket]]
            ends[bucket] = {variable: above.get(variable, bucket) for variable in buckets.scopes[bucket]}
        edges = zip(self.factor_of.tolist(), self.structure.scopes.tolist(), strict=True)
        labels = [ends[buckets.homes[factor]][variable] for factor, variable in edges]
        return self._priced(np.array(labels, dtype=np.int64), labels_are_order=True)

    def _by_strength(self, level: float) -> Cut | None:
        """The weakest edges each get a copy of their own. A factor keeps its strongest."""
        ranking = np.lexsort((self.strengths, self.factor_of))
        offsets = self.structure.offsets
        spare = np.delete(ranking, offsets[1:][np.diff(offsets) > 0] - 1)
        weakest = spare[np.argsort(self.strengths[spare])][: math.ceil(len(spare) * (1 - level) ** 2)]
        labels = np.zeros(len(ranking), dtype=np.int64)
        labels[weakest] = 1 + weakest
        return self._priced(labels)

    def _by_parts(self, seed: int) -> Cut | None:
        """Divide the factors into as few parts as will do, each with its own copies of variables."""
        import pymetis
        from scipy.sparse import coo_array

        count, factors = len(self.structure.sizes), len(self.factor_strengths)
        weights = np.ceil(100 * np.sqrt(np.minimum(self.strengths, 100))).astype(np.int64)
        half = coo_array((weights, (self.structure.scopes, count + self.factor_of)), (count + factors,) * 2)
        graph = (half + half.T).tocsr()
        adjacency = pymetis.CSRAdjacency(graph.indptr, graph.indices)
        options = pymetis.Options(seed=seed, ufactor=100)

        @cache
        def cut_into(parts: int) -> Cut | None:
            _, part_of = pymetis.part_graph(
                parts, adjacency, eweights=graph.data, options=options, recursive=True
            )
            return self._priced(np.asarray(part_of, dtype=np.int64)[count + self.factor_of])

        return self._largest(lambda level: cut_into(1 + int(max(count / 8, 1) ** (1 - level))))

    def _priced(self, labels: Indices, labels_are_order: bool = False) -> Cut | None:
        sizes, offsets, scopes = self.structure
        self.clock.spend(_EDGE_SECONDS * len(scopes))
        keys, copy_of = np.unique(scopes.astype(np.int64) << 32 | labels, return_inverse=True)
        variables, weights = keys >> 32, np.bincount(copy_of, self.strengths)
        ranking = np.lexsort((-weights, variables))
        extra = ranking[np.diff(variables[ranking], prepend=-1) == 0]
        ids, origins = variables.copy(), np.concatenate([np.arange(len(sizes)), variables[extra]])
        ids[extra] = np.arange(len(sizes), len(origins))
        structure, start = Structure(sizes[origins], offsets, ids[copy_of].astype(np.int32)), None
        if labels_are_order:
            places = np.zeros(len(origins), dtype=np.int64)
            places[ids] = keys & 0xFFFFFFFF
            start = ordering_of(structure, np.argsort(places).astype(np.int32))
        ordering = _quick_order(structure, self.operations, start)
        if ordering is None:
            return None
        return Cut(structure, origins, ordering, float(weights[extra].sum()))


def _quick_order(structure: Structure, operations: float, start: Ordering | None) -> Ordering | None:
    """The first ordering within `operations`, of a given one, min-fill's and a sweep."""
    if start and start.extent.operations <= operations:
        return start
    count = len(structure.sizes)
    heuristic = Heuristic(np.zeros(count, dtype=np.int64), structure.sizes.astype(np.float64), np.ones(count))
    for find in (lambda: greedy_order(structure, heuristic, operations)[0], lambda: sweep_order(structure)):
        found = None if (order := find()) is None else ordering_of(structure, order)
        if found and found.extent.operations <= operations:
            return found
    return None


@kernel
def _measure(structure: Structure, strides: Indices, beliefs: Packed, marginal: Reals, out: Reals) -> None:
    for factor in range(len(structure.offsets) - 1):
        belief = beliefs.values[beliefs.offsets[factor] : beliefs.offsets[factor + 1]]
        for edge in range(structure.offsets[factor], structure.offsets[factor + 1]):
            states, stride = structure.sizes[structure.scopes[edge]], strides[edge]
            for state in range(states):
                marginal[state] = 0.0
            for entry in range(len(belief)):
                marginal[entry // stride % states] += belief[entry]
            for rest in range(len(belief) // states):
                first, mass = rest // stride * stride * states + rest % stride, 0.0
                for state in range(states):
                    mass += belief[first + state * stride]
                for state in range(states):
                    joint = belief[first + state * stride]
                    out[edge] += joint * np.log(joint / mass / marginal[state]) if joint > 1e-100 else 0.0
