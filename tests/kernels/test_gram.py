import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.linalg import cg
from sklearn.gaussian_process import kernels as peers

import beliefmesh as bm
from beliefmesh import gram_matrix
from beliefmesh.formats.npy_tiles import TiledFile
from beliefmesh.kernels import RBF, AllSubstrings, BagOfWords, Custom, Linear, White

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(1301, 3)), RNG.normal(size=(530, 3))
KERNEL, PEER = RBF(1.5) + White(0.1), peers.RBF(1.5) + peers.WhiteKernel(0.1)


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


@pytest.mark.parametrize("other", [None, Y], ids=["square", "rectangle"])
def test_every_view_agrees_with_the_matrix(where, other):
    gram, expected = bm.gram(KERNEL, X, other, cluster=where), PEER(X, other)
    vectors = RNG.normal(size=(gram.shape[1], 3))
    np.testing.assert_allclose(gram, expected, atol=1e-14)
    np.testing.assert_allclose(gram @ vectors, expected @ vectors, atol=1e-11)
    np.testing.assert_allclose(gram @ vectors[:, 0], expected @ vectors[:, 0], atol=1e-11)
    np.testing.assert_allclose(X.T @ gram, X.T @ expected, atol=1e-11)
    np.testing.assert_allclose(gram.diagonal(), expected.diagonal(), atol=1e-14)


def test_lower_triangle_in_place(where):
    out, lower = np.full((1301, 1301), -1.0), np.tri(1301, dtype=bool)
    bm.gram(KERNEL, X, cluster=where).dense(out, lower=True)
    np.testing.assert_allclose(out, np.where(lower, PEER(X), -1), atol=1e-14)


def test_contraction_reads_only_the_lower_triangle(where):
    weights = RNG.normal(size=(700, 700))
    expected = np.einsum("ij,ijk->k", weights + weights.T, PEER(X[:700], eval_gradient=True)[1])
    lower = np.where(np.tri(700, dtype=bool), weights + weights.T, np.nan)
    np.testing.assert_allclose(bm.gram(KERNEL, X[:700], cluster=where).contract(lower), expected)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_buffer_is_filled_symmetrically(order, dtype):
    out = bm.gram(Linear(), X[:603]).dense(np.empty((603, 603), dtype, order))
    assert np.array_equal(out, out.T)
    np.testing.assert_allclose(out, X[:603] @ X[:603].T, atol=1e-5)


@pytest.mark.parametrize(
    "index",
    [
        3,
        (3, -2),
        np.s_[2:9:3],
        np.s_[:, 4],
        np.s_[..., 4],
        ([1, 5], [7, 1]),
        np.ix_([4, 2], [0, 1, 2]),
        np.s_[5:5],
        X[:20, 0] > 0,
    ],
)
def test_indexing_is_numpys(index):
    np.testing.assert_allclose(bm.gram(KERNEL, X[:20])[index], PEER(X[:20])[index], strict=True)


@pytest.mark.parametrize("memory_limit", [1, "3MB", None])
def test_tiles_are_kept_within_the_budget(memory_limit):
    computed = []

    def product(a, b):
        computed.append(len(a) * len(b))
        return a @ b.T

    gram = bm.gram(Custom(product, vectorized=True), X, memory_limit=memory_limit)
    costs = []
    for _ in range(3):
        computed.clear()
        np.testing.assert_allclose(gram @ X, X @ (X.T @ X), atol=1e-9)
        costs.append(sum(computed))
    assert costs[0] < 0.7 * len(X) ** 2  # symmetry is used
    assert costs[0] - costs[2] == {1: 0, "3MB": 512**2, None: costs[0]}[memory_limit]


@pytest.mark.parametrize("stored", ["float32", "float64"])
@pytest.mark.parametrize("wanted", ["float32", "float64"])
def test_precomputed_values(stored, wanted):
    matrix, index = (X[:9] @ X[:9].T).astype(stored), np.ix_([4, 0], [8, 2, 2])
    gram = bm.gram("precomputed", matrix, dtype=wanted)
    np.testing.assert_array_equal(gram[index], matrix[index].astype(wanted), strict=True)


def test_arithmetic_is_that_of_the_dense_matrix():
    gram, matrix = bm.gram(KERNEL, X[:9]), PEER(X[:9])
    np.testing.assert_allclose(np.eye(9) - 2 * gram + np.exp(gram), np.eye(9) - 2 * matrix + np.exp(matrix))


def test_scipy_solvers_take_the_operator():
    solution, failed = cg(bm.gram(KERNEL, Y), Y[:, 0], rtol=1e-10)
    assert not failed
    np.testing.assert_allclose(PEER(Y) @ solution, Y[:, 0], atol=1e-7)


def test_a_matrix_that_cannot_fit_is_refused_but_usable():
    gram = bm.gram(RBF(), np.arange(3e6)[:, None])
    with pytest.raises(bm.TooLargeError, match=r"72 TB.*K @ v.*K\.save"):
        np.asarray(gram)
    assert gram[-1, -2] == pytest.approx(np.exp(-0.5))
    assert (np.ones(2) @ bm.gram(Linear(), [[1], [2]], X[:, :1], memory_limit=1)) == pytest.approx(
        3 * X[:, 0]
    )


def test_no_rows():
    assert RBF()(X[:0]).shape == (0, 0)
    assert (bm.gram(RBF(), Y, X[:0]) @ np.zeros(0)).tolist() == [0] * 530
    assert BagOfWords()([], ["some text"]).shape == (0, 1)


def test_low_rank():
    gram, expected = bm.gram(RBF(1.5), X), peers.RBF(1.5)(X)
    factor, pivots, residual = gram.low_rank(150)
    error = expected - factor @ factor.T
    assert factor.shape == (1301, 150) and len(set(pivots)) == 150
    np.testing.assert_allclose(error[pivots], 0, atol=1e-10)
    np.testing.assert_allclose(error.diagonal(), residual, atol=1e-10)
    assert residual.sum() < np.linalg.eigvalsh(expected)[:-75].sum()
    assert gram.low_rank(1000, tol=1e-3).factor.shape[1] < 200
    assert bm.gram(Linear(), X).low_rank(50).factor.shape == (1301, 3)
    assert bm.gram(Linear(), 0 * X).low_rank(50).factor.shape == (1301, 0)


def test_strings_on_a_cluster(cluster):
    texts = [" ".join(RNG.choice(["red", "green", "blue", "grey"], 3)) for _ in range(600)]
    kernel = BagOfWords(tfidf=True) + AllSubstrings()
    np.testing.assert_allclose(bm.gram(kernel, texts, cluster=cluster), kernel(texts), rtol=1e-14)


def test_a_killed_worker_changes_nothing(cluster, tmp_path):
    marker, driver = tmp_path / "killed", os.getpid()

    def zeros_after_one_death(a, b):
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.zeros((len(a), len(b)))

    kernel = RBF() + Custom(zeros_after_one_death, vectorized=True)
    assert np.array_equal(bm.gram(kernel, X, cluster=cluster), RBF()(X))
    assert marker.exists()


@pytest.fixture
def interrupt(monkeypatch):
    """Saves a matrix in small tiles, and stops it as Ctrl-C would while the fifth is being counted."""
    monkeypatch.setattr(gram_matrix, "_FILE_TILE", 300)

    def count(file, original=TiledFile.count):
        if file.done == 4:
            raise KeyboardInterrupt
        original(file)

    def run(gram, path):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(TiledFile, "count", count)
            gram.save(path)

    return run


@pytest.mark.parametrize("other", [None, Y], ids=["square", "rectangle"])
def test_an_interrupted_file_resumes(tmp_path, interrupt, where, other):
    path = tmp_path / "K.npy"
    interrupt(bm.gram(KERNEL, X, other), path)
    assert not path.exists()
    assert bm.gram(KERNEL, X.copy(), other, cluster=where).save(path) == 4
    assert np.array_equal(np.load(path), KERNEL(X, other))
    assert os.listdir(tmp_path) == ["K.npy"]


def test_another_job_starts_afresh(tmp_path, interrupt):
    path, moved = tmp_path / "K.npy", X.copy()
    moved[400] += 1
    for kernel, items in (KERNEL, moved), (RBF(2), X):
        interrupt(bm.gram(KERNEL, X), path)
        assert bm.gram(kernel, items).save(path) == 0
        assert np.array_equal(np.load(path), kernel(items))


def test_files_that_cannot_be_written_are_refused(tmp_path):
    with pytest.raises(bm.TooLargeError, match="of disk"):
        bm.gram(RBF(), np.zeros((10**7, 1))).save(tmp_path / "K.npy")
    assert not os.listdir(tmp_path)
    with (
        TiledFile(tmp_path / "K.npy", (1, 1), np.dtype(float), ""),
        pytest.raises(bm.InputError, match="Another job"),
    ):
        bm.gram(RBF(), X).save(tmp_path / "K.npy")


def test_frames_with_columns_in_another_order_are_refused():
    frame = pd.DataFrame({"age": [1.0], "income": [2.0]})
    with pytest.raises(bm.InputError, match="another order"):
        bm.gram("rbf", frame, frame[["income", "age"]])
