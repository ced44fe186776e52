"""A result as the columns of a table, laid out as in the CSV files of `beliefmesh infer`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.variables import Variables

if TYPE_CHECKING:
    from beliefmesh.scheduler.result import Result

Columns = dict[Any, Any]


def columns_of(result: "Result", most: int | None = None) -> tuple[Columns, int]:
    """At most so many rows, and the number of rows in all."""
    variables, query = result.variables, result.query
    if result.task == "map" and result.assignment is not None:
        ids = np.array(query) if query else np.arange(len(variables))
        return _labelled(variables, ids[:most], result.assignment[ids[:most]]), len(ids)
    if result.joint is not None and query:
        rows = np.arange(min(result.joint.size, most or result.joint.size))
        columns: Columns = {}
        for variable, states in zip(query, np.unravel_index(rows, result.joint.shape), strict=True):
            key = variables.name_for_id.get(variable, variable)
            columns[key] = state_keys(variables, variable, states)
        return {**columns, unused("probability", columns): result.joint.flat[rows]}, result.joint.size
    if result.task == "marginals" and result.probabilities is not None:
        columns = _labelled(variables, *first_entries(variables, most))
        return {**columns, "probability": result.probabilities[:most]}, len(result.probabilities)
    return {"log_z": [result.log_z], "exact": [result.exact], "converged": [result.converged]}, 1


def first_entries(variables: Variables, most: int | None) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """The variable and the state of each entry of an array that is laid out by `offsets`."""
    entries = np.arange(min(variables.offsets[-1], most or variables.offsets[-1]))
    ids = variables.offsets.searchsorted(entries, "right") - 1
    return ids, entries - variables.offsets[ids]


def unused(heading: str, columns: Columns) -> str:
    """The heading, marked if a user's variable has taken it."""
    while heading in columns:
        heading += "_"
    return heading


def variable_keys(variables: Variables, ids: NDArray[np.integer]) -> NDArray[Any]:
    """Names, and ids for the variables that have none."""
    names = variables.name_for_id
    return np.array([names.get(v, v) for v in ids.tolist()], object) if names else ids


def state_keys(variables: Variables, variable: int, states: NDArray[np.integer]) -> NDArray[Any]:
    """Names if the variable has them, with None for the state -1, and else the indices."""
    names = variables.states_for_id.get(variable)
    return np.array([*names, None], object)[states] if names else states


def _labelled(variables: Variables, ids: NDArray[np.integer], states: NDArray[np.integer]) -> Columns:
    if names := variables.states_for_id:
        pairs = zip(ids.tolist(), states.tolist(), strict=True)
        states = np.array([names[v][state] if v in names else state for v, state in pairs], object)
    return {"variable": variable_keys(variables, ids), "state": states}
