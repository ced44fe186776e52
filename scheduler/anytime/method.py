"""What the default method does with a model that is too wide to solve outright."""

from contextlib import suppress

import numpy as np

from beliefmesh.base.budget import memory_budget
from beliefmesh.scheduler.anytime.cuts import search_seconds
from beliefmesh.scheduler.anytime.decomposition import bounded_result
from beliefmesh.scheduler.anytime.estimator import SETTLED, Estimator
from beliefmesh.scheduler.anytime.maximiser import Maximiser
from beliefmesh.scheduler.anytime.start import start_by_bp
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import Cover, factor_cover
from beliefmesh.scheduler.variational.method import tables_for
from beliefmesh.scheduler.variational.result import approximate_result
from beliefmesh.scheduler.variational.tables import Tables

_USABLE_SHARE = 0.7  # of a memory limit; the rest is for the model and the results
_SMALL_SECONDS = 0.3  # a model that is cut this quickly is never left to plain BP
_FIRST_SHARE, _BOUNDS_SHARE = 0.15, 0.2  # of the time
_CUTTING_SHARE, _CUTTING_SHARE_IF_COUNTED = 0.2, 0.07  # the most that choosing one cut may take
_FEWEST_SWEEPS = 20
_DUAL_TOLERANCE, _DUAL_ITERATIONS = 1e-6, 200
_LONGEST_FIRST_TURN = 60.0


def approximate(problem: Problem, clock: Clock, exact_seconds: float) -> Result | None:
    """The best answer in the time, or at Ctrl-C. None if time and memory allow for no more than plain BP."""
    memory = _USABLE_SHARE * memory_budget(problem.memory_limit)
    with tables_for(problem, keeps_scopes=False) as model:
        cover = factor_cover(model)
        if 2 * cover.memory > memory:
            return None
        if problem.task == "map":
            if _FEWEST_SWEEPS * cover.sweep_seconds > max(clock.left, _SMALL_SECONDS):
                return None
            return _maximise(problem, model, cover, memory, clock, exact_seconds)
        share = _CUTTING_SHARE_IF_COUNTED if clock.counted else _CUTTING_SHARE
        if max(search_seconds(model), _FEWEST_SWEEPS * cover.sweep_seconds) > max(
            share * clock.left, _SMALL_SECONDS
        ):
            return None
        return _estimate(problem, model, cover, memory, clock)


def _maximise(
    problem: Problem, model: Tables, cover: Cover, memory: float, clock: Clock, exact_seconds: float
) -> Result:
    """The dual often proves an answer far sooner than elimination would, so it has the first turn."""
    maximiser, iterations = Maximiser(model, memory, problem.seed), 0
    with suppress(KeyboardInterrupt):
        first = clock.portion(
            max(min(_FIRST_SHARE * clock.left, _LONGEST_FIRST_TURN), 50 * cover.sweep_seconds)
        )
        iterations, _ = maximiser.start(cover, _DUAL_TOLERANCE, _DUAL_ITERATIONS, first)
        maximiser.improve(problem.executor, first)
        if not maximiser.is_proven:
            maximiser.finish_exactly(
                problem.executor, exact_seconds if clock.counted else min(exact_seconds, clock.left), clock
            )
        maximiser.improve(problem.executor, clock)
    return bounded_result(problem, maximiser, iterations, has_settled=False)


def _estimate(problem: Problem, model: Tables, cover: Cover, memory: float, clock: Clock) -> Result:
    start = start_by_bp(model, cover, clock.portion(_FIRST_SHARE * clock.left))
    estimator, bounds = Estimator(model, start, memory, problem.seed), None
    with suppress(KeyboardInterrupt):
        estimator.find_possible(clock.portion(_FIRST_SHARE * clock.left))
        if problem.task == "log_z":
            bounds = _bounds(model, memory, clock.portion(_BOUNDS_SHARE * clock.left))
        estimator.improve(problem.executor, clock, problem.task)
    best = estimator.best
    residual = 1.0 if estimator.possible is None else best.residual_for(problem.task)
    result = approximate_result(
        problem,
        model,
        best.marginals,
        best.factor_beliefs,
        method=best.method,
        exact=False,
        converged=residual <= SETTLED,
        iterations=estimator.iterations,
        residual=residual,
    )
    result.log_z, result.bounds = float(np.clip(best.log_z, *bounds)) if bounds else best.log_z, bounds
    return result


def _bounds(model: Tables, memory: float, clock: Clock) -> tuple[float, float]:
    from beliefmesh.scheduler.variational.meanfield import MeanField
    from beliefmesh.scheduler.variational.weighted import upper_bound_within

    lower = MeanField().ascend(model, memory, clock.portion(clock.left / 4)).bound
    return lower, max(lower, upper_bound_within(model, memory, clock))
