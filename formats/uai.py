"""The UAI competition's model format. Tables run with the last variable of the scope fastest."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.factor_list import (
    MOST_ARITY,
    FactorList,
    check_declared,
    in_factor_order,
    table_sizes,
    weights_of,
)
from beliefmesh.formats.numbers import NumberFile, runs, strip_comments
from beliefmesh.formats.text import PathLike, line_at, quoted, read_text
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.graph import MOST_STATES, MOST_VARIABLES, FactorGraph, Model
from beliefmesh.nodes.variables import Variables, offsets_of

HOLDS_NAMES = False
_NORMALISED = 1e-12  # rescaling rows that are further from 1 would change the product that the file defines


def read(path: PathLike) -> FactorGraph | BayesianNetwork:
    """A `BayesianNetwork` if the file says BAYES and its tables make one, or else a `FactorGraph`."""
    kind, file = _open(path)
    count = file.integer(0, "the number of variables", 0, MOST_VARIABLES)
    if count >= len(file):
        raise file.truncated(f"the state counts of all {count:,} variables")
    cardinalities = file.integers(np.arange(1, count + 1), "a number of states", 1, MOST_STATES)
    check_declared(path, int(cardinalities.sum()), len(file), "states")
    positions, tables_start = _find_scopes(file, count + 1)
    arities = file.integers(positions, "the size of a scope", 0, MOST_ARITY)
    scopes = file.integers(runs(positions + 1, arities), "a variable", 0, count - 1)
    starts = _find_tables(file, tables_start, table_sizes(arities, cardinalities[scopes]))
    factors = FactorList(arities, scopes, starts, file.values, positions)
    graph = factors.freeze(file, Variables(cardinalities.astype(np.int32)))
    if kind == "BAYES" and _is_normalised(graph):
        with suppress(InputError):
            return BayesianNetwork.from_factors(graph)
    return FactorGraph.from_frozen(graph)


def _open(path: PathLike) -> tuple[str, NumberFile]:
    text = strip_comments(read_text(path))
    word = re.search(r"\S+", text)
    if word is None:
        raise FormatError(path, "The file is empty.", 1)
    if word[0].upper() not in ("MARKOV", "BAYES"):
        cause = f"A UAI model starts with MARKOV or BAYES, not {quoted(word[0])}."
        raise FormatError(path, cause, line_at(text, word.start()))
    return word[0].upper(), NumberFile(path, text.replace(word[0], "", 1))


def _find_scopes(file: NumberFile, at: int) -> tuple[NDArray[np.int64], int]:
    """Where each scope starts, and where the last one ends."""
    count = file.integer(at, "the number of factors", 0, MOST_VARIABLES)
    values, positions = file.values.data, []
    at += 1
    for factor in range(count):
        if at >= len(values):
            raise file.truncated(f"the scope of factor {factor:,} of {count:,}")
        positions.append(at)
        if not 0 <= (arity := values[at]) <= MOST_ARITY:
            file.integer(at, "the size of a scope", 0, MOST_ARITY)
        at += int(arity) + 1
    if at > len(values):
        raise file.truncated("the end of the last scope")
    return np.array(positions, dtype=np.int64), at


def _find_tables(file: NumberFile, at: int, sizes: NDArray[np.float64]) -> NDArray[np.int64]:
    """Where each table's entries start, once the size that the file gives for it has been checked."""
    heads = at + offsets_of(np.minimum(sizes, len(file)).astype(np.int64) + 1)
    present = heads[:-1][heads[:-1] < len(file)]
    wrong = np.flatnonzero(file.values[present] != sizes[: len(present)])
    if wrong.size:
        factor = wrong[0]
        raise file.error(
            heads[factor],
            f"The scope of factor {factor} needs {sizes[factor]:.15g} table entries, but the count here is "
            f"{file.values[heads[factor]]:.15g}. It is wrong, or the table before has too few or too many.",
        )
    if heads[-1] > len(file):
        factor = np.searchsorted(heads, len(file), side="right") - 1
        raise file.truncated(f"the {sizes[factor]:.15g} entries of factor {factor}")
    file.check_ends_at(heads[-1], "the last table")
    file.check_weights(file.values[at:], range(at, len(file)))
    return heads[:-1] + 1


def _is_normalised(graph: FrozenGraph) -> bool:
    with np.errstate(over="ignore"):
        return all(np.abs(group.values.sum(axis=-1) - 1).max() <= _NORMALISED for group in graph.tables)


def lines(model: Model) -> Iterator[str]:
    graph = model.freeze()
    sizes = " ".join(map(str, graph.variables.cardinalities.tolist()))
    kind = "BAYES" if graph.is_bayesian else "MARKOV"
    yield f"{kind}\n{graph.num_variables}\n{sizes}\n{graph.num_factors}\n"
    yield from in_factor_order(graph, _scopes_as_text)
    yield from in_factor_order(graph, _tables_as_text)


def _scopes_as_text(group: FactorGroup) -> list[str]:
    template = f"{len(group.shape)}{' %d' * len(group.shape)}\n"
    return [template % tuple(scope) for scope in group.scopes.tolist()]


def _tables_as_text(group: FactorGroup) -> list[str]:
    tables = weights_of(group).reshape(len(group.values), -1)
    template = f"\n{tables.shape[1]}\n{' %r' * tables.shape[1]}\n"
    return [template % tuple(table) for table in tables.tolist()]
