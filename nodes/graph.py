"""The factor graph that users build."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.merging import merge_batches
from beliefmesh.nodes.structured.base import Formula
from beliefmesh.nodes.tables import as_numbers, energies_to_logs, first_bad_entry
from beliefmesh.nodes.variables import VariableKey, Variables, resolve_variable

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.factors import DiscreteFactors

MOST_VARIABLES = 2**31 - 1
MOST_STATES = 2**24
_MOST_NAMED = 12
_MOST_COMPARED_IN_PAIRS = 6  # columns of scopes; more are sorted


class Model(Protocol):
    """Anything that `infer` accepts."""

    def freeze(self) -> FrozenGraph: ...


class FactorGraph:
    """Discrete variables and factors over them: P(x) ∝ the product of the factors.

    Variables and factors get integer ids from 0, in order of creation. Axis i of a table belongs to
    variable i of its scope. A table holds non-negative weights; or natural logarithms, with `log=True`;
    or energies E, when a `temperature` T is given, so that the weight is exp(-E/T). A formula from
    `beliefmesh.factors`, such as `potts(0.5)`, can stand in place of a table.
    """

    def __init__(self) -> None:
        self._cardinalities = np.empty(16, dtype=np.int32)  # grows by doubling
        self._id_for_name: dict[str, int] = {}
        self._states_for_id: dict[int, tuple[str, ...]] = {}
        self._batches: list[DiscreteFactors] = []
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
            variable = self._add_one(len(state_names))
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
        table: ArrayLike | Formula,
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
        if isinstance(table, Formula) or callable(table):
            return int(self.add_factors([ids], table, log=log, temperature=temperature)[0])
        values = as_numbers(table, f"The table of factor {self.num_factors}")
        shape = tuple(self._cardinalities[ids].tolist())
        if values.shape != shape:
            raise InputError(f"{self._describe(0, ids)} needs a table of shape {shape}, not {values.shape}.")
        return int(self._append(np.array([ids], dtype=np.int32), values[None], log, temperature)[0])

    def add_factors(
        self,
        scopes: ArrayLike,
        tables: ArrayLike | Formula,
        *,
        log: bool = False,
        temperature: float | None = None,
    ) -> NDArray[np.int64]:
        """Add m factors of one shape and return their ids.

        `scopes` is (m, arity). `tables` is (m, *shape), or just `shape` for one table that all share.
        """
        ids = self._checked_scopes(scopes)
        if len(ids) == 0:
            return np.empty(0, dtype=np.int64)
        if callable(tables):
            raise InputError("A function cannot stand for a table. Call it, as in factors.parity().")
        shape = tuple(self._cardinalities[ids[0]].tolist())
        if isinstance(tables, Formula):
            if log or temperature is not None:
                raise InputError("log and temperature apply to tables, not to a formula.")
            return self._append_formula(ids, shape, tables)
        values = as_numbers(tables, "The array of tables")
        if values.shape not in (shape, (1, *shape), (len(ids), *shape)):
            raise InputError(
                f"These {len(ids):,} factors need tables of shape {(len(ids), *shape)}, or one shared table "
                f"of shape {shape}, not {values.shape}."
            )
        self._require_shape(ids, shape)
        return self._append(ids, values.reshape(-1, *shape), log, temperature)

    def freeze(self) -> FrozenGraph:
        """The graph as it stands now, in the flat form that inference uses."""
        if self._frozen is None:
            names = {variable: name for name, variable in self._id_for_name.items()}
            cardinalities = self._cardinalities[: self.num_variables].copy()
            self._batches = merge_batches(self._batches)
            variables = Variables(cardinalities, names, dict(self._states_for_id))
            self._frozen = FrozenGraph(variables, tuple(self._batches))
        return self._frozen

    def _add_one(self, size: int) -> int:
        """`add_variables` for one, which spares its array checks while there is room."""
        variable = self.num_variables
        if size > MOST_STATES or variable >= min(len(self._cardinalities), MOST_VARIABLES):
            return int(self.add_variables(1, size)[0])
        self._cardinalities[variable] = size
        self.num_variables, self._frozen = variable + 1, None
        return variable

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
        if (row := _first_repeat(ids)) is not None:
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
        return self._adopt(FactorGroup(ids, scopes, values, is_log))

    def _append_formula(
        self, scopes: NDArray[np.int32], shape: tuple[int, ...], formula: Formula
    ) -> NDArray[np.int64]:
        (kind, parameters, constants), count = formula, len(scopes)
        if len(parameters) not in (1, count):
            raise InputError(
                f"There are {count:,} scopes, but parameters for {len(parameters):,} {kind.__name__} "
                "factors. Give them once for all, or once for each."
            )
        group = kind(self.num_factors + np.arange(count), scopes, shape, parameters, constants)
        if cause := (group.misfit() if shape else "needs at least one variable"):
            raise InputError(f"{self._describe(0, scopes[0])} is of the kind {kind.__name__}, and {cause}.")
        self._require_shape(scopes, shape)
        return self._adopt(group)

    def _require_shape(self, scopes: NDArray[np.int32], shape: tuple[int, ...]) -> None:
        cardinalities = self._cardinalities[: self.num_variables]
        if 0 < cardinalities.size <= scopes.size and cardinalities.min() == cardinalities.max():
            return
        misfits = (cardinalities[scopes] != shape).any(axis=1)
        if misfits.any():
            row = int(misfits.argmax())
            raise InputError(
                f"{self._describe(row, scopes[row])} needs a table of shape "
                f"{tuple(cardinalities[scopes[row]].tolist())}, not {shape}. Add each shape in its own call."
            )

    def _adopt(self, group: "DiscreteFactors") -> NDArray[np.int64]:
        self._batches.append(group)
        self.num_factors, self._frozen = self.num_factors + len(group), None
        return group.ids.copy()

    def _describe(self, row: int, scope: Sequence[int] | NDArray[np.int32]) -> str:
        """Names the factor being added, for an error message."""
        names = {variable: name for name, variable in self._id_for_name.items()}
        labels = ", ".join(names.get(variable, str(variable)) for variable in scope[:_MOST_NAMED])
        return f"Factor {self.num_factors + row} over ({labels}{', ...' * (len(scope) > _MOST_NAMED)})"


def checked_state_names(variable: str, states: Iterable[str]) -> tuple[str, ...]:
    """The state names of a variable, which must be distinct strings."""
    names = () if isinstance(states, str) or not isinstance(states, Iterable) else tuple(states)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"The states of {variable!r} must be a count or a list of strings, not {states!r}.")
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"Variable {variable!r} has the state {repeated!r} twice.")
    return tuple(map(str, names))


def _first_repeat(scopes: NDArray[np.int32]) -> int | None:
    """A row that names a variable twice, if there is one."""
    if scopes.shape[1] > _MOST_COMPARED_IN_PAIRS:
        repeats = (np.diff(np.sort(scopes)) == 0).any(axis=1)
        return int(repeats.argmax()) if repeats.any() else None
    for first, second in combinations(scopes.T, 2):
        if (repeats := first == second).any():
            return int(repeats.argmax())
    return None
