"""`infer`: one entry point for every inference method."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, cast, get_args

from beliefmesh.base.budget import parse_size
from beliefmesh.base.errors import ConvergenceWarning, InputError, suggest
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import executor_for
from beliefmesh.nodes.evidence import resolve_evidence, resolve_token
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.scheduler.problem import Method, Problem, Task
from beliefmesh.scheduler.result import Result

PUBLIC_NAME_FOR_METHOD = {
    "bp": "LoopyBP",
    "jt": "JunctionTree",
    "exact": "JunctionTree",
    "ve": "VariableElimination",
}


def infer(
    graph: Model,
    evidence: Mapping[Any, Any] | None = None,
    *,
    task: str = "marginals",
    query: Iterable[VariableKey] | None = None,
    method: Method | str | None = None,
    cluster: Executor | None = None,
    time_limit: float | None = None,
    memory_limit: float | str | None = None,
    seed: int | None = None,
    init: Result | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
) -> Result:
    """Answer a question about a model. Warns with `ConvergenceWarning` if the answer has not settled.

    Args:
        graph: A `FactorGraph` or a `BayesianNetwork`.
        evidence: For each observed variable, a state's name, its index, or a likelihood for each state.
        task: "marginals", "map" (the most probable assignment) or "log_z".
        query: The variables of a joint or marginal-MAP query.
        method: A method such as `LoopyBP(damping=0.2)`, or a short name such as "bp".
        cluster: Where to run. By default, on threads of this process.
        time_limit: Seconds.
        memory_limit: Bytes, or text such as "200MB".
        seed: For methods that make random choices.
        init: An earlier result on the same graph, to start from.
        checkpoint: A folder in which a long run saves its state, and from which it goes on if run again.
        resume: Make it an error if that folder holds no checkpoint.
    """
    if not hasattr(graph, "freeze"):
        raise InputError(f"infer needs a model, not a {type(graph).__name__}. To load a file, use read().")
    if task not in get_args(Task):
        raise InputError(f"There is no task {task!r}. {suggest(str(task), get_args(Task))}")
    if time_limit is not None and not 0 < time_limit <= math.inf:
        raise InputError(f"time_limit must be a positive number of seconds, not {time_limit}.")
    if resume and checkpoint is None:
        raise InputError("To resume, give the checkpoint folder too.")
    frozen = graph.freeze()
    problem = Problem(
        graph=frozen,
        evidence=resolve_evidence(frozen.variables, evidence),
        executor=executor_for(cluster),
        task=cast(Task, task),
        query=None if query is None else _resolve_query(frozen.variables, query),
        time_limit=time_limit,
        memory_limit=None if memory_limit is None else parse_size(memory_limit),
        seed=seed,
        init=init,
        checkpoint=checkpoint,
        resume=resume,
    )
    result = _resolve_method(method).solve(problem)
    if not result.converged:
        warnings.warn(result.status(), ConvergenceWarning, stacklevel=2)
    return result


def _resolve_query(variables: Variables, query: Iterable[VariableKey]) -> tuple[int, ...]:
    keys = [query] if isinstance(query, str) or not isinstance(query, Iterable) else query
    ids = tuple(resolve_token(variables, key) for key in keys)
    if not ids or len(set(ids)) < len(ids):
        raise InputError("A query names one or more variables, each once.")
    return ids


def _resolve_method(method: Method | str | None) -> Method:
    if method is None:
        from beliefmesh.scheduler.default import Automatic

        return Automatic()
    if isinstance(method, str):
        if method not in PUBLIC_NAME_FOR_METHOD:
            raise InputError(f"There is no method {method!r}. {suggest(method, PUBLIC_NAME_FOR_METHOD)}")
        return getattr(import_module("beliefmesh"), PUBLIC_NAME_FOR_METHOD[method])()
    if isinstance(method, type) or not hasattr(method, "solve"):
        raise InputError(f"method must be an object such as LoopyBP(), or a short name, not {method!r}.")
    return method
