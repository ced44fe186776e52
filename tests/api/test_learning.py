import numpy as np
import pandas as pd
import pytest
from enumeration import log_joint
from scipy.special import logsumexp

import beliefmesh as bm

ARCS = {"wet": ["rain", "sprinkler"], "sprinkler": ["rain"]}


@pytest.fixture
def garden():
    network = bm.BayesianNetwork()
    for name in ("rain", "sprinkler", "wet"):
        network.add_variable(name, ["no", "yes"])
    network.add_cpt("rain", [], [0.6, 0.4])
    network.add_cpt("sprinkler", ["rain"], [[0.5, 0.5], [0.7, 0.3]])
    network.add_cpt("wet", ["rain", "sprinkler"], [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.1, 0.9]]])
    return network


def with_gaps(network, count):
    """Wet grass hides the rain more often, so counting only the complete cases would be biased."""
    cases, rng = bm.infer(network, method="jt").sample(count, seed=0), np.random.default_rng(0)
    cases[rng.random(count) < 0.1 + 0.6 * cases[:, 2], 0] = -1
    cases[rng.random(count) < 0.2, 1] = -1
    return cases


def test_complete_cases_are_counted():
    cases = pd.DataFrame({"rain": list("nnny"), "sprinkler": list("nyyn"), "wet": [0, 10, 2, 10], "other": 1})
    fitted = bm.fit_network(ARCS, cases, prior=0)
    assert fitted.variables.state_labels(fitted.variables.id_of("wet")) == ("0", "2", "10")
    np.testing.assert_allclose(fitted.cpt("sprinkler"), [[1 / 3, 2 / 3], [1, 0]])
    np.testing.assert_allclose(fitted.cpt("wet")[:, 1], [[0, 0.5, 0.5], [1 / 3] * 3])
    assert (fitted.iterations, fitted.log_likelihood) == (0, pytest.approx(4 * np.log(1 / 4)))
    np.testing.assert_allclose(bm.fit_network(ARCS, cases, prior=2).cpt("rain"), [5 / 8, 3 / 8])


@pytest.mark.parametrize("planning", [3e6, 1])
def test_em_recovers_the_tables(garden, planning, monkeypatch):
    monkeypatch.setattr("beliefmesh.scheduler.exact.batch._PLANNING_OPERATIONS", planning)
    cases = with_gaps(garden, 50_000)
    fitted = bm.fit_network(garden, cases, prior=0, tol=1e-9)
    assert fitted.converged
    for variable in range(3):
        np.testing.assert_allclose(fitted.cpt(variable), garden.cpt(variable), atol=0.025)
    distinct, repeats = np.unique(cases, axis=0, return_counts=True)
    logs = [logsumexp(log_joint(fitted, {v: s for v, s in enumerate(case) if s >= 0})) for case in distinct]
    assert fitted.log_likelihood == pytest.approx(repeats @ logs)


def test_em_on_a_cluster(garden, cluster):
    cases = with_gaps(garden, 500)
    there = bm.fit_network(garden, cases, tol=1e-3, cluster=cluster)
    np.testing.assert_allclose(there.cpt("wet"), bm.fit_network(garden, cases, tol=1e-3).cpt("wet"))


def test_a_hidden_variable_is_found_from_uniform_tables():
    def mixture(table):
        network = bm.BayesianNetwork()
        network.add_cpt(network.add_variable("kind"), [], [0.5, 0.5])
        for name in "abcd":
            network.add_cpt(network.add_variable(name), ["kind"], table)
        return network

    cases = bm.infer(mixture([[0.9, 0.1], [0.1, 0.9]]), method="jt").sample(5000, seed=0)
    cases[:, 0] = -1
    fitted = bm.fit_network(mixture(np.full((2, 2), 0.5)), cases)
    np.testing.assert_allclose(np.sort(fitted.cpt("a")), [[0.1, 0.9]] * 2, atol=0.03)


def test_em_that_is_cut_short_says_so(garden):
    with pytest.warns(bm.ConvergenceWarning, match="NOT converged after 1 "):
        assert not bm.fit_network(garden, with_gaps(garden, 500), max_iter=1).converged


def test_bad_input(garden, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("rain,wet\nno,yes\nyes,damp\n")
    with pytest.raises(bm.FormatError, match="line 3: Variable wet has no state 'damp'"):
        bm.fit_network(garden, path)
    with pytest.raises(bm.InputError, match="no column 'sprinkler'"):
        bm.fit_network(ARCS, path)
    with pytest.raises(bm.InputError, match="prior"):
        bm.fit_network(garden, path, prior=-1)
    with pytest.raises(bm.InputError, match="no observations"):
        bm.fit_network(garden, [{}])


def test_empty_rows_change_nothing_and_hidden_variables_are_named(garden):
    cases = with_gaps(garden, 200)
    cases[:, 1] = -1
    fitted = bm.fit_network(garden, cases)
    padded = bm.fit_network(garden, np.vstack([cases, np.full((5000, 3), -1)]))
    np.testing.assert_array_equal(padded.cpt("wet"), fitted.cpt("wet"))
    assert fitted.status().endswith("never observed: sprinkler")


def test_states_found_in_cases_are_not_split_by_their_spelling():
    with pytest.raises(bm.InputError, match=r"'rain'.*'Yes' and 'yes' look alike"):
        bm.fit_network({"rain": []}, {"rain": ["yes", "no", "Yes", "yes", None]})
    fitted = bm.fit_network({"WetGrass": []}, {"wet grass": ["yes", "no", "yes", "yes"]}, prior=0)
    np.testing.assert_allclose(fitted.cpt("WetGrass"), [0.25, 0.75])
