import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import beliefmesh as bm

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WEATHER, TRACKING = EXAMPLES / "weather.json", EXAMPLES / "tracking.json"


def columns_of(text):
    header, *rows = csv.reader(io.StringIO(text))
    return dict(zip(header, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.fixture
def written(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "activity\nwalk\nNA\nread\nshop\n",
        'walk\n""\nread\nshop\n',
        "step;Activity;note\r\n0; Walk;a\r\n1;;b\r\n2;READ;c\r\n3;shop;d\r\n;;\r\n",
        "day,activity\n2024-02-28,walk\n2024-02-29,\n2024-03-01,read\n2024-03-02,shop\n",
    ],
)
def test_a_sequence_as_people_write_it(cli, written, text):
    status, out, _ = cli("hmm", "smooth", WEATHER, written(text))
    expected = bm.read_series(WEATHER).smooth(["walk", None, "read", "shop"])
    assert status == 0
    assert_allclose(columns_of(out)["p_wet"].astype(float), expected[:, 1])


def test_interleaved_and_reversed_rows_are_answered_in_place(cli, written, cluster):
    data = written("who,t,activity\na,2,read\nb,1,read\na,1,walk\nb,0,read\na,0,walk\n")
    model = bm.read_series(WEATHER)
    first, second = model.filter([["walk", "walk", "read"], ["read", "read"]])
    out = columns_of(cli("hmm", "filter", WEATHER, data, "--id", "who", "--workers", 2)[1])
    assert_array_equal(out["who"], list("ababa"))
    assert_allclose(out["p_dry"].astype(float), np.r_[first, second][[2, 4, 1, 3, 0], 0])
    path = columns_of(cli("hmm", "viterbi", WEATHER, data, "--id", "who")[1])["state"]
    assert_array_equal(path, ["wet", "wet", "dry", "wet", "dry"])
    scores = columns_of(cli("hmm", "score", WEATHER, data, "--id", "who")[1])
    assert_allclose(float(scores["log_likelihood"][1]), model.log_likelihood(["read", "read"]))


def test_a_jump_in_time_is_pointed_out(cli, written):
    status, _, err = cli("hmm", "score", WEATHER, written("t,activity\n0,walk\n1,walk\n2,read\n9,read\n"))
    assert status == 0 and "line 5" in err and "times jump" in err


def test_ids_that_differ_only_in_case_are_pointed_out(cli, written):
    assert "look alike" in cli("hmm", "score", WEATHER, written("id,activity\na,walk\nA,walk\na,read\n"))[2]


@pytest.mark.parametrize("gaussian", [False, True])
def test_an_hmm_is_recovered_from_its_own_samples(cli, tmp_path, gaussian):
    source, data, fitted = WEATHER, tmp_path / "drawn.csv", tmp_path / "fitted.json"
    truth = bm.read_series(WEATHER)
    if gaussian:
        source, emission = tmp_path / "source.json", bm.GaussianEmission([[0, 1], [3, 0]], [np.eye(2)] * 2)
        bm.write_series(bm.HMM(truth.start, truth.transition, emission), source)
    assert cli("hmm", "sample", source, "--steps", 500, "--sequences", 20, "--seed", 0, "-o", data)[0] == 0
    assert cli("hmm", "fit", data, "--states", 2, "-o", fitted)[0] == 0
    assert_allclose(np.sort(bm.read_series(fitted).transition.diagonal()), [0.75, 0.85], atol=0.03)
    assert cli("hmm", "score", fitted, data)[0] == 0


def test_lds_commands_give_the_librarys_answers(cli, tmp_path):
    data, model = TRACKING.with_suffix(".csv"), bm.read_series(TRACKING)
    values = np.genfromtxt(data, delimiter=",", skip_header=1)[:, 1:]
    for name in ("filter", "smooth"):
        out, expected = columns_of(cli("lds", name, TRACKING, data)[1]), getattr(model, name)(values)
        assert_allclose(out["state2_variance"].astype(float), expected.variance[:, 2])
        assert_allclose(out["north_fitted"].astype(float), expected.mean[:, 1])
    out = columns_of(cli("lds", "forecast", TRACKING, data, "--steps", 3)[1])
    assert_allclose(out["east_mean"].astype(float), model.forecast(values, 3).mean[:, 0])
    out = columns_of(cli("lds", "score", TRACKING, data)[1])
    assert_allclose(float(out["log_likelihood"][0]), model.log_likelihood(values))
    out = columns_of(cli("lds", "sample", TRACKING, "--steps", 4, "--seed", 1, "--with-states")[1])
    assert_allclose(out["hidden_state3"].astype(float), model.sample(4, seed=1)[0][:, 3])
    fitted = tmp_path / "fitted.json"
    assert cli("lds", "fit", data, "--init", TRACKING, "--learn", "emission_cov", "-o", fitted)[0] == 0
    assert_array_equal(
        bm.read_series(fitted).emission_cov, model.fit(values, learn="emission_cov").emission_cov
    )


def test_an_unfinished_fit_is_written_with_status_3(cli, tmp_path):
    arguments = TRACKING.with_suffix(".csv"), "--states", 2, "--max-iter", 2, "-o", tmp_path / "fit.json"
    status, _, err = cli("lds", "fit", *arguments)
    assert status == 3 and "NOT converged" in err
    assert bm.read_series(tmp_path / "fit.json").emission.shape == (2, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("activity\nwalk\nwlak\n", "line 3: In column 'activity': The model has no symbol 'wlak'. Did you"),
        ("activity\nwalk\n\nread\n", "line 3: A skipped line"),
        ("activity\n", "no observations"),
        ("step,doing\n0,walk\n", "no column 'activity'"),
        ("t,activity\n0,walk\n0,read\n", "line 3: In column 't': This time occurs twice"),
        ("id,activity\n1,walk\n2,read\n", "differs in every row"),
        ("id,activity\na,walk\n,read\n", "line 3: In column 'id': The sequence's id is missing"),
    ],
)
def test_bad_data(cli, written, text, message):
    status, out, err = cli("hmm", "smooth", WEATHER, written(text))
    assert (status, out) == (2, "") and message in err


def test_an_impossible_step_is_reported_at_its_line(cli, written, tmp_path):
    bm.write_series(bm.HMM([1, 0], np.eye(2), np.eye(2)), tmp_path / "model.json")
    status, _, err = cli("hmm", "viterbi", tmp_path / "model.json", written("id,y\na,0\nb,0\nb,1\na,0\n"))
    assert status == 2 and "line 4: At step 1 of sequence 1" in err and "probability zero" in err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"model": "crf"}, '"model" is "hmm" or "lds"'),
        ({"transitions": []}, "Did you mean 'transition'"),
        ({"start": [0.6, 0.6]}, "sums to 1.2"),
        ({"start": "uniform"}, "must hold real numbers"),
        ({"emission": {"means": [0, 1]}}, "'covariances' is missing"),
        ({"states": ["a", "a"]}, "2 different strings"),
    ],
)
def test_bad_model_files(written, change, message):
    with pytest.raises(bm.FormatError, match=f"model.json: .*{message}"):
        bm.read_series(written(json.dumps(json.loads(WEATHER.read_text()) | change), "model.json"))


def test_the_tracking_example_draws_its_picture(tmp_path):
    pytest.importorskip("matplotlib")
    out = subprocess.check_output([sys.executable, EXAMPLES / "tracking.py"], cwd=tmp_path, text=True)
    fixes, _, smoothed = (float(line.split()[-1]) for line in out.splitlines()[:3])
    assert smoothed < fixes / 2
    assert (tmp_path / "tracking.png").read_bytes().startswith(b"\x89PNG")
