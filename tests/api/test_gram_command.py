import io

import numpy as np
import pytest

from beliefmesh.kernels import RBF, Linear

X = np.array([[0, 1], [1, 3], [2.5, 2]])


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("x,y,kind\n0,1,a\n1,3,b\n2.5,2,a\n")
    return path


def printed(output):
    return np.loadtxt(io.StringIO(output), delimiter=",", skiprows=1, ndmin=2)


def test_prints_a_table(cli, table):
    status, output, _ = cli("gram", table, "--target", "kind", "--kernel", "rbf(2) + linear(columns=[y])")
    assert status == 0
    np.testing.assert_allclose(printed(output), RBF(2)(X) + Linear()(X[:, 1:]))


def test_writes_npy_on_workers(cli, table, tmp_path, cluster):
    path = tmp_path / "K.npy"
    assert cli("gram", table, "--target", "last", "-o", path, "--dtype", "float32", "--workers", 2)[0] == 0
    by_default = RBF(X.std(axis=0) * 2**0.5)
    np.testing.assert_allclose(np.load(path), by_default(X).astype("float32"), rtol=1e-6, strict=True)


def test_libsvm_files_of_different_widths(cli, tmp_path):
    (tmp_path / "train.svm").write_text("1 1:1\n-1 2:2\n")
    (tmp_path / "test.svm").write_text("1 1:1 3:1\n")
    output = cli("gram", tmp_path / "test.svm", tmp_path / "train.svm")[1]
    np.testing.assert_allclose(printed(output), np.exp([[-0.5, -3]]))


def test_sequences_and_trees(cli, tmp_path):
    (tmp_path / "a.fasta").write_text(">1\nACGT\nAC\n>0\nACA\n")
    assert printed(cli("gram", tmp_path / "a.fasta", "-k", "spectrum(2)")[1]).tolist() == [[7, 2], [2, 2]]
    (tmp_path / "trees.txt").write_text("yes\t(NP (D a) (N cat))\nno\t(NP (D a) (N dog))\n")
    assert printed(cli("gram", tmp_path / "trees.txt", "-k", "tree(1)")[1]).tolist() == [[6, 3], [3, 6]]


def test_graphs(cli, data):
    matrix = printed(cli("gram", data / "structured" / "MUTAG", "-k", "wl(normalize=true)")[1])
    assert matrix.shape == (188, 188)
    np.testing.assert_allclose(matrix.diagonal(), 1)


def test_a_column_of_labels_points_to_target(cli, table):
    status, _, error = cli("gram", table)
    assert status == 2 and "kind" in error and "--target" in error


def test_mercer(cli, table):
    output = cli("gram", table, "--target", "kind", "-k", "rbf", "--check")[1]
    assert "holds" in output and f"Smallest eigenvalue: {np.linalg.eigvalsh(RBF()(X))[0]:.6g}" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "spectrum"], "reads strings, but the file holds vectors"),
        (["-k", "rbf(0)"], "lengthscale must be positive"),
        (["-o", "K.xyz"], ".npy"),
        (["--dtype", "half"], "float64 or float32"),
    ],
)
def test_bad_input(cli, table, options, message):
    status, _, error = cli("gram", table, "--target", "kind", *options)
    assert status == 2 and message in error


def test_the_input_is_never_replaced(cli, table):
    before = table.read_text()
    status, _, error = cli("gram", table, "--target", "kind", "-o", table)
    assert (status, table.read_text()) == (2, before) and "also an input" in error
