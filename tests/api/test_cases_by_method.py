import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from enumeration import random_forest

import beliefmesh as bm

EXAMPLES = Path(__file__).parents[2] / "examples"


def loopy_graph():
    graph = bm.models.grid(
        np.random.default_rng(0).random((3, 3, 3)), bm.factors.potts(np.linspace(0, 1, 12))
    )
    graph.add_factor([], 2.0)
    return graph


@pytest.mark.parametrize("task", ["marginals", "map", "log_z"])
@pytest.mark.parametrize("method", ["bp", "jt"])
def test_each_row_is_what_infer_gives(method, task):
    graph, rng = loopy_graph(), np.random.default_rng(1)
    for cases in (rng.random((5, 9, 3)), rng.integers(-4, 3, (5, 9)).clip(-1), [{0: [1, 2, 3], 4: 1}, {}]):
        results = bm.infer_cases(graph, cases, method=method, task=task)
        assert results.converged.all() and not results.errors
        for row, case in enumerate(cases):
            expected = bm.infer(graph, case, method=method, task=task)
            if task == "map":
                assert results.log_score[row] == pytest.approx(expected.log_score)
                assert expected.score(results.assignments[row]) == pytest.approx(expected.log_score)
                continue
            assert results.log_z[row] == pytest.approx(expected.log_z)
            if task == "marginals":
                np.testing.assert_allclose(results.marginals()[row], expected.marginals(), atol=1e-7)


def test_bad_cases_spoil_only_themselves_and_forests_stay_exact():
    graph = random_forest(3, variables=12, zeros=0.4)
    cases = np.random.default_rng(0).integers(-6, graph.variables.cardinalities, (60, 12)).clip(-1)
    cases[7, 0] = 9
    results, exact = bm.infer_cases(graph, cases, method="bp"), bm.infer_cases(graph, cases)
    assert list(results.errors) == list(exact.errors)
    assert any("impossible" in cause for cause in results.errors.values())
    assert results.exact.sum() == 60 - len(results.errors) > 5
    np.testing.assert_allclose(results.marginals(), exact.marginals(), atol=1e-12)


def test_each_case_says_whether_it_converged():
    method = bm.LoopyBP("sync", damping=0, max_iter=3)
    with pytest.warns(bm.ConvergenceWarning, match="1 of 2 cases"):
        results = bm.infer_cases(loopy_graph(), np.array([[-1] * 9, [0] * 9]), method=method, query=[4])
    assert results.converged.tolist() == [False, True]
    assert "approximate" in repr(results) and "1 NOT converged" in repr(results)


def test_a_cluster_gives_the_same_rows(cluster):
    cases = np.random.default_rng(2).random((3000, 9, 3))
    here, there = (bm.infer_cases(loopy_graph(), cases, method="bp", cluster=c) for c in (None, cluster))
    np.testing.assert_allclose(there.marginals(), here.marginals(), atol=1e-12)


def test_command_line(cli):
    command = ("infer", EXAMPLES / "sprinkler.bif", "--cases", EXAMPLES / "sprinkler_cases.csv")
    status, output, errors = cli(*command, "--method", "bp")
    table, exact = pd.read_csv(io.StringIO(output)), pd.read_csv(io.StringIO(cli(*command)[1]))
    assert status == 0 and table["converged"].all() and "LoopyBP" in errors
    np.testing.assert_allclose(table["Rain=yes"], exact["Rain=yes"], atol=0.15)
    assert cli(*command, "--schedule", "sync", "--max-iter", "1")[0] == 3
