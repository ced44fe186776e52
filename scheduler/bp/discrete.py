"""A discrete model and its evidence in the engine's terms, and the engine's totals as probabilities."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp
from beliefmesh.base.errors import ImpossibleEvidenceError
from beliefmesh.base.native import compiled
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.rules.discrete import message_widths
from beliefmesh.nodes.rules.factors import DiscreteFactors
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.sweeps import Reals

_LARGEST_SINGLE_PRECISION_TOTAL = 500.0  # float32 resolves this to 3e-5
_MOST_ENTRIES_WRITTEN_OUT = 1 << 22


def whole_part(graph: FrozenGraph, evidence: Evidence) -> Part:
    """Groups keep their index as their key. Observations become unary factors, with negative keys."""
    cardinalities = graph.variables.cardinalities
    groups: dict[int, DiscreteFactors] = dict(enumerate(graph.groups))
    groups.update((-group.shape[0], group) for group in evidence.as_factors(cardinalities))
    return Part(message_widths(cardinalities), groups)


def clamped_by(graph: FrozenGraph, evidence: Evidence) -> NDArray[np.bool_]:
    """Which variables have only one possible state, and so pass nothing on."""
    clamped = graph.variables.cardinalities == 1
    clamped[list(evidence.hard)] = True
    return clamped


def fits_single_precision(graph: FrozenGraph) -> bool:
    """Whether totals stay small enough that float32 can take one message back out of them."""
    largest = 0.0
    for group in graph.groups:
        if group.scopes.size:
            degrees = np.zeros(graph.num_variables, np.uint32)
            _count(group.scopes.ravel().view(np.uint32), degrees)
            largest += group.log_range() * int(degrees.max())
    return largest <= _LARGEST_SINGLE_PRECISION_TOTAL


@compiled(_nrt=False)
def _count(variables: NDArray[np.uint32], degrees: NDArray[np.uint32]) -> None:
    for index in range(len(variables)):
        degrees[variables[index]] += 1


def has_twin(graph: FrozenGraph, key: int, row: int) -> bool:
    """Whether another factor has the same variables as this one."""
    scope, count = graph.groups[key].scopes[row], 0
    wanted = np.zeros(graph.num_variables, bool)
    wanted[scope] = True
    for group in graph.groups:
        if group.scopes.shape[1] == len(scope):
            count += int(wanted[group.scopes[wanted[group.scopes[:, 0]]]].all(axis=1).sum())
    return count > 1


def merge_twins(graph: FrozenGraph) -> FrozenGraph:
    """The same distribution, with the factors over each set of variables multiplied into one."""
    groups, alike = list[DiscreteFactors](), defaultdict(list)
    for group in graph.groups:
        is_bulky = len(group) * math.prod(group.shape) > _MOST_ENTRIES_WRITTEN_OUT
        if group.scopes.shape[1] < 2 or (is_bulky and not isinstance(group, FactorGroup)):
            groups.append(group)
            continue
        orders, order_for_row = np.unique(group.scopes.argsort(axis=1), axis=0, return_inverse=True)
        for index, order in enumerate(orders):
            rows = group.select(np.flatnonzero(order_for_row == index))
            tables = np.broadcast_to(rows.log_tables(), (len(rows), *rows.shape)).transpose(0, *(order + 1))
            alike[tables.shape[1:]].append((rows.scopes[:, order], tables))
    for shape, pieces in alike.items():
        all_scopes, all_tables = map(np.concatenate, zip(*pieces, strict=True))
        scopes, merged_row = np.unique(all_scopes, axis=0, return_inverse=True)
        tables = np.zeros((len(scopes), *shape))
        np.add.at(tables, merged_row.ravel(), all_tables)
        groups.append(FactorGroup(np.arange(len(scopes)), scopes, tables, is_log=True))
    return replace(graph, groups=tuple(groups), is_bayesian=False)


def probabilities_from(graph: FrozenGraph, evidence: Evidence, totals: Reals) -> NDArray[np.float64]:
    """Normalised beliefs, by `variables.offsets`. Raises if the messages rule out all of some variable."""
    variables = graph.variables
    probabilities = np.empty(int(variables.cardinalities.sum()))
    stuck = _normalise(variables.cardinalities, totals.astype(np.float64, copy=False), probabilities)
    constants = [group.log_tables() for group in graph.groups if not group.scopes.shape[1]]
    if stuck < 0 and not any(np.isneginf(values).any() for values in constants):
        return probabilities
    cause = (
        f"no state of variable {variables.label(stuck)} is possible" if stuck >= 0 else "a constant is zero"
    )
    if evidence:
        raise ImpossibleEvidenceError(
            f"The evidence ({evidence.describe(variables)}) is impossible: {cause}."
        )
    raise ImpossibleEvidenceError(f"The model gives every assignment probability zero: {cause}.")


@compiled(_nrt=False)
def _normalise(cardinalities: NDArray[np.int32], totals: Reals, out: NDArray[np.float64]) -> int:
    """Returns the first variable with no possible state, or -1."""
    source = target = 0
    for variable in range(len(cardinalities)):
        states = cardinalities[variable]
        if states == 2:
            odds, likelier = exp(-abs(totals[source])), int(totals[source] > 0)
            out[target + likelier] = 1 / (1 + odds)
            out[target + 1 - likelier] = odds * out[target + likelier]
            source += 1
        else:
            logs, weights = totals[source : source + states], out[target : target + states]
            largest, mass = -math.inf, 0.0
            for state in range(states):
                largest = max(largest, logs[state])
            for state in range(states):
                weights[state] = exp(logs[state] - largest)
            for state in range(states):
                mass += weights[state]
            for state in range(states):
                weights[state] /= mass
            source += states
        if math.isnan(out[target]):
            return variable
        target += states
    return -1
