"""Several shards on threads of this process. tests/cluster runs the same on Ray."""

import numpy as np
import pytest
from bp_models import grid
from enumeration import random_graph

import beliefmesh as bm

ROUGH = bm.Conditions(latency=0.0002, jitter=0.002, repeats=0.3, slowdown=3)


@pytest.mark.filterwarnings("ignore::beliefmesh.base.errors.ConvergenceWarning")
@pytest.mark.parametrize("task", ["marginals", "map"])
@pytest.mark.parametrize("shards", [2, 5, 30])
def test_sync_does_not_depend_on_the_partition(task, shards):
    for seed in range(4):
        graph = random_graph(seed, variables=20, factors=30, zeros=0.1)
        options = {"schedule": "sync", "tol": 0, "max_iter": 7}
        whole = bm.infer(graph, {2: 0}, task=task, method=bm.LoopyBP(**options))
        method = bm.LoopyBP(**options, shards=shards, conditions=ROUGH if seed == 0 else None)
        result = bm.infer(graph, {2: 0}, task=task, method=method)
        np.testing.assert_allclose(result.probabilities, whole.probabilities, atol=1e-12)
        np.testing.assert_allclose(result.residuals, whole.residuals, rtol=1e-9)
        assert result.log_z == pytest.approx(whole.log_z) and result.log_score == whole.log_score


@pytest.mark.parametrize("schedule", ["sequential", "residual", "async"])
@pytest.mark.parametrize("seed", range(4))
def test_late_repeated_and_reordered_frames_do_not_change_the_fixed_point(schedule, seed):
    graph = grid(8, states=2 + seed % 2, seed=seed)
    graph.add_factor([0, 63], np.eye(2 + seed % 2))
    conditions = bm.Conditions(jitter=0.002, repeats=0.3, slowdown=3, seed=seed)
    result = bm.infer(graph, {0: 1}, method=bm.LoopyBP(schedule, shards=2 + seed, conditions=conditions))
    assert result.converged
    np.testing.assert_allclose(
        result.marginals(), bm.infer(graph, {0: 1}, method="bp").marginals(), atol=1e-7
    )


def test_async_does_not_end_while_a_frame_that_matters_is_in_flight():
    graph = bm.FactorGraph()  # all shards but one are idle while the news crosses, slowly
    x = graph.add_variables(60)
    graph.add_factors(np.column_stack([x[:-1], x[1:]]), [[0.999, 0.001], [0.001, 0.999]])
    method = bm.LoopyBP("async", damping=0, shards=6, conditions=bm.Conditions(latency=0.02, jitter=0.02))
    result = bm.infer(graph, {59: 1}, method=method)
    assert result.marginal(0)[1] == pytest.approx((1 + 0.998**59) / 2)
    assert result.converged and result.iterations <= 5  # the first confirming sweep found nothing left


def test_async_stops_at_its_budget():
    with pytest.warns(bm.ConvergenceWarning):
        result = bm.infer(grid(8), method=bm.LoopyBP("async", damping=0.99, max_iter=12, shards=3))
    assert result.iterations == len(result.residuals) == 12


def test_a_hub_costs_one_message_for_each_shard():
    graph = bm.FactorGraph()
    x = graph.add_variables(3001)
    graph.add_factors(np.column_stack([np.zeros(3000, int), x[1:]]), [[2, 1], [1, 2]])
    counters = bm.infer(graph, method=bm.LoopyBP("sync", shards=3)).trace.counters
    assert all(shard.bytes == 8 * shard.frames and shard.updates > 900 for shard in counters)
