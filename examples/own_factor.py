"""A kind of factor defined in this script, running on Ray workers: python examples/own_factor.py

It matches people to jobs: each takes at most one job, and each job goes to at most one person.
"""

import math

import numpy as np

import beliefmesh as bm
from beliefmesh.rules import Rule, like, log_add


def at_most_one_messages(arity, sizes, parameters, cavities, messages, scratch):
    """Given that a variable is 0, none of the others is 1 or one is. Given that it is 1, none is."""
    is_maximum, others = sizes[0], parameters[0]
    for slot in range(arity):
        scratch[slot] = others
        others = max(others, cavities[slot]) if is_maximum else log_add(others, cavities[slot])
    later = like(scratch, -math.inf)
    for slot in range(arity - 1, -1, -1):
        messages[slot] = -(max(scratch[slot], later) if is_maximum else log_add(scratch[slot], later))
        later = max(later, cavities[slot]) if is_maximum else log_add(later, cavities[slot])


class AtMostOne(bm.factors.StructuredFactors):
    """At most one binary variable is 1. The parameter is the log-potential of none being so."""

    def log_potentials(self, states):
        ones = states.sum(axis=0)
        return np.where(ones == 0, self.parameters, np.where(ones == 1, 0.0, -np.inf))

    def rule(self, maximum, dtype):
        return Rule(at_most_one_messages, (int(maximum),), self.parameters, scratch=len(self.shape))


def matching(gains):
    graph = bm.FactorGraph()
    pairs = graph.add_variables(gains.size).reshape(gains.shape)
    graph.add_factors(pairs, AtMostOne.given([-0.5]))  # an idle person has a cost
    graph.add_factors(pairs.T, AtMostOne.given([0.0]))
    return graph, np.stack([np.ones(gains.size), np.exp(gains.ravel())], axis=1)


if __name__ == "__main__":
    graph, likelihoods = matching(np.array([[2.0, 1.8], [1.5, 0.2]]))
    here = bm.infer(graph, likelihoods, method="bp")
    print("exact best matching:", bm.infer(graph, likelihoods, task="map", method="jt").assignment)
    with bm.Cluster(workers=2) as cluster:
        print(
            "on two workers:     ",
            bm.infer(graph, likelihoods, task="map", method="bp", cluster=cluster).assignment,
        )
        with bm.Cluster(placement="per-node") as actors:
            there = bm.infer(graph, likelihoods, method="bp", cluster=actors)
    print(f"one actor for each node: marginals within {abs(there.marginals() - here.marginals()).max():.0e}")
