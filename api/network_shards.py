"""The shards of a labelled network, each built by its own worker from the blocks in which it owns nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.formats.network_graph import BlockGraph
from beliefmesh.formats.network_store import Slice, Store
from beliefmesh.models.network.coupling import EdgeTally
from beliefmesh.nodes.rules.compatibility import Links, Priors
from beliefmesh.nodes.rules.discrete import encode
from beliefmesh.scheduler.bp.part import Border, Part

Nodes = NDArray[np.int32]
_LINKS, _PRIORS = 0, -1  # per-node placement gives no actors to a group with a negative key
_EDGES_AT_ONCE = 1 << 16  # keeps temporary arrays in cache


class Survey(NamedTuple):
    """`members` counts the nodes that a shard owns or borrows. `borrowed_cuts` part the latter by owner."""

    members: int
    borrowed_cuts: NDArray[np.int64]
    cut_edges: int
    tally: EdgeTally


class Model(NamedTuple):
    """`certainty` is the log weight by which a labelled node prefers its class."""

    matrix: NDArray[np.float64]
    certainty: float

    def prior_messages(self, classes: NDArray[np.integer]) -> NDArray[np.float64]:
        return encode(np.where(np.eye(len(self.matrix)), 0.0, -self.certainty))[classes]


class _Batch(NamedTuple):
    """Some edges. Their `ids` come from the numbers of their ends, and so are the same on any shard."""

    ids: NDArray[np.int64]
    first: Nodes
    second: Nodes
    strengths: NDArray[np.float64]


@dataclass(frozen=True)
class ShardPlan:
    """`blocks` are those in which this shard owns nodes, and `edges` counts the ones anchored at them."""

    graph: BlockGraph
    store: Store
    index: int
    blocks: list[int]
    edges: int
    scale_by_degree: bool

    @property
    def name(self) -> str:
        return f"shard-{self.index}"

    def survey(self, classes: int) -> Survey:
        """Store the shard's members and those that it borrows, and measure its edges."""
        members = self._find_members()
        owners = self.graph.look_up("owners", members)
        foreign = owners != self.index
        borrowed = np.flatnonzero(foreign)[owners[foreign].argsort(kind="stable")]
        self.store.put(self.name, members=members, owners=owners, borrowed=members[borrowed])

        known, cut_edges, tally = self.graph.look_up("classes", members), 0, EdgeTally.empty(classes)
        for _, first, second, strengths in self._batches(members, self._local_ids(members)):
            cut_edges += int(np.count_nonzero(foreign.take(second)))
            tally.count(known, first, second, strengths)
        return Survey(len(members), self._cuts(owners[borrowed]), cut_edges, tally)

    def part(self, model: Model, lent: dict[int, Slice]) -> Part:
        """`lent` says where each peer has listed the nodes that it borrows from this shard."""
        members, owners = self.store.get(self.name, "members"), self.store.get(self.name, "owners")
        local_ids = self._local_ids(members)
        borrowed = local_ids[self.store.get(self.name, "borrowed")]
        cuts, nothing = self._cuts(owners[borrowed]), np.empty(0, np.int32)
        borders = {
            peer: Border(
                borrowed[cuts[peer] : cuts[peer + 1]],
                local_ids[self.store.gather([lent[peer]], "borrowed")] if peer in lent else nothing,
            )
            for peer in {*lent, *np.flatnonzero(np.diff(cuts)).tolist()}
        }
        priors = self._priors(members, np.flatnonzero(owners == self.index), model)
        widths = np.full(len(members), priors.messages.shape[1], np.int32)
        return Part(widths, {_LINKS: self._links(members, local_ids, model), _PRIORS: priors}, borders)

    def keep_totals(self, totals: NDArray[np.floating], width: int) -> None:
        """Store the totals of the nodes that this shard owns, in their order."""
        owned = self.store.get(self.name, "owners") == self.index
        self.store.put(self.name, totals=totals.reshape(-1, width).compress(owned, axis=0))

    def _cuts(self, ascending_owners: Nodes) -> NDArray[np.int64]:
        return ascending_owners.searchsorted(np.arange(self.graph.shards + 1, dtype=np.int32))

    def _owned(self) -> Iterator[tuple[int, NDArray[np.bool_], slice | NDArray[np.bool_]]]:
        """Each of the shard's blocks, with its nodes and its edges in it."""
        for block in self.blocks:
            nodes = self.graph.columns["owners"][block] == self.index
            yield (
                block,
                nodes,
                slice(None) if nodes.all() else nodes.repeat(self.graph.columns["counts"][block]),
            )

    def _find_members(self) -> Nodes:
        present = np.zeros(self.graph.nodes, bool)
        for block, nodes, edges in self._owned():
            present[slice(*self.graph.starts[block : block + 2])] |= nodes
            present[self.graph.columns["neighbours"][block][edges]] = True
        return np.flatnonzero(present).astype(np.int32)

    def _local_ids(self, members: Nodes) -> Nodes:
        local_ids = np.empty(self.graph.nodes, np.int32)
        local_ids[members] = np.arange(len(members), dtype=np.int32)
        return local_ids

    def _scales(self, members: Nodes) -> NDArray[np.float64]:
        """An edge's strength is its weight times the scales of its two ends."""
        if not self.scale_by_degree:
            return np.full(len(members), (self.graph.summary.heaviest or 1.0) ** -0.5)
        degrees = self.graph.look_up("degrees", members)
        return np.divide(1, np.sqrt(degrees), out=np.zeros(len(members)), where=degrees > 0)

    def _batches(self, members: Nodes, local_ids: Nodes) -> Iterator[_Batch]:
        columns, scales = self.graph.columns, self._scales(members)
        for block, _, edges in self._owned():
            anchors, neighbours = self.graph.anchors(block)[edges], columns["neighbours"][block][edges]
            weights = columns["weights"][block][edges] if "weights" in columns else None
            for start in range(0, len(anchors), _EDGES_AT_ONCE):
                rows = slice(start, start + _EDGES_AT_ONCE)
                first, second = local_ids.take(anchors[rows]), local_ids.take(neighbours[rows])
                strengths = scales.take(first) if weights is None else weights[rows] * scales.take(first)
                strengths = np.minimum(strengths * scales.take(second), 1.0)
                yield _Batch(
                    anchors[rows].astype(np.int64) << 32 | neighbours[rows], first, second, strengths
                )

    def _links(self, members: Nodes, local_ids: Nodes, model: Model) -> Links:
        ids, scopes = np.empty(self.edges, np.int64), np.empty((self.edges, 2), np.int32)
        strengths, rows = np.empty(self.edges), slice(0, 0)
        for batch in self._batches(members, local_ids):
            rows = slice(rows.stop, rows.stop + len(batch.ids))
            ids[rows], scopes[rows, 0], scopes[rows, 1], strengths[rows] = batch
        return Links(ids, scopes, strengths, model.matrix)

    def _priors(self, members: Nodes, owned: NDArray[np.intp], model: Model) -> Priors:
        classes = self.graph.look_up("classes", members[owned])
        known = owned[classes >= 0]
        if "priors" in self.graph.columns:
            with np.errstate(divide="ignore"):
                messages = encode(np.log(self.graph.look_up("priors", members[known])))
        else:
            messages = model.prior_messages(classes[classes >= 0])
        return Priors(members[known].astype(np.int64), known.astype(np.int32)[:, None], messages)
