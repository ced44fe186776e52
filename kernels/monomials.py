"""The explicit features of the polynomial kernel."""

import math
from typing import Any

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.kernels.vectors import dense


def weighted_monomials(X: Any, degree: int, gamma: float, coef0: float) -> np.ndarray:
    """Expand (z · z') ** degree, for z = (sqrt(coef0), sqrt(gamma) x), by the multinomial theorem."""
    rows, width = X.shape[0], X.shape[1] + (coef0 > 0)
    count = math.comb(width + degree - 1, degree)
    require_memory(24 * rows * count, f"A map to {count:,} features", "Use the kernel itself instead.")
    z = math.sqrt(gamma) * dense(X).astype(np.float64)
    if coef0 > 0:
        z = np.column_stack([np.full(rows, math.sqrt(coef0)), z])
    # Each monomial is kept with its last factor and that factor's power, and grows by later factors.
    features, last, power = np.ones((rows, 1)), np.zeros(1, int), np.zeros(1, int)
    for order in range(1, degree + 1):
        parent, factor = np.nonzero(np.arange(width) >= last[:, None])
        last, power = factor, np.where(factor == last[parent], power[parent] + 1, 1)
        features = features[:, parent] * z[:, factor] * np.sqrt(order / power)
    return features
