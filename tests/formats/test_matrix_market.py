import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import beliefmesh as bm

LOOP = np.array([[4.0, -1, -1], [-1, 3, 0.5], [-1, 0.5, 5]])
BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"


@pytest.fixture
def files(tmp_path):
    io.mmwrite(tmp_path / "j.mtx", sparse.coo_array(LOOP))
    io.mmwrite(tmp_path / "h.mtx", np.array([[1.0], [2], [3]]))
    return tmp_path / "j.mtx", "--potential", tmp_path / "h.mtx"


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_reads_what_scipy_writes(tmp_path, form, symmetry):
    io.mmwrite(tmp_path / "j.mtx", form(LOOP), symmetry=symmetry, comment="a loop")
    (tmp_path / "h.txt").write_text("1\n2\n3\n")
    precision, potential = bm.read(tmp_path / "j.mtx", tmp_path / "h.txt").to_matrix()
    assert_array_equal(precision.toarray(), LOOP)
    assert_array_equal(potential, [1, 2, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 2 1\n1 1 1\n", "line 1: A Matrix Market file starts with"),
        (BANNER.replace("real", "pattern") + "1 1 1\n1 1\n", "not 'pattern'"),
        (BANNER + "2 2 2\n1 1 1\n", "truncated"),
        (BANNER + "2 2 2\n1 1 1\n3 2 1\n", "line 4: Expected a row"),
        (BANNER + "2 2 2\n1 1 1,5\n2 2 1\n", "line 3: '1,5' is not a number"),
        (BANNER + "2 2 4\n1 1 3\n2 2 3\n2 1 1\n1 2 1\n", "line 6: This entry is listed on both sides"),
        (
            BANNER.replace("symmetric", "general") + "2 2 3\n1 1 3\n2 2 3\n2 1 1\n",
            r"not symmetric.*\(2, 1\) is 1",
        ),
        (BANNER + "2000000000 2000000000 1\n1 1 1\n", "diagonal has a gap"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "j.mtx").write_text(text)
    with pytest.raises(bm.FormatError, match=message):
        bm.read(tmp_path / "j.mtx")


def test_the_command_writes_means_and_says_that_variances_are_approximate(cli, files, tmp_path):
    status, _, err = cli("infer", *files, "-o", tmp_path / "out.json")
    answer = json.loads((tmp_path / "out.json").read_text())
    assert status == 0 and "variances are approximate" in err and not answer["exact"]
    assert_allclose(answer["mean"], np.linalg.solve(LOOP, [1, 2, 3]))


def test_the_command_takes_evidence(cli, files):
    status, out, err = cli("infer", *files, "-e", "2=1.5")
    rows = np.loadtxt(out.splitlines()[1:], delimiter=",")
    assert status == 0 and "exact" in err
    assert_allclose(rows[:, 1], [*np.linalg.solve(LOOP[:2, :2], [1, 2] - 1.5 * LOOP[:2, 2]), 1.5])
    assert_allclose(rows[:, 2], [*np.linalg.inv(LOOP[:2, :2]).diagonal(), 0])


def test_the_command_reports_divergence(cli, tmp_path):
    io.mmwrite(tmp_path / "j.mtx", 0.6 + 0.4 * np.eye(4))
    status, _, err = cli("infer", tmp_path / "j.mtx", "-o", tmp_path / "out.json")
    assert status == 3 and "diverged" in err
    assert json.loads((tmp_path / "out.json").read_text())["mean"] == [None] * 4
