"""From the totals that shards left to each node's class probabilities, a block at a time."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.execution import Executor
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.network_graph import BlockGraph
from beliefmesh.formats.network_labels import Known, class_values
from beliefmesh.formats.network_store import Slice, Store
from beliefmesh.formats.table_writer import Columns
from beliefmesh.models.network.calibration import Calibration, calibrate, softmax
from beliefmesh.network_shards import Model
from beliefmesh.nodes.rules.discrete import decode

Block = tuple[int, list[Slice]]
"""A block's index, and where each shard keeps the totals of its nodes."""

_MOST_CALIBRATION_CELLS = 200_000
_ROUNDING = 1e-13


class Beliefs(NamedTuple):
    """`labels` index the classes."""

    ids: ids.Ids
    labels: NDArray[np.intp]
    probabilities: NDArray[np.float64]


@dataclass(frozen=True)
class Readout:
    graph: BlockGraph
    store: Store
    known: Known
    model: Model
    calibration: Calibration | None = None

    def calibrated(self, blocks: list[Block], executor: Executor) -> Readout:
        samples = zip(*executor.map(self._held_out, blocks), strict=True)
        return replace(self, calibration=calibrate(*map(np.concatenate, samples)))

    def count_unreached(self, block: Block) -> int:
        """Nodes about which nothing is known, and to which no message brought anything."""
        totals = self._totals(block)
        spread = np.abs(totals[:, 0]) if totals.shape[1] == 1 else np.ptp(totals, axis=1)
        return int(np.count_nonzero(spread <= _ROUNDING))

    def beliefs(self, block: Block) -> Beliefs:
        scores = decode(self._totals(block), len(self.known.classes))
        scores[scores > -_ROUNDING] = 0
        if self.calibration:
            unreached = ~scores.any(axis=1)
            scores = self.calibration.scores(scores)
            scores[unreached] = np.log(self.known.counts)
        if "priors" not in self.graph.columns:
            classes = self.graph.columns["classes"][block[0]]
            labelled = np.flatnonzero(classes >= 0)
            scores[labelled] = -np.inf
            scores[labelled, classes[labelled]] = 0
        commonest_first = np.argsort(-self.known.counts, kind="stable")  # which settles ties
        labels = commonest_first[scores[:, commonest_first].argmax(axis=1)]
        return Beliefs(self.graph.columns["ids"][block[0]], labels, softmax(scores))

    def columns(self, block: Block) -> Columns:
        nodes, labels, probabilities = self.beliefs(block)
        by_class = zip(self.known.classes, probabilities.T.astype(np.float32, order="C"), strict=True)
        return {
            "node": ids.to_arrow(nodes),
            "label": ids.take(ids.from_list(class_values(self.known.classes)), labels),
            **{f"p_{name}": ids.to_arrow(column) for name, column in by_class},
        }

    def _totals(self, block: Block) -> NDArray[Any]:
        by_shard = self.store.gather(block[1], "totals")
        totals = np.empty_like(by_shard)
        totals[self.graph.columns["owners"][block[0]].argsort(kind="stable")] = by_shard
        return totals

    def _held_out(self, block: Block) -> tuple[NDArray[np.float64], NDArray[np.int16]]:
        """For a sample of the labelled nodes, what their neighbours say, and the truth."""
        count, classes = len(self.known.classes), self.graph.columns["classes"][block[0]]
        step = 1 + int(self.known.counts.sum()) // max(_MOST_CALIBRATION_CELLS // count, 20 * count)
        labelled = np.flatnonzero(classes >= 0)[::step]
        totals = self._totals(block)[labelled] - self.model.prior_messages(classes[labelled])
        return decode(totals, count), classes[labelled]
