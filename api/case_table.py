"""The answers to a batch of cases as the columns of a table, with a row for each case."""

from typing import TYPE_CHECKING

import numpy as np

from beliefmesh.scheduler.result_table import Columns, state_keys, unused

if TYPE_CHECKING:
    from beliefmesh.cases import CaseResults


def case_columns(results: "CaseResults", most: int | None = None) -> Columns:
    """At most so many rows. A case that failed has its `error`, NaN for numbers and no states."""
    variables, rows = results.variables, slice(most)
    columns: Columns = {}
    if results.assignments is not None:
        for variable in results.query:
            states = results.assignments[rows, variable]
            keys = state_keys(variables, variable, states)
            known = np.where(states < 0, np.array(None), keys) if results.errors else keys
            columns[variables.name_for_id.get(variable, variable)] = known
    for variable, marginal in results.marginal_for_id.items():
        for state, shares in zip(variables.state_labels(variable), marginal[rows].T, strict=True):
            columns[unused(f"{variables.label(variable)}={state}", columns)] = shares
    facts = {
        "log_z": results.log_z,
        "log_score": results.log_score,
        "converged": None if results.exact.sum() + len(results.errors) == len(results) else results.converged,
        "error": np.array(list(map(results.errors.get, range(len(results))[rows])), object),
    }
    return {
        unused(name, columns): values[rows] for name, values in facts.items() if values is not None
    } | columns
