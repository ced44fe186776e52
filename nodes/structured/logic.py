"""Parity, OR, AND and noisy-OR factors. Each reads its binary variables in turn, and remembers one bit."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.frozen import FactorGroup
from beliefmesh.nodes.logs import log_of, log_sum
from beliefmesh.nodes.structured.base import Formula, Pieces, Splittable
from beliefmesh.nodes.tables import as_numbers

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.rule import Rule

_MOST_ENUMERATED = 13  # variables, for one table or for a search of all their assignments
_SMALLEST_SINGLE_PRECISION_CHANCE = 1e-30


def parity(odd: ArrayLike = False) -> Formula:
    """Allows only an even number of variables in state 1, or an odd number where `odd` is true.

    `odd` is one truth value, or one for each factor.
    """
    bits = as_numbers(odd, "odd")
    if bits.ndim > 1 or not np.isin(bits, (0, 1)).all():
        raise InputError("odd must be True or False, or one of them for each factor.")
    return Parity.given(bits.reshape(-1, 1))


def logical_or() -> Formula:
    """The last variable of the scope is 1 exactly when any other is."""
    return Gate.given(constants=1)


def logical_and() -> Formula:
    """The last variable of the scope is 1 exactly when all the others are."""
    return Gate.given(constants=0)


def noisy_or(probabilities: ArrayLike, leak: ArrayLike = 0.0) -> Formula:
    """P(child | parents), with the child last in the scope.

    Parent i, when it is 1, turns the child on with probability `probabilities[i]`, and with probability
    `leak` the child comes on by itself. `probabilities` is (parents,) or (factors, parents), and `leak`
    one number or one for each factor.
    """
    links, leaks = as_numbers(probabilities, "The array of probabilities"), as_numbers(leak, "The leak")
    for values, what in ((links, "probability"), (leaks, "leak")):
        if not (good := (values >= 0) & (values <= 1)).all():
            raise InputError(f"A noisy-OR {what} must be from 0 to 1, not {values.flat[good.argmin()]}.")
    if links.ndim not in (1, 2) or leaks.ndim > 1:
        raise InputError(
            "A noisy-OR takes a row of probabilities and one leak: for all factors, or for each."
        )
    links, leaks = np.atleast_2d(links), leaks.reshape(-1, 1)
    if len({len(links), len(leaks)} - {1}) > 1:
        raise InputError(f"There are {len(links):,} rows of probabilities, but {len(leaks):,} leaks.")
    rows = np.empty((len(leaks) if len(links) == 1 else len(links), links.shape[1] + 1))
    rows[:, :-1], rows[:, -1:] = links, leaks
    return NoisyOr.given(rows)


class _Chain(Splittable):
    """The remembered bit starts as `_start` says. At the end, it must be the state of the last variable."""

    @abstractmethod
    def _start(self) -> NDArray[np.float64]:
        """The log weights of the bit at first: (m or 1, 2)."""

    @abstractmethod
    def _links(self) -> NDArray[np.float64]:
        """Log tables over the bit, the next variable and the next bit: (m or 1, arity - 1, 2, 2, 2)."""

    def misfit(self) -> str | None:
        wrong = [states for states in self.shape if states != 2]
        return f"takes only variables with 2 states, not one with {wrong[0]}" if wrong else None

    @property
    def entries_per_factor(self) -> int:
        return 4 * len(self.shape)

    def log_range(self) -> float:
        return 0.0

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        bit = self._start()
        for link, cavity in zip(self._links().swapaxes(0, 1), cavities[:-1], strict=True):
            terms = bit[:, :, None, None] + cavity[:, None, :, None] + link
            bit = np.logaddexp.reduce(terms.reshape(-1, 4, 2), axis=1)
        return log_sum(bit + cavities[-1])

    @property
    def splits(self) -> bool:
        return len(self.shape) > _MOST_ENUMERATED

    def split(self, first_variable: int) -> Pieces:
        count, arity = self.scopes.shape
        require_memory(200 * count * arity, f"Writing out factor {self.ids[0]} and its like as tables")
        bits = first_variable + np.arange(count * (arity - 2), dtype=np.int32).reshape(count, -1)
        after, links = np.column_stack([bits, self.scopes[:, -1]]), self._links()
        head = np.logaddexp.reduce(self._start()[:, :, None, None] + links[:, 0], axis=1)
        scopes = np.stack([bits, self.scopes[:, 1:-1], after[:, 1:]], axis=-1).reshape(-1, 3)
        rest = links[:1, 1]
        if not (links[:, 1:] == rest).all():
            rest = np.broadcast_to(links[:, 1:], (*bits.shape, 2, 2, 2)).reshape(-1, 2, 2, 2)
        groups = [
            FactorGroup(self.ids, np.column_stack([self.scopes[:, 0], bits[:, 0]]), head, is_log=True),
            FactorGroup(np.arange(len(scopes)), scopes, np.array(rest), is_log=True),
        ]
        return Pieces(groups, np.full(bits.size, 2))


class Parity(_Chain):
    """The one parameter is 1 for odd parity, and 0 for even."""

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        return log_of(states.sum(axis=0) % 2 == self.parameters)

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.parity import parity_rule

        return parity_rule(self.parameters, len(self.shape), maximum)

    def _start(self) -> NDArray[np.float64]:
        return log_of(self.parameters == [0, 1])

    def _links(self) -> NDArray[np.float64]:
        table = log_of(np.indices((2, 2, 2)).sum(axis=0) % 2 == 0)
        return np.broadcast_to(table, (1, len(self.shape) - 1, 2, 2, 2))


class Gate(_Chain):
    """The constant is the state that any input passes on to the output: 1 for OR, and 0 for AND."""

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        active = states == self.constants
        return log_of(active[:-1].any(axis=0) == active[-1])

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.gate import gate_rule

        certain = np.append(np.ones(len(self.shape) - 1), 0.0)[None]
        return gate_rule(certain, int(self.constants), maximum, dtype)

    def _start(self) -> NDArray[np.float64]:
        return log_of(np.array([[0, 1]]) != self.constants)

    def _links(self) -> NDArray[np.float64]:
        return np.broadcast_to(self.log_potentials(np.indices((2, 2, 2))), (1, len(self.shape) - 1, 2, 2, 2))


class NoisyOr(_Chain):
    """The parameters are each parent's probability, and then the leak."""

    def misfit(self) -> str | None:
        given, parents = self.parameters.shape[1] - 1, len(self.shape) - 1
        if given != parents:
            return f"has {parents} parents before its child, but {given} probabilities"
        return super().misfit()

    def log_potentials(self, states: NDArray[np.integer]) -> NDArray[np.float64]:
        failures = self._log_failures().T[:, :, None]
        off = failures[-1] + np.zeros(states.shape[1:])
        for failure, parent in zip(failures[:-1], states[:-1], strict=True):
            off += np.where(parent == 1, failure, 0.0)
        return np.where(states[-1] == 1, log_of(-np.expm1(off)), off)

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> "Rule":
        from beliefmesh.nodes.rules.gate import gate_rule
        from beliefmesh.nodes.rules.noisy_maximum import noisy_maximum_rule

        if maximum:
            return noisy_maximum_rule(self._log_failures(), self.maximises_exactly())
        return gate_rule(self.parameters, 1, False, dtype)

    def maximises_exactly(self) -> bool:
        """The best set of parents solves a knapsack problem, and they do not decide the remembered bits."""
        return not self.splits

    def log_range(self) -> float:
        chances = np.stack([self.parameters, 1 - self.parameters])
        smallest = chances.min(where=chances > 0, initial=1.0)
        return math.inf if smallest < _SMALLEST_SINGLE_PRECISION_CHANCE else 0.0

    def _log_failures(self) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log1p(-self.parameters)

    def _start(self) -> NDArray[np.float64]:
        return np.column_stack([self._log_failures()[:, -1], log_of(self.parameters[:, -1])])

    def _links(self) -> NDArray[np.float64]:
        links = np.full((len(self.parameters), len(self.shape) - 1, 2, 2, 2), -np.inf)
        links[..., 1, :, 1] = links[..., 0, 0, 0] = 0.0
        links[..., 0, 1, 0], links[..., 0, 1, 1] = (
            self._log_failures()[:, :-1],
            log_of(self.parameters[:, :-1]),
        )
        return links
