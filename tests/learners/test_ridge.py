import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import LinAlgWarning
from sklearn import kernel_ridge
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

import beliefmesh as bm
from beliefmesh.kernels import RBF, BagOfWords, White

RNG = np.random.default_rng(0)
X, NEW = RNG.random((600, 4)), RNG.random((30, 4))
Y = np.sin(3 * X[:, :2]) + 0.1 * RNG.normal(size=(600, 2))
WEIGHTS = RNG.integers(0, 4, 600)


def test_estimator_checks():
    check_estimator(bm.KernelRidge(), on_skip=None)
    check_estimator(bm.KernelRidge(0.1, kernel=RBF(3.0)), on_skip=None)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine", "laplacian", "chi2"])
@pytest.mark.parametrize("memory_limit", [None, "1MB"])
def test_equals_scikit_learn(kernel, memory_limit):
    options = {"alpha": np.array([0.1, 2.0]), "kernel": kernel, "gamma": 0.7}
    ours = bm.KernelRidge(**options, memory_limit=memory_limit, tol=1e-11).fit(X, Y, WEIGHTS)
    theirs = kernel_ridge.KernelRidge(**options).fit(X, Y, WEIGHTS)
    assert ours.solver_ == ("cg" if memory_limit else "cholesky") and ours.converged_
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-8)


def test_every_way_to_give_a_kernel_agrees():
    x, y = X[:40], Y[:40, 0]
    expected = cross_val_predict(kernel_ridge.KernelRidge(kernel="rbf", gamma=0.5), x, y)
    function = {"kernel": lambda a, b, g: np.exp(-g * np.sum((a - b) ** 2)), "kernel_params": {"g": 0.5}}
    for options, items in [
        ({"kernel": "precomputed"}, rbf_kernel(x, gamma=0.5)),
        ({"kernel": "rbf(lengthscale=1)"}, sp.csr_matrix(x)),
        ({"kernel": RBF() + White(0.5), "alpha": 0.5}, x),
        (function, x),
    ]:
        np.testing.assert_allclose(cross_val_predict(bm.KernelRidge(**options), items, y), expected)


def test_grid_search_reaches_into_the_kernel():
    search = GridSearchCV(bm.KernelRidge(kernel=RBF()), {"kernel__lengthscale": [0.01, 0.5, 100]}, cv=3)
    assert search.fit(X, Y).best_estimator_.kernel_ == RBF(0.5)


def test_strings():
    model = bm.KernelRidge(0.01, kernel=BagOfWords(tfidf=True)).fit(["good film", "bad film"], [1, -1])
    assert np.sign(model.predict(["very good", "so bad", ""])).tolist() == [1, -1, 0]


def test_a_system_that_is_factorised_in_blocks():
    x = np.random.default_rng(1).random((1100, 2))
    expected = kernel_ridge.KernelRidge(kernel="rbf").fit(x, x[:, 0]).dual_coef_
    np.testing.assert_allclose(bm.KernelRidge(kernel="rbf").fit(x, x[:, 0]).dual_coef_, expected, atol=1e-11)


def test_singular_system_gives_least_squares():
    with pytest.warns(LinAlgWarning, match="singular"):
        model = bm.KernelRidge(0, kernel="rbf").fit([[0.0], [0.0], [1.0]], [1, 3, 5])
    np.testing.assert_allclose(model.predict([[0.0], [1.0]]), [2, 5])


def test_a_missed_tolerance_is_reported():
    with pytest.warns(bm.ConvergenceWarning, match="after 2 iterations"):
        model = bm.KernelRidge(1e-6, kernel=RBF(0.1), memory_limit="1MB", max_iter=2).fit(X, Y)
    left = Y - (RBF(0.1)(X) + 1e-6 * np.eye(600)) @ model.dual_coef_
    assert not model.converged_
    assert model.residual_ == pytest.approx(max(np.linalg.norm(left, axis=0) / np.linalg.norm(Y, axis=0)))


def test_on_a_cluster_and_after_it_closes(cluster):
    expected = bm.KernelRidge(kernel="rbf").fit(X, Y).predict(NEW)
    with bm.Cluster(workers=2) as own:
        model = clone(bm.KernelRidge(kernel="rbf", memory_limit="1MB", cluster=own)).fit(X, Y)
        assert model.cluster is own
        np.testing.assert_allclose(model.predict(NEW), expected, atol=1e-6)
    for later in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(later.predict(NEW), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "items", "message"),
    [
        ({}, [[1, 2], [3, np.nan]], "NaN in row 1, column 1"),
        ({}, [[1, 2], [3]], "Row 1 has 1 values, but row 0 has 2"),
        ({}, [[1, 2]], "1 samples, but 2 targets"),
        ({}, ["ab", "cd"], "Row 0 is text"),
        ({"alpha": -1}, [[1], [2]], "alpha must be.*-1"),
        ({"kernel": "rbf", "gamma": -1}, [[1], [2]], "gamma must be.*-1"),
        ({"kernel": "rfb"}, [[1], [2]], "Did you mean 'rbf'"),
        ({"kernel": "precomputed"}, [[1], [2]], "must be square"),
    ],
)
def test_bad_input(options, items, message):
    with pytest.raises(bm.InputError, match=message):
        bm.KernelRidge(**options).fit(items, [0, 1])
