"""Time series and Gaussian BP against peers: python benchmarks/series.py [hmm] [lds] [grid] [commands]"""

import copy
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Table, best_seconds, command_seconds

import beliefmesh as bm
from beliefmesh.cli import run

# steps, states, emission, sequences
HMM_CASES = [
    (1_000_000, 8, "categorical", 1),
    (100_000, 64, "categorical", 1),
    (1_000_000, 8, "gaussian", 1),
    (1_000_000, 2, "categorical", 1),
    (100_000, 4, "full", 1),
    (200_000, 8, "categorical", 10_000),
    (100_000, 16, "left-to-right", 1),
    (100, 3, "categorical", 1),
    (100, 3, "gaussian", 1),
]
# steps, state size, observation size, share of missing entries
LDS_CASES = [
    (100_000, 1, 1, 0),
    (100_000, 4, 2, 0),
    (100_000, 4, 2, 0.1),
    (20_000, 12, 4, 0.1),
    (5_000, 32, 8, 0),
    (5_000, 32, 8, 0.1),
    (10_000, 3, 40, 0.1),
    (100, 2, 1, 0),
]


def random_hmm(states: int, kind: str) -> bm.HMM:
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(16), states)
    if kind == "left-to-right":
        transition = 0.999 * np.eye(states) + 0.001 * np.eye(states, k=1)
        transition[-1, -1] = 1
    elif kind == "gaussian":
        emission = bm.GaussianEmission(3 * rng.normal(size=(states, 1)), np.ones((states, 1)))
    elif kind == "full":
        roots = rng.normal(size=(states, 12, 12))
        emission = bm.GaussianEmission(rng.normal(size=(states, 12)), roots @ roots.mT + np.eye(12))
    return bm.HMM(np.full(states, 1 / states), transition, emission)


def hmmlearn_model(model: bm.HMM, mode: str):
    from hmmlearn import hmm

    options = {"n_iter": 1, "init_params": "", "implementation": mode}
    if isinstance(model.emission, bm.GaussianEmission):
        spreads = model.emission.covariances
        peer = hmm.GaussianHMM(model.num_states, "full" if spreads.ndim == 3 else "diag", **options)
        peer.means_, peer.covars_ = model.emission.means.copy(), spreads.copy()
    else:
        peer = hmm.CategoricalHMM(model.num_states, n_features=16, **options)
        peer.emissionprob_ = model.emission.probabilities.copy()
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transition.copy()
    return peer


def fit_copy(model, *arguments, **options):
    return copy.copy(model).fit(*arguments, **options)


def compare_hmm() -> None:
    """hmmlearn runs in its scaling mode, which is its faster one, unless that underflows."""
    columns = ["Steps", "States", "Emission", "Sequences", "Smooth", "Viterbi", "Baum-Welch step"]
    table = Table("HMM: ours / hmmlearn, in ms", columns)
    for steps, states, kind, sequences in HMM_CASES:
        model = random_hmm(states, kind)
        values = model.sample(steps, seed=0)[1].reshape(steps, -1)
        data, repeats = (values, np.full(sequences, steps // sequences)), 2 if steps > 1000 else 200
        peer = hmmlearn_model(model, "scaling")
        if not np.allclose(peer.predict_proba(*data), model.smooth(*data), rtol=0, atol=1e-8):
            peer, kind = hmmlearn_model(model, "log"), f"{kind} (log mode)"
            np.testing.assert_allclose(peer.predict_proba(*data), model.smooth(*data), atol=1e-6)
        cells = []
        for ours, theirs in (
            (model.smooth, peer.predict_proba),
            (model.viterbi, peer.decode),
            (partial(fit_copy, model, max_iter=1, tol=0), partial(fit_copy, peer)),
        ):
            own = best_seconds(partial(ours, *data), repeats + 3)
            other = best_seconds(partial(theirs, *data), repeats, warm_up=False)
            cells.append(f"{1e3 * own:.3g} / {1e3 * other:.3g} ({other / own:.1f}×)")
        table.row(f"{steps:,}", states, kind, f"{sequences:,}", *cells)


def statsmodels_smoother(model: bm.LDS, values: np.ndarray, univariate: bool):
    """Asked for the states and their covariances only."""
    from statsmodels.tsa.statespace import kalman_smoother as module

    observed, size = model.emission.shape
    output = module.SMOOTHER_STATE | module.SMOOTHER_STATE_COV
    peer = module.KalmanSmoother(observed, size, smoother_output=output)
    peer.filter_univariate = univariate
    peer.bind(values)
    peer["design"], peer["obs_cov"], peer["selection"] = model.emission, model.emission_cov, np.eye(size)
    peer["transition"], peer["state_cov"] = model.transition, model.transition_cov
    peer.initialize_known(model.start_mean.copy(), model.start_cov.copy())
    return peer


def compare_lds() -> None:
    """statsmodels gets the better time of its conventional and univariate filters."""
    table = Table(
        "Kalman smoothing", ["Steps", "State", "Observed", "Missing", "ms", "statsmodels ms", "Ratio"]
    )
    for steps, size, observed, missing in LDS_CASES:
        rng = np.random.default_rng(0)
        transition = 0.95 * np.linalg.qr(rng.normal(size=(size, size)))[0]
        model = bm.LDS(transition, rng.normal(size=(observed, size)), 0.1, 1.0, 0.0, 1.0)
        values = model.sample(steps, seed=0)[1]
        values[rng.random(values.shape) < missing] = np.nan
        peers = [statsmodels_smoother(model, values, univariate) for univariate in (False, True)]
        np.testing.assert_allclose(model.smooth(values).mean, peers[0].smooth().smoothed_state.T, atol=1e-8)
        repeats = 2 if steps > 1000 else 100
        own = best_seconds(partial(model.smooth, values), repeats + 3)
        other = min(best_seconds(peer.smooth, repeats, warm_up=False) for peer in peers)
        table.row(f"{steps:,}", size, observed, f"{missing:.0%}", 1e3 * own, 1e3 * other, other / own)


def compare_grid(side: int = 1000) -> None:
    """Conjugate gradients stop at the true residual that BP reached. They give no variances."""
    from scipy import sparse
    from scipy.sparse.linalg import cg

    columns = ["Leak", "Iterations", "Threads s", "2 workers s", "Residual", "CG s", "Largest difference"]
    table = Table(f"Gaussian BP on a {side} by {side} grid", columns)
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    potential = np.random.default_rng(0).normal(size=side * side)
    with bm.Cluster(workers=2) as cluster:
        for leak in (1.0, 0.1):
            precision = (sparse.kronsum(line, line) + leak * sparse.eye_array(side * side)).tocsr()
            results = []

            def solve(place, size=side * side, precision=precision, results=results) -> None:
                results.append(
                    bm.infer(bm.GaussianGraph(precision[:size, :size], potential[:size]), cluster=place)
                )

            solve(cluster, 10 * side)
            local, remote = (best_seconds(partial(solve, place), 1, leak == 1) for place in (None, cluster))
            result = results[-1]
            assert result.converged
            residual = float(np.linalg.norm(precision @ result.mean - potential) / np.linalg.norm(potential))
            gradients = partial(cg, precision, potential, rtol=residual)
            difference = float(abs(gradients()[0] - result.mean).max())
            table.row(
                leak,
                result.iterations,
                local,
                remote,
                residual,
                best_seconds(gradients, 1, False),
                difference,
            )


def time_commands() -> None:
    """From a CSV file to a CSV file, for the whole process."""
    table = Table("Commands", ["Command", "Rows", "s"])
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.csv"), Path(folder, "out.csv")
        for kind, name in (("hmm", "weather.json"), ("lds", "tracking.json")):
            model = Path(__file__).resolve().parents[1] / "examples" / name
            for steps in (100, 1_000_000):
                run([kind, "sample", str(model), "--steps", str(steps), "--seed", "0", "-o", str(data)])
                table.row(
                    f"{kind} smooth", f"{steps:,}", command_seconds(kind, "smooth", model, data, "-o", out)
                )


if __name__ == "__main__":
    parts = {"hmm": compare_hmm, "lds": compare_lds, "grid": compare_grid, "commands": time_commands}
    for name in sys.argv[1:] or parts:
        parts[name]()
