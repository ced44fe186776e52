"""The factor graph that users build."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.tables import as_numbers, energies_to_logs, first_bad_entry
from beliefmesh.nodes.variables import VariableKey, Variables, resolve_variable

MOST_VARIABLES = 2**31 - 1
MOST_STATES = 2**24
_WORTH_SHARING = 4096  # table entries saved; below this, one group for the shape is faster


class Model(Protocol):
    """Anything that `infer` accepts."""

    def freeze(self) -> FrozenGraph: ...


class FactorGraph:
    """Discrete variables and factors over them: P(x) ∝ the product of the factors.

    Variables and factors get integer ids from 0, in order of creation. Axis i of a table belongs to
    variable i of its scope. A table holds non-negative weights; or natural logarithms, with `log=True`;
    or energies E, when a `temperature` T is given, so that the weight is exp(-E/T).
    """

    def __init__(self) -> None:
        self._cardinalities = np.empty(16, dtype=np.int32)  # grows by doubling
        self._id_for_name: dict[str, int] = {}
        self._states_for_id: dict[int, tuple[str, ...]] = {}
        self._batches: list[FactorGroup] = []
        self._frozen: FrozenGraph | None = None
        self.num_variables = 0
        self.num_factors = 0

    @classmethod
    def from_frozen(cls, frozen: FrozenGraph) -> Self:
        """A graph that starts out as `frozen`, and can be added to."""
        graph, variables = cls(), frozen.variables
        graph.add_variables(len(variables), variables.cardinalities)
        graph._id_for_name, graph._states_for_id = dict(variables.id_for_name), dict(variables.states_for_id)
        graph._batches, graph.num_factors = list(frozen.groups), frozen.num_factors
        return graph

    def __repr__(self) -> str:
        return f"FactorGraph({self.num_variables:,} variables, {self.num_factors:,} factors)"

    @property
    def variables(self) -> Variables:
        """The variables' names, states and cardinalities."""
        return self.freeze().variables

    def add_variable(self, name: str, states: int | Iterable[str] = 2) -> int:
        """Add a named variable, given its states' names or their number, and return its id."""
        if not isinstance(name, str) or not name:
            raise InputError(f"A variable's name must be a non-empty string, not {name!r}.")
        if name in self._id_for_name:
            raise InputError(f"There is already a variable {name!r}.")
        if isinstance(states, int | np.integer):
            variable = int(self.add_variables(1, states)[0])
        else:
            state_names = checked_state_names(name, states)
            variable = int(self.add_variables(1, len(state_names))[0])
            self._states_for_id[variable] = state_names
        self._id_for_name[name] = variable
        return variable

    def add_variables(self, count: int, states: ArrayLike = 2) -> NDArray[np.int64]:
        """Add unnamed variables and return their ids. `states` is one number, or one for each."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"The number of variables must be a whole number from 0, not {count!r}.")
        start, stop = self.num_variables, self.num_variables + int(count)
        if stop > MOST_VARIABLES:
            raise TooLargeError(f"A graph holds at most {MOST_VARIABLES:,} variables, not {stop:,}.")
        sizes = np.asarray(states)
        if sizes.shape not in ((), (count,)) or (sizes.size and sizes.dtype.kind not in "iu"):
            raise InputError(f"states must be a whole number, or {count} of them, not {states!r}.")
        if sizes.size and not 1 <= sizes.min() <= sizes.max() <= MOST_STATES:
            wrong = sizes.min() if sizes.min() < 1 else sizes.max()
            raise InputError(f"A variable has from 1 to {MOST_STATES:,} states, not {wrong:,}.")
        if stop > len(self._cardinalities):
            require_memory(16 * stop, f"A graph of {stop:,} variables")
            grown = np.empty(max(stop, 2 * start), dtype=np.int32)
            grown[:start] = self._cardinalities[:start]
            self._cardinalities = grown
        self._cardinalities[start:stop] = sizes
        self.num_variables, self._frozen = stop, None
        return np.arange(start, stop)

    def add_factor(
        self,
        scope: Iterable[VariableKey],
        table: ArrayLike,
        *,
        log: bool = False,
        temperature: float | None = None,
    ) -> int:
        """Add one factor over variables given by name or id, and return its id."""
        if isinstance(scope, str) or not isinstance(scope, Iterable):
            raise InputError(f"A scope is a list of variables: write [{scope!r}].")
        ids = [resolve_variable(variable, self._id_for_name, self.num_variables) for variable in scope]
        if len(set(ids)) < len(ids):
            raise InputError(f"{self._describe(0, ids)} names a variable twice.")
        values = as_numbers(table, f"The table of factor {self.num_factors}")
        shape = tuple(self._cardinalities[ids].tolist())
        if values.shape != shape:
            raise InputError(f"{self._describe(0, ids)} needs a table of shape {shape}, not {values.shape}.")
        return int(self._append(np.array([ids], dtype=np.int32), values[None], log, temperature)[0])

    def add_factors(
        self, scopes: ArrayLike, tables: ArrayLike, *, log: bool = False, temperature: float | None = None
    ) -> NDArray[np.int64]:
        """Add m factors of one shape and return their ids.

        `scopes` is (m, arity). `tables` is (m, *shape), or just `shape` for one table that all share.
        """
        ids = self._checked_scopes(scopes)
        if len(ids) == 0:
            return np.empty(0, dtype=np.int64)
        values = as_numbers(tables, "The array of tables")
        shape = tuple(self._cardinalities[ids[0]].tolist())
        if values.shape not in (shape, (1, *shape), (len(ids), *shape)):
            raise InputError(
                f"These {len(ids):,} factors need tables of shape {(len(ids), *shape)}, or one shared table "
                f"of shape {shape}, not {values.shape}."
            )
        cardinalities = self._cardinalities[: self.num_variables]
        if cardinalities.size <= ids.size and cardinalities.min() == cardinalities.max():
            return self._append(ids, values.reshape(-1, *shape), log, temperature)
        misfits = (cardinalities[ids] != shape).any(axis=1)
        if misfits.any():
            row = int(misfits.argmax())
            raise InputError(
                f"{self._describe(row, ids[row])} needs a table of shape "
                f"{tuple(cardinalities[ids[row]].tolist())}, not {shape}. Add each shape in its own call."
            )
        return self._append(ids, values.reshape(-1, *shape), log, temperature)

    def freeze(self) -> FrozenGraph:
        """The graph as it stands now, in the flat form that inference uses."""
        if self._frozen is None:
            names = {variable: name for name, variable in self._id_for_name.items()}
            cardinalities = self._cardinalities[: self.num_variables].copy()
            self._batches = _merge_by_shape(self._batches)
            variables = Variables(cardinalities, names, dict(self._states_for_id))
            self._frozen = FrozenGraph(variables, tuple(self._batches))
        return self._frozen

    def _checked_scopes(self, scopes: ArrayLike) -> NDArray[np.int32]:
        try:
            given = np.asarray(scopes)
        except ValueError:
            raise InputError("The scopes differ in length. Add each arity in its own call.") from None
        if given.shape[:1] == (0,):
            return np.empty((0, 0), dtype=np.int32)
        if given.ndim != 2:
            raise InputError(f"scopes must have shape (factors, arity), not {given.shape}.")
        if given.dtype.kind == "U":
            given = np.array([[self._id_of(name) for name in scope] for scope in given.tolist()])
        if given.size:
            if given.dtype.kind not in "iu":
                raise InputError(f"scopes must hold integer ids or names, not values of type {given.dtype}.")
            for extreme in (given.min(), given.max()):
                self._id_of(extreme)
        ids = np.array(given, dtype=np.int32, order="C")
        for first, second in combinations(ids.T, 2):
            if (first == second).any():
                row = int((first == second).argmax())
                raise InputError(f"{self._describe(row, ids[row])} names a variable twice.")
        return ids

    def _id_of(self, variable: VariableKey) -> int:
        return resolve_variable(variable, self._id_for_name, self.num_variables)

    def _append(
        self, scopes: NDArray[np.int32], values: NDArray[np.float64], log: bool, temperature: float | None
    ) -> NDArray[np.int64]:
        if temperature is not None:
            if log:
                raise InputError("Give log=True for log-potentials or a temperature for energies, not both.")
            energies_to_logs(values, temperature)
        is_log = bool(log) or temperature is not None
        if bad := first_bad_entry(values, is_log):
            (row, *entry), fault = bad
            raise InputError(f"{self._describe(row, scopes[row])}: entry {entry} {fault}.")
        ids = np.arange(self.num_factors, self.num_factors + len(scopes))
        self._batches.append(FactorGroup(ids, scopes, values, is_log))
        self.num_factors, self._frozen = self.num_factors + len(scopes), None
        return ids.copy()

    def _describe(self, row: int, scope: Iterable[int]) -> str:
        """Names the factor being added, for an error message."""
        names = {variable: name for name, variable in self._id_for_name.items()}
        labels = ", ".join(names.get(variable, str(variable)) for variable in scope)
        return f"Factor {self.num_factors + row} over ({labels})"


def checked_state_names(variable: str, states: Iterable[str]) -> tuple[str, ...]:
    """The state names of a variable, which must be distinct strings."""
    names = () if isinstance(states, str) or not isinstance(states, Iterable) else tuple(states)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"The states of {variable!r} must be a count or a list of strings, not {states!r}.")
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Variable {variable!r} has the state {repeated!r} twice.")
    return tuple(map(str, names))


def _merge_by_shape(batches: Sequence[FactorGroup]) -> list[FactorGroup]:
    """Join batches that can run as one group. A table shared by many factors stays stored once."""
    alike: dict[tuple[object, ...], list[FactorGroup]] = defaultdict(list)
    for batch in batches:
        keeps_sharing = batch.shared and len(batch) * batch.values.size >= _WORTH_SHARING
        alike[batch.shape, batch.is_log, batch.values.tobytes() if keeps_sharing else None].append(batch)
    groups = []
    for (_, _, shared_table), parts in alike.items():
        first = parts[0]
        if len(parts) == 1:
            groups.append(first)
            continue
        values = first.values
        if shared_table is None:
            values = np.concatenate([p.values.repeat(len(p), 0) if p.shared else p.values for p in parts])
        ids, scopes = np.concatenate([p.ids for p in parts]), np.concatenate([p.scopes for p in parts])
        groups.append(FactorGroup(ids, scopes, values, first.is_log))
    return groups
