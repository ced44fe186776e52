"""Tables that list only their possible assignments."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.frozen import FactorGroup
from beliefmesh.nodes.logs import log_of, log_sum
from beliefmesh.nodes.structured.base import Formula, Pieces, Splittable
from beliefmesh.nodes.tables import as_numbers, first_bad_entry

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.rule import Rule

_MOST_UNSPLIT_ENTRIES = 4096


def sparse(states: ArrayLike, weights: ArrayLike | None = None, *, log: bool = False) -> Formula:
    """A table that is zero except at the assignments listed in `states`, which is (n, arity).

    `weights` is (n,), or (factors, n), and holds natural logarithms if `log`. By default all are equal.
    """
    listed = as_numbers(states, "The array of states")
    if listed.ndim != 2 or not listed.size:
        raise InputError(f"A sparse table lists its states as (entries, arity), not as {listed.shape}.")
    if not (good := (listed == listed.round()) & (listed >= 0) & (listed < 2**31)).all():
        row = int(good.all(axis=1).argmin())
        raise InputError(f"Entry {row} of a sparse table, {listed[row].tolist()}, must hold state indices.")
    rows = listed.astype(np.int64)
    keys = _keys(rows)
    order = keys.argsort()
    if (repeats := keys[order[1:]] == keys[order[:-1]]).any():
        raise InputError(f"A sparse table lists the states {rows[order[repeats.argmax()]].tolist()} twice.")
    if weights is None:
        return SparseTable.given(np.zeros(len(rows)), rows[order])
    values = as_numbers(weights, "The array of weights")
    if values.ndim not in (1, 2) or values.shape[-1] != len(rows):
        count = len(rows)
        raise InputError(
            f"These entries need weights of shape ({count},) or (factors, {count}), not {values.shape}."
        )
    if bad := first_bad_entry(values, log):
        raise InputError(f"Weight {list(bad[0])} of a sparse table {bad[1]}.")
    return SparseTable.given((values if log else log_of(values))[..., order], rows[order])


def _keys(rows: NDArray[np.integer]) -> NDArray[np.void]:
    """Each assignment along the last axis as one item that can be sorted."""
    return np.ascontiguousarray(rows, ">u4").view(f"V{4 * rows.shape[-1]}")[..., 0]


class SparseTable(Splittable):
    """The constants are the listed assignments, in ascending order, and the parameters their log weights."""

    def misfit(self) -> str | None:
        if self.constants.shape[1] != len(self.shape):
            return (
                f"has {len(self.shape)} variables, but its entries have {self.constants.shape[1]} states each"
            )
        if (beyond := (self.constants >= self.shape).any(axis=1)).any():
            return (
                f"has the shape {self.shape}, but lists the states {self.constants[beyond.argmax()].tolist()}"
            )
        return None

    @property
    def entries_per_factor(self) -> int:
        return len(self.constants) + sum(self.shape)

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        listed, wanted = _keys(self.constants), _keys(np.moveaxis(states, 0, -1))
        entries = np.minimum(listed.searchsorted(wanted), len(listed) - 1)
        logs = self.parameters[np.arange(len(self.parameters))[:, None], entries]
        return np.where(listed[entries] == wanted, logs, -np.inf)

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.sparse import sparse_rule

        return sparse_rule(self.shape, self.constants, self.parameters, maximum, dtype)

    def log_range(self) -> float:
        return FactorGroup(self.ids, self.scopes, self.parameters, is_log=True).log_range()

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        pairs = zip(cavities, self.constants.T, strict=True)
        return log_sum(sum((cavity[:, states] for cavity, states in pairs), self.parameters))

    @property
    def splits(self) -> bool:
        return math.prod(self.shape) > max(_MOST_UNSPLIT_ENTRIES, len(self.constants) * sum(self.shape))

    def split(self, first_variable: int) -> Pieces:
        """A new variable says which entry holds, and fixes each variable of the scope."""
        size = len(self.constants) * sum(self.shape)
        require_memory(24 * size, f"Writing out factor {self.ids[0]} as tables")
        choices = first_variable + np.arange(len(self), dtype=np.int32)
        groups = [FactorGroup(self.ids, choices[:, None], self.parameters, is_log=True)]
        for variables, states, count in zip(self.scopes.T, self.constants.T, self.shape, strict=True):
            table = (states[None, :, None] == np.arange(count)).astype(np.float64)
            groups.append(FactorGroup(self.ids, np.column_stack([choices, variables]), table, is_log=False))
        return Pieces(groups, np.full(len(self), len(self.constants)))
