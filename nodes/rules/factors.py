"""What a frozen graph needs from a group of factors over discrete variables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.rules.rule import Factors

if TYPE_CHECKING:
    from beliefmesh.nodes.frozen import FactorGroup


class DiscreteFactors(Factors, Protocol):
    """Tables (`FactorGroup`), or factors that have a formula in place of a table (`StructuredFactors`).

    Cavities are one (m, states) array of log weights for each place in the scope.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of states at each place in the scope."""

    @property
    def entries_per_factor(self) -> int:
        """About how many numbers `log_partitions` holds for each factor."""

    def as_table(self) -> "FactorGroup":
        """The same factors as tables. Raises `TooLargeError` if they would not fit in memory."""

    def log_tables(self) -> NDArray[np.float64]:
        """The logarithms of `as_table`: (m, *shape), or (1, *shape) if all are the same."""

    def log_scores(self, assignment: NDArray[np.integer]) -> NDArray[np.float64]:
        """Each factor's log-potential, given a state for every variable of the graph."""

    def log_range(self) -> float:
        """How far apart the logarithms in a message can lie, zeros aside."""

    def log_partitions(self, cavities: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """For each factor, the log of the sum of its entries, each weighted by the cavities."""

    def maximises_exactly(self) -> bool:
        """False if the max-product rule is only an approximation."""
