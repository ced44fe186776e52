"""The base of every kind of factor that has a formula in place of a table, a user's own included."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.nodes.frozen import FactorGroup
from beliefmesh.nodes.tables import as_numbers, first_bad_entry

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.rule import Rule

MOST_TABLE_ENTRIES = 2**26
_STATES_AT_ONCE = 1 << 16


class Formula(NamedTuple):
    """What `add_factor` and `add_factors` take in place of a table."""

    kind: type[StructuredFactors]
    parameters: NDArray[np.float64]
    constants: NDArray[Any]

    def weights(self, shape: tuple[int, ...], what: str) -> NDArray[np.float64]:
        """The table of one such factor, which an error calls `what`."""
        scopes = np.arange(len(shape), dtype=np.int32)[None]
        factor = self.kind(np.zeros(1, np.int64), scopes, shape, self.parameters, self.constants)
        if cause := (factor.misfit() if len(self.parameters) == 1 else "has parameters for several factors"):
            raise InputError(f"{what} is of the kind {self.kind.__name__}, and {cause}.")
        return np.exp(factor.log_tables()[0])


class Pieces(NamedTuple):
    """Small tables that stand for some factors, and the number of states of each variable that they add.

    The tables that have the factors' own ids come first. The ids of the others are not yet decided.
    """

    groups: list[FactorGroup]
    cardinalities: NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class StructuredFactors(ABC):
    """m factors of one kind. A subclass gives `log_potentials` and `rule`, and has no fields of its own.

    `ids` is (m,) and `scopes` (m, arity). `shape` has the number of states at each place in the scope.
    `parameters` is (m, P), or (1, P) when all share one row. `constants` is the same for all of them.
    """

    ids: NDArray[np.int64]
    scopes: NDArray[np.int32]
    shape: tuple[int, ...]
    parameters: NDArray[np.float64]
    constants: NDArray[Any]

    @classmethod
    def given(cls, parameters: ArrayLike = (), constants: ArrayLike = ()) -> Formula:
        """Factors of this kind, to add to a graph. `parameters` is one row for all, or a row for each."""
        rows = np.atleast_2d(as_numbers(parameters, f"The array of parameters of {cls.__name__}"))
        if rows.ndim > 2 or np.isnan(rows).any():
            raise InputError(f"The parameters of {cls.__name__} must be one or more rows, with no NaN.")
        as_numbers(constants, f"The array of constants of {cls.__name__}")
        return Formula(cls, rows, np.array(constants))

    @abstractmethod
    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        """The log-potentials at n assignments, with -inf for zero: (m, n), or (1, n) if all are the same.

        `states[i]` has the states of the variable at place i in the scope, and is (m, n) or (1, n).
        """

    @abstractmethod
    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        """The message rule: max-product if `maximum`, and else sum-product."""

    def misfit(self) -> str | None:
        """Why these variables or parameters do not suit this kind, if they do not."""
        return None

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: slice | NDArray[np.integer]) -> Self:
        parameters = self.parameters if len(self.parameters) < len(self) else self.parameters[rows]
        return replace(self, ids=self.ids[rows], scopes=self.scopes[rows], parameters=parameters)

    @property
    def entries_per_factor(self) -> int:
        return math.prod(self.shape)

    def as_table(self) -> FactorGroup:
        return FactorGroup(self.ids, self.scopes, self.log_tables(), is_log=True)

    def log_tables(self) -> NDArray[np.float64]:
        size, what = math.prod(self.shape), f"factor {self.ids[0]} ({type(self).__name__})"
        if size > MOST_TABLE_ENTRIES:
            raise TooLargeError(
                f"This needs the table of {what}, which has {len(self.shape):,} variables and more than "
                f"{MOST_TABLE_ENTRIES:,} entries. Marginals and MAP by LoopyBP need no table."
            )
        require_memory(24 * size * len(self.parameters), f"Writing out {what} and its like as tables")
        logs = np.empty((len(self.parameters), size))
        for start in range(0, size, _STATES_AT_ONCE):
            stop = min(start + _STATES_AT_ONCE, size)
            states = np.array(np.unravel_index(np.arange(start, stop), self.shape))
            logs[:, start:stop] = self.log_potentials(states[:, None])
        logs = logs.reshape(-1, *self.shape)
        if bad := first_bad_entry(logs, is_log=True):
            (row, *entry), fault = bad
            raise InputError(f"Factor {self.ids[row]} ({type(self).__name__}): entry {entry} {fault}.")
        return logs

    def log_scores(self, assignment: NDArray[np.integer]) -> NDArray[np.float64]:
        return np.broadcast_to(self.log_potentials(assignment[self.scopes.T, None])[:, 0], len(self))

    def constant_messages(self) -> NDArray[np.float64]:
        return self.as_table().constant_messages()

    def log_range(self) -> float:
        """Unless a kind says otherwise, float32 is not trusted to hold its messages."""
        return math.inf

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        return self.as_table().log_partitions(cavities)

    def maximises_exactly(self) -> bool:
        return True


class Splittable(StructuredFactors):
    """A kind whose table can be huge, but can be written as small ones over some added variables."""

    @property
    @abstractmethod
    def splits(self) -> bool:
        """Whether one table for each of these factors would be too large."""

    @abstractmethod
    def split(self, first_variable: int) -> Pieces:
        """Tables over the scopes and new variables, which have ids from `first_variable`.

        Summing over the new variables gives the factor. So does maximising, if `maximises_exactly`.
        """
