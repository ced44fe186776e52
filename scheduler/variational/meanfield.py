"""`MeanField`: the product of independent marginals that is nearest to the model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefmesh.base.budget import memory_budget, require_memory
from beliefmesh.base.elementary import exp
from beliefmesh.base.progress import Progress
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.scheduler.exact.kernel import helper, kernel, widen
from beliefmesh.scheduler.joints import asks_for_joint, joint_by
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.links import soft_maximum
from beliefmesh.scheduler.variational.method import IterativeMethod, refuse_map, tables_for
from beliefmesh.scheduler.variational.regions import Packed
from beliefmesh.scheduler.variational.result import ApproximateResult, approximate_result
from beliefmesh.scheduler.variational.tables import Incidence, Reals, Tables

_SEARCH_SECONDS = 10.0  # for a possible assignment
_ENTRY_SECONDS = 1e-8
_BYTES_PER_EDGE = 60


class Ascent(NamedTuple):
    marginals: Reals
    bound: float
    iterations: int
    residual: float


@dataclass(frozen=True)
class MeanField(IterativeMethod):
    """Marginals and a lower bound on log Z, by raising that bound one variable at a time.

    It starts from uniform marginals. A model with zeros starts from one possible assignment instead, since
    the bound is -inf for marginals that give any weight to a zero.

    Args:
        tol: Stop when a sweep changes no probability by as much as this.
        max_iter: The most sweeps.
    """

    def solve(self, problem: Problem) -> ApproximateResult:
        refuse_map(problem, "MeanField")
        if asks_for_joint(problem):
            return joint_by(self.solve, problem)
        clock = Clock(problem.time_limit or math.inf)
        with tables_for(problem) as model:
            require_memory(
                _BYTES_PER_EDGE * len(model.factors.scopes), "MeanField", limit=problem.memory_limit
            )
            marginals, bound, iterations, residual = self.ascend(
                model, memory_budget(problem.memory_limit), clock
            )
        result = approximate_result(
            problem,
            model,
            marginals,
            None,
            method="mean field",
            exact=False,
            converged=residual < self.tol and bound > -math.inf,
            iterations=iterations,
            residual=residual,
        )
        result.log_z, result.bounds = bound, (bound, math.inf)
        return result

    def ascend(self, model: Tables, memory: float, clock: Clock) -> Ascent:
        beliefs = Packed(model.offsets, model.normalised(np.ones(model.offsets[-1])))
        weights = np.empty(np.diff(model.table_offsets).max(initial=1))
        if _energy(model.factors, beliefs, weights) == -math.inf:
            _start_at_possible(model, beliefs.values, memory, clock)
        field = np.empty(model.sizes.max(initial=1))
        with Progress("Mean field", self.max_iter) as progress:
            for iteration in range(1, self.max_iter + 1):
                residual = _sweep(model.factors, model.incidence, beliefs, weights, field)
                clock.spend(_ENTRY_SECONDS * model.table_offsets[-1])
                progress.update(iteration)
                if residual < self.tol or not clock.left:
                    break
        positive = beliefs.values[beliefs.values > 0]
        bound = _energy(model.factors, beliefs, weights) - float(np.sum(positive * np.log(positive)))
        return Ascent(beliefs.values, bound, iteration, residual)


def _start_at_possible(model: Tables, marginals: Reals, memory: float, clock: Clock) -> None:
    from beliefmesh.scheduler.anytime.maximiser import possible_assignment

    search = Clock(_SEARCH_SECONDS, counted=True) if clock.left == math.inf else clock.portion(clock.left / 2)
    if (assignment := possible_assignment(model, memory, search)) is not None:
        marginals[:] = 0
        marginals[model.offsets[:-1] + assignment] = 1


@helper
def _weigh(factors: FlatFactors, factor: int, beliefs: Packed, skipped: int, weights: Reals) -> int:
    """The product of the beliefs at each entry of a table, but for one variable's. Returns how many."""
    weights[0], count = 1.0, 1
    for place in range(factors.scope_offsets[factor + 1] - 1, factors.scope_offsets[factor] - 1, -1):
        variable = factors.scopes[place]
        start, states = beliefs.offsets[variable], beliefs.offsets[variable + 1] - beliefs.offsets[variable]
        for state in range(states - 1, -1, -1):
            belief = 1.0 if variable == skipped else beliefs.values[start + state]
            for entry in range(count):
                weights[state * count + entry] = belief * weights[entry]
        count *= states
    return count


@kernel
def _sweep(factors: FlatFactors, edges: Incidence, beliefs: Packed, weights: Reals, fields: Reals) -> float:
    residual = 0.0
    for variable in range(len(beliefs.offsets) - 1):
        belief = beliefs.values[beliefs.offsets[variable] : beliefs.offsets[variable + 1]]
        field = fields[: len(belief)]
        for state in range(len(field)):
            field[state] = 0.0
        for edge in range(edges.offsets[variable], edges.offsets[variable + 1]):
            logs, entry = factors.log_values[factors.table_starts[edges.factors[edge]] :], 0
            count = _weigh(factors, edges.factors[edge], beliefs, variable, weights)
            while entry < count:
                for state in range(len(field)):
                    for _ in range(edges.strides[edge]):
                        field[state] += weights[entry] * logs[entry] if weights[entry] > 0 else 0.0
                        entry += 1
        total = soft_maximum(field, 1.0)
        for state in range(len(field) if total > -np.inf else 0):
            change = exp(field[state] - total) - belief[state]
            belief[state] = exp(field[state] - total)
            residual = abs(change) if abs(change) > residual else residual
    return residual


@kernel
def _energy(factors: FlatFactors, beliefs: Packed, weights: Reals) -> float:
    """The expected log score."""
    total = 0.0
    for factor in range(len(factors.table_starts)):
        logs = factors.log_values[factors.table_starts[factor] :]
        for entry in range(_weigh(factors, factor, beliefs, widen(-1), weights)):
            total += weights[entry] * logs[entry] if weights[entry] > 0 else 0.0
    return total
