import json
from pathlib import Path

import numpy as np
import pytest
from enumeration import log_joint
from sampling_models import random_network
from scipy.stats import chisquare

import beliefmesh as bm

EXAMPLES = Path(__file__).parents[2] / "examples"
SPRINKLER = EXAMPLES / "sprinkler.bif"


def test_cases_follow_the_joint_distribution():
    network = random_network(0, variables=4)
    cases, counts = bm.sample_cases(network, 200_001, seed=0), np.zeros((3,) * 4)
    np.add.at(counts, tuple(cases.T), 1)
    assert chisquare(counts.ravel(), len(cases) * np.exp(log_joint(network)).ravel()).pvalue > 0.01
    assert np.array_equal(bm.sample_cases(network, 10, seed=0), cases[:10])


def test_children_may_be_declared_before_their_parents():
    network = bm.BayesianNetwork()
    for name in ("copy", "coin"):
        network.add_variable(name)
    network.add_cpt("copy", "coin", np.eye(2))
    network.add_cpt("coin", [], [0.5, 0.5])
    copy, coin = bm.sample_cases(network, 100, seed=0).T
    assert np.array_equal(copy, coin) and 30 < coin.sum() < 70


@pytest.mark.parametrize(("model", "count"), [(bm.FactorGraph(), 5), ("a.bif", 5), (random_network(0), 2.5)])
def test_cases_need_a_network_and_a_count(model, count):
    with pytest.raises(bm.InputError):
        bm.sample_cases(model, count)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_sampled_cases_fit_the_network_again(cli, tmp_path, suffix):
    path, network = tmp_path / f"cases{suffix}", bm.read(SPRINKLER)
    assert cli("sample", SPRINKLER, "-n", 40_000, "--seed", 1, "-o", path)[0] == 0
    np.testing.assert_allclose(bm.fit_network(network, path).cpt("Rain"), network.cpt("Rain"), atol=0.02)


def test_sample_refuses_a_factor_graph(cli):
    status, _, error = cli("sample", EXAMPLES / "grid.uai")
    assert status == 2 and "factor graph" in error


@pytest.mark.parametrize("method", ["forward", "lw", "is", "gibbs"])
def test_infer_by_sampling(cli, tmp_path, method):
    path, truth = tmp_path / "out.json", bm.infer(bm.read(SPRINKLER), {"WetGrass": "yes"}).marginal("Rain")[1]
    status, _, error = cli(
        "infer", SPRINKLER, "-e", "WetGrass=yes", "--method", method, "--seed", 1, "-o", path
    )
    written = json.loads(path.read_text())
    assert status == 0 and "effective sample size" in error and not written["exact"]
    assert abs(written["marginals"]["Rain"]["yes"] - truth) <= 4 * written["residual"] <= 0.004


def test_a_short_run_exits_as_not_converged(cli):
    status, output, _ = cli(
        "infer", EXAMPLES / "grid.uai", "--method", "gibbs", "--samples", 40, "--chains", 4
    )
    assert status == 3 and "4 chains" in output and "NOT converged after 40 samples" in output
