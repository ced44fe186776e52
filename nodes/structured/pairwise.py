"""Potts and truncated linear factors, which depend only on how far apart two states are."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.logs import log_sum
from beliefmesh.nodes.structured.base import Formula, StructuredFactors
from beliefmesh.nodes.tables import LARGEST_LOG, as_numbers

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.rule import Rule


def potts(strength: ArrayLike) -> Formula:
    """Log-potential `strength` where two variables have the same state, and 0 where they differ.

    `strength` is one number, or one for each factor. A negative one repels, and -inf forbids equal states.
    """
    return Potts.given(_column(strength, "strength of a Potts factor", lowest=-math.inf))


def truncated_linear(slope: ArrayLike, truncation: float = math.inf) -> Formula:
    """Log-potential -slope × min(|a - b|, truncation) for the states a and b of two variables.

    `slope` is one number, or one for each factor. `truncation` is one distance for all.
    """
    distance = as_numbers(truncation, "The truncation")
    if distance.ndim or not distance >= 0:
        raise InputError(f"The truncation must be one number from 0, not {truncation!r}.")
    return TruncatedLinear.given(_column(slope, "slope of a truncated linear factor"), distance)


def _column(values: ArrayLike, what: str, lowest: float = -LARGEST_LOG) -> NDArray[np.float64]:
    numbers = as_numbers(values, f"The {what}")
    if numbers.ndim > 1:
        raise InputError(f"The {what} is one number, or one for each factor, not of shape {numbers.shape}.")
    good = (abs(numbers) <= LARGEST_LOG) | (numbers == lowest)
    if not good.all():
        place = f" (at index {good.argmin()})" if numbers.ndim else ""
        raise InputError(f"The {what} must be finite, not {numbers.flat[good.argmin()]}{place}.")
    return numbers.reshape(-1, 1)


class _ByDistance(StructuredFactors):
    def misfit(self) -> str | None:
        fits = len(self.shape) == 2 and self.shape[0] == self.shape[1]
        return None if fits else f"joins two variables with equally many states, not {self.shape}"

    @property
    def entries_per_factor(self) -> int:
        return sum(self.shape)

    def log_range(self) -> float:
        logs = self.log_potentials(np.array([[[0, 0]], [[0, self.shape[0] - 1]]]))
        return float(np.nan_to_num(abs(logs[:, 0] - logs[:, 1]), nan=0.0, posinf=0.0).max())

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """Pairs closer than `_reach` are summed by distance, and the rest through running sums."""
        (first, second), reach = cavities, min(self._reach(), self.shape[0])
        logs = self.log_potentials(np.array([np.zeros(reach + 1, int), np.arange(reach + 1)])[:, None])
        sums = [log_sum(first + second) + logs[:, 0]]
        for lower, upper in ((first, second), (second, first)):
            sums += [log_sum(lower[:, :-gap] + upper[:, gap:]) + logs[:, gap] for gap in range(1, reach)]
            below = np.logaddexp.accumulate(lower[:, :-reach], axis=1)
            sums.append(log_sum(below + upper[:, reach:]) + logs[:, reach])
        return log_sum(np.stack(sums, axis=1))

    def _reach(self) -> int:
        """The distance from which the log-potential no longer changes."""
        return 1


class Potts(_ByDistance):
    """The one parameter is the strength."""

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        return np.where(states[0] == states[1], self.parameters, 0.0)

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.potts import potts_rule

        return potts_rule(self.parameters, self.shape[0], len(self), maximum, dtype)


class TruncatedLinear(_ByDistance):
    """The one parameter is the slope, and the constant is the truncation."""

    @property
    def _truncation(self) -> float:
        return min(float(self.constants), self.shape[0] - 1)

    def _reach(self) -> int:
        return max(math.ceil(self._truncation), 1)

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        return -self.parameters * np.minimum(abs(states[0].astype(np.int64) - states[1]), self._truncation)

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.linear import linear_rule
        from beliefmesh.nodes.rules.potts import potts_rule

        if self._truncation <= 1:
            return potts_rule(self.parameters * self._truncation, self.shape[0], len(self), maximum, dtype)
        return linear_rule(self.parameters, self._truncation, self.shape[0], maximum, dtype)
