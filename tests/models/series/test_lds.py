import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import beliefmesh as bm
from beliefmesh.models.series.dynamics import PARAMETERS

VELOCITY = [[1, 1], [0, 1]]


def random_lds(size, observed, seed=0):
    rng = np.random.default_rng(seed)

    def spread(count):
        root = rng.normal(size=(count, count))
        return root @ root.T / count + 0.1 * np.eye(count)

    transition = 0.9 * np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrices = transition, rng.normal(size=(observed, size)), spread(size), spread(observed)
    start = rng.normal(size=size), spread(size)
    return bm.LDS(*matrices, *start, rng.normal(size=size), rng.normal(size=observed))


def with_gaps(model, steps, share, seed=0):
    values = model.sample(steps, seed=seed)[1]
    values[np.random.default_rng(seed).random(values.shape) < share] = np.nan
    return values


def peer_smooth(model, values):
    module = pytest.importorskip("statsmodels.tsa.statespace.kalman_smoother")
    observed, size = model.emission.shape
    peer = module.KalmanSmoother(observed, size, tolerance=0)
    peer.bind(values.copy())
    peer["design"], peer["obs_cov"], peer["obs_intercept"] = (
        model.emission,
        model.emission_cov,
        model.emission_offset,
    )
    peer["transition"], peer["state_cov"] = model.transition, model.transition_cov
    peer["state_intercept"], peer["selection"] = model.transition_offset, np.eye(size)
    peer.initialize_known(model.start_mean.copy(), model.start_cov.copy())
    return peer.smooth()


def assert_equals_peer(model, values):
    peer = peer_smooth(model, np.vstack([values, np.full((3, values.shape[1]), np.nan)]))
    for ours, mean, covariance, steps in (
        (model.filter(values), peer.filtered_state, peer.filtered_state_cov, slice(-3)),
        (model.smooth(values), peer.smoothed_state, peer.smoothed_state_cov, slice(-3)),
        (model.forecast(values, 3), peer.forecasts, peer.forecasts_error_cov, slice(-3, None)),
        (
            model.forecast(values, 3, states=True),
            peer.filtered_state,
            peer.filtered_state_cov,
            slice(-3, None),
        ),
    ):
        assert_allclose(ours.mean, mean.T[steps], rtol=1e-9, atol=1e-9)
        assert_allclose(ours.covariance, covariance.T[steps], rtol=1e-9, atol=1e-9)
    assert_allclose(model.log_likelihood(values), peer.llf, rtol=1e-11)


@pytest.mark.parametrize(("size", "observed"), [(1, 1), (4, 2), (2, 9), (11, 5)])
@pytest.mark.parametrize("share", [0, 0.002, 0.3])
def test_equals_statsmodels(size, observed, share):
    model = random_lds(size, observed)
    assert_equals_peer(model, with_gaps(model, 600, share))


@pytest.mark.parametrize(
    "model",
    [
        lambda: bm.LDS([[0.5, 0.3], [1, 0]], [1, 0], [1, 0], 0.5, [1, 2], 0),
        lambda: bm.LDS(VELOCITY, [1, 0], [[0.25, 0.5], [0.5, 1]], 2, 0, 1),
        lambda: bm.LDS(VELOCITY, [1, 0], 0, 2, 0, 10),
        lambda: bm.LDS(np.zeros((2, 2)), [1, 1], [1, 0], 1, 0, 1),
    ],
)
def test_singular_noise_equals_statsmodels(model):
    assert_equals_peer(model(), with_gaps(model(), 100, 0.1))


def test_a_vague_start_and_a_sharp_sensor_give_the_least_squares_line():
    model = bm.LDS(VELOCITY, [1, 0], 0, 1e-8, 0, 1e12)
    times = np.arange(200.0)
    values = 3 + 0.5 * times + 1e-4 * np.random.default_rng(0).normal(size=200)
    design = np.column_stack([np.ones(200), times])
    smoothed = model.smooth(values)
    assert_allclose(smoothed.mean[0], np.linalg.lstsq(design, values)[0], atol=1e-9)
    assert_allclose(smoothed.covariance[0], 1e-8 * np.linalg.inv(design.T @ design), rtol=1e-4)
    for result in (smoothed, model.filter(values)):
        assert_array_equal(result.covariance, result.covariance.mT)
        np.linalg.cholesky(result.covariance)


def test_an_em_step_equals_the_textbook_one():
    model = random_lds(3, 2)
    values = random_lds(3, 2, seed=1).sample(300, seed=0)[1]
    peer = peer_smooth(model, values)
    states = np.column_stack([peer.smoothed_state.T, np.ones(300)])
    second = (
        np.pad(peer.smoothed_state_cov.T, [(0, 0), (0, 1), (0, 1)]) + states[:, :, None] * states[:, None]
    )
    links = np.pad(peer.smoothed_state_autocov[..., :-1].sum(axis=2), [(0, 0), (0, 1)])
    links += states[1:, :3].T @ states[:-1]
    moves = links @ np.linalg.inv(second[:-1].sum(axis=0))
    loadings = values.T @ states @ np.linalg.inv(second.sum(axis=0))
    model.fit(values, learn=PARAMETERS, max_iter=1, tol=0)
    assert_allclose(np.c_[model.transition, model.transition_offset], moves, atol=1e-9)
    assert_allclose(np.c_[model.emission, model.emission_offset], loadings, atol=1e-9)
    assert_allclose(model.transition_cov, (second[1:, :3, :3].sum(axis=0) - moves @ links.T) / 299, atol=1e-9)
    assert_allclose(model.emission_cov, (values.T @ values - loadings @ states.T @ values) / 300, atol=1e-9)
    assert_allclose(model.start_mean, states[0, :3], atol=1e-9)
    assert_allclose(model.start_cov, peer.smoothed_state_cov[..., 0], atol=1e-9)


def test_em_with_gaps_stops_at_a_maximum_of_the_likelihood():
    model = random_lds(1, 3)
    values = with_gaps(model, 400, 0.25)
    model.fit(values, learn=["emission", "emission_cov", "transition"], max_iter=400, tol=0)
    assert np.diff(model.history_).min() > -1e-9
    best, rng = model.log_likelihood(values), np.random.default_rng(0)
    for name in ("emission", "emission_cov", "transition"):
        for factor in (0.995, 1.005):
            parameters = {key: getattr(model, key).copy() for key in PARAMETERS}
            parameters[name][(rng.integers(len(parameters[name])),) * (1 + (name == "emission_cov"))] *= (
                factor
            )
            assert bm.LDS(**parameters).log_likelihood(values) < best


def test_fitting_from_a_guess_reaches_the_true_likelihood():
    truth = random_lds(2, 3)
    values = with_gaps(truth, 1500, 0.1)
    model = bm.LDS.guess(values, 2).fit(values, tol=1e-5)
    assert 0 < model.log_likelihood(values) - truth.log_likelihood(values) < 25


def test_noise_is_learnt_far_from_the_origin_and_absent_noise_stays_absent():
    values = bm.LDS(VELOCITY, [1, 0], [0, 0.01], 0.25, [1e9, 5], 1).sample(3000, seed=0)[1]
    model = bm.LDS(VELOCITY, [1, 0], [0, 1], 1, [1e9, 5], 1)
    model.fit(values, learn=["transition_cov", "emission_cov"])
    assert_allclose(model.transition_cov, [[0, 0], [0, 0.01]], rtol=0.15)
    assert_allclose(model.emission_cov, [[0.25]], rtol=0.1)


def test_a_cluster_gives_the_answers_of_each_sequence_alone(cluster):
    model = random_lds(3, 2)
    sequences = [with_gaps(model, steps, 0.1, seed=steps) for steps in (30, 1, 0, 300, 77, 12, 0)]
    for method, more in ((model.filter, ()), (model.smooth, ()), (model.forecast, (2,))):
        for together, sequence in zip(method(sequences, *more, cluster=cluster), sequences, strict=True):
            assert_array_equal(together.mean, method(sequence, *more).mean)
            assert_array_equal(together.covariance, method(sequence, *more).covariance)
    alone = [model.log_likelihood(sequence) for sequence in sequences]
    assert_array_equal(model.log_likelihood(sequences, cluster=cluster), alone)
    local = copy.deepcopy(model).fit(sequences, max_iter=3, tol=0)
    assert_allclose(model.fit(sequences, max_iter=3, tol=0, cluster=cluster).transition, local.transition)


@pytest.mark.parametrize(("size", "observed"), [(1, 1), (3, 2), (2, 4)])
def test_equals_bp_on_its_own_factor_graph(size, observed):
    model = random_lds(size, observed)
    values, lengths = with_gaps(model, 60, 0.4), [35, 25]
    result, smoothed = bm.infer(model.to_factor_graph(values, lengths)), model.smooth(values, lengths)
    assert result.exact
    assert_allclose(result.mean.reshape(60, size), smoothed.mean, atol=1e-10)
    assert_allclose([result.marginal(step)[1] for step in range(60)], smoothed.covariance, atol=1e-10)


def test_samples_follow_the_model():
    model = random_lds(2, 3)
    states, values = model.sample(40_000, seed=0)
    moves = states[1:] - states[:-1] @ model.transition.T
    errors = values - states @ model.emission.T
    assert_allclose(moves.mean(axis=0), model.transition_offset, atol=0.03)
    assert_allclose(np.cov(moves.T), model.transition_cov, atol=0.05)
    assert_allclose(errors.mean(axis=0), model.emission_offset, atol=0.03)
    assert_allclose(np.cov(errors.T), model.emission_cov, atol=0.05)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bm.LDS(VELOCITY, [1, 0], [[1, 2], [2, 1]], 1, 0, 1), "transition_cov is not positive"),
        (lambda: bm.LDS(VELOCITY, [1, 0], 1, 0, 0, 1), "emission_cov is not positive definite"),
        (lambda: bm.LDS(VELOCITY, np.eye(2), 1, np.ones((2, 2)), 0, 1), "positive definite: it is singular"),
        (lambda: bm.LDS(VELOCITY, [1, 0], 1, 1, 0, [[1, 0], [0.1, 1]]), "start_cov is not symmetric"),
        (lambda: bm.LDS([[1, 1]], [1, 0], 1, 1, 0, 1), "square"),
        (lambda: bm.LDS(VELOCITY, [1, 0, 0], 1, 1, 0, 1), r"shape \(observed, 2\)"),
        (lambda: bm.LDS(VELOCITY, [1, 0], 1, 1, [0, 0, 0], 1), "start_mean"),
        (lambda: random_lds(2, 3).smooth(np.ones((5, 2))), r"shape \(steps, 3\)"),
        (lambda: random_lds(2, 1).smooth([0, 1, np.inf]), "step 2 .*infinite"),
        (lambda: random_lds(2, 1).smooth(["a"]), "real numbers"),
        (lambda: bm.LDS(10, 1, 1, 1, 0, 1).smooth(np.full(400, np.nan)), "step 15.* overflow"),
        (lambda: bm.LDS(10, 1, 1, 1, 0, 1).forecast([1.0], 400), "forecast"),
        (lambda: random_lds(2, 1).forecast([1.0], 10**13), "of memory"),
        (lambda: bm.LDS.guess([1.0, 2.0], 3), "too short"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(bm.InputError, match=message):
        build()
