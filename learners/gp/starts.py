"""Where learning starts: a kernel is given what it lacks, and starting values come from the data's scale."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.combinators import Columns, Product, Scaled, Sum
from beliefmesh.kernels.dot import Linear
from beliefmesh.kernels.special import Constant, White
from beliefmesh.kernels.stationary import Periodic
from beliefmesh.kernels.tiles import spans
from beliefmesh.kernels.vectors import column_spread, dense
from beliefmesh.learners.gp.terms import is_radial, terms

_AMPLITUDES = ("variance", "value")
_SHORTER = (1, 1 / 4, 1 / 16, 1 / 64)
_QUIETER = (1, 1 / 100)
_LARGER = (1, 1e3, 1e6)  # for a line through points far from the origin
_TERMS_APART = 6.0  # terms that start alike have equal gradients, and would stay alike
_MOST_FREQUENCIES, _OVERSAMPLING = 8000, 8


def completed(kernel: Kernel, intercept: bool, noise: bool) -> Kernel:
    """The kernel with a variance on every term; and, if asked, a constant beside a line, and white noise."""
    kernel = _with_variances(kernel)
    present = {type(term.kernel) for term in terms(kernel)}
    if intercept and Linear in present and Constant not in present:
        kernel += Constant()
    return kernel + White() if noise and White not in present else kernel


def _with_variances(kernel: Kernel) -> Kernel:
    if isinstance(kernel, Sum):
        return Sum(_with_variances(kernel.k1), _with_variances(kernel.k2))
    return kernel if _has_variance(kernel) else Scaled(kernel)


def _has_variance(kernel: Kernel) -> bool:
    if isinstance(kernel, Sum | Product):
        return _has_variance(kernel.k1) or _has_variance(kernel.k2)
    if isinstance(kernel, Columns):
        return _has_variance(kernel.kernel)
    return isinstance(kernel, Scaled | Constant | White)


class Starts(NamedTuple):
    """Candidates for `kernel.theta`, the kernel's own among them, and bounds that hold them all."""

    kernel: Kernel
    thetas: np.ndarray
    bounds: np.ndarray
    units: np.ndarray  # a step in each entry of theta that changes the model about as much as any other


def starting_points(kernel: Kernel, X: Any, variance: float) -> Starts:
    """Values left at None are tried at several scales, since the likelihood has several peaks.

    A kernel with one length scale, or one for each feature, is also tried without the values it was given.
    """
    given = kernel.with_data_scale(X, variance)
    radial = [term for term in terms(kernel) if is_radial(term.kernel)]
    if len(radial) == 1:
        kernel = _blank(kernel, radial[0].path)
    scaled = kernel.with_data_scale(X, variance)
    params, free = kernel.get_params(), [each for each in scaled.hyperparameters if not each.fixed]
    unset = np.array(
        [each.name if params[each.name] is None else "" for each in free for _ in each.value], str
    )
    fields = np.array([name.rpartition("__")[2] for name in unset], str)
    centre, lengths = scaled.theta, np.zeros(len(unset), bool)
    for rank, term in enumerate(t for t in radial if f"{t.path}lengthscale" in unset):
        own = unset == f"{term.path}lengthscale"
        centre[own] -= rank * np.log(_TERMS_APART)
        lengths |= own
    steps = [(lengths, _SHORTER), (fields == "noise", _QUIETER)]
    if any(isinstance(term.kernel, Linear) for term in terms(kernel)):
        steps.append((np.isin(fields, _AMPLITUDES), _LARGER))
    moves = [np.outer(np.log(factors), mask) for mask, factors in steps if mask.any()]
    thetas = np.array([centre + sum(move) for move in itertools.product(*moves)])
    if not np.array_equal(given.theta, scaled.theta):
        thetas = np.vstack([given.theta, thetas])
    limits = np.array([each.bounds for each in (given, scaled, scaled.with_theta(thetas[-1]))])
    bounds = np.c_[limits[..., 0].min(axis=0), limits[..., 1].max(axis=0)]
    return Starts(given, np.clip(thetas, *bounds.T), bounds, _units(given, X))


def _units(kernel: Kernel, X: Any) -> np.ndarray:
    """A change of period shifts the phase by as many times more as the data has cycles."""
    cycles = {
        f"{term.path}period": 20 * column_spread(X[:, term.columns]).max() / term.kernel.period
        for term in terms(kernel)
        if isinstance(term.kernel, Periodic) and term.kernel.period
    }
    free = (each for each in kernel.hyperparameters if not each.fixed)
    return 1 / np.array([max(cycles.get(each.name, 1.0), 1.0) for each in free for _ in each.value])


def _blank(kernel: Kernel, radial_path: str) -> Kernel:
    """The kernel with its free length scale, variances and noise left to the data."""
    changes: dict[str, Any] = {}
    for each in kernel.hyperparameters:
        if not each.fixed and each.name == f"{radial_path}lengthscale":
            changes[each.name] = None
            if len(each.value) > 1:
                changes[f"{radial_path}ard"] = True
        elif not each.fixed and each.name.rpartition("__")[2] in (*_AMPLITUDES, "noise"):
            changes[each.name] = None
    return kernel.with_params(**changes)


def with_periods(kernel: Kernel, X: Any, rows: np.ndarray, targets: np.ndarray) -> Kernel:
    """Set each period left at None, on one feature, to the strongest in the periodogram of these rows."""
    for term in terms(kernel):
        leaf = term.kernel
        if isinstance(leaf, Periodic) and leaf.period is None and leaf.period_bounds is None:
            times = dense(X[rows][:, term.columns]).astype(np.float64)
            if times.shape[1] == 1 and len(np.unique(times)) > 8:
                kernel = kernel.with_params(**{f"{term.path}period": _strongest_period(times[:, 0], targets)})
    return kernel


def _strongest_period(times: np.ndarray, targets: np.ndarray) -> float:
    span, count = float(np.ptp(times)), len(np.unique(times))
    times = (times - times.min()) / span
    trend = np.vander(times, 3)
    waves = targets - trend @ np.linalg.lstsq(trend, targets)[0]
    cycles = np.arange(2, count / 2, 1 / _OVERSAMPLING)[:_MOST_FREQUENCIES]
    power = [
        (np.abs(np.exp(2j * np.pi * np.outer(cycles[part], times)) @ waves) ** 2).sum(axis=1)
        for part in spans(slice(0, len(cycles)), 256)
    ]
    return span / float(cycles[np.concatenate(power).argmax()])
