"""Choosing the shard that owns each variable."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

PARTITIONERS = ("auto", "contiguous")


def partition(
    work: NDArray[np.float64], scopes: Sequence[NDArray[np.int32]], parts: int, partitioner: str
) -> NDArray[np.int32]:
    """An owner for each variable, so that all parts get about the same `work`."""
    before = work.cumsum() - work / 2
    return np.minimum(before * (parts / max(work.sum(), 1)), parts - 1).astype(np.int32)
