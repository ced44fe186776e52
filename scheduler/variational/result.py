"""The result of an approximate method that gives marginals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.tables import Reals, Tables

_MOST_FITTING_STEPS, _FITTED = 200, 1e-12


@dataclass(eq=False, repr=False, kw_only=True)
class ApproximateResult(Result):
    """`find_beliefs` gives the beliefs of the factors of `model`. With none, variables are independent."""

    model: Tables
    find_beliefs: Callable[[], Reals] | None

    def factor_belief(self, factor: int) -> Reals:
        if self.probabilities is None:
            return super().factor_belief(factor)
        group, row = self.graph.locate(factor)
        return self._belief_over(factor, self.graph.groups[group].scopes[row].tolist())

    def _belief_over(self, factor: int, scope: Sequence[int]) -> Reals:
        """A factor's belief over all states of its given scope, scaled until it agrees with the marginals."""
        model, (sizes, offsets, states) = self.model, self.model.domains
        belief = np.zeros(self.variables.cardinalities[list(scope)])
        own = np.ones(())
        if self.find_beliefs is not None:
            kept = model.factors.scopes[slice(*model.factors.scope_offsets[factor : factor + 2])]
            own = self._beliefs[slice(*model.table_offsets[factor : factor + 2])]
            own = own.reshape([sizes[variable] if variable in kept else 1 for variable in scope])
        belief[np.ix_(*(states[offsets[variable] :][: sizes[variable]] for variable in scope))] = own
        for _ in range(_MOST_FITTING_STEPS):
            before = belief.copy()
            for axis, variable in enumerate(scope):
                lines = np.moveaxis(belief, axis, -1)
                held = lines.reshape(-1, lines.shape[-1]).sum(axis=0)
                lines /= np.where(held > 0, held, 1)
                lines *= self.marginal(variable)
            if np.abs(belief - before).max() < _FITTED:
                break
        return belief / belief.sum()

    @cached_property
    def _beliefs(self) -> Reals:
        assert self.find_beliefs is not None
        return self.find_beliefs()


def approximate_result(
    problem: Problem, model: Tables, marginals: Reals, find_beliefs: Callable[[], Reals] | None, **fields: Any
) -> ApproximateResult:
    """`model` comes from `tables_for`, and `fields` are those of `Result` that say how the run went."""
    return ApproximateResult(
        graph=problem.graph,
        evidence=problem.evidence,
        task=problem.task,
        probabilities=None if problem.task == "log_z" else model.given_marginals(marginals),
        model=model,
        find_beliefs=find_beliefs,
        **fields,
    )
