"""Arithmetic on arrays of logarithms, in which -inf stands for zero."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def log_of(weights: ArrayLike) -> NDArray[np.float64]:
    with np.errstate(divide="ignore"):
        return np.log(weights, dtype=np.float64)


def log_sum(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log of the sum of each row's weights."""
    largest = np.nan_to_num(logs.max(axis=1, initial=-np.inf), neginf=0.0)
    return largest + log_of(np.exp(logs - largest[:, None]).sum(axis=1))
