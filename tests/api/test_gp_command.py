import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import beliefmesh as bm

OVENS = Path(__file__).resolve().parents[2] / "examples" / "ovens.csv"


def table(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def model(cli, tmp_path):
    assert cli("gp", "fit", OVENS, "-o", tmp_path / "model.bm")[0] == 0
    return tmp_path / "model.bm"


def test_fit_reports_what_it_did(cli):
    status, out, _ = cli("gp", "fit", OVENS, "--learning-rows", 100)
    assert status == 0
    for fact in ("Target: browning", "118 (2 skipped", "learned on 100 rows", "exact, by Cholesky"):
        assert fact in out
    assert [line.split()[0] for line in out.splitlines()[-4:]] == [
        "temperature",
        "minutes",
        "humidity",
        "shelf",
    ]


def test_predictions_equal_the_librarys(cli, model, tmp_path):
    frame = pd.read_csv(OVENS)
    X = frame.iloc[:, :4].to_numpy()
    library = bm.GPRegressor().fit(X, frame.browning)
    status, out, err = cli("gp", "predict", model, OVENS)
    assert status == 0 and "RMSE" in err and "95% coverage" in err
    assert_allclose(table(out)[["mean", "std"]].T, library.predict(X, return_std=True), rtol=1e-6)
    assert_allclose(table(out).upper - table(out).lower, 3.92 * table(out)["std"], rtol=1e-4)
    frame.iloc[:, [3, 1, 0, 2]].to_csv(tmp_path / "shuffled.csv", index=False)
    _, out, err = cli("gp", "predict", model, tmp_path / "shuffled.csv", "--latent")
    assert_allclose(table(out)["std"], library.predict(X, True, include_noise=False)[1], rtol=1e-5)
    assert err == ""
    assert list(table(cli("gp", "predict", model, OVENS, "--mean-only")[1])) == ["mean"]


def test_samples_are_seeded_and_follow_the_posterior(cli, model):
    first, again, other = (cli("gp", "sample", model, OVENS, "-n", 200, "--seed", s)[1] for s in (1, 1, 2))
    assert first == again != other
    expected = table(cli("gp", "predict", model, OVENS, "--latent")[1])
    assert (abs(table(first).mean(axis=1) - expected["mean"]) < 0.4 * expected["std"]).all()
    assert table(cli("gp", "sample", model, OVENS, "--prior")[1]).std(axis=1).min() > 3


def test_dates_and_a_composite_kernel(cli, tmp_path):
    days = pd.date_range("2015-01-01", periods=150, freq="14D")
    sales = 100 + 0.2 * np.arange(150) + 10 * np.sin(2 * np.pi * days.day_of_year / 365.25)
    noisy = sales + 0.3 * np.random.default_rng(0).standard_normal(150)
    pd.DataFrame({"day": days, "sales": noisy})[:125].to_csv(tmp_path / "past.csv", index=False)
    pd.DataFrame({"day": days})[125:].to_csv(tmp_path / "future.csv", index=False)
    kernel = "linear + periodic(period=1, columns=[day])"
    assert cli("gp", "fit", tmp_path / "past.csv", "-k", kernel, "-o", tmp_path / "m.bm")[0] == 0
    assert_allclose(
        table(cli("gp", "predict", tmp_path / "m.bm", tmp_path / "future.csv")[1])["mean"],
        sales[125:],
        atol=0.5,
    )


def test_a_fixed_kernel_with_known_noise(cli, tmp_path):
    (tmp_path / "one.csv").write_text("x,y\n0,3\n")
    arguments = ("--fixed", "-k", "2 * rbf(1)", "--noise", 1, "-o", tmp_path / "m.bm")
    assert "not learned" in cli("gp", "fit", tmp_path / "one.csv", *arguments)[1]
    row = table(cli("gp", "predict", tmp_path / "m.bm", tmp_path / "one.csv")[1]).iloc[0]
    assert (row["mean"], row["std"] ** 2) == pytest.approx((2, 2 / 3 + 1))


def test_approximate_and_unconverged_models_say_so(cli, tmp_path):
    assert "approximate, on 15 inducing points" in cli("gp", "fit", OVENS, "--inducing", 15)[1]
    arguments = ("--solver", "cg", "--max-iter", 1, "-o", tmp_path / "m.bm")
    status, out, err = cli("gp", "fit", OVENS, *arguments)
    assert status == 3 and "NOT converged" in out and "exact" not in out and "tolerance" in err
    assert cli("gp", "predict", tmp_path / "m.bm", OVENS)[0] == 3


def test_classification(cli, tmp_path):
    frame = pd.read_csv(OVENS).dropna()
    frame["browning"] = np.where(frame.browning > 60, "dark", "pale")
    frame.to_csv(tmp_path / "classes.csv", index=False)
    assert cli("gp", "fit", tmp_path / "classes.csv", "--classify", "-o", tmp_path / "m.bm")[0] == 0
    _, out, err = cli("gp", "predict", tmp_path / "m.bm", tmp_path / "classes.csv")
    assert list(table(out)) == ["prediction", "p_dark", "p_pale"] and "Accuracy" in err
    assert (table(out).prediction == frame.browning.to_numpy()).mean() > 0.95


def test_a_model_of_several_targets_saved_from_python(cli, tmp_path):
    X = np.arange(6.0)[:, None]
    bm.save(bm.GPRegressor().fit(X, np.c_[X, X**2]), tmp_path / "m.bm")
    (tmp_path / "x.csv").write_text("x\n2.5\n")
    row = table(cli("gp", "predict", tmp_path / "m.bm", tmp_path / "x.csv")[1]).iloc[0]
    assert (row.mean_1, row.mean_2) == pytest.approx((2.5, 6.25), abs=0.05)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,y\n1,2,3\n4,,6\n", (), "line 3"),
        ("a,y\n1,\n2,\n", (), "empty"),
        ("a,y\n1,2\n", ("-k", "__import__('os').getcwd()"), "cannot contain"),
        ("a,y\n1,2\n", ("--mean", "high"), "--mean"),
        ("a,y\n1,2\n", ("--classify", "--noise", 1), "--noise"),
    ],
)
def test_bad_input_is_named(cli, tmp_path, text, options, message):
    (tmp_path / "bad.csv").write_text(text)
    status, _, err = cli("gp", "fit", tmp_path / "bad.csv", *options, "-o", tmp_path / "m.bm")
    assert status == 2 and message in err
    assert not (tmp_path / "m.bm").exists()
