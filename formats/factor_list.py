"""Factors in the order of a file, and their way into and out of a graph's groups."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.formats.numbers import NumberFile
from beliefmesh.formats.text import PathLike
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.variables import Variables, offsets_of

MOST_ARITY = 60  # NumPy arrays have at most 64 axes
MOST_UNWRITTEN = 2**25
_FACTORS_AT_ONCE = 1 << 12
_SMALLEST_LOG, _LARGEST_LOG = -708.0, 709.0  # beyond these, exp loses digits or overflows


def check_declared(path: PathLike, count: float, written: int, what: str) -> None:
    """Refuse states or table entries that a small file declares without writing them out."""
    if count > written + MOST_UNWRITTEN:
        raise TooLargeError(
            f"{path} declares {count:.3g} {what}. The limit is {MOST_UNWRITTEN:,} beyond those it lists."
        )
    require_memory(16 * count, f"Holding the {what} of {path}")


def table_sizes(arities: NDArray[np.int64], cardinalities: NDArray[np.int64]) -> NDArray[np.float64]:
    """The product of each run of `cardinalities`: in floats, which cannot wrap round."""
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(np.append(cardinalities, 1.0), offsets_of(arities))[:-1]
    return np.where(arities > 0, products, 1.0)


class FactorList(NamedTuple):
    """Factor f has `arities[f]` variables, next in `scopes`, and its table starts at `starts[f]`.

    `positions[f]` is where it is declared in its file.
    """

    arities: NDArray[np.int64]
    scopes: NDArray[np.int64]
    starts: NDArray[np.int64]
    entries: NDArray[np.float64]
    positions: NDArray[np.int64]

    def freeze(self, file: NumberFile, variables: Variables, first_fastest: bool = False) -> FrozenGraph:
        groups = []
        for ids, scopes in self._by_shape(variables):
            ordered = np.sort(scopes, axis=1)
            repeats = ids[(ordered[:, 1:] == ordered[:, :-1]).any(axis=1)]
            if repeats.size:
                raise file.error(self.positions[repeats[0]], f"Factor {repeats[0]} names a variable twice.")
            shape = variables.cardinalities[scopes[0]].tolist()
            windows = np.lib.stride_tricks.sliding_window_view(self.entries, math.prod(shape))
            rows = windows[self.starts[ids]]
            if (rows == rows[0]).all():
                rows = rows[:1].copy()
            tables = rows.reshape(len(rows), *shape, order="F" if first_fastest else "C")
            groups.append(FactorGroup(ids, scopes, np.ascontiguousarray(tables), is_log=False))
        return FrozenGraph(variables, tuple(groups))

    def _by_shape(self, variables: Variables) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int32]]]:
        offsets = offsets_of(self.arities)
        for arity in np.flatnonzero(np.bincount(self.arities)):
            ids = np.flatnonzero(self.arities == arity)
            scopes = self.scopes[offsets[ids, None] + np.arange(arity)].astype(np.int32)
            shapes = variables.cardinalities[scopes]
            order = np.lexsort((ids, *shapes.T))
            changes = np.flatnonzero(np.diff(shapes[order], axis=0).any(axis=1)) + 1
            for rows in np.split(order, changes):
                yield ids[rows], scopes[rows]


def weights_of(group: FactorGroup) -> NDArray[np.float64]:
    """A group's tables as plain weights, which is all that model files hold."""
    if not group.is_log:
        return group.values
    lost = ((group.values < _SMALLEST_LOG) & (group.values > -np.inf)) | (group.values > _LARGEST_LOG)
    if lost.any():
        factor = group.ids[lost.reshape(len(lost), -1).any(axis=1).argmax()]
        raise InputError(
            f"Factor {factor} has a log-potential of {group.values[lost][0]:g}. Model files hold plain "
            f"weights, which cover logarithms from {_SMALLEST_LOG:g} to {_LARGEST_LOG:g}."
        )
    return np.exp(group.values)


def in_factor_order(graph: FrozenGraph, as_text: Callable[[FactorGroup], list[str]]) -> Iterator[str]:
    """The text of all factors by id, in large pieces. `as_text` may give one text for a whole group."""
    for start in range(0, graph.num_factors, _FACTORS_AT_ONCE):
        texts = np.empty(min(_FACTORS_AT_ONCE, graph.num_factors - start), dtype=object)
        for group in graph.tables:
            part = group.select(slice(*np.searchsorted(group.ids, [start, start + len(texts)])))
            if len(part):
                texts[part.ids - start] = np.array(as_text(part), dtype=object)
        yield "".join(texts)
