import numpy as np
import pytest
from enumeration import log_joint, marginal, random_forest
from scipy.special import expit, logsumexp, softmax

import beliefmesh as bm


def assert_equals_enumeration(graph, evidence=None, **options):
    joint, result = log_joint(graph, evidence), bm.infer(graph, evidence, method="bp", **options)
    assert result.exact and result.converged
    for variable in range(joint.ndim):
        np.testing.assert_allclose(result.marginal(variable), marginal(joint, variable), atol=1e-11)
    for group in graph.freeze().groups:
        for factor, scope in zip(group.ids, group.scopes.tolist(), strict=True):
            np.testing.assert_allclose(result.factor_belief(factor), marginal(joint, *scope), atol=1e-11)
    assert result.log_z == pytest.approx(logsumexp(joint), rel=1e-11, abs=1e-11)
    best = bm.infer(graph, evidence, method="bp", task="map", **options)
    assert best.exact
    assert best.log_score == pytest.approx(joint.max()) == joint[tuple(best.assignment)]


@pytest.mark.parametrize("tables", [{}, {"zeros": 0.3}, {"scale": 1000}, {"scale": 300, "zeros": 0.2}])
def test_random_forests_equal_enumeration(tables):
    for seed in range(25):
        graph = random_forest(seed, **tables)
        soft = np.linspace(1, 0.2, graph.variables.cardinalities[3])
        assert_equals_enumeration(graph)
        assert_equals_enumeration(graph, {0: 0, 3: soft})


def test_tied_optima_are_decoded_consistently():
    graph = bm.FactorGraph()
    x = graph.add_variables(9, states=2)
    graph.add_factors(np.column_stack([x[:5], x[1:6]]), [[0, 1], [1, 0]])
    graph.add_factor(x[5:], np.indices((2,) * 4).sum(axis=0) % 2)
    assert_equals_enumeration(graph)


def test_a_loop_that_evidence_cuts_is_solved_exactly():
    graph, rng = bm.FactorGraph(), np.random.default_rng(0)
    x = graph.add_variables(4, states=3)
    graph.add_factors(np.column_stack([x, np.roll(x, 1)]), rng.random((4, 3, 3)))
    assert not bm.infer(graph, method="bp").exact
    assert_equals_enumeration(graph, {2: 1})


def test_factors_over_the_same_variables_are_no_loop():
    graph, rng = bm.FactorGraph(), np.random.default_rng(0)
    graph.add_variables(3, states=[2, 3, 2])
    table = rng.random((2, 3))
    for scope, values in [([0, 1], table), ([0, 1], table), ([1, 0], rng.random((3, 2))), ([2, 1], table)]:
        graph.add_factor(scope, values)
    assert_equals_enumeration(graph)


def test_isolated_variables_single_states_and_constants():
    graph = bm.FactorGraph()
    graph.add_variables(5, states=[3, 1, 2, 1, 500])
    graph.add_factor([], 2.5)
    graph.add_factor([1, 2], [[1, 3]])
    graph.add_factor([4, 2], np.random.default_rng(0).random((500, 2)))
    assert_equals_enumeration(graph)


def test_a_graph_with_no_variables():
    result = bm.infer(bm.FactorGraph(), method="bp")
    assert result.log_z == 0 and result.marginals().size == 0


@pytest.mark.parametrize("penalty", [-1e9, -1e30])
def test_a_huge_penalty_does_not_swamp_the_other_numbers(penalty):
    for seed in range(10):
        zeros, graph = random_forest(seed, zeros=0.3).freeze(), bm.FactorGraph()
        graph.add_variables(zeros.num_variables, zeros.variables.cardinalities)
        for group in zeros.groups:
            graph.add_factors(group.scopes, np.maximum(group.values, penalty), log=True)
        assert_equals_enumeration(graph)


def test_evidence_crosses_a_nearly_deterministic_chain_of_a_million():
    graph, flip = bm.FactorGraph(), 1e-7
    x = graph.add_variables(1_000_000)
    graph.add_factors(np.column_stack([x[:-1], x[1:]]), [[1 - flip, flip], [flip, 1 - flip]])
    result = bm.infer(graph, {0: 1}, method="bp")
    assert result.exact
    np.testing.assert_allclose(result.marginals()[:, 1], (1 + (1 - 2 * flip) ** x) / 2, atol=1e-9)
    assert result.log_z == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    "method", [bm.LoopyBP(), bm.LoopyBP("sync"), bm.LoopyBP("residual", dtype="float32")]
)
@pytest.mark.parametrize("states", [2, 3])
def test_a_hub_with_a_hundred_thousand_neighbours(method, states):
    graph, rng, leaves = bm.FactorGraph(), np.random.default_rng(0), 100_000
    x, table = graph.add_variables(leaves + 1, states), np.eye(states) + 1
    unary = rng.dirichlet(np.full(states, 3000.0), leaves)
    graph.add_factors(x[1:, None], unary)
    graph.add_factors(np.column_stack([np.zeros(leaves, int), x[1:]]), table)
    result, sent = bm.infer(graph, method=method), np.log(unary @ table)
    logs = (sent - sent[:, :1]).sum(axis=0)
    first_leaf = unary[0] * (softmax(logs - sent[0]) @ table)
    assert result.converged and 0.001 < expit(logs[1]) < 0.999
    tolerance = 1e-3 if method.dtype == "float32" else 1e-6
    np.testing.assert_allclose(result.marginal(0), softmax(logs), atol=tolerance)
    np.testing.assert_allclose(result.marginal(1), first_leaf / first_leaf.sum(), atol=tolerance)
