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


def linked_through_a_third():
    """Variables 0 and 2 share no factor, and almost always agree."""
    graph = bm.FactorGraph()
    graph.add_variables(5, [3, 3, 3, 2, 2])
    graph.add_factors([[0, 1], [1, 2]], 50 * np.eye(3) + 1)
    graph.add_factor([2, 3], [[1, 2], [0, 1], [3, 1]])
    graph.add_factor([3, 4], [[2, 1], [1, 3]])
    return graph


@pytest.mark.parametrize("method", [bm.GeneralizedBP(size=1), bm.LoopCorrectedBP(), None])
@pytest.mark.parametrize("query", [[0, 2], [0, 3, 2], [2, 4, 0], [3]])
def test_an_approximate_joint_keeps_the_dependence(method, query, monkeypatch):
    monkeypatch.setattr(default, "is_worth_ordering", lambda _: False)
    graph, evidence = linked_through_a_third(), {4: 1, 0: [0.2, 0.0, 0.7]}
    result = bm.infer(graph, evidence, query=query, method=method)
    assert (result.converged, result.query) == (True, tuple(query))
    np.testing.assert_allclose(result.joint, marginal(log_joint(graph, evidence), *query), atol=1e-6)


def test_a_joint_that_is_cut_short_or_too_large_says_so():
    with pytest.warns(bm.ConvergenceWarning):
        result = bm.infer(linked_through_a_third(), query=[0, 2], method="gbp", time_limit=1e-9)
    assert not result.exact
    with pytest.raises(bm.TooLargeError, match="511 runs"):
        bm.infer(complete(50), query=range(9), method="mf")


def test_a_failed_search_leaves_time_for_an_answer(monkeypatch):
    left = []
    monkeypatch.setattr(default, "_exactly", lambda _, clock: setattr(clock, "_start", clock._start - 100))
    monkeypatch.setattr(default, "_approximately", lambda _, clock: left.append(clock.seconds))
    monkeypatch.setattr(default, "_HURRIED_SECONDS", 50)
    assert bm.infer(complete(5), time_limit=60).converged
    assert left[0] >= 150
