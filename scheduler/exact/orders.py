"""The search for an elimination order, which spends in proportion to the work that it can save.

Effort is counted in operations, never by the clock, so a model always gets the same order.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.greedy import Heuristic, greedy_order
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.exact.tree import Extent, Tree, build_tree

_SHARE = 0.3  # of what the best tree so far would take
_MOST_EFFORT = 1e10
_PROBE_OPERATIONS, _MOVE_OPERATIONS, _SETUP_OPERATIONS = 30, 150, 20_000
_FIRST_SWEEPS = 100
_RESTARTS = 4
_HEAVIEST = 256  # states that count in a restart's weights, so that sums of fill stay exact
_SWEEP_FIRST = 20_000  # variables from which a sweep comes first, to stop a hopeless min-fill early
_MOST_GAINS = (1e7, 1e4, 1e3, 300, 100, 30)  # what the search can still hope for, before each round
_REPORTED_VARIABLES = 400  # below this, even a hopeless min-fill is finished, to report its width
_PATIENCE, _LEAST_GAIN = 8, 0.97  # the search ends after this many rounds that gain no more


class Ordering(NamedTuple):
    """An order of all variables, and its tree."""

    order: NDArray[np.int32]
    tree: Tree
    extent: Extent


def ordering_of(
    structure: Structure, order: NDArray[np.int32], kept: tuple[int, ...] = ()
) -> Ordering | None:
    built = build_tree(structure, order, kept)
    return None if built is None else Ordering(order, *built)


def put_first(order: NDArray[np.int32], variables: NDArray[np.int32]) -> NDArray[np.int32]:
    """`variables` as they stand, and then the rest of `order`."""
    return np.concatenate([variables, order[~np.isin(order, variables)]])


def put_last(order: NDArray[np.int32], variables: Sequence[int]) -> NDArray[np.int32]:
    """`order` with some variables moved to its end, where they keep their sequence."""
    return order[np.argsort(np.isin(order, variables), kind="stable")] if variables else order


def find_order(
    structure: Structure,
    *,
    kept: tuple[int, ...] = (),
    last: tuple[int, ...] = (),
    runs: float = 1,
    affordable: float = math.inf,
    start: Ordering | None = None,
) -> Ordering | None:
    """The cheapest order found, or None if every one tried is too wide to list.

    Args:
        kept: Variables that are not eliminated, for a joint query.
        last: Variables that must follow all others, for marginal MAP.
        runs: How many times the tree will be used.
        affordable: The most operations that one pass may take. The search ends early far above it.
        start: An ordering to improve on.
    """
    search = _Search(structure, kept, last, affordable)
    search.best = start
    for effort, attempt in search.attempts():
        needed = math.inf if search.best is None else runs * search.best.extent.operations
        if search.best and search.spent + effort > min(_SHARE * needed, _SHARE * affordable, _MOST_EFFORT):
            break
        attempt()
    return search.best


class _Search:
    def __init__(
        self, structure: Structure, kept: tuple[int, ...], last: tuple[int, ...], affordable: float
    ) -> None:
        self.structure, self.kept, self.last, self.affordable = structure, kept, last, affordable
        self.best: Ordering | None = None
        self.spent, self.is_large = 0.0, len(structure.sizes) >= _SWEEP_FIRST
        self._least_effort = 10 * (_PROBE_OPERATIONS * len(structure.scopes) + _SETUP_OPERATIONS)
        self.stages = np.zeros(len(structure.sizes), dtype=np.int64)
        if kept or last:
            self.stages[[*kept, *last]] = 1

    def attempts(self) -> Iterator[tuple[float, Callable[[], None]]]:
        """Ever more costly things to try, each with about the operations that it takes."""
        sizes = self.structure.sizes.astype(np.float64)
        even = np.ones(len(sizes))
        if self.is_large:
            yield self._least_effort, self._sweep
            if self.best and self.best.extent.width <= 1:
                return
        yield self._least_effort, lambda: self._greedy(sizes, even)
        effort = self.spent
        if not self.is_large:
            yield effort, self._sweep
        if self.best is None or self._is_hopeless(0):
            return
        if sizes.max() > sizes[sizes > 1].min(initial=math.inf):
            yield effort, lambda: self._greedy(even, even)
        rng = np.random.default_rng(0)

        def restart() -> None:
            weights = np.minimum(sizes, _HEAVIEST) ** float(rng.integers(3))
            self._greedy(weights, noise=1 + 3 ** rng.normal() * rng.random(len(sizes)))

        costs = []
        for round_number in count():
            costs.append(self.best.extent.operations)
            has_stalled = round_number >= _PATIENCE and costs[-1] > _LEAST_GAIN * costs[-1 - _PATIENCE]
            if has_stalled or self._is_hopeless(round_number):
                return
            yield from [(effort, restart)] * _RESTARTS
            yield from self._annealing(_FIRST_SWEEPS << min(round_number, 6), rng)

    def _is_hopeless(self, round_number: int) -> bool:
        gain = _MOST_GAINS[-1 if self.is_large else min(round_number, len(_MOST_GAINS) - 1)]
        return self.best is None or self.best.extent.operations > gain * self.affordable

    def _annealing(self, sweeps: int, rng: np.random.Generator) -> Iterator[tuple[float, Callable[[], None]]]:
        from beliefmesh.scheduler.exact.anneal import MOST_TABLES, anneal

        assert self.best is not None
        order, tree, _ = self.best
        nodes = tree.num_factors
        effort = nodes * (_SETUP_OPERATIONS + sweeps * (_MOVE_OPERATIONS + len(tree.rows) / 16))

        def attempt() -> None:
            self.spent += effort
            self._consider(put_first(order, anneal(tree, sweeps, rng)))

        if not self.last and len(tree.table_sizes) <= MOST_TABLES:
            yield effort, attempt

    def _greedy(self, weights: NDArray[np.float64], noise: NDArray[np.float64]) -> None:
        bound = self.affordable * (1 if self.is_large else _MOST_GAINS[0])
        if len(weights) < _REPORTED_VARIABLES:
            bound = 1e300
        if self.best is not None and not self.kept:
            bound = min(bound, self.best.extent.entries + len(weights))
        order, probes = greedy_order(self.structure, Heuristic(self.stages, weights, noise), bound)
        self.spent += _PROBE_OPERATIONS * probes + 10 * _SETUP_OPERATIONS
        if order is not None:
            self._consider(order)

    def _sweep(self) -> None:
        from beliefmesh.scheduler.exact.sweeps import sweep_order

        self.spent += self._least_effort
        self._consider(put_last(sweep_order(self.structure), self.last))

    def _consider(self, order: NDArray[np.int32]) -> None:
        found = ordering_of(self.structure, order, self.kept)
        if found and found.extent.operations < (self.best.extent.operations if self.best else math.inf):
            self.best = found
