import networkx as nx
import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.models.network import generators
from beliefmesh.models.network.generators import sparse_ids, synthetic_network


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(generators, "_BATCH", 700)


def test_a_square_grid_is_the_one_that_networkx_makes():
    expected = nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30), ordering="sorted")
    assert synthetic_network("grid", 900).edges().tolist() == sorted(map(sorted, expected.edges))


@pytest.mark.parametrize("nodes", [4, 5, 7, 13, 1001])
def test_a_grid_may_have_a_short_last_row(nodes):
    graph = nx.Graph(synthetic_network("grid", nodes).edges().tolist())
    assert sorted(graph) == list(range(nodes))
    assert nx.is_connected(graph) and nx.is_bipartite(graph) and max(dict(graph.degree).values()) <= 4


@pytest.mark.parametrize(("nodes", "degree"), [(4, 3), (9, 8), (10, 3), (101, 4), (2000, 7), (9000, 2)])
def test_regular_networks_are_exactly_regular(nodes, degree):
    edges = synthetic_network("regular", nodes, degree=degree).edges()
    assert (edges[:, 0] < edges[:, 1]).all()
    assert np.bincount(edges.ravel()).tolist() == [degree] * nodes


@pytest.mark.parametrize(("kind", "hubs"), [("planted", False), ("power-law", True)])
def test_communities_have_the_homophily_and_degrees_asked_for(kind, hubs):
    network = synthetic_network(kind, 10_001, degree=12, classes=3, homophily=0.7, seed=4)
    edges = network.edges()
    degrees, classes = np.bincount(edges.ravel()), network.classes_of(np.arange(network.nodes))
    assert (edges[:, 0] < edges[:, 1]).all() and len(degrees) == network.nodes and degrees.min() >= 1
    assert degrees.mean() == pytest.approx(12, rel=0.1)
    assert (degrees.max() > 1000) == hubs
    assert np.mean(classes[edges[:, 0]] == classes[edges[:, 1]]) == pytest.approx(0.7, abs=0.02)


def test_the_seed_decides_edges_and_known_nodes():
    first, again, other = (synthetic_network("planted", 5000, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.edges(), again.edges())
    assert not np.array_equal(first.edges()[:100], other.edges()[:100])
    assert len(first.known(0.1)) == pytest.approx(500, rel=0.15)
    assert first.known(0.1).tolist() == [*first.known(0.1, 0, 1234), *first.known(0.1, 1234, 9999)]
    assert first.known(0.1).tolist() != other.known(0.1).tolist()


def test_sparse_ids_are_distinct_and_positive():
    ids = sparse_ids(np.arange(100_000))
    assert len(set(ids.tolist())) == len(ids) and ids.min() >= 0 and ids.max() > 2**62


@pytest.mark.parametrize(
    ("kind", "nodes", "options", "message"),
    [
        ("powerlaw", 100, {}, "Did you mean 'power-law'"),
        ("grid", 100, {"degree": 4}, "takes no degree"),
        ("regular", 11, {"degree": 3}, "exactly 3 neighbours"),
        ("planted", 100, {"homophily": 2}, "from 0 to 1"),
        ("power-law", 100, {"exponent": 2}, "above 2"),
        ("planted", 8, {}, "below the 8 nodes"),
        ("grid", 2**31, {}, "at most"),
    ],
)
def test_bad_options_are_refused(kind, nodes, options, message):
    with pytest.raises(bm.InputError, match=message):
        synthetic_network(kind, nodes, **options)
