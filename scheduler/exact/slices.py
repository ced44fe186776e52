"""Answering a plan's question: each slice of its cutset in turn, or as tasks on a cluster."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.plan import Plan
from beliefmesh.scheduler.exact.run import Run

Watch = Callable[[float], None]
"""Told now and then what share of the work is done. It may raise, to give up."""

_TASK_SECONDS = 2.0


class Answer(NamedTuple):
    """log Z, or for MAP the best score, and what the goal asks for. Impossible is -inf, with no values."""

    log_value: float
    values: NDArray[Any]


_IMPOSSIBLE = Answer(-math.inf, np.empty(0))


def belief_starts(graph: FrozenGraph) -> NDArray[np.int64]:
    """Where each factor starts in a flat array that has a full table for every one of them."""
    sizes = np.zeros(graph.num_factors, dtype=np.int64)
    for group in graph.groups:
        sizes[group.ids] = math.prod(group.shape)
    return offsets_of(sizes)


def answer(
    plan: Plan, executor: Executor, starts: NDArray[np.int64] | None = None, watch: Watch | None = None
) -> Answer:
    """The marginals, the joint over the possible states, the factor beliefs or the best assignment."""
    task = partial(_answer_slices, starts=starts)
    return reduce(partial(_merge, plan), _spread(task, range(plan.cost.slices), plan, executor, watch))


def draw(plan: Plan, executor: Executor, count: int, seed: int | None) -> NDArray[np.int64]:
    """Independent samples from the posterior, one in each row."""
    rng = np.random.default_rng(seed)
    chosen = np.zeros(count, dtype=np.int64)
    if plan.cutset:
        log_zs = np.concatenate(list(_spread(_weigh_slices, range(plan.cost.slices), plan, executor)))
        weights = np.exp(log_zs - log_zs.max())
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
    numbers, counts = np.unique(chosen, return_counts=True)
    orders = list(zip(numbers.tolist(), counts.tolist(), rng.spawn(len(numbers)), strict=True))
    parts = [part for parts in _spread(_sample_slices, orders, plan, executor) for part in parts]
    return parts[0] if len(parts) == 1 else rng.permutation(np.concatenate(parts))


def _spread[T](
    task: Callable[[Run, Any], T],
    items: Sequence[Any],
    plan: Plan,
    executor: Executor,
    watch: Watch | None = None,
) -> Iterator[T]:
    """`task` on runs of items. In one process, slices take turns and the threads share each bucket."""
    done = 0.0

    def advance(fraction: float) -> None:
        nonlocal done
        done += fraction
        progress.update(done)
        if watch is not None:
            watch(done)

    with Progress("Exact inference", 1) as progress:
        if not (executor.distributed and plan.cutset):
            passes = plan.question.collections(plan.layout) + plan.question.distributes
            total = passes * len(items) * plan.ordering.extent.entries
            yield task(Run(plan, lambda entries: advance(entries / total)), items)
            return
        tasks = executor.workers * math.ceil(plan.cost.seconds / executor.workers / _TASK_SECONDS)
        length = math.ceil(len(items) / tasks)
        runs = [items[start : start + length] for start in range(0, len(items), length)]
        for outcome in executor.map(_on_worker, runs, task, executor.share(plan)):
            advance(1 / len(runs))
            yield outcome


def _on_worker[T](items: Sequence[Any], task: Callable[[Run, Any], T], plan: Plan) -> T:
    return task(Run(copy.deepcopy(plan)), items)  # a copy, since shared arrays are read-only


def _answer_slices(run: Run, numbers: range, starts: NDArray[np.int64] | None) -> Answer:
    total, goal = _IMPOSSIBLE, run.plan.question.goal
    for number in numbers:
        log_value = run.collect(number)
        if log_value <= (total.log_value if goal == "map" else -math.inf):
            continue
        values: NDArray[Any]
        if goal == "joint":
            values = run.joint()
            mass = values.sum()
            log_value, values = log_value + math.log(mass), values / mass
        elif goal == "map":
            values = run.best()
        else:
            values = run.marginals() if starts is None else run.factor_beliefs(starts)
        total = _merge(run.plan, total, Answer(log_value, values))
    return total


def _merge(plan: Plan, earlier: Answer, later: Answer) -> Answer:
    if plan.question.goal == "map" or -math.inf in (earlier.log_value, later.log_value):
        return later if later.log_value > earlier.log_value else earlier
    peak = max(earlier.log_value, later.log_value)
    one, other = math.exp(earlier.log_value - peak), math.exp(later.log_value - peak)
    return Answer(peak + math.log(one + other), (one * earlier.values + other * later.values) / (one + other))


def _weigh_slices(run: Run, numbers: range) -> list[float]:
    return [run.collect(number) for number in numbers]


def _sample_slices(
    run: Run, orders: Sequence[tuple[int, int, np.random.Generator]]
) -> list[NDArray[np.int64]]:
    parts = []
    for number, count, rng in orders:
        run.collect(number)
        parts.append(run.sample(count, rng))
    return parts
