import numpy as np
import pandas as pd
import pytest
from enumeration import log_joint, marginal, random_graph
from scipy.special import logsumexp

import beliefmesh as bm
from beliefmesh.cases import infer_cases


@pytest.fixture(params=["shared tree", "a tree for each"])
def either_path(request, monkeypatch):
    if request.param != "shared tree":
        monkeypatch.setattr("beliefmesh.scheduler.exact.batch._PLANNING_OPERATIONS", 1)


@pytest.fixture
def asia(data):
    return bm.read(data / "bnlearn" / "asia.bif.gz")


def random_cases(graph, count):
    rng, sizes = np.random.default_rng(0), graph.variables.cardinalities
    cases = rng.integers(sizes, size=(count, len(sizes)))
    cases[:, 1:][rng.random((count, len(sizes) - 1)) < 0.7] = -1
    cases[:, -1] = -1
    return cases


@pytest.mark.parametrize("seed", range(6))
def test_every_task_equals_enumeration(either_path, seed):
    graph = random_graph(seed, zeros=0.25)
    cases = random_cases(graph, 25)
    results, best = infer_cases(graph, cases), infer_cases(graph, cases, task="map")
    queried, pair = (
        infer_cases(graph, cases, query=[4, 2]),
        infer_cases(graph, cases, task="map", query=[4, 2]),
    )
    np.testing.assert_allclose(infer_cases(graph, cases, task="log_z").log_z, results.log_z)
    for row, case in enumerate(cases):
        joint = log_joint(graph, {v: state for v, state in enumerate(case) if state >= 0})
        if joint.max() == -np.inf:
            assert "impossible" in results.errors[row]
            assert np.isnan([results.log_z[row], best.log_score[row], *results.marginal(3)[row]]).all()
            continue
        assert results.log_z[row] == pytest.approx(logsumexp(joint))
        for variable in range(7):
            np.testing.assert_allclose(results.marginal(variable)[row], marginal(joint, variable), atol=1e-12)
        np.testing.assert_allclose(queried.marginal(2)[row], marginal(joint, 2), atol=1e-12)
        assert joint[tuple(best.assignments[row])] == pytest.approx(joint.max())
        table = marginal(joint, 4, 2)
        assert table[tuple(pair.assignments[row, [4, 2]])] == pytest.approx(table.max())


def test_a_cluster_gives_the_same_rows(either_path, cluster):
    graph = random_graph(1)
    cases = random_cases(graph, 3000)
    there = infer_cases(graph, cases, cluster=cluster)
    np.testing.assert_allclose(there.marginal(6)[::50], infer_cases(graph, cases[::50]).marginal(6))


def test_bad_cases_are_reported_and_the_rest_go_on(asia):
    cases = [{"smoke": "maybe"}, {"smoke": "yes"}, {"xray": "no", "tub": "yes", "either": "no"}, {}]
    results = infer_cases(asia, cases, query=["lung"])
    assert list(results.errors) == [0, 2]
    assert "no state 'maybe'" in results.errors[0]
    assert ": tub=yes, either=no has" in results.errors[2]
    np.testing.assert_allclose(results.marginal("lung")[:, 0], [np.nan, 0.1, np.nan, 0.055])
    assert len(infer_cases(asia, [])) == 0


def test_files_and_frames_as_people_save_them(tmp_path):
    graph = bm.FactorGraph()
    graph.add_variable("alarm", ["True", "False"])
    graph.add_variable("level", ["1", "2", "None"])
    graph.add_factor(["alarm", "level"], [[1, 2, 3], [4, 5, 6]])
    path = tmp_path / "cases.csv"
    path.write_text("\ufeffID;Alarm;level\r\na;TRUE;1.0\r\nb; False ;NA\r\n;;\r\nd;;None\r\n")
    frame = pd.DataFrame({"alarm": [True, False, None, None], "level": [1, np.nan, None, "None"]})
    for cases in (path, frame, frame.to_dict("list")):
        np.testing.assert_allclose(np.exp(infer_cases(graph, cases, task="log_z").log_z), [1, 15, 21, 9])


def test_other_columns_are_ignored_only_if_they_cannot_be_variables(asia):
    results = infer_cases(asia, {"smoke": ["yes"], "remarks": ["called twice"]})
    assert results.log_z[0] == pytest.approx(np.log(0.5))
    for cases in ({"smoker": ["often"], "tub": ["no"]}, {"tobacco": ["yes"], "tub": ["no"]}, {"x": ["y"]}):
        with pytest.raises(bm.InputError, match="names no variable"):
            infer_cases(asia, cases)


def test_too_wide_for_one_case_or_for_all():
    graph = bm.FactorGraph()
    graph.add_variables(60)
    graph.add_factors(np.transpose(np.triu_indices(60, 1)), [[2, 1], [1, 2]])
    results = infer_cases(graph, [{0: 0}, dict.fromkeys(range(59), 0)])
    assert "too wide" in results.errors[0]
    assert results.marginal(59)[1, 1] == pytest.approx(1 / (1 + 2**59))
    with pytest.raises(bm.TooLargeError, match="width"):
        infer_cases(graph, [{0: 0}] * 1000)
