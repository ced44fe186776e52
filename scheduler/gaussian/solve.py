"""Belief propagation on a Gaussian graph."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.nodes.gaussian import GaussianGraph
from beliefmesh.scheduler.bp.engine import Trace
from beliefmesh.scheduler.bp.forest import first_loop
from beliefmesh.scheduler.bp.layout import Messages
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.gaussian.result import GaussianResult
from beliefmesh.scheduler.gaussian.standard import StandardForm

_TOLERANCE = 1e-11
_WORK_BUDGET = 6e10  # numbers updated by default: about a minute
_LOCAL_OVERHEAD, _CLUSTER_OVERHEAD = 3e5, 3e6  # the least that an iteration is charged
_SLACK = 100  # how much further than `tol` a residual may move a belief
_RUNAWAY = 100  # a residual that has grown this much is diverging


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianProblem:
    """The arguments of `infer`. `memory_limit` is in bytes."""

    graph: GaussianGraph
    evidence: Mapping[Any, Any] | None
    executor: Executor
    task: str
    query: Any
    time_limit: float | None
    memory_limit: int | None
    init: Any
    checkpoint: str | os.PathLike[str] | None
    resume: bool


def solve(problem: GaussianProblem, method: Any) -> GaussianResult:
    """With no method, BP runs undamped to a tight tolerance, and again with damping if that diverges."""
    if method is not None and not isinstance(method, LoopyBP):
        raise InputError(f"A Gaussian graph is solved by belief propagation, not by {type(method).__name__}.")
    if problem.task == "log_z" or problem.query is not None:
        raise InputError(
            "On a Gaussian graph, BP gives each variable's mean and covariance: no log Z, no joint."
        )
    form, began = StandardForm(problem.graph, problem.evidence), time.monotonic()
    start = _start(problem.init, form.part)
    if method is not None:
        return _propagate(form, problem, method, start)
    numbers = sum(int(form.part.widths[g.scopes[0]].sum()) * len(g) for g in form.part.groups.values())
    overhead = _CLUSTER_OVERHEAD if problem.executor.distributed else _LOCAL_OVERHEAD
    iterations = int(_WORK_BUDGET / (overhead + (0 if problem.time_limit else numbers)))
    method = LoopyBP(damping=0.0, tol=_TOLERANCE, max_iter=max(iterations, LoopyBP.max_iter))
    result = _propagate(form, problem, method, start)
    if result.diverged and problem.checkpoint is None:
        return _propagate(form, _after(problem, began), replace(method, damping=0.5), ())
    return result


def _after(problem: GaussianProblem, began: float) -> GaussianProblem:
    """The problem for a further run, with the time that is left."""
    left = problem.time_limit and max(problem.time_limit - (time.monotonic() - began), 1e-9)
    return replace(problem, time_limit=left, checkpoint=None, resume=False)


def _propagate(
    form: StandardForm, problem: GaussianProblem, method: LoopyBP, start: tuple[Messages, ...]
) -> GaussianResult:
    is_forest = method.solves_forests_exactly and first_loop(form.part, form.clamped) is None
    asked, began, iterations = method.settings(), time.monotonic(), 0
    settings, clamps = asked, form.clamped if is_forest else None
    while True:
        solution, used = method.run(form.part, problem, settings, clamps, () if is_forest else start)
        trace, beliefs = solution.trace, form.beliefs(solution.totals)
        iterations += trace.iterations
        # A small change in a message is a large one in a belief whose precision is small too.
        converged = trace.converged and not (
            asked.tol and trace.residual * beliefs.widest > _SLACK * asked.tol
        )
        if converged or not trace.converged or iterations >= asked.max_iter:
            break
        settings = replace(used, tol=asked.tol / beliefs.widest, max_iter=asked.max_iter - iterations)
        problem, start, clamps = _after(problem, began), tuple(solution.messages), None

    if beliefs.improper.any() and (converged or is_forest):
        label = form.variables.label(int(beliefs.improper.argmax()))
        raise InputError(
            f"The precision matrix is not positive definite: variable {label} has no finite variance."
            + ("" if problem.graph.matrix else " Give it a prior, or evidence.")
        )
    diverged = not converged and _has_diverged(trace)
    if diverged:
        for numbers in (beliefs.means, *beliefs.covariances.values()):
            numbers[:] = np.nan
    return GaussianResult(
        variables=form.variables,
        method=f"Gaussian BP ({used.schedule})",
        exact=is_forest and converged,
        converged=converged,
        diverged=diverged,
        iterations=iterations,
        residual=trace.residual,
        beliefs=beliefs,
        part=form.part,
        solution=solution,
    )


def _has_diverged(trace: Trace) -> bool:
    """The rules give NaN for a negative precision or a runaway mean. Slow growth shows in the residuals."""
    return math.isnan(trace.residual) or trace.residual > _RUNAWAY * max(trace.history[0], 1.0)


def _start(earlier: Any, part: Part) -> tuple[Messages, ...]:
    if earlier is None:
        return ()

    def joining(graph: Part) -> list[Any]:
        pairs = [(key, group.scopes) for key, group in graph.groups.items() if group.scopes.shape[1] > 1]
        return [graph.widths, *(item for pair in pairs for item in pair)]

    ours, theirs = joining(part), joining(earlier.part) if isinstance(earlier, GaussianResult) else []
    if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs, strict=True)):
        raise InputError("init must be an earlier result on a graph with the same variables and scopes.")
    return () if earlier.diverged else tuple(earlier.solution.messages)
