"""Running any method on a graph with structured factors. Only BP takes them as they are."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import TooLargeError
from beliefmesh.nodes.structured.tabulate import count_entries
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.scheduler.bp import discrete
from beliefmesh.scheduler.bp.forest import first_loop
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.default import Automatic, by_bp, exact_budget, is_worth_ordering
from beliefmesh.scheduler.exact.methods import JunctionTree
from beliefmesh.scheduler.problem import Method, Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.clock import Clock

_FEW_ENTRIES = 1 << 20  # up to this, the structure saves so little that the usual choice of method stands
_MOST_ENTRIES_TO_PLAN = 1 << 26


def solve(method: Method, problem: Problem) -> Result:
    if isinstance(method, LoopyBP):
        return method.solve(problem)
    if isinstance(method, Automatic) and not (problem.task == "map" and problem.query is not None):
        return _solve_by_default(problem)
    return _for_user(method.solve(_on_tables(problem)), problem)


def _solve_by_default(problem: Problem) -> Result:
    """Exact where that fits. Beyond that, a large graph keeps its structure and so gets BP."""
    graph, evidence, entries = problem.graph, problem.evidence, count_entries(problem.graph)
    clock = Clock(problem.time_limit or math.inf)
    bp_can_be_exact = problem.task != "map" or graph.maximises_exactly()
    if entries <= _FEW_ENTRIES and bp_can_be_exact:
        return _for_user(Automatic().solve(_on_tables(problem)), problem)
    is_forest = first_loop(discrete.whole_part(graph, evidence), discrete.clamped_by(graph, evidence)) is None
    if entries <= _MOST_ENTRIES_TO_PLAN and not (is_forest and bp_can_be_exact and problem.query is None):
        try:
            if is_worth_ordering(tabled := _on_tables(problem)):
                exact, budget = JunctionTree(), exact_budget(tabled)
                return _for_user(exact.execute(tabled, exact.plan(tabled, budget), budget), problem)
        except TooLargeError:
            pass
    return by_bp(problem, clock)


def _on_tables(problem: Problem) -> Problem:
    graph = problem.graph.as_tables(maximum=problem.task == "map" and problem.query is None)
    init = problem.init.on_tables if isinstance(problem.init, SplitResult) else problem.init
    return replace(problem, graph=graph, init=init)


def _for_user(result: Result, problem: Problem) -> Result:
    if result.graph.num_variables == problem.graph.num_variables:
        return result
    values = {field.name: getattr(result, field.name) for field in fields(Result)}
    values["graph"] = problem.graph
    if result.probabilities is not None:
        values["probabilities"] = result.probabilities[: problem.graph.variables.offsets[-1]]
    return SplitResult(**values, on_tables=result)


@dataclass(eq=False, repr=False, kw_only=True)
class SplitResult(Result):
    """An answer about the user's variables, from a graph in which some factors were split into chains.

    `on_tables` is the method's own result, which covers the added variables too. Attributes that only that
    method has are taken from it.
    """

    on_tables: Result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "on_tables":
            raise AttributeError(name)
        return getattr(self.on_tables, name)

    @cached_property
    def log_z(self) -> float | None:
        return self.on_tables.log_z

    @cached_property
    def assignment(self) -> NDArray[np.int64] | None:
        states = self.on_tables.assignment
        return None if states is None else states[: len(self.variables)]

    @cached_property
    def log_score(self) -> float | None:
        if self.task == "map":
            return self.on_tables.log_score
        return None if self.assignment is None else self.score(self.assignment)

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        return self.on_tables.bounds

    def marginal(self, variable: VariableKey) -> NDArray[np.float64]:
        return self.on_tables.marginal(self.variables.id_of(variable))

    def factor_belief(self, factor: int) -> NDArray[np.float64]:
        own, piece = (graph.groups[graph.locate(factor)[0]] for graph in (self.graph, self.on_tables.graph))
        if own.shape != piece.shape:
            raise TooLargeError(
                f"Factor {factor} was too large for one table, so it has no belief. "
                "Ask for some of its variables with query=."
            )
        return self.on_tables.factor_belief(factor)

    @property
    def samples(self) -> NDArray[np.integer]:
        return self.__getattr__("samples")[:, : len(self.variables)]

    @property
    def standard_errors(self) -> NDArray[np.float64]:
        return self.__getattr__("standard_errors")[: self.variables.offsets[-1]]

    def sample(self, *arguments: Any, **options: Any) -> NDArray[np.int64]:
        """Draws as the method gives them, of the user's variables."""
        return self.__getattr__("sample")(*arguments, **options)[..., : len(self.variables)]

    def status(self) -> str:
        return self.on_tables.status()
