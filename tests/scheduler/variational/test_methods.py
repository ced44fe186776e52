import itertools
import re

import numpy as np
import pytest
from bp_models import grid, grid_edges
from enumeration import log_joint, marginal, random_forest, random_graph
from scipy.special import logsumexp

import beliefmesh as bm

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.ConvergenceWarning")

SUMMING = [bm.MeanField(), bm.WeightedMiniBuckets(size=4), bm.GeneralizedBP(size=4), bm.LoopCorrectedBP()]
EVIDENCE = {0: 0}


def hard_graph(seed):
    return random_graph(seed, 9, 18, zeros=0.15 * (seed % 3), scale=(0.5, 2, 300)[seed // 3 % 3])


def spin_glass(side, coupling, seed=0):
    rng, edges, graph = np.random.default_rng(seed), grid_edges(side), bm.FactorGraph()
    graph.add_factors(
        graph.add_variables(side * side)[:, None], rng.normal(0, 0.1, (side * side, 2)), log=True
    )
    graph.add_factors(edges, rng.normal(0, coupling, (len(edges), 1, 1)) * [[1, -1], [-1, 1]], log=True)
    return graph


def libdai_marginals(data, method):
    text = (data / "formats/fg/testfast.out").read_text()
    block = re.search(rf"^{method}\s.*\n((?:#.*\n)+)", text, re.MULTILINE).group(1)
    return np.array(re.findall(r"\d\.\d+e[-+]\d+", block), dtype=float)


@pytest.mark.parametrize(
    ("name", "method", "error"),
    [
        ("MF", bm.MeanField(), 0.324),
        ("HAK_LOOP4", bm.GeneralizedBP(cycles=4), 2e-5),
        ("HAK_LOOP4", bm.GeneralizedBP(cycles=4, convergent=True), 2e-5),
        ("LCBP", bm.LoopCorrectedBP(), 2e-4),
    ],
)
def test_agrees_with_libdai(data, name, method, error):
    graph = bm.read(data / "formats/fg/testfast.fg")
    result = bm.infer(graph, method=method)
    assert result.converged
    assert result.probabilities == pytest.approx(libdai_marginals(data, name), abs=6e-5)
    assert np.abs(result.probabilities - bm.infer(graph, method="jt").probabilities).max() < error


@pytest.mark.parametrize("seed", range(27))
def test_bounds_bracket_the_truth(seed):
    graph = hard_graph(seed)
    truth = logsumexp(log_joint(graph, EVIDENCE))
    slack = 1e-9 * max(1, abs(truth))
    assert -np.inf < bm.infer(graph, EVIDENCE, method="mf").bounds[0] <= truth + slack
    for size, max_iter in itertools.product((1, 20), (1, 50)):
        method = bm.WeightedMiniBuckets(size=size, max_iter=max_iter)
        assert truth - slack <= bm.infer(graph, EVIDENCE, task="log_z", method=method).bounds[1] < np.inf


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("kind", [bm.GeneralizedBP, bm.WeightedMiniBuckets])
def test_large_regions_are_exact(kind, seed):
    graph = hard_graph(seed)
    evidence = {0: 0, 1: np.arange(1.0, 1 + graph.freeze().variables.cardinalities[1])}
    joint, result = (
        log_joint(graph, evidence),
        bm.infer(graph, evidence, method=kind(size=10**6), query=[5, 2]),
    )
    assert result.exact
    assert result.log_z == pytest.approx(logsumexp(joint))
    assert result.joint == pytest.approx(marginal(joint, 5, 2), abs=1e-9)
    for group in graph.freeze().groups:
        for factor, scope in zip(group.ids, group.scopes.tolist(), strict=True):
            assert result.factor_belief(factor) == pytest.approx(marginal(joint, *scope), abs=1e-9)


def test_size_runs_from_loopy_bp_to_exact():
    graph = grid(8, coupling=0.7)
    exact, bp = bm.infer(graph, method="jt"), bm.infer(graph, method="bp")
    results = [bm.infer(graph, method=bm.GeneralizedBP(size=size)) for size in (1, 64, 2**14)]
    assert results[0].probabilities == pytest.approx(bp.probabilities, abs=1e-7)
    assert results[0].log_z == pytest.approx(bp.log_z)
    errors = [np.abs(result.probabilities - exact.probabilities).mean() for result in results]
    assert errors[0] > errors[1] > 1e-12 > errors[2]
    assert [result.exact for result in results] == [False, False, True]


def test_larger_mini_buckets_and_more_iterations_tighten_the_bound():
    graph, settings = grid(8, coupling=1), [(4, 1), (4, 100), (64, 100)]
    bounds = [bm.infer(graph, method=bm.WeightedMiniBuckets(size=s, max_iter=n)).log_z for s, n in settings]
    assert bounds[0] > bounds[1] > bounds[2] > bm.infer(graph, method="jt").log_z


def test_double_loop_settles_where_plain_updates_oscillate():
    graph = spin_glass(6, 2.0)
    assert not bm.infer(graph, method=bm.GeneralizedBP(size=1, convergent=False, damping=0)).converged
    steps = [bm.GeneralizedBP(size=1, convergent=True, max_iter=count) for count in (2, 5, 20, 5000)]
    results = [bm.infer(graph, method=method) for method in steps]
    assert results[-1].converged
    assert np.all(np.diff([result.log_z for result in results]) > 0)
    assert bm.infer(graph, method=bm.GeneralizedBP(size=1, damping=0, max_iter=5000)).converged


@pytest.mark.parametrize("seed", range(6))
def test_loop_correction_is_exact_on_trees_and_on_one_loop(seed):
    rng, ring = np.random.default_rng(seed), bm.FactorGraph()
    x = ring.add_variables(5, 3)
    ring.add_factors(np.stack([x, np.roll(x, 1)], axis=1), rng.normal(size=(5, 3, 3)), log=True)
    for graph in (ring, random_forest(seed, zeros=0.2)):
        result, exact = bm.infer(graph, method="lcbp"), bm.infer(graph, method="jt")
        assert result.probabilities == pytest.approx(exact.probabilities, abs=1e-6)
        for factor in range(graph.freeze().num_factors):
            assert result.factor_belief(factor) == pytest.approx(exact.factor_belief(factor), abs=1e-6)


def test_loop_correction_is_the_same_on_a_cluster(cluster):
    graph = grid(4)
    here, there = (bm.infer(graph, method="lcbp", cluster=where) for where in (None, cluster))
    assert there.probabilities == pytest.approx(here.probabilities, abs=1e-9)


@pytest.mark.parametrize("method", [*SUMMING, bm.GeneralizedBP(cycles=3)], ids=repr)
def test_zeros_and_extreme_tables_give_distributions(method):
    for seed in range(9):
        graph = hard_graph(seed)
        result = bm.infer(graph, EVIDENCE, method=type(method)(**vars(method) | {"max_iter": 20}))
        assert result.marginals().sum(axis=1) == pytest.approx(1)
        assert result.marginal(0)[0] == 1
        assert result.factor_belief(3).sum() == pytest.approx(1)


@pytest.mark.parametrize("method", SUMMING, ids=repr)
def test_models_with_nothing_to_join(method):
    graph = bm.FactorGraph()
    graph.add_variables(3, [2, 3, 2])
    graph.add_factor([0, 2], [[1, 3], [5, 5]])
    for evidence, expected in (({0: 0}, [0.25, 0.75]), ({0: 0, 1: 1, 2: 1}, [0, 1])):
        assert bm.infer(graph, evidence, method=method).marginal(2) == pytest.approx(expected)


@pytest.mark.parametrize("method", SUMMING, ids=repr)
def test_impossible_evidence_and_map_are_refused(method):
    graph = bm.FactorGraph()
    graph.add_variables(3)
    graph.add_factors([[0, 1], [1, 2]], np.eye(2))
    with pytest.raises(bm.ImpossibleEvidenceError, match="0=0, 2=1"):
        bm.infer(graph, {0: 0, 2: 1}, method=method)
    with pytest.raises(bm.InputError, match="DualDecomposition"):
        bm.infer(graph, task="map", method=method)


@pytest.mark.parametrize("method", ["mf", "wmb", "gbp", "lcbp"])
def test_a_run_cut_short_is_not_converged(method):
    assert not bm.infer(grid(14, coupling=1), method=method, time_limit=1e-6).converged


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (bm.MeanField, {"tol": -1}),
        (bm.MeanField, {"max_iter": 0}),
        (bm.GeneralizedBP, {"size": 2.5}),
        (bm.GeneralizedBP, {"cycles": 2}),
        (bm.GeneralizedBP, {"size": 8, "cycles": 4}),
        (bm.LoopCorrectedBP, {"damping": 1}),
        (bm.WeightedMiniBuckets, {"size": 0}),
    ],
)
def test_bad_options_are_named(kind, options):
    with pytest.raises(bm.InputError, match=next(iter(options))):
        kind(**options)


def test_jobs_past_a_limit_are_refused():
    dense = bm.FactorGraph()
    dense.add_variables(60)
    dense.add_factors(list(itertools.combinations(range(60), 2)), [[2, 1], [1, 2]])
    for method, cause in [
        (bm.LoopCorrectedBP(), "59 neighbours"),
        (bm.GeneralizedBP(cycles=6), "too many cycles"),
        (bm.GeneralizedBP(size=2**40), "memory"),
        (bm.WeightedMiniBuckets(size=2**40), "memory"),
    ]:
        with pytest.raises(bm.TooLargeError, match=cause):
            bm.infer(dense, method=method)
