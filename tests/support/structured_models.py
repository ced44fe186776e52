"""Each kind of structured factor, beside a dense table written straight from its definition."""

import itertools
import math

import numpy as np

import beliefmesh as bm


def log_table(shape, weight_of):
    logs = [weight_of(states) for states in itertools.product(*map(range, shape))]
    return np.array(logs, dtype=float).reshape(shape)


def allowed(truth):
    return 0.0 if truth else -math.inf


def noisy_or_table(probabilities, leak):
    def weight_of(states):
        off = (1 - leak) * np.prod(1 - probabilities[np.array(states[:-1], bool)])
        weight = 1 - off if states[-1] else off
        return math.log(weight) if weight else -math.inf

    return log_table((2,) * (len(probabilities) + 1), weight_of)


def potts(rng, count, states=5, low=0.0, high=2.0):
    strengths = rng.uniform(low, high, count) if low > -math.inf else np.full(count, low)
    return bm.factors.potts(strengths), [np.where(np.eye(states), strength, 0.0) for strength in strengths]


def linear(rng, count, states=8, truncation=3.5, scale=1.0):
    slopes, gaps = rng.uniform(-scale, scale, count), abs(np.arange(states) - np.arange(states)[:, None])
    return bm.factors.truncated_linear(slopes, truncation), [
        -s * np.minimum(gaps, truncation) for s in slopes
    ]


def parity(rng, count, arity=5):
    odds = rng.random(count) < 0.5
    tables = [log_table((2,) * arity, lambda x, odd=odd: allowed(sum(x) % 2 == odd)) for odd in odds]
    return bm.factors.parity(odds), tables


def logical_or(rng, count, arity=4):
    return bm.factors.logical_or(), [log_table((2,) * arity, lambda x: allowed(any(x[:-1]) == x[-1]))] * count


def logical_and(rng, count, arity=4):
    return bm.factors.logical_and(), [
        log_table((2,) * arity, lambda x: allowed(all(x[:-1]) == x[-1]))
    ] * count


def noisy_or(rng, count, arity=5, extremes=False):
    chances = rng.choice([0, 0.3, 1], (count, arity)) if extremes else rng.random((count, arity))
    tables = [noisy_or_table(row[:-1], row[-1]) for row in chances]
    return bm.factors.noisy_or(chances[:, :-1], chances[:, -1]), tables


def sparse(rng, count, shape=(3, 2, 4), entries=14, scale=1.0):
    states = np.unravel_index(rng.choice(math.prod(shape), entries, replace=False), shape)
    logs, tables = rng.normal(scale=scale, size=(count, entries)), np.full((count, *shape), -np.inf)
    tables[(slice(None), *states)] = logs
    return bm.factors.sparse(np.transpose(states), logs, log=True), tables


def twin_graphs(formula, tables, unary, scopes=None):
    """The structured graph and the dense one. `unary(shape)` gives log weights. By default no two meet."""
    count, *shape = np.shape(tables)
    scopes = np.arange(count * len(shape)).reshape(count, -1) if scopes is None else scopes
    sizes = np.full(scopes.max() + 1, shape[0])
    sizes[scopes] = shape
    graphs, priors = (bm.FactorGraph(), bm.FactorGraph()), {k: unary(((sizes == k).sum(), k)) for k in shape}
    for graph, factors in zip(graphs, [{"tables": formula}, {"tables": tables, "log": True}], strict=True):
        graph.add_variables(len(sizes), sizes)
        graph.add_factors(scopes, **factors)
        for states, logs in priors.items():
            graph.add_factors(np.flatnonzero(sizes == states)[:, None], logs, log=True)
    return graphs
