"""A shard's link to its peers: numbered frames, a count of the traffic, and simulated network faults."""

import heapq
import itertools
import math
import random
import time
from collections import defaultdict
from dataclasses import dataclass

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Frame, Link


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """A worse network and a slower machine than the real ones, for experiments and tests.

    Args:
        latency: Seconds by which every frame is late.
        jitter: Up to this many more seconds at random, which reorders frames.
        repeats: The share of frames that arrive twice.
        slowdown: How many times longer the first shard takes over its work.
        seed: For the random choices.
    """

    latency: float = 0.0
    jitter: float = 0.0
    repeats: float = 0.0
    slowdown: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, lowest in (("latency", 0), ("jitter", 0), ("repeats", 0), ("slowdown", 1)):
            if not lowest <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a number from {lowest}, not {getattr(self, name)}.")


@dataclass
class Counters:
    """What one shard did. `updates` counts factors, and times are in seconds."""

    updates: int = 0
    frames: int = 0
    bytes: int = 0
    computing: float = 0.0
    packing: float = 0.0
    waiting: float = 0.0


class Channel:
    """All shards go through the same phases. A frame is kept until its phase, and dropped after it."""

    def __init__(self, link: Link, index: int, conditions: Conditions | None, counters: Counters) -> None:
        self.index = index
        self._link, self._conditions, self._counters = link, conditions, counters
        self._phase = 0
        self._early: dict[int, list[Frame]] = defaultdict(list)
        self._delayed: list[tuple[float, int, Frame]] = []
        self._arrivals = itertools.count()
        self._random = random.Random(f"{conditions and conditions.seed} {index}")

    def next_phase(self) -> None:
        self._early.pop(self._phase, None)
        self._phase += 1

    def send(self, peer: int, **content: object) -> None:
        start = time.perf_counter()
        self._link.send(peer, {"phase": self._phase, "sender": self.index, "sent": time.time(), **content})
        self._counters.frames += 1
        self._counters.bytes += getattr(content.get("values"), "nbytes", 0)
        self._counters.packing += time.perf_counter() - start

    def receive(self, timeout: float | None = None) -> Frame | None:
        """The next frame of this phase, or None after `timeout` seconds."""
        start = time.perf_counter()
        while not self._early[self._phase] and (frame := self._arrival(timeout)) is not None:
            if frame["phase"] >= self._phase:
                self._early[frame["phase"]].append(frame)
        self._counters.waiting += time.perf_counter() - start
        return self._early[self._phase].pop(0) if self._early[self._phase] else None

    def _arrival(self, timeout: float | None) -> Frame | None:
        if self._conditions is None:
            return self._link.receive(timeout)
        deadline = math.inf if timeout is None else time.time() + timeout
        while not self._delayed or self._delayed[0][0] > time.time():
            until = min(deadline, self._delayed[0][0]) if self._delayed else deadline
            frame = self._link.receive(None if until == math.inf else max(0.0, until - time.time()))
            if frame is not None:
                for _ in range(1 + (self._random.random() < self._conditions.repeats)):
                    delay = self._conditions.latency + self._conditions.jitter * self._random.random()
                    heapq.heappush(self._delayed, (frame["sent"] + delay, next(self._arrivals), frame))
            elif until == deadline:
                return None
        return heapq.heappop(self._delayed)[2]
