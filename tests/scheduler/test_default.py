import numpy as np
import pytest
from enumeration import log_joint, marginal, random_graph

import beliefmesh as bm
from beliefmesh.scheduler import default


def weakly_coupled(edges):
    graph = bm.FactorGraph()
    ids = graph.add_variables(int(edges.max()) + 1)
    graph.add_factors(ids[:, None], [0.4, 0.6])
    graph.add_factors(edges, [[1.01, 1], [1, 1.01]])
    return graph


def complete(count):
    return weakly_coupled(np.transpose(np.triu_indices(count, 1)))


def test_exact_where_it_fits():
    graph = random_graph(3)
    result = bm.infer(graph)
    assert (result.exact, result.method) == (True, "junction tree")
    np.testing.assert_allclose(result.marginal(2), marginal(log_joint(graph), 2))


def test_approximate_where_it_does_not():
    result = bm.infer(complete(50))
    assert result.converged
    assert not result.exact
    with pytest.raises(bm.TooLargeError, match="width 49"):
        bm.infer(complete(50), task="map", query=[0])


def test_evidence_and_the_time_limit_change_what_fits():
    assert bm.infer(complete(50), dict.fromkeys(range(40), 0)).exact
    assert not bm.infer(complete(34), time_limit=5).exact


def test_very_large_graphs(monkeypatch):
    monkeypatch.setattr(default, "_VERY_LARGE", 100)
    monkeypatch.setattr(default, "_FEW_LOOPS", 5)
    ids = np.arange(200)
    chain, ring = np.stack([ids[:-1], ids[1:]], axis=1), np.stack([ids, np.roll(ids, 1)], axis=1)
    on_chain, on_ring = bm.infer(weakly_coupled(chain)), bm.infer(weakly_coupled(ring))
    assert on_chain.exact
    assert "BP" in on_chain.method
    assert on_ring.exact
    assert not bm.infer(complete(12)).exact
