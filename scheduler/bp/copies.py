"""Many cases of a small graph as one large graph, so that BP fills its SIMD registers and starts once."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.variables import Variables
from beliefmesh.scheduler.bp.result import BeliefResult

_ENTRIES_AT_ONCE = 1 << 17  # so that the messages stay in cache


class Answers(NamedTuple):
    """One row for each case. `log_values` is log Z, or for MAP the score of the assignment in `values`.

    For marginals, `values` has the probabilities of all states. For log Z alone it has no columns.
    """

    log_values: NDArray[np.float64]
    values: NDArray[Any]


def copies_at_once(graph: FrozenGraph) -> int:
    size = sum(len(group) * max(sum(group.shape), group.entries_per_factor // 4) for group in graph.groups)
    return max(1, _ENTRIES_AT_ONCE // max(size, int(graph.variables.offsets[-1]), 1))


def tile(graph: FrozenGraph, copies: int) -> FrozenGraph:
    """Copies that share nothing. The variables of each come after those of the one before."""
    groups = []
    for group in graph.groups:
        copy, rows = np.divmod(np.arange(copies * len(group)), len(group))
        tiled: Any = group.select(rows)
        shifts = (copy * graph.num_variables).astype(np.int32)[:, None]
        groups.append(replace(tiled, ids=tiled.ids + copy * graph.num_factors, scopes=tiled.scopes + shifts))
    return FrozenGraph(Variables(np.tile(graph.variables.cardinalities, copies)), tuple(groups))


def untile(result: BeliefResult, copies: int) -> Answers:
    """Each copy's part of a result on a tiled graph."""
    if result.task == "map":
        decoded, likeliest = (states.reshape(copies, -1) for states in result.candidates())
        scores = [_scores(result.graph, result.evidence, states) for states in (decoded, likeliest)]
        return Answers(np.maximum(*scores), np.where((scores[0] >= scores[1])[:, None], decoded, likeliest))
    log_z, size = np.zeros(copies), len(result.variables) // copies
    for variables, terms in result.log_z_terms():
        log_z += np.bincount(variables // size, np.einsum("ij->i", terms), copies)
    for group in result.graph.groups:
        if not group.shape:
            log_z += np.broadcast_to(group.log_tables(), len(group)).reshape(copies, -1).sum(axis=1)
    assert result.probabilities is not None
    return Answers(
        log_z, result.probabilities.reshape(copies, -1)[:, : None if result.task == "marginals" else 0]
    )


def _scores(graph: FrozenGraph, evidence: Evidence, states: NDArray[np.int64]) -> NDArray[np.float64]:
    (copies, size), flat = states.shape, states.ravel()
    scores = sum(
        (group.log_scores(flat).reshape(copies, -1).sum(axis=1) for group in graph.groups), np.zeros(copies)
    )
    for group in evidence.as_factors(graph.variables.cardinalities):
        scores += np.bincount(group.scopes[:, 0] // size, group.log_scores(flat), copies)
    return scores
