"""Bayesian networks: a directed acyclic graph with a conditional probability table at each variable."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.dag import cycle_through, d_connected, is_acyclic
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.graph import FactorGraph, Model
from beliefmesh.nodes.structured.base import Formula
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
        self._variables: Variables | None = Variables(np.empty(0, dtype=np.int32))  # None when out of date
        self._id_for_name: dict[str, int] = {}
        self._sizes: list[int] = []
        self._parents: list[tuple[int, ...]] = []
        self._children: list[list[int]] = []
        self._table_for_id: dict[int, NDArray[np.float64]] = {}
        self._frozen: FrozenGraph | None = None

    @classmethod
    def from_factors(cls, model: Model) -> Self:
        """The network whose tables are the factors of `model`, each with its child last in its scope."""
        graph = model.freeze()
        if (network := cls._over(graph.variables))._adopt(graph):
            return network
        network = cls._over(graph.variables)  # factor by factor, which finds what is wrong
        for group in graph.tables:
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
        return self._declared.variables if self._variables is None else self._variables

    def add_variable(self, name: str, states: int | Iterable[str] = 2) -> int:
        """Add a variable, given its states' names or their number, and return its id."""
        if isinstance(states, Iterable) and not isinstance(states, str):
            states = tuple(states)
        variable = self._id_for_name[name] = self._declared.add_variable(name, states)
        self._variables = None
        self._grow([len(states) if isinstance(states, tuple) else int(states)])
        return variable

    def add_cpt(self, child: VariableKey, parents: VariableKeys, table: ArrayLike | Formula) -> None:
        """Give `child` its parents and P(child | parents): one axis for each parent, then the child's.

        A row that misses 1 only by rounding is rescaled. A formula, such as a noisy-OR, is written out.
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
        shape = tuple(self._sizes[member] for member in (*parent_ids, variable))
        what = f"The table of {child}"
        values = table.weights(shape, what) if isinstance(table, Formula) else as_numbers(table, what)
        if values.shape != shape:
            raise InputError(
                f"The table of {child} needs the shape {shape}, with an axis for each parent and then "
                f"one for {child}, not {values.shape}."
            )
        self._connect(variable, parent_ids, self._checked(values, variable, parent_ids))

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
        table = self._table_for_id[index].view()
        table.setflags(write=False)
        return table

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

    @cached_property
    def _declared(self) -> FactorGraph:
        """A graph without factors, which checks and keeps the variables that are added."""
        return FactorGraph.from_frozen(FrozenGraph(self.variables, ()))

    @classmethod
    def _over(cls, variables: Variables) -> Self:
        network = cls()
        network._variables, network._id_for_name = variables, dict(variables.id_for_name)
        network._grow(variables.cardinalities.tolist())
        return network

    def _adopt(self, graph: FrozenGraph) -> bool:
        """Take over whole groups, if factor v is the table of variable v and nothing is wrong."""
        groups = []
        with np.errstate(over="ignore"):
            for group in graph.tables:
                if group.is_log or group.shared or not group.shape or not group.values.min() >= 0:
                    return False
                values, miss = _normalised(group.values)
                if miss > _most_rounding(group.shape[-1]):
                    return False
                groups.append(FactorGroup(group.ids, group.scopes, values, is_log=False))
                for factor, scope, table in zip(
                    group.ids.tolist(), group.scopes.tolist(), values, strict=True
                ):
                    if scope[-1] != factor or factor in self._table_for_id or len(set(scope)) < len(scope):
                        return False
                    self._connect(factor, tuple(scope[:-1]), table)
        self._frozen = FrozenGraph(graph.variables, tuple(groups), is_bayesian=True)
        return self.num_factors == self.num_variables and is_acyclic(self._parents, self._children)

    def _connect(self, child: int, parents: tuple[int, ...], table: NDArray[np.float64]) -> None:
        self._table_for_id[child], self._parents[child], self._frozen = table, parents, None
        for parent in parents:
            self._children[parent].append(child)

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

    def _checked(
        self, table: NDArray[np.float64], child: int, parents: tuple[int, ...]
    ) -> NDArray[np.float64]:
        rows = table.reshape(-1, table.shape[-1])
        if bad := first_bad_entry(rows, is_log=False):
            value = rows[bad[0]]
            fault = "a NaN" if np.isnan(value) else "a negative" if value < 0 else "an infinite"
            raise self._row_error(child, parents, bad[0][0], f"has {fault} entry ({value:g})")
        with np.errstate(over="ignore"):
            normalised, miss = _normalised(table)
            if miss > _most_rounding(table.shape[-1]):
                worst = int(np.abs(rows.sum(axis=1) - 1).argmax())
                raise self._row_error(child, parents, worst, f"sums to {rows[worst].sum():.6g}, not 1")
        return normalised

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


def _most_rounding(states: int) -> float:
    return min(_ROUNDING_PER_STATE * states, _MOST_ROUNDING)


def _normalised(tables: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """The tables with rounded rows rescaled, and by how much the worst row missed 1."""
    sums = np.add.reduce(tables, axis=-1, keepdims=True)
    misses = np.abs(sums - 1)
    worst = misses.item(misses.argmax())
    if _ALREADY_NORMALISED < worst <= _MOST_ROUNDING:
        tables = tables / np.where(misses > _ALREADY_NORMALISED, sums, 1.0)
    return tables, worst
