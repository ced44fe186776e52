"""`infer_cases`: exact answers for many sets of evidence at once."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.case_input import EncodedCases, encode_cases
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.problems import make_problem
from beliefmesh.scheduler.exact.batch import UNOBSERVED, Cases, evidence_of, solve_cases
from beliefmesh.scheduler.exact.conflicts import describe_impossible, impossible_evidence
from beliefmesh.scheduler.exact.methods import LONGEST_SECONDS, SUMMED_OUT, question_for
from beliefmesh.scheduler.exact.plan import Budget, Question
from beliefmesh.scheduler.problem import Problem

_EXPLAINING_SECONDS = 1.0  # after this, an impossible case lists all its observations, not the fewest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CaseResults:
    """One row for each case. A case in `errors` has its message there, NaN for numbers and -1 for states.

    `log_z` is the log probability of each case, for a Bayesian network. Task "map" gives `log_score` and
    `assignments` (state indices by variable id) instead. `query` has the variables that were asked about.
    """

    variables: Variables
    task: str
    query: tuple[int, ...]
    errors: dict[int, str]
    log_z: NDArray[np.float64] | None = None
    log_score: NDArray[np.float64] | None = None
    assignments: NDArray[np.int64] | None = None
    marginal_for_id: dict[int, NDArray[np.float64]]
    count: int

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"<CaseResults: exact {self.task} of {self.count:,} cases, {len(self.errors):,} with errors>"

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
    cluster: Executor | None = None,
    memory_limit: float | str | None = None,
) -> CaseResults:
    """Answer one question exactly for each of many cases. A bad case is reported, and the rest go on.

    Args:
        graph: A `FactorGraph` or a `BayesianNetwork`.
        cases: A CSV or Parquet file or a data frame, with a column for each variable that is ever observed
            and an empty cell where it is not; or a list of evidence mappings; or a (cases, variables)
            array of state indices, with -1 for unobserved.
        task: "marginals", "map" or "log_z".
        query: The variables whose marginals to keep, or those of a marginal MAP. By default, all.
        cluster: Where to run. By default, on threads of this process.
        memory_limit: For the tables of inference: bytes, or text such as "200MB".
    """
    problem = make_problem(graph, None, task=task, query=query, cluster=cluster, memory_limit=memory_limit)
    return answer_cases(problem, encode_cases(problem.graph.variables, cases))


def answer_cases(problem: Problem, cases: EncodedCases) -> CaseResults:
    """The problem's own evidence applies to every case."""
    variables, count = problem.graph.variables, len(cases.states)
    question = question_for(problem.task, problem.query)
    if problem.task == "marginals":
        question = Question("marginals", problem.query or ())
    query = question.query or tuple(range(len(variables)))
    sizes = variables.cardinalities[list(query)]
    cells = {"marginals": int(sizes.sum()), "map": len(variables), "log_z": 1}[problem.task]
    require_memory(16 * count * cells, f"Holding the answers to {count:,} cases", "Query fewer variables.")
    errors = _add_evidence(variables, problem.evidence, cases)
    good = np.ones(count, dtype=np.bool_)
    good[list(errors)] = False
    rows, states = np.flatnonzero(good), cases.states[good] if errors else cases.states
    budget = Budget(problem.executor, problem.time_limit or LONGEST_SECONDS, problem.memory_limit)
    (outputs, refusals), _ = solve_cases(problem.graph, Cases(states, np.ones(len(rows))), question, budget)
    deadline = time.monotonic() + _EXPLAINING_SECONDS
    for index in np.flatnonzero(outputs.log_values == -math.inf).tolist():
        explain = time.monotonic() < deadline
        errors[int(rows[index])] = refusals.get(index) or _why_impossible(
            problem, states[index], budget, explain
        )
        outputs.log_values[index] = math.nan

    def spread(values: NDArray[Any], gap: float) -> NDArray[Any]:
        if len(rows) == count:
            return values
        whole = np.full((count, *values.shape[1:]), gap, dtype=values.dtype)
        whole[rows] = values
        return whole

    common: dict[str, Any] = {"variables": variables, "task": problem.task, "query": query, "count": count}
    common["errors"] = dict(sorted(errors.items()))
    log_values = spread(outputs.log_values, math.nan)
    if problem.task == "map":
        is_known = np.isin(np.arange(len(variables)), query) | (states != UNOBSERVED)
        assignments = spread(np.where(is_known, outputs.assignments, SUMMED_OUT), UNOBSERVED)
        return CaseResults(**common, log_score=log_values, assignments=assignments, marginal_for_id={})
    tables = np.split(spread(outputs.marginals, math.nan), sizes.cumsum()[:-1], axis=1)
    marginals = dict(zip(query, tables, strict=False)) if problem.task == "marginals" else {}
    return CaseResults(**common, log_z=log_values, marginal_for_id=marginals)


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
