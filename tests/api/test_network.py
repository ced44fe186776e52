import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import beliefmesh as bm
from beliefmesh.models.network.generators import synthetic_network

PRECISE = bm.LoopyBP(tol=1e-12, damping=0.1)
TREE = [(0, 1, 2.0), (1, 2, 1.0), (1, 3, 0.5), (3, 4, 3.0), (3, 5, 1.0), (5, 6, 2.5)]
MATRICES = {
    "binary": [[0.8, 0.2], [0.2, 0.8]],
    "lopsided": [[5, 1], [1, 2]],
    "sameness": [[6, 1, 1], [1, 6, 1], [1, 1, 6]],
    "general": [[1, 7, 2], [7, 0.5, 3], [2, 3, 5]],
}


def tables_of(edges, matrix, scale_by_degree):
    ends, weights = np.array(edges)[:, :2].astype(int), np.array(edges)[:, 2]
    degrees = np.bincount(ends.ravel(), weights.repeat(2))
    strengths = weights / (np.sqrt(degrees[ends].prod(axis=1)) if scale_by_degree else weights.max())
    return ends, 1 + strengths[:, None, None] * (np.array(matrix) / np.mean(matrix) - 1)


def planted(share, kind="planted", nodes=3000, **options):
    network = synthetic_network(kind, nodes, **options)
    truth, labels = network.classes_of(np.arange(nodes)), np.full(nodes, -1)
    labels[network.known(share)] = truth[network.known(share)]
    return network.edges(), labels, truth


def spreading(edges, labels):
    adjacency = sparse.csr_array((np.ones(len(edges)), edges.T), shape=(len(labels),) * 2)
    scales = sparse.diags_array(np.bincount(edges.ravel()) ** -0.5)
    step, seeds = 0.9 * scales @ (adjacency + adjacency.T) @ scales, labels[:, None] == np.unique(labels)[1:]
    scores = seeds
    for _ in range(100):
        scores = step @ scores + seeds
    return scores.argmax(axis=1)


@pytest.mark.parametrize("scale_by_degree", [True, False])
@pytest.mark.parametrize("name", MATRICES)
def test_beliefs_on_a_tree_are_those_of_enumeration(name, scale_by_degree):
    matrix = MATRICES[name]
    priors = np.random.default_rng(0).dirichlet(np.ones(len(matrix)), 7)
    priors[4] = np.eye(len(matrix))[1]
    states = np.array(list(itertools.product(range(len(matrix)), repeat=7)))
    weights = priors[np.arange(7), states].prod(axis=1)
    for (first, second), table in zip(*tables_of(TREE, matrix, scale_by_degree), strict=True):
        weights *= table[states[:, first], states[:, second]]
    expected = [np.bincount(column, weights) / weights.sum() for column in states.T]
    result = bm.propagate(
        TREE, priors=priors, compatibility=matrix, scale_by_degree=scale_by_degree, method=PRECISE
    )
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-10)
    assert result.converged and not (result.exact or result.estimated or result.calibrated)


@pytest.mark.parametrize("name", MATRICES)
def test_beliefs_with_loops_are_those_of_bp_on_full_tables(name):
    edges, labels, _ = planted(0.1, "power-law", 1200, classes=len(MATRICES[name]))
    rows = np.c_[edges, np.random.default_rng(0).uniform(0.1, 2, len(edges))]
    graph = bm.FactorGraph()
    graph.add_variables(len(labels), states=len(MATRICES[name]))
    graph.add_factors(*tables_of(rows, MATRICES[name], True))
    evidence = {node: label for node, label in enumerate(labels.tolist()) if label >= 0}
    result = bm.propagate(rows, labels, compatibility=MATRICES[name], method=PRECISE)
    np.testing.assert_allclose(
        result.probabilities, bm.infer(graph, evidence, method=PRECISE).marginals(), atol=1e-9
    )


@pytest.mark.parametrize("name", ["cora", "polblogs", "github"])
def test_defaults_beat_label_spreading_on_public_graphs(data, name):
    edges, truth = (np.loadtxt(data / f"graphs/{name}.{kind}.gz", dtype=int) for kind in ("edges", "labels"))
    nodes, edges = np.unique(edges, return_inverse=True)
    truth, gains = truth[nodes, 1], []
    for seed in range(3):
        hidden = np.random.default_rng(seed).random(len(truth)) > 0.1
        labels = np.where(hidden, -1, truth)
        ours, theirs = bm.propagate(edges, labels).labels, spreading(edges, labels)
        gains.append((ours == truth)[hidden].mean() - (theirs == truth)[hidden].mean())
    assert min(gains) > -0.01 and np.mean(gains) > {"cora": 0.01, "polblogs": -0.003, "github": 0.03}[name]


@pytest.mark.parametrize(("classes", "degree"), [(5, 20), (10, 10), (30, 10)])
def test_no_class_floods_a_network_of_many(classes, degree):
    edges, labels, truth = planted(0.08, classes=classes, degree=degree, homophily=0.6)
    accuracy = np.mean(bm.propagate(edges, labels).labels == truth)
    assert accuracy > np.mean(spreading(edges, labels) == truth) - 0.06


@pytest.mark.parametrize("classes", [2, 3])
def test_opposites_that_attract_are_noticed(classes):
    edges, labels, truth = planted(0.15, classes=classes, homophily=0.03)
    result = bm.propagate(edges, labels)
    assert result.compatibility.diagonal().max() < 0.15 and np.mean(result.labels == truth) > 0.8


def test_a_data_frame_of_compatibilities_may_list_its_rows_in_any_order():
    frame = pd.DataFrame([[2, 5], [1, 2]], index=["b", "a"], columns=["a", "b"])
    result = bm.propagate(TREE, {0: "a", 4: "b"}, compatibility=frame)
    np.testing.assert_allclose(result.compatibility, np.array([[1, 2], [2, 5]]) / 5)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", -1, None, -1, "b"],
        pd.Series(["a", None, None, None, "b"], dtype="string"),
        pd.Series(["a", -1, -1, -1, "b"]),
        pd.Series({4: "b", 0: "a"}),
        pd.DataFrame({"kind": ["b", "a"]}, index=[4, 0]),
        pd.DataFrame({"who": [4, 2, 0], "kind": ["b", None, "a"]}).convert_dtypes(),
    ],
)
def test_all_forms_of_labels_agree(labels):
    expected = bm.propagate(TREE, {0: "a", 4: "b"})
    np.testing.assert_array_equal(bm.propagate(TREE, labels).probabilities, expected.probabilities)


def test_priors_may_have_their_nodes_in_the_index():
    frame, rows = (
        pd.DataFrame({"a": [0.2, 0.9], "b": [0.8, 0.1]}, index=[4, 0]),
        {4: [0.2, 0.8], 0: [0.9, 0.1]},
    )
    found, expected = (bm.propagate(TREE, priors=priors) for priors in (frame, rows))
    np.testing.assert_array_equal(found.probabilities, expected.probabilities)


def test_one_known_hub_does_not_decide_the_coupling():
    star = [(0, leaf) for leaf in range(1, 200)]
    labels = {0: "a", **{leaf: "b" if leaf % 4 == 0 else "a" for leaf in range(1, 100)}}
    assert bm.propagate(star, labels).label(150) == "a"


def test_estimated_probabilities_are_calibrated():
    edges, labels, truth = planted(0.1, "power-law", 10_000, homophily=0.75)
    result = bm.propagate(edges, labels)
    claimed, right = result.probabilities.max(axis=1)[labels < 0], (result.labels == truth)[labels < 0]
    assert result.calibrated
    for band in np.array_split(claimed.argsort(), 4):
        assert right[band].mean() == pytest.approx(claimed[band].mean(), abs=0.07)
    assert (result.probabilities[labels >= 0, labels[labels >= 0]] == 1).all()


def test_two_labels_split_the_karate_club():
    graph = nx.karate_club_graph()
    result = bm.propagate(graph, {0: "Mr. Hi", 33: "Officer"})
    assert sum(result.label(node) == club for node, club in graph.nodes(data="club")) >= 32
    assert result.weighted and not result.calibrated


def test_all_forms_of_a_network_agree():
    graph, labels = nx.Graph([(a, b, {"weight": w}) for a, b, w in [*TREE, (0, 6, 1.0)]]), {0: 0, 4: 1}
    frame, matrix = nx.to_pandas_edgelist(graph), nx.to_scipy_sparse_array(graph, nodelist=range(7))
    forms = [graph, frame, frame.to_numpy(), matrix, sparse.triu(matrix), sparse.csc_matrix(matrix)]
    expected = bm.propagate([*TREE, (0, 6, 1.0)], labels).probabilities
    for form in forms:
        np.testing.assert_allclose(bm.propagate(form, labels).probabilities, expected)
    table = pd.DataFrame({"node": [0, 4], "label": [0, 1]})
    for known in (
        pd.Series(labels),
        table,
        [0, -1, -1, -1, 1],
        [0, None, None, None, 1],
        [0, *[np.nan] * 3, 1],
    ):
        np.testing.assert_allclose(bm.propagate(graph, known).probabilities, expected)
    plain = bm.propagate(frame.to_numpy()[:, :2], labels).probabilities
    for form in forms:
        np.testing.assert_allclose(bm.propagate(form, labels, weight=None).probabilities, plain)


def test_a_graph_object_keeps_its_nodes_their_order_and_the_classes():
    graph = nx.grid_2d_graph(12, 3)
    graph.add_node("alone")
    result = bm.propagate(graph, {(0, 0): True, (0, 2): True, (11, 1): False, "nobody": None})
    assert result.nodes.tolist() == list(graph) and result.classes == [False, True]
    assert result.label((2, 1)) is True and result.label((10, 0)) is False
    assert result.label("alone") is True and result.marginal("alone").tolist() == [0.5, 0.5]
    assert result.counts == (37, 57, 0, 0, 3, 0, 1)


def test_a_matrix_has_a_row_of_beliefs_for_every_row():
    result = bm.propagate(sparse.coo_array(([1, 1, 1], ([1, 3, 3], [2, 3, 4])), shape=(6, 6)), {1: 0, 4: 1})
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 0] and result.counts.self_loops == 1
    assert bm.propagate(sparse.csr_array((3, 3)), [0, 1, -1]).labels.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"shards": 3},
        {"shards": 4, "partitioner": "metis"},
        {"shards": 2, "partitioner": "streaming", "schedule": "async"},
        {"schedule": "residual"},
    ],
)
def test_shards_and_schedules_do_not_change_the_answer(options):
    edges, labels, _ = planted(0.1, "power-law")
    result = bm.propagate(edges, labels, method=bm.LoopyBP(tol=1e-11, **options))
    np.testing.assert_allclose(
        result.probabilities, bm.propagate(edges, labels, method=PRECISE).probabilities, atol=1e-6
    )
    assert result.partition.balance < 1.06 and (result.partition.cut > 0) == ("shards" in options)


def test_more_shards_than_nodes():
    result = bm.propagate(TREE, {0: 0, 4: 1}, method=bm.LoopyBP(shards=12))
    np.testing.assert_allclose(
        result.probabilities, bm.propagate(TREE, {0: 0, 4: 1}).probabilities, atol=1e-5
    )


def test_a_result_shows_as_a_table():
    result = bm.propagate(TREE, {0: "<x>", 4: "c"})
    assert list(result.to_pandas()) == ["node", "label", "p_<x>", "p_c"]
    assert "&lt;x&gt;" in result._repr_html_() and "<x>" not in result._repr_html_()


def test_stopping_early_warns():
    with pytest.warns(bm.ConvergenceWarning, match="NOT converged after 1 iteration"):
        assert not bm.propagate(TREE, {0: 0, 4: 1}, method=bm.LoopyBP(max_iter=1)).converged


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "either labels or priors"),
        ({"labels": {0: "a", 1: "a"}}, "All known nodes are 'a'"),
        ({"labels": {"x": 0, "y": 1}}, "None of its nodes is in the network"),
        ({"labels": {}}, "No node has a label"),
        ({"labels": 3}, "labels must be a file"),
        ({"labels": None, "priors": {0: [0.5, -0.5]}}, "must not be negative"),
        ({"homophily": 1.5}, "from 0 to 1"),
        ({"homophily": 0.9, "compatibility": np.eye(2)}, "not both"),
        ({"compatibility": [[1, 2], [3, 4]]}, "must be symmetric"),
        ({"compatibility": np.eye(3)}, "for 3 classes, but there are 2"),
        ({"scale_by_degree": False}, "give homophily"),
        ({"network": []}, "no edges"),
        ({"network": np.ones((5, 5))}, "rows of two nodes"),
        ({"network": [(0, 1), (2,)]}, "rows of two nodes"),
        ({"network": [(0, 1, -2)]}, "row 1, column 3: A weight must be from 0"),
        ({"network": sparse.eye_array(2, 3)}, "must be square"),
        ({"network": -sparse.eye_array(5, k=1)}, "edge from 0 to 1: A weight"),
        ({"network": nx.Graph([(1, "1")])}, "both written 1"),
        ({"network": np.array([[0, 2**62, 0.5]])}, "has been rounded"),
        ({"resume": True}, "checkpoint folder"),
    ],
)
def test_bad_arguments_are_explained(changes, message):
    with pytest.raises(bm.InputError, match=message):
        bm.propagate(**{"network": TREE, "labels": {0: 0, 4: 1}, **changes})
