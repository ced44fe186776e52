"""The question put to an inference method."""

import os
import threading
from dataclasses import dataclass
from typing import Literal, Protocol

from beliefmesh.base.execution import Executor
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.result import Result

Task = Literal["marginals", "map", "log_z"]


@dataclass(frozen=True, eq=False)
class Problem:
    """The arguments of `infer`, checked. `query` holds variable ids, and `memory_limit` is in bytes.

    Once `stop` is set, an iterative method returns what it has.
    """

    graph: FrozenGraph
    evidence: Evidence
    executor: Executor
    task: Task = "marginals"
    query: tuple[int, ...] | None = None
    time_limit: float | None = None
    memory_limit: int | None = None
    seed: int | None = None
    init: Result | None = None
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    stop: threading.Event | None = None


class Method(Protocol):
    """An inference method: a small frozen object that holds its own options."""

    def solve(self, problem: Problem) -> Result: ...
