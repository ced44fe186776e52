from collections import Counter

import networkx as nx
import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.kernels import LabelledGraph, ShortestPath, WeisfeilerLehman


@pytest.fixture(scope="module")
def graphs():
    rng = np.random.default_rng(0)
    made = [nx.gnp_random_graph(int(size), 0.25, seed=int(size)) for size in rng.integers(1, 14, 25)]
    for graph in made:
        nx.set_node_attributes(graph, {node: str(rng.choice(["C", "N"])) for node in graph}, "label")
    return [nx.Graph(), *made]


def products(counts):
    return np.array([[sum(a[key] * b[key] for key in a) for b in counts] for a in counts])


def subtrees(graph, iterations):
    labels, counts = dict(graph.nodes(data="label")), Counter()
    for _ in range(iterations + 1):
        counts.update(labels.values())
        labels = {node: (labels[node], *sorted(labels[other] for other in graph[node])) for node in graph}
    return counts


def paths(graph):
    label = dict(graph.nodes(data="label"))
    lengths = nx.all_pairs_shortest_path_length(graph)
    return Counter((label[u], label[v], d) for u, reached in lengths for v, d in reached.items() if u != v)


@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_weisfeiler_lehman_counts_subtrees(graphs, iterations):
    expected = products([subtrees(graph, iterations) for graph in graphs])
    assert np.array_equal(WeisfeilerLehman(iterations)(graphs), expected)
    assert np.array_equal(WeisfeilerLehman(iterations)(graphs[3:5], graphs[9:]), expected[3:5, 9:])


def test_shortest_path_counts_paths(graphs):
    assert np.array_equal(ShortestPath()(graphs), products([paths(graph) for graph in graphs]))


def test_shortest_path_on_a_graph_that_spans_batches():
    n = 1500
    matrix = ShortestPath()([nx.path_graph(2), nx.path_graph(n), nx.path_graph(3)])
    assert matrix[1].tolist() == [4 * (n - 1), sum(4 * d * d for d in range(n)), 8 * (n - 1) + 4 * (n - 2)]


@pytest.mark.parametrize("kind", [WeisfeilerLehman, ShortestPath])
def test_every_spelling_of_a_graph_is_the_same(kind):
    named = nx.Graph([("b", "c"), ("a", "b")])
    nx.set_node_attributes(named, {"a": 1, "b": 2.0, "c": np.int8(1)}, "atom")
    once, twice = [[0, 1], [1, 2]], [[0, 1], [1, 0], [2, 1], [1, 2]]
    same = [named, LabelledGraph([1, 2, 1], once), LabelledGraph(np.array([1.0, 2, 1]), twice)]
    np.testing.assert_allclose(kind(label="atom", normalize=True)(same), 1)
    assert kind(normalize=True)([nx.Graph(), LabelledGraph([], [])]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.DiGraph([(0, 1)]), "Graph 0 is directed"),
        (nx.karate_club_graph(), r"no attribute 'label', only \['club'\]"),
        (LabelledGraph([1, 2], [[0, 2]]), r"edge \[0, 2\], but 2 nodes"),
        ("text", "Row 0 must be a NetworkX graph"),
    ],
)
def test_bad_graphs_are_named(graph, message):
    with pytest.raises(bm.InputError, match=message):
        WeisfeilerLehman()([graph])
