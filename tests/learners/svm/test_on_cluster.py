"""The same models on real Ray workers."""

import os
import signal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_checks import noisy_classes, noisy_wave, violation

import beliefmesh as bm


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (bm.SVC(), noisy_classes(7000, 100, spread=8)),
        (bm.SVC(probability=True, random_state=0), noisy_classes(1500, classes=4)),
        (bm.SVR(), noisy_wave(12000, 8)),
    ],
)
def test_workers_reach_the_local_model(cluster, model, problem):
    X, y = problem
    local, remote = (clone(model).set_params(cluster=where).fit(X, y) for where in (None, cluster))
    assert remote.dual_objective_ == pytest.approx(local.dual_objective_, rel=1e-6)
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    np.testing.assert_allclose(getattr(remote, method)(X[:1500]), getattr(local, method)(X[:1500]), atol=5e-3)


def test_a_killed_worker_costs_only_time(cluster, tmp_path):
    driver, marker, calls = os.getpid(), tmp_path / "killed", []

    def fatal_once(a, b):
        calls.append(os.getpid())
        if os.getpid() != driver and calls.count(os.getpid()) > 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return (a @ b.T / 5 + 1) ** 2

    X, y = noisy_classes(5000, spread=3)
    model = bm.SVC(kernel=fatal_once, cluster=cluster).fit(X, y)
    assert marker.exists()
    assert violation(model.set_params(cluster=None), X, y) <= 1e-3


@pytest.mark.parametrize("remote", [False, True])
def test_grid_search_over_a_pipeline_on_read_only_data(request, remote):
    from sklearn.svm import SVC

    X, y = noisy_classes(1400, classes=3, spread=2)
    X.flags.writeable = y.flags.writeable = False
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), {"svc__C": [0.01, 1]}, cv=3).fit(X, y)
        for model in (bm.SVC(cluster=request.getfixturevalue("cluster") if remote else None), SVC())
    )
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=2e-3)


def test_a_model_outlives_its_cluster(cluster):
    X, y = noisy_classes(100)
    with bm.Cluster(workers=1) as brief:
        model = bm.SVC(cluster=brief).fit(X, y)
        expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(X), expected)
