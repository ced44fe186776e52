"""Models that defeat a plain sampler get the right answer, or one that says it is not to be trusted."""

from itertools import combinations

import numpy as np
import pytest
from enumeration import log_joint, marginal
from sampling_models import ferromagnet, random_network

import beliefmesh as bm
from beliefmesh.scheduler.sampling import chains, weighted


def copies(length):
    graph = bm.FactorGraph()
    ids = np.random.default_rng(0).permutation(graph.add_variables(length, 2))
    graph.add_factors(np.stack([ids[:-1], ids[1:]], axis=1), np.eye(2))
    graph.add_factor([0], [0.3, 0.7])
    return graph


def symptoms(prior, likelihoods, count):
    network = bm.BayesianNetwork()
    network.add_variable("ill")
    network.add_cpt("ill", [], [1 - prior, prior])
    for index in range(1, count + 1):
        network.add_variable(f"sign{index}")
        network.add_cpt(index, "ill", [[1 - p, p] for p in likelihoods])
    return network, dict.fromkeys(range(1, count + 1), 1)


def test_blocks_cross_a_long_chain_of_copies():
    result = bm.infer(copies(300), method=bm.Gibbs(16_000), seed=0)
    assert result.converged
    np.testing.assert_allclose(result.marginals()[:, 1], 0.7, atol=0.02)


def test_blocks_hold_a_large_deterministic_table():
    network, faces = bm.BayesianNetwork(), np.arange(20)
    for name in "ab":
        network.add_variable(name, 20)
        network.add_cpt(name, [], (faces + 1) / 210)
    network.add_variable("sum", 39)
    network.add_cpt("sum", ["a", "b"], np.eye(39)[faces[:, None] + faces])
    result = bm.infer(network, {"sum": 17}, method="gibbs", seed=0)
    np.testing.assert_allclose(result.marginal("a"), marginal(log_joint(network, {"sum": 17}), 0), atol=0.005)


def test_chains_that_are_stuck_have_not_converged():
    with pytest.warns(bm.ConvergenceWarning, match="have not mixed"):
        result = bm.infer(copies(5), method=bm.Gibbs(20_000, block_size=1), seed=0)
    assert not result.converged and result.r_hat > 2 and result.effective_sample_size < 100


def test_blocks_grow_when_the_chains_do_not_mix():
    graph = ferromagnet(5, 1.4, field=0.02)
    with pytest.warns(bm.ConvergenceWarning):
        bm.infer(graph, method=bm.Gibbs(16_000, block_size=4), seed=0)
    result = bm.infer(graph, method=bm.Gibbs(16_000), seed=0)
    assert result.converged
    np.testing.assert_allclose(result.marginals(), bm.infer(graph, method="jt").marginals(), atol=0.03)


def test_the_proposal_sees_the_mode_that_bp_misses():
    graph = ferromagnet(5, 1.0, field=0.02)
    truth = bm.infer(graph, method="jt").marginals()
    assert np.abs(bm.infer(graph, method="bp").marginals() - truth).max() > 0.3
    result = bm.infer(graph, method=bm.ImportanceSampling(tol=0.005, size=16), seed=0)
    np.testing.assert_allclose(result.marginals(), truth, atol=0.025)


def test_a_proposal_that_misses_a_mode_has_not_converged(data):
    graph = bm.read(data / "uai2014" / "MAR" / "Grids_11.uai.gz")
    with pytest.warns(bm.ConvergenceWarning, match="room for a mode"):
        assert not bm.infer(graph, method=bm.ImportanceSampling(3_000_000), seed=0).converged


@pytest.mark.parametrize(("prior", "doubt"), [(1e-3, "collapsed"), (1e-9, "never drawn")])
def test_collapsed_weights_have_not_converged(prior, doubt):
    """With the smaller prior every draw has the same weight, and all of them are beside the point."""
    network, evidence = symptoms(prior, (0.01, 0.9), 8)
    with pytest.warns(bm.ConvergenceWarning, match=doubt):
        assert not bm.infer(network, evidence, method=bm.LikelihoodWeighting(20_000), seed=0).converged
    for method in ("is", "gibbs"):
        assert bm.infer(network, evidence, method=method, seed=0).marginal("ill")[1] > 0.999


@pytest.mark.parametrize("kind", [bm.LikelihoodWeighting, bm.Gibbs])
@pytest.mark.parametrize(
    ("options", "doubt"), [({"samples": 1}, "few|mixed"), ({"samples": 9000, "tol": 1e-5}, "tol=")]
)
def test_too_few_samples_have_not_converged(kind, options, doubt):
    with pytest.warns(bm.ConvergenceWarning, match=doubt):
        result = bm.infer(random_network(0), {6: 0}, method=kind(**options), seed=0)
    np.testing.assert_allclose(result.marginals().sum(axis=1), 1)


@pytest.mark.parametrize("method", ["gibbs", bm.ImportanceSampling(size=1)], ids=repr)
def test_a_sampler_that_finds_no_state_stops(method, monkeypatch):
    for module in (chains, weighted):
        monkeypatch.setattr(module, "SEARCH_SECONDS", 0.02)
    graph = bm.FactorGraph()
    graph.add_variables(5, 4)
    graph.add_factors(np.array(list(combinations(range(5), 2))), 1 - np.eye(4))
    with pytest.raises(bm.ImpossibleEvidenceError, match="No state consistent with the model"):
        bm.infer(graph, method=method, time_limit=600)


@pytest.mark.parametrize("method", ["forward", "lw", "is", "gibbs"])
def test_plainly_impossible_evidence_is_named(method):
    network, _ = symptoms(0.5, (0.0, 0.9), 2)
    with pytest.raises(bm.ImpossibleEvidenceError, match="ill=0, sign1=1"):
        bm.infer(network, {"ill": 0, "sign1": 1}, method=method)


def test_evidence_too_rare_for_forward_sampling():
    with pytest.raises(bm.ImpossibleEvidenceError, match=r"sign1=1.* 5,000 draws"):
        bm.infer(*symptoms(0.5, (1e-6, 1e-5), 2), method=bm.ForwardSampling(5000), seed=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.Gibbs(samples=0), "samples"),
        (lambda: bm.Gibbs(chains=1), "chains"),
        (lambda: bm.Gibbs(burn_in=-1), "burn_in"),
        (lambda: bm.LikelihoodWeighting(tol=float("nan")), "tol"),
        (lambda: bm.ImportanceSampling(size=0.5), "size"),
        (lambda: bm.infer(copies(3), method="lw"), "needs a Bayesian network"),
        (lambda: bm.infer(copies(3), method="gibbs", task="log_z"), "no log Z"),
        (lambda: bm.infer(copies(3), method="is", task="map"), "most probable"),
        (lambda: bm.infer(copies(3), method="gibbs", seed=-1), "seed"),
        (lambda: bm.infer(copies(3), method="gibbs", checkpoint="unused"), "no checkpoint"),
        (lambda: bm.infer(copies(3), method="gibbs").interval(0, 95), "level"),
        (lambda: bm.infer(copies(3), method="is").sample(10**13), "memory"),
        (lambda: bm.infer(copies(60), query=range(60), method="is"), "memory"),
        (lambda: bm.infer(copies(9000), method="gibbs", memory_limit="1MB"), "the limit is 1 MB"),
        (lambda: bm.infer(copies(90_000), method="is", time_limit=0.01), "over the time limit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(bm.InputError, match=message):
        call()
