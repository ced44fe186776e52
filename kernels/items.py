"""Data sets of any kind, in a form that NumPy's indexing can split."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.labelled_graph import LabelledGraph
from beliefmesh.kernels.vectors import as_vectors, is_sparse


def count_items(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def as_items(X: Any, kind: str) -> Any:
    """A checked matrix for vectors; for strings, trees and graphs, a one-dimensional array of objects."""
    if kind in ("vectors", "precomputed") or (kind == "any" and holds_numbers(X)):
        return as_vectors(X)
    single = isinstance(X, str | bytes | Mapping | LabelledGraph) or hasattr(X, "adjacency")
    if single or is_sparse(X) or not isinstance(X, Iterable):
        wanted = "items" if kind == "any" else kind
        raise InputError(f"The data must be a list of {wanted}, not one {type(X).__name__}.")
    if getattr(X, "ndim", 1) == 2:
        table = np.asarray(X)
        if table.shape[1] != 1:
            raise InputError(f"The data must be one column of {kind}, but it has {table.shape[1]} columns.")
        X = table[:, 0]
    return np.fromiter(X, object)


def holds_numbers(X: Any) -> bool:
    """Whether X is meant as a matrix of numbers, going by its first row."""
    if is_sparse(X) or getattr(X, "ndim", 1) == 2:
        return True
    first = X[0] if isinstance(X, list | tuple) and X else None
    return isinstance(first, list | tuple | np.ndarray) and all(isinstance(cell, Number) for cell in first)
