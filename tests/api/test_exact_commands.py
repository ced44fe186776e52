"""`info`, `fit` and `infer --cases`."""

import io

import numpy as np
import pandas as pd
import pytest

import beliefmesh as bm


@pytest.fixture
def asia(data):
    return data / "bnlearn" / "asia.bif.gz"


def test_info(cli, asia):
    status, output, _ = cli("info", asia)
    facts = {line[:15].strip(): line[16:] for line in output.splitlines()}
    assert status == 0
    assert facts["variables"] == "8, with 2 states"
    assert (facts["components"], facts["width"], facts["default method"]) == ("1", "2", "exact")


def test_info_on_a_model_that_is_too_wide(cli, tmp_path):
    graph = bm.FactorGraph()
    graph.add_variables(62)
    graph.add_factors(np.transpose(np.triu_indices(60, 1)), [[2, 1], [1, 2]])
    bm.write(graph, tmp_path / "dense.uai")
    status, output, _ = cli("info", tmp_path / "dense.uai")
    assert status == 0
    assert "components      3" in output
    assert "width 59" in output


def test_cases(cli, asia, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("smoke,tub,either\nyes,,\n,yes,no\nperhaps,,\n,,\n")
    status, output, errors = cli("infer", asia, "--cases", path, "--query", "lung")
    table = pd.read_csv(io.StringIO(output))
    assert status == 0
    assert list(table) == ["case", "log_z", "lung=yes", "lung=no", "error"]
    np.testing.assert_allclose(table["lung=yes"], [0.1, np.nan, np.nan, 0.055])
    assert "tub=yes, either=no" in table["error"][1]
    assert "'perhaps'" in table["error"][2]
    assert "2 of 4" in errors
    assert "line 3" in errors


def test_cases_keep_their_ids_and_share_evidence(cli, asia, tmp_path):
    path, output = tmp_path / "cases.csv", tmp_path / "best.csv"
    path.write_text("id,lung\nann,yes\nbob,no\n")
    assert cli("infer", asia, "--cases", path, "--task", "map", "-e", "tub=no", "-o", output)[0] == 0
    table = pd.read_csv(output)
    assert table[["id", "either", "tub"]].values.tolist() == [["ann", "yes", "no"], ["bob", "no", "no"]]
    path.write_text("id,lung\n")
    assert cli("infer", asia, "--cases", path)[1].count("\n") == 1


def test_fit(cli, asia, tmp_path):
    path, output = tmp_path / "cases.csv", tmp_path / "fitted.bif"
    path.write_text("smoke,lung\nyes,yes\nyes,no\nyes,\nno,no\n")
    assert cli("fit", asia, path, "-o", output)[0] == 0
    np.testing.assert_allclose(bm.read(output).cpt("smoke"), [4 / 6, 2 / 6])
    assert cli("fit", asia, path, "-o", output, "--max-iter", 1)[0] == 3
    path.write_text("smoke\nperhaps\n")
    status, _, errors = cli("fit", asia, path, "-o", output)
    assert (status, "line 2" in errors) == (2, True)
