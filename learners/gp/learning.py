"""Maximising the marginal likelihood over a kernel's hyperparameters."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.combinators import Product, Scaled, Sum
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.items import count_items
from beliefmesh.kernels.special import Constant, White
from beliefmesh.learners.gp.likelihood import GaussianEvidence
from beliefmesh.learners.gp.scoring import score
from beliefmesh.learners.gp.starts import Starts
from beliefmesh.learners.gp.system import NotPositiveDefiniteError

_MOST_STEPS = 1000
_LEAST_GAIN = 2e-8  # of a step, in log likelihood per row, counting a few hundred rows at least
_LEAST_SLOPE = 2e-3  # in log likelihood per unit of theta
_SCORING_FROM = 20  # rows for each hyperparameter, from which Newton steps pay
_RESTART_REACH = 3.0  # in theta, on either side of a candidate start


class Evidence(Protocol):
    def value(self, kernel: Kernel) -> float: ...

    def gradient(self, kernel: Kernel) -> np.ndarray: ...


class Problem(NamedTuple):
    """All that a worker needs for one climb. `evidence` makes the function to maximise from `data`."""

    evidence: Callable[[Prepared], Evidence]
    kernel: Kernel
    data: Prepared
    bounds: np.ndarray
    units: np.ndarray
    optimizer: Any


class Summit(NamedTuple):
    theta: np.ndarray
    log_likelihood: float
    converged: bool


def evaluate(evidence: Evidence, kernel: Kernel, gradient: bool) -> Any:
    """The log likelihood, and its gradient if asked. Where the kernel is not valid, it is minus infinity."""
    with blas_threads(1):
        try:
            value = evidence.value(kernel)
        except NotPositiveDefiniteError:
            return (-np.inf, np.zeros(len(kernel.theta))) if gradient else -np.inf
        if not gradient:
            return value
        if not np.isfinite(slope := evidence.gradient(kernel)).all():
            raise InputError(f"The likelihood's gradient overflows at {kernel}. Scale the data.")
        return value, slope


def maximise(
    problem: Problem, starts: Starts, restarts: int, random: np.random.Generator, executor: Executor
) -> Summit:
    """Climb from the best of the candidate starts, and from `restarts` random points near them."""
    if not restarts:
        return _climb(starts.thetas, problem)
    drawn = starts.thetas[random.integers(len(starts.thetas), size=restarts)]
    low, high = (np.clip(drawn + side * _RESTART_REACH, *problem.bounds.T) for side in (-1, 1))
    candidates = [starts.thetas, *random.uniform(low, high)[:, None]]
    summits = []
    with Progress("Restarts", len(candidates)) as bar:
        for summit in executor.map(_climb, candidates, executor.share(problem)):
            summits.append(summit)
            bar.advance()
    return max(summits, key=lambda summit: summit.log_likelihood)


def _climb(candidates: np.ndarray, problem: Problem) -> Summit:
    evidence, kernel = problem.evidence(problem.data), problem.kernel
    with blas_threads(1), Progress("Learning the kernel") as bar:

        def loss(theta: np.ndarray, eval_gradient: bool = True) -> Any:
            outcome = evaluate(evidence, kernel.with_theta(theta), eval_gradient)
            bar.advance(note=f"log likelihood {outcome[0] if eval_gradient else outcome:.3f}")
            return (-outcome[0], -outcome[1]) if eval_gradient else -outcome

        start = (
            min(candidates, key=lambda theta: loss(theta, False)) if len(candidates) > 1 else candidates[0]
        )
        if callable(problem.optimizer):
            theta, least = problem.optimizer(loss, start, bounds=problem.bounds)
            return Summit(np.asarray(theta, float), -float(least), True)
        if isinstance(evidence, GaussianEvidence) and len(problem.data) >= _SCORING_FROM * max(len(start), 5):
            start, top = score(evidence, kernel, start, problem.bounds, problem.units)
            if top is not None:
                return Summit(start, top, True)
        return _descend(loss, start, problem)


def _descend(loss: Callable[..., Any], start: np.ndarray, problem: Problem) -> Summit:
    """L-BFGS-B on the loss divided by its first slope, over steps from the start.

    Between bounds, its first step is the whole gradient, which would otherwise land on a far plateau.
    """
    from scipy.optimize import minimize  # slow to import, and not needed to predict

    (first, slope), units = loss(start), problem.units
    if not np.isfinite(first):
        return Summit(start, -np.inf, False)
    scale = max(float(np.abs(slope * units).max()), len(problem.data) / 10, 1.0)

    def scaled(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(start + steps * units) if steps.any() else (first, slope)
        return ((value - first) / scale, gradient * units / scale) if np.isfinite(value) else (1.0, 0 * slope)

    gain = _LEAST_GAIN * max(len(problem.data), 300)
    options = {"maxiter": _MOST_STEPS, "maxcor": 30, "ftol": gain / scale, "gtol": _LEAST_SLOPE / scale}
    bounds = (problem.bounds - start[:, None]) / units[:, None]
    result = minimize(scaled, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    # Status 2 is a line search that finds no gain even along the gradient: the top, to within rounding.
    return Summit(start + result.x * units, -(first + scale * float(result.fun)), result.status != 1)


class _Table(Kernel):
    """A matrix of values worked out before. Its items are the numbers of its rows."""

    values: np.ndarray
    reads = "any"

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        return np.arange(count_items(X))

    def _fill(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        out[:] = self.values[a[0] : a[-1] + 1, b[0] : b[-1] + 1]  # learning asks only for whole tiles


def tabulated(kernel: Kernel, data: Prepared, executor: Executor) -> tuple[Kernel, Prepared]:
    """The same kernel on the same items, with each slow part that has nothing to learn computed once."""
    if isinstance(kernel, Sum | Product):
        k1, first = tabulated(kernel.k1, data.first, executor)
        k2, second = tabulated(kernel.k2, data.second, executor)
        return type(kernel)(k1, k2), type(data)(first, second)
    if isinstance(kernel, Scaled):
        inner, data = tabulated(kernel.kernel, data, executor)
        return kernel.with_params(kernel=inner), data
    cheap = isinstance(kernel, Constant | White) or (kernel.kind == "vectors" and not kernel.costly)
    if cheap or len(kernel.theta):
        return kernel, data
    return _Table(Gram(kernel, data, None, executor if kernel.costly else None).dense()), np.arange(len(data))
