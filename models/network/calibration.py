"""Turning what neighbours say into probabilities that mean what they claim.

Weak couplings rank classes well, but leave every belief near uniform. BP never hands a node's own message
straight back, so what reaches a known node is nearly a held-out prediction of its class. A logistic
regression on those, with one slope and an intercept for each class, gives the scale.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_FEWEST_PER_CLASS = 10  # on average
_LEAST_CERTAINTY = 4.0  # standard errors by which the slope must exceed 0
_KNEE = 0.05  # of the mean spread of the evidence
_SLOPE_PENALTY, _INTERCEPT_PENALTY = 0.02, 50.0  # intercepts from few labels are mostly noise
_MOST_STEPS, _SMALLEST_STEP = 50, 1e-9


class Calibration(NamedTuple):
    slope: float
    intercepts: NDArray[np.float64]
    knee: float

    def scores(self, evidence: Matrix) -> Matrix:
        """Log weights, from the log weights that each node's neighbours give its classes."""
        return self.slope * _compressed(evidence, self.knee) + self.intercepts


def softmax(scores: Matrix) -> Matrix:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _compressed(evidence: Matrix, knee: float) -> Matrix:
    """Each row's length becomes its square root, since evidence fades with distance faster than its truth.

    Below the `knee` it is scaled linearly, or BP's last digits would be magnified without bound.
    """
    centred = evidence - evidence.mean(axis=1, keepdims=True)
    return centred / np.sqrt(np.linalg.norm(centred, axis=1, keepdims=True) + knee)


def calibrate(evidence: Matrix, truth: NDArray[np.integer]) -> Calibration | None:
    """The fit by Newton's method, or None if the known nodes are too few or say too little of each other."""
    count, classes = evidence.shape
    if count < _FEWEST_PER_CLASS * classes or not (spreads := np.ptp(evidence, axis=1)).any():
        return None
    knee = _KNEE * float(spreads.mean())
    features = _compressed(evidence, knee)
    penalties = np.append(_SLOPE_PENALTY, np.full(classes, _INTERCEPT_PENALTY))
    rows = np.arange(count)

    def loss_at(point: NDArray[np.float64]) -> tuple[float, Matrix]:
        chances = softmax(point[0] * features + point[1:])
        return penalties @ point**2 / 2 - np.log(chances[rows, truth] + 1e-300).sum(), chances

    point = np.zeros(1 + classes)
    loss, chances = loss_at(point)
    for _ in range(_MOST_STEPS):
        errors, curvature = chances.copy(), _curvature(features, chances) + np.diag(penalties)
        errors[rows, truth] -= 1
        gradient = np.append((errors * features).sum(), errors.sum(axis=0)) + penalties * point
        step = np.linalg.solve(curvature, gradient)
        # Close to the optimum, rounding hides any fall in the loss.
        while (trial := loss_at(point - step))[0] > loss * (1 + 1e-12):
            step /= 2
        point, (loss, chances) = point - step, trial
        if np.abs(step).max() < _SMALLEST_STEP:
            break
    nearly_perfect = loss < count / 10  # then the slope has no finite best value, and so a wide error
    if not nearly_perfect and point[0] < _LEAST_CERTAINTY * np.sqrt(np.linalg.inv(curvature)[0, 0]):
        return None
    return Calibration(float(point[0]), point[1:], knee) if point[0] > 0 else None


def _curvature(features: Matrix, chances: Matrix) -> Matrix:
    deviations = features - (chances * features).sum(axis=1, keepdims=True)
    mixed = (chances * deviations).sum(axis=0)
    among_classes = np.diag(chances.sum(axis=0)) - chances.T @ chances
    return np.block([[(chances * deviations**2).sum(), mixed], [mixed[:, None], among_classes]])
