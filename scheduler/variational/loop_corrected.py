"""`LoopCorrectedBP`: Mooij and Kappen's correction for the loops that pass through each variable."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.base.progress import Progress
from beliefmesh.scheduler.joints import asks_for_joint, joint_by
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.cavities import blankets_of, cavities
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.method import IterativeMethod, check_damping, refuse_map, tables_for
from beliefmesh.scheduler.variational.propagation import Outcome
from beliefmesh.scheduler.variational.result import ApproximateResult, approximate_result
from beliefmesh.scheduler.variational.rounds import run_round
from beliefmesh.scheduler.variational.tables import ContradictionError, Reals, Tables

_MOST_BLANKET_STATES = 1 << 16
_CAVITY_SHARE = 0.7  # of a time limit


@dataclass(frozen=True)
class LoopCorrectedBP(IterativeMethod):
    """Marginals that are far nearer the truth than BP's, on models whose variables have few neighbours.

    BP is run once for each joint state of each variable's neighbours, of which there may be up to 65,536.

    Args:
        damping: The share of each correction that is held back.
        tol: Stop when no two views of a factor's variables differ by as much as this probability.
        max_iter: The most sweeps of corrections.
    """

    damping: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_damping(self.damping)

    def solve(self, problem: Problem) -> ApproximateResult:
        refuse_map(problem, "LoopCorrectedBP")
        if asks_for_joint(problem):
            return joint_by(self.solve, problem)
        if problem.task == "log_z":
            raise InputError("LoopCorrectedBP gives no log Z. Use GeneralizedBP (--method gbp).")
        clock, executor = Clock(problem.time_limit or math.inf), problem.executor
        with tables_for(problem) as model:
            blankets = blankets_of(model)
            _check_size(problem, model, blankets)
            joined = np.flatnonzero([len(blanket) > 0 for blanket in blankets])
            shares = [joined[first :: executor.workers] for first in range(executor.workers)]
            limit = clock.portion(_CAVITY_SHARE * clock.left)
            parts = run_round(executor, cavities, shares, (model, blankets), limit, limit.left)
            found = {variable: cavity for part in parts for variable, cavity in part.items()}
            views = _Views(model, blankets, found)
            iterations, residual = views.settle(self, clock)
            marginals = views.marginals()
        return approximate_result(
            problem,
            model,
            marginals,
            views.factor_beliefs,
            method="loop-corrected BP",
            exact=False,
            converged=residual < self.tol and len(found) == len(joined),
            iterations=iterations,
            residual=residual,
        )


def _check_size(problem: Problem, model: Tables, blankets: list[list[int]]) -> None:
    bits = np.array([np.log2(model.sizes[blanket]).sum() for blanket in blankets])
    if bits.max(initial=0) > math.log2(_MOST_BLANKET_STATES) + 1e-9:
        widest = int(bits.argmax())
        raise TooLargeError(
            f"Variable {problem.graph.variables.label(widest)} has {len(blankets[widest]):,} neighbours, "
            f"with more than the {_MOST_BLANKET_STATES:,} joint states that LoopCorrectedBP takes. "
            "Use GeneralizedBP (--method gbp)."
        )
    needed = (8 * 2**bits * model.sizes + 300) @ (np.diff(model.incidence.offsets) + 4)
    require_memory(needed, "LoopCorrectedBP", limit=problem.memory_limit)


class _View(NamedTuple):
    """One variable's view of itself and its blanket, with an axis for each, in ascending order."""

    axes: list[int]
    cavity: Reals
    without: dict[int, Reals]  # for each of its factors, the sum of the others
    whole: Reals


class _Views:
    def __init__(self, model: Tables, blankets: list[list[int]], found: dict[int, Reals]) -> None:
        """A variable with no cavity distribution starts from a uniform one, which is about as good as BP."""
        self.model, offsets = model, model.factors.scope_offsets
        self.scopes = [scope.tolist() for scope in np.split(model.factors.scopes, offsets[1:])[:-1]]
        self.views = [self._view(v, blanket, found.get(v)) for v, blanket in enumerate(blankets)]

    def settle(self, options: LoopCorrectedBP, clock: Clock) -> Outcome:
        """Correct each cavity, so that without a factor it sees that factor's other variables as they do."""
        edges = [(v, f) for v, view in enumerate(self.views) for f in view.without if len(self.scopes[f]) > 1]
        with Progress("Loop correction", options.max_iter) as progress, np.errstate(invalid="ignore"):
            for iteration in range(1, options.max_iter + 1):
                residual = 0.0
                for variable, factor in edges:
                    if not clock.left:
                        return Outcome(iteration, 1.0)
                    residual = max(residual, self._correct(variable, factor, options.damping))
                progress.update(iteration)
                if residual < options.tol:
                    break
        return Outcome(iteration, residual)

    def marginals(self) -> Reals:
        return np.exp(np.concatenate([[], *(self._belief(v, [v]) for v in range(len(self.views)))]))

    def factor_beliefs(self) -> Reals:
        logs = [
            self._belief(s[0], s).transpose(np.argsort(np.argsort(s))) if s else np.zeros(1)
            for s in self.scopes
        ]
        return np.exp(np.concatenate([table.ravel() for table in logs]))

    def _view(self, variable: int, blanket: list[int], cavity: Reals | None) -> _View:
        axes, edges = sorted([variable, *blanket]), self.model.incidence
        factors = edges.factors[edges.offsets[variable] : edges.offsets[variable + 1]].tolist()
        zero = np.zeros(self.model.sizes[axes])
        tables = [self._table(factor, axes) for factor in factors]
        before, after = (np.cumsum(np.broadcast_arrays(zero, *t), axis=0) for t in (tables, tables[::-1]))
        without = {factor: before[i] + after[len(factors) - 1 - i] for i, factor in enumerate(factors)}
        cavity = np.zeros(self.model.sizes[blanket]) if cavity is None else cavity.copy()
        return _View(axes, cavity.reshape(self._shape(blanket, axes)), without, before[-1].copy())

    def _shape(self, scope: list[int], axes: list[int]) -> list[int]:
        return [self.model.sizes[variable] if variable in scope else 1 for variable in axes]

    def _table(self, factor: int, axes: list[int]) -> Reals:
        scope, logs = self.scopes[factor], self.model.factors.log_values
        shape = self.model.sizes[scope]
        table = logs[self.model.factors.table_starts[factor] :][: shape.prod()].reshape(shape)
        return table.transpose(np.argsort(scope)).reshape(self._shape(scope, axes))

    def _belief(self, variable: int, scope: list[int], without: int | None = None) -> Reals:
        """A variable's log belief about some of its view, perhaps without one of its factors."""
        view = self.views[variable]
        logs = view.cavity + (view.whole if without is None else view.without[without])
        summed = tuple(axis for axis, member in enumerate(view.axes) if member not in scope)
        return _normalised(np.logaddexp.reduce(logs, axis=summed))

    def _correct(self, variable: int, factor: int, damping: float) -> float:
        others, view = [other for other in self.scopes[factor] if other != variable], self.views[variable]
        held = self._belief(variable, others, factor)
        wanted = np.mean([self._belief(other, others, factor) for other in others], axis=0)
        wanted[held == -np.inf] = -np.inf
        wanted = _normalised(wanted)
        step = np.where(held > -np.inf, (1 - damping) * (wanted - held), 0.0)
        view.cavity[...] += step.reshape(self._shape(others, view.axes))
        return float(np.abs(np.exp(wanted) - np.exp(held)).max())


def _normalised(logs: Reals) -> Reals:
    if (total := np.logaddexp.reduce(logs, axis=None)) == -np.inf:
        raise ContradictionError
    return logs - total
