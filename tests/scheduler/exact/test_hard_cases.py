"""Extreme numbers, odd shapes, limits and bad input."""

import pickle
import tracemalloc

import numpy as np
import pytest
from enumeration import log_joint, marginal
from scipy.special import logsumexp, softmax

import beliefmesh as bm
from beliefmesh.base.budget import limit_threads


def pairwise(count, edges, states=2, scale=1.0):
    rng, graph = np.random.default_rng(0), bm.FactorGraph()
    graph.add_factors(graph.add_variables(count, states)[:, None], rng.normal(size=(count, states)), log=True)
    graph.add_factors(edges, rng.normal(scale=scale, size=(len(edges), states, states)), log=True)
    return graph


def grid(rows, columns, **options):
    ids = np.arange(rows * columns).reshape(rows, columns)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    return pairwise(
        ids.size, np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in pairs]), **options
    )


def complete(count, **options):
    return pairwise(count, np.transpose(np.triu_indices(count, 1)), **options)


def star(leaves, table):
    graph = bm.FactorGraph()
    ids = graph.add_variables(leaves + 1)
    graph.add_factors(np.stack([0 * ids[1:], ids[1:]], axis=1), table)
    return graph


def test_2000_unlikely_observations():
    """After the first half, one state is 1e3000 times less likely. The second half brings it back."""
    graph = star(2000, [[1e-6, 1e-3], [1e-3, 1e-6]])
    graph.add_factor([0], [0.25, 0.75])
    result = bm.infer(graph, {leaf: int(leaf > 1000) for leaf in range(1, 2001)}, method="jt")
    np.testing.assert_allclose(result.marginal(0), [0.25, 0.75], rtol=1e-7)
    assert result.log_z == pytest.approx(1000 * np.log(1e-9))


def test_small_entries_survive_a_chain_of_copies():
    graph = bm.FactorGraph()
    ids = graph.add_variables(2000)
    graph.add_factors(np.stack([ids[:-1], ids[1:]], axis=1), np.eye(2))
    graph.add_factors(ids[:1000, None], [1, 1e-3])
    graph.add_factors(ids[999:, None], [1e-3, 1])
    np.testing.assert_allclose(
        bm.infer(graph, method="jt").marginals(), [[1 / 1001, 1000 / 1001]] * 2000, 1e-8
    )


def test_hub_with_100_000_neighbours():
    table = np.array([[0.3, 0.2], [0.1, 0.40001]])
    result = bm.infer(star(100_000, table), method="jt")
    logs = 100_000 * np.log(table.sum(axis=1))
    np.testing.assert_allclose(result.marginal(0), softmax(logs), rtol=1e-6)
    np.testing.assert_allclose(result.marginal(7), softmax(logs) @ (table / table.sum(1)[:, None]), rtol=1e-6)
    assert result.log_z == pytest.approx(logsumexp(logs))


@pytest.mark.parametrize(("count", "states", "scale"), [(20, 2, 1), (20, 2, 300), (6, 11, 1), (3, 130, 1)])
@pytest.mark.parametrize("threads", [1, 3])
def test_cliques_of_many_blocks(monkeypatch, count, states, scale, threads):
    monkeypatch.setattr("beliefmesh.scheduler.exact.tree._WORTH_THREADS", 0)
    graph, rng = complete(count, states=states, scale=scale), np.random.default_rng(1)
    for scope in (rng.choice(count, count // 2 + 1, replace=False) for _ in range(3)):
        graph.add_factor(scope, rng.random([states] * len(scope)).round(1))
    joint = log_joint(graph)
    with limit_threads(threads):
        result, best = bm.infer(graph, method="jt"), bm.infer(graph, task="map", method="jt")
        belief = result.factor_belief(graph.num_factors - 1)
    np.testing.assert_allclose(belief, marginal(joint, *scope.tolist()), atol=1e-10)
    np.testing.assert_allclose(result.marginal(1), marginal(joint, 1), atol=1e-10)
    assert joint[tuple(best.assignment)] == pytest.approx(joint.max())


def test_models_with_nothing_to_eliminate():
    graph = bm.FactorGraph()
    assert bm.infer(graph, method="jt").log_z == 0
    graph.add_factor([], 3.0)
    graph.add_variables(3, [1, 20_000, 2])
    result = bm.infer(graph, {2: 1}, method="jt")
    assert result.log_z == pytest.approx(np.log(60_000))
    np.testing.assert_allclose(result.probabilities, [1, *[1 / 20_000] * 20_000, 0, 1])


def test_tied_map_is_one_whole_optimum():
    graph = bm.FactorGraph()
    ids = graph.add_variables(10)
    graph.add_factors(np.stack([ids, np.roll(ids, 1)], axis=1), [[0, 1], [1, 0]])
    result = bm.infer(graph, task="map", method="jt")
    assert result.score(result.assignment) == result.log_score == 0


def test_grids_get_a_sweep_order():
    assert bm.infer(grid(18, 18), task="log_z", method="jt").cost.width <= 19


def test_a_query_skips_the_barren_part_of_a_network():
    network, rng = bm.BayesianNetwork(), np.random.default_rng(0)
    for variable in range(1600):
        network.add_variable(f"v{variable}")
        parents = [v for v in (variable - 1, variable - 40) if v >= 0]
        network.add_cpt(variable, parents, rng.dirichlet([1, 1], [2] * len(parents)))
    result = bm.infer(network, {1: 0}, query=[0], method="ve")
    joint = network.cpt(0) * network.cpt(1)[:, 0]
    np.testing.assert_allclose(result.joint, joint / joint.sum())


@pytest.mark.parametrize(("graph", "is_sliced"), [(complete(21), True), (grid(11, 60), False)])
def test_memory_limit_holds(graph, is_sliced):
    whole = bm.infer(graph, method="jt")
    assert whole.cost.memory > 10e6
    bm.infer(graph, method="jt", memory_limit="4MB")  # compiles and imports
    tracemalloc.start()
    try:
        limited = bm.infer(graph, method="jt", memory_limit="4MB")
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()
    assert (limited.cost.slices > 1) == is_sliced
    np.testing.assert_allclose(limited.probabilities, whole.probabilities, atol=1e-12)
    assert limited.log_z == pytest.approx(whole.log_z, abs=1e-9)


def test_slices_on_a_cluster(cluster):
    graph = complete(18, scale=0.2)
    joint, options = log_joint(graph), {"method": "jt", "memory_limit": "1.5MB", "cluster": cluster}
    result = bm.infer(graph, **options)
    assert result.cost.slices > 2
    np.testing.assert_allclose(result.marginals(), [marginal(joint, v) for v in range(18)], atol=1e-12)
    np.testing.assert_allclose(result.factor_belief(18), marginal(joint, 0, 1), atol=1e-12)
    np.testing.assert_allclose(
        result.sample(10_000, seed=0).mean(axis=0), result.marginals()[:, 1], atol=0.025
    )
    assert bm.infer(graph, task="map", **options).log_score == pytest.approx(joint.max())


@pytest.mark.parametrize("graph", [grid(45, 45), complete(80), complete(1100)])
def test_too_wide_is_refused_with_width_and_advice(graph):
    with pytest.raises(bm.TooLargeError, match=r"width .*\d.*LoopyBP") as refusal:
        bm.infer(graph, method="jt")
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_a_large_joint_of_independent_variables():
    graph = bm.FactorGraph()
    graph.add_factors(graph.add_variables(22)[:, None], [0.25, 0.75])
    joint = bm.infer(graph, query=range(21), method="ve").joint
    assert joint.flat[-2] == pytest.approx(0.25 * 0.75**20)


def test_a_joint_too_large_to_hold_is_refused():
    with pytest.raises(bm.TooLargeError, match="cannot be made to fit in 1 MB"):
        bm.infer(grid(1, 30), query=range(20), method="ve", memory_limit="1MB")


@pytest.mark.parametrize("task", ["marginals", "map", "log_z"])
def test_impossible_evidence_names_only_the_culprits(task):
    """Three binary variables cannot all differ, which no single factor shows."""
    graph = bm.FactorGraph()
    for name in ("a", "b", "c", "idle", "spare"):
        graph.add_variable(name)
    for switch, pair in {"p": "ab", "q": "bc", "r": "ca"}.items():
        graph.add_variable(switch, ["off", "on"])
        graph.add_factor([switch, *pair], [np.ones((2, 2)), 1 - np.eye(2)])
    evidence = {"idle": 0, "p": "on", "q": "on", "spare": 1, "r": "on"}
    with pytest.raises(bm.ImpossibleEvidenceError, match=": p=on, q=on, r=on has"):
        bm.infer(graph, evidence, task=task, method="jt")
    with pytest.raises(bm.ImpossibleEvidenceError, match=r": p=on, a=1, b=\(soft\) has"):
        bm.infer(graph, {"idle": 0, "p": "on", "a": 1, "b": [0, 0.5]}, task=task, method="jt")
    graph.add_factor([], 0.0)
    with pytest.raises(bm.ImpossibleEvidenceError, match="every assignment"):
        bm.infer(graph, {"idle": 0}, task=task, method="jt")


def test_a_given_order_is_used_and_checked():
    graph = star(10, [[1, 2], [3, 4]])
    assert bm.infer(graph, method=bm.JunctionTree(order=range(11))).cost.width == 10
    assert bm.infer(graph, method=bm.JunctionTree(order=range(10, -1, -1))).cost.width == 1
    for order, fault in (([0, *range(11)], "repeats variable 0"), (range(10), "leaves out variable 10")):
        with pytest.raises(bm.InputError, match=fault):
            bm.infer(graph, method=bm.JunctionTree(order=order))


def test_a_compiled_tree_answers_any_evidence():
    graph = grid(3, 4)
    tree = bm.JunctionTree().compile(graph)
    for evidence in ({}, {0: 1, 7: 0}, {5: [0.2, 0.9]}):
        joint = log_joint(graph, evidence)
        np.testing.assert_allclose(bm.infer(graph, evidence, method=tree).marginal(6), marginal(joint, 6))
        np.testing.assert_allclose(
            bm.infer(graph, evidence, query=[1, 6], method=tree).joint, marginal(joint, 1, 6)
        )
    with pytest.raises(bm.InputError, match="another model"):
        bm.infer(grid(3, 4), method=tree)
