"""Cutting a graph that the caller holds in memory into parts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.bp.part import Border, Part
from beliefmesh.scheduler.partition import partition


class Placement(NamedTuple):
    """The shard that owns each variable, and for each group, the shard of each factor."""

    shards: int
    owners: NDArray[np.int32]
    homes: Mapping[int, NDArray[np.int32]]


def packed(whole: Part, shards: int, partitioner: str) -> Placement:
    """A factor goes with its variable of least degree, which spreads a hub's factors over all shards."""
    count = len(whole.widths)
    scopes = {key: group.scopes for key, group in whole.groups.items() if group.scopes.size}
    degrees = sum(
        (np.bincount(rows.ravel(), minlength=count) for rows in scopes.values()), np.zeros(count, int)
    )
    anchors, work = {}, whole.widths.astype(np.float64)
    for key, rows in scopes.items():
        anchors[key] = rows[:, 0]
        for column in rows.T[1:]:
            anchors[key] = np.where(degrees[column] < degrees[anchors[key]], column, anchors[key])
        if rows.shape[1] > 1:
            work += np.bincount(anchors[key], minlength=count) * float(whole.widths[rows[0]].sum())
    owners = partition(work, [rows for rows in scopes.values() if rows.shape[1] > 1], shards, partitioner)
    return Placement(shards, owners, {key: owners[variables] for key, variables in anchors.items()})


def per_node(whole: Part) -> Placement:
    """A shard for each variable and each factor. Observations, which have negative keys, are no factors."""
    shards, homes = len(whole.widths), {}
    for key, group in whole.groups.items():
        if key < 0:
            homes[key] = group.scopes[:, 0]
        else:
            homes[key] = np.arange(shards, shards + len(group), dtype=np.int32)
            shards += len(group)
    return Placement(shards, np.arange(len(whole.widths), dtype=np.int32), homes)


def split(whole: Part, placement: Placement) -> tuple[list[Part], list[NDArray[np.int64]]]:
    """Each shard's part, and the ids in `whole` of its variables."""
    owners, contents, members = placement.owners, [], []
    for shard in range(placement.shards):
        rows = {key: np.flatnonzero(homes == shard) for key, homes in placement.homes.items()}
        groups: dict[int, Any] = {key: whole.groups[key].select(own) for key, own in rows.items() if len(own)}
        present = owners == shard
        for group in groups.values():
            present[group.scopes] = True
        local_ids = present.cumsum(dtype=np.int32) - np.int32(1)
        contents.append(
            {key: replace(group, scopes=local_ids[group.scopes]) for key, group in groups.items()}
        )
        members.append(np.flatnonzero(present))

    nothing = Border(np.empty(0, int), np.empty(0, int))
    borders: list[dict[int, Border]] = [{} for _ in members]
    for shard, variables in enumerate(members):
        foreign = np.flatnonzero(owners[variables] != shard)
        lenders = owners[variables[foreign]]
        for peer in np.flatnonzero(np.bincount(lenders)).tolist():
            borrowed = foreign[lenders == peer]
            lent = np.searchsorted(members[peer], variables[borrowed])
            borders[shard][peer] = borders[shard].get(peer, nothing)._replace(borrowed=borrowed)
            borders[peer][shard] = borders[peer].get(shard, nothing)._replace(lent=lent)
    parts = zip(members, contents, borders, strict=True)
    return [Part(whole.widths[variables], groups, own) for variables, groups, own in parts], members
