"""A factor graph as flat arrays, which is all that inference methods see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.logs import log_of, log_sum
from beliefmesh.nodes.variables import Variables, offsets_of

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.factors import DiscreteFactors
    from beliefmesh.nodes.rules.rule import Rule


@dataclass(frozen=True, eq=False)
class FactorGroup:
    """Table factors of one shape.

    `ids` is (m,) and ascending, and `scopes` is (m, arity). `values` is (m, *shape), or (1, *shape) when
    all share one table. It holds the numbers as the user gave them: logarithms if `is_log`.
    """

    ids: NDArray[np.int64]
    scopes: NDArray[np.int32]
    values: NDArray[np.float64]
    is_log: bool

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def shared(self) -> bool:
        return len(self.values) < len(self.ids)

    def log_tables(self) -> NDArray[np.float64]:
        """`values` as natural logarithms, with -inf for zero. Do not write to the result."""
        return self.values if self.is_log else log_of(self.values)

    def as_table(self) -> Self:
        return self

    def log_scores(self, assignment: NDArray[np.integer]) -> NDArray[np.float64]:
        rows = np.zeros(len(self), dtype=np.intp) if self.shared else np.arange(len(self))
        chosen = self.values[(rows, *assignment[self.scopes].T)]
        return chosen if self.is_log else log_of(chosen)

    def maximises_exactly(self) -> bool:
        return True

    def select(self, rows: slice | NDArray[np.integer]) -> FactorGroup:
        values = self.values if self.shared else self.values[rows]
        return FactorGroup(self.ids[rows], self.scopes[rows], values, self.is_log)

    @property
    def entries_per_factor(self) -> int:
        return math.prod(self.shape)

    def log_range(self) -> float:
        """How far apart the logarithms of the entries lie, zeros aside."""
        zero = -np.inf if self.is_log else 0.0
        lowest, highest = self.values.min(), self.values.max()
        if lowest == zero:
            lowest = self.values.min(where=self.values > zero, initial=highest)
        if lowest == highest:
            return 0.0
        return highest - lowest if self.is_log else np.log(highest) - np.log(lowest)

    def log_beliefs(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """Each log table plus its variables' log weights, which are one (m, states) array for each axis."""
        logs = self.log_tables()
        for axis, cavity in enumerate(cavities):
            logs = logs + cavity.reshape(len(self), *(-1 if a == axis else 1 for a in range(len(cavities))))
        return logs

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """For each factor, the log of the sum of its weighted entries."""
        return log_sum(self.log_beliefs(cavities).reshape(len(self), -1))

    # The rules are imported late, since they bring in Numba.
    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.table import table_rule

        return table_rule(self.log_tables(), len(self), maximum, dtype)

    def constant_messages(self) -> NDArray[np.float64]:
        from beliefmesh.nodes.rules.discrete import encode

        return encode(self.log_tables())


class FlatFactors(NamedTuple):
    """All factors by id, for compiled code. Tables run with the last scope variable fastest.

    Factor f has the variables `scopes[scope_offsets[f]:scope_offsets[f + 1]]`, and its table starts at
    `log_values[table_starts[f]]`. Factors that share a table have the same start.
    """

    scope_offsets: NDArray[np.int64]
    scopes: NDArray[np.int32]
    table_starts: NDArray[np.int64]
    log_values: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class FrozenGraph:
    """P(x) ∝ the product of all factors.

    In a graph made from a Bayesian network, `is_bayesian` is true: factor v is then the table of
    variable v, which comes last in its scope, after its parents.
    """

    variables: Variables
    groups: tuple["DiscreteFactors", ...]
    is_bayesian: bool = False

    def freeze(self) -> Self:
        return self

    @property
    def num_variables(self) -> int:
        return len(self.variables)

    @cached_property
    def num_factors(self) -> int:
        return sum(len(group) for group in self.groups)

    def locate(self, factor: int) -> tuple[int, int]:
        """The index of the group that holds a factor, and its row there."""
        for index, group in enumerate(self.groups):
            row = int(np.searchsorted(group.ids, factor))
            if row < len(group) and group.ids[row] == factor:
                return index, row
        raise InputError(f"There is no factor {factor}: the model has {self.num_factors}, numbered from 0.")

    @cached_property
    def is_structured(self) -> bool:
        """Whether any factor has a formula in place of a table."""
        return not all(isinstance(group, FactorGroup) for group in self.groups)

    def maximises_exactly(self) -> bool:
        return all(group.maximises_exactly() for group in self.groups)

    def as_tables(self, maximum: bool = False) -> FrozenGraph:
        """The same distribution with nothing but tables. Variables and factors keep their ids.

        A factor whose table would be huge becomes several small ones, over variables that are added after
        the graph's own. Summing over those gives this graph. So does maximising, if `maximum` is asked for.
        """
        if not self.is_structured:
            return self
        from beliefmesh.nodes.structured.tabulate import tabulate

        if (differs := maximum and not self.maximises_exactly()) not in self._tabulated:
            self._tabulated[differs] = tabulate(self, differs)
        return self._tabulated[differs]

    @cached_property
    def _tabulated(self) -> dict[bool, FrozenGraph]:
        return {}

    @cached_property
    def tables(self) -> tuple[FactorGroup, ...]:
        """Each group as tables, however large. Methods get a graph from `as_tables`, where that is free."""
        return tuple(group.as_table() for group in self.groups)

    @cached_property
    def flat(self) -> FlatFactors:
        arities = np.zeros(self.num_factors, dtype=np.int64)
        for group in self.groups:
            arities[group.ids] = len(group.shape)
        scope_offsets = offsets_of(arities)
        scopes = np.empty(scope_offsets[-1], dtype=np.int32)
        table_starts = np.empty(self.num_factors, dtype=np.int64)
        log_values = np.empty(sum(group.values.size for group in self.tables))
        start = 0
        for group in self.tables:
            scopes[scope_offsets[group.ids, None] + np.arange(len(group.shape))] = group.scopes
            table_starts[group.ids] = start + np.arange(len(group.values)) * math.prod(group.shape)
            log_values[start : start + group.values.size] = group.log_tables().ravel()
            start += group.values.size
        return FlatFactors(scope_offsets, scopes, table_starts, log_values)

    def log_score(self, assignment: NDArray[np.integer]) -> float:
        """The natural log of the product of all factors at one state index per variable."""
        return sum((float(group.log_scores(assignment).sum()) for group in self.groups), 0.0)
