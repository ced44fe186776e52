"""Newton's method on a regression's likelihood, with the average information in place of the Hessian.

That matrix costs one product with the kernel for each hyperparameter, which is little beside a
factorisation, and it brings the number of factorisations down from dozens to about ten.
"""

import numpy as np

from beliefmesh.base.progress import Progress
from beliefmesh.kernels.base import Kernel
from beliefmesh.learners.gp.likelihood import GaussianEvidence
from beliefmesh.learners.gp.system import NotPositiveDefiniteError

_MOST_STEPS = 30
_FAR = 10.0  # while steps gain this much, the information is worked out afresh
_FIRST_RADIUS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 1.0, 2.0, 0.03
_LEAST_PROMISE = 5e-5  # in log likelihood


def score(
    evidence: GaussianEvidence, kernel: Kernel, theta: np.ndarray, bounds: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, float | None]:
    """Climb within a trust region. Returns where it stopped, and the likelihood there if that is the top."""
    radius, value = _FIRST_RADIUS, _value(evidence, kernel.with_theta(theta))
    gain, slope, step = np.inf, np.zeros(len(theta)), np.zeros(len(theta))
    with Progress("Learning the kernel") as bar:
        for _ in range(_MOST_STEPS if np.isfinite(value) else 0):
            here = kernel.with_theta(theta)
            if far := gain > _FAR:
                information = evidence.information(here, units)
            before, slope = slope, evidence.gradient(here) * units
            if not far:
                information = _corrected(information, step, before - slope)
            if not (np.isfinite(information).all() and np.isfinite(slope).all()):
                break
            room = (bounds - theta[:, None]) / units[:, None]
            while True:
                step = _trusted_step(information, slope, room, radius)
                promise = step @ slope - step @ information @ step / 2
                if 0 <= promise < _LEAST_PROMISE and radius >= _FIRST_RADIUS / 4:
                    return theta, value
                reached = _value(evidence, kernel.with_theta(theta + step * units))
                if reached > value:
                    break
                if (radius := np.abs(step).max() / 4) < _SMALLEST_RADIUS:
                    return theta, None
            radius = min(2 * radius, _LARGEST_RADIUS) if reached - value > promise / 2 else radius
            theta, value, gain = theta + step * units, reached, reached - value
            bar.advance(note=f"log likelihood {value:.3f}")
    return theta, None


def _value(evidence: GaussianEvidence, kernel: Kernel) -> float:
    try:
        return evidence.value(kernel)
    except NotPositiveDefiniteError:
        return -np.inf


def _corrected(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update. Near the top it learns what the information misses of the Hessian."""
    expected = curvature @ step
    if min(step @ change, step @ expected) <= 0:
        return curvature
    return (
        curvature
        + np.outer(change, change) / (step @ change)
        - np.outer(expected, expected) / (step @ expected)
    )


def _trusted_step(information: np.ndarray, slope: np.ndarray, room: np.ndarray, radius: float) -> np.ndarray:
    """Newton's step in the entries that no bound holds back, damped until none of them passes `radius`."""
    free = np.where(slope > 0, room[:, 1], -room[:, 0]) > 1e-9
    values, vectors = np.linalg.eigh(information[np.ix_(free, free)])
    step, damping, along = np.zeros(len(slope)), 1e-8, vectors.T @ slope[free]
    while True:
        step[free] = vectors @ (along / (np.maximum(values, 0) + damping))
        if np.abs(step).max() <= radius:
            return np.clip(step, *room.T)
        damping *= 1.5
