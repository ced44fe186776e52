"""Turning a user's precision matrix, or linear-Gaussian factors, into checked groups of factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.nodes.gaussian_arrays import ASYMMETRY, Floats, covariance, finite, vector
from beliefmesh.nodes.graph import MOST_VARIABLES
from beliefmesh.nodes.rules.gaussian import MatrixEntries


def matrix_entries(precision: Any, potential: Any, first_index: int = 0) -> tuple[MatrixEntries, ...]:
    """The diagonal with the potential, and the upper triangle. Errors count from `first_index`."""
    matrix = _square_matrix(precision)
    size, diagonal = matrix.shape[0], matrix.diagonal()

    def entry(i: int, j: int) -> str:
        return f"entry ({i + first_index}, {j + first_index}) is {matrix[i, j]:.10g}"

    if not np.isfinite(matrix.data).all():
        rows, columns = matrix.tocoo().coords
        worst = np.isfinite(matrix.data).argmin()
        raise InputError(f"The precision matrix must be finite, but {entry(rows[worst], columns[worst])}.")
    if diagonal.min() <= 0:
        raise InputError(f"The precision matrix is not positive definite: {entry(*[diagonal.argmin()] * 2)}.")
    scales, mirrored = diagonal**-0.5, matrix.T.tocsr()
    gaps = (matrix - mirrored).tocoo()
    if gaps.nnz:
        sizes = abs(gaps.data) * scales[gaps.row] * scales[gaps.col]
        if sizes.max() > ASYMMETRY:
            i, j = gaps.row[sizes.argmax()], gaps.col[sizes.argmax()]
            raise InputError(f"The precision matrix is not symmetric: {entry(i, j)}, but {entry(j, i)}.")
        matrix = (matrix + mirrored) / 2

    every = matrix.tocoo(copy=False)
    upper = np.flatnonzero((every.row < every.col) & (every.data != 0))
    pairs, couplings = np.column_stack([every.row[upper], every.col[upper]]), every.data[upper]
    too_strong = abs(couplings) * scales[pairs[:, 0]] * scales[pairs[:, 1]] >= 1
    if too_strong.any():
        raise InputError(
            f"The precision matrix is not positive definite: {entry(*pairs[too_strong.argmax()])}, "
            "which outweighs the two diagonal entries."
        )
    given = potential.toarray() if hasattr(potential, "toarray") else 0.0 if potential is None else potential
    potentials = finite(given, "The potential")
    potentials = vector(potentials.ravel() if 1 in potentials.shape else potentials, size, "The potential")
    ids = np.arange(size)
    return (
        MatrixEntries(ids, ids[:, None].astype(np.int32), np.column_stack([diagonal, potentials])),
        MatrixEntries(np.arange(len(pairs)), pairs.astype(np.int32, copy=False), couplings[:, None]),
    )


def _square_matrix(precision: Any) -> Any:
    from scipy import sparse

    given = precision if sparse.issparse(precision) else finite(precision, "The precision matrix")
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.shape[0]:
        raise InputError(f"The precision matrix must be square, not of shape {given.shape}.")
    if given.dtype.kind not in "biuf":
        raise InputError(f"The precision matrix must hold real numbers, not values of type {given.dtype}.")
    if given.shape[0] > MOST_VARIABLES:
        raise TooLargeError(f"A graph holds at most {MOST_VARIABLES:,} variables, not {given.shape[0]:,}.")
    require_memory(64 * (given.shape[0] + getattr(given, "nnz", 0)), "The precision matrix")
    matrix = sparse.csr_array(given, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def whitened_rows(
    count: int, sizes: Sequence[int], matrices: Sequence[ArrayLike], values: ArrayLike, covariances: ArrayLike
) -> Floats:
    """(count, rows, Σ sizes + 1): each factor's [A b], in units of its noise."""
    if not hasattr(matrices, "__len__") or len(matrices) != len(sizes):
        raise InputError(f"A factor over {len(sizes)} variable(s) needs a list of as many matrices.")
    blocks = [_coefficients(matrix, count, size) for matrix, size in zip(matrices, sizes, strict=True)]
    rows = blocks[0].shape[1]
    if any(block.shape[1] != rows for block in blocks):
        raise InputError(
            f"A factor's matrices must have equally many rows, not {[b.shape[1] for b in blocks]}."
        )
    targets = finite(values, "The value")
    if rows == 1 and targets.shape == (count,):
        targets = targets[:, None]
    if targets.shape not in ((), (rows,), (count, rows)):
        raise InputError(f"The value must have shape {(rows,)} or {(count, rows)}, not {targets.shape}.")
    require_memory(32 * count * rows * (sum(sizes) + 1), f"Adding {count:,} factors")
    columns = [
        np.broadcast_to(block, (count, rows, block.shape[-1])) for block in (*blocks, targets[..., None])
    ]
    return _whiteners(covariances, count, rows) @ np.concatenate(columns, axis=2)


def _coefficients(matrix: ArrayLike, count: int, size: int) -> Floats:
    """(count or 1, rows, size). A number multiplies the whole variable."""
    array = finite(matrix, "A factor's matrix")
    if array.ndim == 0 or (size == 1 and array.shape == (count,)):
        return array.reshape(-1, 1, 1) * np.eye(size)
    if array.shape[-1] != size or array.shape[:-2] not in ((), (count,)) or not array.size:
        raise InputError(
            f"For a variable of size {size}, a factor's matrix is a number or has shape (rows, {size}) or "
            f"({count}, rows, {size}), not {array.shape}."
        )
    return array.reshape((1,) * (3 - array.ndim) + array.shape)


def _whiteners(covariances: ArrayLike, count: int, rows: int) -> Floats:
    array = finite(covariances, "The covariance")
    if rows == 1 and array.shape in ((count,), (count, 1, 1)):
        covariance(array.min(), 1, f"The covariance of factor {array.argmin()} of these")
        return array.reshape(count, 1, 1) ** -0.5
    if array.shape == (count, rows, rows):
        array = np.array(
            [covariance(c, rows, f"The covariance of factor {i} of these") for i, c in enumerate(array)]
        )
    else:
        array = covariance(array, rows, "The covariance")
    return np.asarray(np.linalg.inv(np.linalg.cholesky(array)))
