"""Message rules for Gaussian variables.

A message is exp(−xᵀΛx/2 + ηᵀx), stored as the rows of [Λ η] from the diagonal on, so that multiplying
messages is adding them. For a scalar that is (λ, η). A message of NaN says that the run has diverged.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import sqrt
from beliefmesh.base.lanes import like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.gaussian_arrays import Floats
from beliefmesh.nodes.rules.rule import Rule

_RUNAWAY = 1e24  # in units where the model's own potentials are at most 1
_LOST_PIVOT = 1e-15


def message_width(size: Any) -> Any:
    return size * (size + 3) // 2


def packed_entries(size: int) -> tuple[NDArray[np.intp], ...]:
    """The row and column of [Λ η] for each entry of a message."""
    return np.triu_indices(size, m=size + 1)


@dataclass(frozen=True, eq=False)
class _Group:
    ids: NDArray[np.int64]
    scopes: NDArray[np.int32]
    values: Floats

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: slice | NDArray[np.integer]) -> Self:
        return replace(self, ids=self.ids[rows], scopes=self.scopes[rows], values=self.values[rows])


class MatrixEntries(_Group):
    """Terms of a precision matrix: (Jᵢᵢ, hᵢ) for one scalar, or (Jᵢⱼ,) for a pair."""

    def constant_messages(self) -> Floats:
        return self.values

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> Rule:
        return Rule(_coupling, (1, 1), self.values)


@dataclass(frozen=True, eq=False)
class LinearFactors(_Group):
    """exp(−|A x − b|²/2), where x is the scope's variables end to end. `values` holds each [A b]."""

    sizes: tuple[int, ...]

    def constant_messages(self) -> Floats:
        rows, columns = packed_entries(self.sizes[0])
        return (self.values.mT @ self.values)[:, rows, columns]

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> Rule:
        count, rows, width = self.values.shape
        scratch = rows * width + message_width(max(self.sizes))
        return Rule(_linear, (*self.sizes, rows, width), self.values.reshape(count, -1), scratch)


@inner(forceinline=True)
def _unless_runaway(potential: Any) -> Any:
    return where(abs(potential) < _RUNAWAY, potential, math.nan)


def _coupling(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    coupling = parameters[0]
    for source in (0, 2):
        gain = where(cavities[source] > 0, -coupling / cavities[source], math.nan)
        messages[2 - source] = gain * coupling
        messages[3 - source] = _unless_runaway(gain * cavities[source + 1])


@inner()
def _take_root(cavity: Any, size: int, root: Any) -> None:
    """Cholesky's [U u] with UᵀU = Λ and Uᵀu = η. A direction that nothing is known of gets a zero row."""
    for entry in range(size * (size + 3) // 2):
        root[entry] = cavity[entry]
    for length in range(size + 1, 1, -1):
        scale = where(root[0] > _LOST_PIVOT * abs(cavity[0]), 1.0 / sqrt(root[0]), 0.0)
        for column in range(length):
            root[column] *= scale
        below = root + length
        for row in range(1, length - 1):
            for column in range(row, length):
                below[column - row] -= root[row] * root[column]
            below += length - row
        root, cavity = root + length, cavity + length


@inner(forceinline=True)
def _dot(system: Any, rows: int, width: int, left: int, right: int) -> Any:
    total = like(system, 0.0)
    for row in range(rows):
        total += system[row * width + left] * system[row * width + right]
    return total


@inner()
def _integrate(system: Any, rows: int, width: int, first: int, size: int, root: Any, kept: Any) -> None:
    """Reflect the rows of [A b] into a cavity's root, which clears `size` columns from `first` on.

    Nothing is subtracted from a precision, so a very tight factor passes a vague message on intact.
    """
    for pivot in range(first, first + size):
        corner, length = root[0], first + size - pivot
        norm = sqrt(corner * corner + _dot(system, rows, width, pivot, pivot))
        by_norm, by_sum = where(norm > 0, 1.0 / norm, 0.0), where(norm > 0, 1.0 / (corner + norm), 0.0)
        for column in range(width):
            if column <= pivot and not kept[0] <= column < kept[1]:
                continue
            old = root[length] if column == width - 1 else like(root, 0.0)
            if pivot < column < first + size:
                old = root[column - pivot]
            new = (corner * old + _dot(system, rows, width, pivot, column)) * by_norm
            change = (old + new) * by_sum
            for row in range(rows):
                system[row * width + column] -= system[row * width + pivot] * change
        root += length + 1


def _linear(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    rows, width = sizes[arity], sizes[arity + 1]
    root, start = scratch + rows * width, 0
    for target in range(arity):
        stop = start + sizes[target]
        for entry in range(rows * width):
            scratch[entry] = parameters[entry]
        cavity, first = cavities, 0
        for other in range(arity):
            size = sizes[other]
            if other != target:
                _take_root(cavity, size, root)
                _integrate(scratch, rows, width, first, size, root, (start, stop))
            cavity, first = cavity + size * (size + 3) // 2, first + size
        for left in range(start, stop):
            for right in range(left, stop):
                messages[right - left] = _dot(scratch, rows, width, left, right)
            messages[stop - left] = _unless_runaway(_dot(scratch, rows, width, left, width - 1))
            messages += stop - left + 1
        start = stop
