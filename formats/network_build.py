"""From rows of edges to a `BlockGraph`, by a distributed sample sort.

Tasks alternate between chunks of rows and blocks of nodes, and pass arrays through a `Store`. None holds more
than a chunk or a block, the caller sees only counts, and each may safely run twice. Chunks and blocks depend
on the input alone, so the graph is the same on any number of workers.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError, TooLargeError
from beliefmesh.base.execution import Executor
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.network_edges import Doubt, Edges, EdgeSource
from beliefmesh.formats.network_graph import BlockGraph, Summary, columns_from, put_checked
from beliefmesh.formats.network_store import Slice, Store, run_stage, slices_by_block

Cuts = NDArray[np.int64]
Weights = NDArray[np.float64] | None

_MOST_NODES = 2**31 - 1
_CHUNK_ROWS = 1 << 21
_MOST_BLOCKS = 1024  # every block reads from every chunk
_SAMPLES_PER_CHUNK = 512
_LOW_HALF = 0xFFFFFFFF


class _Chunk(NamedTuple):
    name: str
    rows: int
    sample: ids.Ids
    weighted_by_origin: dict[str, bool]
    doubt: Doubt | None
    strays: list[FormatError | None]  # one for each batch with text ids


class _Block(NamedTuple):
    edges: int
    heaviest: float | None
    checksums: dict[str, int]
    tally_cuts: Cuts


def build_graph(sources: Sequence[EdgeSource], store: Store, executor: Executor) -> BlockGraph:
    """Repeats of an edge, in either direction, become one edge with the sum of their weights."""
    read = run_stage("Reading edges", executor, _read, enumerate(sources), len(sources), store)
    chunks = [chunk for own in read for chunk in own]
    weighted, names = _is_weighted(chunks), [chunk.name for chunk in chunks]
    strays = [stray for chunk in chunks for stray in chunk.strays]
    if strays and strays[0] and all(strays):
        raise strays[0]
    kind, splitters = _choose_splitters(chunks)
    blocks = len(splitters) + 1

    cuts = run_stage("Sorting ids", executor, _sort_ids, names, len(names), store, kind, splitters)
    store.discard("raw-")
    slices = enumerate(slices_by_block([f"sorted-{name}" for name in names], cuts))
    node_counts, id_sums = zip(
        *run_stage("Numbering nodes", executor, _number, slices, blocks, store), strict=True
    )
    store.discard("sorted-")
    starts = np.cumsum([0, *node_counts])
    if starts[-1] > _MOST_NODES:
        raise TooLargeError(f"A network holds at most {_MOST_NODES:,} nodes, and this has {starts[-1]:,}.")

    reply_cuts = [np.append(0, sizes.cumsum()) for sizes in np.diff(cuts).T]
    replies = zip(names, slices_by_block([f"numbers-{b}" for b in range(blocks)], reply_cuts), strict=True)
    routed = run_stage("Sorting edges", executor, _route, replies, len(names), store, starts, weighted)
    store.discard("numbers-")
    store.discard("rows-")
    self_loops = sum(loops for loops, _ in routed)
    slices = enumerate(slices_by_block([f"keys-{name}" for name in names], [own for _, own in routed]))
    merged = run_stage("Merging edges", executor, _merge, slices, blocks, store, starts, weighted)
    store.discard("keys-")
    slices = enumerate(slices_by_block([f"tally-{b}" for b in range(blocks)], [b.tally_cuts for b in merged]))
    degree_sums = run_stage("Counting degrees", executor, _add_degrees, slices, blocks, store, starts)
    store.discard("tally-")

    edge_counts = [block.edges for block in merged]
    repeats = sum(chunk.rows for chunk in chunks) - self_loops - sum(edge_counts)
    heaviest = max(block.heaviest or 0.0 for block in merged) if weighted else None
    checksums = [{**a, **b.checksums, **c} for a, b, c in zip(id_sums, merged, degree_sums, strict=True)]
    summary = Summary(kind, splitters, list(node_counts), edge_counts, heaviest, repeats, self_loops)
    graph = BlockGraph(summary, columns_from(store, "block", checksums))
    if (doubt := chunks[0].doubt) and graph.edges > 1 and all(graph.degree(end) == 1 for end in doubt.ends):
        raise doubt.error()
    return graph


def _read(item: tuple[int, EdgeSource], store: Store) -> list[_Chunk]:
    chunks: list[_Chunk] = []
    for batches in _in_chunks(item[1]()):
        name = f"{item[0]}-{len(chunks)}"
        ends = ids.concatenate([*(batch.first for batch in batches), *(batch.second for batch in batches)])
        weights = [batch.weights for batch in batches if batch.weights is not None]
        store.put(f"raw-{name}", ends=ends)
        store.put(f"rows-{name}", weights=np.concatenate(weights) if weights else None)
        sampled = np.arange(0, len(ends), max(1, 2 * _CHUNK_ROWS // _SAMPLES_PER_CHUNK))
        if isinstance(ends, np.ndarray):  # the lowest id decides which kinds can hold them all
            sampled = np.append(sampled, ends.argmin())
        origins = {batch.origin: batch.weights is not None for batch in batches}
        strays = [b.stray for b in batches if ids.TEXT in (ids.kind_of(b.first), ids.kind_of(b.second))]
        chunks.append(
            _Chunk(name, len(ends) // 2, ids.take(ends, sampled), origins, batches[0].doubt, strays)
        )
    return chunks


def _in_chunks(batches: Iterable[Edges]) -> Iterator[list[Edges]]:
    chunk, room = [], _CHUNK_ROWS
    for batch in batches:
        (first, second, weights), start = batch[:3], 0
        while start < len(first):
            rows = slice(start, min(start + room, len(first)))
            own_weights = None if weights is None else weights[rows]
            chunk.append(batch._replace(first=first[rows], second=second[rows], weights=own_weights))
            start, room = rows.stop, room - (rows.stop - start)
            if not room:
                yield chunk
                chunk, room = [], _CHUNK_ROWS
    if chunk:
        yield chunk


def _is_weighted(chunks: Sequence[_Chunk]) -> bool:
    example = {weighted: origin for chunk in chunks for origin, weighted in chunk.weighted_by_origin.items()}
    if not example:
        raise InputError("The network has no edges.")
    if len(example) > 1:
        raise FormatError(example[False], f"This part has no weights, but {example[True]} has.")
    return True in example


def _choose_splitters(chunks: Sequence[_Chunk]) -> tuple[str, list[int | str]]:
    """Ids that cut the rows' ends into equal shares. Each is a node, so no block is empty."""
    sample, positions = ids.distinct(ids.concatenate([chunk.sample for chunk in chunks]))
    blocks = min(math.ceil(sum(chunk.rows for chunk in chunks) / _CHUNK_ROWS), _MOST_BLOCKS)
    chosen = set(np.sort(positions)[np.arange(blocks) * len(positions) // blocks].tolist()) - {0}
    return ids.kind_of(sample), ids.take(sample, np.array(sorted(chosen), np.int64)).tolist()


def _sort_ids(chunk: str, store: Store, kind: str, splitters: list[int | str]) -> Cuts:
    ordered, positions = ids.distinct(ids.as_kind(store.get(f"raw-{chunk}", "ends"), kind))
    store.put(f"sorted-{chunk}", ids=ordered, mentions=np.bincount(positions).astype(np.int32))
    store.put(f"rows-{chunk}", ends=positions)
    return ids.cuts_of(ordered, splitters)


def _number(item: tuple[int, list[Slice]], store: Store) -> tuple[int, dict[str, int]]:
    """Tell each chunk, for each of its ids in this block, how often it occurs and its place in the block."""
    block, slices = item
    ordered, positions = ids.distinct(store.gather(slices, "ids"))
    mentions = np.minimum(np.bincount(positions, store.gather(slices, "mentions")), _MOST_NODES)
    store.put(f"numbers-{block}", ranks=(mentions.astype(np.int64) << 32).take(positions) | positions)
    return len(ordered), put_checked(store, f"block-{block}", ids=ordered)


def _route(item: tuple[str, list[Slice]], store: Store, starts: Cuts, weighted: bool) -> tuple[int, Cuts]:
    """Turn a chunk's rows into keys: the anchor's number in the high half, and the other end's in the low."""
    chunk, slices = item
    ranks = store.gather(slices, "ranks") + starts[:-1].repeat([stop - start for _, start, stop in slices])
    first, second = ranks.take(store.get(f"rows-{chunk}", "ends")).reshape(2, -1)
    proper = first != second
    keys = np.minimum(first, second) << 32 | np.maximum(first, second) & _LOW_HALF
    keys, weights = _merged(keys[proper], store.get(f"rows-{chunk}", "weights")[proper] if weighted else None)
    store.put(f"keys-{chunk}", keys=keys, weights=weights)
    return len(proper) - int(proper.sum()), keys.searchsorted(starts << 32)


def _merged(keys: NDArray[Any], weights: Weights) -> tuple[NDArray[Any], Weights]:
    """The different keys in ascending order, and the sum of each one's weights."""
    if weights is None:
        keys = np.sort(keys)
        return keys[ids.starts_of_runs(keys)], None
    keys, positions = ids.distinct(keys)
    return keys, np.bincount(positions, weights).astype(np.float64, copy=False)


def _merge(item: tuple[int, list[Slice]], store: Store, starts: Cuts, weighted: bool) -> _Block:
    """Store a block's edges, and a tally of what they add to the degree of each node that they touch."""
    block, slices = item
    keys, weights = _merged(
        store.gather(slices, "keys"), store.gather(slices, "weights") if weighted else None
    )
    anchors, neighbours = keys >> 32, keys.astype(np.int32)
    counts = np.bincount(anchors - starts[block], minlength=starts[block + 1] - starts[block])
    checksums = put_checked(
        store, f"block-{block}", counts=counts.astype(np.int32), neighbours=neighbours, weights=weights
    )
    if weights is None:
        nodes, sums = np.unique(np.append(anchors.astype(np.int32), neighbours), return_counts=True)
        store.put(f"tally-{block}", nodes=nodes, sums=sums.astype(np.int32))
    else:
        nodes, totals = _merged(np.append(anchors, neighbours), np.tile(weights, 2))
        store.put(f"tally-{block}", nodes=nodes, sums=totals)
    heaviest = None if weights is None else float(weights.max(initial=0))
    return _Block(len(keys), heaviest, checksums, nodes.searchsorted(starts.astype(nodes.dtype)))


def _add_degrees(item: tuple[int, list[Slice]], store: Store, starts: Cuts) -> dict[str, int]:
    block, slices = item
    nodes, count = store.gather(slices, "nodes") - starts[block], starts[block + 1] - starts[block]
    degrees = np.bincount(nodes, store.gather(slices, "sums"), minlength=count).astype(np.float64, copy=False)
    return put_checked(store, f"block-{block}", degrees=degrees)
