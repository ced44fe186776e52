"""Work against the clock: rounds of parallel tasks, exact runs that give up in time, and Ctrl-C."""

import copy
import math
import signal
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from beliefmesh.base.budget import limit_threads
from beliefmesh.base.execution import Executor
from beliefmesh.scheduler.exact.plan import Budget, Question, TooWideError
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.shrink import Shrunk
from beliefmesh.scheduler.exact.slices import Answer, Watch, answer
from beliefmesh.scheduler.variational.clock import Clock

_LEAST_TASKS = 2
_FAIR_TRIAL = 0.3  # the share of its time after which an exact run is judged by its pace
_LENIENCY, _OVERRUN = 1.5, 0.06  # it may need this multiple of the time left, and this share on top
_ALL_BUT_DONE = 0.999


class OutOfTimeError(Exception):
    """An exact run was given up, since it would not finish."""


def task_count(executor: Executor, clock: Clock) -> int:
    """Counted work is always split in the same way, so that its answer is the same on any machine."""
    return _LEAST_TASKS if clock.counted else max(executor.workers, _LEAST_TASKS)


def run_round[T](
    executor: Executor,
    task: Callable[..., T],
    items: Sequence[Any],
    common: Any,
    clock: Clock,
    seconds: float,
) -> list[T]:
    """`task(item, common, its clock)` for each item. A round takes in a remainder too short for another."""
    seconds = clock.left if clock.left < 1.5 * seconds else seconds
    clock.spend(seconds)
    turns = 1 if clock.counted else math.ceil(len(items) / executor.workers)
    terms = seconds / turns, clock.counted, None if executor.distributed else clock.stop
    end = math.inf if clock.counted else time.time() + clock.left
    return list(executor.map(_run_task, items, task, executor.share(common), terms, end))


def _run_task[T](
    item: Any,
    task: Callable[..., T],
    common: Any,
    terms: tuple[float, bool, threading.Event | None],
    end: float,
) -> T:
    seconds, counted, stop = terms
    clock = Clock(min(seconds, end - time.time()), counted, stop)  # a task may start late on a busy cluster
    if stop is None:  # arrays from another process are read-only, for which kernels would compile again
        item, common = copy.deepcopy((item, common))
    with limit_threads(1):
        return task(item, common, clock)


def pace_keeper(clock: Clock) -> Watch:
    """For an exact run: raises `OutOfTimeError` when time is up, or plainly will be.

    A run is slowest at first, while it touches fresh memory, so its recent pace counts if that is better.
    """
    start, allowed, history = clock.used, max(clock.left, 1e-9), [(0.0, 0.0)]

    def watch(done: float) -> None:
        share = 0.0 if clock.counted else (clock.used - start) / allowed
        if clock.stop.is_set():
            raise OutOfTimeError
        if share > _FAIR_TRIAL and done < _ALL_BUT_DONE:
            then, done_then = history[bisect_left(history, (0.7 * share, 0.0)) - 1]
            pace = max(done / share, (done - done_then) / (share - then))
            if 1 - done > pace * (_OVERRUN + _LENIENCY * (1 - share)):
                raise OutOfTimeError
        history.append((share, done))

    return watch


def exact_within(model: Shrunk, question: Question, budget: Budget, clock: Clock) -> Answer | None:
    try:
        plan = make_plan(model, question, budget)
        clock.spend(plan.cost.seconds)
        return answer(plan, budget.executor, watch=pace_keeper(clock))
    except TooWideError, OutOfTimeError:
        return None


@contextmanager
def stopping_on_interrupt(clock: Clock, raises: bool = True) -> Iterator[None]:
    """Ctrl-C stops the clock, so that threads end their tasks at once. A second one always raises."""

    def interrupt(*_: object) -> None:
        is_repeated = clock.stop.is_set()
        clock.stop.set()
        if raises or is_repeated:
            raise KeyboardInterrupt

    is_ours = threading.current_thread() is threading.main_thread()
    is_ours &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
