"""`sample_cases`: synthetic cases from a Bayesian network."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.graph import Model
from beliefmesh.scheduler.sampling.proposals import ancestral_proposal, unconditioned
from beliefmesh.scheduler.sampling.result import collect
from beliefmesh.scheduler.sampling.simd import random_keys
from beliefmesh.scheduler.sampling.weights import rows_of
from beliefmesh.scheduler.variational.method import check_count


def sample_cases(network: Model, count: int, seed: int | None = None) -> NDArray[np.int32]:
    """Independent draws from a Bayesian network, as a (count, variables) array of state indices.

    `fit_network` and `infer_cases` take the array as it is. A larger `count` begins with the same cases.
    """
    batches = case_batches(network, count, seed)
    return collect(batches, count, network.freeze().num_variables)


def case_batches(network: Model, count: int, seed: int | None) -> Iterator[NDArray[np.int32]]:
    """The rows of `sample_cases`, a few thousand at a time."""
    check_count("The number of cases", count)
    graph = network.freeze() if hasattr(network, "freeze") else None
    if graph is None or not getattr(graph, "is_bayesian", False):
        raise InputError(
            f"Cases are drawn from a Bayesian network, not a {type(network).__name__}. "
            "For a factor graph, use infer(graph).sample(count)."
        )
    graph = graph.as_tables()
    proposal, (key,) = ancestral_proposal(graph, unconditioned(graph, Evidence())), random_keys(seed, 1)
    return (states.astype(np.int32) for states, _ in rows_of(proposal, key, range(count)))
