"""The worker that hosts some variables and factors, on a thread or in a Ray actor."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.execution import Link
from beliefmesh.scheduler.bp import checkpoint, forest
from beliefmesh.scheduler.bp.asynchronous import AsyncRun, Report
from beliefmesh.scheduler.bp.borders import Borders
from beliefmesh.scheduler.bp.channel import Channel, Conditions, Counters
from beliefmesh.scheduler.bp.layout import Layout, Messages
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.state import State
from beliefmesh.scheduler.bp.sweeps import Reals
from beliefmesh.scheduler.bp.worklist import Worklist

Source = Part | Callable[[], Part]
"""A shard's part, or a function that its worker calls to build it, from files for instance."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run, with every default decided. The schedule "two-pass" is for a forest on one shard."""

    schedule: str
    maximum: bool
    damping: float
    tol: float
    max_iter: int
    dtype: np.dtype[Any]
    conditions: Conditions | None = None

    @property
    def floor(self) -> float:
        """The smallest change that a worklist passes on. Several of them can add up to the tolerance."""
        return self.tol / 4


class Shard:
    def __init__(self, link: Link, index: int, count: int, source: Source, settings: Settings) -> None:
        part = source() if callable(source) else source
        self._link, self._index, self._count, self._settings = link, index, count, settings
        self._widths = part.widths
        by_worklist = settings.schedule in ("residual", "async")
        self._layout = Layout(part, settings.maximum, settings.dtype, settings.schedule)
        self._factors = sum(len(messages.ids) for messages in self._layout.messages)
        self._state = State(self._layout, settings.damping, tracks_drift=by_worklist)
        self._borders = Borders(part, self._state)
        if by_worklist:
            self._worklist = Worklist(self._state, settings.floor)
        self._counters = Counters()

    def load(self, saved: Iterable[Messages]) -> None:
        """Start from an earlier run's messages, less their zeros, which other evidence may have caused."""
        if self._layout.load(saved):
            messages = self._layout.plan.messages
            messages[~np.isfinite(messages)] = 0

    def restore(self, generation: checkpoint.Generation) -> None:
        generation.require_all(self._layout.load(generation.read()), self._factors)

    def begin(self) -> None:
        """Make all totals agree with the messages. Comes after `load` or `restore`."""
        self._channel = Channel(self._link, self._index, self._settings.conditions, self._counters)
        self._borders.forget()
        self._state.flood(update=False)
        self._borders.exchange(self._channel)

    def flood(self) -> float:
        return self._sweep(self._state.flood)

    def update_in_turn(self) -> float:
        return self._sweep(self._state.update_in_turn)

    def _sweep(self, update: Callable[..., float]) -> float:
        residual = self._compute(update)
        self._counters.updates += self._factors
        self._borders.exchange(self._channel)
        return residual

    def relax(self) -> float:
        """One iteration of the `residual` schedule. Returns the largest change still to be passed on."""
        self._relax_alone()
        self._borders.exchange(self._channel)
        return self._worklist.pending()

    def _relax_alone(self) -> float:
        sweeps = self._compute(self._worklist.relax)
        self._counters.updates += round(sweeps * self._factors)
        return sweeps

    def run_async(self, resume: bool, most_iterations: int, seconds: float) -> Report:
        if not resume:
            work = (self._relax_alone, self._worklist.pending)
            self._async = AsyncRun(self._channel, self._count, self._borders, work, self._settings.floor)
        report = self._async.proceed(most_iterations, seconds)
        if report.ended:
            del self._async  # it refers back to this shard, which would then wait for the garbage collector
        return report

    def two_passes(self, clamped: NDArray[np.bool_]) -> None:
        adjacency, order = forest.walk(self._layout, self._widths, clamped)
        forest.two_passes(self._layout.plan, adjacency, order, self._state.totals, self._state.workspace)
        self._counters.updates += 2 * self._factors

    def _compute(self, work: Callable[..., float]) -> float:
        start = time.perf_counter()
        outcome = work(self._borders.outside)
        if self._settings.conditions and self._index == 0:
            time.sleep((time.perf_counter() - start) * (self._settings.conditions.slowdown - 1))
        self._counters.computing += time.perf_counter() - start
        return outcome

    def totals(self) -> Reals:
        """For each local variable, the sum of all its messages on all shards."""
        return self._state.totals

    def with_totals(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(totals, *arguments)`, run where the totals are, such as to write them to a file."""
        return function(self._state.totals, *arguments)

    def messages(self) -> list[Messages]:
        return self._layout.messages

    def counters(self) -> Counters:
        return self._counters

    def save(self, folder: str) -> list[checkpoint.Piece]:
        return checkpoint.write_pieces(folder, self._index, self._layout.messages)

    def sees(self, path: str) -> bool:
        return checkpoint.is_shared(path)
