import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.models.network.generators import synthetic_network
from beliefmesh.scheduler import partition_stream
from beliefmesh.scheduler.partition import PARTITIONERS, balance_of, choose, partition


def shuffled(edges):
    return np.random.default_rng(0).permutation(edges.max() + 1).astype(np.int32)[edges]


def work_of(edges):
    degrees = np.bincount(edges.ravel())
    anchors = np.where(degrees[edges[:, 0]] <= degrees[edges[:, 1]], *edges.T)
    return 1.0 + np.bincount(anchors, minlength=len(degrees))


def cut_and_balance(edges, parts, partitioner):
    owners = partition(work_of(edges), np.array_split(edges, 3), parts, partitioner)
    loads = np.bincount(owners, work_of(edges), minlength=parts)
    return np.mean(owners[edges[:, 0]] != owners[edges[:, 1]]), balance_of(loads)


@pytest.mark.parametrize("partitioner", ["metis", "streaming"])
@pytest.mark.parametrize("kind", ["grid", "planted", "power-law"])
def test_hidden_structure_is_found(kind, partitioner):
    options = {} if kind == "grid" else {"classes": 4, "homophily": 0.92}
    cut, balance = cut_and_balance(
        shuffled(synthetic_network(kind, 10_000, **options).edges()), 4, partitioner
    )
    assert cut < (0.1 if kind == "grid" or partitioner == "metis" else 0.4)  # contiguous ranges cut 0.75
    assert balance < 1.05


def test_streaming_works_a_window_at_a_time(monkeypatch):
    monkeypatch.setattr(partition_stream, "_WINDOW_ENTRIES", 9000)
    edges = synthetic_network("planted", 4000, homophily=0.95).edges()
    cut, balance = cut_and_balance(edges, 2, "streaming")
    assert cut < 0.15 and balance < 1.05


@pytest.mark.parametrize("partitioner", PARTITIONERS)
def test_a_star_is_balanced_by_work(partitioner):
    star = np.c_[np.zeros(3000, np.int32), np.arange(1, 3001, dtype=np.int32)]
    assert cut_and_balance(star, 5, partitioner)[1] < 1.05


@pytest.mark.parametrize("partitioner", PARTITIONERS)
@pytest.mark.parametrize("count", [0, 1, 3, 100])
def test_graphs_without_edges_are_cut_quietly(partitioner, count, capfd):
    owners = partition(np.ones(count), [], 4, partitioner)
    assert len(owners) == count and set(owners.tolist()) <= {0, 1, 2, 3}
    assert np.bincount(owners, minlength=4).max() <= count // 4 + 1
    assert capfd.readouterr() == ("", "")


def test_auto_spends_time_only_on_a_scrambled_mesh():
    grid = synthetic_network("grid", 60_000).edges()
    others = [synthetic_network(kind, 25_000).edges() for kind in ("regular", "planted", "power-law")]
    choices = [choose(work_of(edges), [edges], 4) for edges in (shuffled(grid), grid, *others)]
    assert choices == ["metis", *["contiguous"] * 4]


@pytest.mark.parametrize("partitioner", ["metis", "streaming"])
def test_the_partition_does_not_change_the_answer(partitioner):
    random, graph = np.random.default_rng(1), bm.FactorGraph()
    graph.add_variables(60, states=2)
    scopes = np.array([random.choice(60, 3, replace=False) for _ in range(50)])
    graph.add_factors(np.vstack([scopes, scopes[:5]]), random.uniform(0.5, 1, (55, 2, 2, 2)))
    cut = bm.infer(graph, method=bm.LoopyBP(shards=3, partitioner=partitioner))
    np.testing.assert_allclose(cut.marginals(), bm.infer(graph, method="bp").marginals(), atol=1e-12)
