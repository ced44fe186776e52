"""libDAI's .fg format. Tables list their entries by index, with the first variable of the scope fastest."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from beliefmesh.formats.factor_list import (
    MOST_ARITY,
    FactorList,
    check_declared,
    in_factor_order,
    table_sizes,
    weights_of,
)
from beliefmesh.formats.numbers import NumberFile, runs, strip_comments
from beliefmesh.formats.text import PathLike, read_text
from beliefmesh.nodes.frozen import FactorGroup
from beliefmesh.nodes.graph import MOST_STATES, MOST_VARIABLES, FactorGraph, Model
from beliefmesh.nodes.variables import Variables, offsets_of

HOLDS_NAMES = False
_LARGEST_EXACT = 2**53 - 1


def read(path: PathLike) -> FactorGraph:
    """Variables get ids in order of their labels. Unless these are 0, 1, 2, ..., they become names."""
    file = NumberFile(path, strip_comments(read_text(path)))
    positions = _find_factors(file)
    arities = file.integers(positions, "the size of a scope", 0, MOST_ARITY)
    label_positions = runs(positions + 1, arities)
    variables, scopes = _read_variables(file, label_positions, label_positions + arities.repeat(arities))
    declared = table_sizes(arities, variables.cardinalities[scopes].astype(np.int64))
    check_declared(path, declared.sum(), len(file), "table entries")
    sizes = declared.astype(np.int64)
    entries = _read_entries(file, positions + 2 * arities + 1, sizes)
    factors = FactorList(arities, scopes, offsets_of(sizes), entries, positions)
    return FactorGraph.from_frozen(factors.freeze(file, variables, first_fastest=True))


def _find_factors(file: NumberFile) -> NDArray[np.int64]:
    count = file.integer(0, "the number of factors", 0, MOST_VARIABLES)
    values, positions, at = file.values.data, [], 1
    for factor in range(count):
        positions.append(at)
        if at >= len(values) or not 0 <= values[at] <= MOST_ARITY or values[at] % 1:
            file.integer(at, f"the scope size of factor {factor}", 0, MOST_ARITY)
        at += 2 * int(values[at]) + 1
        if at >= len(values) or not 0 <= values[at] <= _LARGEST_EXACT or values[at] % 1:
            file.integer(at, f"the entry count of factor {factor}", 0, _LARGEST_EXACT)
        at += 2 * int(values[at]) + 1
        if at > len(values):
            raise file.truncated(f"the last entry of factor {factor}")
    file.check_ends_at(at, "the last factor")
    return np.array(positions, dtype=np.int64)


def _read_variables(
    file: NumberFile, label_positions: NDArray[np.int64], size_positions: NDArray[np.int64]
) -> tuple[Variables, NDArray[np.int64]]:
    mentions = file.integers(label_positions, "a variable's label", 0, _LARGEST_EXACT)
    sizes = file.integers(size_positions, "a number of states", 1, MOST_STATES)
    labels, firsts, scopes = np.unique(mentions, return_index=True, return_inverse=True)
    cardinalities = sizes[firsts]
    clashes = np.flatnonzero(sizes != cardinalities[scopes])
    if clashes.size:
        at = clashes[0]
        cause = (
            f"Variable {mentions[at]} has {sizes[at]} states here, and {cardinalities[scopes[at]]} before."
        )
        raise file.error(size_positions[at], cause)
    contiguous = labels.size == 0 or labels[-1] == len(labels) - 1
    names = {} if contiguous else dict(enumerate(map(str, labels.tolist())))
    return Variables(cardinalities.astype(np.int32), names), scopes


def _read_entries(
    file: NumberFile, heads: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """All tables end to end, with zeros where the file lists nothing."""
    counts = file.integers(heads, "a number of entries", 0, sizes)
    positions = (heads + 1).repeat(counts) + 2 * runs(np.zeros_like(counts), counts)
    indices = file.integers(positions, "an entry's index", 0, sizes.repeat(counts) - 1)
    weights = file.values[positions + 1]
    file.check_weights(weights, positions + 1)
    targets = offsets_of(sizes)[:-1].repeat(counts) + indices
    order = np.argsort(targets, kind="stable")
    repeats = order[1:][np.diff(targets[order]) == 0]
    if repeats.size:
        raise file.error(positions[repeats[0]], f"Entry {indices[repeats[0]]} of this table is given twice.")
    entries = np.zeros(sizes.sum())
    entries[targets] = weights
    return entries


def lines(model: Model) -> Iterator[str]:
    graph = model.freeze()
    labels, unused = _labels_of(graph.variables), np.ones(graph.num_variables, dtype=bool)
    for group in graph.groups:
        unused[group.scopes] = False
    yield f"{graph.num_factors + np.count_nonzero(unused)}\n"
    yield from in_factor_order(graph, partial(_factors_as_text, labels))
    for variable in np.flatnonzero(unused):  # a variable exists only through its factors
        size = graph.variables.cardinalities[variable]
        yield f"\n1\n{labels[variable]}\n{size}\n{_entries_as_text([1.0] * size)}"


def _labels_of(variables: Variables) -> NDArray[np.int64]:
    """The labels that the variables were read with, if they were, or else their ids."""
    names = [name for _, name in sorted(variables.name_for_id.items())]
    labels = np.array([int(name) for name in names if re.fullmatch(r"[0-9]{1,15}", name)], dtype=np.int64)
    return (
        labels if len(labels) == len(variables) and (np.diff(labels) > 0).all() else np.arange(len(variables))
    )


def _factors_as_text(labels: NDArray[np.int64], group: FactorGroup) -> list[str]:
    tables = map(_entries_as_text, weights_of(group).reshape(len(group.values), -1, order="F").tolist())
    head = f"\n{len(group.shape)}\n{' '.join(['%d'] * len(group.shape))}\n{' '.join(map(str, group.shape))}\n"
    return [head % tuple(scope) + table for scope, table in zip(labels[group.scopes].tolist(), cycle(tables))]


def _entries_as_text(table: list[float]) -> str:
    entries = [f"{index} {weight!r}\n" for index, weight in enumerate(table) if weight]
    return f"{len(entries)}\n{''.join(entries)}"
