"""Gaussian processes against their peers, and at the sizes where they leave one process.

python benchmarks/gp.py [gradient|fit|predict|classifier|concrete|agreement|kin40k|million|command]...
"""

import os
import signal
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness import SHARED_DATA, PeakMemory, Table, best_seconds, command_seconds
from scipy import linalg, stats
from sklearn.datasets import load_breast_cancer, load_svmlight_file, load_wine
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.metrics import log_loss

import beliefmesh as bm
from beliefmesh.kernels import RBF, White

REGRESSION = SHARED_DATA / "regression"
SCALES = np.full(8, 2.0)
OURS, THEIRS = 1.0 * RBF(SCALES) + White(0.01), 1.0 * sk.RBF(SCALES) + sk.WhiteKernel(0.01)


def split(name, rows=None, standardise=True, fold=0):
    """X, y, test X and test y of a published split."""
    table = np.loadtxt(REGRESSION / f"{name}.csv.gz", delimiter=",")
    held_out = np.loadtxt(REGRESSION / f"{name}.test_mask.csv.gz", delimiter=",", usecols=fold) > 0
    train, test = table[~held_out][:rows], table[held_out]
    if standardise:
        train, test = ((part - train.mean(axis=0)) / train.std(axis=0) for part in (train, test))
    return train[:, :-1].copy(), train[:, -1].copy(), test[:, :-1].copy(), test[:, -1].copy()


def once(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def seconds(work):
    """Slow work is timed once, and quick work at its best."""
    first = once(work)[1]
    return first if first > 2.5 else best_seconds(work, 3 if first > 0.2 else 10, warm_up=False)


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def quality(mean, deviation, truth):
    density, inside = stats.norm.logpdf(truth, mean, deviation), abs(truth - mean) <= 1.96 * deviation
    return f"{rmse(mean - truth):.4f}", f"{density.mean():.3f}", f"{inside.mean():.1%}"


class Torch:
    """GPyTorch's exact path: float64 Cholesky factors, with its iterative shortcuts off."""

    def __init__(self, X, y):
        import gpytorch
        import torch

        class Model(gpytorch.models.ExactGP):
            def forward(self, x):
                return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)).double(), self.kernel(x))

        self.X, self.y = torch.from_numpy(X), torch.from_numpy(y)
        self.model = Model(self.X, self.y, gpytorch.likelihoods.GaussianLikelihood())
        self.model.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=8))
        self.model.double()
        self.model.kernel.base_kernel.lengthscale, self.model.kernel.outputscale = 2.0, 1.0
        self.model.likelihood.noise = 0.01
        self.evidence = gpytorch.mlls.ExactMarginalLogLikelihood(self.model.likelihood, self.model)
        self.exactly = partial(gpytorch.settings.fast_computations, False, False, False)

    def loss(self):
        self.model.zero_grad()
        with self.exactly():
            loss = -self.evidence(self.model(self.X), self.y)
            loss.backward()
        return loss

    def fit(self):
        import torch

        search = torch.optim.LBFGS(
            self.model.parameters(), max_iter=200, tolerance_change=1e-8, line_search_fn="strong_wolfe"
        )
        search.step(self.loss)

    def predict(self, X):
        import torch

        with torch.no_grad(), self.exactly():
            return self.model.eval()(torch.from_numpy(X)).variance


def gradient():
    columns = ["Rows", "Ours", "scikit-learn", "GPyTorch", "Speed-up", "Our n² doubles", "Log likelihood"]
    table = Table("Likelihood and ARD gradient, s", columns)
    for rows in (200, 1000, 4000, 8000):
        X, y, *_ = split("kin40k", rows)
        ours = partial(
            bm.GPRegressor(OURS, optimizer=None).fit(X, y).log_marginal_likelihood, OURS.theta, True
        )
        tracemalloc.start()
        value, peak = ours()[0], tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        mine, peers = seconds(ours), [seconds(Torch(X, y).loss)]
        if 15e9 * (rows / 8000) ** 2 < 0.85 * psutil.virtual_memory().available:
            theirs = GaussianProcessRegressor(THEIRS, optimizer=None).fit(X, y)
            peers.append(seconds(partial(theirs.log_marginal_likelihood, THEIRS.theta, True)))
        shown = peers[1] if len(peers) > 1 else "too large", peers[0]
        table.row(rows, mine, *shown, min(peers) / mine, peak / 8 / rows**2, f"{value:.2f}")


def fit():
    columns = ["Rows", "Ours", "scikit-learn", "GPyTorch", "Speed-up", "Log likelihoods", "Our test RMSE"]
    table = Table("A whole ARD fit, s", columns)
    for rows in (100, 500, 2000):
        X, y, test, truth = split("kin40k", rows)
        ours, theirs, torch = bm.GPRegressor(), GaussianProcessRegressor(THEIRS), Torch(X, y)
        times = seconds(partial(ours.fit, X, y)), seconds(partial(theirs.fit, X, y)), once(torch.fit)[1]
        optima = (
            ours.log_marginal_likelihood_,
            theirs.log_marginal_likelihood_value_,
            -rows * torch.loss().item(),
        )
        shown = ", ".join(f"{value:.3f}" for value in optima)
        table.row(rows, *times, min(times[1:]) / times[0], shown, f"{rmse(ours.predict(test) - truth):.4f}")


def predict():
    columns = ["Rows", "Ours", "scikit-learn", "GPyTorch", "Speed-up", "Triangular solve", "Ours / solve"]
    table = Table("Means and variances of 4,000 test rows, s", columns)
    for rows in (500, 4000, 8000):
        X, y, test, _ = split("kin40k", rows)
        mine = seconds(partial(bm.GPRegressor(OURS, optimizer=None).fit(X, y).predict, test, True))
        theirs = GaussianProcessRegressor(THEIRS, optimizer=None).fit(X, y)
        peers = seconds(partial(theirs.predict, test, True)), seconds(partial(Torch(X, y).predict, test))
        solve = partial(linalg.solve_triangular, theirs.L_, lower=True, overwrite_b=True, check_finite=False)
        floor = min(once(partial(solve, THEIRS(test, X).T))[1] for _ in range(3))
        table.row(rows, mine, *peers, min(peers) / mine, floor, mine / floor)


def labelled_sets():
    X, y = load_svmlight_file(SHARED_DATA / "classification" / "svmguide1")
    sets = [
        ("wine", *load_wine(return_X_y=True), 120),
        ("breast cancer", *load_breast_cancer(return_X_y=True), 400),
    ]
    for name, items, labels, rows in [*sets, ("svmguide1", X.toarray(), y, 2000)]:
        train, test = np.split(np.random.default_rng(0).permutation(len(labels)), [rows])
        items = (items - items[train].mean(axis=0)) / items[train].std(axis=0)
        yield name, items[train], labels[train], items[test], labels[test]


def classifier():
    columns = ["Data", "Rows", "Kernel", "Ours", "scikit-learn", "Speed-up", "Log losses"]
    table = Table("Classifier, fit and probabilities, s", columns)
    for name, X, y, test, truth in labelled_sets():
        for optimizer in (None, "fmin_l_bfgs_b"):
            ours = bm.GPClassifier(4.0 * RBF(2.0), optimizer=optimizer)
            models = ours, GaussianProcessClassifier(4.0 * sk.RBF(2.0), optimizer=optimizer)
            times = [seconds(lambda m=m, X=X, y=y, t=test: m.fit(X, y).predict_proba(t)) for m in models]
            losses = ", ".join(f"{log_loss(truth, m.predict_proba(test)):.4f}" for m in models)
            table.row(name, len(y), "learned" if optimizer else "fixed", *times, times[1] / times[0], losses)


def concrete():
    table = Table("Concrete", ["Model", "Test RMSE", "Fit, s"])
    X, y, test, truth = split("concrete", standardise=False)
    ours, took = once(lambda: bm.GPRegressor().fit(X, y))
    table.row("Ours: raw columns, defaults", f"{rmse(ours.predict(test) - truth):.4f}", took)
    X, test = ((part - X.mean(axis=0)) / X.std(axis=0) for part in (X, test))
    theirs = GaussianProcessRegressor(1.0 * sk.RBF(np.ones(8)) + sk.WhiteKernel(0.1), normalize_y=True)
    took = once(lambda: theirs.fit(X, y))[1]
    table.row("scikit-learn: standardised, ARD", f"{rmse(theirs.predict(test) - truth):.4f}", took)


def kill_a_worker():
    """End one of the actors of the private cluster that this process started."""
    children = psutil.Process().children(recursive=True)
    os.kill(next(c.pid for c in children if "".join(c.cmdline()).startswith("ray::Host")), signal.SIGKILL)


def agreement():
    table = Table(
        "Largest difference from Cholesky at 8,000 rows", ["Solver", "Test rows", "Mean", "Std", "s"]
    )
    X, y, test, _ = split("kin40k", 8000)
    expected = np.array(bm.GPRegressor(OURS, optimizer=None).fit(X, y).predict(test, True))
    with bm.Cluster(workers=2) as cluster:
        for solver, rows, kill in (("tiled", 4000, False), ("tiled", 4000, True), ("cg", 200, False)):
            model = bm.GPRegressor(OURS, optimizer=None, solver=solver, cluster=cluster)
            if kill:
                threading.Timer(0.7, kill_a_worker).start()
            answer, took = once(lambda m=model, rows=rows: m.fit(X, y).predict(test[:rows], True))
            differences = np.abs(answer - expected[:, :rows]).max(axis=1).tolist()
            table.row(solver + ", a worker killed" * kill, rows, *differences, took)
            del model, answer


def at_scale(title, X, y, test, truth, workers, **options):
    columns = [
        "Solver",
        "Points",
        "Learned on",
        "Fit, s",
        "Predict, s",
        "RMSE",
        "Log density",
        "95% coverage",
    ]
    table = Table(title, [*columns, "Residual", "Driver, GB", "Largest worker, GB", "All, GB"])
    with PeakMemory(2 if workers else 0.2) as memory:
        model = bm.GPRegressor(cluster=bm.Cluster(workers=workers) if workers else None, **options)
        fitting = once(lambda: model.fit(X, y))[1]
        answer, predicting = once(lambda: model.predict(test, return_std=True))
    if workers:
        model.cluster.close()
    sizes = (size / 1e9 for size in (memory.driver, memory.largest_child, memory.total))
    outcome = fitting, predicting, *quality(*answer, truth), model.residual_
    table.row(model.solver_, len(model.alpha_), model.n_learning_rows_, *outcome, *sizes)


def kin40k():
    at_scale("All 36,000 rows of kin40k, two workers", *split("kin40k"), workers=2)


def million():
    """Friedman's first function and a ripple, of seven of eight columns, with noise of deviation 1."""
    random = np.random.default_rng(0)
    X = random.uniform(size=(1_010_000, 8))
    a, b, c, d, e, f, g = X.T[:7]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + random.standard_normal(len(X))
    y += 3 * np.sin(8 * f * g + 3 * d)
    parts = X[:-10_000], y[:-10_000], X[-10_000:], y[-10_000:]
    at_scale("A million rows, inducing points", *parts, workers=None, n_inducing=1000)


def command():
    table = Table("Commands on examples/ovens.csv, s", ["fit", "predict", "sample"])
    data = Path(__file__).resolve().parents[1] / "examples" / "ovens.csv"
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.bm"
        commands = ("fit", data, "-o", model), ("predict", model, data), ("sample", model, data)
        table.row(*(command_seconds("gp", *arguments) for arguments in commands))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|gpytorch")
    parts = (gradient, fit, predict, classifier, concrete, agreement, kin40k, million, command)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
