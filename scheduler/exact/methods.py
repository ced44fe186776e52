"""The exact methods. Both eliminate variables on a bucket tree, and take the same questions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.base.threads import Threads
from beliefmesh.nodes.evidence import Evidence, resolve_token
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.scheduler.exact.conflicts import impossible_evidence
from beliefmesh.scheduler.exact.orders import put_first
from beliefmesh.scheduler.exact.plan import Budget, Cost, Plan, Question
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.result import ExactResult
from beliefmesh.scheduler.exact.shrink import Shrunk, shrink
from beliefmesh.scheduler.exact.slices import Answer, Watch, answer
from beliefmesh.scheduler.problem import Problem

LONGEST_SECONDS = 600.0
"""What an exact method takes on with no `time_limit`."""

SUMMED_OUT = -1
"""In the assignment of a marginal MAP, the state of a variable that is neither queried nor observed."""

_EXPECTED_RUNS = 100  # of a compiled tree


@dataclass(frozen=True)
class ExactMethod:
    order: Sequence[VariableKey] | None = None
    name: ClassVar[str]

    def __post_init__(self) -> None:
        if self.order is not None:
            if isinstance(self.order, str) or not np.iterable(self.order):
                raise InputError(f"order is a list of variables, not {self.order!r}.")
            object.__setattr__(self, "order", tuple(self.order))

    def solve(self, problem: Problem) -> ExactResult:
        budget = Budget(problem.executor, problem.time_limit or LONGEST_SECONDS, problem.memory_limit)
        return self.execute(problem, self.plan(problem, budget), budget)

    def plan(self, problem: Problem, budget: Budget, runs: int = 1) -> Plan:
        """How the problem would be solved, and at what cost. No table is made."""
        question = question_for(problem.task, problem.query)
        model = shrink(problem.graph, problem.evidence, question.query if question.is_partial else None)
        if model is None:
            raise impossible_evidence(problem.graph, problem.evidence, budget)
        order = self._order_for(problem.graph, model, question)
        return make_plan(model, question, budget, order, improve=False, runs=runs)

    def execute(
        self, problem: Problem, plan: Plan, budget: Budget, watch: Watch | None = None
    ) -> ExactResult:
        found = answer(plan, budget.executor, watch=watch)
        if found.log_value == -math.inf:
            raise impossible_evidence(problem.graph, problem.evidence, budget)
        result = ExactResult(
            graph=problem.graph,
            evidence=problem.evidence,
            task=problem.task,
            method=self.name,
            exact=True,
            converged=True,
            query=plan.question.query or None,
            cost=plan.cost,
            order=plan.ordering.order,
            order_is_given=self.order is not None and plan.question.goal == "marginals",
            budget=budget._replace(seconds=max(budget.seconds, LONGEST_SECONDS)),
            seed=problem.seed,
        )
        _record(result, plan, found)
        return result

    def _order_for(self, graph: FrozenGraph, model: Shrunk, question: Question) -> NDArray[np.int32] | None:
        if self.order is None:
            return None
        given = np.array([resolve_token(graph.variables, key) for key in self.order], dtype=np.int32)
        counts = np.bincount(given, minlength=graph.num_variables)
        missing = (counts == 0) & (model.domains.sizes > 1)
        missing[list(question.query)] = False
        for fault, variables in (("repeats", counts > 1), ("leaves out", missing)):
            if variables.any():
                raise InputError(
                    f"The order {fault} variable {graph.variables.label(int(variables.argmax()))}. It must "
                    "name once every variable that is neither observed nor queried."
                )
        return put_first(np.arange(graph.num_variables, dtype=np.int32), given)


@dataclass(frozen=True)
class VariableElimination(ExactMethod):
    """Exact answers to a query, by eliminating every other variable that bears on it.

    Args:
        order: The variables, in the order in which to eliminate them. By default, one is searched for.
    """

    name: ClassVar[str] = "variable elimination"


@dataclass(frozen=True)
class JunctionTree(ExactMethod):
    """Exact marginals, log Z, MAP, beliefs and samples, by two passes over a tree of cliques.

    Args:
        order: The variables, in the order in which to eliminate them. By default, one is searched for.
    """

    name: ClassVar[str] = "junction tree"

    def compile(self, model: Model) -> CompiledTree:
        """Search once, and for longer, for a model's tree. Pass the result to `infer` as its method."""
        graph, budget = model.freeze().as_tables(), Budget(Threads(), LONGEST_SECONDS)
        plan = self.plan(Problem(graph, Evidence(), budget.executor), budget, _EXPECTED_RUNS)
        return CompiledTree(graph=graph, compiled=plan)


@dataclass(frozen=True, repr=False, kw_only=True)
class CompiledTree(JunctionTree):
    """A junction tree that is already built. Each set of evidence can only make it smaller."""

    graph: FrozenGraph
    compiled: Plan

    @property
    def cost(self) -> Cost:
        """What all marginals take with no evidence."""
        return self.compiled.cost

    def __repr__(self) -> str:
        return f"<CompiledTree of {self.graph.num_variables:,} variables: {self.cost}>"

    def _order_for(self, graph: FrozenGraph, model: Shrunk, question: Question) -> NDArray[np.int32] | None:
        if graph is not self.graph:
            raise InputError("This tree was compiled for another model, or the model has changed since.")
        return None if question.query else self.compiled.ordering.order


def question_for(task: str, query: tuple[int, ...] | None) -> Question:
    if task == "map":
        return Question("map", query or ())
    if task == "log_z":
        return Question("joint")
    return Question("joint", query) if query else Question("marginals")


def _record(result: ExactResult, plan: Plan, found: Answer) -> None:
    goal, query = plan.question
    if goal == "map":
        assignment = found.values
        if query:
            assignment, known = np.full_like(assignment, SUMMED_OUT), [*query, *result.evidence.hard]
            assignment[known] = found.values[known]
        result.assignment, result.log_score = assignment, found.log_value
        return
    if not np.isfinite(found.values.sum()):
        raise InputError("The log-potentials are too far apart for float64 to compare. Write a zero as -inf.")
    result.log_z = found.log_value
    if goal == "marginals":
        result.probabilities = found.values
    elif query:
        sizes, offsets, states = plan.model.domains
        possible = [states[offsets[variable] :][: sizes[variable]] for variable in query]
        result.joint = np.zeros(result.variables.cardinalities[list(query)])
        result.joint[np.ix_(*possible)] = found.values.reshape(sizes[list(query)])
