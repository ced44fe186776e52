"""Choosing the variables that each round of the solver works on."""

import math
from functools import cached_property

import numpy as np

from beliefmesh.learners.svm.smo import Dual, Slopes

WHOLE_UP_TO = 2048  # variables that are best solved as one block

_SMALLEST, _USUAL, _LARGE = 512, 1536, 4096
_USUAL_SHARE = (
    1 / 48
)  # of the variables, between those two sizes; so that a block costs little beside its rows
_PATIENCE = 4  # passes over the free variables before the sets grow
_WORST_SHARE = 0.35


class WorkingSets:
    """Sets of violators, with some free variables of the set before to prevent zigzags.

    The worst violators tend to be neighbours, and a few steps settle them all, so most of a set is drawn at
    random from the other violators. A set's block has at most `most_values`. Sets grow when rounds drag on.
    """

    def __init__(self, count: int, most_values: float) -> None:
        self._count, self._largest = count, max(_SMALLEST, math.isqrt(int(most_values)))
        usual = min(max(_USUAL, int(count * _USUAL_SHARE)), _LARGE)
        self.size = min(count if count <= WHOLE_UP_TO else usual, self._largest)
        self._recent, self._passes = np.empty(0, np.int64), 0.0

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def choose(self, dual: Dual, slopes: Slopes) -> np.ndarray:
        """The next set, in rising order. It always holds the pair with the largest violation."""
        if self.size < self._count:
            self._grow(int(np.count_nonzero(free := dual.free())))
        if self.size >= self._count:
            return np.arange(self._count)
        kept = self._recent[free[self._recent]][: self.size // 2]
        bias = slopes.gain[free].mean() if free.any() else (slopes.best_gain + slopes.least_cost) / 2
        rising, falling = bias - slopes.gain, slopes.cost - bias
        rising[kept] = falling[kept] = math.inf
        room = self.size - len(kept)
        raised = self._pick(rising, room // 2, bias - slopes.least_cost)
        falling[raised] = math.inf
        lowered = self._pick(falling, room - len(raised), slopes.best_gain - bias)
        self._recent = np.concatenate([self._random.permutation(np.append(raised, lowered)), kept])
        return np.sort(self._recent)

    def _pick(self, margins: np.ndarray, count: int, limit: float) -> np.ndarray:
        """Up to `count` violators, whose margins are negative, filled up with the nearest below `limit`."""
        violators = np.flatnonzero(margins < 0)
        if len(violators) <= count:
            near = np.flatnonzero(margins < limit)
            return near if len(near) <= count else near[np.argpartition(margins[near], count)[:count]]
        worst = math.ceil(_WORST_SHARE * count)
        ranked = violators[np.argpartition(margins[violators], worst)]
        drawn = self._random.choice(ranked[worst:], count - worst, replace=False, shuffle=False)
        return np.append(ranked[:worst], drawn)

    def _grow(self, free: int) -> None:
        if free > self.size // 2:
            self._passes += self.size / max(free, self.size)
        if self._passes > _PATIENCE:
            self.size, self._passes = min(2 * self.size, self._largest), 0.0
        if self._count <= min(self._largest, 3 * free, 3 * self.size):  # little would be left out anyway
            self.size = self._count
