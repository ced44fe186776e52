"""Kernels that sum decay ** size over the parts that two items share, computed pair by pair."""

import numpy as np

from beliefmesh.kernels.base import Kernel, Prepared, weighted_sum
from beliefmesh.kernels.combinators import Normalized


class Decaying(Kernel):
    """Subclasses have the fields `decay` and `normalize`, and implement `_sums`."""

    learnable = ("decay",)

    @property
    def costly(self) -> bool:
        return True

    def _check(self) -> None:
        self._check_number("decay")
        if self._value("decay") > 1:
            raise self._refuse("decay", "at most 1")

    def _sums(self, a: Prepared, b: Prepared | None, slope: bool) -> np.ndarray:
        """The block, or its derivative by log(decay). Without `b`, one column: each item with itself."""
        raise NotImplementedError

    def _normalized(self) -> Kernel:
        return Normalized(self.with_params(normalize=False))

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        if self._value("normalize"):
            self._normalized()._fill(a, b, out)
        else:
            out[:] = self._sums(a, b, slope=False)

    def diagonal(self, data: Prepared) -> np.ndarray:
        values = self._sums(data, None, slope=False)[:, 0]
        return np.sign(values) if self._value("normalize") else values

    def _contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> tuple[float, np.ndarray]:
        if self._value("normalize"):
            return self._normalized()._contract(a, b, weights)
        total, by_decay = (weighted_sum(weights, self._sums(a, b, slope)) for slope in (False, True))
        return total, np.array([by_decay])

    def _diagonal_gradient(self, data: Prepared, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1) if self._value("normalize") else weights @ self._sums(data, None, slope=True)
