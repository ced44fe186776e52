"""The result of belief propagation. Whatever needs another pass over the factors is worked out on demand."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.rules.discrete import decode, without
from beliefmesh.nodes.rules.factors import DiscreteFactors
from beliefmesh.scheduler.bp import decoding
from beliefmesh.scheduler.bp.discrete import clamped_by
from beliefmesh.scheduler.bp.engine import Trace
from beliefmesh.scheduler.bp.in_memory import Solution
from beliefmesh.scheduler.bp.layout import Messages
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.result import Result

_ENTRIES_AT_ONCE = 1 << 17


@dataclass(eq=False, repr=False, kw_only=True)
class BeliefResult(Result):
    """Under max-product (task "map"), beliefs are normalised max-marginals and there is no `log_z`.

    `part` is the graph that was run. If `merged`, its factors over the same variables have become one.
    """

    part: Part
    solution: Solution
    merged: bool = False

    def __post_init__(self) -> None:
        self.exact = self.exact and (self.task != "map" or self.graph.maximises_exactly())
        if self.task == "map" and self.converged and not self.exact:
            self.converged = self.log_score != -math.inf

    def status(self) -> str:
        is_impossible = self.trace.converged and not self.converged
        return super().status() + (": the decoded assignment has probability zero" if is_impossible else "")

    @property
    def trace(self) -> Trace:
        return self.solution.trace

    @property
    def residuals(self) -> NDArray[np.float64]:
        """The residual after each iteration."""
        return np.array(self.trace.history)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the messages: float64 where float32 was asked for but would not hold."""
        return self.solution.totals.dtype

    @cached_property
    def assignment(self) -> NDArray[np.int64]:
        """For the task "map", decoded from the messages. Otherwise each variable's likeliest state."""
        return max(self.candidates(), key=self.score) if self.task == "map" else self.likeliest_states()

    def candidates(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Two readings of max-product messages: variables decided in turn, and each on its own."""
        likeliest = self.likeliest_states()
        clamped, (_, totals, messages) = clamped_by(self.graph, self.evidence), self.solution
        decoded = decoding.decode(self.part, self.variables.cardinalities, messages, totals, clamped)
        return np.where(decoded < 0, likeliest, decoded), likeliest

    @cached_property
    def log_z(self) -> float | None:
        """The Bethe approximation of ln Z, which is exact on a forest."""
        if self.task == "map":
            return None
        constants = [group for group in self._groups.values() if not group.shape]
        terms = [np.broadcast_to(group.log_tables(), len(group)).sum() for group in constants]
        return math.fsum([*terms, *(values.sum() for _, values in self.log_z_terms())])

    def log_z_terms(self) -> Iterator[tuple[NDArray[np.integer], NDArray[np.float64]]]:
        """Variables, and a row of terms for each. With any constant factors, they add up to `log_z`."""
        degrees = np.zeros(len(self.variables))
        for group in self._groups.values():
            if len(group.shape) == 1:
                yield group.scopes[:, 0], self._expected(group.scopes[:, 0], group.log_tables())
            elif group.shape:
                degrees += np.bincount(group.scopes.ravel(), minlength=len(degrees))
        for factors, cavities in self._factors_in_chunks():
            yield factors.scopes[:, 0], factors.log_partitions(cavities)[:, None]
            for variables, cavity in zip(factors.scopes.T, cavities, strict=True):
                yield variables, -self._expected(variables, cavity)
        beliefs = self._all_marginals()
        owners = np.arange(len(degrees), dtype=np.int32).repeat(self.variables.cardinalities)
        logs = np.log(beliefs, where=beliefs > 0, out=np.zeros_like(beliefs))
        yield owners, ((degrees - 1)[owners] * beliefs * logs)[:, None]

    def factor_belief(self, factor: int) -> NDArray[np.float64]:
        key, row = self.graph.locate(factor)
        scope = self.graph.groups[key].scopes[row].tolist()
        return self.belief_over(scope) if self.merged or len(scope) < 2 else self._belief_of(key, row)

    def belief_over(self, variables: Sequence[int]) -> NDArray[np.float64]:
        """The joint belief about one variable, or about several that some factor has in its scope."""
        if len(variables) < 2:
            return self.marginal(variables[0]) if variables else np.ones(())
        for key, group in self._groups.items():
            rows = np.flatnonzero(np.isin(group.scopes, variables).sum(axis=1) == len(variables))
            if len(rows):
                scope = group.scopes[rows[0]].tolist()
                axes = [scope.index(variable) for variable in variables]
                belief = np.moveaxis(self._belief_of(key, rows[0]), axes, range(len(axes)))
                rest = belief.reshape(*belief.shape[: len(axes)], -1)
                joint = rest.max(axis=-1) if self.task == "map" else rest.sum(axis=-1)
                return joint / joint.sum()
        names = ", ".join(map(self.variables.label, variables))
        raise InputError(f"BP has no joint belief about {names}: no factor joins them. Use an exact method.")

    @property
    def _groups(self) -> Mapping[int, DiscreteFactors]:
        return cast(Mapping[int, DiscreteFactors], self.part.groups)

    def _belief_of(self, key: int, row: int) -> NDArray[np.float64]:
        factor = self._groups[key].select(slice(row, row + 1)).as_table()
        for messages in self.solution.messages:
            position = np.searchsorted(messages.ids, factor.ids)
            if messages.group == key and messages.ids.take(position, mode="clip") == factor.ids:
                logs = factor.log_beliefs(self._cavities(factor, messages, position))[0]
                break
        with np.errstate(invalid="ignore"):
            weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    def _factors_in_chunks(self) -> Iterator[tuple[DiscreteFactors, list[NDArray[np.float64]]]]:
        for messages in self.solution.messages:
            group = self._groups[messages.group]
            step = max(1, _ENTRIES_AT_ONCE // group.entries_per_factor)
            for start in range(0, len(messages.ids), step):
                positions = np.arange(start, min(start + step, len(messages.ids)))
                factors = group.select(np.searchsorted(group.ids, messages.ids[positions]))
                yield factors, self._cavities(factors, messages, positions)

    def _cavities(
        self, factors: DiscreteFactors, messages: Messages, positions: NDArray[np.integer]
    ) -> list[NDArray[np.float64]]:
        """For each place in the scope, what the variables there tell their factors, as (m, states) logs."""
        own, cavities = messages.rows(positions), []
        for variables in factors.scopes.T:
            width, states = self.part.widths[variables[0]], self.variables.cardinalities[variables[0]]
            totals = self.solution.totals[self.part.offsets[variables, None] + np.arange(width)]
            cavities.append(decode(without(totals, own[:, :width]), states))
            own = own[:, width:]
        return cavities

    def _expected(self, variables: NDArray[np.int32], logs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Belief × log, for these variables and their states, where 0 × log 0 is 0."""
        beliefs = self._all_marginals()[self.variables.offsets[variables, None] + np.arange(logs.shape[1])]
        return np.multiply(beliefs, logs, where=beliefs > 0, out=np.zeros_like(beliefs))
