"""Many cases against one model. A case is a row of state indices, with -1 for a variable not observed."""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import memory_budget
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.nodes.evidence import UNOBSERVED, Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.exact.batch_loop import Outputs, run_cases
from beliefmesh.scheduler.exact.plan import (
    OPERATIONS_PER_SECOND,
    Budget,
    Plan,
    Question,
    TooWideError,
)
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.run import Run
from beliefmesh.scheduler.exact.shrink import shrink
from beliefmesh.scheduler.exact.slices import answer, belief_starts

_PLANNING_OPERATIONS = 3e6  # above this for a case, it pays to shrink the model to each case's evidence
_LEAST_TASK_SECONDS, _MOST_TASK_SECONDS = 0.003, 0.5
_TASKS_PER_WORKER = 4


class Cases(NamedTuple):
    """`weights` multiplies each case's factor beliefs."""

    states: NDArray[np.int32]
    weights: NDArray[np.float64]


class Solved(NamedTuple):
    """The answers to consecutive cases. `refusals` has the cases that were too wide, by row."""

    outputs: Outputs
    refusals: dict[int, str]


def evidence_of(case: NDArray[np.int32]) -> Evidence:
    observed = np.flatnonzero(case != UNOBSERVED)
    return Evidence(dict(zip(observed.tolist(), case[observed].tolist(), strict=True)))


def solve_cases(
    graph: FrozenGraph,
    cases: Cases,
    question: Question,
    budget: Budget,
    order: NDArray[np.int32] | None = None,
) -> tuple[Solved, NDArray[np.int32] | None]:
    """Answer every case, across the executor. The budget's seconds are for each.

    The goal is "joint" (log Z alone), "marginals" (of the query's variables, if there is a query), "map"
    or "beliefs" (their weighted sum). Also returns the order, for later calls on a model of this shape.
    """
    executor = budget.executor
    if budget.memory is None and executor.distributed:
        memory = executor.worker_memory() // 2
    else:
        memory = memory_budget(budget.memory) // executor.workers
    job = _Job.of(graph, cases.states, question, Budget(Threads(), budget.seconds, memory), order)
    seconds = (job.plan.cost.operations if job.plan else 10 * _PLANNING_OPERATIONS) / OPERATIONS_PER_SECOND
    even = len(cases.states) / executor.workers / _TASKS_PER_WORKER
    length = math.ceil(min(max(even, _LEAST_TASK_SECONDS / seconds), _MOST_TASK_SECONDS / seconds))
    total = Solved(job.new_outputs(len(cases.states)), {})
    with Progress("Cases", len(cases.states)) as progress:
        parts = executor.map(_solve_part, _split(cases, length), executor.share(job))
        for index, (outputs, refusals) in enumerate(parts):
            for whole, part in zip(total.outputs[:3], outputs[:3], strict=True):
                whole[index * length :][: len(part)] = part
            total.outputs.beliefs[:] += outputs.beliefs
            total.refusals.update({index * length + row: cause for row, cause in refusals.items()})
            progress.advance(len(outputs.log_values))
    return total, job.order


def _split(cases: Cases, length: int) -> Iterator[Cases]:
    for start in range(0, len(cases.states), length):
        yield Cases(cases.states[start : start + length], cases.weights[start : start + length])


@dataclass(frozen=True, eq=False)
class _Job:
    """With a `plan`, all cases share one tree. Otherwise each gets its own, starting from `order`.

    In the shared tree, the variables that are `always` observed are fixed, and those that are `sometimes`
    observed have a unary factor each, at the end of the model.
    """

    graph: FrozenGraph
    question: Question
    budget: Budget
    always: NDArray[np.int64]
    sometimes: NDArray[np.int64]
    plan: Plan | None
    order: NDArray[np.int32] | None

    @classmethod
    def of(
        cls,
        graph: FrozenGraph,
        states: NDArray[np.int32],
        question: Question,
        budget: Budget,
        order: NDArray[np.int32] | None,
    ) -> _Job:
        seen = (states != UNOBSERVED).sum(axis=0)
        is_always = (seen > 0) & (seen == len(states))
        always, sometimes = np.flatnonzero(is_always), np.flatnonzero((seen > 0) & ~is_always)
        open_likelihoods = {v: np.ones(graph.variables.cardinalities[v]) for v in sometimes.tolist()}
        needed = [*question.query, *always.tolist()] if question.is_partial else None
        model, plan = shrink(graph, Evidence(soft=open_likelihoods), needed, whole_scopes=True), None
        if model is not None:
            with suppress(TooWideError):
                quick = budget._replace(seconds=min(budget.seconds, 1.0))
                runs = len(states) if order is None else 1
                plan = make_plan(model.fixing(always), _planned(question), quick, order, runs=min(runs, 100))
                order = plan.ordering.order
        if plan and (plan.cutset or plan.layout.is_segmented or plan.cost.operations > _PLANNING_OPERATIONS):
            plan = None
        if order is None and len(states):
            _refuse_if_all_too_wide(graph, states, question, budget)
        return cls(graph, question, budget, always, sometimes, plan, order)

    def new_outputs(self, count: int) -> Outputs:
        goal, variables = self.question.goal, self.graph.variables
        columns = np.arange(variables.offsets[-1] if goal == "marginals" else 0)
        if goal == "marginals" and self.question.query:
            columns = np.concatenate([np.arange(*variables.offsets[v : v + 2]) for v in self.question.query])
        starts = belief_starts(self.graph) if goal == "beliefs" else np.zeros(1, dtype=np.int64)
        return Outputs(
            log_values=np.full(count, -np.inf),
            marginals=np.full((count, len(columns)), np.nan),
            assignments=np.full((count, len(variables) if goal == "map" else 0), UNOBSERVED),
            beliefs=np.zeros(starts[-1]),
            columns=columns,
            belief_starts=starts,
        )


def _planned(question: Question) -> Question:
    """For marginals, the query only picks from the answer."""
    return Question("marginals") if question.goal == "marginals" else question


def _refuse_if_all_too_wide(
    graph: FrozenGraph, states: NDArray[np.int32], question: Question, budget: Budget
) -> None:
    """Raise at once if even a case that had the observations of all the others would be refused."""
    fullest = states[(states != UNOBSERVED).sum(axis=1).argmax()]
    needed = question.query if question.is_partial else None
    if (model := shrink(graph, evidence_of(fullest), needed)) is not None:
        ever_observed = np.flatnonzero((states != UNOBSERVED).any(axis=0))
        make_plan(model.fixing(ever_observed), _planned(question), budget)


def _solve_part(cases: Cases, job: _Job) -> Solved:
    solved = Solved(job.new_outputs(len(cases.states)), {})
    if job.plan is not None:
        run = Run(copy.deepcopy(job.plan))  # the loop writes each case's evidence into the model
        run_cases(run, job.always, job.sometimes, cases.states, cases.weights, solved.outputs)
        return solved
    graph = job.graph if job.graph.flat.scopes.flags.writeable else copy.deepcopy(job.graph)
    for row, (case, weight) in enumerate(zip(*cases, strict=True)):
        try:
            _solve_alone(graph, job, evidence_of(case), weight, row, solved.outputs)
        except TooWideError as error:
            solved.refusals[row] = str(error)
    return solved


def _solve_alone(
    graph: FrozenGraph, job: _Job, evidence: Evidence, weight: float, row: int, outputs: Outputs
) -> None:
    goal, query = job.question
    model = shrink(
        graph, evidence, query if job.question.is_partial else None, whole_scopes=goal == "beliefs"
    )
    if model is None:
        return
    plan = make_plan(model, _planned(job.question), job.budget, job.order)
    log_value, values = answer(plan, Threads(), outputs.belief_starts if goal == "beliefs" else None)
    outputs.log_values[row] = log_value
    if log_value == -math.inf:
        return
    if goal == "marginals":
        outputs.marginals[row] = values[outputs.columns]
    elif goal == "map":
        outputs.assignments[row] = values
    elif goal == "beliefs":
        outputs.beliefs[:] += weight * values
