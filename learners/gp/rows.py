"""Training rows as people have them: with copies, and in several batches."""

from typing import Any

import numpy as np
from scipy import sparse

_HARMLESS_COPIES = 0.05  # share of the rows
_COPIES_PER_REPEAT = 4


def joined(first: Any, second: Any) -> Any:
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)])
    return np.concatenate([first, second])


def without_copies(X: Any, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows to learn noise from: without exact copies, if those far outnumber true repeats of an input.

    Each copy says that there is no noise, and enough of them make the likelihood peak at a useless model.
    """
    harmless = _HARMLESS_COPIES * len(rows)
    if len(rows) - len(np.unique(targets[rows, 0])) <= harmless:
        return rows
    inputs = _keys(X[rows])
    first_for_key: dict[Any, int] = {}
    for row, key in zip(rows, zip(inputs, _keys(targets[rows]), strict=True), strict=True):
        first_for_key.setdefault(key, row)
    copies, repeats = len(rows) - len(first_for_key), len(first_for_key) - len(set(inputs))
    return (
        np.array([*first_for_key.values()]) if copies > max(harmless, _COPIES_PER_REPEAT * repeats) else rows
    )


def _keys(items: Any) -> list[Any]:
    if sparse.issparse(items):
        cuts = items.indptr[1:-1]
        return list(
            zip(*(map(bytes, np.split(part, cuts)) for part in (items.indices, items.data)), strict=True)
        )
    if items.ndim == 2:
        return [row.tobytes() for row in items]
    return [item if isinstance(item, str) else id(item) for item in items]
