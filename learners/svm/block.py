"""Optimising one working set, whose square block of the kernel matrix is in memory."""

import numpy as np

from beliefmesh.learners.svm.newton import minimise_free
from beliefmesh.learners.svm.smo import Dual, add_rows, optimise_pairs, slopes_of

_MOST_BURSTS = 24  # before the caller looks at the whole problem again
_STEPS_PER_VARIABLE = 3  # in one burst
_ALWAYS_FITS = 8 << 20  # the smallest working set, with all its variables free
_RESOLUTION = 1e-5  # share of its first violation that a burst can still see in float32

# Costs in visits of one variable by one pair step, which keep the time in the two methods about equal.
_NEWTON_SET_UP, _FACTORING, _NEWTON_STEP = 3e5, 0.06, 1.5


def solve_block(block: np.ndarray, dual: Dual, tol: float, most_steps: int, memory: float) -> int:
    """Bring `dual` towards a violation of `tol`, for a bounded time. Returns the number of steps.

    Newton steps are taken only if their four square matrices fit in `memory` bytes.
    """
    size, steps, credit = len(block), 0, 0.0
    for _ in range(_MOST_BURSTS):
        slopes = slopes_of(dual)
        if slopes.violation <= tol or steps >= most_steps:
            break
        before = dual.beta.copy()
        free = np.flatnonzero(dual.free()) if credit > 0 else before[:0]
        price = _NEWTON_SET_UP + _FACTORING * len(free) ** 3
        if credit >= price and len(free) > 2 and 32 * len(free) ** 2 <= max(memory, _ALWAYS_FITS):
            credit -= price + _NEWTON_STEP * len(free) ** 2 * minimise_free(block, dual, free)
            credit, steps = min(credit, 0), steps + 1
        else:
            centre = (slopes.best_gain + slopes.least_cost) / 2
            burst = min(_STEPS_PER_VARIABLE * size + 1000, most_steps - steps)
            taken = optimise_pairs(block, dual, centre, max(tol, _RESOLUTION * slopes.violation), burst)
            credit, steps = credit + taken * (size + 300), steps + taken
        moved = np.flatnonzero(dual.beta != before)
        add_rows(block, moved, (before - dual.beta)[moved], 0, dual.residual)
    return steps
