import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, poisson

import beliefmesh as bm
from beliefmesh.base.budget import limit_threads

STICKY = [[0.9, 0.1], [0.2, 0.8]]
KINDS = ["categorical", "diag", "full"]


def random_hmm(states, kind, seed=0, size=3):
    rng = np.random.default_rng(seed)
    means, roots = 2 * rng.normal(size=(states, size)), rng.normal(size=(states, size, size))
    emission = {
        "categorical": rng.dirichlet(np.ones(5), states),
        "diag": bm.GaussianEmission(means, rng.uniform(0.5, 2, (states, size))),
        "full": bm.GaussianEmission(means, roots @ roots.mT + np.eye(size)),
    }[kind]
    return bm.HMM(rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states), emission)


def peer_of(model, kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    options = {"n_iter": 1, "init_params": ""}
    if kind == "categorical":
        peer = hmm.CategoricalHMM(model.num_states, n_features=5, **options)
        peer.emissionprob_ = model.emission.probabilities.copy()
    else:
        peer = hmm.GaussianHMM(model.num_states, kind, covars_prior=0, covars_weight=0, **options)
        peer.means_, peer.covars_ = model.emission.means.copy(), model.emission.covariances.copy()
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transition.copy()
    return peer


def enumerate_paths(model, logs):
    """Every path, and its log probability."""
    steps, states = logs.shape
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    with np.errstate(divide="ignore"):
        moves = np.log(model.transition)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        return paths, np.log(model.start)[paths[:, 0]] + moves + logs[np.arange(steps), paths].sum(axis=1)


def posteriors_of(paths, scores, states):
    return np.einsum("p,ptk->tk", np.exp(scores - logsumexp(scores)), np.eye(states)[paths])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("states", "lengths"), [(1, [9]), (3, [1, 200, 57]), (8, [20_001]), (19, [900, 2])])
def test_equals_hmmlearn(kind, states, lengths):
    model = random_hmm(states, kind)
    peer, values = peer_of(model, kind), model.sample(sum(lengths), seed=1)[1]
    column = values.reshape(len(values), -1)
    with limit_threads(2):
        assert_allclose(model.smooth(values, lengths), peer.predict_proba(column, lengths), atol=1e-9)
        assert_allclose(model.log_likelihood(values, lengths).sum(), peer.score(column, lengths), rtol=1e-11)
        assert_array_equal(model.viterbi(values, lengths), peer.predict(column, lengths))
        model.fit(values, lengths, max_iter=1, tol=0)
    peer.fit(column, lengths)
    assert_allclose(model.history_, peer.monitor_.history, rtol=1e-11)
    assert_allclose(model.start, peer.startprob_, atol=1e-9)
    assert_allclose(model.transition, peer.transmat_, atol=1e-9)
    if kind == "categorical":
        assert_allclose(model.emission.probabilities, peer.emissionprob_, atol=1e-9)
    else:
        assert_allclose(model.emission.means, peer.means_, atol=1e-9)
        assert_allclose(model.emission.covariances, peer._covars_, atol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_equals_enumeration_at_any_magnitude(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("beliefmesh.models.series.chain.threads_for", lambda _: 2)
    rng = np.random.default_rng(seed)
    weights = np.exp(-rng.choice([0, 1, 150, 400, 700, np.inf], (4, 3)))
    weights[[0, 1, 2, 3], [0, 1, 2, 0]] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    logs = -rng.choice([0, 1, 160, 700, 2000], (6, 3)) - rng.random((6, 3))
    model, steps = bm.HMM(weights[3], weights[:3], lambda rows: logs[rows]), np.arange(6)
    paths, scores = enumerate_paths(model, logs)
    assert_allclose(model.smooth(steps), posteriors_of(paths, scores, 3), rtol=1e-9, atol=1e-160)
    assert_allclose(model.log_likelihood(steps), logsumexp(scores), rtol=1e-12)
    assert_array_equal(model.viterbi(steps), paths[scores.argmax()])
    early = posteriors_of(*enumerate_paths(model, logs[:4]), 3)
    assert_allclose(model.filter(steps)[3], early[3], rtol=1e-9, atol=1e-230)
    moves = np.einsum("pti,ptj->pij", np.eye(3)[paths[:, :-1]], np.eye(3)[paths[:, 1:]])
    counts = np.tensordot(np.exp(scores - logsumexp(scores)), moves, 1)
    visited = counts.sum(axis=1) > 1e-140
    fitted = model.fit(steps, max_iter=1, tol=0).transition
    assert_allclose(fitted[visited], counts[visited] / counts[visited].sum(axis=1)[:, None], atol=1e-9)


@pytest.mark.parametrize("steps", [2000, 30_000])
@pytest.mark.parametrize("backward", [False, True])
def test_a_vanishing_state_comes_back_when_it_is_the_only_one(steps, backward):
    model = bm.HMM([0.5, 0.5], np.eye(2), [[1, 0], [0.01, 0.99]])
    symbols = np.r_[np.zeros(steps, dtype=int), 1][:: -1 if backward else 1]
    assert_array_equal(model.smooth(symbols), [[0, 1]] * (steps + 1))
    assert_array_equal(model.filter(symbols)[-1], [0, 1])
    assert model.viterbi(symbols).all()
    assert_allclose(model.log_likelihood(symbols), np.log(0.5 * 0.99) + steps * np.log(0.01), rtol=1e-11)


@pytest.mark.parametrize("outlier", [50, 1e5, 1e18, 1e100])
def test_an_outlier_picks_the_nearer_state_and_spoils_nothing_else(outlier):
    model = bm.HMM([0.5, 0.5], STICKY, bm.GaussianEmission([0, 1], [1, 1]))
    values = np.array([0.3, -2, outlier, 2, -3, -3, -outlier, 4, 0.1])
    assert_allclose(model.smooth(values), model.smooth(values.clip(-50, 50)), atol=1e-12)
    assert_array_equal(model.viterbi(values), model.viterbi(values.clip(-50, 50)))
    assert_allclose(model.log_likelihood(values), -(outlier**2), rtol=0.02)


@pytest.mark.parametrize("full", [False, True])
def test_an_outlier_in_an_uninformative_entry_is_ignored(full):
    emission = bm.GaussianEmission([[0, 0], [0, 1]], [np.eye(2)] * 2 if full else np.ones((2, 2)))
    model = bm.HMM([0.5, 0.5], STICKY, emission)
    assert_allclose(model.smooth([[1e12, 0.2], [0, 1]]), model.smooth([[np.nan, 0.2], [0, 1]]), atol=1e-12)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_missing_entries_are_integrated_out(kind):
    model = random_hmm(2, kind)
    values = model.sample(6, seed=0)[1]
    values[1], values[2, 0], values[4, 1:] = np.nan, np.nan, np.nan
    logs = np.zeros((6, 2))
    for step, state in itertools.product([0, 2, 3, 4, 5], range(2)):
        seen, spread = ~np.isnan(values[step]), model.emission.covariances[state]
        spread = (np.diag(spread) if kind == "diag" else spread)[np.ix_(seen, seen)]
        logs[step, state] = multivariate_normal(model.emission.means[state, seen], spread).logpdf(
            values[step, seen]
        )
    paths, scores = enumerate_paths(model, logs)
    assert_allclose(model.smooth(values), posteriors_of(paths, scores, 2), atol=1e-12)
    assert_allclose(model.log_likelihood(values), logsumexp(scores))


def test_every_way_to_write_a_missing_symbol():
    pandas = pytest.importorskip("pandas")
    model = random_hmm(3, "categorical")
    total = logsumexp([model.log_likelihood([0, symbol, 2]) for symbol in range(5)])
    masked, nullable = np.ma.array([0, 9, 2], mask=[0, 1, 0]), pandas.Series([0, None, 2], dtype="Int64")
    for symbols in ([0, None, 2], [0, np.nan, 2], masked, nullable):
        assert_allclose(model.log_likelihood(symbols), total)


@pytest.mark.parametrize("kind", KINDS)
def test_fitting_from_a_guess_with_gaps_reaches_the_true_likelihood(kind):
    truth = bm.HMM([0.5, 0.5], STICKY, random_hmm(2, kind, seed=3).emission)
    values = truth.sample(3000, seed=0)[1].astype(float)
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    name = {"diag": "diagonal", "full": "gaussian"}.get(kind, kind)
    model = bm.HMM.guess(values, 2, name).fit(values)
    assert model.converged_
    assert np.diff(model.history_).min() > -1e-8
    assert 0 < model.log_likelihood(values) - truth.log_likelihood(values) < 25


def test_fit_changes_only_what_it_is_asked_to_and_warns_if_cut_short():
    model, before = random_hmm(3, "diag"), random_hmm(3, "diag")
    with pytest.warns(bm.ConvergenceWarning, match="NOT converged after 2"):
        model.fit(random_hmm(3, "diag", seed=1).sample(200, seed=0)[1], learn=["transition"], max_iter=2)
    assert not model.converged_
    assert_array_equal(model.emission.means, before.emission.means)
    assert_array_equal(model.start, before.start)
    assert abs(model.transition - before.transition).max() > 0.01


def test_a_collapsed_state_is_reported():
    values = np.r_[np.random.default_rng(0).normal(size=200), 1e9]
    model = bm.HMM([0.5, 0.5], STICKY, bm.GaussianEmission([0, 1e9], [1, 1]))
    with pytest.warns(bm.ConvergenceWarning, match="State 1 has collapsed"):
        model.fit(values)
    assert_allclose(model.emission.covariances[0], values[:-1].var())


def test_a_users_own_emission_is_sampled_and_learnt_on_workers(cluster):
    class Poisson:
        def __init__(self, rates):
            self.rates = np.asarray(rates)

        def log_likelihoods(self, counts):
            return poisson.logpmf(counts[:, None], self.rates)

        def sample(self, states, rng):
            return rng.poisson(self.rates[states])

        def statistics(self, counts, posteriors):
            return counts @ posteriors, posteriors.sum(axis=0)

        def refitted(self, statistics):
            return Poisson(statistics[0] / statistics[1])

    counts = bm.HMM([0.5, 0.5], STICKY, Poisson([2, 9])).sample(4000, seed=0)[1].astype(float)
    counts[::7] = np.nan
    model = bm.HMM([0.5, 0.5], STICKY, Poisson([1, 5]))
    model.fit(np.split(counts, 4), max_iter=10, tol=0, cluster=cluster)
    assert_allclose(model.emission.rates, [2, 9], rtol=0.05)


@pytest.mark.parametrize("kind", ["categorical", "full"])
def test_a_cluster_gives_the_answers_of_each_sequence_alone(kind, cluster):
    model = random_hmm(4, kind)
    sequences = [model.sample(steps, seed=steps)[1] for steps in (30, 1, 0, 500, 77, 12, 0)]
    for method in (model.filter, model.smooth, model.viterbi, model.log_likelihood):
        for together, sequence in zip(method(sequences, cluster=cluster), sequences, strict=True):
            assert_array_equal(together, method(sequence))
    local = pickle.loads(pickle.dumps(model)).fit(sequences, max_iter=3, tol=0)
    assert_allclose(model.fit(sequences, max_iter=3, tol=0, cluster=cluster).transition, local.transition)


def test_equals_bp_on_its_own_factor_graph():
    model = random_hmm(3, "full")
    values, lengths = model.sample(40, seed=0)[1], [25, 15]
    graph, bp = model.to_factor_graph(values, lengths), bm.LoopyBP(tol=1e-12)
    result = bm.infer(graph, method=bp)
    assert_allclose(result.marginals(), model.smooth(values, lengths), atol=1e-9)
    assert_allclose(result.log_z, model.log_likelihood(values, lengths).sum())
    assert_array_equal(bm.infer(graph, task="map", method=bp).assignment, model.viterbi(values, lengths))


def test_samples_follow_the_model():
    model = bm.HMM([0, 1], STICKY, [[0.5, 0.5, 0], [0, 0.3, 0.7]])
    states, symbols = model.sample(50_000, seed=0)
    assert states[0] == 1
    assert_array_equal(symbols, model.sample(50_000, seed=0)[1])
    for state in range(2):
        assert_allclose(states[1:][states[:-1] == state].mean(), STICKY[state][1], atol=0.01)
        shares = np.bincount(symbols[states == state], minlength=3) / (states == state).sum()
        assert_allclose(shares, model.emission.probabilities[state], atol=0.015)


@pytest.mark.parametrize("method", ["filter", "smooth", "viterbi", "log_likelihood", "fit"])
@pytest.mark.parametrize("step", [1, 9000, 20_000, 39_999])
def test_an_impossible_sequence_names_its_step(method, step):
    model = bm.HMM([1, 0], np.eye(2), np.eye(2))
    with pytest.raises(bm.ImpossibleEvidenceError, match=f"step {step} .*probability zero"):
        getattr(model, method)((np.arange(40_000) >= step).astype(int))


def test_a_fault_on_a_worker_names_its_sequence(cluster):
    with pytest.raises(bm.ImpossibleEvidenceError, match="step 1 of sequence 3"):
        bm.HMM([1, 0], np.eye(2), np.eye(2)).smooth([[0, 0], [0], [0, 0], [0, 1, 0]], cluster=cluster)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bm.HMM([0.5, 0.6], STICKY, STICKY), "start distribution sums to 1.1"),
        (lambda: bm.HMM([1, 0], np.transpose(STICKY), STICKY), "row 0 sums to 1.1.*transposed"),
        (lambda: bm.HMM([1, 0], STICKY, [[1, 0], [1.5, -0.5]]), "negative probability"),
        (lambda: bm.HMM([1, 0], [[1, 0], [np.nan, 1]], STICKY), r"entry \[1, 0\] is nan"),
        (lambda: bm.HMM([1, 0], np.eye(3), STICKY), r"shape \(2, 2\)"),
        (lambda: bm.HMM([1, 0], STICKY, np.eye(3)), "emission has 3 rows"),
        (lambda: bm.HMM([1, 0], STICKY, STICKY).smooth([0, 1, 2]), "step 2 .*symbol 2 is out of range"),
        (lambda: bm.HMM([1, 0], STICKY, STICKY).smooth([[0, 1], [-1]]), "step 0 of sequence 1.*-1"),
        (lambda: bm.HMM([1, 0], STICKY, STICKY).smooth([0.5]), "symbol 0.5"),
        (lambda: bm.HMM([1, 0], STICKY, STICKY).smooth(["a"]), "no symbol 'a'"),
        (lambda: bm.HMM([1, 0], STICKY, STICKY).smooth([0, 1], [3]), "lengths sum to 3"),
        (lambda: bm.HMM([1, 0], STICKY, lambda x: x).smooth([0, 1]), "must give log-likelihoods of shape"),
        (lambda: bm.GaussianEmission([0, 1], [1, 0]), "state 1 is not positive definite"),
        (lambda: bm.GaussianEmission([[0, 1]], [[[1, 2], [2, 1]]]), "state 0 is not positive definite"),
        (lambda: bm.GaussianEmission([[0, 1]], [[[1, 0], [0.5, 1]]]), "not symmetric"),
        (lambda: random_hmm(2, "diag").smooth(np.ones((4, 2))), r"shape \(steps, 3\)"),
        (lambda: random_hmm(2, "diag").smooth([[0, 0, 0], [0, np.inf, 0]]), "step 1 .*infinite"),
        (lambda: random_hmm(2, "diag").smooth([[0, 1e200, 0]]), "standard deviations"),
        (lambda: random_hmm(2, "diag").fit(np.ones((4, 3)), learn=["emision"]), "Did you mean 'emission'"),
        (lambda: random_hmm(2, "diag").sample(10**14), "of memory"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(bm.InputError, match=message):
        build()
