"""Each structured factor equals its dense table."""

import math
from functools import partial

import numpy as np
import pytest
import structured_models as kinds
from bp_models import plain_flooding
from enumeration import log_joint, marginal
from scipy.special import logsumexp, softmax
from structured_models import twin_graphs

import beliefmesh as bm

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.base.errors.ConvergenceWarning")

KINDS = {
    "potts": kinds.potts,
    "potts, binary": partial(kinds.potts, states=2, low=-2),
    "potts, binary and huge": partial(kinds.potts, states=2, low=-1000, high=1000),
    "potts, one state": partial(kinds.potts, states=1),
    "potts, either sign": partial(kinds.potts, states=4, low=-3),
    "potts, huge": partial(kinds.potts, low=-1000, high=1000),
    "potts, must differ": partial(kinds.potts, low=-math.inf),
    "linear": kinds.linear,
    "linear, huge": partial(kinds.linear, scale=1000, truncation=3),
    "linear, untruncated": partial(kinds.linear, truncation=math.inf),
    "linear, window of one": partial(kinds.linear, truncation=2),
    "linear, as potts": partial(kinds.linear, truncation=0.5),
    "parity": kinds.parity,
    "parity of two": partial(kinds.parity, arity=2),
    "parity of one": partial(kinds.parity, arity=1),
    "or": kinds.logical_or,
    "and": kinds.logical_and,
    "noisy-or": kinds.noisy_or,
    "noisy-or, certain links": partial(kinds.noisy_or, extremes=True),
    "noisy-or, no parents": partial(kinds.noisy_or, arity=1),
    "sparse": kinds.sparse,
    "sparse, huge": partial(kinds.sparse, scale=1000),
}


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", KINDS)
def test_one_factor_equals_enumeration(name, scale):
    rng = np.random.default_rng(0)
    for trial in range(8):
        formula, tables = KINDS[name](rng, 1)
        graph, dense = twin_graphs(formula, tables, partial(rng.normal, 0, scale))
        np.testing.assert_allclose(graph.freeze().tables[0].log_tables(), tables, atol=1e-12)
        sizes = graph.variables.cardinalities
        evidence = {v: int(rng.integers(k)) for v, k in enumerate(sizes) if rng.random() < trial / 8}
        joint = log_joint(dense, evidence)
        if joint.max() == -math.inf:
            with pytest.raises(bm.ImpossibleEvidenceError):
                bm.infer(graph, evidence, method="bp")
            continue
        result, best = (bm.infer(graph, evidence, method="bp", task=task) for task in ("marginals", "map"))
        assert result.exact and best.exact
        assert result.log_z == pytest.approx(logsumexp(joint), abs=1e-9)
        assert best.log_score == pytest.approx(joint.max(), abs=1e-9)
        np.testing.assert_allclose(result.factor_belief(0), np.exp(joint - logsumexp(joint)), atol=1e-10)
        for variable in range(joint.ndim):  # relative, so that a tiny probability must be right too
            peaks = softmax(np.moveaxis(joint, variable, 0).reshape(sizes[variable], -1).max(axis=1))
            np.testing.assert_allclose(result.marginal(variable), marginal(joint, variable), 1e-9, 1e-290)
            np.testing.assert_allclose(best.marginal(variable), peaks, 1e-9, 1e-290)


@pytest.mark.parametrize("task", ["marginals", "map"])
@pytest.mark.parametrize("name", ["potts", "linear", "parity", "or", "noisy-or"])
def test_loopy_messages_equal_textbook_bp(name, task):
    rng = np.random.default_rng(1)
    formula, tables = KINDS[name](rng, 6)
    scopes = np.array([rng.permutation(6)[: tables[0].ndim] for _ in tables])
    graph, dense = twin_graphs(formula, tables, partial(rng.normal, 0, 1), scopes)
    result = bm.infer(graph, task=task, method=bm.LoopyBP(tol=0, max_iter=5))
    np.testing.assert_allclose(
        result.probabilities, plain_flooding(dense, 5, maximum=task == "map"), atol=1e-12
    )


@pytest.mark.parametrize("name", ["potts", "linear", "parity", "noisy-or"])
def test_many_factors_at_once_in_single_precision(name):
    """Enough factors to fill SIMD registers, in which ordinary and extreme cavities lie side by side."""
    rng = np.random.default_rng(2)
    formula, tables = KINDS[name](rng, 900)
    graph, dense = twin_graphs(
        formula, tables, lambda n: rng.normal(size=n) * rng.choice([1, 1, 50], (n[0], 1))
    )
    result = bm.infer(graph, method=bm.LoopyBP("sync", damping=0, dtype="float32"))
    expected = bm.infer(dense, method="bp")
    assert result.dtype == np.float32
    np.testing.assert_allclose(result.probabilities, expected.probabilities, rtol=2e-4, atol=1e-200)
    assert result.log_z == pytest.approx(expected.log_z, rel=1e-5)


@pytest.mark.parametrize("formula", [bm.factors.logical_or(), bm.factors.parity()])
def test_a_weight_that_underflows_is_not_taken_for_a_true_zero(formula):
    graph = bm.FactorGraph()
    graph.add_factor(graph.add_variables(4), formula)
    graph.add_factors([[1], [2]], [[0, -2000.0], [0, -2001.0]], log=True)
    result = bm.infer(graph, {0: 0, 3: 1}, method="bp")
    np.testing.assert_allclose(result.marginals([1, 2])[:, 1], softmax([1, 0]))


def test_thousands_of_variables_in_one_factor():
    rng, degree = np.random.default_rng(3), 3000
    on, links = rng.uniform(0, 1e-3, degree), rng.random(degree)
    closed_forms = [
        (bm.factors.parity(), (1 - np.prod(1 - 2 * on)) / 2),
        (bm.factors.logical_or(), 1 - np.prod(1 - on)),
        (bm.factors.noisy_or(links, leak=0.1), 1 - 0.9 * np.prod(1 - on * links)),
    ]
    for formula, expected in closed_forms:
        graph = bm.FactorGraph()
        x = graph.add_variables(degree + 1)
        graph.add_factor(x, formula)
        graph.add_factors(x[:-1, None], np.column_stack([1 - on, on]))
        result = bm.infer(graph, {degree: 1}, method="bp")
        assert result.log_z == pytest.approx(math.log(expected), abs=1e-10)
        with pytest.raises(bm.TooLargeError, match="3,001 variables"):
            result.factor_belief(0)


def test_map_of_a_wide_noisy_or_is_good_and_does_not_claim_to_be_exact():
    rng, gaps = np.random.default_rng(4), []
    for _ in range(10):
        graph = bm.FactorGraph()
        x = graph.add_variables(15)
        graph.add_factor(x, bm.factors.noisy_or(rng.uniform(0, 0.3, 14), leak=0.001))
        graph.add_factors(x[:-1, None], rng.uniform(0, 1, (14, 1)) * [1, 0], log=True)
        best, result = log_joint(graph, {14: 1}).max(), bm.infer(graph, {14: 1}, task="map", method="bp")
        assert not result.exact and result.bounds is None
        assert bm.infer(graph, {14: 1}, task="map").log_score == pytest.approx(best)
        gaps.append(best - result.log_score)
    assert max(gaps) < 0.05 and np.median(gaps) < 1e-12


def test_a_users_rule_that_cannot_be_compiled_is_named():
    def scalar_only(arity, sizes, parameters, cavities, messages, scratch):
        messages[0] = math.tanh(cavities[1])

    class Broken(bm.factors.StructuredFactors):
        def log_potentials(self, states):
            return np.full(states.shape[1:], np.nan)

        def rule(self, maximum, dtype):
            return bm.rules.Rule(scalar_only, (), self.parameters)

    graph = bm.FactorGraph()
    graph.add_factor(graph.add_variables(2), Broken.given())
    with pytest.raises(bm.InputError, match="scalar_only cannot be compiled"):
        bm.infer(graph, method="bp")
    with pytest.raises(bm.InputError, match=r"Factor 0 \(Broken\): entry \[0, 0\] is NaN"):
        bm.infer(graph, method="jt")
