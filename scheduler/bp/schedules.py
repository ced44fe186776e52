"""The order in which shards are told to work. The scheduler sees only residuals and counters."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beliefmesh.base.execution import WorkerGroup
from beliefmesh.scheduler.bp.shard import Settings
from beliefmesh.scheduler.bp.state import worst

_REPORT_SECONDS = 0.5


class Step(NamedTuple):
    """Only a `measured` residual, from a sweep over all messages, can show convergence."""

    iterations: int
    residual: float
    measured: bool


Schedule = Callable[[WorkerGroup, Settings, int], Iterator[Step]]
"""Yields steps that add up to the given number of iterations. The last one is measured."""


def _flood(shards: WorkerGroup) -> Step:
    return Step(1, worst(shards.call("flood")), measured=True)


def _sync(shards: WorkerGroup, settings: Settings, iterations: int) -> Iterator[Step]:
    for _ in range(iterations):
        yield _flood(shards)


def _sequential(shards: WorkerGroup, settings: Settings, iterations: int) -> Iterator[Step]:
    for _ in range(iterations):
        yield Step(1, worst(shards.call("update_in_turn")), measured=True)


def _residual(shards: WorkerGroup, settings: Settings, iterations: int) -> Iterator[Step]:
    pending = 0.0
    for left in range(iterations, 0, -1):
        if pending > settings.floor and left > 1:
            pending = worst(shards.call("relax"))
            yield Step(1, pending, measured=False)
        else:  # fills the worklists at first, and later checks that they missed nothing
            pending = math.inf
            yield _flood(shards)


def _async(shards: WorkerGroup, settings: Settings, iterations: int) -> Iterator[Step]:
    while iterations > 0:
        yield _flood(shards)
        iterations -= 1
        budget, counted, resume = iterations - 1, 0, False
        while budget > 0:
            reports = shards.call("run_async", resume, budget, _REPORT_SECONDS)
            done = min(budget, math.ceil(max(report.iterations for report in reports)))
            yield Step(done - counted, worst([report.pending for report in reports]), measured=False)
            iterations, counted, resume = iterations - (done - counted), done, True
            if any(report.ended for report in reports):
                break


SCHEDULES: dict[str, Schedule] = {
    "sync": _sync,
    "sequential": _sequential,
    "residual": _residual,
    "async": _async,
}
