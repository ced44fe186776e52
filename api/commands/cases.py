"""`beliefmesh infer --cases`: a table of cases in, and a table of answers out."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from beliefmesh.base.execution import Executor
from beliefmesh.case_input import EncodedCases, encode_cases
from beliefmesh.cases import CaseResults, answer_cases
from beliefmesh.commands.common import exit_unless
from beliefmesh.formats.table import Table, scan_table
from beliefmesh.formats.table_writer import write_table
from beliefmesh.nodes.evidence import UNOBSERVED
from beliefmesh.nodes.graph import Model
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.problems import make_problem
from beliefmesh.scheduler.exact.methods import ExactMethod
from beliefmesh.scheduler.problem import Method, Problem

_CELLS_AT_ONCE = 1 << 23


def run_cases(
    model: Model,
    cases_path: Path,
    output: Path | None,
    *,
    evidence: Mapping[Any, Any] | None,
    task: str,
    query: Iterable[VariableKey] | None,
    method: Method | None,
    cluster: Executor | None,
    memory_limit: str | None,
    seed: int | None,
) -> None:
    """Write one row for each case, and say on standard error how many could not be answered."""
    problem = make_problem(
        model, evidence, task=task, query=query, cluster=cluster, memory_limit=memory_limit, seed=seed
    )
    total, failures, first_failure = 0, 0, ""
    exact = unsettled = blank = 0
    by_tree = method is None or isinstance(method, ExactMethod)

    def batches() -> Iterator[pa.Table]:
        nonlocal total, failures, first_failure, exact, unsettled, blank
        for table in scan_table(cases_path, header=True, keep_empty_rows=True):
            for start, cases in _parts(problem, table):
                blank += int((cases.states == UNOBSERVED).all(axis=1).sum())
                results = answer_cases(problem, cases, method)
                answers = _table_of(results, cases, total)
                yield answers if by_tree else answers.append_column("converged", pa.array(results.converged))
                exact, unsettled = exact + int(results.exact.sum()), unsettled + results.unsettled
                total, failures = total + len(results), failures + len(results.errors)
                if results.errors and not first_failure:
                    row, cause = next(iter(results.errors.items()))
                    first_failure = str(table.error(start + row, None, cause))

    write_table(output, batches())
    name = "junction tree" if by_tree else type(method).__name__
    kind = "exact" if exact == total - failures else "approximate"
    ending = f", {unsettled:,} NOT converged" if unsettled else ""
    print(f"{name}: {kind}, {total - failures:,} of {total:,} cases answered{ending}", file=sys.stderr)
    if blank:
        print(f"note: {blank:,} of the rows hold no observations, and count as cases too.", file=sys.stderr)
    if failures:
        print(
            f"warning: The others have an entry in the error column. The first is {first_failure}",
            file=sys.stderr,
        )
    exit_unless(not unsettled)


def _parts(problem: Problem, table: Table) -> Iterator[tuple[int, EncodedCases]]:
    """A narrow file can have very wide answers, so they are worked out a few rows at a time."""
    cases = encode_cases(problem.graph.variables, table)
    length = max(_CELLS_AT_ONCE // max(int(problem.graph.variables.offsets[-1]), 1), 1)
    for start in range(0, max(len(table), 1), length):
        yield start, cases.rows(start, start + length)


def _table_of(results: CaseResults, cases: EncodedCases, rows_before: int) -> pa.Table:
    variables, count = results.variables, len(results)
    columns = [(name, _coded(column.codes, column.values)) for name, column in cases.labels.items()]
    columns = columns or [("case", np.arange(rows_before + 1, rows_before + count + 1))]
    if results.assignments is None:
        columns.append(("log_z", results.log_z))
        for variable, marginal in results.marginal_for_id.items():
            names = [f"{variables.label(variable)}={state}" for state in variables.state_labels(variable)]
            columns += zip(names, marginal.T.copy(), strict=True)
    else:
        columns.append(("log_score", results.log_score))
        for variable in results.query:
            states = _coded(results.assignments[:, variable], variables.state_labels(variable))
            columns.append((variables.label(variable), states))
    columns.append(("error", pa.array(map(results.errors.get, range(count)), pa.string())))
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])


def _coded(codes: np.ndarray, values: Iterable[str]) -> pa.Array:
    return pa.array(values, pa.string()).take(pa.array(codes, mask=codes < 0))
