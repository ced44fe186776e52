"""The solver's answers: published values, optimality conditions, and problems that are hard to solve."""

import tracemalloc

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import exceptions
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from svm_checks import noisy_classes, noisy_wave, violation

import beliefmesh as bm
from beliefmesh.base.budget import available_threads
from beliefmesh.formats.dataset import read_dataset

pytestmark = pytest.mark.filterwarnings("error::beliefmesh.ConvergenceWarning")


@pytest.mark.parametrize(
    ("train", "test", "parameters", "accuracy", "objective"),
    [
        ("svmguide1", "svmguide1.t", {"gamma": 0.25}, 66.925, -1061.529),
        ("svmguide1", "svmguide1.t", {"gamma": 0.25, "scale": True}, 96.15, -507.307),
        ("svmguide1", "svmguide1.t", {"C": 2, "gamma": 2, "scale": True}, 96.875, -595.596),
        ("heart_scale", "heart_scale", {"gamma": "auto"}, 86.667, -100.877),
        ("a9a.gz", "a9a.t.gz", {"gamma": 0.05}, 85.087, -10725.851),
    ],
)
def test_reference_values(data, train, test, parameters, accuracy, objective):
    X, y, layout = read_dataset(data / "classification" / train)
    held_out, truth, _ = read_dataset(data / "classification" / test, like=layout)
    model = bm.SVC(**parameters).fit(X, y)
    assert model.dual_objective_ == pytest.approx(objective, rel=1e-5)
    assert 100 * model.score(held_out, truth) == pytest.approx(accuracy, abs=0.05)


def test_reference_values_of_letter(data):
    X, y, _ = read_dataset(data / "classification" / "letter-recognition.data.gz")
    model = bm.SVC(C=16, gamma=2).fit(X[:16000] / 7.5 - 1, y[:16000])
    assert model.dual_objective_ == pytest.approx(-19811.012, rel=1e-5)
    assert 100 * model.score(X[16000:] / 7.5 - 1, y[16000:]) == pytest.approx(97.775, abs=0.05)


def test_equals_a_general_qp_solver():
    X, y = noisy_classes(30, spread=2)
    signs = 2.0 * y - 1
    Q = rbf_kernel(X, gamma=0.1) * np.outer(signs, signs)
    expected = optimize.minimize(
        lambda alpha: (alpha @ Q @ alpha / 2 - alpha.sum(), Q @ alpha - 1),
        np.zeros(30),
        jac=True,
        bounds=[(0, 3)] * 30,
        constraints=optimize.LinearConstraint(signs, 0, 0),
        method="SLSQP",
        tol=1e-14,
    )
    model = bm.SVC(C=3, gamma=0.1, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.multipliers_, expected.x, atol=1e-5)
    assert model.dual_objective_ == pytest.approx(expected.fun, rel=1e-10)
    assert 0 <= model.duality_gap_ < 1e-7


@pytest.mark.parametrize("seed", range(24))
def test_kkt_conditions_on_random_problems(seed):
    random = np.random.default_rng(seed)
    count, features = int(random.choice([7, 60, 700, 2600])), int(random.choice([2, 9, 70]))
    X, y = (noisy_wave if seed % 3 == 0 else noisy_classes)(count, features, seed=seed)
    X[: count // 5] = X[-(count // 5) :]
    y[:2] = 0, 1
    X = sparse.csr_matrix(X * (random.random(X.shape) < 0.2)) if seed % 4 == 0 else X
    weights = np.append([1, 1], random.choice([0, 0.5, 1, 3], count - 2))
    model = (bm.SVR if seed % 3 == 0 else bm.SVC)(
        kernel=random.choice(["rbf", "poly", "linear", "sigmoid"]),
        C=10 ** random.uniform(-2, 1.5),
        tol=random.choice([1e-3, 1e-7]),
        shrinking=seed % 5 > 0,
        cache_size=random.choice([1, 200]),
    )
    assert violation(model.fit(X, y, weights), X, y, model.C * weights) <= model.tol
    assert model.converged_


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_a_huge_C(kernel):
    X, y = make_moons(2500, noise=0.3, random_state=0)
    model = bm.SVC(C=1e5, kernel=kernel, coef0=1).fit(X, y)
    assert violation(model, X, y) <= 1e-3
    assert model.duality_gap_ <= 1e-5 * -model.dual_objective_


@pytest.mark.parametrize(
    "parameters", [{"kernel": "linear"}, {"kernel": "poly", "gamma": "auto"}, {"C": 1e5}]
)
def test_unscaled_features(parameters):
    X, y = load_breast_cancer(return_X_y=True)
    assert violation(bm.SVC(**parameters).fit(X, y), X, y) <= 1e-3


def test_a_huge_C_on_values_that_float32_holds_exactly():
    X, y = noisy_classes(2300, 1, seed=330)
    K = 1e5 * X.round() @ X.round().T
    assert violation(bm.SVC(kernel="precomputed", C=1e4, cache_size=2).fit(K, y), K, y) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_large_offset_changes_nothing(kernel):
    X, y = noisy_classes(800, spread=2)
    near, far = (bm.SVC(kernel=kernel, gamma=0.2).fit(X + offset, y) for offset in (0, 1e7))
    assert far.dual_objective_ == pytest.approx(near.dual_objective_, rel=1e-6)
    np.testing.assert_allclose(far.decision_function(X + 1e7), near.decision_function(X), atol=0.01)


@pytest.mark.parametrize("X", [[[1e3, 2e3], [1e3 + 1, 2e3]], [[300, -4000], [5000, 20]]])
def test_two_unscaled_points_under_a_polynomial(X):
    model = bm.SVC(kernel="poly", gamma=1, degree=5).fit(X, [0, 1])
    np.testing.assert_allclose(model.decision_function(X), [-1, 1], atol=1e-6)


def test_hard_margin():
    X, y = [[0, 0], [-1, 3], [2, 0], [5, 1]], [0, 0, 1, 1]
    model = bm.SVC(kernel="linear", C=np.inf, tol=1e-9).fit(X, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_, model.margin_], [1, 0, -1, 1], atol=1e-8)
    np.testing.assert_allclose(model.multipliers_, [0.5, 0, 0.5, 0], atol=1e-8)
    X, y = noisy_classes(300, spread=2)
    model = bm.SVC(C=np.inf, gamma=1).fit(X, y)
    assert violation(model, X, y) <= 1e-3 and model.slack_.max() <= 1e-3
    assert model.duality_gap_ <= 3e-3 * -model.dual_objective_


@pytest.mark.parametrize(
    ("kernel", "X", "y"),
    [
        ("linear", [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        ("linear", [[0], [0]], [0, 1]),
        ("rbf", [[1], [1], [2]], [0, 1, 1]),
        ("poly", *noisy_classes(3000, spread=2)),
        ("rbf", *make_moons(3000, noise=0.4, random_state=0)),
        ("spectrum(2)", ["abab", "baba", "abab"], [0, 0, 1]),
    ],
)
def test_a_hard_margin_that_does_not_exist(kernel, X, y):
    with pytest.raises(bm.InputError, match="classes 0 and 1 cannot be separated"):
        bm.SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_stopping_early_is_reported():
    X, y = noisy_classes(200, spread=2)
    with pytest.warns(exceptions.ConvergenceWarning, match="max_iter=5"):
        model = bm.SVC(max_iter=5).fit(X, y)
    assert (model.n_iter_.tolist(), model.fit_status_, model.converged_) == ([5], 1, False)
    with pytest.warns(bm.ConvergenceWarning, match="float64"):
        assert not bm.SVC(tol=1e-300).fit(X, y).converged_
    with pytest.warns(bm.ConvergenceWarning, match="float64"):
        assert not bm.SVC(kernel="poly", gamma=1).fit(1e4 * X[:, :2], y).converged_


def test_the_cache_changes_nothing_and_keeps_its_bound():
    X, y = noisy_classes(5000, 100, spread=8)
    roomy = bm.SVC(C=10).fit(X, y)
    tracemalloc.start()
    tight = bm.SVC(C=10, cache_size=10).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tight.dual_objective_ == pytest.approx(roomy.dual_objective_, rel=1e-6)
    assert violation(tight, X, y) <= 1e-3
    assert peak < 10 * 2**20 + 3 * X.nbytes + 3e6 * available_threads()
