"""A plan for exact inference: the question, the budget, and how the one is met within the other."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import format_size
from beliefmesh.base.errors import TooLargeError
from beliefmesh.base.execution import Executor
from beliefmesh.scheduler.exact.layout import Layout
from beliefmesh.scheduler.exact.orders import Ordering
from beliefmesh.scheduler.exact.shrink import Shrunk

Goal = Literal["joint", "marginals", "beliefs", "map", "samples"]
"""Every goal gives log Z too, except "map". A joint over no variables is log Z alone."""

OPERATIONS_PER_SECOND = 5e9  # measured on two cores, and fixed, so that choices do not vary by machine


class Question(NamedTuple):
    """`query` is the variables of a joint table, or of a marginal MAP."""

    goal: Goal
    query: tuple[int, ...] = ()

    @property
    def is_partial(self) -> bool:
        """Whether variables outside the query are only summed over, so that barren ones can go."""
        return self.goal == "joint" or bool(self.query)

    @property
    def distributes(self) -> bool:
        """Whether weights are sent back from the root."""
        return self.goal in ("marginals", "beliefs")

    def collections(self, layout: Layout) -> int:
        """How many times messages are sent toward the root."""
        return 2 if layout.is_segmented and self.goal != "joint" else 1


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
            f"This model is too wide for exact inference within {format_seconds(self.seconds)}: "
            f"{self.cause}. Use an approximate method such as LoopyBP (--method bp), or allow more with "
            "time_limit, memory_limit or a cluster."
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
