import numpy as np
import pytest
import ray
from bp_models import grid
from enumeration import random_forest, random_graph
from sabotage import Saboteur, kill

import beliefmesh as bm

pytestmark = pytest.mark.usefixtures("cluster")  # the handles opened here share its Ray


def living_actors():
    return sum(actor["State"] == "ALIVE" for actor in ray._private.state.actors().values())


@pytest.mark.filterwarnings("ignore::beliefmesh.base.errors.ConvergenceWarning")
@pytest.mark.parametrize("workers", [1, 2, 5])
def test_sync_gives_the_in_process_beliefs_after_as_many_iterations(workers):
    method = bm.LoopyBP("sync", tol=0, max_iter=9)
    with bm.Cluster(workers=workers) as cluster:
        for graph in (grid(100), random_graph(0, variables=30, factors=45, zeros=0.1)):
            result, expected = (bm.infer(graph, {3: 0}, method=method, cluster=c) for c in (cluster, None))
            assert len(result.trace.counters) == workers
            np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=1e-12)
    assert result.log_z == pytest.approx(expected.log_z)  # from messages that outlive the workers


@pytest.mark.parametrize("schedule", ["sequential", "residual", "async"])
@pytest.mark.parametrize("conditions", [None, bm.Conditions(jitter=0.005, repeats=0.3)])
def test_other_schedules_reach_the_same_fixed_point(cluster, schedule, conditions):
    graph = grid(12, states=3)
    result = bm.infer(graph, method=bm.LoopyBP(schedule, conditions=conditions), cluster=cluster)
    np.testing.assert_allclose(result.marginals(), bm.infer(graph, method="bp").marginals(), atol=1e-7)


def test_a_warm_start_crosses_between_process_and_cluster(cluster):
    graph = grid(12)
    local = bm.infer(graph, method="bp")
    remote = bm.infer(graph, method="bp", init=local, cluster=cluster)
    assert remote.iterations == bm.infer(graph, method="bp", init=remote).iterations == 1


def test_a_forest_is_exact_on_a_cluster(cluster):
    graph = random_forest(0)
    result = bm.infer(graph, method="bp", cluster=cluster)
    assert result.exact
    np.testing.assert_allclose(result.probabilities, bm.infer(graph, method="exact").probabilities)


@pytest.mark.parametrize(("schedule", "nth_call", "delay"), [("sync", 9, 0.001), ("async", 4, 0.01)])
def test_a_killed_actor_is_replaced(cluster, schedule, nth_call, delay, tmp_path):
    graph, expected = grid(12), bm.infer(grid(12), method="bp")
    for victim, checkpoint in enumerate([None, tmp_path]):
        method = bm.LoopyBP(schedule, checkpoint_interval=0, conditions=bm.Conditions(latency=0.002))
        saboteur = Saboteur(cluster, nth_call + bool(checkpoint), kill(victim), delay)
        result = bm.infer(graph, method=method, cluster=saboteur, checkpoint=checkpoint)
        assert result.converged and result.trace.restarts == 1
        np.testing.assert_allclose(result.marginals(), expected.marginals(), atol=1e-7)
        assert schedule == "async" or result.iterations == expected.iterations


@pytest.fixture(scope="module")
def per_node(cluster):
    with bm.Cluster(placement="per-node") as handle:
        yield handle


def assert_per_node_equals_in_process(graph, evidence, cluster):
    for task in ("marginals", "map"):
        expected = bm.infer(graph, evidence, task=task, method=bm.LoopyBP("sync", tol=1e-6))
        for schedule, tolerance in (("sync", 1e-12), ("async", 1e-5)):
            result = bm.infer(
                graph, evidence, task=task, method=bm.LoopyBP(schedule, tol=1e-6), cluster=cluster
            )
            np.testing.assert_allclose(result.probabilities, expected.probabilities, atol=tolerance)
            assert result.assignment.tolist() == expected.assignment.tolist()


def test_per_node_has_an_actor_for_each_variable_and_factor(per_node):
    before = living_actors()
    assert_per_node_equals_in_process(grid(2), None, per_node)
    assert living_actors() - before == 4 + 8


def test_per_node_survives_a_killed_actor(per_node):
    result = bm.infer(grid(2), method="bp", cluster=Saboteur(per_node, 6, kill(9)))
    assert result.trace.restarts == 1
    np.testing.assert_allclose(result.marginals(), bm.infer(grid(2), method="bp").marginals(), atol=1e-12)


def test_per_node_solves_a_forest_exactly(per_node):
    result = bm.infer(grid(2), {0: 1}, method="bp", cluster=per_node)
    assert result.exact
    np.testing.assert_allclose(result.marginals(), bm.infer(grid(2), {0: 1}).marginals(), atol=1e-12)


def test_per_node_on_asia(per_node, data):
    assert_per_node_equals_in_process(bm.read(data / "bnlearn/asia.bif.gz"), {"dysp": "yes"}, per_node)


@pytest.mark.parametrize("side", [40, 100])
def test_more_actors_than_the_cluster_can_hold_are_refused(per_node, side):
    with pytest.raises(bm.ClusterError, match=rf"needs {4 * side * side - 2 * side:,} actors.*packed"):
        bm.infer(grid(side), method="bp", cluster=per_node)
