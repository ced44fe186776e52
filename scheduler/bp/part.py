"""The piece of a graph that one shard holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.rules.rule import Factors
from beliefmesh.nodes.variables import offsets_of


class Border(NamedTuple):
    """The variables that a shard has in common with one peer, by local id, in an order that both use."""

    borrowed: NDArray[np.integer]  # the peer owns these
    lent: NDArray[np.integer]  # this shard owns these


@dataclass(frozen=True, eq=False)
class Part:
    """Variables with local ids from 0, and the factors over them. A whole graph is a part with no borders.

    `widths` is the length of each variable's messages. A group has the same key, and its factors the same
    ids, however the graph is split, so that saved messages fit any number of shards.
    """

    widths: NDArray[np.int32]
    groups: Mapping[int, Factors]
    borders: Mapping[int, Border] = field(default_factory=dict)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each variable's entries start among the totals."""
        return offsets_of(self.widths)

    def entries_of(self, variables: NDArray[np.integer]) -> NDArray[np.int64]:
        """The positions of these variables' entries among the totals, end to end."""
        widths = self.widths[variables]
        starts = offsets_of(widths)
        return (self.offsets[variables] - starts[:-1]).repeat(widths) + np.arange(starts[-1])
