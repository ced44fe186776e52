"""Learning hyperparameters, above all with default settings on raw data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import beliefmesh as bm
from beliefmesh.kernels import RBF, Linear, Matern, Periodic, RationalQuadratic, Spectrum, White


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_reference_fit_on_kin40k(split):
    train, test = split("kin40k")
    train, test = (
        (rows - train[:2000].mean(axis=0)) / train[:2000].std(axis=0) for rows in (train[:2000], test)
    )
    model = bm.GPRegressor().fit(train[:, :-1], train[:, -1])
    assert model.log_marginal_likelihood_ == pytest.approx(-558.536, abs=1e-3)
    assert rmse(model.predict(test[:, :-1]) - test[:, -1]) == pytest.approx(0.2341, abs=1e-4)


@pytest.mark.parametrize(
    "kernel", [None, Matern(nu=2.5), RBF(np.ones(3)), 1.0 * RBF(1.0) + White(1.0)], ids=str
)
def test_error_bars_are_honest_on_raw_noisy_data(waves, kernel):
    (X, y), (test, truth) = waves(250), waves(1000, seed=1)
    model = bm.GPRegressor(kernel).fit(1e4 * X + 1e9, 1e3 * y + 1e6)
    mean, deviation = model.predict(1e4 * test + 1e9, return_std=True)
    errors = mean - (1e3 * truth + 1e6)
    assert (model.converged_, model.n_learning_rows_, model.jitter_) == (True, 250, 0)
    assert rmse(errors) < 300
    assert 0.9 < np.mean(abs(errors) < 1.96 * deviation) < 0.995


def test_units_do_not_matter(waves):
    X, y = waves(100)
    units = np.array([1e-6, 1, 1e6])
    plain, scaled = bm.GPRegressor().fit(X, y), bm.GPRegressor().fit(X * units, y * 1e-9)
    assert_allclose(
        np.multiply(scaled.predict((X + 0.1) * units, True), 1e9), plain.predict(X + 0.1, True), atol=1e-3
    )


def test_targets_of_different_scales_get_their_own_error_bars(waves):
    X, y = waves(150)
    model = bm.GPRegressor().fit(X, np.c_[y, 1e4 * y])
    assert_allclose(np.sqrt(model.noise_), [0.1, 1e3], rtol=0.25)


def test_irrelevant_columns_are_ranked_last(waves):
    X, y = waves(150)
    frame = pd.DataFrame({"noise": 1e-3 * X[:, 2], "bowl": X[:, 1], "same": 4.0, "wave": 1e3 * X[:, 0]})
    table = bm.GPRegressor().fit(frame, y).feature_relevance()
    assert [row.feature for row in table] == ["wave", "bowl", "noise", "same"]
    assert table[2].relevance < table[1].relevance / 10
    chosen = bm.GPRegressor(RBF(ard=True).on([3, 0]) + RBF().on([1])).fit(frame.to_numpy(), y)
    assert [row.feature for row in chosen.feature_relevance()] == [3, 1, 0]


def test_a_fast_wave_is_not_taken_for_noise():
    x = np.random.default_rng(0).uniform(0, 1, (300, 1))
    y = np.sin(120 * x[:, 0]) + 0.05 * np.random.default_rng(1).standard_normal(300)
    assert np.sqrt(bm.GPRegressor().fit(x, y).noise_) == pytest.approx(0.05, rel=0.2)


def test_a_period_is_found():
    x = np.sort(np.random.default_rng(0).uniform(0, 200, (200, 1)), axis=0)
    y = 0.05 * x[:, 0] + np.sin(2 * np.pi * x[:, 0] / 7) + 0.1 * np.random.default_rng(1).standard_normal(200)
    model = bm.GPRegressor("rbf + periodic").fit(x, y)
    assert model.kernel_.get_params()["k1__k2__kernel__period"] == pytest.approx(7, rel=1e-3)


@pytest.mark.parametrize("origin", [0, 15, 2020])
def test_a_line_far_from_the_origin(origin):
    random = np.random.default_rng(0)
    x = origin + random.uniform(-2, 2, (100, 1))
    model = bm.GPRegressor(Linear()).fit(x, 3 * (x[:, 0] - origin) + 40 + 0.1 * random.standard_normal(100))
    weights = model.weight_posterior()
    assert weights.mean[0] == pytest.approx(3, abs=0.03)
    assert model.predict([[origin]])[0] == pytest.approx(
        weights.intercept + origin * weights.mean[0], abs=1e-3
    )


def test_gradient_of_a_composite_kernel(waves):
    X, y = waves(60)
    kernel = (
        2.0 * RBF(2.0).on([0, 1]) * Periodic(1.0, 3.0).on([0]) + RationalQuadratic([1.0, 2, 3]) + White(0.1)
    )
    model = bm.GPRegressor(kernel, optimizer=None).fit(X, np.c_[y, y**2])
    value = model.log_marginal_likelihood
    differences = [(value(kernel.theta + h) - value(kernel.theta - h)) / 2e-5 for h in 1e-5 * np.eye(9)]
    assert_allclose(value(kernel.theta, eval_gradient=True)[1], differences, rtol=1e-6, atol=1e-6)


def test_known_noise_is_kept_and_subsets_are_reported(waves):
    model = bm.GPRegressor(alpha=0.01, learning_rows=100).fit(*waves(300))
    assert (model.noise_, model.n_learning_rows_, len(model.alpha_)) == (pytest.approx(0.01), 100, 300)


def test_a_memory_limit_bounds_the_rows_learned_on(waves):
    assert bm.GPRegressor(memory_limit=8 * 90**2).fit(*waves(120)).n_learning_rows_ == 90


def test_copied_rows_do_not_pass_for_proof_that_there_is_no_noise(waves):
    X, y = waves(100)
    once, twice = bm.GPRegressor().fit(X, y), bm.GPRegressor().fit(np.r_[X, X], np.r_[y, y])
    assert twice.n_learning_rows_ == 100
    assert twice.noise_ == pytest.approx(once.noise_, rel=1e-2)


def test_dates_count_in_years_whatever_their_unit(waves):
    X, y = waves(60)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(400 * X[:, 0]), "D")
    frame = pd.DataFrame({"day": days.as_unit("s"), "x": X[:, 1]})
    model = bm.GPRegressor().fit(frame, y)
    plain = bm.GPRegressor().fit(np.c_[np.round(400 * X[:, 0]) / 365.2425, X[:, 1]], y)
    assert_allclose(model.kernel_.theta, plain.kernel_.theta, atol=1e-2)
    assert_allclose(
        model.predict(frame.assign(day=days.as_unit("ns").tz_localize("UTC"))), model.predict(frame)
    )
    with pytest.raises(bm.InputError, match="row 0, column 0"):
        bm.GPRegressor().fit(np.array([["NaT"], ["2020-01-01"]], "datetime64[D]"), [1, 2])


@pytest.mark.parametrize("rows", [80, 400])  # the larger is climbed by Newton's method
@pytest.mark.parametrize("kernel", [RBF(), Matern(nu=2.5, lengthscale_bounds=(0.1, 0.5))], ids=str)
def test_the_optimum_is_that_of_a_users_optimizer(waves, rows, kernel):
    def optimizer(loss, start, bounds):
        result = minimize(loss, start, jac=True, method="TNC", bounds=bounds)
        return result.x, result.fun

    theirs, ours = bm.GPRegressor(kernel, optimizer=optimizer), bm.GPRegressor(kernel)
    assert_allclose(*(m.fit(*waves(rows)).log_marginal_likelihood_ for m in (theirs, ours)), atol=1e-2)


def test_signal_and_noise_are_learned_for_strings():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("acgt"), 30)) for _ in range(150)]
    y = np.array([100.0 * word.count("ac") for word in words]) + 5 * random.standard_normal(150)
    model = bm.GPRegressor(Spectrum(2)).fit(words[:120], y[:120])
    assert rmse(model.predict(words[120:]) - y[120:]) < 8
    assert_allclose(model.log_marginal_likelihood(model.kernel_.theta, True)[1], 0, atol=0.02)


@pytest.mark.parametrize("options", [{}, {"n_inducing": 10}, {"solver": "cg"}], ids=str)
@pytest.mark.parametrize("case", ["one row", "constant target", "zero target", "one point", "no noise"])
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning", "ignore::beliefmesh.ConvergenceWarning")
def test_degenerate_data_gets_a_sound_answer(case, options):
    x = np.linspace(0, 1, 12)[:, None]
    X, y = {
        "one row": (x[:1], [5.0]),
        "constant target": (x, np.full(12, 0.1)),
        "zero target": (x, np.zeros(12)),
        "one point": (np.ones((12, 2)), np.full(12, 3.0)),
        "no noise": (np.r_[x, x], np.sin(3 * np.r_[x, x][:, 0])),
    }[case]
    mean, deviation = bm.GPRegressor(**options).fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, y, atol=1e-3)
    assert ((deviation >= 0) & np.isfinite(deviation)).all()
