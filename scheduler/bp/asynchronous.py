"""One shard's side of the `async` schedule: work and talk to neighbours, with no barrier, until all is quiet.

A frame carries absolute values and a version, so a late or repeated one does no harm. At most one is
unacknowledged for each neighbour, and later changes merge into the next. A shard is idle when it has no
work, nothing to say and nothing unacknowledged. The first shard asks all others, in waves, to report once
they are idle. If two waves in a row count the same frames, all were idle at once with none in flight.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefmesh.base.execution import Frame
from beliefmesh.scheduler.bp.borders import Borders, Side, difference
from beliefmesh.scheduler.bp.channel import Channel
from beliefmesh.scheduler.bp.sweeps import Reals

_LEAD = 2.0  # sweeps that a shard runs ahead of a silent neighbour; more would polish stale answers
_COORDINATOR = 0


class Report(NamedTuple):
    ended: bool
    iterations: float
    pending: float


class _Neighbour:
    def __init__(self, sides: list[Side]) -> None:
        self._sides = sides  # what this shard borrows from the neighbour, then what it lends
        self._said = self._current()
        self.version = self.acknowledged = self.heard_version = 0
        self.owed_acknowledgement = False

    def _current(self) -> Reals:
        return np.concatenate([side.say() for side in self._sides])

    @property
    def silent(self) -> bool:
        return self.acknowledged < self.version

    def news(self, floor: float) -> Reals | None:
        """The next frame's values, if it may be sent and matters."""
        if self.silent or not (np.abs(difference(values := self._current(), self._said)) > floor).any():
            return None
        self._said, self.version = values, self.version + 1
        return values

    def take(self, frame: Frame) -> None:
        self.acknowledged = max(self.acknowledged, frame["acknowledges"])
        if frame["values"] is not None and frame["version"] > self.heard_version:
            self.heard_version, self.owed_acknowledgement = frame["version"], True
            values = frame["values"]
            for side in reversed(self._sides):  # what the neighbour borrows, this shard lends
                side.hear(values[: len(side.entries)])
                values = values[len(side.entries) :]


class AsyncRun:
    """`relax` does a slice of local work and returns its size in sweeps. `pending` says what is left."""

    def __init__(
        self,
        channel: Channel,
        shards: int,
        borders: Borders,
        work: tuple[Callable[[], float], Callable[[], float]],
        floor: float,
    ) -> None:
        self._channel, self._floor = channel, floor
        self._others = [shard for shard in range(shards) if shard != channel.index]
        self._relax, self._pending = work
        self._neighbours = {
            peer: _Neighbour([sides[peer] for sides in (borders.borrowed, borders.lent) if peer in sides])
            for peer in {*borders.borrowed, *borders.lent}
        }
        self._ended = False
        self._lead = self._free_sweeps = 0.0
        self._wave, self._answered_wave = 0, 0
        self._counts: dict[int, int] = {}
        self._previous_counts: dict[int, int] | None = None
        channel.next_phase()

    @property
    def _iterations(self) -> float:
        """Exchanges with the busiest neighbour or, if more, sweeps made with no frame outstanding."""
        return max([self._free_sweeps, *(neighbour.version for neighbour in self._neighbours.values())])

    def proceed(self, most_iterations: int, seconds: float) -> Report:
        """Go on for this long, or until the run ends. A later call takes it up again."""
        pause_at, wait = time.monotonic() + seconds, 0.0
        while not self._ended and time.monotonic() < pause_at:
            while not self._ended and (frame := self._channel.receive(wait)):
                self._take(frame)
                wait = 0.0
            if not self._ended and self._iterations >= most_iterations:
                self._end()
            elif not self._ended:
                wait = 0.0 if self._step() else max(0.0, pause_at - time.monotonic())
        return Report(self._ended, self._iterations, self._pending())

    def _step(self) -> bool:
        """Work, then speak. Returns whether there may be more to do before the next frame."""
        silent = any(neighbour.silent for neighbour in self._neighbours.values())
        sweeps = 0.0 if silent and self._lead >= _LEAD else self._relax()
        self._lead += sweeps
        self._free_sweeps += 0.0 if silent else sweeps
        for peer, neighbour in self._neighbours.items():
            values = neighbour.news(self._floor)
            if values is not None or neighbour.owed_acknowledgement:
                neighbour.owed_acknowledgement = False
                self._channel.send(
                    peer, values=values, version=neighbour.version, acknowledges=neighbour.heard_version
                )
        if not sweeps and not any(neighbour.silent for neighbour in self._neighbours.values()):
            self._when_idle()
        return sweeps > 0

    def _take(self, frame: Frame) -> None:
        if "values" in frame:
            self._neighbours[frame["sender"]].take(frame)
            self._lead = 0.0
        elif "end" in frame:
            self._ended = True
        elif "count" not in frame:
            self._wave = max(self._wave, frame["wave"])
        elif frame["wave"] == self._wave:
            self._counts[frame["sender"]] = frame["count"]

    def _when_idle(self) -> None:
        count = sum(neighbour.version + neighbour.heard_version for neighbour in self._neighbours.values())
        if self._channel.index != _COORDINATOR:
            if self._answered_wave < self._wave:
                self._answered_wave = self._wave
                self._channel.send(_COORDINATOR, wave=self._wave, count=count)
        elif not self._wave or len(self._counts) == len(self._others):
            counts = {**self._counts, _COORDINATOR: count}
            if counts == self._previous_counts or not self._others:
                return self._end()
            self._previous_counts, self._counts, self._wave = counts, {}, self._wave + 1
            for shard in self._others:
                self._channel.send(shard, wave=self._wave)

    def _end(self) -> None:
        self._ended = True
        for shard in self._others:
            self._channel.send(shard, end=True)
