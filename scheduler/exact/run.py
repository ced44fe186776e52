"""Running a plan's tree in one process, with the large buckets split among threads."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads
from beliefmesh.base.team import Team
from beliefmesh.scheduler.exact import buckets, passes
from beliefmesh.scheduler.exact.blocks import new_walk
from beliefmesh.scheduler.exact.buckets import Share, Source
from beliefmesh.scheduler.exact.plan import Plan
from beliefmesh.scheduler.exact.store import new_store, settle

_LARGE_CLIQUE = 1 << 17  # entries, from which threads gain more than their hand-over costs
_STEP_ENTRIES = 1e7  # between looks at the progress bar and at Ctrl-C
_NO_UNIFORMS = np.empty((0, 0))


class Run:
    """The memory for one slice at a time. `collect` comes first, and then at most one other pass.

    `advance` is called now and then with the number of clique entries visited since its last call.
    """

    def __init__(self, plan: Plan, advance: Callable[[float], None] | None = None) -> None:
        _, tree, extent = plan.ordering
        self.tree, self.first_max = tree, plan.first_max
        self.plan, self._advance = plan, advance
        model, largest_factor = plan.model, tree.table_sizes[: tree.num_factors].max(initial=1)
        self.source = Source(model.factors, model.domains, np.empty(int(largest_factor), dtype=np.int64))
        self.store = new_store(tree, plan.layout.starts.astype(np.int64), int(plan.layout.entries))
        threads = available_threads() if extent.is_worth_threads else 1
        self._team = Team(threads) if threads > 1 else None
        self.walks = [new_walk(extent, plan.question.distributes) for _ in range(threads)]
        self._cuts = np.empty(0, dtype=np.int64)
        if extent.is_worth_threads:
            self._sizes = tree.clique_sizes
            large = np.flatnonzero(self._sizes >= _LARGE_CLIQUE)
            marks = np.flatnonzero(np.diff(self._sizes.cumsum() // _STEP_ENTRIES))
            self._cuts = np.unique(np.concatenate([large, large + 1, marks]))

    def collect(self, slice_number: int) -> float:
        """Send a slice's messages to the root, and return the log of the root's scale.

        With no query variables kept, that is log Z or the best score.
        """
        domains = self.source.domains
        for variable, states in self.plan.cutset.items():
            slice_number, index = divmod(slice_number, len(states))
            domains.states[domains.offsets[variable]] = states[index]
        bounds = self.plan.layout.bounds
        for first, end in pairwise(bounds):
            self._collect(first, end, len(self.tree.rows))
        return float(self.store.log_scales.sum())

    def joint(self) -> NDArray[np.float64]:
        """The root's table, divided by what `collect` returned, over the query's possible states."""
        start = self.store.starts[-1]
        table = self.store.values[start : start + int(self.tree.table_sizes[-1])]
        return np.exp(table) if self.store.is_log[-1] else table

    def marginals(self) -> NDArray[np.float64]:
        domains = self.source.domains
        masses, probabilities = np.zeros(len(domains.states) + 1), np.zeros(len(domains.states))
        for first, end in self._segments_backward():
            self._distribute(first, end, self.tree.num_factors, masses)
        passes.write_marginals(domains, masses, probabilities)
        return probabilities

    def factor_beliefs(self, starts: NDArray[np.int64]) -> NDArray[np.float64]:
        """All factors' beliefs, laid out by `starts`."""
        masses, beliefs = np.zeros(len(self.source.domains.states) + 1), np.zeros(starts[-1])
        for first, end in self._segments_backward():
            self._distribute(first, end, 0, masses)
            passes.add_factor_beliefs(self.source, self.tree, self.store, first, end, 1.0, starts, beliefs)
        return beliefs

    def best(self) -> NDArray[np.int64]:
        """The best state of each variable that was maximised over. The others' states mean nothing."""
        return self._choose(1, None, self.first_max)[0]

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return self._choose(count, rng, 0)

    def _choose(self, count: int, rng: np.random.Generator | None, lowest: int) -> NDArray[np.int64]:
        domains = self.source.domains
        choices, weights = (
            np.zeros((count, len(domains.sizes)), dtype=np.int64),
            np.empty(self.tree.rows.max()),
        )
        for first, end in self._segments_backward(lowest):
            uniforms = _NO_UNIFORMS if rng is None else rng.random((count, end - first))
            passes.choose_run(self.tree, self.store, max(first, lowest), end, uniforms, choices, weights)
        choices += domains.offsets[:-1]
        return domains.states[choices]

    def _segments_backward(self, lowest: int = 0) -> Iterator[tuple[int, int]]:
        """Each segment from the root down to bucket `lowest`, once its tables are in memory again."""
        bounds = self.plan.layout.bounds
        for first, end in zip(bounds[-2::-1], bounds[::-1], strict=False):
            if end <= lowest:
                return
            if end < bounds[-1]:
                self._collect(first, end, end)
            yield first, end

    def _steps(self, first: int, end: int, direction: int) -> Iterator[tuple[int, int, Team | None]]:
        """Runs of buckets. A large bucket is a run of its own, and comes with the team that shares it."""
        if not len(self._cuts):
            yield first, end, None
            if self._advance is not None:
                self._advance(self.plan.ordering.extent.entries * (end - first) / len(self.tree.rows))
            return
        cuts = [first, *self._cuts[(first < self._cuts) & (self._cuts < end)].tolist(), end]
        for start, stop in list(pairwise(cuts))[::direction]:
            yield start, stop, self._team if self._sizes[start] >= _LARGE_CLIQUE else None
            if self._advance is not None:
                self._advance(self._sizes[start:stop].sum())

    def _collect(self, first: int, end: int, horizon: int) -> None:
        tree, store = self.tree, self.store
        for start, stop, team in self._steps(first, end, 1):
            message = tree.num_factors + start
            if team is None or tree.consumers[message] >= horizon:
                passes.collect_run(
                    self.source, tree, store, self.walks[0], start, stop, self.first_max, horizon
                )
                continue
            buckets.prepare(self.source, tree, store, start, start >= self.first_max)
            lows, highs = zip(*team.run(partial(self._collect_share, start)), strict=True)
            settle(
                store, message, int(tree.table_sizes[message]), store.adds_logs[start], min(lows), max(highs)
            )

    def _collect_share(self, bucket: int, part: int) -> tuple[float, float]:
        share = Share(part, len(self.walks))
        return buckets.collect(
            self.tree, self.store, self.walks[part], bucket, bucket >= self.first_max, share
        )

    def _distribute(self, first: int, end: int, first_wanted: int, masses: NDArray[np.float64]) -> None:
        tree, store, offsets = self.tree, self.store, self.source.domains.offsets
        for start, stop, team in self._steps(first, end, -1):
            if team is None:
                passes.distribute_run(tree, store, self.walks[0], start, stop, first_wanted, offsets, masses)
                continue
            buckets.ready_weight(tree, store, start)
            team.run(
                partial(self._distribute_share, start, first_wanted, masses[offsets[tree.variables[start]] :])
            )

    def _distribute_share(
        self, bucket: int, first_wanted: int, marginal: NDArray[np.float64], part: int
    ) -> None:
        share = Share(part, len(self.walks))
        buckets.distribute(self.tree, self.store, self.walks[part], bucket, first_wanted, share, marginal)
