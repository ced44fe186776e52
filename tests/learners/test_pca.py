import numpy as np
import pytest
from sklearn import decomposition
from sklearn.utils.estimator_checks import check_estimator

import beliefmesh as bm

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(700, 6)), RNG.normal(size=(30, 6))


def test_estimator_checks():
    check_estimator(bm.KernelPCA(), on_skip=None)
    check_estimator(bm.KernelPCA(2, kernel="rbf"), on_skip=None)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine"])
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("dense", {"eigen_solver": "dense"}),
        ("arpack", {}),
        ("lanczos", {"eigen_solver": "lanczos"}),
        ("lanczos", {"memory_limit": "1MB"}),
    ],
)
def test_equals_scikit_learn(kernel, solver, options):
    ours = bm.KernelPCA(5, kernel=kernel, **options)
    theirs = decomposition.KernelPCA(5, kernel=kernel, eigen_solver="dense")
    np.testing.assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-7)
    np.testing.assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-7)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-10)
    assert ours.solver_ == solver and ours.converged_


def test_a_flat_spectrum_takes_restarts():
    ours = bm.KernelPCA(3, kernel="rbf", gamma=5, eigen_solver="lanczos").fit(X)
    theirs = decomposition.KernelPCA(3, kernel="rbf", gamma=5, eigen_solver="dense").fit(X)
    assert ours.converged_ and ours.n_iter_ > 12
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "lanczos"])
def test_components_beyond_the_rank_are_zero(solver):
    assert bm.KernelPCA().fit_transform(X).shape == (700, 6)
    assert not bm.KernelPCA(8, eigen_solver=solver).fit(X).transform(NEW)[:, 6:].any()
    assert not bm.KernelPCA(2, kernel="rbf", eigen_solver=solver).fit_transform(np.ones((700, 2))).any()


def test_inverse_transform_equals_scikit_learn():
    options = {"n_components": 4, "kernel": "rbf", "fit_inverse_transform": True, "alpha": 0.1}
    ours, theirs = bm.KernelPCA(**options).fit(X), decomposition.KernelPCA(**options).fit(X)
    scores = theirs.transform(NEW)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-6)


def test_on_a_cluster(cluster):
    expected = bm.KernelPCA(2, kernel="rbf").fit(X).transform(NEW)
    model = bm.KernelPCA(2, kernel="rbf", memory_limit="1MB", cluster=cluster).fit(X)
    np.testing.assert_allclose(model.transform(NEW), expected, atol=1e-9)


def test_limits_are_reported():
    with pytest.warns(bm.ConvergenceWarning):
        assert not bm.KernelPCA(2, kernel="rbf", max_iter=2, memory_limit=10**6).fit(X).converged_
    with pytest.raises(bm.TooLargeError, match="Set n_components"):
        bm.KernelPCA().fit(np.zeros((1_000_000, 1)))
    with pytest.raises(bm.InputError, match=r"n_components.*0"):
        bm.KernelPCA(0).fit(X)
