"""Pairwise models of binary variables: Ising models and Boltzmann machines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from beliefmesh.base.errors import InputError
from beliefmesh.models.matrices import as_sparse, one_for_each
from beliefmesh.nodes.graph import FactorGraph

_ROUNDING = 1e-10  # relative; an asymmetry below this is no mistake


def ising(
    couplings: Any, fields: ArrayLike = 0.0, *, edges: ArrayLike | None = None, temperature: float = 1.0
) -> FactorGraph:
    """P(s) ∝ exp((Σ J_ij s_i s_j + Σ h_i s_i) / T), with each pair counted once. State 0 is the spin -1.

    Args:
        couplings: J, as a symmetric or triangular matrix, dense or sparse. With `edges`, one number, or one
            for each edge.
        fields: h, as one number or one for each spin.
        edges: The coupled pairs, (m, 2), such as `grid_edges((32, 32))`.
        temperature: T.
    """
    if edges is None:
        count, pairs, strengths = _pairs_of(couplings, "The matrix of couplings")
    else:
        pairs = np.asarray(edges) if np.size(edges) else np.empty((0, 2), int)
        if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
            raise InputError(f"edges must be (m, 2) integer ids, not {pairs.dtype} of shape {pairs.shape}.")
        count = np.size(fields) if np.ndim(fields) else int(pairs.max(initial=-1)) + 1
        strengths = _as_column(couplings, len(pairs), "The couplings")
    graph = FactorGraph()
    spins = graph.add_variables(count)
    graph.add_factors(
        spins[:, None], _as_column(fields, count, "The fields") * [1, -1], temperature=temperature
    )
    graph.add_factors(pairs, strengths[:, :, None] * [[-1, 1], [1, -1]], temperature=temperature)
    return graph


def boltzmann_machine(weights: Any, biases: ArrayLike = 0.0) -> FactorGraph:
    """P(x) ∝ exp(Σ W_ij x_i x_j + Σ b_i x_i) for x in {0, 1}, with each pair counted once.

    `weights` is a symmetric or triangular matrix, dense or sparse, and `biases` one number or one for each.
    """
    count, pairs, strengths = _pairs_of(weights, "The matrix of weights")
    return _machine(one_for_each(biases, count, "The biases"), pairs, strengths)


def restricted_boltzmann_machine(
    weights: Any, visible_biases: ArrayLike = 0.0, hidden_biases: ArrayLike = 0.0
) -> FactorGraph:
    """P(v, h) ∝ exp(v·W h + a·v + b·h). `weights` is (visible, hidden), and the visible units come first."""
    entries = as_sparse(weights, "The matrix of weights").tocoo()
    visible, hidden = entries.shape
    biases = [
        one_for_each(visible_biases, visible, "The visible biases"),
        one_for_each(hidden_biases, hidden, "The hidden biases"),
    ]
    return _machine(np.concatenate(biases), *_by_diagonal(entries.row, entries.col + visible, entries.data))


def _machine(biases: NDArray[np.float64], pairs: NDArray[np.integer], weights: Any) -> FactorGraph:
    graph = FactorGraph()
    graph.add_factors(graph.add_variables(len(biases))[:, None], biases[:, None] * [0, 1], log=True)
    tables = np.zeros((len(pairs), 2, 2))
    tables[:, 1, 1:] = weights
    graph.add_factors(pairs, tables, log=True)
    return graph


def _as_column(values: ArrayLike, count: int, what: str) -> NDArray[np.float64]:
    """A row for each item, or a single row if one number was given, so that they share a table."""
    return one_for_each(values, count if np.ndim(values) else 1, what)[:, None]


def _pairs_of(matrix: Any, what: str) -> tuple[int, NDArray[np.integer], NDArray[np.float64]]:
    """The size of a square matrix, its pairs, and their entries as a column."""
    rows = as_sparse(matrix, what)
    if rows.shape[0] != rows.shape[1]:
        raise InputError(f"{what} must be square, not of shape {rows.shape}.")
    if (diagonal := np.flatnonzero(rows.diagonal())).size:
        raise InputError(
            f"{what} must have a zero diagonal, but entry [{diagonal[0]}, {diagonal[0]}] is not."
        )
    upper, lower = sparse.triu(rows), sparse.tril(rows).T
    gaps = abs(upper - lower).tocoo()
    if upper.nnz and lower.nnz and gaps.nnz and gaps.data.max() > _ROUNDING * abs(rows.data).max():
        i, j = gaps.row[gaps.data.argmax()], gaps.col[gaps.data.argmax()]
        raise InputError(
            f"{what} must be symmetric or triangular, but entry [{i}, {j}] is {rows[i, j]:g} "
            f"and entry [{j}, {i}] is {rows[j, i]:g}."
        )
    entries = upper if upper.nnz else lower
    return rows.shape[0], *_by_diagonal(entries.row, entries.col, entries.data)


def _by_diagonal(
    rows: NDArray[np.integer], columns: NDArray[np.integer], values: NDArray[np.float64]
) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
    """Neighbours on a diagonal have no variable in common, so their messages add up without waiting."""
    order = (columns - rows).argsort(kind="stable")
    return np.column_stack([rows[order], columns[order]]), values[order, None]
