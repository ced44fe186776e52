"""Models for the tests of belief propagation, and a plain implementation to compare with."""

import numpy as np
from scipy.special import logsumexp, softmax

import beliefmesh as bm


def grid_edges(side):
    ids = np.arange(side * side).reshape(side, side)
    across, down = [ids[:, :-1], ids[:, 1:]], [ids[:-1], ids[1:]]
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in (across, down)])


def grid(side, states=2, coupling=0.3, shared=False, seed=0):
    rng, edges, graph = np.random.default_rng(seed), grid_edges(side), bm.FactorGraph()
    x = graph.add_variables(side * side, states)
    graph.add_factors(x[:, None], rng.normal(size=(len(x), states)), log=True)
    tables = rng.normal(scale=coupling, size=(1 if shared else len(edges), states, states))
    graph.add_factors(edges, tables, log=True)
    return graph


def plain_flooding(model, iterations, damping=0.5, maximum=False):
    """Textbook BP in logarithms, one factor at a time. Unary factors' messages are there from the start."""
    graph, factors = model.freeze(), []
    for group in graph.groups:
        factors += zip(
            group.scopes, np.broadcast_to(group.log_tables(), (len(group), *group.shape)), strict=True
        )
    messages = [[table] if len(s) == 1 else [np.zeros(k) for k in table.shape] for s, table in factors]
    places = [[] for _ in range(graph.num_variables)]
    for f, (scope, _) in enumerate(factors):
        for slot, variable in enumerate(scope):
            places[variable].append((f, slot))

    def product(variable, leaving=None):
        start = np.zeros(graph.variables.cardinalities[variable])
        return sum((messages[f][slot] for f, slot in places[variable] if f != leaving), start)

    def updated(f, slot):
        scope, table = factors[f]
        others = tuple(axis for axis in range(len(scope)) if axis != slot)
        table = sum((product(scope[axis], f)[np.indices(table.shape)[axis]] for axis in others), table)
        new = (np.max if maximum else logsumexp)(table, axis=others) if others else table
        return damping * messages[f][slot] + (1 - damping) * (new - new.max())

    for _ in range(iterations):
        messages = [[updated(f, slot) for slot in range(len(s))] for f, (s, _) in enumerate(factors)]
    return np.concatenate([softmax(product(variable)) for variable in range(graph.num_variables)])
