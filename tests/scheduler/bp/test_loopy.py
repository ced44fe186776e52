import pickle
import re

import numpy as np
import pytest
from bp_models import grid, grid_edges, plain_flooding
from enumeration import random_graph

import beliefmesh as bm

SCHEDULES = ["sync", "sequential", "residual", "async"]
unconverged = pytest.mark.filterwarnings("ignore::beliefmesh.base.errors.ConvergenceWarning")


@unconverged
@pytest.mark.parametrize("task", ["marginals", "map"])
@pytest.mark.parametrize("scale", [1, 1000])
def test_sync_equals_a_plain_implementation_at_every_iteration(task, scale):
    for seed in range(6):
        graph = random_graph(seed, most_arity=4, most_states=5, scale=scale)
        result = bm.infer(graph, task=task, method=bm.LoopyBP("sync", tol=0, max_iter=seed + 1))
        assert result.iterations == len(result.residuals) == seed + 1
        expected = plain_flooding(graph, seed + 1, maximum=task == "map")
        np.testing.assert_allclose(result.probabilities, expected, atol=1e-9)


def tiled(small, copies, shared):
    """Many disconnected copies of a graph: enough of them for the SIMD kernels and several threads."""
    frozen, graph = small.freeze(), bm.FactorGraph()
    graph.add_variables(copies * frozen.num_variables, np.tile(frozen.variables.cardinalities, copies))
    shifts = frozen.num_variables * np.arange(copies)[:, None]
    for group in frozen.groups:
        for scope, table in zip(group.scopes, group.values, strict=True):
            graph.add_factors(scope + shifts, table if shared else np.array([table] * copies), log=True)
    return graph


def ising(side):
    graph, rng, edges = bm.FactorGraph(), np.random.default_rng(0), grid_edges(side)
    graph.add_factors(graph.add_variables(side * side)[:, None], rng.normal(size=(side * side, 2)), log=True)
    graph.add_factors(edges, rng.normal(size=(len(edges), 1, 1)) * [[1, -1], [-1, 1]], log=True)
    return graph


@unconverged
@pytest.mark.parametrize(
    ("task", "dtype", "shared"),
    [("marginals", "float64", True), ("marginals", "float32", False), ("map", "float64", False)],
)
def test_simd_kernels_equal_a_plain_implementation(task, dtype, shared):
    models = [ising(3), grid(3), grid(2, states=5), random_graph(1, zeros=0.2), random_graph(2, scale=500)]
    for small in models:
        method, copies = bm.LoopyBP("sync", tol=0, max_iter=4, dtype=dtype), 4099
        result = bm.infer(tiled(small, copies, shared), task=task, method=method)
        assert result.dtype == ("float64" if small is models[-1] else dtype)
        expected = np.tile(plain_flooding(small, 4, maximum=task == "map"), copies)
        np.testing.assert_allclose(result.probabilities, expected, atol=1e-9 if dtype == "float64" else 1e-5)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_testfast_equals_libdai(data, schedule):
    text = (data / "formats/fg/testfast.out").read_text()
    row, *lines = text[re.search(r"^BP\s", text, re.MULTILINE).start() :].splitlines()[:17]
    expected = [[float(p) for p in re.findall(r"\d\.\d+e.\d+", line)] for line in lines]
    graph = bm.read(data / "formats/fg/testfast.fg")
    result = bm.infer(graph, method=bm.LoopyBP(schedule))
    np.testing.assert_allclose(result.marginals(), expected, rtol=6e-4)
    log_z = bm.infer(graph, task="log_z", method="exact").log_z
    assert result.log_z - log_z == pytest.approx(float(row.split()[5]), rel=1e-3)


@unconverged
def test_every_shared_model_runs_with_no_nan(data):
    paths = sorted([*data.glob("uai2014/MAR/*.uai.gz"), *data.glob("bnlearn/*.bif.gz")])
    assert len(paths) == 81
    for path in paths:
        evidence = bm.read_evidence(path.with_suffix(".evid")) if ".uai" in path.name else None
        result = bm.infer(bm.read(path), evidence, method=bm.LoopyBP(max_iter=200))
        sums = np.add.reduceat(result.probabilities, result.variables.offsets[:-1])
        np.testing.assert_allclose(sums, 1, err_msg=path.name)
        assert np.isfinite(result.log_z) and not np.isnan(result.residual), path.name


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("zeros", [0, 0.15])
def test_at_a_fixed_point_factor_beliefs_sum_to_the_variable_beliefs(schedule, zeros):
    for seed in range(8):
        graph = random_graph(seed, scale=0.5, zeros=zeros)
        result = bm.infer(graph, {1: 0}, method=bm.LoopyBP(schedule, tol=1e-11))
        assert result.converged and not result.exact and result.residuals[-1] == result.residual <= 1e-11
        for group in graph.freeze().groups:
            for factor, scope in zip(group.ids, group.scopes, strict=True):
                for slot, variable in enumerate(scope):
                    summed = np.einsum(result.factor_belief(factor), range(len(scope)), [slot])
                    np.testing.assert_allclose(summed, result.marginal(variable), atol=1e-9)


@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_all_schedules_agree_on_a_large_graph(schedule):
    graph = grid(150)
    expected = bm.infer(graph, method="bp")
    result = bm.infer(graph, method=bm.LoopyBP(schedule))
    np.testing.assert_allclose(result.marginals(), expected.marginals(), atol=1e-7)
    assert result.log_z == pytest.approx(expected.log_z, rel=1e-12)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_run_that_does_not_converge_says_so(schedule):
    with pytest.warns(bm.ConvergenceWarning, match="NOT converged after 5 iterations"):
        result = bm.infer(grid(8, coupling=4), method=bm.LoopyBP(schedule, max_iter=5))
    assert not result.converged and result.residual > 1e-3


def test_neither_damping_nor_saturation_fakes_convergence():
    with pytest.warns(bm.ConvergenceWarning):
        bm.infer(grid(4), method=bm.LoopyBP(damping=1 - 1e-10, max_iter=20))
    graph = bm.FactorGraph()  # beliefs reach 1 within a few iterations, and the messages grow for ever
    graph.add_factor(graph.add_variables(4)[:1], [1, 2])
    graph.add_factors([[a, b] for a in range(4) for b in range(a)], np.eye(2))
    with pytest.warns(bm.ConvergenceWarning):
        result = bm.infer(graph, method=bm.LoopyBP(max_iter=3000))
    assert result.marginal(3).tolist() == [0, 1]


@unconverged
def test_a_time_limit_ends_the_run():
    assert bm.infer(grid(8), method=bm.LoopyBP(tol=0, max_iter=10**9), time_limit=0.05).iterations < 10**9


def test_a_warm_start_saves_iterations_and_forgets_the_old_evidence():
    graph = grid(10)
    graph.add_factor([0, 11], np.eye(2))
    first, cold = bm.infer(graph, {0: 0}, method="bp"), bm.infer(graph, {0: 0, 99: [1, 1.01]}, method="bp")
    assert bm.infer(graph, {0: 0, 99: [1, 1.01]}, method="bp", init=first).iterations < cold.iterations - 4
    warm = bm.infer(graph, {0: 1}, method="bp", init=pickle.loads(pickle.dumps(first)))
    np.testing.assert_allclose(warm.marginals(), bm.infer(graph, {0: 1}, method="bp").marginals(), atol=1e-7)
    with pytest.raises(bm.InputError, match="same variables and scopes"):
        bm.infer(grid(9), method="bp", init=first)


@pytest.mark.parametrize("schedule", [None, *SCHEDULES])
@pytest.mark.parametrize("states", [2, 3])
def test_impossible_evidence_is_an_error(schedule, states):
    graph = grid(4, states)
    graph.add_factors([[0, 5], [5, 10], [10, 15]], np.eye(states))
    with pytest.raises(bm.ImpossibleEvidenceError, match="0=0, 15=1"):
        bm.infer(graph, {0: 0, 15: 1}, method=bm.LoopyBP(schedule, shards=2))


def test_a_query_within_one_factor_is_answered_and_a_wider_one_refused():
    graph = grid(3, states=3)
    result = bm.infer(graph, query=[1, 0], method="bp")
    np.testing.assert_allclose(result.joint, result.factor_belief(9).T)
    with pytest.raises(bm.InputError, match="no factor joins them"):
        bm.infer(graph, query=[0, 8], method="bp")


def test_a_memory_limit_is_kept():
    with pytest.raises(bm.TooLargeError, match="the limit is 10 kB"):
        bm.infer(grid(30), method="bp", memory_limit="10kB")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "asnyc"}, "Did you mean 'async'"),
        ({"damping": 1}, "below 1"),
        ({"tol": -1}, "from 0"),
        ({"tol": float("nan")}, "from 0"),
        ({"max_iter": 0}, "from 1"),
        ({"dtype": "int8"}, "float32"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bm.LoopyBP(**options)


def test_settled_messages_with_an_impossible_assignment_have_not_converged():
    odd_ring = bm.FactorGraph()
    x = odd_ring.add_variables(3)
    odd_ring.add_factors(np.column_stack([x, np.roll(x, 1)]), [[0, 1], [1, 0]])
    with pytest.warns(bm.ConvergenceWarning, match="probability zero"):
        result = bm.infer(odd_ring, task="map", method="bp")
    assert result.log_score == -np.inf and not result.converged
