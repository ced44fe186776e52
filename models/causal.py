"""Two-layer directed models: naive Bayes, and networks of noisy-OR gates."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.base.errors import InputError
from beliefmesh.models.matrices import as_sparse, one_for_each, require_entries, rows_by_length
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import FactorGraph
from beliefmesh.nodes.structured.logic import noisy_or
from beliefmesh.nodes.tables import as_numbers


def naive_bayes(
    prior: ArrayLike,
    features: Mapping[str, ArrayLike] | Iterable[ArrayLike],
    *,
    states: Mapping[str, Iterable[str]] | None = None,
) -> BayesianNetwork:
    """A variable "class", with id 0, and features that are independent given it.

    Args:
        prior: The probability of each class.
        features: P(feature | class) as a (classes, states) table for each feature: by name, or in a list,
            in which case they are called "x0", "x1" and so on.
        states: The names of the states of "class" and of any features.
    """
    named = dict(
        features if isinstance(features, Mapping) else ((f"x{i}", t) for i, t in enumerate(features))
    )
    network, unused = BayesianNetwork(), dict(states or {})
    for name, table in [("class", prior), *named.items()]:
        values = np.atleast_1d(as_numbers(table, f"The table of {name}"))
        variable = network.add_variable(name, unused.pop(name, values.shape[-1]))
        network.add_cpt(name, ["class"] if variable else [], values)
    if unused:
        raise InputError(f'states names {next(iter(unused))!r}, which is neither "class" nor a feature.')
    return network


def noisy_or_network(priors: ArrayLike, links: Any, leaks: ArrayLike = 0.0) -> FactorGraph:
    """Independent binary causes, and effects that are each a noisy-OR of some of them. The causes come first.

    Args:
        priors: The probability that a cause is on: one number, or one for each.
        links: (causes, effects), dense or sparse: the probability that a cause turns an effect on.
        leaks: The probability that an effect comes on by itself: one number, or one for each.
    """
    matrix = as_sparse(links, "The matrix of links")
    require_entries(matrix, (matrix.data >= 0) & (matrix.data <= 1), "Links must be from 0 to 1")
    (causes, effects), parents = matrix.shape, matrix.T.tocsr()
    on, leaking = one_for_each(priors, causes, "The priors"), one_for_each(leaks, effects, "The leaks")
    if (wrong := (on < 0) | (on > 1)).any():
        raise InputError(
            f"Priors must be from 0 to 1, but that of cause {wrong.argmax()} is {on[wrong][0]:g}."
        )
    graph = FactorGraph()
    graph.add_factors(graph.add_variables(causes + effects)[:causes, None], np.column_stack([1 - on, on]))
    for children, entries in rows_by_length(parents):
        scopes = np.column_stack([parents.indices[entries], causes + children])
        graph.add_factors(scopes, noisy_or(parents.data[entries], leaking[children]))
    return graph
