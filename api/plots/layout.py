"""Where the nodes of a graph go on the page."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PIVOTS = 40
_WORK = 1.5e8  # pairs of nodes visited in all rounds together
_MOST_ROUNDS = 300
_SHARE_OF_NEIGHBOURS = 0.85  # the rest may wrap round a torus


def grid_shape(groups: Iterable[Any], count: int) -> tuple[int, int] | None:
    """(rows, columns), if these factors join neighbours in a grid that is numbered row by row."""
    scopes = [group.scopes for group in groups if group.scopes.shape[1] > 1]
    if not scopes or any(rows.shape[1] > 2 for rows in scopes):
        return None
    first, second = np.concatenate(scopes).T
    steps = np.bincount(np.abs(first - second))
    widths = [
        width
        for width in np.flatnonzero(4 * steps >= count).tolist()
        if min(width, count // width) > 2 and not count % width
    ]
    for width in widths:
        near = (np.abs(first // width - second // width) <= 1) & (np.abs(first % width - second % width) <= 1)
        if 2 * steps[1] >= count and near.mean() >= _SHARE_OF_NEIGHBOURS:
            return count // width, width
    return None


def nearest_nodes(links: Any, most: int) -> NDArray[np.integer]:
    """At most so many nodes, in rising order: whole components, and then a ball within the next."""
    from scipy.sparse import csgraph

    if links.shape[0] <= most:
        return np.arange(links.shape[0])
    components = csgraph.connected_components(links, directed=False)[1]
    roots = np.unique(components, return_index=True)[1]
    hops = csgraph.dijkstra(links, directed=False, indices=roots, unweighted=True, min_only=True)
    return np.sort(np.lexsort((hops, components, -np.bincount(components)[components]))[:most])


def positions(links: Any) -> NDArray[np.floating]:
    """(nodes, 2) points whose distances are close to those in the graph, by stress majorisation."""
    from scipy.sparse import csgraph
    from scipy.spatial.distance import cdist

    count = links.shape[0]
    if count < 3:
        return np.column_stack([np.arange(count), np.zeros(count)])
    hops = csgraph.shortest_path(links, "D", directed=False, unweighted=True)
    apart = np.isinf(hops)
    hops[apart] = 0.6 * hops.max(where=~apart, initial=0) + np.sqrt(apart.sum(axis=1).min()) / 2 + 2
    points = _classical_scaling(hops)
    np.fill_diagonal(hops, np.inf)
    pull = 1 / hops
    weights = pull**2
    totals, ratios = weights.sum(axis=1, keepdims=True), np.empty_like(hops)
    for _ in range(min(_MOST_ROUNDS, int(_WORK / count**2))):
        cdist(points, points, out=ratios)
        np.fill_diagonal(ratios, 1)
        np.divide(pull, ratios, out=ratios)
        points = (weights @ points + points * ratios.sum(axis=1, keepdims=True) - ratios @ points) / totals
    points -= points.mean(axis=0)
    return points @ np.linalg.svd(points, full_matrices=False)[2].T  # the long side lies flat


def _classical_scaling(hops: NDArray[np.float64]) -> NDArray[np.float64]:
    """A start from the distances to a few pivots. Noise parts the nodes that they cannot tell apart."""
    random = np.random.default_rng(0)
    squares = hops[:, random.permutation(len(hops))[:_PIVOTS]] ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = vectors[:, :2] * np.sqrt(values[:2])
    return points * hops.max() / np.ptp(points) + random.normal(0, 0.3, points.shape)


def parted(points: NDArray[np.float64], sizes: NDArray[np.float64], page: NDArray[np.float64]) -> Any:
    """The points stretched over a page, and nudged so that boxes of these (width, height) do not overlap."""
    points = (points - points.min(axis=0)) * page / np.maximum(np.ptp(points, axis=0), 1)
    for _ in range(_MOST_ROUNDS):
        gaps = points[:, None] - points
        overlaps = (sizes[:, None] + sizes) / 2 - np.abs(gaps)
        clash = (overlaps > 0).all(axis=2) & gaps.any(axis=2)
        if not clash.any():
            break
        easiest = overlaps == overlaps.min(axis=2, keepdims=True)
        pushes = np.sign(gaps) * (0.3 * overlaps + 0.005) * (easiest & clash[..., None])
        points = np.clip(points + pushes.sum(axis=1), 0, page)
    return points
