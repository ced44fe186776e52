"""The posterior at fixed hyperparameters, against scikit-learn and the textbook formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.utils.estimator_checks import parametrize_with_checks

import beliefmesh as bm
from beliefmesh.kernels import RBF, Constant, Linear, Matern, Precomputed, Sigmoid, Spectrum, White

CLOSE = {"rtol": 1e-7, "atol": 1e-8}
PAIRS = {
    "ard": (2.0 * RBF([1.0, 2.0, 3.0]) + White(0.1), 2.0 * sk.RBF([1.0, 2.0, 3.0]) + sk.WhiteKernel(0.1)),
    "bare": (Matern(1.5, nu=2.5), sk.Matern(1.5, nu=2.5)),
    "product": (
        Matern(2.0, nu=0.5) * RBF(3.0) + Constant(0.5),
        sk.Matern(2.0, nu=0.5) * sk.RBF(3.0) + sk.ConstantKernel(0.5),
    ),
    "borrowed": (sk.RBF(2.0) * 3.0 + sk.WhiteKernel(0.2, "fixed"),) * 2,
}


def fixed(kernel, **options):
    return bm.GPRegressor(kernel, optimizer=None, **options)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("case", ["plain", "normalised", "several targets", "noise for each row"])
def test_equals_scikit_learn(waves, name, case):
    (X, y), (test, _) = waves(150), waves(20, seed=1)
    y = np.c_[y, 50 + 10 * X[:, 2]] if case == "several targets" else y
    alpha = np.linspace(0.01, 0.3, 150) if case == "noise for each row" else 0.05
    options = {"alpha": alpha, "normalize_y": case in ("normalised", "several targets")}
    ours = fixed(PAIRS[name][0], **options).fit(X, y)
    theirs = GaussianProcessRegressor(PAIRS[name][1], optimizer=None, **options).fit(X, y)
    assert_allclose(ours.L_, theirs.L_, **CLOSE)
    assert_allclose(ours.alpha_, theirs.alpha_, **CLOSE)
    theta = theirs.kernel_.theta + 0.1
    assert_allclose(ours.log_marginal_likelihood_, theirs.log_marginal_likelihood_value_, **CLOSE)
    for ask in (
        lambda model: model.predict(test, return_std=True),
        lambda model: model.predict(test, return_cov=True),
        lambda model: model.log_marginal_likelihood(theta, eval_gradient=True),
    ):
        for mine, expected in zip(ask(ours), ask(theirs), strict=True):
            assert np.shape(mine) == np.shape(expected)
            assert_allclose(mine, expected, **CLOSE)


@pytest.mark.parametrize(
    "kernel", [sk.ExpSineSquared(1.2, 2.5), sk.RationalQuadratic(0.7, 2.0), sk.DotProduct(2.0)], ids=repr
)
def test_scikit_learns_kernels_are_translated(waves, kernel):
    X, y = waves(40)
    ours = fixed(kernel, alpha=0.1).fit(X[:, :1], y)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(X[:, :1], y)
    assert_allclose(ours.predict(X[:, 1:2], True), theirs.predict(X[:, 1:2], True), **CLOSE)


def test_a_kernel_marked_as_fixed_is_taken_as_written(waves):
    X, y = waves(30)
    ours = bm.GPRegressor(RBF(0.7, lengthscale_bounds="fixed")).fit(X, y)
    theirs = GaussianProcessRegressor(sk.RBF(0.7, "fixed")).fit(X, y)
    assert_allclose(ours.predict(X + 0.3, True), theirs.predict(X + 0.3, True), **CLOSE)


@pytest.mark.parametrize(("rows", "expected"), [(4000, -2020.13), (8000, -1054.36)])
def test_reference_likelihoods_on_kin40k(split, rows, expected):
    train = split("kin40k")[0][:rows]
    train = (train - train.mean(axis=0)) / train.std(axis=0)
    model = fixed(RBF(2.0), alpha=0.01).fit(train[:, :-1], train[:, -1])
    assert model.log_marginal_likelihood_ == pytest.approx(expected, abs=0.006)


def test_noise_is_included_on_request(waves):
    X, y = waves(40)
    model = fixed(RBF(1.0) + White(0.2), alpha=0.05).fit(X, y)
    latent, usual, noisy = (
        model.predict(X[:5], return_cov=True, include_noise=n)[1] for n in (False, None, True)
    )
    assert_allclose(usual - latent, 0.2 * np.eye(5), atol=1e-12)
    assert_allclose(noisy - latent, 0.25 * np.eye(5), atol=1e-12)
    assert model.noise_ == pytest.approx(0.25)


@pytest.mark.parametrize("mean", ["zero", "constant", 7.0, lambda X: 3 * X[:, 0]])
def test_means(waves, mean):
    X, y = waves(40)
    at = mean if callable(mean) else lambda X: {"zero": 0, "constant": y.mean(), 7.0: 7}[mean]
    plain = GaussianProcessRegressor(sk.RBF(1.0), alpha=0.1, optimizer=None).fit(X, y - at(X))
    assert_allclose(
        fixed(RBF(1.0), alpha=0.1, mean=mean).fit(X, y).predict(2 * X), plain.predict(2 * X) + at(2 * X)
    )


@pytest.mark.parametrize("source", ["unfitted", "prior", "posterior"])
def test_samples_have_the_stated_moments(waves, source):
    X, y = waves(30)
    test, model = np.vstack([X[:3] + 0.5, X[:1] + 0.5]), fixed(2.0 * RBF(3.0), alpha=0.1, mean=1.0)
    mean, covariance = np.ones(4), model.kernel(test)
    if source != "unfitted":
        model.fit(X, y)
    if source == "posterior":
        mean, covariance = model.predict(test, return_cov=True)
    draws = model.sample_y(test, 40_000, prior=source == "prior")
    assert_allclose(draws.mean(axis=1), mean, atol=0.03 * covariance.max() ** 0.5)
    assert_allclose(np.cov(draws), covariance, atol=0.03 * covariance.max())
    assert_allclose(draws[0], draws[3], atol=1e-6)


def test_leave_one_out_equals_refitting(waves):
    X, y = waves(25)
    y, options = np.c_[y, -y + 1], {"alpha": 0.05, "mean": 2.0}
    means, deviations = fixed(RBF(1.5) + White(0.1), **options).fit(X, y).leave_one_out()
    for row in (0, 11, 24):
        rest = fixed(RBF(1.5) + White(0.1), **options).fit(np.delete(X, row, 0), np.delete(y, row, 0))
        expected = rest.predict(X[[row]], return_std=True, include_noise=True)
        assert_allclose((means[[row]], deviations[[row]]), expected, **CLOSE)


@pytest.mark.parametrize("kernel", [3.0 * Linear() + Constant(5.0), Linear() * Constant(3.0) + 5.0])
def test_bayesian_linear_regression(waves, kernel):
    X, y = waves(50)
    design = np.c_[X, np.ones(50)]
    covariance = np.linalg.inv(design.T @ design / 0.3 + np.diag(1 / np.array([3, 3, 3, 5])))
    mean = covariance @ design.T @ y / 0.3
    weights = fixed(kernel + White(0.2), alpha=0.1).fit(X, y).weight_posterior()
    assert_allclose([*weights.mean, weights.intercept], mean)
    assert_allclose(weights.covariance, covariance[:3, :3])
    with pytest.raises(bm.InputError, match="linear"):
        fixed(Linear() * Linear(), alpha=0.1).fit(X, y).weight_posterior()


def test_sparse_rows_and_precomputed_matrices(waves):
    X, y = waves(60)
    X[X < 2] = 0
    expected = fixed(RBF(2.0), alpha=0.1).fit(X, y).predict(X + 1, return_std=True)
    model = fixed(RBF(2.0), alpha=0.1).fit(sparse.csr_array(X[:50]), y[:50]).add_observations(X[50:], y[50:])
    assert_allclose(model.predict(X + 1, return_std=True), expected)
    model = fixed(Precomputed(), alpha=0.1).fit(RBF(2.0)(X), y)
    assert_allclose(model.predict(RBF(2.0)(X + 1, X)), expected[0])
    with pytest.raises(bm.InputError, match="precomputed"):
        model.predict(RBF(2.0)(X + 1, X), return_std=True)


@pytest.mark.parametrize("options", [{}, {"n_inducing": 20}, {"solver": "tiled"}, {"kernel": Spectrum(2)}])
def test_saved_and_pickled_models_give_the_same_error_bars(waves, tmp_path, options):
    X, y = waves(60)
    X = ["".join("acgt"[int(v) % 4] for v in 9 * row) * 2 for row in X] if "kernel" in options else X
    model = bm.GPRegressor(**options).fit(X, y)
    bm.save(model, tmp_path / "model.bm")
    for copy in (bm.load(tmp_path / "model.bm"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict(X[:9], True), model.predict(X[:9], True), **CLOSE)


@pytest.mark.parametrize("solver", ["cholesky", "tiled"])
def test_duplicate_rows_without_noise_get_reported_jitter(solver):
    X, y = np.array([[0.0], [1], [1], [2]]), [0, 1, 3, 0]
    with pytest.warns(LinAlgWarning, match="jitter"):
        model = fixed(RBF(0.5), alpha=0, solver=solver).fit(X, y)
    mean, deviation = model.predict(X, return_std=True)
    assert model.jitter_ == 1e-10
    assert_allclose(mean, [0, 2, 2, 0], atol=1e-4)
    assert ((deviation >= 0) & (deviation < 1e-4)).all()


def test_empty_targets_are_skipped_and_counted(waves):
    X, y = waves(40)
    noise, gaps = np.linspace(0.1, 0.2, 40), np.arange(40) % 8 == 0
    model = bm.GPRegressor(RBF(1.0), alpha=noise, optimizer=None).fit(X, np.where(gaps, np.nan, y))
    assert model.n_skipped_ == 5
    assert_allclose(model.predict(X), fixed(RBF(1.0), alpha=noise[~gaps]).fit(X[~gaps], y[~gaps]).predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "at least 0"),
        ({"alpha": [1, 2]}, "one for each row"),
        ({"mean": "linear"}, "mean must be"),
        ({"mean": lambda X: X}, "one value for each"),
        ({"solver": "choleski"}, "Did you mean 'cholesky'"),
        ({"solver": "cg", "n_inducing": 5}, "exact posterior"),
        ({"n_inducing": 0}, "n_inducing"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"random_state": "x"}, "random_state"),
        ({"kernel": sk.RBF() ** 2}, "no counterpart"),
        ({"kernel": Sigmoid(1.0, -2.0), "optimizer": None}, "Mercer"),
        ({"solver": "tiled", "memory_limit": "1kB"}, "needs"),
    ],
)
def test_bad_settings_are_named(waves, options, message):
    with pytest.raises(bm.InputError, match=message):
        bm.GPRegressor(**options).fit(*waves(20))


def test_an_empty_feature_is_named(waves):
    X, y = waves(10)
    X[4, 2] = np.nan
    with pytest.raises(bm.InputError, match="row 4, column 2"):
        bm.GPRegressor().fit(X, y)


@parametrize_with_checks([bm.GPRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)
