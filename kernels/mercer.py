"""Mercer's condition, checked on data."""

from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.names import resolve_kernel


class MercerCheck(NamedTuple):
    """Whether a Gram matrix is symmetric and positive semi-definite, to within rounding. True if it is."""

    holds: bool
    smallest_eigenvalue: float
    largest_eigenvalue: float
    asymmetry: float  # the largest |k(x, y) - k(y, x)|

    def __bool__(self) -> bool:
        return self.holds


def check_mercer(kernel: Any, X: Any) -> MercerCheck:
    """Check a kernel, or a function of two items, on X. Data can refute the condition, but never prove it."""
    gram = Gram.of(resolve_kernel(kernel, vectorized=False), X)
    size, data = len(gram), gram.source.rows
    if not size:
        raise InputError("Mercer's condition cannot be checked on no data.")
    require_memory(24 * size**2, f"Checking {size:,} items", "Check a sample of them.")
    matrix = Gram(gram.kernel, data, data).dense()  # both triangles, since symmetry is in question
    asymmetry = float(np.abs(matrix - matrix.T).max())
    smallest, largest = map(float, np.linalg.eigvalsh((matrix + matrix.T) / 2)[[0, -1]])
    rounding = 10 * size * float(np.finfo(float).eps) * max(abs(smallest), abs(largest))
    return MercerCheck(smallest >= -rounding and asymmetry <= rounding, smallest, largest, asymmetry)
