"""What the samplers ask of a model: its tables under the evidence, and the arcs of a Bayesian network."""

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError
from beliefmesh.nodes.dag import parents_first, reachable
from beliefmesh.nodes.frozen import FlatFactors, FrozenGraph
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.method import tables_for
from beliefmesh.scheduler.variational.tables import Indices, Tables


def tables_of(problem: Problem, keeps_scopes: bool = False) -> AbstractContextManager[Tables]:
    """The whole model whatever the question, without the states that evidence and zeros plainly rule out."""
    return tables_for(replace(problem, task="marginals", query=None), keeps_scopes)


def size_of(graph: FrozenGraph) -> tuple[int, int]:
    """The number of edges of the factor graph, and of table entries that it stores."""
    return sum(group.scopes.size for group in graph.tables), sum(group.values.size for group in graph.tables)


def nothing_found(problem: Problem, effort: str) -> ImpossibleEvidenceError:
    evidence = problem.evidence
    subject = f"the evidence ({evidence.describe(problem.graph.variables)})" if evidence else "the model"
    return ImpossibleEvidenceError(
        f"No state consistent with {subject} was found in {effort}. Either there is none, or such states "
        "are too rare for this sampler. An exact method can tell which."
    )


class Arcs:
    """The arcs of a Bayesian network. `order` has every variable after its parents."""

    def __init__(self, graph: FrozenGraph) -> None:
        families = graph.flat.scopes.tolist()
        self._parents = [families[a : b - 1] for a, b in pairwise(graph.flat.scope_offsets.tolist())]
        children: list[list[int]] = [[] for _ in self._parents]
        for child, parents in enumerate(self._parents):
            for parent in parents:
                children[parent].append(child)
        self.order: Indices = np.array(parents_first(self._parents, children), dtype=np.int64)

    def barren(self, observed: list[int]) -> NDArray[np.bool_]:
        """Which variables are not observed, and have no observed descendant."""
        is_barren = np.ones(len(self.order), np.bool_)
        is_barren[[variable for variable, _ in reachable(observed, self._parents)]] = False
        return is_barren


def split_barren(problem: Problem, model: Tables) -> tuple[Tables, Indices]:
    """The model without its barren variables, and the free ones among them with parents first.

    They tell the others nothing, so they can be drawn last, from their own tables. All ids stay the same.
    """
    if not problem.graph.is_bayesian:
        return model, np.empty(0, np.int64)
    arcs = Arcs(problem.graph)
    is_barren = arcs.barren([*problem.evidence.hard, *problem.evidence.soft])
    offsets, scopes, starts, values = model.factors
    is_kept = np.append(~is_barren, np.ones(len(starts) - len(is_barren), np.bool_))
    factors = FlatFactors(
        offsets_of(np.diff(offsets) * is_kept),
        scopes[is_kept.repeat(np.diff(offsets))],
        np.where(is_kept, starts, len(values)),
        np.append(values, 0.0),
    )
    core = Tables(factors, model.domains._replace(sizes=np.where(is_barren, 1, model.sizes)))
    return core, arcs.order[(is_barren & (model.sizes > 1))[arcs.order]]


def joint_cells(model: Tables, query: tuple[int, ...], states: NDArray[np.floating]) -> Indices:
    """Places in the query's joint table. `states` has the query's variables along its second axis."""
    starts, cells = model.domains.offsets, np.zeros_like(states[:, 0], dtype=np.int64)
    for axis, variable in enumerate(query):
        cells *= starts[variable + 1] - starts[variable]
        cells += model.domains.states[starts[variable] + states[:, axis].astype(np.int64)]
    return cells


def joint_size(problem: Problem) -> int:
    """The number of entries in the query's joint table, or 0 if there is no query."""
    sizes = problem.graph.variables.cardinalities
    return math.prod(sizes[list(problem.query)].tolist()) if problem.query else 0
