import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.metrics import roc_auc_score

import beliefmesh as bm

SEEDS = Path(__file__).resolve().parents[2] / "examples" / "seeds.csv"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accuracy(text):
    return float(re.search(r"Accuracy: ([\d.]+)%", text)[1])


def test_tune_alone_solves_svmguide1(cli, data):
    assert cli("svm", "tune", data / "classification/svmguide1", "-o", "model")[0] == 0
    status, out, _ = cli("svm", "predict", "model", data / "classification/svmguide1.t", "-o", "out.csv")
    assert status == 0 and accuracy(out) >= 96.5 and len(pd.read_csv("out.csv")) == 4000


@pytest.mark.parametrize(("options", "expected"), [((), 96.15), (("--no-scale",), 66.925)])
def test_features_are_scaled_by_default(cli, data, options, expected):
    train, test = (data / "classification" / name for name in ("svmguide1", "svmguide1.t"))
    out = cli("svm", "train", train, "--gamma", 0.25, "--test", test, *options)[1]
    assert accuracy(out) == pytest.approx(expected, abs=0.05)


def test_columns_are_matched_by_name_and_the_model_holds_its_scaling(cli):
    table = pd.read_csv(SEEDS)
    table[table.columns[::-1]].to_parquet("reversed.parquet")
    table.drop(columns="variety").to_csv("unlabelled.csv", index=False)
    assert cli("svm", "train", SEEDS, "--probability", "--class-weight", "amber=2", "-o", "model")[0] == 0
    _, out, score = cli("svm", "predict", "model", SEEDS)
    assert accuracy(score) > 90
    assert cli("svm", "predict", "model", "reversed.parquet")[1:] == (out, score)
    assert cli("svm", "predict", "model", "unlabelled.csv")[1:] == (out, "")
    written, model = pd.read_csv(io.StringIO(out)), bm.load("model")
    assert list(written) == ["prediction", "p_amber", "p_frost", "p_russet"]
    np.testing.assert_allclose(written.iloc[:, 1:], model.predict_proba(table.iloc[:, :4]))
    np.testing.assert_array_equal(written["prediction"], model.predict(table.iloc[:, :4]))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("line", "row"), [("1 0:0.5", [0.5, 0, 0, 0]), ("1 1:0.5 3:1", [0, 0.5, 0, 1])])
def test_a_libsvm_test_file_may_lack_features_or_have_more(cli, kernel, line, row):
    Path("train").write_text("1 0:1 2:1\n-1 1:1\n1 0:2\n-1 1:1 2:-1\n")
    Path("test").write_text(line)
    options = ["--kernel", kernel, *["--gamma", 0.5] * (kernel == "rbf")]
    cli("svm", "train", "train", "--no-scale", "--tol", 1e-9, "-o", "model", *options)
    X, y = [[1, 0, 1, 0], [0, 1, 0, 0], [2, 0, 0, 0], [0, 1, -1, 0]], [1, -1, 1, -1]
    expected = svm.SVC(kernel=kernel, gamma=0.5, tol=1e-9).fit(X, y).decision_function([row])
    written = pd.read_csv(io.StringIO(cli("svm", "predict", "model", "test", "--scores")[1]))
    np.testing.assert_allclose(written["score"], expected, atol=1e-6)


@pytest.mark.parametrize("command", ["train", "tune"])
def test_regression_follows_the_targets_unit(cli, command):
    pd.read_csv(SEEDS).drop(columns="variety").to_csv("mass.csv", index=False)
    assert cli("svm", command, "mass.csv", "--target", "mass_ug", "--regression", "-o", "model")[0] == 0
    assert float(re.search(r"R²: ([\d.]+)", cli("svm", "predict", "model", "mass.csv")[2])[1]) > 0.7


def test_sequences_text_and_graphs(cli, data):
    from beliefmesh.formats.dataset import read_dataset

    train, test = (data / f"structured/CTCF.{part}.fasta.gz" for part in ("train", "test"))
    cli("svm", "train", train, "-o", "model")
    cli("svm", "predict", "model", test, "--scores", "-o", "out.tsv")
    assert roc_auc_score(read_dataset(test).target, pd.read_csv("out.tsv", sep="\t")["score"]) > 0.85
    lines = (data / "structured/sms_spam.tsv").read_bytes().splitlines(keepends=True)
    Path("train.tsv").write_bytes(b"".join(lines[:1500]))
    Path("test.tsv").write_bytes(b"".join(lines[1500:2000]))
    assert accuracy(cli("svm", "train", "train.tsv", "--test", "test.tsv")[1]) > 96
    out = cli("svm", "tune", data / "structured/MUTAG", "--grid", "iterations=1,3", "-o", "model")[1]
    assert float(re.search(r"5-fold accuracy ([\d.]+)%", out)[1]) > 80
    assert accuracy(cli("svm", "predict", "model", data / "structured/MUTAG")[2]) > 85


def test_a_model_from_python_on_workers(cli, cluster):
    table = pd.read_csv(SEEDS)
    model = bm.SVC(scale=True).fit(table.iloc[:, 3::-1], table["variety"])
    bm.save(model, "model")
    written = pd.read_csv(io.StringIO(cli("svm", "predict", "model", SEEDS, "--workers", 2)[1]))
    np.testing.assert_array_equal(written["prediction"], model.predict(table.iloc[:, 3::-1]))


@pytest.mark.parametrize("command", ["train", "tune"])
def test_plot(cli, command):
    assert cli("svm", command, SEEDS, "--plot", "seeds.png")[0] == 0
    assert Path("seeds.png").read_bytes().startswith(b"\x89PNG")


def test_an_unconverged_model_is_saved_with_status_3(cli):
    status, out, error = cli("svm", "train", SEEDS, "--max-iter", 2, "-o", "model")
    assert status == 3 and "not converged" in out and "max_iter=2" in error
    assert not bm.load("model").converged_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train one.csv", "one class"),
        ("train nan.csv", "line 3"),
        ("train seeds.csv -C inf --kernel linear", "cannot be separated"),
        ("train seeds.csv -C 0", "C must be positive"),
        ("train seeds.csv --gamma wide", "gamma must be"),
        ("train seeds.csv --kernel linear --gamma 2", "does not apply"),
        ("train seeds.csv --kernel spectrum", "reads strings"),
        ("train seeds.csv --class-weight ambre=2", "Did you mean 'amber'"),
        ("train seeds.csv --epsilon 1", "needs --regression"),
        ("train real.csv", "Add --regression"),
        ("train seeds.csv -o seeds.csv", "also an input"),
        ("tune seeds.csv --grid gama=1,2", "Did you mean 'gamma'"),
        ("tune seeds.csv --grid C=1,x", "values of C"),
        ("tune seeds.csv --folds 151", "from 2 to 150 folds"),
        ("predict damaged seeds.csv", "damaged"),
        ("predict seeds.csv model", "not a beliefmesh model"),
        ("predict model real.csv", "length_mm"),
    ],
)
def test_bad_input(cli, arguments, message):
    Path("seeds.csv").write_bytes(SEEDS.read_bytes())
    Path("one.csv").write_text("x,label\n1,a\n2,a\n")
    Path("nan.csv").write_text("x,label\n1,a\nnan,b\n")
    Path("real.csv").write_text("x,y\n1,0.5\n2,0.7\n")
    cli("svm", "train", "seeds.csv", "-o", "model")
    saved = bytearray(Path("model").read_bytes())
    saved[200] ^= 1
    Path("damaged").write_bytes(saved)
    status, _, error = cli("svm", *arguments.split())
    assert status == 2 and message in error


@pytest.mark.filterwarnings("always::UserWarning")
def test_short_strings_are_told_apart(cli, tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("id,text,label\n1,AAC,x\n2,ACA,x\n3,GGT,y\n4,GTG,y\n")
    _, output, errors = cli("svm", "train", path, "--test", path)
    assert accuracy(output) == 100 and "Target: label" in output and "'id' only identifies" in errors
