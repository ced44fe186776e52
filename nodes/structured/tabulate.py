"""Writing a graph's structured factors out as tables."""

import math
from dataclasses import replace

import numpy as np

from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.structured.base import Splittable


def tabulate(graph: FrozenGraph, maximum: bool) -> FrozenGraph:
    """See `FrozenGraph.as_tables`. The added variables and factors come after the graph's own."""
    groups, cardinalities = [], [graph.variables.cardinalities]
    variables, factors = graph.num_variables, graph.num_factors
    for group in graph.groups:
        if not (isinstance(group, Splittable) and group.splits) or (
            maximum and not group.maximises_exactly()
        ):
            groups.append(group.as_table())
            continue
        (first, *others), added = group.split(variables)
        groups.append(first)
        for piece in others:
            groups.append(replace(piece, ids=factors + np.arange(len(piece))))
            factors += len(piece)
        cardinalities.append(added.astype(np.int32))
        variables += len(added)
    return FrozenGraph(replace(graph.variables, cardinalities=np.concatenate(cardinalities)), tuple(groups))


def count_entries(graph: FrozenGraph) -> int:
    """About how many entries the tables would have, counting a shared one for each factor."""
    return sum(
        len(group)
        * (
            group.entries_per_factor
            if isinstance(group, Splittable) and group.splits
            else math.prod(group.shape)
        )
        for group in graph.groups
    )
