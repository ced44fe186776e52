"""Every task, on small random models, with each way of saving memory."""

import numpy as np
import pytest
from enumeration import log_joint, marginal, random_graph
from scipy.special import logsumexp

import beliefmesh as bm
from beliefmesh.scheduler.exact import planner

TABLES = {"plain": {}, "zeros": {"zeros": 0.35}, "extreme": {"scale": 400.0, "zeros": 0.1}}


@pytest.fixture(params=["whole", "segments", "slices"], autouse=True)
def squeezed(request, monkeypatch):
    """Makes plans take the paths that only a tight memory limit would lead to."""
    if request.param == "whole":
        return

    def squeeze(self, plan):
        for _ in range(2 if request.param == "slices" else 0):
            plan = self.conditioned(plan) or plan
        return self.frugal(plan, 0)

    monkeypatch.setattr(planner, "_SMALL", 0)
    monkeypatch.setattr(planner._Planner, "fit", squeeze)


@pytest.fixture(params=TABLES)
def examples(request):
    """Models with hard and soft evidence, and the log of their joint table."""
    found = []
    for seed in range(25):
        graph = random_graph(seed, variables=8, factors=seed % 13, most_states=4, **TABLES[request.param])
        graph.add_factor([], 0.25)
        likelihoods = np.random.default_rng(seed).random(graph.variables.cardinalities[1]).round(1)
        likelihoods[0] += 0.1
        evidence = [{}, {0: 0}, {0: 0, 1: likelihoods}][seed % 3]
        found.append((graph, evidence, log_joint(graph, evidence)))
    return found


def test_marginals_and_log_z(examples):
    for graph, evidence, joint in examples:
        result = bm.infer(graph, evidence, method="jt")
        assert result.exact
        assert result.log_z == pytest.approx(logsumexp(joint), abs=1e-9)
        assert bm.infer(graph, evidence, task="log_z", method="ve").log_z == pytest.approx(result.log_z)
        for variable in range(joint.ndim):
            np.testing.assert_allclose(result.marginal(variable), marginal(joint, variable), 1e-9, 1e-280)


def test_factor_and_clique_beliefs(examples):
    for graph, evidence, joint in examples:
        result = bm.infer(graph, evidence, method="jt")
        for group in graph.freeze().groups:
            for factor, scope in zip(group.ids, group.scopes.tolist(), strict=True):
                np.testing.assert_allclose(result.factor_belief(factor), marginal(joint, *scope), atol=1e-10)
        for index, clique in enumerate(result.cliques):
            assert not any(set(clique) < set(other) for other in result.cliques)
            np.testing.assert_allclose(result.clique_belief(index), marginal(joint, *clique), atol=1e-10)


@pytest.mark.parametrize("query", [[3], [6, 2], [5, 0, 1, 7]])
def test_joint_queries_and_marginal_map(examples, query):
    for graph, evidence, joint in examples:
        expected = marginal(joint, *query)
        result = bm.infer(graph, evidence, query=query, method="ve")
        np.testing.assert_allclose(result.joint, expected, atol=1e-10)
        np.testing.assert_allclose(result.marginal(query[0]), marginal(joint, query[0]), atol=1e-10)
        assert result.log_z == pytest.approx(logsumexp(joint))
        best = bm.infer(graph, evidence, task="map", query=query, method="jt")
        assert expected[tuple(best.assignment[query])] == pytest.approx(expected.max())
        assert best.log_score == pytest.approx(np.log(expected.max()) + logsumexp(joint))
        assert best.assignment[4] == -1


def test_map(examples):
    for graph, evidence, joint in examples:
        result = bm.infer(graph, evidence, task="map", method="jt")
        assert joint[tuple(result.assignment)] == pytest.approx(joint.max())
        assert result.log_score == pytest.approx(joint.max())


def test_samples_follow_the_posterior(examples):
    for graph, evidence, joint in examples[6:13]:
        result = bm.infer(graph, evidence, method="jt")
        samples = result.sample(20_000, seed=1)
        assert np.isfinite(joint[tuple(samples.T)]).all()
        np.testing.assert_array_equal(samples, result.sample(20_000, seed=1))
        for pair in [(1, 2), (3, 7), (4, 5), (0, 6)]:
            counts = np.zeros_like(expected := marginal(joint, *pair))
            np.add.at(counts, tuple(samples[:10_000, pair].T), 1e-4)
            np.testing.assert_allclose(counts, expected, atol=0.025)


def test_any_given_order_gives_the_same_answer(examples):
    rng = np.random.default_rng(0)
    for graph, evidence, joint in examples:
        method = bm.VariableElimination(order=rng.permutation(8))
        result = bm.infer(graph, evidence, method=method)
        np.testing.assert_allclose(result.marginal(5), marginal(joint, 5), atol=1e-10)
        best = bm.infer(graph, evidence, task="map", query=[2, 3], method=method)
        assert best.log_score == pytest.approx(np.log(marginal(joint, 2, 3).max()) + logsumexp(joint))
