"""Results as data frames and as notebook tables."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import beliefmesh as bm
from beliefmesh.models.series.lds import Gaussians

SPRINKLER = Path(__file__).parents[2] / "examples" / "sprinkler.bif"


@pytest.mark.parametrize(
    ("question", "flags"),
    [
        ({}, []),
        ({"task": "map"}, ["--task", "map"]),
        ({"task": "log_z"}, ["--task", "log-z"]),
        ({"query": ["Rain", "Season"]}, ["--query", "Rain,Season"]),
        ({"task": "map", "query": ["Rain", "Season"]}, ["--task", "map", "--query", "Rain,Season"]),
    ],
)
def test_a_frame_is_the_csv_file_of_the_command(cli, tmp_path, question, flags):
    assert cli("infer", SPRINKLER, "-e", "WetGrass=yes", *flags, "-o", tmp_path / "out.csv")[0] == 0
    result = bm.infer(bm.read(SPRINKLER), {"WetGrass": "yes"}, **question)
    frame = result.to_pandas()
    pd.testing.assert_frame_equal(frame, pd.read_csv(tmp_path / "out.csv"), check_dtype=False)
    assert frame.attrs["exact"] and result._repr_html_().count("<tr>") == len(frame) + 1


def test_a_notebook_gets_a_few_rows_with_names_escaped():
    graph = bm.FactorGraph()
    graph.add_variable("<script>alert(1)</script>", ["<b>", "x" * 10_000])
    graph.add_variables(5000, 3)
    result = bm.infer(graph, method="bp")
    page, frame = result._repr_html_(), result.to_pandas()
    assert "<script" not in page and "&lt;script&gt;" in page and "<td>&lt;b&gt;</td>" in page
    assert len(page) < 5000 and "14,972 more rows" in page
    assert frame.iloc[-1].tolist() == [5000, 2, pytest.approx(1 / 3)]
    frame.loc[0, "probability"] = 7
    assert result.marginal(0)[0] == 0.5


def test_a_variable_may_be_called_probability():
    graph = bm.FactorGraph()
    graph.add_factor([graph.add_variable("probability", ["low", "high"])], [1, 3])
    frame = bm.infer(graph, query=["probability"]).to_pandas()
    assert frame.to_dict("list") == {
        "probability": ["low", "high"],
        "probability_": pytest.approx([0.25, 0.75]),
    }


def test_cases_have_a_row_each():
    network, cases = bm.read(SPRINKLER), [{"WetGrass": "yes"}, {"Rain": "<maybe>"}, {}]
    results = bm.infer_cases(network, cases)
    frame = results.to_pandas()
    np.testing.assert_array_equal(frame[["Rain=no", "Rain=yes"]], results.marginal("Rain"))
    assert frame["error"].notna().tolist() == [False, True, False]
    assert "<maybe>" not in results._repr_html_() and "4 more columns" in results._repr_html_()
    best = bm.infer_cases(network, cases, task="map").to_pandas()
    assert best["WetGrass"][0] == "yes" and pd.isna(best["WetGrass"][1])


def test_gaussian_results():
    precision, potential = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, 0.0])
    result = bm.infer(bm.GaussianGraph(precision, potential))
    frame = result.to_pandas()
    np.testing.assert_allclose(frame["mean"], np.linalg.solve(precision, potential))
    np.testing.assert_allclose(frame["variance"], np.linalg.inv(precision).diagonal())
    assert "<td>0.6</td>" in result._repr_html_()
    image = bm.plots.grid(result, (1, 2)).axes[0].images[0].get_array()
    np.testing.assert_array_equal(image[0], result.mean)


def test_series_results():
    states = Gaussians(np.arange(12.0).reshape(2, 3, 2), np.tile(np.diag([4.0, 5.0]), (2, 3, 1, 1)))
    last = {"sequence": 1, "step": 2, "mean0": 10, "mean1": 11, "variance0": 4, "variance1": 5}
    assert states.to_pandas().iloc[-1].to_dict() == last
    assert states._repr_html_().count("<tr>") == 7


def test_only_the_frame_needs_pandas(monkeypatch):
    result = bm.infer(bm.read(SPRINKLER))
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert "Season" in result._repr_html_()
    with pytest.raises(bm.InputError, match="pip install pandas"):
        result.to_pandas()
