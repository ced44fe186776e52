"""The result of exact inference, which can work out more on demand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.threads import Threads
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.scheduler.exact.orders import ordering_of
from beliefmesh.scheduler.exact.plan import Budget, Cost, Goal, Plan, Question
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.shrink import shrink
from beliefmesh.scheduler.exact.slices import answer, belief_starts, draw
from beliefmesh.scheduler.exact.tree import maximal_cliques
from beliefmesh.scheduler.result import Result

_MOST_CLIQUE_BYTES = 1 << 25  # up to this, one pass finds the beliefs of all cliques


@dataclass(eq=False, repr=False, kw_only=True)
class ExactResult(Result):
    """An exact answer. It keeps no messages: beliefs and samples take another pass, under the same limits.

    `order` has the variable ids in the order of elimination.
    """

    cost: Cost
    order: NDArray[np.int32]
    order_is_given: bool
    budget: Budget
    seed: int | None = None

    def marginal(self, variable: VariableKey) -> NDArray[np.float64]:
        index = self.variables.id_of(variable)
        if self.joint is None or self.query is None or index not in self.query:
            return super().marginal(index)
        return self.joint.sum(axis=tuple(axis for axis, member in enumerate(self.query) if member != index))

    def factor_belief(self, factor: int) -> NDArray[np.float64]:
        shape = self.graph.groups[self.graph.locate(factor)[0]].shape
        starts, beliefs = self._factor_beliefs
        return beliefs[starts[factor] : starts[factor + 1]].reshape(shape).copy()

    @cached_property
    def cliques(self) -> list[tuple[int, ...]]:
        """The junction tree's cliques, as variable ids. Variables with one possible state are in none."""
        model = shrink(self.graph, self.evidence, whole_scopes=True)
        assert model is not None
        ordering = ordering_of(model.structure, self._plan("beliefs", self.graph).ordering.order)
        assert ordering is not None
        return maximal_cliques(ordering.tree)

    def clique_belief(self, clique: int) -> NDArray[np.float64]:
        """The joint probabilities of the variables of `cliques[clique]`, with one axis for each."""
        if not isinstance(clique, int | np.integer) or not 0 <= clique < len(self.cliques):
            raise InputError(
                f"There is no clique {clique!r}: the tree has {len(self.cliques)}, numbered from 0."
            )
        if self._small_clique_beliefs is not None:
            return self._small_clique_beliefs[clique].copy()
        return self._beliefs_over([self.cliques[clique]])[0]

    def sample(self, count: int, seed: int | None = None) -> NDArray[np.int64]:
        """Independent draws from the posterior: a (count, variables) array of state indices."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"The number of samples must be a whole number from 1, not {count!r}.")
        require_memory(24 * int(count) * len(self.variables), f"Drawing {count:,} samples")
        plan = self._plan("samples", self.graph)
        return draw(plan, self._live_budget.executor, int(count), self.seed if seed is None else seed)

    @property
    def _live_budget(self) -> Budget:
        """The budget, in this process once the cluster has closed."""
        closed = getattr(self.budget.executor, "closed", False)
        return self.budget._replace(executor=Threads()) if closed else self.budget

    def _plan(self, goal: Goal, graph: FrozenGraph) -> Plan:
        model = shrink(graph, self.evidence, whole_scopes=goal == "beliefs")
        assert model is not None
        return make_plan(
            model, Question(goal), self._live_budget, self.order, improve=not self.order_is_given
        )

    def _all_beliefs(self, graph: FrozenGraph) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        starts = belief_starts(graph)
        require_memory(8 * starts[-1], "Holding the beliefs of all factors")
        return starts, answer(self._plan("beliefs", graph), self._live_budget.executor, starts).values

    @cached_property
    def _factor_beliefs(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return self._all_beliefs(self.graph)

    @cached_property
    def _small_clique_beliefs(self) -> list[NDArray[np.float64]] | None:
        entries = sum(math.prod(self._shape_of(clique)) for clique in self.cliques)
        return self._beliefs_over(self.cliques) if 8 * entries <= _MOST_CLIQUE_BYTES else None

    def _shape_of(self, scope: Sequence[int]) -> list[int]:
        return self.variables.cardinalities[list(scope)].tolist()

    def _beliefs_over(self, scopes: Sequence[tuple[int, ...]]) -> list[NDArray[np.float64]]:
        """Joint probabilities, as the beliefs of constant factors that are added over these scopes."""
        shapes, first = [self._shape_of(scope) for scope in scopes], self.graph.num_factors
        require_memory(48 * sum(map(math.prod, shapes)), "This clique's belief")
        added = [
            FactorGroup(np.array([factor]), np.array([scope], dtype=np.int32), np.zeros((1, *shape)), True)
            for factor, (scope, shape) in enumerate(zip(scopes, shapes, strict=True), start=first)
        ]
        starts, beliefs = self._all_beliefs(FrozenGraph(self.variables, (*self.graph.groups, *added)))
        tables = np.split(beliefs, starts[first:-1])[1:]
        return [table.reshape(shape) for table, shape in zip(tables, shapes, strict=True)]
