"""Synthetic networks, made in batches that depend only on the seed, so that any worker can make any one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError, suggest

MOST_NODES = 2**31 - 1
KINDS = ("grid", "regular", "power-law", "planted")
_BATCH = 1 << 21
_GOLDEN = 0x9E3779B97F4A7C15

Integers = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class SyntheticNetwork(ABC):
    """Nodes are numbered from 0. Each has an edge, none is joined to itself, and each has a true class."""

    nodes: int
    classes: int
    seed: int

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many edges the batches hold, repeats included."""

    @property
    def batches(self) -> int:
        return math.ceil(self.rows / _BATCH)

    @abstractmethod
    def batch(self, index: int) -> tuple[Integers, Integers]:
        """The two ends of some of the edges."""

    def classes_of(self, nodes: Integers) -> Integers:
        return nodes * self.classes // self.nodes

    def known(self, share: float, start: int = 0, stop: int | None = None) -> Integers:
        """A random `share` of the nodes from `start` to `stop`, the same however the range is cut."""
        nodes = np.arange(start, self.nodes if stop is None else min(stop, self.nodes))
        return nodes[sparse_ids(nodes + (self.seed + 1) % 2**31 * 2**31) < share * 2.0**63]

    def edges(self) -> NDArray[np.int32]:
        """All edges as an (m, 2) array: each once, lower node first, in ascending order."""
        require_memory(32 * self.rows, f"A network of {self.rows:,} edges")
        batches = map(self.batch, range(self.batches))
        keys = np.concatenate([np.minimum(*ends) << 32 | np.maximum(*ends) for ends in batches])
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        return np.stack([(keys >> 32).astype(np.int32), keys.astype(np.int32)], axis=1)

    def _rows_of(self, index: int) -> Integers:
        return np.arange(index * _BATCH, min((index + 1) * _BATCH, self.rows))


@dataclass(frozen=True, kw_only=True)
class Grid(SyntheticNetwork):
    """As square as the number of nodes allows, row by row. The classes are bands of rows."""

    @property
    def _width(self) -> int:
        return math.isqrt(self.nodes - 1) + 1

    @property
    def _horizontal(self) -> int:
        return self.nodes - math.ceil(self.nodes / self._width)

    @property
    def rows(self) -> int:
        return self._horizontal + self.nodes - self._width

    def batch(self, index: int) -> tuple[Integers, Integers]:
        rows = self._rows_of(index)
        across = rows < self._horizontal
        first = np.where(across, rows + rows // (self._width - 1), rows - self._horizontal)
        return first, first + np.where(across, 1, self._width)


@dataclass(frozen=True, kw_only=True)
class Regular(SyntheticNetwork):
    """Every node has exactly `degree` neighbours. The classes are ranges of nodes, not communities.

    Nodes lie on a circle. Each layer of edges shuffles them within windows and turns the circle by its
    own angle. The distances of different layers never overlap, so no edge is repeated.
    """

    degree: int

    @property
    def rows(self) -> int:
        return self.nodes * self.degree // 2

    @property
    def _window(self) -> int:
        return min(((self.nodes - 1) // self.degree + 1) // 2, _BATCH)

    @property
    def _span(self) -> int:
        return _BATCH // self._window * self._window

    @property
    def batches(self) -> int:
        return math.ceil(self.degree / 2) * math.ceil(self.nodes / self._span)

    def batch(self, index: int) -> tuple[Integers, Integers]:
        layer, piece = divmod(index, math.ceil(self.nodes / self._span))
        if layer < self.degree // 2:
            count, turn = self.nodes, layer * ((self.nodes - 1) // self.degree) + self._window
        else:  # an odd degree needs a matching between the two halves
            count = turn = self.nodes // 2
        first = np.arange(piece * self._span, min((piece + 1) * self._span, count))
        noise = np.random.default_rng([self.seed, index]).random(len(first))
        return first, (first[np.argsort(first // self._window + noise / 2)] + turn) % self.nodes


@dataclass(frozen=True, kw_only=True)
class Communities(SyntheticNetwork):
    """A degree-corrected block model: a share `homophily` of the edges join nodes of one class.

    Degrees follow a power law with this `exponent`, or are about equal if it is infinite. A node's number
    says nothing of its degree or class. A few edges, mostly between hubs, are repeated.
    """

    degree: float
    homophily: float
    exponent: float

    @property
    def rows(self) -> int:
        return round(self.nodes * self.degree / 2)

    def batch(self, index: int) -> tuple[Integers, Integers]:
        rows, random = self._rows_of(index), np.random.default_rng([self.seed, index])
        first = np.where(rows < self.nodes, rows, self._ranks(random, len(rows), self.nodes))
        apart = random.integers(1, self.classes, len(rows)) * (random.random(len(rows)) >= self.homophily)
        kind = (first + apart) % self.classes
        members = (self.nodes - kind - 1) // self.classes + 1
        place = self._ranks(random, len(rows), members)
        place = (place + (place * self.classes + kind == first)) % members
        return self._node_at(first), self._node_at(place * self.classes + kind)

    def classes_of(self, nodes: Integers) -> Integers:
        return nodes * pow(self._stride, -1, self.nodes) % self.nodes % self.classes

    def _ranks(self, random: np.random.Generator, size: int, count: int | Integers) -> Integers:
        """Ranks below `count`, with 0 the likeliest."""
        return (count * random.random(size) ** (1 / (1 - 1 / (self.exponent - 1)))).astype(np.int64)

    def _node_at(self, ranks: Integers) -> Integers:
        return ranks * self._stride % self.nodes

    @property
    def _stride(self) -> int:
        near = range(self.nodes * _GOLDEN >> 64, 2 * self.nodes)
        return next(stride for stride in near if math.gcd(stride, self.nodes) == 1)


def sparse_ids(nodes: Integers) -> Integers:
    """Distinct ids scattered over 63 bits. Each step is invertible."""
    ids, mask = nodes.astype(np.uint64) + np.uint64(1), np.uint64(2**63 - 1)
    for _ in range(3):
        ids = ids * np.uint64(_GOLDEN) & mask
        ids ^= ids >> np.uint64(31)
    return ids.view(np.int64)


def synthetic_network(
    kind: str,
    nodes: int,
    *,
    degree: float | None = None,
    classes: int = 2,
    homophily: float | None = None,
    exponent: float | None = None,
    seed: int = 0,
) -> SyntheticNetwork:
    """A description of a network, whose `edges()` or `batch(i)` make it.

    Args:
        kind: "grid", "regular", "power-law" or "planted".
        nodes: How many nodes.
        degree: The mean number of neighbours, 10 by default. Not for grids.
        classes: How many classes the nodes fall into.
        homophily: The share of edges within a class, 0.8 by default. For "power-law" and "planted".
        exponent: Of the power law, above 2. By default 2.5.
        seed: For the random choices.
    """
    if kind not in KINDS:
        raise InputError(f"There is no kind of network {kind!r}. {suggest(str(kind), KINDS)}")
    for name, count, least in (("classes", classes, 2), ("nodes", nodes, 2 * classes), ("seed", seed, 0)):
        if not (isinstance(count, Integral) and count >= least):
            raise InputError(f"{name} must be a whole number from {least}, not {count!r}.")
    if nodes > MOST_NODES:
        raise TooLargeError(f"A network holds at most {MOST_NODES:,} nodes, not {nodes:,}.")
    options = {"degree": degree, "homophily": homophily, "exponent": exponent}
    for name in list(options)[{"grid": 0, "regular": 1, "planted": 2, "power-law": 3}[kind] :]:
        if options[name] is not None:
            raise InputError(f"A {kind} network takes no {name}.")
    common = {"nodes": int(nodes), "classes": int(classes), "seed": int(seed)}
    if kind == "grid":
        return Grid(**common)
    degree = 10 if degree is None else degree
    if not 2 <= degree < nodes:
        raise InputError(f"degree must be at least 2 and below the {nodes:,} nodes, not {degree:g}.")
    if kind == "regular":
        if degree % 1 or nodes * degree % 2:
            raise InputError(f"No network of {nodes:,} nodes gives each exactly {degree:g} neighbours.")
        return Regular(degree=int(degree), **common)
    homophily = 0.8 if homophily is None else homophily
    exponent = math.inf if kind == "planted" else 2.5 if exponent is None else exponent
    if not 0 <= homophily <= 1:
        raise InputError(f"homophily must be from 0 to 1, not {homophily:g}.")
    if not exponent > 2:
        raise InputError(f"exponent must be above 2, not {exponent:g}.")
    return Communities(degree=degree, homophily=homophily, exponent=exponent, **common)
