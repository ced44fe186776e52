"""Models for the samplers' tests."""

import numpy as np

import beliefmesh as bm


def random_network(seed, variables=7, states=3):
    """Each variable has up to two earlier ones as parents."""
    rng, network = np.random.default_rng(seed), bm.BayesianNetwork()
    for child in range(variables):
        network.add_variable(f"v{child}", states)
        parents = rng.choice(child, min(child, 2), replace=False).tolist() if child else []
        network.add_cpt(child, parents, rng.dirichlet(np.full(states, 1.5), (states,) * len(parents)))
    return network


def ferromagnet(side, coupling, field=0.0):
    graph = bm.FactorGraph()
    ids = graph.add_variables(side * side, 2).reshape(side, side)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    edges = np.concatenate([np.stack([one.ravel(), other.ravel()], axis=1) for one, other in pairs])
    graph.add_factors(edges, coupling * (2 * np.eye(2) - 1), log=True)
    graph.add_factors(ids.reshape(-1, 1), np.array([0.0, field]), log=True)
    return graph
