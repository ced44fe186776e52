"""Bayesian networks: a directed acyclic graph with a conditional probability table at each variable."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.dag import cycle_through, d_connected
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.graph import FactorGraph, Model
from beliefmesh.nodes.tables import as_numbers, first_bad_entry
from beliefmesh.nodes.variables import VariableKey, Variables, resolve_variable

VariableKeys = VariableKey | Iterable[VariableKey]

_ROUNDING_PER_STATE = 5.0001e-4  # what writing each probability with three decimals can do
_MOST_ROUNDING = 0.01
_ALREADY_NORMALISED = 1e-14  # left alone, so that writing a network and reading it back changes no digit
_MOST_IN_CYCLE = 12


class RowError(InputError):
    """A row of a table is not a distribution. `row` counts with the last parent fastest."""

    row = 0


class BayesianNetwork:
    """P(x) = the product over variables v of P(x_v | the parents of v).

    Variables get integer ids from 0, in order of creation. Methods that return variables give names,
    and ids for variables that have none.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._declared = FactorGraph()  # checks and keeps the variables, and has no factors
        self._id_for_name: dict[str, int] = {}
        self._sizes: list[int] = []
        self._parents: list[tuple[int, ...]] = []
        self._children: list[list[int]] = []
        self._table_for_id: dict[int, NDArray[np.float64]] = {}
        self._frozen: FrozenGraph | None = None

    @classmethod
    def from_factors(cls, model: Model) -> Self:
        """The network whose tables are the factors of `model`, each with its child last in its scope."""
        graph, network = model.freeze(), cls()
        network._declared = FactorGraph.from_frozen(FrozenGraph(graph.variables, ()))
        network._id_for_name = dict(graph.variables.id_for_name)
        network._grow(graph.variables.cardinalities.tolist())
        for group in graph.groups:
            if not group.shape:
                raise InputError(f"Factor {group.ids[0]} has no variables.")
            with np.errstate(over="ignore"):
                values = np.exp(group.values) if group.is_log else group.values
            for row, (*parents, child) in enumerate(group.scopes.tolist()):
                network.add_cpt(child, parents, values[0 if group.shared else row])
        network.freeze()
        return network

    def __repr__(self) -> str:
        return f"BayesianNetwork({self.num_variables:,} variables, {sum(map(len, self._parents)):,} arcs)"

    @property
    def num_variables(self) -> int:
        return len(self._sizes)

    @property
    def num_factors(self) -> int:
        return len(self._table_for_id)

    @property
    def variables(self) -> Variables:
        """The variables' names, states and cardinalities."""
        return self._declared.variables

    def add_variable(self, name: str, states: int | Iterable[str] = 2) -> int:
        """Add a variable, given its states' names or their number, and return its id."""
        if isinstance(states, Iterable) and not isinstance(states, str):
            states = tuple(states)
        variable = self._id_for_name[name] = self._declared.add_variable(name, states)
        self._grow([len(states) if isinstance(states, tuple) else int(states)])
        return variable

    def add_cpt(self, child: VariableKey, parents: VariableKeys, table: ArrayLike) -> None:
        """Give `child` its parents and P(child | parents): one axis for each parent, then the child's.

        A row that misses 1 only by rounding is rescaled.
        """
        variable, parent_ids = self._id_of(child), self._ids_of(parents)
        if variable in self._table_for_id:
            raise InputError(f"Variable {child} already has a table.")
        if len(set(parent_ids)) < len(parent_ids):
            raise InputError(f"The table of {child} names a parent twice.")
        if cycle := cycle_through(variable, parent_ids, self._parents, self._children):
            labels = [self.variables.label(step) for step in cycle]
            labels[_MOST_IN_CYCLE:-1] = ["..."] if len(labels) > _MOST_IN_CYCLE + 1 else []
            raise InputError(f"The parents of {child} would make a cycle: {' -> '.join(labels)}.")
        values = as_numbers(table, f"The table of {child}")
        shape = tuple(self._sizes[member] for member in (*parent_ids, variable))
        if values.shape != shape:
            raise InputError(
                f"The table of {child} needs the shape {shape}, with an axis for each parent and then "
                f"one for {child}, not {values.shape}."
            )
        self._normalise(values, variable, parent_ids)
        values.flags.writeable = False
        self._table_for_id[variable], self._parents[variable], self._frozen = values, parent_ids, None
        for parent in parent_ids:
            self._children[parent].append(variable)

    def parents(self, variable: VariableKey) -> list[VariableKey]:
        """A variable's parents, in the order of its table's axes."""
        return self._keys_of(self._parents[self._id_of(variable)])

    def children(self, variable: VariableKey) -> list[VariableKey]:
        """The variables that have this one as a parent."""
        return self._keys_of(sorted(self._children[self._id_of(variable)]))

    def cpt(self, variable: VariableKey) -> NDArray[np.float64]:
        """P(variable | parents), read-only, with the variable's own axis last."""
        index = self._id_of(variable)
        if index not in self._table_for_id:
            raise InputError(f"Variable {self.variables.label(index)} has no probability table.")
        return self._table_for_id[index]

    def moral_graph(self) -> dict[VariableKey, set[VariableKey]]:
        """Each variable's neighbours once co-parents are joined and arrows dropped: its Markov blanket."""
        keys = self._keys_of(range(self.num_variables))
        neighbours: dict[VariableKey, set[VariableKey]] = {key: set() for key in keys}
        for child, parents in enumerate(self._parents):
            for first, second in combinations((*parents, child), 2):
                neighbours[keys[first]].add(keys[second])
                neighbours[keys[second]].add(keys[first])
        return neighbours

    def d_separated(self, first: VariableKeys, second: VariableKeys, given: VariableKeys = ()) -> bool:
        """Whether the arcs alone make `first` independent of `second` once `given` is observed."""
        connected = d_connected(self._ids_of(first), set(self._ids_of(given)), self._parents, self._children)
        return connected.isdisjoint(self._ids_of(second))

    def to_factor_graph(self) -> FactorGraph:
        """The same distribution as a factor graph, in which factor v is the table of variable v."""
        return FactorGraph.from_frozen(self.freeze())

    def freeze(self) -> FrozenGraph:
        """The network as it stands now, in the flat form that inference uses."""
        if self._frozen is None:
            ids_for_shape = defaultdict(list)
            for variable in range(self.num_variables):
                ids_for_shape[self.cpt(variable).shape].append(variable)
            groups = tuple(
                FactorGroup(
                    ids=np.array(ids, dtype=np.int64),
                    scopes=np.array([(*self._parents[variable], variable) for variable in ids], np.int32),
                    values=np.array([self._table_for_id[variable] for variable in ids]),
                    is_log=False,
                )
                for ids in ids_for_shape.values()
            )
            self._frozen = FrozenGraph(self.variables, groups, is_bayesian=True)
        return self._frozen

    def _grow(self, sizes: list[int]) -> None:
        self._sizes += sizes
        self._parents += [()] * len(sizes)
        self._children += [[] for _ in sizes]
        self._frozen = None

    def _id_of(self, variable: VariableKey) -> int:
        return resolve_variable(variable, self._id_for_name, len(self._sizes))

    def _ids_of(self, variables: VariableKeys) -> tuple[int, ...]:
        if isinstance(variables, str) or not isinstance(variables, Iterable):
            return (self._id_of(variables),)
        return tuple(map(self._id_of, variables))

    def _keys_of(self, ids: Iterable[int]) -> list[VariableKey]:
        names = self.variables.name_for_id
        return [names.get(variable, variable) for variable in ids]

    def _normalise(self, table: NDArray[np.float64], child: int, parents: tuple[int, ...]) -> None:
        rows = table.reshape(-1, table.shape[-1])
        if bad := first_bad_entry(rows, is_log=False):
            value = rows[bad[0]]
            fault = "a NaN" if np.isnan(value) else "a negative" if value < 0 else "an infinite"
            raise self._row_error(child, parents, bad[0][0], f"has {fault} entry ({value:g})")
        with np.errstate(over="ignore"):
            sums = rows.sum(axis=1)
        misses = np.abs(sums - 1)
        worst = int(misses.argmax())
        if misses[worst] > min(_ROUNDING_PER_STATE * table.shape[-1], _MOST_ROUNDING):
            raise self._row_error(child, parents, worst, f"sums to {sums[worst]:.6g}, not 1")
        if misses[worst] > _ALREADY_NORMALISED:
            rows /= sums[:, None]

    def _row_error(self, child: int, parents: tuple[int, ...], row: int, fault: str) -> RowError:
        variables = self.variables
        states = np.unravel_index(row, [self._sizes[parent] for parent in parents])
        given = ", ".join(
            f"{variables.label(parent)}={variables.state_labels(parent)[state]}"
            for parent, state in zip(parents, states, strict=True)
        )
        error = RowError(f"P({variables.label(child)}{' | ' if given else ''}{given}) {fault}.")
        error.row = row
        return error
