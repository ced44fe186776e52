"""Every way to the posterior against the plain Cholesky factor, here and on a cluster."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import beliefmesh as bm
from beliefmesh.cluster.group import ActorGroup
from beliefmesh.kernels import RBF, Custom, White

KERNEL = 2.0 * RBF([1.0, 2.0, 4.0]) + White(0.02)


def model(**options):
    return bm.GPRegressor(options.pop("kernel", KERNEL), alpha=0.01, optimizer=None, **options)


def assert_same_posterior(ours, expected, test, atol=1e-6):
    for option in ("return_std", "return_cov"):
        answers = (each.predict(test, include_noise=False, **{option: True}) for each in (ours, expected))
        for mine, reference in zip(*answers, strict=True):
            assert_allclose(mine, reference, atol=atol)


@pytest.mark.parametrize(("limit", "solver"), [("24MB", "cholesky"), ("22.5MB", "tiled"), ("10MB", "cg")])
def test_memory_decides_the_solver(waves, limit, solver):
    (X, y), test = waves(1700), waves(30, seed=1)[0]
    y = np.c_[y, X[:, 0]]
    ours, expected = model(memory_limit=limit).fit(X, y), model().fit(X, y)
    assert (ours.solver_, ours.exact_, ours.converged_) == (solver, True, True)
    assert ours.residual_ <= 1e-8
    assert_same_posterior(ours, expected, test)
    assert_allclose(
        ours.log_marginal_likelihood_, np.nan if solver == "cg" else expected.log_marginal_likelihood_
    )


@pytest.mark.parametrize("solver", ["cholesky", "tiled", "cg"])
def test_added_observations_equal_a_fit_on_all(waves, solver):
    X, y = waves(800)
    ours, expected = model(solver=solver).fit(X[:384], y[:384]), model().fit(X, y)
    for rows in (slice(384, 385), slice(385, 500), slice(500, 800)):
        ours.add_observations(X[rows], y[rows])
    assert ours.solver_ == solver
    assert_same_posterior(ours, expected, X[::40] + 0.2)
    assert_allclose(ours.leave_one_out(), expected.leave_one_out(), atol=1e-5)
    if solver != "cg":
        assert_allclose(ours.log_marginal_likelihood_, expected.log_marginal_likelihood_)


def test_a_missed_tolerance_is_never_called_converged(waves):
    X, y = waves(500)
    with pytest.warns(bm.ConvergenceWarning):
        ours = model(kernel=RBF(0.7), solver="cg", max_iter=2).fit(X, y)
    true = np.linalg.norm(y - (RBF(0.7)(X) + 0.01 * np.eye(500)) @ ours.alpha_) / np.linalg.norm(y)
    assert not ours.converged_
    assert ours.residual_ == pytest.approx(true)
    with pytest.warns(bm.ConvergenceWarning):
        deviation = ours.predict(X[:9] + 0.1, return_std=True)[1]
    assert (deviation >= model(kernel=RBF(0.7)).fit(X, y).predict(X[:9] + 0.1, return_std=True)[1]).all()


def test_inducing_points_on_every_row_give_the_exact_posterior(waves):
    X, y = waves(120)
    ours, expected = model(n_inducing=500).fit(X, y), model().fit(X, y)
    assert (ours.solver_, ours.exact_) == ("inducing", False)
    assert_same_posterior(ours, expected, X[:20] + 0.2)
    assert_allclose(ours.leave_one_out(), expected.leave_one_out(), atol=1e-6)
    assert_allclose(ours.log_marginal_likelihood_, expected.log_marginal_likelihood_)


def test_inducing_points_follow_titsias(waves):
    (X, y), test = waves(1500), waves(10, seed=1)[0]
    kernel, noise = RBF(1.5), np.linspace(0.05, 0.2, 1500)
    ours = bm.GPRegressor(kernel, alpha=noise[:1200], optimizer=None, n_inducing=30).fit(X[:1200], y[:1200])
    ours.add_observations(X[1200:], y[1200:], alpha=noise[1200:])
    points = ours._posterior.points.data
    projection = np.linalg.solve(kernel(points), kernel(points, X))
    spanned, cross = kernel(X, points) @ projection, kernel(test, points) @ projection
    system = spanned + np.diag(noise)
    bound = -(y @ np.linalg.solve(system, y) + np.linalg.slogdet(2 * np.pi * system)[1]) / 2
    mean, covariance = ours.predict(test, return_cov=True)
    assert_allclose(mean, cross @ np.linalg.solve(system, y), atol=1e-8)
    assert_allclose(covariance, kernel(test) - cross @ np.linalg.solve(system, cross.T), atol=1e-8)
    assert_allclose(ours.log_marginal_likelihood_, bound - ((1 - spanned.diagonal()) / noise).sum() / 2)


@pytest.mark.parametrize("options", [{"solver": "tiled"}, {"solver": "cg"}, {"n_inducing": 50}], ids=str)
def test_a_model_predicts_on_its_cluster_and_after_it(waves, cluster, options):
    (X, y), test = waves(1100), waves(12, seed=1)[0]
    expected = model(n_inducing=options.get("n_inducing")).fit(X, y)
    with bm.Cluster(workers=2) as own:
        ours = model(cluster=own, **options).fit(X, y)
        assert_same_posterior(ours, expected, test)
    assert_same_posterior(ours, expected, test)


def test_workers_are_killed_while_factorising_and_while_predicting(waves, cluster, tmp_path, monkeypatch):
    driver, plain_call, steps = os.getpid(), ActorGroup.call, []

    def noting_its_process(a, b):
        if os.getpid() != driver:
            (tmp_path / str(os.getpid())).touch()
        return RBF(1.5)(a, b)

    def call_and_kill(group, method, *arguments):
        steps.append(method)
        if (method, steps.count(method)) in (("eliminate", 3), ("substitute", 6)):
            victim = min(tmp_path.iterdir())
            os.kill(int(victim.name), signal.SIGKILL)
            for note in tmp_path.iterdir():
                note.unlink()
        return plain_call(group, method, *arguments)

    monkeypatch.setattr(ActorGroup, "call", call_and_kill)
    (X, y), test = waves(1500), waves(12, seed=1)[0]
    ours = model(kernel=Custom(noting_its_process, vectorized=True), solver="tiled")
    ours.set_params(cluster=cluster).fit(X, y)
    assert_same_posterior(ours, model(kernel=RBF(1.5)).fit(X, y), test, atol=1e-9)
    assert steps.count("eliminate") >= 3 + 4 + 4


def test_restarts_on_a_cluster_give_the_local_answer(waves, cluster):
    X, y = waves(80)
    local, spread = (bm.GPRegressor(n_restarts_optimizer=3, cluster=c).fit(X, y) for c in (None, cluster))
    assert spread.log_marginal_likelihood_ == pytest.approx(local.log_marginal_likelihood_, abs=1e-6)
