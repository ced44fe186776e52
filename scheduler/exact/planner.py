"""Deciding how to solve a model within a budget: its order, its layout in memory and its cutset."""

import math
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import available_threads, format_size, memory_budget
from beliefmesh.scheduler.exact.blocks import walk_bytes
from beliefmesh.scheduler.exact.layout import Layout, segmented_layout, whole_layout
from beliefmesh.scheduler.exact.orders import Ordering, find_order, ordering_of, put_first, put_last
from beliefmesh.scheduler.exact.plan import OPERATIONS_PER_SECOND, Budget, Cost, Plan, Question, TooWideError
from beliefmesh.scheduler.exact.shrink import Shrunk, Structure
from beliefmesh.scheduler.exact.tree import depth_first

Cutset = dict[int, NDArray[np.int64]]

_DISTRIBUTING_PASSES = 1.5
_SLICE_OPERATIONS = 2e5
_MOST_OPERATIONS = 1e20  # even with no limit on time
_BYTE_OPERATIONS = 2  # the first touch of fresh memory
_BYTES_PER_TABLE, _LEAN_BYTES_PER_TABLE = 80, 400
_BYTES_PER_JOINT_ENTRY = 32  # the answer, and the copies that merging slices makes
_USABLE_SHARE = 0.8  # of a memory limit; the rest is for the model and the result
_SMALL = 32e6  # bytes that are not worth saving, or asking the system about
_LEAST_AFFORDABLE = 1e9  # so that a tiny time limit does not spoil the order
_REORDERING_OPERATIONS = 2e9  # from this cost on, a short search follows each variable of the cutset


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
    planner = _Planner(question, budget, searches=order is None or improve)
    plan = planner.unlimited(model, order, runs)
    is_small = plan.cost.memory <= min(_SMALL, _USABLE_SHARE * (budget.memory or math.inf))
    return plan if is_small and planner.is_in_time(plan) else planner.fit(plan)


class _Planner:
    def __init__(self, question: Question, budget: Budget, searches: bool) -> None:
        self.question, self.budget, self.searches = question, budget, searches
        self.kept = () if question.goal == "map" else question.query
        self.last = question.query if question.goal == "map" else ()
        self.passes = 1 + _DISTRIBUTING_PASSES * question.distributes
        self.width = 0

    def unlimited(self, model: Shrunk, order: NDArray[np.int32] | None, runs: int) -> Plan:
        """The plan that holds every table at once."""
        best = None if order is None else ordering_of(model.structure, put_last(order, self.last), self.kept)
        if self.searches:
            affordable = max(self._most_operations(math.inf) / self.passes, _LEAST_AFFORDABLE)
            best = self._search(model, best, runs * self.passes, affordable)
        if best is None:
            raise TooWideError(_describe_unlisted(model.structure, order), self.budget.seconds)
        self.width = best.extent.width
        return self._priced(model, best, whole_layout(best.tree), {})

    def is_in_time(self, plan: Plan) -> bool:
        return plan.cost.operations <= self._most_operations(plan.cost.slices)

    def fit(self, whole: Plan) -> Plan:
        """Save memory by recomputing and by conditioning: until the plan fits, and then while that pays."""
        executor, limit = self.budget.executor, memory_budget(self.budget.memory)
        room = sliced_room = _USABLE_SHARE * limit
        if executor.distributed:
            sliced_room = room / executor.workers if self.budget.memory else executor.worker_memory() / 2
        best: Plan | None = None
        plan: Plan | None = whole
        while plan is not None and plan.cost.operations <= self._most_operations(math.inf):
            allowed = sliced_room if plan.cutset else room
            plan = self.frugal(plan, allowed)
            fits = plan.cost.memory <= allowed and self.is_in_time(plan)
            if best is not None and not (fits and _effort(plan) < _effort(best)):
                break
            best = plan if fits else None
            if fits and (_is_lean(plan) or self.question.goal == "map"):  # slices could change a tie
                break
            plan = self.conditioned(plan)
        if best is not None:
            return best
        cause = f"the best order found has {whole.cost}"
        if self.is_in_time(whole):
            cause += f", and it cannot be made to fit in {format_size(limit)}"
        raise TooWideError(cause, self.budget.seconds)

    def frugal(self, plan: Plan, room: float) -> Plan:
        """The plan with a segmented layout, where that is needed or is faster than taking the memory."""
        if plan.cost.memory <= room and _is_lean(plan):
            return plan
        order = put_first(plan.ordering.order, depth_first(plan.ordering.tree))
        ordering = self._ordering(plan.model, put_last(order, [*self.last, *plan.cutset]))
        frugal = self._priced(plan.model, ordering, segmented_layout(ordering.tree), plan.cutset)
        return frugal if plan.cost.memory > room or _effort(frugal) < _effort(plan) else plan

    def conditioned(self, plan: Plan) -> Plan | None:
        """The plan with one more variable in its cutset: the one that is in the largest tables."""
        tree, (sizes, offsets, states) = plan.ordering.tree, plan.model.domains
        loads = ((tree.table_sizes / tree.table_sizes.max()) ** 1.5).repeat(np.diff(tree.scope_offsets))
        gains = np.bincount(tree.scopes[: len(loads)], loads, len(sizes))
        gains[list(self.kept)] = 0
        if self.last:  # a sum over slices cannot come after a maximum within them
            gains[~np.isin(np.arange(len(gains)), self.last)] = 0
        if not gains.any():
            return None
        variable = int(gains.argmax())
        cutset = {**plan.cutset, variable: states[offsets[variable] :][: sizes[variable]].copy()}
        model = plan.model.fixing([variable])
        ordering = self._ordering(model, plan.ordering.order)
        if self.searches and plan.cost.operations > _REORDERING_OPERATIONS:
            ordering = (
                self._search(model, ordering, _REORDERING_OPERATIONS / ordering.extent.operations, math.inf)
                or ordering
            )
        return self._priced(model, ordering, whole_layout(ordering.tree), cutset)

    def _search(
        self, model: Shrunk, start: Ordering | None, runs: float, affordable: float
    ) -> Ordering | None:
        return find_order(
            model.structure, kept=self.kept, last=self.last, runs=runs, affordable=affordable, start=start
        )

    def _ordering(self, model: Shrunk, order: NDArray[np.int32]) -> Ordering:
        """For an order that is no wider than one already listed."""
        ordering = ordering_of(model.structure, order, self.kept)
        assert ordering is not None
        return ordering

    def _most_operations(self, slices: float) -> float:
        """A worker counts as one core, where this process counts as two."""
        executor = self.budget.executor
        speed = max(1.0, min(executor.workers, slices) / 2) if executor.distributed else 1.0
        return min(self.budget.seconds * OPERATIONS_PER_SECOND * speed, _MOST_OPERATIONS)

    def _priced(self, model: Shrunk, ordering: Ordering, layout: Layout, cutset: Cutset) -> Plan:
        passes = self.passes - 1 + self.question.collections(layout)
        slices, offsets = math.prod(map(len, cutset.values())), model.domains.offsets
        memory = 8 * layout.entries + _BYTES_PER_TABLE * len(layout.starts)
        scratch = walk_bytes(ordering.extent, self.question.distributes)
        memory += scratch * (available_threads() if ordering.extent.is_worth_threads else 1)
        memory += _BYTES_PER_JOINT_ENTRY * math.prod(float(offsets[v + 1] - offsets[v]) for v in self.kept)
        cost = Cost(
            self.width, slices * (passes * ordering.extent.operations + _SLICE_OPERATIONS), memory, slices
        )
        return Plan(self.question, model, ordering, layout, cutset, cost)


def _is_lean(plan: Plan) -> bool:
    """Whether planning again would take longer than the memory that it could save."""
    return 8 * plan.layout.entries <= _SMALL + _LEAN_BYTES_PER_TABLE * len(plan.layout.starts)


def _effort(plan: Plan) -> float:
    return plan.cost.operations + _BYTE_OPERATIONS * plan.cost.memory


def _describe_unlisted(structure: Structure, order: NDArray[np.int32] | None) -> str:
    from beliefmesh.scheduler.exact.sweeps import front_sizes, sweep_order

    width, bits = front_sizes(structure, sweep_order(structure) if order is None else order)
    entries = Decimal(2) ** int(min(bits, 1e6))
    return f"the best order found has width up to {width:,}, with tables of some {entries:.0e} entries"
