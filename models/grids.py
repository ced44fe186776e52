"""Variables on a grid of any dimension, each joined to its neighbours."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.graph import FactorGraph
from beliefmesh.nodes.structured.base import Formula
from beliefmesh.nodes.tables import as_numbers


def grid_edges(shape: Sequence[int], *, periodic: bool = False) -> NDArray[np.int64]:
    """The pairs of neighbours, as (edges, 2) ids. Cells are numbered as in a flattened array of this shape.

    The pairs along axis 0 come first, in the order of `np.diff(image, axis=0)`, then those along axis 1, and
    so on. If `periodic`, the two ends of each axis that has three cells or more are neighbours too.
    """
    sides = np.asarray(shape)
    if sides.ndim != 1 or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(
            f"A grid's shape is a list of whole numbers from 1, such as (48, 64), not {shape!r}."
        )
    cells = math.prod(sides.tolist())
    require_memory(32 * cells * len(sides), f"A grid of {cells:,} cells")
    ids, pairs = np.arange(cells).reshape(sides), []
    for axis, side in enumerate(sides):
        firsts = np.arange(side if periodic and side > 2 else side - 1)
        ends = ids.take(firsts, axis), ids.take((firsts + 1) % side, axis)
        pairs.append(np.stack(ends, axis=-1).reshape(-1, 2))
    return np.concatenate(pairs)


def grid(
    unary: ArrayLike, pairwise: ArrayLike | Formula, *, log: bool = False, periodic: bool = False
) -> FactorGraph:
    """A Markov random field on a grid. `result.assignment.reshape(shape)` gives a labelling back its shape.

    Args:
        unary: A weight for each state of each cell: (*shape, states).
        pairwise: A formula such as `factors.potts(1.0)`, one (states, states) table, or a table for each
            pair in `grid_edges(shape)`.
        log: The tables hold natural logarithms.
        periodic: Join the two ends of each axis.
    """
    tables = as_numbers(unary, "The array of unary tables")
    if tables.ndim < 2:
        raise InputError(f"unary needs a shape such as (rows, columns, states), not {tables.shape}.")
    *shape, states = tables.shape
    edges, graph = grid_edges(shape, periodic=periodic), FactorGraph()
    cells = graph.add_variables(math.prod(shape), states)
    graph.add_factors(cells[:, None], tables.reshape(-1, states), log=log)
    graph.add_factors(edges, pairwise, log=log and not isinstance(pairwise, Formula))
    return graph
