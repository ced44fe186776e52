"""The samplers against enumeration and published answers."""

import json

import numpy as np
import pytest
from enumeration import log_joint, marginal, random_graph
from sampling_models import random_network
from scipy.special import logsumexp

import beliefmesh as bm

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.ConvergenceWarning")

EVIDENCE = {6: 0, 3: 1, 5: [0.2, 1.5, 0.7]}
ANY_MODEL = [bm.ImportanceSampling(8000, size=1), bm.Gibbs(8000), bm.Gibbs(8000, block_size=4)]
ALL = [bm.ForwardSampling(8000), bm.LikelihoodWeighting(8000), *ANY_MODEL]


def all_marginals(joint):
    return np.concatenate([marginal(joint, variable) for variable in range(joint.ndim)])


def assert_within_errors(estimates, errors, truth):
    assert (np.abs(estimates - truth) <= 5 * errors + 2e-3).all()
    assert not estimates[truth == 0].any()


@pytest.mark.parametrize("method", ALL, ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_networks_with_hard_and_soft_evidence(method, seed):
    network = random_network(seed)
    joint, result = (
        log_joint(network, EVIDENCE),
        bm.infer(network, EVIDENCE, query=[4, 3, 0], method=method, seed=seed),
    )
    assert_within_errors(result.probabilities, result.standard_errors, all_marginals(joint))
    assert_within_errors(result.joint, result.joint_standard_error, marginal(joint, 4, 3, 0))
    assert result.residual == result.joint_standard_error.max() < 0.03
    assert not result.exact and result.draws == 8000
    if not isinstance(method, bm.Gibbs):
        assert abs(result.log_z - logsumexp(joint)) <= 5 * result.log_z_standard_error + 1e-12


@pytest.mark.parametrize("method", [bm.ImportanceSampling(20_000, size=9), bm.Gibbs(20_000)], ids=repr)
@pytest.mark.parametrize("options", [{}, {"zeros": 0.3}, {"scale": 400.0}], ids=repr)
def test_factor_graphs(method, options):
    converged = 0
    for seed in range(15):
        graph = random_graph(seed, variables=8, factors=12, **options)
        result = bm.infer(graph, {2: 0}, method=method, seed=seed)
        assert np.isfinite(result.probabilities).all()
        if result.converged:
            converged += 1
            truth = all_marginals(log_joint(graph, {2: 0}))
            assert (np.abs(result.probabilities - truth) <= 5 * result.standard_errors + 2e-3).all()
    assert converged >= 13


@pytest.mark.parametrize("method", [*ALL[:-1], bm.Gibbs(8000, block_size=1, chains=4)], ids=repr)
def test_intervals_cover_at_their_rate(method):
    covered, covered_log_z = [], []
    for model in range(10):
        network = random_network(model)
        joint = log_joint(network, EVIDENCE)
        for seed in range(15):
            result = bm.infer(network, EVIDENCE, method=method, seed=15 * model + seed)
            for variable in (0, 1, 2, 4):
                low, high = result.interval(variable, 0.8)[0]
                covered.append(low <= marginal(joint, variable)[0] <= high)
            if (result.log_z_standard_error or 0) > 1e-6:  # some proposals are exact
                low, high = result.log_z_interval(0.8)
                covered_log_z.append(low <= logsumexp(joint) <= high)
    # Gibbs sampling knows a variable with no free neighbour exactly, and then always covers it.
    assert 0.75 < np.mean(covered) < (0.92 if isinstance(method, bm.Gibbs) else 0.85)
    assert not covered_log_z or 0.7 < np.mean(covered_log_z) < 0.92


def test_an_interval_stays_open_for_a_state_never_drawn():
    network = bm.BayesianNetwork()
    network.add_variable("fault", 3)
    network.add_cpt("fault", [], [1 - 1e-6, 1e-6, 0])
    result = bm.infer(network, method=bm.LikelihoodWeighting(1000), seed=0)
    _, rare, impossible = result.interval("fault")
    assert result.marginal("fault")[1] == 0 and rare[1] > 1e-3 and not impossible.any()


@pytest.mark.parametrize("method", ALL[:4], ids=repr)
def test_the_samples_are_those_behind_the_estimates(method):
    network = random_network(1)
    joint, result = log_joint(network, EVIDENCE), bm.infer(network, EVIDENCE, query=[0, 4], method=method)
    assert result.samples.shape == (8000, 7) and result.weights.sum() == pytest.approx(1)
    counted = np.zeros((3, 3))
    np.add.at(counted, (result.samples[:, 0], result.samples[:, 4]), result.weights)
    np.testing.assert_allclose(counted, result.joint, atol=1e-12)
    picked = result.sample(3000, seed=0)
    assert picked.shape == (3000, 7) and np.isfinite(joint[tuple(picked.T)]).all()
    np.testing.assert_allclose(np.bincount(picked[:, 0], minlength=3) / 3000, counted.sum(axis=1), atol=0.04)
    np.testing.assert_allclose(result.factor_belief(0), counted.sum(axis=1), atol=1e-12)


def test_unobserved_descendants_cost_the_proposal_nothing():
    result = bm.infer(random_network(0, 60), {2: 1}, method=bm.ImportanceSampling(1000, size=1), seed=0)
    assert result.effective_sample_size == pytest.approx(1000)


def test_a_large_enough_proposal_is_the_posterior():
    graph = random_graph(3, zeros=0.2)
    result = bm.infer(graph, task="log_z", method="is", seed=0)
    assert result.log_z == pytest.approx(logsumexp(log_joint(graph)), abs=1e-9)
    assert result.converged and result.effective_sample_size == pytest.approx(result.draws)


@pytest.mark.parametrize("method", ["forward", "lw", "is", "gibbs"])
def test_nothing_left_to_draw(method):
    network, evidence = random_network(0), dict.fromkeys(range(7), 1)
    result = bm.infer(
        network, evidence, method=method, seed=0, time_limit=0.05 if method == "forward" else None
    )
    assert result.marginals().tolist() == [[0, 1, 0]] * 7 and not result.standard_errors.any()


@pytest.mark.parametrize("kind", [bm.LikelihoodWeighting, bm.ImportanceSampling, bm.Gibbs])
@pytest.mark.parametrize("name", ["alarm", "andes", "pigs"])
def test_published_networks(data, name, kind):
    network = bm.read(data / "bnlearn" / f"{name}.bif.gz")
    answers = json.loads((data / "bnlearn" / f"{name}.answers.json").read_text())
    result = bm.infer(network, answers["evidence"], method=kind(tol=0.005), seed=0)
    assert result.converged and result.residual <= 0.005
    for variable, truth in answers["marginals"].items():
        assert_within_errors(result.marginal(variable), result.standard_error(variable), np.array(truth))
    if kind is not bm.Gibbs:
        assert abs(result.log_z - answers["ln_p_evidence"]) <= 5 * result.log_z_standard_error + 1e-5
