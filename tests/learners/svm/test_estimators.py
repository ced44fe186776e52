"""SVC and SVR as a scikit-learn user meets them."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_checks import noisy_classes, noisy_wave

import beliefmesh as bm
from beliefmesh.kernels.vectors import dense
from beliefmesh.learners.svm.tuning import search

_AS_IN_SCIKIT_LEARN = {
    f"check_sample_weight_equivalence_on_{form}_data": "gamma='scale' does not weigh the rows"
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [bm.SVC(), bm.SVC(probability=True, scale=True), bm.SVR()],
    expected_failed_checks=lambda _: _AS_IN_SCIKIT_LEARN,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_defaults_are_scikit_learns(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (bm, svm))
    assert all(ours[key].default == theirs[key].default for key in theirs if key != "probability")
    converted = getattr(bm, name)(**getattr(svm, name)().get_params()).fit([[0], [1]], [0, 1])
    assert not hasattr(converted, "predict_proba")


def assert_same_model(ours, theirs, extra=()):
    for name in ("support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", *extra):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(mine) == sparse.issparse(expected) and mine.dtype == expected.dtype, name
        np.testing.assert_allclose(dense(mine), dense(expected), atol=1e-3, err_msg=name)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced", "break_ties": True},
        {"kernel": "linear", "decision_function_shape": "ovo"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "class_weight": {"b": 3}},
        {"kernel": "sigmoid", "gamma": 0.005},
    ],
)
def test_classifier_equals_scikit_learns(form, classes, parameters):
    X, y = noisy_classes(420, classes=classes, spread=1.5)
    X, y, weights = form(X), np.array(list("dbca"))[y[:120]], np.linspace(0.5, 2, 120)
    ours, theirs = (module.SVC(tol=1e-9, **parameters).fit(X[:120], y, weights) for module in (bm, svm))
    assert_same_model(ours, theirs, ["class_weight_"] + ["coef_"] * (ours.kernel == "linear"))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.n_iter_.shape == theirs.n_iter_.shape and hasattr(ours, "coef_") == hasattr(theirs, "coef_")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("parameters", [{"C": 3}, {"kernel": "linear", "epsilon": 0.3}, {"epsilon": 0}])
def test_regressor_equals_scikit_learns(form, parameters):
    X, y = noisy_wave(150)
    ours, theirs = (module.SVR(tol=1e-9, **parameters).fit(form(X), y) for module in (bm, svm))
    assert_same_model(ours, theirs, ["coef_"] * (ours.kernel == "linear"))
    np.testing.assert_allclose(ours.predict(form(X + 1)), theirs.predict(form(X + 1)), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_regression_without_support_vectors(kernel):
    X, y = noisy_wave(20)
    model = bm.SVR(kernel=kernel, epsilon=9).fit(X, y)
    np.testing.assert_allclose(model.predict(X), svm.SVR(epsilon=9).fit(X, y).predict(X))


def test_slacks_margin_and_gap_agree_with_the_primal():
    X, y = noisy_classes(100, spread=2)
    model = bm.SVC(kernel="linear", C=2, tol=0.1).fit(X, y)
    slack, norm = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0), np.linalg.norm(model.coef_)
    np.testing.assert_allclose(model.slack_, slack, atol=1e-9)
    assert model.margin_ == pytest.approx(1 / norm)
    assert model.dual_objective_ == pytest.approx(norm**2 / 2 - model.multipliers_.sum())
    assert model.duality_gap_ == pytest.approx(
        norm**2 / 2 + 2 * slack.sum() + model.dual_objective_, abs=1e-8
    )


def test_weights_act_as_repeats_and_removals():
    X, y = noisy_classes(90, classes=3, spread=2)
    weights = np.where(y == 1, 0, np.arange(90) % 3)
    weighted = bm.SVC(gamma=0.1, tol=1e-10, decision_function_shape="ovo").fit(X, y, weights)
    repeated = bm.SVC(gamma=0.1, tol=1e-10).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(-weighted.decision_function(X)[:, 1], repeated.decision_function(X), atol=1e-7)
    np.testing.assert_array_equal(weighted.predict(X), repeated.predict(X))


def test_dense_data_of_mostly_zeros():
    X, y = noisy_classes(600, 80)
    X *= np.random.default_rng(0).random(X.shape) < 0.08
    expected = svm.SVC(tol=1e-6).fit(X, y).decision_function(X)
    for trained, given in [(X, X), (X, sparse.csr_array(X)), (sparse.csr_array(X), X)]:
        np.testing.assert_allclose(bm.SVC().fit(trained, y).decision_function(given), expected, atol=3e-3)


_WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("acgt"), (60, 12))]
_TREES = [f"(S ({w[0]} ({w[1]} {w[2]}) ({w[3]} {w[4]})) ({w[5]} {w[6]}))" for w in _WORDS]


def _graphs():
    import networkx

    return [networkx.gnp_random_graph(7, 0.4, seed=seed) for seed in range(60)]


@pytest.mark.parametrize(
    ("kernel", "make_items"),
    [
        (bm.kernels.Spectrum(2), lambda: _WORDS),
        (bm.kernels.AllSubstrings(), lambda: _WORDS),
        (bm.kernels.SubsetTree(), lambda: _TREES),
        (bm.kernels.WeisfeilerLehman(2, label=None), _graphs),
        (bm.kernels.Matern() + 0.1 * bm.kernels.Linear(), lambda: noisy_classes(60)[0]),
    ],
)
def test_any_kernel_equals_its_precomputed_matrix(kernel, make_items, tmp_path):
    items, y = make_items(), np.arange(45) % 3
    train, test = kernel(items[:45]), kernel(items[45:], items[:45])
    expected = svm.SVC(kernel="precomputed", tol=1e-8).fit(train, y).decision_function(test)
    bm.save(bm.SVC(kernel=kernel, tol=1e-8).fit(items[:45], y), tmp_path / "model")
    np.testing.assert_allclose(bm.load(tmp_path / "model").decision_function(items[45:]), expected, atol=1e-4)
    for given, known, new in [
        ("precomputed", train, test),
        (lambda a, b: kernel(a, b), items[:45], items[45:]),
    ]:
        model = bm.SVC(kernel=given, tol=1e-8).fit(known, y)
        np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_as_good_as_libsvms(classes):
    X, y = noisy_classes(3000, classes=classes, spread=1.5)
    ours, theirs = (m.SVC(probability=True, random_state=0).fit(X[:600], y[:600]) for m in (bm, svm))
    probabilities, expected = ours.predict_proba(X[600:]), theirs.predict_proba(X[600:])
    assert np.abs(probabilities - expected).mean() < 0.015
    assert log_loss(y[600:], probabilities) < 1.02 * log_loss(y[600:], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict_proba(X[600:]), probabilities)


@pytest.mark.parametrize(("count", "classes"), [(2, 2), (7, 3), (40, 2), (200, 2), (200, 6)])
@pytest.mark.parametrize("parameters", [{}, {"class_weight": {0: 9}, "break_ties": True}, {"C": 1e-3}])
def test_probabilities_never_contradict_predict(count, classes, parameters):
    X, y = noisy_classes(2000, classes=classes, spread=3)
    y[:classes] = range(classes)
    model = bm.SVC(probability=True, random_state=0, **parameters).fit(X[:count], y[:count])
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 0
    if classes == 2:
        assert (np.diff(probabilities[np.argsort(model.decision_function(X)), 1]) >= -1e-15).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("share", "scaler"), [(1, MinMaxScaler((-1, 1))), (0.1, MaxAbsScaler())])
def test_scale_equals_a_pipeline(form, share, scaler):
    X, y = noisy_classes(300)
    X = (X * [1, 10, 1e3, 1e-3, 5] + 7) * (np.random.default_rng(0).random(X.shape) < share)
    expected = make_pipeline(scaler, svm.SVC(tol=1e-8)).fit(X[:200], y[:200]).decision_function(X)
    model = bm.SVC(scale=True, tol=1e-8).fit(form(X[:200]), y[:200])
    np.testing.assert_allclose(model.decision_function(form(X)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "problem", "scoring"),
    [
        ("SVC", noisy_classes(150, spread=2), "accuracy"),
        ("SVC", noisy_classes(150, 200, classes=3, spread=8), "accuracy"),
        ("SVR", noisy_wave(150), "neg_mean_squared_error"),
    ],
)
def test_a_search_scores_as_separate_fits_do(name, problem, scoring):
    from sklearn.model_selection import PredefinedSplit

    from beliefmesh.learners.svm.problem import assign_folds

    (X, y), gamma = problem, 0.02 / problem[0].shape[1]
    split = PredefinedSplit(assign_folds(y, 5, np.random.RandomState(0)))
    for trial in search(
        getattr(bm, name)(tol=1e-8), X, y, [{"gamma": gamma}, {"gamma": 9 * gamma}], [0.3, 3, 30]
    ):
        peer = getattr(svm, name)(tol=1e-8, C=trial.C, **trial.candidate)
        score = cross_val_score(peer, X, y, cv=split, scoring=scoring).mean()
        assert trial.score == pytest.approx(score if name == "SVC" else 1 + score / y.var(), abs=1e-4)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, [[0], [1]], ["a", "a"], "one class: 'a'"),
        ({}, [[0], [np.nan]], [0, 1], "NaN in row 1, column 0"),
        ({}, [[0], [1]], [0, np.nan], "NaN"),
        ({}, [[0], [1]], [0.5, 1.7], "continuous"),
        ({}, [[0], [1]], [0, 1, 1], "2 samples, but 3 targets"),
        ({"C": 0}, [[0], [1]], [0, 1], "C must be positive"),
        ({"C": np.nan}, [[0], [1]], [0, 1], "C must be positive"),
        ({"tol": 0}, [[0], [1]], [0, 1], "tol must be positive"),
        ({"kernel": "rfb"}, [[0], [1]], [0, 1], "Did you mean 'rbf'"),
        ({"class_weight": {0: 0}}, [[0], [1]], [0, 1], "only 1 class has any weight"),
        ({"class_weight": {0: -1}}, [[0], [1]], [0, 1], "at least 0"),
        ({"kernel": "poly", "gamma": 1, "degree": 9}, [[0], [1e30]], [0, 1], "overflows on row 1"),
    ],
)
def test_bad_input(parameters, X, y, message):
    with pytest.raises(bm.InputError, match=message):
        bm.SVC(**parameters).fit(X, y)


def test_frames_with_dates_and_missing_labels():
    days = pd.date_range("2020-01-01", periods=6, freq="YS")
    frame, labels = pd.DataFrame({"day": days, "size": 1}), ["early"] * 3 + ["late"] * 3
    model = bm.SVC(kernel="linear", C=np.inf).fit(frame, labels)
    assert model.margin_ == pytest.approx(0.5, abs=0.01)  # in years
    assert model.predict(frame.assign(day=days.date)).tolist() == labels
    for gap in (np.array([*labels[:5], None]), pd.Series([*labels[:5], None], dtype="string")):
        with pytest.raises(bm.InputError, match="missing or NaN in row 5"):
            bm.SVC().fit(frame, gap)
