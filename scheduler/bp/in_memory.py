"""Belief propagation on a graph that the caller holds, from choosing the shards to gathering the totals."""

import hashlib
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.errors import ClusterError
from beliefmesh.base.execution import WorkerGroup
from beliefmesh.base.threads import Threads
from beliefmesh.scheduler.bp.engine import Run, Trace
from beliefmesh.scheduler.bp.layout import Messages
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.shard import Settings
from beliefmesh.scheduler.bp.split import packed, per_node, split
from beliefmesh.scheduler.bp.sweeps import Reals

MOST_PER_NODE_ACTORS = 10_000


class Solution(NamedTuple):
    """`totals` is the sum of each variable's messages, laid out by the graph's `offsets`."""

    trace: Trace
    totals: Reals
    messages: list[Messages]


def solve(whole: Part, run: Run, shards: int | None = None, partitioner: str = "auto") -> Solution:
    """With no number of shards, there is one for each worker. In this process, one shard uses all threads."""
    shards = shards or (run.executor.workers if run.executor.distributed else 1)
    if run.executor.placement == "per-node":
        placement = per_node(whole)
        if placement.shards > MOST_PER_NODE_ACTORS:
            raise ClusterError(
                f"This job needs {placement.shards:,} actors, and per-node placement allows at most "
                f"{MOST_PER_NODE_ACTORS:,}. Use packed placement."
            )
        _compile_once(whole, run)
        parts, members = split(whole, placement) if placement.shards else ([whole], [])
    elif shards == 1 or run.settings.schedule == "two-pass":
        parts, members = [whole], []
    else:
        parts, members = split(whole, packed(whole, shards, partitioner))

    def gather(group: WorkerGroup) -> tuple[list[Reals], list[list[Messages]]]:
        return group.call("totals"), group.call("messages")

    trace, (local_totals, messages) = run.solve(parts, gather)
    totals = np.empty(whole.offsets[-1], run.settings.dtype) if members else _own(local_totals[0])
    for variables, values in zip(members, local_totals, strict=False):
        totals[whole.entries_of(variables)] = values
    pieces = [Messages(key, _own(ids), _own(values)) for own in messages for key, ids, values in own]
    return Solution(trace, totals, pieces)


def _own(array: Any) -> Any:
    """An array from a worker lies in the cluster's memory, which a result must outlive."""
    return array if array.flags.writeable else array.copy()


def _compile_once(whole: Part, run: Run) -> None:
    """Fill the cache of compiled code here, or each of many actors would compile it at the same time."""
    rehearsal = Run(settings=replace(run.settings, max_iter=3, conditions=None), executor=Threads(1))
    rehearsal.solve([whole], lambda _: None)


def bytes_needed(whole: Part, settings: Settings) -> int:
    """About what the shards take together, beyond the graph itself."""
    entries = sum(len(g) * int(whole.widths[g.scopes[0]].sum()) for g in whole.groups.values() if len(g))
    tables = sum(value.nbytes for group in whole.groups.values() for value in _contents(group, np.ndarray))
    return entries * (8 + settings.dtype.itemsize) + tables + 48 * int(whole.offsets[-1])


def _contents(group: Any, kind: type = object) -> list[Any]:
    return [value for field in fields(group) if isinstance(value := getattr(group, field.name), kind)]


def fingerprint(whole: Part, maximum: bool) -> str:
    """Identifies a job, so that another's checkpoint is refused."""
    digest = hashlib.sha256(bytes([maximum]))
    digest.update(whole.widths.tobytes())
    for key, group in whole.groups.items():
        for value in (key, type(group).__name__, *_contents(group)):
            if isinstance(value, np.ndarray):
                digest.update(np.ascontiguousarray(value).data)
            digest.update(repr(getattr(value, "shape", None) or value).encode())
    return digest.hexdigest()
