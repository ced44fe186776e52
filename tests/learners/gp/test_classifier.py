import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.datasets import load_wine
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process import kernels as sk
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import beliefmesh as bm
from beliefmesh.kernels import RBF, Spectrum
from beliefmesh.learners.gp.logistic import expected_logistic
from beliefmesh.learners.gp.propagation import _matching_sites


@pytest.mark.parametrize("cuts", [[1.0], [0.3, 1.5]])
@pytest.mark.parametrize("variance", [0.5, 300.0])
def test_equals_scikit_learn(waves, cuts, variance):
    (X, y), test = waves(150, noise=0.4), waves(30, seed=1)[0]
    labels = np.array(["low", "mid", "top"])[np.digitize(y, cuts)]
    ours = bm.GPClassifier(variance * RBF([1.0, 2, 3]), optimizer=None).fit(X, labels)
    theirs = GaussianProcessClassifier(variance * sk.RBF([1.0, 2, 3]), optimizer=None).fit(X, labels)
    assert ours.converged_
    assert_allclose(ours.log_marginal_likelihood_, theirs.log_marginal_likelihood_value_, rtol=1e-7)
    assert_allclose(
        ours.predict_proba(test), theirs.predict_proba(test), atol=1e-3
    )  # its link is approximate
    assert list(ours.predict(test)) == list(theirs.predict(test))
    if len(cuts) == 1:
        assert_allclose(ours.latent_mean_and_variance(test), theirs.latent_mean_and_variance(test), rtol=1e-5)
        answers = (model.log_marginal_likelihood(ours.kernel_.theta + 0.2, True) for model in (ours, theirs))
        assert_allclose(*(np.hstack(answer) for answer in answers), rtol=1e-6)


def test_learns_an_optimum_as_good_as_scikit_learns(waves):
    X, y = waves(150, noise=0.4)
    ours = bm.GPClassifier().fit(X, y > 1)
    theirs = GaussianProcessClassifier(1.0 * sk.RBF(np.ones(3), (0.01, 1e7))).fit(X, y > 1)
    assert ours.log_marginal_likelihood_ > theirs.log_marginal_likelihood_value_ - 1e-2
    assert ours.feature_relevance()[-1].feature == 2


def test_raw_columns_of_several_classes(tmp_path):
    X, y = load_wine(return_X_y=True)
    model = bm.GPClassifier().fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.92
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.1  # Laplace's posterior gives 0.47
    bm.save(model, tmp_path / "wine.bm")
    assert_allclose(bm.load(tmp_path / "wine.bm").predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_expectation_propagation_is_near_the_true_posterior():
    X, y, kernel = np.linspace(-2, 2, 7)[:, None], np.array([0, 0, 1, 0, 1, 1, 1]), 25.0 * RBF(1.0)
    latent = np.random.default_rng(0).multivariate_normal(np.zeros(7), kernel(X), 400_000)
    weights = special.expit((2 * y - 1) * latent).prod(axis=1)
    expected = np.average(special.expit(latent), axis=0, weights=weights)
    ep, laplace = (
        bm.GPClassifier(kernel, optimizer=None, inference=name).fit(X, y) for name in ("ep", "laplace")
    )
    assert ep.converged_
    assert (
        abs(ep.predict_proba(X)[:, 1] - expected).max()
        < 0.02
        < 0.05
        < abs(laplace.predict_proba(X)[:, 1] - expected).max()
    )


@pytest.mark.parametrize(("mean", "variance"), [(0.3, 1.0), (-40, 2.0), (-60, 30.0), (-5, 400.0), (9, 5.0)])
def test_sites_match_the_tilted_moments(mean, variance):
    grid = np.linspace(-200, 200, 40_001)
    weights = special.softmax(special.log_expit(grid) - (grid - mean) ** 2 / (2 * variance))
    precision, shift = _matching_sites(np.array([mean]), np.array([variance]), np.ones(1))
    matched = 1 / (1 / variance + precision[0])
    expected = weights @ grid, weights @ (grid - weights @ grid) ** 2
    assert_allclose((matched * (mean / variance + shift[0]), matched), expected, rtol=1e-4)


def test_strings():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("acgt"), 12)) + "gagaga" * (i % 2) for i in range(60)]
    assert (
        bm.GPClassifier(Spectrum(3)).fit(words[:40], np.arange(40) % 2).score(words[40:], np.arange(20) % 2)
        > 0.9
    )


@pytest.mark.parametrize("mean", [-30, -3, 0.4, 12])
@pytest.mark.parametrize("deviation", [1e-3, 0.7, 1.99, 2.01, 40])
def test_probabilities_equal_numerical_integrals(mean, deviation):
    def integrand(z):
        return special.expit(mean + deviation * z) * stats.norm.pdf(z)

    expected = integrate.quad(integrand, -10, 10, points=[np.clip(-mean / deviation, -9, 9)], epsabs=1e-12)[0]
    assert expected_logistic(np.array([mean]), np.array([deviation**2]))[0] == pytest.approx(
        expected, abs=1e-9
    )


def test_an_unfinished_search_for_the_mode_is_reported(waves):
    X, y = waves(60)
    with pytest.warns(bm.ConvergenceWarning):
        assert not bm.GPClassifier(50.0 * RBF(), optimizer=None, max_iter_predict=1).fit(X, y > 1).converged_


def test_too_many_rows_are_refused_before_learning():
    with pytest.raises(bm.TooLargeError, match="1,000,000 rows"):
        bm.GPClassifier().fit(np.zeros((10**6, 1)), np.arange(10**6) % 2)


@parametrize_with_checks([bm.GPClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)
