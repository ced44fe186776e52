"""Methods that read tables, the file writers, and bad input."""

import math
from functools import partial

import numpy as np
import pytest
import structured_models as kinds
from enumeration import log_joint, marginal
from scipy.special import logsumexp
from structured_models import twin_graphs

import beliefmesh as bm
from beliefmesh.factors import logical_or, noisy_or, parity, potts, sparse, truncated_linear

WIDE = {
    "parity": partial(kinds.parity, arity=14),
    "or": partial(kinds.logical_or, arity=14),
    "and": partial(kinds.logical_and, arity=14),
    "noisy-or": partial(kinds.noisy_or, arity=14),
    "sparse": partial(kinds.sparse, shape=(2,) * 14, entries=200),
}


def two_overlapping(name):
    rng = np.random.default_rng(0)
    scopes = np.array([np.arange(14), np.r_[rng.permutation(13), 14]])
    formula, tables = WIDE[name](np.random.default_rng(4), 2)
    return twin_graphs(formula, tables, partial(rng.normal, 0, 1), scopes)


@pytest.mark.parametrize("name", WIDE)
def test_exact_answers_through_chains_are_about_the_users_variables(name, tmp_path):
    graph, dense = two_overlapping(name)
    assert graph.freeze().as_tables().num_variables > 15
    joint = log_joint(dense, {3: 1})
    expected = np.array([marginal(joint, variable) for variable in range(15)])
    for method in (None, bm.JunctionTree().compile(graph)):
        result = bm.infer(graph, {3: 1}, method=method)
        assert result.exact and result.log_z == pytest.approx(logsumexp(joint))
        np.testing.assert_allclose(result.marginals(), expected, atol=1e-12)
    assert result.log_score == pytest.approx(joint[tuple(result.assignment)])
    assert np.isfinite(joint[tuple(result.sample(20, seed=0).T)]).all()
    np.testing.assert_allclose(result.factor_belief(2), expected[0], atol=1e-12)
    with pytest.raises(bm.TooLargeError, match="query="):
        result.factor_belief(0)
    with pytest.raises(bm.InputError, match="no variable 15"):
        result.marginal(15)

    best = bm.infer(graph, {3: 1}, task="map", method="jt")
    assert best.log_score == pytest.approx(joint.max()) == joint[tuple(best.assignment)]
    pair = bm.infer(graph, {3: 1}, query=[14, 0], method="ve").joint
    np.testing.assert_allclose(pair, marginal(joint, 14, 0), atol=1e-12)
    np.testing.assert_allclose(bm.infer_cases(graph, [{3: 1}]).marginals()[0], expected, atol=1e-12)
    bm.write(graph, tmp_path / "model.uai")
    np.testing.assert_allclose(
        bm.infer(bm.read(tmp_path / "model.uai"), {3: 1}).marginals(range(15)), expected
    )


def test_a_samplers_draws_and_errors_are_about_the_users_variables():
    graph, dense = two_overlapping("noisy-or")
    result = bm.infer(graph, {13: 1}, method=bm.Gibbs(tol=0.01), seed=0)
    np.testing.assert_allclose(result.marginals(), bm.infer(dense, {13: 1}).marginals(), atol=0.05)
    assert result.samples.shape[1] == 15 and result.standard_errors.shape == (30,)


def test_a_bayesian_network_takes_a_formula_as_a_table():
    network = bm.BayesianNetwork()
    for name in "abc":
        network.add_variable(name)
    with pytest.raises(bm.InputError, match=r"table of c .* 2 parents"):
        network.add_cpt("c", ["a", "b"], noisy_or([0.9]))
    network.add_cpt("c", ["a", "b"], noisy_or([0.9, 0.5], leak=0.2))
    np.testing.assert_allclose(network.cpt("c")[..., 0], [[0.8, 0.4], [0.08, 0.04]])


def test_a_checkpoint_tells_formulas_apart(tmp_path):
    unary, briefly = np.random.default_rng(0).random((4, 4, 5)), bm.LoopyBP(max_iter=2)
    graph, other = (bm.models.grid(unary, truncated_linear(0.5, truncation)) for truncation in (2, 3))
    with pytest.warns(bm.ConvergenceWarning):
        bm.infer(graph, method=briefly, checkpoint=tmp_path)
    with pytest.raises(bm.InputError):
        bm.infer(other, method="bp", checkpoint=tmp_path)
    resumed = bm.infer(graph, method="bp", checkpoint=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.marginals(), bm.infer(graph, method="bp").marginals())


def test_by_default_a_large_graph_keeps_its_structure_unless_exact_fits():
    unary = np.random.default_rng(0).normal(size=(30, 30, 32))
    methods = [
        bm.infer(bm.models.grid(part, potts(0.5), log=True)) for part in (unary, unary.reshape(-1, 32))
    ]
    assert [(result.exact, result.converged) for result in methods] == [(False, True), (True, True)]
    assert methods[0].graph.is_structured
    assert bm.infer(bm.models.grid(unary.reshape(-1, 32)[:600], potts(0.5), log=True, periodic=True)).exact


def test_factors_added_one_by_one_become_one_group_and_keep_their_ids():
    graph = bm.FactorGraph()
    x = [graph.add_variable(name, ["a", "b", "c"]) for name in "wxyz"]
    assert [graph.add_factor(pair, potts(s)) for pair, s in ((["w", "x"], 1.0), (x[1:3], 2.0))] == [0, 1]
    graph.add_factors([x[2:], x[:2]], truncated_linear(0.5, 2))
    graph.add_factor(x[2:], truncated_linear(0.5, 1))
    assert [len(group) for group in graph.freeze().groups] == [2, 2, 1]
    assert graph.freeze().log_score(np.array([0, 0, 0, 2])) == 1 + 2 - 1 - 0.5
    result, exact = bm.infer(graph, method="bp"), bm.infer(graph, method="jt")
    assert result.exact  # a chain, once factors over the same pair are multiplied
    np.testing.assert_allclose(result.factor_belief(4), exact.factor_belief(4))


@pytest.mark.parametrize(
    ("scopes", "formula", "cause"),
    [
        ([[0, 3]], lambda: potts(1), r"Factor 0 over \(0, 3\).*equally many states"),
        ([[0, 1, 2]], lambda: truncated_linear(1), "joins two variables"),
        ([[0, 1], [2, 3]], lambda: potts(1), r"Factor 1 over \(2, 3\)"),
        ([[0, 1]], lambda: potts([1, 2]), "1 scopes, but parameters for 2"),
        ([[0, 1]], lambda: potts([1, math.nan]), r"not nan \(at index 1\)"),
        ([[0, 1]], lambda: potts(math.inf), "must be finite"),
        ([[0, 1]], lambda: truncated_linear(1, -1), "truncation must be one number from 0"),
        ([[0, 3]], parity, "only variables with 2 states, not one with 3"),
        ([[0, 1]], lambda: parity, "Call it"),
        ([[0, 1]], lambda: parity(2), "True or False"),
        ([[0, 1, 2, 4, 5, 6, 7, 1]], logical_or, "names a variable twice"),
        ([[]], logical_or, "at least one variable"),
        ([[0, 1]], lambda: noisy_or([0.5, 0.5]), "1 parents before its child, but 2 probabilities"),
        ([[0, 1]], lambda: noisy_or([1.5]), "from 0 to 1, not 1.5"),
        ([[0, 1]], lambda: noisy_or([[0.5]] * 2, [0.1] * 3), "2 rows of probabilities, but 3 leaks"),
        ([[0, 3]], lambda: sparse([[0, 3]]), r"lists the states \[0, 3\]"),
        ([[0, 3]], lambda: sparse([[0, 1], [1, 1], [0, 1]]), r"\[0, 1\] twice"),
        ([[0, 3]], lambda: sparse([[0, -1]]), "must hold state indices"),
        ([[0, 3]], lambda: sparse([[0, 1]], [-1.0]), "negative"),
        ([[0, 3]], lambda: sparse([[0, 1]], [1.0, 2.0]), r"shape \(1,\)"),
        ([[0]], lambda: sparse([[0, 1]]), "2 states each"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_graph_as_it_was(scopes, formula, cause):
    graph = bm.FactorGraph()
    graph.add_variables(8, [2, 2, 2, 3, 2, 2, 2, 2])
    with pytest.raises(bm.InputError, match=cause):
        graph.add_factors(scopes, formula())
    assert graph.num_factors == 0 and not graph.freeze().groups
