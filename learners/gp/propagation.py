"""Expectation propagation for two classes under the logistic link, with all sites updated at once.

Each label is replaced by a noisy observation of the latent function. A site's cavity is then the
leave-one-out prediction of that regression.
"""

import numpy as np

from beliefmesh.base.progress import Progress
from beliefmesh.learners import dense
from beliefmesh.learners.gp.cholesky import CholeskySolver
from beliefmesh.learners.gp.laplace import LaplaceEvidence
from beliefmesh.learners.gp.logistic import expected_logistic
from beliefmesh.learners.gp.posterior import ExactPosterior

_TOLERANCE = 1e-3  # on the mismatch of each marginal's moments, in its standard deviations
_LEAST_PRECISION = 1e-8  # of a site, over the prior's; a cavity is a difference of two numbers this large


def propagate(mode: LaplaceEvidence, max_iter: int) -> tuple[ExactPosterior, int, bool]:
    """Start from the sites of Laplace's approximation. Returns the posterior, the sweeps, and convergence."""
    start = mode.posterior()
    least = _LEAST_PRECISION / (float(mode.kernel_matrix.diagonal().max()) or 1.0)
    precisions = np.maximum(1 / start.system.noise, least)
    shifts, step, before = start.weights[:, 0] + precisions * mode.latent, 0.9, np.inf
    with Progress("Expectation propagation") as bar:
        for sweep in range(1, max_iter + 1):  # noqa: B007
            solver = CholeskySolver(mode.factorise(start.system.kernel, 1 / precisions), mode.factor)
            weights = dense.solve(solver.factor, (shifts / precisions)[:, None])
            spread = 1 / solver.inverse_diagonal()
            variance = np.maximum(spread - solver.system.added, 0)
            mean = shifts / precisions - weights[:, 0] * spread
            new_precisions, new_shifts = _matching_sites(mean, variance, mode.signs)
            by_precision, by_shift = np.maximum(new_precisions, least) - precisions, new_shifts - shifts
            shrink = 1 / (1 + variance * precisions)  # from the cavity to the marginal
            centre, width = (mean + variance * shifts) * shrink, np.sqrt(variance * shrink)
            mismatch = max(
                abs(by_precision * width**2).max(), abs((by_shift - by_precision * centre) * width).max()
            )
            bar.advance(note=f"mismatch {mismatch:.1e}")
            if mismatch <= _TOLERANCE:
                break
            step, before = float(np.clip(step * (0.7 if mismatch > before else 1.15), 0.2, 1)), mismatch
            precisions, shifts = precisions + step * by_precision, shifts + step * by_shift
    posterior = ExactPosterior(solver.system, weights, start.log_likelihood, solver.name, solver)
    return posterior, sweep, bool(mismatch <= _TOLERANCE)


def _matching_sites(
    mean: np.ndarray, variance: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The precision, and precision times mean, that give each cavity the moments which its label gives it."""
    # Far on the wrong side, the likelihood is exp(f) times its mirror image, whose average is accurate.
    margin = signs * mean
    wrong = margin < -variance / 2
    chance, first, second = expected_logistic(
        np.where(wrong, -margin - variance, margin), variance, slopes=True
    )
    chance = np.maximum(chance, np.finfo(float).tiny)
    slope = first / chance
    curvature = np.clip(slope**2 - second / chance, 0, 1 / (variance + 4))
    slope = signs * np.where(wrong, 1 - slope, slope)
    left = 1 - curvature * variance
    return curvature / left, (slope + mean * curvature) / left
