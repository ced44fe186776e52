"""Models held by pgmpy or pyAgrum. Neither is imported: their objects are read through their methods."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import FactorGraph

_PGMPY_ROUNDING = 0.01001  # by how much pgmpy lets a row miss 1

States = dict[Hashable, list[Hashable]]


def from_pgmpy(model: Any) -> BayesianNetwork | FactorGraph:
    """A copy of a discrete Bayesian network, Markov network, factor graph or junction tree of pgmpy.

    Variables keep the model's order, except that whole numbers are sorted. Names become strings. States
    keep their order, and have no names if they are 0, 1, 2, ...
    """
    directed = hasattr(model, "cpds")
    factors: Any = getattr(model, "cpds" if directed else "factors", None)
    static = isinstance(factors, list) and not hasattr(model, "get_inter_edges")
    if not static or not all(hasattr(factor, "state_names") for factor in factors):
        kinds = "a discrete Bayesian network, Markov network or factor graph of pgmpy"
        raise InputError(f"from_pgmpy takes {kinds}, not a {type(model).__name__}.")
    states = _pgmpy_states(factors, directed)
    target = BayesianNetwork(str(model.name or "")) if directed else FactorGraph()
    for variable in _pgmpy_variables(model, states, directed):
        own = states[variable]
        target.add_variable(str(variable), len(own) if _are_indices(own) else list(map(str, own)))
    for factor in factors:
        scope, table = list(map(str, factor.variables)), _pgmpy_table(factor, states)
        if isinstance(target, FactorGraph):
            target.add_factor(scope, table)
            continue
        if set(factor.variables[1:]) != set(arcs := list(model.predecessors(factor.variables[0]))):
            raise InputError(f"The table of {scope[0]} is given {scope[1:]}, but its arcs come from {arcs}.")
        sums = table.sum(axis=0)
        table = table / np.where(np.abs(sums - 1) <= _PGMPY_ROUNDING, sums, 1)
        target.add_cpt(scope[0], scope[1:], np.moveaxis(table, 0, -1))
    return target


def _are_indices(states: Sequence[Hashable]) -> bool:
    return all(isinstance(s, int | np.integer) and str(s) == str(place) for place, s in enumerate(states))


def _states_in(factor: Any, axis: int) -> list[Hashable]:
    return list(factor.state_names.get(factor.variables[axis], range(factor.cardinality[axis])))


def _pgmpy_states(factors: Iterable[Any], directed: bool) -> States:
    """A variable's states are those of its own table, or else of the first factor that names them."""
    states: States = {}
    for factor in factors:
        for axis, variable in enumerate(factor.variables[:1] if directed else factor.variables):
            given = _states_in(factor, axis)
            if variable not in states or (
                _are_indices(states[variable]) and set(given) != set(states[variable])
            ):
                states[variable] = given
    return states


def _pgmpy_variables(model: Any, states: States, directed: bool) -> list[Any]:
    """The nodes of a factor graph include its factors. Those of a junction tree are tuples of variables."""
    nodes = [node for node in model.nodes() if not hasattr(node, "state_names")]
    if not directed:
        nodes = [
            v for node in nodes for v in (node if type(node) is tuple and node not in states else [node])
        ]
    for node in nodes:
        if node not in states:
            raise InputError(
                f"Variable {node} {'has no probability table' if directed else 'is in no factor'}."
            )
    variables = list(dict.fromkeys([*nodes, *states]))
    return sorted(variables) if all(isinstance(v, int | np.integer) for v in variables) else variables


def _pgmpy_table(factor: Any, states: States) -> NDArray[np.float64]:
    """Each factor lists its variables' states for itself, and may do so in an order of its own."""
    table = np.asarray(factor.values, np.float64)
    for axis, variable in enumerate(factor.variables):
        given, wanted = _states_in(factor, axis), states[variable]
        if set(given) == set(wanted):
            place_for_state = {state: place for place, state in enumerate(given)}
            table = table.take([place_for_state[state] for state in wanted], axis)
        elif len(given) != len(wanted) or not _are_indices(given):
            raise InputError(
                f"Variable {variable} has the states {wanted} in one table and {given} in another."
            )
    return table


def from_pyagrum(model: Any) -> BayesianNetwork | FactorGraph:
    """A copy of a `BayesNet` or `MarkovRandomField` of pyAgrum, with its variables in order of their ids."""
    directed = hasattr(model, "cpt")
    if (
        not hasattr(model, "idFromName")
        or hasattr(model, "utility")
        or not (directed or hasattr(model, "factor"))
    ):
        raise InputError(
            f"from_pyagrum takes a BayesNet or a MarkovRandomField, not a {type(model).__name__}."
        )
    target = BayesianNetwork(model.propertyWithDefault("name", "")) if directed else FactorGraph()
    nodes = sorted(model.nodes())
    for variable in map(model.variable, nodes):
        target.add_variable(variable.name(), variable.labels())
    if isinstance(target, FactorGraph):
        for members in model.factors():
            target.add_factor(*_pyagrum_table(model.factor(members)))
    else:
        for node in nodes:
            scope, table = _pyagrum_table(model.cpt(node))
            child = scope.pop(axis := scope.index(model.variable(node).name()))
            target.add_cpt(child, scope, np.moveaxis(table, axis, -1))
    return target


def _pyagrum_table(tensor: Any) -> tuple[list[str], NDArray[np.float64]]:
    """The axes run from the last variable to the first. `toarray` is wrong for tables that are formulas."""
    scope = [tensor.variable(place).name() for place in reversed(range(tensor.nbrDim()))]
    require_memory(48 * tensor.domainSize(), f"The table over {', '.join(scope)}")
    return scope, np.asarray(tensor[:], np.float64)
