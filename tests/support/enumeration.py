"""Small random models, and their answers by brute force."""

import numpy as np
from scipy.special import logsumexp

import beliefmesh as bm
from beliefmesh.nodes.evidence import resolve_evidence


def log_joint(model, evidence=None):
    """The unnormalised log probability of every assignment, with one axis for each variable."""
    graph = model.freeze()
    sizes = graph.variables.cardinalities
    states = np.indices(sizes, sparse=True)
    total = np.zeros(sizes)
    for group in graph.groups:
        tables = np.broadcast_to(group.log_tables(), (len(group), *group.shape))
        for scope, table in zip(group.scopes, tables, strict=True):
            total = total + table[tuple(states[v] for v in scope)]
    observed = resolve_evidence(graph.variables, evidence)
    for variable, state in observed.hard.items():
        total = np.where(states[variable] == state, total, -np.inf)
    with np.errstate(divide="ignore"):
        for variable, weights in observed.soft.items():
            total = total + np.log(weights)[states[variable]]
    return total


def marginal(joint, *variables):
    """The joint probabilities of some variables, in the order given."""
    return np.einsum(np.exp(joint - logsumexp(joint)), range(joint.ndim), variables)


def random_table(rng, shape, zeros=0.0, scale=1.0):
    """Log-potentials. The all-zero assignment stays possible, whatever the share of zeros."""
    table = rng.normal(scale=scale, size=shape)
    table.flat[1:] = np.where(rng.random(table.size - 1) < zeros, -np.inf, table.flat[1:])
    return table


def random_graph(seed, variables=7, factors=10, most_states=3, most_arity=3, **table_options):
    rng = np.random.default_rng(seed)
    graph = bm.FactorGraph()
    sizes = rng.integers(1, most_states + 1, variables)
    graph.add_variables(variables, sizes)
    for _ in range(factors):
        scope = rng.choice(variables, rng.integers(1, most_arity + 1), replace=False)
        graph.add_factor(scope, random_table(rng, sizes[scope], **table_options), log=True)
    return graph


def random_forest(seed, variables=8, most_states=3, **table_options):
    rng = np.random.default_rng(seed)
    graph = bm.FactorGraph()
    sizes = rng.integers(1, most_states + 1, variables)
    graph.add_variables(variables, sizes)
    waiting = list(rng.permutation(variables))
    joined = [waiting.pop()]
    scopes = [[v] for v in range(variables) if rng.random() < 0.6]
    while waiting:
        new = [waiting.pop() for _ in range(min(len(waiting), rng.integers(1, 3)))]
        if rng.random() < 0.85:
            scopes.append(rng.permutation([rng.choice(joined), *new]))
        joined += new
    for index in rng.permutation(len(scopes)):
        graph.add_factor(scopes[index], random_table(rng, sizes[scopes[index]], **table_options), log=True)
    return graph
