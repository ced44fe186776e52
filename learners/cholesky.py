"""A Cholesky factorisation in place, for any size that fits in memory."""

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from beliefmesh.base.progress import Progress
from beliefmesh.kernels.tiles import spans

_ONE_CALL_UP_TO = 12_000  # on larger matrices, OpenBLAS's threaded dpotrf can crash the process
_PANEL = 1024


def cholesky_in_place(matrix: np.ndarray) -> bool:
    """Turn the lower triangle of a C-ordered float64 matrix into its factor; False if it is not definite.

    The upper triangle is left alone. To LAPACK, the result is the upper factor in `matrix.T`.
    """
    if len(matrix) <= _ONE_CALL_UP_TO:
        return not dpotrf(matrix.T, lower=False, clean=False, overwrite_a=True)[1]
    with Progress("Cholesky", len(matrix)) as bar:
        for panel in spans(slice(0, len(matrix)), _PANEL):
            known, below = matrix[panel, : panel.start], matrix[panel.stop :]
            corner = matrix[panel, panel] - np.tril(known @ known.T)
            if not cholesky_in_place(corner):
                return False
            matrix[panel, panel] = corner
            rest = below[:, : panel.start] @ known.T
            np.subtract(below[:, panel], rest, out=rest)
            below[:, panel] = dtrsm(1.0, corner.T, rest.T, trans_a=True, overwrite_b=True).T
            bar.update(panel.stop)
    return True
