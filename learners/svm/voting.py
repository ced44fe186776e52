"""From the decisions of class pairs to classes.

Pairs are in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive decision is for the first class.
"""

import math
from functools import lru_cache

import numpy as np


def count_classes(pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


@lru_cache(maxsize=8)
def pairs_of_classes(count: int) -> np.ndarray:
    """Row c lists the pairs that class c is in. It is the second class in the first c of them."""
    numbers = np.zeros((count, count), int)
    numbers[np.triu_indices(count, 1)] = np.arange(count * (count - 1) // 2)
    return (numbers + numbers.T)[~np.eye(count, dtype=bool)].reshape(count, count - 1)


def _tally(for_first: np.ndarray, for_second: np.ndarray) -> np.ndarray:
    """Each class's sum over its pairs, of what they give their first or their second class."""
    pairs = pairs_of_classes(count_classes(for_first.shape[1]))
    sums = [
        for_second.T[own[:c]].sum(axis=0) + for_first.T[own[c:]].sum(axis=0) for c, own in enumerate(pairs)
    ]
    return np.column_stack(sums)


def class_scores(decisions: np.ndarray) -> np.ndarray:
    """scikit-learn's one-against-rest scores: votes, plus less than a third of a vote for confidence."""
    confidence = _tally(decisions, -decisions)
    return _tally(decisions >= 0, decisions < 0) + confidence / (3 * (np.abs(confidence) + 1))


def winners(decisions: np.ndarray, break_ties: bool = False) -> np.ndarray:
    """The class with most votes. Among equals it is the first, or with `break_ties` the most confident."""
    if decisions.shape[1] == 1:
        return (decisions[:, 0] <= 0).astype(int)
    if break_ties:
        return class_scores(decisions).argmax(axis=1)
    return _tally(decisions > 0, decisions <= 0).argmax(axis=1)
