"""Seeds, workers, limits and Ctrl-C."""

import tracemalloc

import numpy as np
import pytest
from sampling_models import ferromagnet, random_network

import beliefmesh as bm
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.scheduler.sampling import chains, sweeps

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.ConvergenceWarning")

METHODS = [
    bm.LikelihoodWeighting(tol=0.002),
    bm.ImportanceSampling(50_001, size=3),
    bm.Gibbs(tol=0.002, chains=20),
]


def answer(method, seed=7, **where):
    result = bm.infer(random_network(2, 12), {11: 0, 9: 1}, query=[0, 1], method=method, seed=seed, **where)
    return result.draws, result.log_z, result.probabilities.tolist(), result.joint_standard_error.tolist()


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_a_seed_gives_one_answer_on_any_workers(method, cluster):
    alone = answer(method, cluster=Threads(1))
    assert alone == answer(method, cluster=Threads(3)) == answer(method, cluster=cluster)
    assert alone != answer(method, seed=8)


def test_threads_that_share_a_colour_change_nothing(monkeypatch):
    monkeypatch.setattr(sweeps, "_WORTH_THREADS", 1e-12)
    monkeypatch.setattr(chains, "_WORTH_THREADS", 0)
    for model, evidence in ((ferromagnet(12, 0.5), {}), (random_network(0, 200), {150: 0, 151: 1})):
        one, three = (
            bm.infer(
                model, evidence, query=[1, 2], method=bm.Gibbs(160, chains=8), seed=0, cluster=Threads(n)
            )
            for n in (1, 3)
        )
        assert np.array_equal(one.probabilities, three.probabilities) and np.array_equal(
            one.joint, three.joint
        )


def test_a_hub_needs_more_colours_than_a_word_has_bits():
    graph, rng = bm.FactorGraph(), np.random.default_rng(0)
    graph.add_variables(70, 2)
    graph.add_factors(np.transpose(np.triu_indices(70, 1)), 0.05 * np.eye(2), log=True)
    graph.add_factors(np.arange(70)[:, None], rng.normal(size=(70, 2)), log=True)
    result = bm.infer(graph, method=bm.Gibbs(8000), seed=0)
    np.testing.assert_allclose(result.marginals(), bm.infer(graph, method="bp").marginals(), atol=0.02)


@pytest.mark.parametrize("kind", [bm.LikelihoodWeighting, bm.ImportanceSampling, bm.Gibbs])
@pytest.mark.parametrize("limit", [1e-9, 0.1])
def test_the_time_limit_ends_an_endless_run(kind, limit):
    result = bm.infer(random_network(0), {6: 0}, method=kind(samples=10**15), time_limit=limit, seed=0)
    np.testing.assert_allclose(result.marginals().sum(axis=1), 1)


@pytest.mark.parametrize("kind", [bm.LikelihoodWeighting, bm.Gibbs])
def test_ctrl_c_gives_the_answer_so_far(kind, monkeypatch):
    calls = iter(range(12))

    def interrupt(*_):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "update", interrupt)
    network = random_network(0)
    result = bm.infer(network, {6: 0}, query=[0], method=kind(tol=0), time_limit=600, seed=0)
    monkeypatch.undo()
    np.testing.assert_allclose(result.marginals(), bm.infer(network, {6: 0}).marginals(), atol=0.05)
    np.testing.assert_allclose(np.bincount(result.samples[:, 0], result.weights), result.joint)


@pytest.mark.parametrize(
    ("method", "side", "limit"),
    [(bm.Gibbs(160, burn_in=8), 60, 16e6), (bm.ImportanceSampling(64), 20, 8e6)],
    ids=repr,
)
def test_the_memory_limit_holds(method, side, limit):
    bm.infer(ferromagnet(12, 0.5), method=method)  # compiles
    graph = ferromagnet(side, 0.5).freeze()
    tracemalloc.start()
    try:
        bm.infer(graph, method=method, memory_limit=limit, cluster=Threads(2))
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
