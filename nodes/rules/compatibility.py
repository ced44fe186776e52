"""The factors of a network: edges that share one compatibility matrix, each to its own strength.

An edge of strength s has the table 1 - s + s M, where M is symmetric and its mean entry is 1. So it follows
M with probability s, and otherwise says nothing. No table is ever stored for an edge.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import like
from beliefmesh.base.native import inner
from beliefmesh.nodes.rules.binary import binary_rule
from beliefmesh.nodes.rules.rule import Rule

_UNIT = 2.0**50  # a rule's sizes are all that its factors share, so M travels there in fixed point


@dataclass(frozen=True, eq=False)
class Links:
    """`strengths` are from 0 to 1, and no entry of `matrix` is below a millionth of the largest."""

    ids: NDArray[np.int64]
    scopes: NDArray[np.int32]
    strengths: NDArray[np.floating]
    matrix: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: slice | NDArray[np.integer]) -> Self:
        return replace(self, ids=self.ids[rows], scopes=self.scopes[rows], strengths=self.strengths[rows])

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> Rule:
        assert not maximum, "networks are labelled by sum-product"
        matrix, classes = self.matrix, len(self.matrix)
        if classes == 2:
            rule = binary_rule(self._log_ratios(), maximum, dtype)
            assert rule is not None
            return rule
        same, other = matrix[0, :2]
        by_sameness = np.array_equal(matrix, np.where(np.eye(classes), same, other)) and same >= other
        entries = np.array([same - other, other]) if by_sameness else matrix.ravel()
        sizes = (classes, int(by_sameness), *np.round(entries * _UNIT).astype(np.int64).tolist())
        return Rule(_sum_product, sizes, self.strengths[:, None], scratch=classes)

    def _log_ratios(self) -> NDArray[np.float64]:
        entries = self.matrix.ravel()
        ratios = np.empty((len(self), 1 if entries[0] == entries[3] else 3))
        for start in range(0, len(self), 1 << 16):
            strengths = self.strengths[start : start + (1 << 16), None].astype(np.float64)
            table = 1 + strengths * (entries[1 : 1 + ratios.shape[1]] - 1)
            np.log(table / (1 + strengths * (entries[0] - 1)), out=ratios[start : start + len(table)])
        return ratios

    def constant_messages(self) -> NDArray[np.float64]:
        raise NotImplementedError("a link has two ends")


@dataclass(frozen=True, eq=False)
class Priors:
    """Unary factors, given as their messages."""

    ids: NDArray[np.int64]
    scopes: NDArray[np.int32]
    messages: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, rows: slice | NDArray[np.integer]) -> Self:
        return replace(self, ids=self.ids[rows], scopes=self.scopes[rows], messages=self.messages[rows])

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> Rule:
        raise NotImplementedError("a prior's message never changes")

    def constant_messages(self) -> NDArray[np.float64]:
        return self.messages


def _sum_product(arity: int, sizes: Any, parameters: Any, cavities: Any, messages: Any, scratch: Any) -> None:
    classes = sizes[0]
    _pass_along(sizes, parameters[0], cavities + classes, messages, scratch)
    _pass_along(sizes, parameters[0], cavities, messages + classes, scratch)


@inner()
def _pass_along(sizes: Any, strength: Any, cavity: Any, message: Any, weights: Any) -> None:
    classes, largest, total = sizes[0], cavity[0], like(cavity, 0.0)
    for state in range(1, classes):
        largest = max(cavity[state], largest)
    for state in range(classes):
        weights[state] = exp(cavity[state] - largest)
        total += weights[state]
    scale = strength / (total * _UNIT)
    for state in range(classes):
        if sizes[1]:  # only sameness matters, so the product with M takes linear time
            product = weights[state] * sizes[2] + total * sizes[3]
        else:
            product = like(cavity, 0.0)
            for other in range(classes):
                product += weights[other] * sizes[2 + state * classes + other]
        message[state] = log(1.0 - strength + scale * product)
