"""Cases answered by any method, a few in each task. BP takes those of a task as one graph."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.inference import solve_discrete
from beliefmesh.nodes.evidence import UNOBSERVED, Evidence, Likelihoods
from beliefmesh.scheduler.bp.copies import copies_at_once, tile, untile
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.problem import Method, Problem

_MOST_ONE_BY_ONE = 16  # cases in a task


class Batch(NamedTuple):
    """`states` is (cases, variables). `likelihoods` adds an axis of states, or is None."""

    states: NDArray[np.int32]
    likelihoods: NDArray[np.float64] | None

    def rows(self, rows: Any) -> Batch:
        return Batch(self.states[rows], None if self.likelihoods is None else self.likelihoods[rows])


class Outcome(NamedTuple):
    """One row for each case. `values` has the marginals of the query's states, or the assignment."""

    log_values: NDArray[np.float64]
    values: NDArray[Any]
    exact: NDArray[np.bool_]
    converged: NDArray[np.bool_]
    errors: dict[int, str]


def solve_by(method: Method, problem: Problem, batch: Batch) -> Outcome:
    """The size of a task depends only on the graph, so the answers are the same on any number of workers."""
    count, executor = len(batch.states), problem.executor
    length = copies_at_once(problem.graph)
    length = length if isinstance(method, LoopyBP) else min(length, _MOST_ONE_BY_ONE)
    starts, total = range(0, count, length), _blank(problem, count)
    job = executor.share((method, replace(problem, evidence=Evidence(), executor=Threads(1))))
    parts = executor.map(_solve_task, (batch.rows(slice(start, start + length)) for start in starts), job)
    with Progress("Cases", count) as progress:
        for start, part in zip(starts, parts, strict=True):
            for whole, values in zip(total[:-1], part[:-1], strict=True):
                whole[start : start + length] = values
            total.errors.update({start + row: cause for row, cause in part.errors.items()})
            progress.advance(len(part.values))
    return total


def _columns(problem: Problem) -> NDArray[np.int64]:
    """Where the states whose marginals are wanted lie among all states."""
    offsets = problem.graph.variables.offsets
    if problem.task != "marginals" or problem.query is None:
        return np.arange(offsets[-1] if problem.task == "marginals" else 0)
    return np.concatenate([np.arange(*offsets[variable : variable + 2]) for variable in problem.query])


def _blank(problem: Problem, count: int) -> Outcome:
    if problem.task == "map":
        values = np.full((count, problem.graph.num_variables), UNOBSERVED)
    else:
        values = np.full((count, len(_columns(problem))), math.nan)
    return Outcome(np.full(count, math.nan), values, np.zeros(count, bool), np.zeros(count, bool), {})


def _solve_task(batch: Batch, job: tuple[Method, Problem]) -> Outcome:
    method, problem = job
    outcome, columns = _blank(problem, len(batch.states)), _columns(problem)
    problem = replace(problem, executor=Threads(), query=problem.query if problem.task == "map" else None)
    rows = range(len(batch.states))
    together = isinstance(method, LoopyBP) and problem.query is None and problem.graph.num_variables
    for row in _solve_together(method, problem, batch, rows, outcome, columns) if together else rows:
        evidence = _evidence_of(batch.rows([row]), problem.graph.variables.cardinalities)
        try:
            result = solve_discrete(method, replace(problem, evidence=evidence))
        except ImpossibleEvidenceError as error:
            outcome.errors[row] = str(error)
            continue
        log_value = result.log_score if problem.task == "map" else result.log_z
        outcome.log_values[row] = math.nan if log_value is None else log_value
        outcome.exact[row], outcome.converged[row] = result.exact, result.converged
        if problem.task == "map":
            outcome.values[row] = result.assignment
        elif result.probabilities is not None:
            outcome.values[row] = result.probabilities[columns]
    return outcome


def _solve_together(
    method: Any, problem: Problem, batch: Batch, rows: range, outcome: Outcome, columns: NDArray[np.int64]
) -> Iterator[int]:
    """Fill in what one run on copies of the graph can answer, and yield the rows that it cannot."""
    if len(rows) < 2:
        yield from rows
        return
    graph, own = tile(problem.graph, len(rows)), slice(rows.start, rows.stop)
    try:
        evidence = _evidence_of(batch.rows(own), graph.variables.cardinalities)
        result = method.solve(replace(problem, graph=graph, evidence=evidence))
    except ImpossibleEvidenceError:
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            yield from _solve_together(method, problem, batch, half, outcome, columns)
        return
    if not result.converged and method.tol != 0:  # some of them may have, and each must say so itself
        yield from rows
        return
    outcome.log_values[own], values = untile(result, len(rows))
    outcome.values[own] = values if problem.task == "map" else values[:, columns]
    outcome.exact[own], outcome.converged[own] = result.exact, result.converged


def _evidence_of(batch: Batch, cardinalities: NDArray[np.int32]) -> Evidence:
    """The evidence of some cases, about as many copies of the graph."""
    states = batch.states.ravel()
    seen = np.flatnonzero(states != UNOBSERVED)
    hard = dict(zip(seen.tolist(), states[seen].tolist(), strict=True))
    if batch.likelihoods is None:
        return Evidence(hard)
    ids = np.flatnonzero(states == UNOBSERVED)
    rows = batch.likelihoods.reshape(len(states), -1).take(ids, axis=0)
    return Evidence(hard, Likelihoods(ids, rows, cardinalities[ids]))
