"""Cases and series as a spreadsheet saves them, and the files that commands must leave alone."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import beliefmesh as bm

EXAMPLES = Path(__file__).parents[2] / "examples"
NETWORK, CASES = EXAMPLES / "sprinkler.bif", EXAMPLES / "sprinkler_cases.csv"


@pytest.mark.parametrize(
    "resave",
    [
        str.rstrip,
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("WetGrass", "Wet grass").replace("WetStreet", "wet_street"),
    ],
    ids=["no last line end", "carriage returns", "headings in words"],
)
def test_resaved_cases_give_the_same_digits(cli, tmp_path, resave):
    (tmp_path / "cases.csv").write_bytes(resave(CASES.read_text()).encode())
    assert cli("infer", NETWORK, "--cases", tmp_path / "cases.csv") == cli("infer", NETWORK, "--cases", CASES)


def test_input_without_observations_is_pointed_out(cli, tmp_path):
    (tmp_path / "cases.csv").write_text(CASES.read_text() + ",,,,,\n" * 2)
    (tmp_path / "empty.evid").touch()
    (tmp_path / "track.csv").write_text("time,east,north\n0,1.5,\n1,2.5,\n")
    assert "2 of the rows hold no observations" in cli("infer", NETWORK, "--cases", tmp_path / "cases.csv")[2]
    assert "holds no observations" in cli("infer", NETWORK, "--evidence", tmp_path / "empty.evid")[2]
    assert (
        "'north' holds no values"
        in cli("lds", "score", EXAMPLES / "tracking.json", tmp_path / "track.csv")[2]
    )


@pytest.mark.parametrize(
    ("command", "source"),
    [
        (["infer", NETWORK, "--cases"], CASES),
        (["hmm", "smooth", EXAMPLES / "weather.json"], EXAMPLES / "weather.csv"),
    ],
)
def test_an_output_never_replaces_the_data(cli, tmp_path, command, source):
    data = shutil.copy(source, tmp_path)
    status, _, errors = cli(*command, data, "-o", data)
    assert (status, "also an input" in errors) == (2, True)
    assert Path(data).read_bytes() == source.read_bytes()


def test_sampled_cases_follow_the_seed(cli):
    command = ["infer", NETWORK, "--cases", CASES, "--method", "lw", "--samples", 1000, "--seed"]
    assert cli(*command, 1)[1] == cli(*command, 1)[1] != cli(*command, 2)[1]


def test_a_uai_network_with_rounded_rows_is_sampled_and_fitted(cli, tmp_path):
    model, cases, fitted = (tmp_path / name for name in ("model.uai", "cases.csv", "fitted.uai"))
    model.write_text("BAYES 1 3 1 1 0 3 0.333 0.666 0")
    assert cli("sample", model, "-n", 2000, "--seed", 0, "-o", cases)[0] == 0
    assert cli("fit", model, cases, "--prior", 0, "-o", fitted)[0] == 0
    assert bm.read(fitted).cpt(0) == pytest.approx([1 / 3, 2 / 3, 0], abs=0.04)


READINGS = [0.1, -0.3, 0.2, 0.4, -0.1, 5.2, 4.7, 5.5, 4.9, 5.1, 0.3, -0.2]


def fitted_hmm(cli, folder, header, rows, *options):
    (folder / "steps.csv").write_text("".join(f"{row}\n" for row in [header, *rows]))
    status, _, errors = cli(
        "hmm", "fit", folder / "steps.csv", "--states", 2, "-o", folder / "m.json", *options
    )
    return (folder / "m.json").read_text() if status == 0 else errors


@pytest.mark.parametrize(
    ("heading", "times"),
    [
        ("Year", range(1990, 2002)),
        ("", range(12)),
        ("reading no", range(10, 130, 10)),
        ("time", [f"{hour}:30" for hour in range(4, 16)]),
    ],
)
def test_a_time_is_not_taken_for_an_observation(cli, tmp_path, heading, times):
    expected = fitted_hmm(cli, tmp_path, "x", READINGS)
    assert (
        fitted_hmm(cli, tmp_path, f"{heading},x", map("{},{}".format, times, READINGS, strict=True))
        == expected
    )


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("month,x", [f"{step % 3},{x}" for step, x in enumerate(READINGS)], "'month' may be a time"),
        ("time,x", ["23:00,0.1", "23:30,0.5", "00:00,0.2"], "passed midnight"),
        ("weather", ["sun", "rain"] * 6, "'weather' occurs only here"),
        ("symbol", ["sun", "rain"] * 6 + ["Sun"], "line 14: In column 'symbol': The labels 'Sun' and 'sun'"),
    ],
)
def test_a_series_that_could_be_read_two_ways_is_refused(cli, tmp_path, header, rows, cause):
    assert cause in fitted_hmm(cli, tmp_path, header, rows)


def test_labelled_likelihoods_go_by_their_labels():
    network, seen = bm.read(NETWORK), {"yes": 0.9, "no": 0.1}
    for likelihoods in (seen, pd.Series(seen), pd.Series([0.1, 0.9])):
        assert bm.infer(network, {"Rain": likelihoods}).marginal("Rain") == pytest.approx([1 / 7, 6 / 7])
    with pytest.raises(bm.InputError, match="each of its 2 states"):
        bm.infer(network, {"Rain": {"yes": 0.9}})


def test_every_form_of_a_frame_gives_the_files_answers():
    network, frame = bm.read(NETWORK), pd.read_csv(CASES).convert_dtypes()
    lists = {name: list(cells) for name, cells in frame.items()}
    for cases in (lists, [row for _, row in frame.iterrows()], pa.table(frame)):
        assert bm.infer_cases(network, cases).log_z == pytest.approx(bm.infer_cases(network, CASES).log_z)
