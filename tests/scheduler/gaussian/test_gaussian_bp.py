import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import beliefmesh as bm
from beliefmesh.scheduler.bp import schedules

SCHEDULES = ["sync", "sequential", "residual", "async"]


def grid(side, leak=0.5):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    precision = sparse.kronsum(line, line) + leak * sparse.eye_array(side * side)
    return precision.tocsc(), np.random.default_rng(0).normal(size=side * side)


def tree_matrix(size, seed=0):
    rng = np.random.default_rng(seed)
    root = np.eye(size)
    for child in range(1, size):
        root[child, rng.integers(child)] = rng.normal()
    return root.T @ root, rng.normal(size=size)


def factor_graph(sizes, scopes, seed=0):
    """A graph of random factors, and its dense precision and potential."""
    rng, graph = np.random.default_rng(seed), bm.GaussianGraph()
    offsets = np.r_[0, np.cumsum(sizes)]
    precision, potential = np.zeros((offsets[-1],) * 2), np.zeros(offsets[-1])
    for index, size in enumerate(sizes):
        graph.add_variable(f"x{index}", size)
    for scope in scopes:
        rows = sizes[scope[0]] + len(scope) % 2
        design = np.zeros((rows, offsets[-1]))
        blocks = [design[:, offsets[v] : offsets[v + 1]] for v in scope]
        for block in blocks:
            block[:] = rng.normal(size=block.shape)
        root, value = rng.normal(size=(rows, rows)), rng.normal(size=rows)
        noise = root @ root.T + np.eye(rows)
        graph.add_factor([f"x{v}" for v in scope], blocks, value, noise)
        precision += design.T @ np.linalg.solve(noise, design)
        potential += design.T @ np.linalg.solve(noise, value)
    return graph, precision, potential


def flat(table):
    return table[~np.isnan(table)]


@pytest.mark.parametrize("schedule", [None, *SCHEDULES])
def test_a_tree_gives_the_inverse(schedule):
    precision, potential = tree_matrix(30)
    method = schedule and bm.LoopyBP(schedule=schedule, tol=1e-13)
    result = bm.infer(bm.GaussianGraph(precision, potential), method=method)
    assert result.converged and result.exact == (schedule is None)
    assert_allclose(result.mean, np.linalg.solve(precision, potential), rtol=1e-8)
    assert_allclose(result.variance, np.linalg.inv(precision).diagonal(), rtol=1e-8)


@pytest.mark.parametrize("schedule", [None, *SCHEDULES])
@pytest.mark.parametrize("shards", [1, 3])
def test_a_grid_gives_the_direct_solution(schedule, shards):
    precision, potential = grid(40)
    method = bm.LoopyBP(schedule=schedule, tol=1e-11, shards=shards)
    result = bm.infer(bm.GaussianGraph(precision, potential), method=method)
    assert_allclose(result.mean, spsolve(precision, potential), atol=1e-9)
    assert result.converged and not result.exact and "variances are approximate" in result.status()


@pytest.mark.parametrize("spread", [0, 12])
@pytest.mark.parametrize("gain", [1e-30, 1e30])
def test_the_default_is_accurate_in_any_units(spread, gain):
    precision, potential = grid(30, leak=0)
    units = sparse.diags_array(10 ** np.random.default_rng(0).uniform(-spread, spread, 900))
    result = bm.infer(bm.GaussianGraph(units @ precision @ units, gain * units @ potential))
    assert_allclose(units @ result.mean / gain, spsolve(precision, potential), atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_of_vectors_with_few_priors(seed):
    sizes, scopes = [2, 3, 1, 2, 4, 1], [[0], [1, 0], [2], [3, 1, 2], [4, 3], [5, 3]]
    graph, precision, potential = factor_graph(sizes, scopes, seed)
    result, covariance = bm.infer(graph), np.linalg.inv(precision)
    assert result.exact and result.mean.shape == (6, 4)
    assert_allclose(flat(result.mean), covariance @ potential, rtol=1e-6)
    assert_allclose(flat(result.variance), covariance.diagonal(), rtol=1e-6)
    assert_allclose(result.marginal("x3")[1], covariance[6:8, 6:8], rtol=1e-6)
    assert_allclose(graph.to_matrix()[0].toarray(), precision, atol=1e-12)
    assert_allclose(graph.to_matrix()[1], potential, atol=1e-12)


def test_evidence_conditions_and_cuts_a_loop():
    graph, precision, potential = factor_graph([2, 2, 1], [[0], [1], [2], [0, 1], [1, 2], [2, 0]])
    assert_allclose(flat(bm.infer(graph).mean), np.linalg.solve(precision, potential), atol=1e-9)
    result, covariance = bm.infer(graph, {"x2": 3.0}), np.linalg.inv(precision[:4, :4])
    assert result.exact
    assert_allclose(flat(result.mean), [*covariance @ (potential[:4] - 3 * precision[:4, 4]), 3])
    assert_allclose(flat(result.variance), [*covariance.diagonal(), 0])


def test_evidence_on_a_matrix():
    precision, potential = grid(8)
    expected = spsolve(precision[2:, 2:], potential[2:] - precision[2:, :2] @ [5, -1])
    result = bm.infer(bm.GaussianGraph(precision, potential), {0: 5, 1: -1.0})
    assert_allclose(result.mean, [5, -1, *expected], atol=1e-9)


def test_factors_in_bulk_on_top_of_a_matrix():
    precision, potential = grid(50)
    rng, graph = np.random.default_rng(0), bm.GaussianGraph(precision, potential)
    pairs = np.column_stack([np.arange(2500), np.roll(np.arange(2500), 7)])
    weights, values, variances = rng.uniform(0.5, 1, (3, 2500))
    graph.add_factors(pairs, [1, -weights], values, variances)
    design = sparse.eye_array(2500) - sparse.coo_array((weights, tuple(pairs.T)))
    weighted = design.T @ sparse.diags_array(1 / variances)
    expected = spsolve((precision + weighted @ design).tocsc(), potential + weighted @ values)
    assert_allclose(bm.infer(graph).mean, expected, atol=1e-9)


@pytest.mark.parametrize("schedule", [None, "sync"])
def test_very_tight_factors_pass_a_vague_prior_on(schedule):
    graph = bm.GaussianGraph()
    chain = graph.add_variables(20)
    graph.add_factor([0], [1], 5, 1e4)
    graph.add_factor([19], [1], 26, 1e4)
    graph.add_factors(np.column_stack([chain[:-1], chain[1:]]), [-1, 1], 1, 1e-10)
    result = bm.infer(graph, method=bm.LoopyBP(schedule=schedule))
    assert_allclose(result.mean, 6 + chain, rtol=1e-6)
    assert_allclose(result.variance, 5e3, rtol=1e-6)


def test_a_cluster_gives_the_in_process_answer(cluster):
    graph, method = bm.GaussianGraph(*grid(40)), bm.LoopyBP(max_iter=30, tol=0)
    with pytest.warns(bm.ConvergenceWarning):
        local, remote = bm.infer(graph, method=method), bm.infer(graph, method=method, cluster=cluster)
    assert_allclose(remote.mean, local.mean, atol=1e-12)
    assert_allclose(remote.variance, local.variance, atol=1e-12)
    result = bm.infer(graph, method=bm.LoopyBP(schedule="async", tol=1e-11), cluster=cluster)
    assert_allclose(result.mean, spsolve(*grid(40)), atol=1e-9)


def test_an_actor_for_each_node(cluster):
    graph, precision, potential = factor_graph([2, 1], [[0], [1, 0]])
    with bm.Cluster(workers=2, placement="per-node") as actors:
        result = bm.infer(graph, cluster=actors)
    assert result.exact
    assert_allclose(flat(result.mean), np.linalg.solve(precision, potential))


def test_a_run_goes_on_from_a_result_or_a_checkpoint(tmp_path):
    graph = bm.GaussianGraph(*grid(12))
    with pytest.warns(bm.ConvergenceWarning, match="means NOT converged after 20"):
        bm.infer(graph, method=bm.LoopyBP(max_iter=20), checkpoint=tmp_path)
    result = bm.infer(graph, method="bp", checkpoint=tmp_path, resume=True)
    assert_allclose(result.mean, spsolve(*grid(12)), atol=1e-6)
    assert bm.infer(graph, method="bp", init=result).iterations == 1


def test_a_lost_worker_changes_nothing(cluster, monkeypatch):
    groups, flood = [], schedules._flood

    def flood_and_kill(shards):
        groups.append(shards)
        if len(groups) == 5:
            os.kill(shards.call("with_totals", lambda _: os.getpid())[1], signal.SIGKILL)
        return flood(shards)

    monkeypatch.setattr(schedules, "_flood", flood_and_kill)
    result = bm.infer(bm.GaussianGraph(*grid(12, leak=2)), cluster=cluster)
    assert result.solution.trace.restarts == 1
    assert_allclose(result.mean, spsolve(*grid(12, leak=2)), atol=1e-9)


def test_single_precision():
    result = bm.infer(bm.GaussianGraph(*grid(12)), method=bm.LoopyBP(dtype="float32"))
    assert_allclose(result.mean, spsolve(*grid(12)), atol=5e-3)


@pytest.mark.parametrize("method", [None, *(bm.LoopyBP(schedule=name) for name in SCHEDULES)])
@pytest.mark.parametrize("coupling", [0.6, -0.35])
def test_divergence_stops_the_run_and_is_reported(method, coupling):
    """The first matrix is positive definite, and its variances run away. In the second, the means do."""
    graph = bm.GaussianGraph(coupling + (1 - coupling) * np.eye(4), [1, 2, 3, 4])
    with pytest.warns(bm.ConvergenceWarning, match="diverged"):
        result = bm.infer(graph, method=method)
    assert result.diverged and not result.converged and np.isnan(result.mean).all()
    assert result.iterations <= (1000 if coupling < 0 else 50)


def test_with_no_potential_an_indefinite_matrix_is_still_noticed():
    with pytest.warns(bm.ConvergenceWarning, match="diverged"):
        bm.infer(bm.GaussianGraph(1.35 * np.eye(4) - 0.35))
    assert not bm.infer(bm.GaussianGraph(grid(5)[0])).mean.any()


def test_the_default_damps_where_the_plain_run_oscillates():
    precision = 0.35 + 0.65 * np.eye(4)
    result = bm.infer(bm.GaussianGraph(precision, [1, 2, 3, 4]))
    assert_allclose(result.mean, np.linalg.solve(precision, [1, 2, 3, 4]), atol=1e-9)


def pair(*factor):
    graph = bm.GaussianGraph()
    graph.add_variable("a", 2)
    graph.add_variable("b", 2)
    graph.add_factor(*factor)
    return graph


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: bm.GaussianGraph([[2, 1], [0, 2]]),
            r"not symmetric: entry \(0, 1\) is 1, but entry \(1, 0\)",
        ),
        (lambda: bm.GaussianGraph([[1, 0], [0, -1]]), r"not positive definite: entry \(1, 1\) is -1"),
        (lambda: bm.GaussianGraph([[1, 2], [2, 1]]), "not positive definite"),
        (lambda: bm.GaussianGraph(sparse.csr_array([[1, np.nan], [0, 1]])), r"entry \(0, 1\) is nan"),
        (lambda: bm.GaussianGraph(np.ones((2, 3))), "must be square"),
        (lambda: bm.GaussianGraph(np.eye(2), [1, 2, 3]), r"potential must have shape \(2,\)"),
        (
            lambda: bm.infer(bm.GaussianGraph([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]])),
            "not positive definite",
        ),
        (lambda: bm.infer(bm.GaussianGraph([[1, -1, 0], [-1, 2, -1], [0, -1, 1]])), "not positive definite"),
        (lambda: bm.infer(pair(["a", "b"], [1, -1], 0, 1)), "variable a has no finite variance"),
        (lambda: bm.infer(pair(["a", "b"], [1, -1], 0, 1), {"a": [1, 2, 3]}), "value of variable a"),
        (lambda: bm.infer(bm.GaussianGraph(np.eye(2)), method="jt"), "solved by belief propagation"),
        (lambda: bm.infer(bm.GaussianGraph(np.eye(2)), task="log_z"), "no log Z"),
        (lambda: pair(["a"], [1], 0, [[1, 2], [2, 1]]), "covariance is not positive definite"),
        (lambda: pair(["a", "c"], [1, 1], 0, 1), "no variable 'c'"),
        (lambda: pair(["a", "a"], [1, 1], 0, 1), "twice"),
        (lambda: pair(["a", "b"], [1], 0, 1), "as many matrices"),
        (lambda: pair(["a", "b"], [1, [1, 1]], 0, 1), "equally many rows"),
        (lambda: pair(["a"], [np.eye(3)], 0, 1), "variable of size 2"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(bm.InputError, match=message):
        build()
