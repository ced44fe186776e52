import csv
import json
from pathlib import Path

import numpy as np
import pytest
from enumeration import log_joint, marginal
from scipy.special import logsumexp

import beliefmesh as bm
from beliefmesh.formats import answer

EXAMPLES = Path(__file__).parents[2] / "examples"
SPRINKLER, GRID = EXAMPLES / "sprinkler.bif", EXAMPLES / "grid.uai"
JOINT = log_joint(bm.read(SPRINKLER), {"WetGrass": "yes"})


@pytest.fixture
def written(cli, tmp_path):
    """The text of the file that a run on the sprinkler network writes, given wet grass."""

    def run(name, *options):
        status, _, errors = cli("infer", SPRINKLER, "-e", "WetGrass=yes", "-o", tmp_path / name, *options)
        assert status == 0, errors
        return (tmp_path / name).read_text()

    return run


def test_the_table(cli):
    status, output, _ = cli("infer", SPRINKLER, "-e", "wetgrass = YES")
    rows = [line.split() for line in output.splitlines()]
    assert status == 0
    assert ["Rain", "yes", f"{marginal(JOINT, 1)[1]:.6g}"] in rows
    assert rows[-1][-1] == "exact"


def test_marginals_in_every_format(written, monkeypatch):
    monkeypatch.setattr(answer, "_STATES_AT_ONCE", 3)
    expected = [marginal(JOINT, variable) for variable in range(6)]
    result = json.loads(written("r.json"))
    assert (result["exact"], result["converged"], result["iterations"]) == (True, True, 0)
    assert result["marginals"]["Rain"] == pytest.approx(dict(zip(["no", "yes"], expected[1], strict=True)))
    rows = list(csv.DictReader(written("r.csv").splitlines()))
    assert [float(row["probability"]) for row in rows] == pytest.approx(np.concatenate(expected))
    heading, *numbers = written("r.MAR").split()
    assert heading == "MAR"
    assert list(map(float, numbers)) == pytest.approx([6, *(x for row in expected for x in (len(row), *row))])


def test_log_z_and_map(written):
    assert float(written("r.PR").split()[1]) == pytest.approx(logsumexp(JOINT) / np.log(10))
    assert json.loads(written("z.json", "--task", "log-z"))["log_z"] == pytest.approx(logsumexp(JOINT))
    best = np.unravel_index(JOINT.argmax(), JOINT.shape)
    assert written("r.MPE").split() == ["MPE", "6", *map(str, best)]
    result = json.loads(written("m.json", "--task", "map"))
    assert result["log_score"] == pytest.approx(JOINT.max())
    assert result["assignment"]["Sprinkler"] == ("off", "on")[best[2]]


def test_queries(written):
    expected = marginal(JOINT, 2, 1)
    result = json.loads(written("q.json", "--query", "Sprinkler,Rain"))
    np.testing.assert_allclose(result["joint"], expected)
    assert written("q.csv", "--query", "Sprinkler", "--query", "Rain").splitlines()[2].startswith("off,yes,")
    sprinkler, rain = np.unravel_index(expected.argmax(), expected.shape)
    assert written("q.MMAP", "--query", "Sprinkler,Rain") == f"MMAP\n2 2 {sprinkler} 1 {rain}\n"


def test_cases(cli, tmp_path):
    (tmp_path / "cases.csv").write_text("WetGrass;Rain\nyes;\n")
    status, output, _ = cli("infer", SPRINKLER, "--cases", tmp_path / "cases.csv")
    assert status == 0
    assert f"{marginal(JOINT, 2)[1]:.9f}"[:8] in output


def test_bp_on_the_example_grid_here_and_on_workers(cli, cluster, tmp_path):
    marginals = []
    for options in ([], ["--workers", 2]):
        arguments = ["--evidence", f"{GRID}.evid", "--schedule", "sync", "-o", tmp_path / "r.json", *options]
        assert cli("infer", GRID, *arguments)[0] == 0
        result = json.loads((tmp_path / "r.json").read_text())
        assert (result["exact"], result["converged"], result["marginals"]["14"]["1"]) == (False, True, 1)
        marginals.append([states["1"] for states in result["marginals"].values()])
    np.testing.assert_allclose(*marginals, atol=1e-9)


def test_an_unconverged_result_is_written_with_status_3(cli, tmp_path):
    status, _, errors = cli("infer", GRID, "--max-iter", 2, "-o", tmp_path / "r.json")
    assert (status, "NOT converged" in errors) == (3, True)
    assert json.loads((tmp_path / "r.json").read_text())["converged"] is False


def test_names_stay_text(cli, tmp_path):
    network, name, states = bm.BayesianNetwork(), '=A1 "%s"', ["@x,%", "\x1b[31m"]
    network.add_cpt(network.add_variable(name, states), [], [0.25, 0.75])
    bm.write(network, tmp_path / "m.bif")
    assert "\x1b" not in cli("infer", tmp_path / "m.bif")[1]
    for suffix in ("csv", "json"):
        cli("infer", tmp_path / "m.bif", "-o", tmp_path / f"r.{suffix}")
    assert list(csv.reader((tmp_path / "r.csv").read_text().splitlines()))[1][:2] == [f"'{name}", "'@x,%"]
    assert list(json.loads((tmp_path / "r.json").read_text())["marginals"][name]) == states


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-e", "Rian=yes"], "Did you mean 'Rain'"),
        (["-e", "Rain=1"], "no state '1'"),
        (["-e", "Rain"], "NAME=STATE"),
        (["-e", "Rain=yes", "-e", "Rain=no"], "twice"),
        (["--evidence", "absent.evid"], "no such file"),
        (["--query", "Snow"], "no variable 'Snow'"),
        (["--task", "mpa"], "no task"),
        (["--method", "jt", "--damping", "0.5"], "--damping does not go with --method jt"),
        (["--damping", "2"], "damping"),
        (["--memory-limit", "lots"], "not a memory size"),
        (["--resume"], "--checkpoint"),
        (["--cases", "c.csv", "--time-limit", "5"], "does not take --time-limit"),
        (["-o", "absent/r.json"], "no folder"),
        (["-o", "r.xlsx"], "extension"),
        (["-o", "r.MAR", "--task", "map"], "--task marginals"),
    ],
)
def test_bad_input_is_refused_before_a_cluster_starts(cli, monkeypatch, options, cause):
    monkeypatch.setattr("beliefmesh.commands.infer.open_cluster", lambda *_: pytest.fail("started"))
    status, output, errors = cli("infer", SPRINKLER, "--workers", 2, *options)
    assert (status, output) == (2, "")
    assert cause in errors
