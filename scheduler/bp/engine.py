"""Driving shards to convergence, and starting over from a safe point when a worker is lost."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import WorkerLostError
from beliefmesh.base.execution import Executor, WorkerGroup
from beliefmesh.base.progress import Progress
from beliefmesh.scheduler.bp.channel import Counters
from beliefmesh.scheduler.bp.checkpoint import Checkpoints
from beliefmesh.scheduler.bp.layout import Messages
from beliefmesh.scheduler.bp.schedules import SCHEDULES
from beliefmesh.scheduler.bp.shard import Settings, Shard, Source

TOLERANCE_FOR_DTYPE = {"float64": 1e-8, "float32": 1e-4}
_MOST_LOSSES_WITHOUT_PROGRESS = 8


@dataclass
class Trace:
    """How a run went. A residual of NaN means that the messages contradict each other.

    `seconds` is the time spent iterating, without set-up. `counters` has one item for each shard.
    """

    iterations: int = 0
    residual: float = math.inf
    converged: bool = False
    history: list[float] = field(default_factory=list)
    restarts: int = 0
    seconds: float = 0.0
    counters: list[Counters] = field(default_factory=list)


@dataclass(kw_only=True)
class Run:
    """One run of belief propagation. `clamped` marks observed variables, for the two-pass schedule."""

    settings: Settings
    executor: Executor
    warm_start: Sequence[Messages] = ()
    checkpoints: Checkpoints | None = None
    time_limit: float | None = None
    stop: threading.Event | None = None
    clamped: NDArray[np.bool_] | None = None

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + (self.time_limit or math.inf)

    def solve[T](self, sources: Sequence[Source], finish: Callable[[WorkerGroup], T]) -> tuple[Trace, T]:
        """Run one shard for each source, then `finish(shards)`. After a loss, both may be repeated."""
        arguments = [(index, len(sources), source, self.settings) for index, source in enumerate(sources)]
        restarts = fruitless = furthest = 0
        with (
            Progress("Belief propagation", self.settings.max_iter) as progress,
            closing(self.executor.spawn(Shard, arguments, linked=True)) as shards,
        ):
            while True:
                trace = Trace(restarts=restarts)
                try:
                    self._start(shards, trace)
                    if trace.iterations > furthest:
                        fruitless, furthest = 0, trace.iterations
                    self._iterate(shards, trace, progress)
                    trace.counters = shards.call("counters")
                    return trace, finish(shards)
                except WorkerLostError as loss:
                    restarts, fruitless = restarts + 1, fruitless + 1
                    if fruitless > _MOST_LOSSES_WITHOUT_PROGRESS:
                        raise WorkerLostError(f"Gave up after {restarts} losses. The last: {loss}") from loss
                    origin = "the last checkpoint" if self.checkpoints else "the start"
                    logging.getLogger("beliefmesh").warning("A worker was lost. Going on from %s.", origin)
                    shards.rebuild()

    def _start(self, shards: WorkerGroup, trace: Trace) -> None:
        if saved := self.checkpoints and self.checkpoints.restore(shards):
            trace.iterations, trace.history = saved.iterations, list(saved.history)
            trace.residual = saved.history[-1]
        else:
            shards.call("load", self.executor.share(self.warm_start) if self.warm_start else ())
        shards.call("begin")

    def _iterate(self, shards: WorkerGroup, trace: Trace, progress: Progress) -> None:
        settings, start = self.settings, time.monotonic()
        if settings.schedule == "two-pass":
            shards.call("two_passes", self.clamped)
            trace.iterations, trace.residual, trace.converged, trace.history = 1, 0.0, True, [0.0]
            return
        good_enough = settings.tol or TOLERANCE_FOR_DTYPE[settings.dtype.name]
        for step in SCHEDULES[settings.schedule](shards, settings, settings.max_iter - trace.iterations):
            trace.iterations += step.iterations
            trace.residual, trace.converged = step.residual, step.measured and step.residual <= good_enough
            trace.history += [step.residual] * step.iterations
            trace.seconds = time.monotonic() - start
            progress.update(trace.iterations, f"iteration {trace.iterations:,}, residual {step.residual:.1e}")
            if (trace.converged and settings.tol) or math.isnan(step.residual):
                return
            out_of_time = time.monotonic() >= self._deadline or bool(self.stop and self.stop.is_set())
            unfinished = not trace.converged and (out_of_time or trace.iterations == settings.max_iter)
            if self.checkpoints and (self.checkpoints.due or unfinished):
                self.checkpoints.save(shards, trace.iterations, trace.history)
            if out_of_time:
                return
