"""Checking the arguments that all inference calls share."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, get_args

from beliefmesh.base.budget import parse_size
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import executor_for
from beliefmesh.nodes.evidence import GivenEvidence, resolve_evidence, resolve_token
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.scheduler.problem import Problem, Task


def make_problem(
    graph: Model,
    evidence: GivenEvidence,
    *,
    task: str = "marginals",
    query: Iterable[VariableKey] | None = None,
    cluster: Executor | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
    **settings: Any,
) -> Problem:
    """The arguments are those of `infer`. `settings` are the fields of `Problem` that need no check."""
    if not hasattr(graph, "freeze"):
        raise InputError(
            f"This needs a discrete model, not a {type(graph).__name__}. To load a file, use read()."
        )
    settings |= checked_settings(task, cluster, time_limit, memory_limit)
    frozen = graph.freeze()
    ids = None if query is None else _resolve_query(frozen.variables, query)
    return Problem(frozen, resolve_evidence(frozen.variables, evidence), query=ids, **settings)


def checked_settings(
    task: str, cluster: Executor | None, time_limit: float | None, memory_limit: float | str | None
) -> dict[str, Any]:
    """The fields that problems of every kind have, from the arguments of `infer`."""
    if task not in get_args(Task):
        raise InputError(f"There is no task {task!r}. {suggest(str(task), get_args(Task))}")
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
        raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
    size = None if memory_limit is None else parse_size(memory_limit)
    return {"task": task, "executor": executor_for(cluster), "time_limit": time_limit, "memory_limit": size}


def _resolve_query(variables: Variables, query: Iterable[VariableKey]) -> tuple[int, ...]:
    keys = [query] if isinstance(query, str) or not isinstance(query, Iterable) else query
    ids = tuple(resolve_token(variables, key) for key in keys)
    if not ids or len(set(ids)) < len(ids):
        raise InputError("A query names one or more variables, each once.")
    return ids
