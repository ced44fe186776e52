"""Deciding how to solve a model within a budget: its order, its layout in memory and its cutset."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads, format_size, memory_budget
from beliefmesh.base.errors import TooLargeError
from beliefmesh.base.execution import Executor
from beliefmesh.scheduler.exact.blocks import walk_bytes
from beliefmesh.scheduler.exact.layout import Layout, segmented_layout, whole_layout
from beliefmesh.scheduler.exact.orders import Ordering, find_order, ordering_of, put_first, put_last
from beliefmesh.scheduler.exact.shrink import Shrunk, Structure
from beliefmesh.scheduler.exact.tree import depth_first

Goal = Literal["joint", "marginals", "beliefs", "map", "samples"]
"""Every goal gives log Z too, except "map". A joint over no variables is log Z alone."""

OPERATIONS_PER_SECOND = 5e9  # measured on two cores, and fixed, so that choices do not vary by machine
_PASSES_FOR_GOAL = {"joint": 1.0, "marginals": 2.5, "beliefs": 2.5, "map": 1.0, "samples": 1.0}
_SLICE_OPERATIONS = 2e5
_BYTES_PER_TABLE = 80
_USABLE_SHARE = 0.8  # of a memory limit; the rest is for the model and the result
_SMALL = 32e6  # bytes that are not worth saving, or asking the system about
_BYTE_OPERATIONS = 2  # the first touch of fresh memory


class Question(NamedTuple):
    """`query` is the variables of a joint table, or of a marginal MAP."""

    goal: Goal
    query: tuple[int, ...] = ()

    @property
    def is_partial(self) -> bool:
        """Whether variables outside the query are only summed over, so that barren ones can go."""
        return self.goal == "joint" or bool(self.query)


class Budget(NamedTuple):
    """`memory` is for the whole job, however many workers share it. None means half of what is free."""

    executor: Executor
    seconds: float
    memory: int | None = None


@dataclass(frozen=True)
class Cost:
    """What exact inference takes. `memory` is in bytes for each process, and `seconds` is for two cores.

    `width` is the number of variables in the largest clique, less one, before any are conditioned on.
    """

    width: int
    operations: float
    memory: float
    slices: int = 1

    @property
    def seconds(self) -> float:
        return self.operations / OPERATIONS_PER_SECOND

    def __str__(self) -> str:
        slices = f" in {self.slices:,} slices" if self.slices > 1 else ""
        return (
            f"width {self.width}, about {format_seconds(self.seconds)} and {format_size(self.memory)}{slices}"
        )


class TooWideError(TooLargeError):
    """Exact inference does not fit its budget. `cause` gives the width and the cost."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause, seconds)
        self.cause, self.seconds = cause, seconds

    def __str__(self) -> str:
        return (
            f"This model is too wide for exact inference within {format_seconds(self.seconds)}: {self.cause}. "
            "Use an approximate method such as LoopyBP (--method bp), or allow more with time_limit, "
            "memory_limit or a cluster."
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """`model` has the variables of `cutset` fixed, and `cutset` gives the states that each runs through."""

    question: Question
    model: Shrunk
    ordering: Ordering
    layout: Layout
    cutset: dict[int, NDArray[np.int64]]
    cost: Cost

    @property
    def first_max(self) -> int:
        """The first bucket that maximises instead of summing."""
        buckets, (goal, query) = len(self.ordering.tree.rows), self.question
        if goal != "map":
            return buckets
        return buckets - 1 - int((self.model.domains.sizes[list(query)] > 1).sum()) if query else 0


def format_seconds(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60), ("s", 1)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.2g} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def make_plan(
    model: Shrunk,
    question: Question,
    budget: Budget,
    order: NDArray[np.int32] | None = None,
    *,
    improve: bool = True,
    runs: int = 1,
) -> Plan:
    """A plan within the budget, or `TooWideError`. A given `order` is kept as it is unless `improve`."""
    kept, last = _kept_and_last(question)
    best = None
    if order is not None:
        best = ordering_of(model.structure, put_last(order, last), kept)
    if order is None or improve:
        passes = _PASSES_FOR_GOAL[question.goal]
        affordable = budget.seconds * OPERATIONS_PER_SECOND * _speed(budget.executor, math.inf) / passes
        best = find_order(
            model.structure, kept=kept, last=last, runs=runs * passes, affordable=affordable, start=best
        )
    if best is None:
        raise TooWideError(_describe_unlisted(model.structure, order), budget.seconds)
    plan = _priced(question, model, best, whole_layout(best.tree), {}, best.extent.width)
    if plan.cost.memory <= min(_SMALL, _USABLE_SHARE * (budget.memory or math.inf)) and _in_time(
        plan, budget
    ):
        return plan
    return _fit(plan, budget)


def _kept_and_last(question: Question) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return ((), question.query) if question.goal == "map" else (question.query, ())


def _speed(executor: Executor, slices: float) -> float:
    """How much faster than two cores the slices run. A worker counts as one core."""
    return max(1.0, min(executor.workers, slices) / 2) if executor.distributed else 1.0


def _in_time(plan: Plan, budget: Budget) -> bool:
    return plan.cost.seconds <= budget.seconds * _speed(budget.executor, plan.cost.slices)


def _priced(
    question: Question,
    model: Shrunk,
    ordering: Ordering,
    layout: Layout,
    cutset: dict[int, NDArray[np.int64]],
    width: int,
) -> Plan:
    _, tree, extent = ordering
    passes = _PASSES_FOR_GOAL[question.goal] + (len(layout.bounds) > 2 and question.goal != "joint")
    slices = math.prod(map(len, cutset.values()))
    memory = 8 * layout.entries + _BYTES_PER_TABLE * len(tree.table_sizes)
    threads = available_threads() if memory > _SMALL else 1
    memory += threads * walk_bytes(extent, question.goal in ("marginals", "beliefs"))
    if question.goal == "joint":
        counts = model.domains.offsets
        memory += 32 * math.prod(float(counts[v + 1] - counts[v]) for v in question.query)
    cost = Cost(width, slices * (passes * extent.operations + _SLICE_OPERATIONS), memory, slices)
    return Plan(question, model, ordering, layout, cutset, cost)


def _fit(whole: Plan, budget: Budget) -> Plan:
    """Save memory by recomputing, and then by conditioning, until the plan fits."""
    executor = budget.executor
    room = shared_room = _USABLE_SHARE * memory_budget(budget.memory)
    if executor.distributed:
        shared_room = room / executor.workers if budget.memory else executor.worker_memory() / 2
    plan, longest = whole, budget.seconds * _speed(executor, math.inf)
    while plan.cost.seconds <= longest:
        limit = shared_room if plan.cutset else room
        plan = _frugal(plan, limit)
        if plan.cost.memory <= limit and _in_time(plan, budget):
            return plan
        variable = _best_to_fix(plan)
        if variable is None:
            break
        plan = _conditioned(plan, variable)
    cause = f"the best order found has {whole.cost}"
    if _in_time(whole, budget):
        cause += f", and it cannot be made to fit in {format_size(room / _USABLE_SHARE)}"
    raise TooWideError(cause, budget.seconds)


def _frugal(plan: Plan, room: float) -> Plan:
    """The plan with a segmented layout, where that is needed or is faster than taking the memory."""
    if plan.cost.memory <= min(room, _SMALL):
        return plan
    (order, tree, _), (kept, last) = plan.ordering, _kept_and_last(plan.question)
    order = put_last(put_first(order, depth_first(tree)), [*last, *plan.cutset])
    ordering = ordering_of(plan.model.structure, order, kept)
    assert ordering is not None
    layout = segmented_layout(ordering.tree)
    frugal = _priced(plan.question, plan.model, ordering, layout, plan.cutset, plan.cost.width)
    saved = _BYTE_OPERATIONS * (plan.cost.memory - frugal.cost.memory)
    return (
        frugal if plan.cost.memory > room or saved > frugal.cost.operations - plan.cost.operations else plan
    )


def _best_to_fix(plan: Plan) -> int | None:
    """The variable that is in the largest tables. Sums over slices cannot come before a maximum."""
    tree, (kept, last) = plan.ordering.tree, _kept_and_last(plan.question)
    loads = (tree.table_sizes / tree.table_sizes.max()) ** 1.5
    members = tree.scopes[: tree.scope_offsets[-1]]
    gains = np.bincount(members, loads.repeat(np.diff(tree.scope_offsets)), len(tree.sizes)).astype(
        np.float64
    )
    gains[list(kept)] = 0
    if last:
        gains *= np.isin(np.arange(len(gains)), last)
    return int(gains.argmax()) if gains.any() else None


def _conditioned(plan: Plan, variable: int) -> Plan:
    sizes, offsets, states = plan.model.domains
    cutset = {**plan.cutset, variable: states[offsets[variable] :][: sizes[variable]].copy()}
    model = plan.model.fixing([variable])
    ordering = ordering_of(model.structure, plan.ordering.order, _kept_and_last(plan.question)[0])
    assert ordering is not None
    return _priced(plan.question, model, ordering, whole_layout(ordering.tree), cutset, plan.cost.width)


def _describe_unlisted(structure: Structure, order: NDArray[np.int32] | None) -> str:
    from beliefmesh.scheduler.exact.sweeps import front_sizes, sweep_order

    width, bits = front_sizes(structure, sweep_order(structure) if order is None else order)
    entries = Decimal(2) ** int(min(bits, 1e6))
    return f"the best order found has width up to {width:,}, with tables of some {entries:.0e} entries"
