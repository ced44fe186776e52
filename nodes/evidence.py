"""Observations, checked against a model's variables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError, InputError
from beliefmesh.nodes.tables import as_numbers
from beliefmesh.nodes.variables import Variables

_MOST_DESCRIBED = 12


class Token(str):
    """A word from a file or the command line: a name, or an index where the model has no such names."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """`hard` maps a variable's id to its state. `soft` maps it to a likelihood for each state."""

    hard: Mapping[int, int] = field(default_factory=dict)
    soft: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.hard) + len(self.soft)

    def log_likelihood(self, assignment: NDArray[np.integer]) -> float:
        """What the soft evidence adds to the log score of an assignment."""
        with np.errstate(divide="ignore"):
            return float(sum(np.log(weights[assignment[v]]) for v, weights in self.soft.items()))

    def describe(self, variables: Variables, only: Iterable[int] | None = None) -> str:
        """The observations, or those of some variables, as text for a message."""
        ids = [*self.hard, *self.soft] if only is None else list(only)
        words = [
            f"{variables.label(v)}={variables.state_labels(v)[self.hard[v]] if v in self.hard else '(soft)'}"
            for v in ids[:_MOST_DESCRIBED]
        ]
        more = f" and {len(ids) - len(words):,} more" if len(ids) > len(words) else ""
        return ", ".join(words) + more


def resolve_token(variables: Variables, key: Any) -> int:
    """The id of a variable given by name, by id or by a `Token`."""
    return variables.id_of(_index_if_unnamed(key, has_names=bool(variables.name_for_id)))


def resolve_evidence(variables: Variables, given: Mapping[Any, Any] | Evidence | None) -> Evidence:
    """Check a user's mapping from variable to state name, state index or sequence of likelihoods."""
    if isinstance(given, Evidence):
        return given
    if given is None:
        return Evidence()
    if not hasattr(given, "items"):
        raise InputError(f"Evidence is a mapping from variable to state, not a {type(given).__name__}.")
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


def _index_if_unnamed(key: Any, has_names: bool) -> Any:
    return int(key) if isinstance(key, Token) and not has_names and key.isdecimal() else key


def _checked_likelihoods(variables: Variables, variable: int, value: Any) -> NDArray[np.float64]:
    what, count = f"The evidence on {variables.label(variable)}", int(variables.cardinalities[variable])
    if value is None or isinstance(value, float) or (weights := as_numbers(value, what)).shape != (count,):
        raise InputError(f"{what} must be a state's name, its index or {count} likelihoods, not {value!r}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(f"{what} must be finite and not negative, but is {weights.tolist()}.")
    if not weights.any():
        raise ImpossibleEvidenceError(f"{what} gives every state a likelihood of zero.")
    return weights
