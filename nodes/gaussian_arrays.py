"""Checked vectors, matrices and covariances, for Gaussian models."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.tables import as_numbers

Floats = NDArray[np.float64]

ASYMMETRY = 1e-8  # between mirrored entries of a matrix scaled to a unit diagonal
_ROUNDING = 1e-15
_WORST_CONDITION = 1e-12


def finite(values: ArrayLike, what: str) -> Floats:
    """A float64 copy that holds no NaN and no infinity."""
    array = as_numbers(values, what)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise InputError(f"{what} must be finite, but entry {place} is {np.atleast_1d(array)[*place]}.")
    return array


def vector(values: ArrayLike, size: int, what: str) -> Floats:
    """`size` numbers, given in full or as one that all share."""
    array = finite(values, what)
    if array.shape not in ((), (size,)):
        raise InputError(f"{what} must have shape {(size,)}, not {array.shape}.")
    return np.full(size, array)


def covariance(values: ArrayLike, size: int, what: str, singular: bool = False) -> Floats:
    """A positive definite matrix, from itself, its diagonal or one variance. It may be `singular`."""
    array = finite(values, what)
    if array.shape not in ((), (size,), (size, size)):
        raise InputError(
            f"{what} must be a variance, {size} of them or a matrix of shape {(size, size)}, "
            f"not of shape {array.shape}."
        )
    matrix = array if array.ndim == 2 else np.diag(np.full(size, array))
    wanted = "positive semidefinite" if singular else "positive definite"
    variances = matrix.diagonal()
    if variances.min() < 0 or (variances.min() == 0 and not singular):
        index = int(variances.argmin())
        raise InputError(f"{what} is not {wanted}: variance {index} is {variances[index]:g}.")
    scaled, _ = unit_diagonal(matrix)
    gaps = np.abs(scaled - scaled.T)
    if gaps.max() > ASYMMETRY:
        i, j = (int(index) for index in np.unravel_index(gaps.argmax(), gaps.shape))
        raise InputError(
            f"{what} is not symmetric: entry [{i}, {j}] is {matrix[i, j]:.10g}, "
            f"and [{j}, {i}] is {matrix[j, i]:.10g}."
        )
    lowest = np.linalg.eigvalsh(scaled)[0]
    if lowest < (-ASYMMETRY if singular else size * _ROUNDING):
        fault = "it is singular" if lowest > -ASYMMETRY else "it has a negative eigenvalue"
        raise InputError(f"{what} is not {wanted}: {fault}.")
    return (matrix + matrix.T) / 2


def unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    """A covariance with its variables' units taken out, and those units. A zero variance stays zero."""
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    return matrix / scales / scales[:, None], scales


def upper_root(matrix: Floats) -> Floats:
    """An upper triangle U with no negative diagonal entry, where UᵀU is this semidefinite matrix."""
    try:
        return np.asarray(np.linalg.cholesky(matrix, upper=True))
    except np.linalg.LinAlgError:
        scaled, scales = unit_diagonal(matrix)
        values, vectors = np.linalg.eigh(scaled)
        kept = np.where(values > len(values) * _ROUNDING, values, 0.0)
        root = np.linalg.qr((vectors * np.sqrt(kept)).T, mode="r") * scales * (matrix.diagonal() > 0)
        return root * np.where(root.diagonal() < 0, -1.0, 1.0)[:, None]


def at_least(matrix: Floats, variances: Floats) -> Floats:
    """An estimated covariance, raised where it falls below these variances or is singular to rounding."""
    scales = np.sqrt(np.maximum(variances, _WORST_CONDITION * matrix.diagonal()))
    units = np.outer(*[np.where(scales > 0, scales, 1.0)] * 2)
    symmetric = (matrix + matrix.T) / 2
    values, vectors = np.linalg.eigh(symmetric / units)
    return symmetric + (vectors * np.maximum(1 - values, 0)) @ vectors.T * np.outer(scales, scales)


def read_only(array: Floats) -> Floats:
    """A view that cannot be written, so that a checked parameter stays as it was checked."""
    view = array.view()
    view.flags.writeable = False
    return view
