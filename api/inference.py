"""`infer`: one entry point for every inference method."""

import os
import warnings
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from beliefmesh.base.errors import ConvergenceWarning, InputError, suggest
from beliefmesh.base.execution import Executor
from beliefmesh.nodes.evidence import GivenEvidence
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.problems import checked_settings, make_problem
from beliefmesh.scheduler.problem import Method, Problem
from beliefmesh.scheduler.result import Result

if TYPE_CHECKING:
    from beliefmesh.nodes.gaussian import GaussianGraph

PUBLIC_NAME_FOR_METHOD = {
    "bp": "LoopyBP",
    "jt": "JunctionTree",
    "exact": "JunctionTree",
    "ve": "VariableElimination",
    "gbp": "GeneralizedBP",
    "lcbp": "LoopCorrectedBP",
    "mf": "MeanField",
    "wmb": "WeightedMiniBuckets",
    "dual": "DualDecomposition",
    "gibbs": "Gibbs",
    "forward": "ForwardSampling",
    "lw": "LikelihoodWeighting",
    "is": "ImportanceSampling",
}


def infer(
    graph: "Model | GaussianGraph",
    evidence: GivenEvidence = None,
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
        graph: A `FactorGraph`, a `BayesianNetwork` or a `GaussianGraph`.
        evidence: For each observed variable, a state's name, its index, or a likelihood for each state.
            Or an array for all variables: (n,) states with -1 for unobserved, or (n, states) likelihoods.
            Or a pair of some variables and such an array for them.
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
    if resume and checkpoint is None:
        raise InputError("To resume, give the checkpoint folder too.")
    limits: dict[str, Any] = {
        "task": task,
        "cluster": cluster,
        "time_limit": time_limit,
        "memory_limit": memory_limit,
    }
    start: dict[str, Any] = {"init": init, "checkpoint": checkpoint, "resume": resume}
    model: Any = graph
    result: Any
    if hasattr(model, "to_matrix"):  # a Gaussian graph; importing its class would bring in Numba
        from beliefmesh.scheduler.gaussian.solve import GaussianProblem, solve

        problem = GaussianProblem(
            graph=model, evidence=cast(Any, evidence), query=query, **checked_settings(**limits), **start
        )
        result = solve(problem, None if method is None else resolve_method(method))
    else:
        result = solve_discrete(
            resolve_method(method), make_problem(model, evidence, query=query, seed=seed, **limits, **start)
        )
    if not result.converged:
        warnings.warn(result.status(), ConvergenceWarning, stacklevel=2)
    return result


def solve_discrete(method: Method, problem: Problem) -> Result:
    """The one place where a method that reads tables meets factors that have none."""
    if not problem.graph.is_structured:
        return method.solve(problem)
    from beliefmesh.scheduler import tabulated

    return tabulated.solve(method, problem)


def resolve_method(method: Method | str | None) -> Method:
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
