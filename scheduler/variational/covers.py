"""Ways to cover a model with overlapping regions: by its factors, its short cycles, or a join graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from beliefmesh.base.errors import TooLargeError
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.exact.sweeps import count_components
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.minibuckets import MiniBuckets, mini_buckets, narrow_order
from beliefmesh.scheduler.variational.regions import singletons, structure_of
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables, owners_of, table_sizes

Scope = frozenset[int]

_SPARE_STEPS, _STEPS_PER_VARIABLE = 2_000_000, 200  # of a search for cycles or for overlaps
_BYTES_PER_LINK = 150
_VISIT_SECONDS, _LINK_SECONDS, _BUILDING_SECONDS = 3e-9, 6e-8, 6e-6  # for an entry, a link and an edge


class Cover(NamedTuple):
    """Outer regions hold the factors, and must agree on the inner regions that they share.

    Inner region i lies in the outer regions `members[offsets[i]:offsets[i + 1]]`. Its entropy is counted
    `counts[i]` times, and that of an outer region once. Factor f is in outer region `homes[f]`.
    """

    outer: Structure
    homes: Indices
    inner: Structure
    offsets: Indices
    members: Indices
    counts: Reals

    @property
    def sweep_seconds(self) -> float:
        """About how long one core takes to update every inner region."""
        return float(
            _VISIT_SECONDS * table_sizes(self.outer)[self.members].sum() + _LINK_SECONDS * len(self.members)
        )

    @property
    def is_forest(self) -> bool:
        """Whether the links between outer and inner regions make no loop."""
        outer, inner = len(self.outer.offsets) - 1, len(self.counts)
        ends = np.stack([self.members, outer + owners_of(self.offsets)], axis=1).astype(np.int32)
        links = Structure(np.ones(outer + inner, dtype=np.int64), 2 * np.arange(len(ends) + 1), ends.ravel())
        return len(ends) == outer + inner - count_components(links)

    @property
    def memory(self) -> float:
        """Bytes for the tables, a copy of them, the messages and the scratch space."""
        outer, inner = table_sizes(self.outer), table_sizes(self.inner) * (np.diff(self.offsets) + 2)
        entries = 2 * outer.sum() + 2 * outer.max() + inner.sum() + inner.max(initial=0)
        links = len(self.members) + len(self.homes) + len(self.outer.scopes)
        return 8 * entries + _BYTES_PER_LINK * links + 16 * np.sqrt(outer) @ np.diff(self.outer.offsets)


def factor_cover(model: Tables) -> Cover:
    """Loopy BP's regions. Outer region v and inner region v are variable v alone."""
    sizes, (offsets, scopes, _, _) = model.sizes, model.factors
    count, arities = len(sizes), np.diff(offsets)
    joins, alone = arities > 1, np.arange(count)
    outer = Structure(
        sizes,
        offsets_of(np.concatenate([np.ones(count, dtype=np.int64), arities[joins], [0]])),
        np.concatenate([alone.astype(np.int32), scopes[joins.repeat(arities)]]),
    )
    homes = np.where(joins, count + joins.cumsum() - 1, len(outer.offsets) - 2)
    homes[arities == 1] = scopes[offsets[:-1][arities == 1]]
    degrees = np.bincount(outer.scopes, minlength=count)
    members = owners_of(outer.offsets)[np.argsort(outer.scopes, kind="stable")]
    return Cover(
        outer, homes, singletons(sizes, alone), offsets_of(degrees), members, 1 - degrees.astype(np.float64)
    )


def join_graph(sizes: Indices, buckets: MiniBuckets) -> Cover:
    """Mini-buckets agree with their parents on their messages' scopes, and with each other on a variable."""
    scopes: list[set[int]] = []
    region_of: dict[int, int] = {}
    overlaps: list[tuple[set[int], list[int]]] = []
    for bucket, (scope, parent) in enumerate(zip(buckets.scopes, buckets.parents, strict=True)):
        if bucket not in region_of:
            region_of[bucket] = len(scopes)
            scopes.append(scope)
        if len(scope) > 1 and parent not in region_of and len(buckets.scopes[parent]) == len(scope) - 1:
            region_of[parent] = region_of[bucket]  # the parent adds nothing
    for first, end in pairwise(buckets.bucket_offsets.tolist()):
        variable = buckets.variables[first]
        if end - first > 1:
            overlaps.append(({variable}, [region_of[bucket] for bucket in range(first, end)]))
        for bucket in range(first, end):
            ends = [region_of[bucket], region_of[buckets.parents[bucket]]]
            if len(buckets.scopes[bucket]) > 1 and ends[0] != ends[1]:
                overlaps.append((buckets.scopes[bucket] - {variable}, ends))
    homes = [region_of[home] for home in buckets.homes]
    return _cover(sizes, scopes, homes, [(scope, ends, 1 - len(ends)) for scope, ends in overlaps])


def largest_join_graph(model: Tables, sweep_seconds: float, memory: float, clock: Clock) -> Cover | None:
    """A join graph about as large as the limits allow. None if even a small one is past them."""
    best, size, seconds = None, 16.0, _BUILDING_SECONDS * len(model.factors.scopes)
    if clock.left < 8 * seconds:
        return None
    order = narrow_order(model.structure)
    while clock.left > 4 * seconds:
        clock.spend(seconds)
        buckets = mini_buckets(model.structure, order, size)
        cover = join_graph(model.sizes, buckets)
        room = min(sweep_seconds / max(cover.sweep_seconds, 1e-12), memory / cover.memory)
        best = cover if room >= 1 else best
        if room < 2 or not buckets.is_cut:
            break
        size *= min(room, 64)
    return best


def cycle_cover(model: Tables, length: int, spare_steps: int = _SPARE_STEPS) -> Cover:
    """Kikuchi's regions: the factors, the cycles of up to `length` variables, and all their overlaps."""
    members, offsets = model.factors.scopes.tolist(), model.factors.scope_offsets.tolist()
    scopes = [frozenset(members[start:end]) for start, end in pairwise(offsets)]
    steps = _steps(spare_steps + _STEPS_PER_VARIABLE * len(model.sizes), length)
    alone = (frozenset([variable]) for variable in np.flatnonzero(model.sizes > 1).tolist())
    outer = _Family()
    for scope in sorted({*scopes, *alone, *_cycles(scopes, length, steps)} - {frozenset()}, key=_large_first):
        if not outer.around(scope):
            outer.add(scope)
    inner = _Family()
    counts: list[int] = []
    for scope in sorted(_overlaps(outer, steps), key=lambda scope: -len(scope)):
        counts.append(1 - len(outer.around(scope)) - sum(counts[other] for other in inner.around(scope)))
        inner.add(scope)
    homes = [min(outer.around(scope)) if scope else len(outer.scopes) for scope in scopes]
    overlaps = [(s, sorted(outer.around(s)), c) for s, c in zip(inner.scopes, counts, strict=True) if c]
    return _cover(model.sizes, [*outer.scopes, ()], homes, sorted(overlaps, key=lambda row: sorted(row[0])))


def _cover(
    sizes: Indices,
    outer: Sequence[Iterable[int]],
    homes: list[int],
    overlaps: Sequence[tuple[Iterable[int], list[int], int]],
) -> Cover:
    members = structure_of(sizes, [regions for _, regions, _ in overlaps])
    return Cover(
        structure_of(sizes, [sorted(scope) for scope in outer]),
        np.array(homes, dtype=np.int64),
        structure_of(sizes, [sorted(scope) for scope, _, _ in overlaps]),
        members.offsets,
        members.scopes.astype(np.int64),
        np.array([count for _, _, count in overlaps], dtype=np.float64),
    )


class _Family:
    """Sets of variables, indexed by variable."""

    def __init__(self) -> None:
        self.scopes: list[Scope] = []
        self.holding: dict[int, set[int]] = defaultdict(set)

    def add(self, scope: Scope) -> None:
        for variable in scope:
            self.holding[variable].add(len(self.scopes))
        self.scopes.append(scope)

    def around(self, scope: Scope) -> set[int]:
        """The members that contain a scope."""
        return set.intersection(*sorted((self.holding[variable] for variable in scope), key=len))


def _large_first(scope: Scope) -> tuple[int, list[int]]:
    return -len(scope), sorted(scope)


def _steps(most: int, length: int) -> Iterator[int]:
    yield from range(most)
    raise TooLargeError(
        f"This model has too many cycles of up to {length} variables to make regions of them. "
        "Use shorter cycles, or a join graph: GeneralizedBP(size=...)."
    )


def _cycles(scopes: list[Scope], length: int, steps: Iterator[int]) -> Iterator[Scope]:
    neighbours: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for one, other in combinations(scope, 2):
            neighbours[one].add(other)
            neighbours[other].add(one)
    paths: list[tuple[int, ...]] = [(variable,) for variable in neighbours]
    while paths:
        path = paths.pop()
        for following, _ in zip(neighbours[path[-1]], steps, strict=False):
            if following == path[0] and len(path) > 2:
                yield frozenset(path)
            elif following > path[0] and len(path) < length and following not in path:
                paths.append((*path, following))


def _overlaps(outer: _Family, steps: Iterator[int]) -> set[Scope]:
    """Every intersection of two or more outer regions."""
    found: set[Scope] = set()
    waiting = list(outer.scopes)
    while waiting:
        scope = waiting.pop()
        for other, _ in zip(set().union(*(outer.holding[v] for v in scope)), steps, strict=False):
            overlap = scope & outer.scopes[other]
            if overlap != scope and overlap not in found:
                found.add(overlap)
                waiting.append(overlap)
    return found
