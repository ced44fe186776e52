"""The variables of a model: how many states each has, and what they are called."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError, suggest

VariableKey = int | np.integer | str
"""A string is always a name, and an integer always an id."""


def offsets_of(sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each of these runs starts when they are laid end to end, and then their total length."""
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def resolve_variable(variable: VariableKey, id_for_name: Mapping[str, int], count: int) -> int:
    """The id of a variable, among `count` of them."""
    if isinstance(variable, str):
        if variable in id_for_name:
            return id_for_name[variable]
        hint = suggest(variable, id_for_name) if id_for_name else "This model's variables have integer ids."
        raise InputError(f"There is no variable {variable!r}. {hint}")
    if not isinstance(variable, int | np.integer):
        raise InputError(f"A variable is given by its name or its integer id, not by {variable!r}.")
    if not 0 <= variable < count:
        raise InputError(f"There is no variable {variable}: the model has {count}, numbered from 0.")
    return operator.index(variable)


@dataclass(frozen=True, eq=False)
class Variables:
    """Variables with ids from 0. Only those that have names cost a Python object."""

    cardinalities: NDArray[np.int32]
    name_for_id: Mapping[int, str] = field(default_factory=dict)
    states_for_id: Mapping[int, tuple[str, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cardinalities)

    @cached_property
    def id_for_name(self) -> dict[str, int]:
        return {name: variable for variable, name in self.name_for_id.items()}

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each variable starts in a flat array that has one entry for every state."""
        return offsets_of(self.cardinalities)

    def id_of(self, variable: VariableKey) -> int:
        return resolve_variable(variable, self.id_for_name, len(self))

    def label(self, variable: int) -> str:
        """The variable's name, or its id as text."""
        return self.name_for_id.get(variable, str(variable))

    def state_labels(self, variable: int) -> tuple[str, ...]:
        """The names of the variable's states, or their indices as text."""
        return self.states_for_id.get(variable) or tuple(map(str, range(self.cardinalities[variable])))

    def state_index(self, variable: int, state: int | np.integer | str) -> int:
        """The index of a state. A string is always a name, and an integer always an index."""
        count, label = int(self.cardinalities[variable]), self.label(variable)
        numbered = f"It has {count} states, numbered from 0."
        if isinstance(state, str):
            names = self.states_for_id.get(variable, ())
            if state in names:
                return names.index(state)
            hint = suggest(state, names) if names else numbered
            raise InputError(f"Variable {label} has no state {state!r}. {hint}")
        if not 0 <= state < count:
            raise InputError(f"Variable {label} has no state {state}. {numbered}")
        return int(state)
