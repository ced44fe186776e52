"""Observations, checked against a model's variables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError, InputError
from beliefmesh.nodes.frozen import FactorGroup
from beliefmesh.nodes.logs import log_of
from beliefmesh.nodes.tables import as_numbers
from beliefmesh.nodes.variables import Variables

UNOBSERVED = -1
_MOST_DESCRIBED = 12


class Token(str):
    """A word from a file or the command line: a name, or an index where the model has no such names."""


class Likelihoods(Mapping[int, NDArray[np.float64]]):
    """Soft evidence as arrays: row i of `rows` is about variable `ids[i]`, and is padded with zeros."""

    def __init__(self, ids: NDArray[np.int64], rows: NDArray[np.float64], sizes: NDArray[np.int32]) -> None:
        self.ids, self.rows, self._sizes = ids, rows, sizes

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[int]:
        return iter(self.ids.tolist())

    def __getitem__(self, variable: int) -> NDArray[np.float64]:
        row = self._row_for_id[variable]
        return self.rows[row, : self._sizes[row]]

    @cached_property
    def _row_for_id(self) -> dict[int, int]:
        return {variable: row for row, variable in enumerate(self)}


@dataclass(frozen=True, eq=False)
class Evidence:
    """`hard` maps a variable's id to its state. `soft` maps it to a likelihood for each state."""

    hard: Mapping[int, int] = field(default_factory=dict)
    soft: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.hard) + len(self.soft)

    def observing(self, variable: int, state: int) -> Evidence:
        """This evidence with one more observation, in place of any that was about that variable."""
        soft = self.soft
        if variable in soft:
            soft = {other: weights for other, weights in soft.items() if other != variable}
        return Evidence({**self.hard, variable: state}, soft)

    def log_likelihood(self, assignment: NDArray[np.integer]) -> float:
        """What the soft evidence adds to the log score of an assignment."""
        if isinstance(self.soft, Likelihoods):
            return float(log_of(self.soft.rows[np.arange(len(self.soft)), assignment[self.soft.ids]]).sum())
        return float(log_of([weights[assignment[v]] for v, weights in self.soft.items()]).sum())

    def as_factors(self, cardinalities: NDArray[np.int32]) -> list[FactorGroup]:
        """The observations as unary factors: one group for each number of states, ordered by variable."""
        if not self:
            return []
        hard, soft = np.fromiter(self.hard, np.int64, len(self.hard)), self.soft
        soft_ids = soft.ids if isinstance(soft, Likelihoods) else np.fromiter(soft, np.int64, len(soft))
        ids = np.concatenate([soft_ids, hard])
        observed, groups = np.fromiter(self.hard.values(), np.int64, len(hard)), []
        for states in np.flatnonzero(np.bincount(cardinalities[ids])).tolist():
            fits = cardinalities[ids] == states
            is_soft, is_hard = fits[: len(soft)], fits[len(soft) :]
            if isinstance(soft, Likelihoods):
                weights = soft.rows[:, :states].compress(is_soft, axis=0)
            else:
                weights = np.array([soft[variable] for variable in soft_ids[is_soft].tolist()])
            rows = np.concatenate([weights.reshape(-1, states), observed[is_hard, None] == np.arange(states)])
            order = ids[fits].argsort(kind="stable")
            scopes = ids[fits][order, None].astype(np.int32)
            groups.append(FactorGroup(np.arange(len(order)), scopes, rows.take(order, axis=0), is_log=False))
        return groups

    def describe(self, variables: Variables, only: Iterable[int] | None = None) -> str:
        """The observations, or those of some variables, as text for a message."""
        ids = [*self.hard, *self.soft] if only is None else list(only)
        words = [
            f"{variables.label(v)}={variables.state_labels(v)[self.hard[v]] if v in self.hard else '(soft)'}"
            for v in ids[:_MOST_DESCRIBED]
        ]
        more = f" and {len(ids) - len(words):,} more" if len(ids) > len(words) else ""
        return ", ".join(words) + more


GivenEvidence = Mapping[Any, Any] | NDArray[Any] | tuple[Any, Any] | Evidence | None


def resolve_token(variables: Variables, key: Any) -> int:
    """The id of a variable given by name, by id or by a `Token`."""
    return variables.id_of(_index_if_unnamed(key, has_names=bool(variables.name_for_id)))


def resolve_evidence(variables: Variables, given: GivenEvidence) -> Evidence:
    """Check a user's mapping from variable to state name, state index or sequence of likelihoods.

    In its place may stand an array with a state or a row of likelihoods for every variable, or a pair of
    some variables and such an array for them.
    """
    if isinstance(given, np.ndarray):
        return _from_arrays(variables, np.arange(len(variables)), given)
    if isinstance(given, tuple) and len(given) == 2 and all(np.iterable(part) for part in given):
        return _from_arrays(variables, _distinct_ids(variables, given[0]), given[1])
    if isinstance(given, Evidence):
        return given
    if given is None:
        return Evidence()
    if isinstance(given, tuple) or not hasattr(given, "items"):
        raise InputError(
            f"Evidence is a mapping from variable to state, or an array, not a {type(given).__name__}."
        )
    hard: dict[int, int] = {}
    soft: dict[int, NDArray[np.float64]] = {}
    for key, value in given.items():
        variable = resolve_token(variables, key)
        if variable in hard or variable in soft:
            raise InputError(f"Variable {variables.label(variable)} is observed twice.")
        if isinstance(value, bool | np.bool_):
            if variable in variables.states_for_id:  # True would mean state 1, which is often "False"
                names = ", ".join(map(repr, variables.state_labels(variable)))
                raise InputError(f"Give the state of {variables.label(variable)} by name: one of {names}.")
            value = int(value)
        if isinstance(value, str | int | np.integer):
            state = _index_if_unnamed(value, has_names=variable in variables.states_for_id)
            hard[variable] = variables.state_index(variable, state)
        else:
            soft[variable] = _checked_likelihoods(variables, variable, value)
    return Evidence(hard, soft)


def _distinct_ids(variables: Variables, keys: Any) -> NDArray[np.int64]:
    ids = np.arange(keys.start, keys.stop, keys.step) if isinstance(keys, range) else keys
    if isinstance(keys, str):
        raise InputError("A pair of evidence has a list of variables first. For one variable, use a mapping.")
    if not (isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and ids.ndim == 1 and ids.size):
        ids = np.array([variables.id_of(key) for key in keys], dtype=np.int64)
    for extreme in (ids.min(), ids.max()) if len(ids) else ():
        variables.id_of(extreme)
    ids = ids.astype(np.int64)
    if (counts := np.bincount(ids, minlength=1)).max() > 1:
        raise InputError(f"Variable {variables.label(int(counts.argmax()))} is observed twice.")
    return ids


def _from_arrays(variables: Variables, ids: NDArray[np.int64], given: Any) -> Evidence:
    values, sizes = as_numbers(given, "An array of evidence"), variables.cardinalities[ids]
    dtype = np.asarray(given).dtype
    if not len(ids) and not values.size:
        return Evidence()
    if values.shape == ids.shape and dtype.kind != "f":
        states = values.astype(np.int64)
        if (wrong := (states < UNOBSERVED) | (states >= sizes)).any():
            variables.state_index(int(ids[wrong.argmax()]), states[wrong.argmax()])
        seen = states != UNOBSERVED
        return Evidence(dict(zip(ids[seen].tolist(), states[seen].tolist(), strict=True)))
    shape = (len(ids), int(sizes.max(initial=1)))
    if values.shape != shape:
        raise InputError(
            f"An array of evidence holds {len(ids):,} integer states, with {UNOBSERVED} for unobserved, or "
            f"likelihoods of shape {shape}. This one has the shape {values.shape} and holds {dtype}."
        )
    if sizes.min() < shape[1]:
        values[np.arange(shape[1]) >= sizes[:, None]] = 0.0
    if not (values.min() > 0 and values.max() < np.inf):
        good = ((values >= 0) & (values < np.inf)).all(axis=1) & values.any(axis=1)
        row = int(good.argmin())
        _checked_likelihoods(variables, int(ids[row]), values[row, : sizes[row]])
    return Evidence(soft=Likelihoods(ids, values, sizes))


def _index_if_unnamed(key: Any, has_names: bool) -> Any:
    return int(key) if isinstance(key, Token) and not has_names and key.isdecimal() else key


def _in_state_order(
    variables: Variables, variable: int, pairs: list[tuple[Any, Any]], what: str
) -> list[Any]:
    count = int(variables.cardinalities[variable])
    keys = [
        key if isinstance(key, int | np.integer) and not isinstance(key, bool) else str(key)
        for key, _ in pairs
    ]
    states = [variables.state_index(variable, key) for key in keys]
    if sorted(states) != list(range(count)):
        raise InputError(f"{what} needs one likelihood for each of its {count:,} states.")
    return [pairs[place][1] for place in np.argsort(states)]


def _checked_likelihoods(variables: Variables, variable: int, value: Any) -> NDArray[np.float64]:
    what, count = f"The evidence on {variables.label(variable)}", int(variables.cardinalities[variable])
    if hasattr(value, "items"):  # a mapping or a pandas series, whose labels overrule its order
        value = _in_state_order(variables, variable, list(value.items()), what)
    if value is None or isinstance(value, float) or (weights := as_numbers(value, what)).shape != (count,):
        raise InputError(f"{what} must be a state's name, its index or {count} likelihoods, not {value!r}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"{what} must be finite and not negative, but is {weights.tolist()}.")
    if not weights.any():
        raise ImpossibleEvidenceError(f"{what} gives every state a likelihood of zero.")
    return weights
