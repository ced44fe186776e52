"""`infer_cases`: answers for many sets of evidence at once."""

import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.display import MOST_ROWS, data_frame, html_table
from beliefmesh.base.errors import ConvergenceWarning, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.case_input import EncodedCases, encode_cases
from beliefmesh.case_methods import Batch, Outcome, solve_by
from beliefmesh.case_table import case_columns
from beliefmesh.inference import resolve_method
from beliefmesh.nodes.evidence import UNOBSERVED, Evidence
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.problems import make_problem
from beliefmesh.scheduler.exact.batch import Cases, evidence_of, solve_cases
from beliefmesh.scheduler.exact.conflicts import describe_impossible, impossible_evidence
from beliefmesh.scheduler.exact.methods import (
    LONGEST_SECONDS,
    SUMMED_OUT,
    ExactMethod,
    JunctionTree,
    question_for,
)
from beliefmesh.scheduler.exact.plan import Budget, Question
from beliefmesh.scheduler.problem import Method, Problem

_EXPLAINING_SECONDS = 1.0  # after this, an impossible case lists all its observations, not the fewest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CaseResults:
    """One row for each case. A case in `errors` has its message there, NaN for numbers and -1 for states.

    `log_z` is the log probability of each case, for a Bayesian network. Task "map" gives `log_score` and
    `assignments` (state indices by variable id) instead. `query` has the variables that were asked about.
    `exact` and `converged` say so for each case.
    """

    variables: Variables
    task: str
    query: tuple[int, ...]
    errors: dict[int, str]
    exact: NDArray[np.bool_]
    converged: NDArray[np.bool_]
    log_z: NDArray[np.float64] | None = None
    log_score: NDArray[np.float64] | None = None
    assignments: NDArray[np.int64] | None = None
    marginal_for_id: dict[int, NDArray[np.float64]]
    count: int

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        kind = "exact" if self.exact.sum() + len(self.errors) == self.count else "approximate"
        unsettled = f", {self.unsettled:,} NOT converged" if self.unsettled else ""
        counts = f"{self.count:,} cases, {len(self.errors):,} with errors{unsettled}"
        return f"<CaseResults: {kind} {self.task} of {counts}>"

    def to_pandas(self) -> Any:
        """A data frame with a row for each case, and a column for each state or, for "map", each variable."""
        return data_frame(case_columns(self))

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], case_columns(self, MOST_ROWS), self.count)

    @property
    def unsettled(self) -> int:
        """How many cases have an answer that has not converged."""
        return self.count - len(self.errors) - int(self.converged.sum())

    def marginals(self) -> NDArray[np.float64]:
        """A (cases, variables of `query`, states) array. Shorter rows are padded with zeros."""
        tables = [self.marginal(variable) for variable in self.query]
        stacked = np.zeros((self.count, len(tables), max((table.shape[1] for table in tables), default=0)))
        for index, table in enumerate(tables):
            stacked[:, index, : table.shape[1]] = table
        return stacked

    def marginal(self, variable: VariableKey) -> NDArray[np.float64]:
        """A (cases, states) array of one variable's probabilities."""
        index = self.variables.id_of(variable)
        if index not in self.marginal_for_id:
            label = self.variables.label(index)
            raise InputError(f'These results hold no marginals of {label}. Query it, with task="marginals".')
        return self.marginal_for_id[index]


def infer_cases(
    graph: Model,
    cases: Any,
    *,
    task: str = "marginals",
    query: Iterable[VariableKey] | None = None,
    method: Method | str | None = None,
    cluster: Executor | None = None,
    memory_limit: float | str | None = None,
    seed: int | None = None,
) -> CaseResults:
    """Answer one question for each of many cases. A bad case is reported, and the rest go on.

    Args:
        graph: A `FactorGraph` or a `BayesianNetwork`.
        cases: A CSV or Parquet file or a data frame, with a column for each variable that is ever observed
            and an empty cell where it is not; or a list of evidence mappings; or a (cases, variables)
            array of state indices, with -1 for unobserved; or a (cases, variables, states) array of
            likelihoods.
        task: "marginals", "map" or "log_z".
        query: The variables whose marginals to keep, or those of a marginal MAP. By default, all.
        method: As for `infer`, such as "bp". By default, a junction tree.
        cluster: Where to run. By default, on threads of this process.
        memory_limit: For the tables of inference: bytes, or text such as "200MB".
        seed: For methods that make random choices.
    """
    problem = make_problem(
        graph, None, task=task, query=query, cluster=cluster, memory_limit=memory_limit, seed=seed
    )
    solver = None if method is None else resolve_method(method)
    results = answer_cases(problem, encode_cases(problem.graph.variables, cases), solver)
    if results.unsettled:
        message = f"{results.unsettled:,} of {len(results):,} cases have NOT converged: see `converged`."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return results


def answer_cases(problem: Problem, cases: EncodedCases, method: Method | None = None) -> CaseResults:
    """The problem's own evidence applies to every case."""
    variables, count = problem.graph.variables, len(cases.states)
    query = (problem.task != "log_z" and problem.query) or tuple(range(len(variables)))
    sizes = variables.cardinalities[list(query)]
    cells = {"marginals": int(sizes.sum()), "map": len(variables), "log_z": 1}[problem.task]
    require_memory(16 * count * cells, f"Holding the answers to {count:,} cases", "Query fewer variables.")
    errors = _add_evidence(variables, problem.evidence, cases)
    rows, batch = np.setdiff1d(np.arange(count), list(errors)), Batch(cases.states, cases.likelihoods)
    batch, method = batch.rows(rows) if errors else batch, method or JunctionTree()
    if isinstance(method, ExactMethod) and method.order is None and batch.likelihoods is None:
        outcome = _solve_exactly(problem, batch.states)
    else:
        outcome = solve_by(method, problem, batch)
    errors.update({int(rows[index]): cause for index, cause in outcome.errors.items()})

    def spread(values: NDArray[Any], gap: float) -> NDArray[Any]:
        if len(rows) == count:
            return values
        whole = np.full((count, *values.shape[1:]), gap, dtype=values.dtype)
        whole[rows] = values
        return whole

    common: dict[str, Any] = {"variables": variables, "task": problem.task, "query": query, "count": count}
    common["errors"] = dict(sorted(errors.items()))
    common |= {"exact": spread(outcome.exact, False), "converged": spread(outcome.converged, False)}
    log_values = spread(outcome.log_values, math.nan)
    if problem.task == "map":
        is_known = np.isin(np.arange(len(variables)), query) | (batch.states != UNOBSERVED)
        assignments = spread(np.where(is_known, outcome.values, SUMMED_OUT), UNOBSERVED)
        return CaseResults(**common, log_score=log_values, assignments=assignments, marginal_for_id={})
    tables = np.split(spread(outcome.values, math.nan), sizes.cumsum()[:-1], axis=1)
    marginals = dict(zip(query, tables, strict=False)) if problem.task == "marginals" else {}
    return CaseResults(**common, log_z=log_values, marginal_for_id=marginals)


def _solve_exactly(problem: Problem, states: NDArray[np.int32]) -> Outcome:
    own, question = problem.graph.variables, question_for(problem.task, problem.query)
    if problem.task == "marginals":
        question = Question("marginals", problem.query or ())
    problem = replace(problem, graph=problem.graph.as_tables(maximum=question == Question("map", ())))
    if added := problem.graph.num_variables - len(own):
        states = np.pad(states, ((0, 0), (0, added)), constant_values=UNOBSERVED)
    budget = Budget(problem.executor, problem.time_limit or LONGEST_SECONDS, problem.memory_limit)
    (outputs, errors), _ = solve_cases(problem.graph, Cases(states, np.ones(len(states))), question, budget)
    deadline, answered = time.monotonic() + _EXPLAINING_SECONDS, outputs.log_values > -math.inf
    for row in np.flatnonzero(~answered).tolist():
        errors[row] = errors.get(row) or _why_impossible(
            problem, states[row], budget, time.monotonic() < deadline
        )
    outputs.log_values[~answered] = math.nan
    is_map = problem.task == "map"
    values = outputs.assignments[:, : len(own)] if is_map else outputs.marginals[:, : own.offsets[-1]]
    return Outcome(outputs.log_values, values, answered, answered.copy(), errors)


def _add_evidence(variables: Variables, evidence: Evidence, cases: EncodedCases) -> dict[int, str]:
    """Write common evidence into every case, and return the cases' errors, with any that this causes."""
    if evidence.soft:
        raise InputError("A batch of cases takes no soft evidence.")
    errors = dict(cases.errors)
    for variable, state in evidence.hard.items():
        column = cases.states[:, variable]
        cause = f"The case contradicts the evidence {evidence.describe(variables, [variable])}."
        for row in np.flatnonzero((column != UNOBSERVED) & (column != state)).tolist():
            errors.setdefault(row, cause)
        column[:] = state
    return errors


def _why_impossible(problem: Problem, case: NDArray[np.int32], budget: Budget, explain: bool) -> str:
    if explain:
        return str(impossible_evidence(problem.graph, evidence_of(case), budget))
    return describe_impossible(problem.graph, evidence_of(case))
