"""Sweep orders, which move a front across the graph. On grids they are far narrower than min-fill's."""

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import Structure


def sweep_order(structure: Structure) -> NDArray[np.int32]:
    """Breadth-first order, reversed, from a far end of each component."""
    order, _ = _breadth_first(structure, np.arange(len(structure.sizes), dtype=np.int32), searches=3)
    return order


def count_components(structure: Structure) -> int:
    return _breadth_first(structure, np.arange(len(structure.sizes), dtype=np.int32), searches=1)[1]


def front_sizes(structure: Structure, order: NDArray[np.int32]) -> tuple[int, float]:
    """Upper bounds on an order's width and on log2 of its largest clique, in linear time."""
    count, arities = len(order), np.diff(structure.offsets)
    positions = np.empty(count, dtype=np.int64)
    positions[order] = np.arange(count)
    first_in_factor = np.minimum.reduceat(positions[structure.scopes], structure.offsets[:-1][arities > 0])
    reached = positions.copy()
    np.minimum.at(reached, structure.scopes, first_in_factor.repeat(arities[arities > 0]))

    def largest(weights: NDArray[np.floating | np.bool]) -> float:
        changes = np.bincount(reached, weights, count + 1) - np.bincount(positions + 1, weights, count + 1)
        return float(changes.cumsum().max())

    return int(largest(structure.sizes > 1)) - 1, largest(np.log2(structure.sizes))


def _breadth_first(
    structure: Structure, roots: NDArray[np.int32], searches: int
) -> tuple[NDArray[np.int32], int]:
    """Each search starts where the one before it ended. Also returns the number of components."""
    factors = len(structure.offsets) - 1
    owners = np.arange(factors, dtype=np.int32).repeat(np.diff(structure.offsets))
    offsets = offsets_of(np.bincount(structure.scopes, minlength=len(roots)))
    transposed = Structure(structure.sizes, offsets, owners[np.argsort(structure.scopes, kind="stable")])
    for _ in range(searches):
        queue = np.empty_like(roots)
        components = _search(structure, transposed, roots, np.zeros(len(roots) + factors, np.bool_), queue)
        roots = queue[::-1].copy()
    return roots, components


@kernel
def _search(
    structure: Structure,
    transposed: Structure,
    roots: NDArray[np.int32],
    seen: NDArray[np.bool_],
    queue: NDArray[np.int32],
) -> int:
    head = tail = components = 0
    for root in roots:
        if not seen[root]:
            seen[root], queue[tail] = True, root
            tail, components = tail + 1, components + 1
        while head < tail:
            variable = queue[head]
            head += 1
            for factor in transposed.scopes[transposed.offsets[variable] : transposed.offsets[variable + 1]]:
                if seen[len(roots) + factor]:
                    continue
                seen[len(roots) + factor] = True
                for neighbour in structure.scopes[structure.offsets[factor] : structure.offsets[factor + 1]]:
                    if not seen[neighbour]:
                        seen[neighbour], queue[tail] = True, neighbour
                        tail += 1
    return components
