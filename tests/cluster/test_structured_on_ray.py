import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import structured_models as kinds
from enumeration import log_joint
from scipy.special import logsumexp

import beliefmesh as bm


@pytest.fixture(scope="module")
def matching():
    """From a script, so that workers cannot import its factor and must be sent it."""
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/own_factor.py"))["matching"]


def test_every_kind_gives_the_in_process_answer(cluster):
    rng, graph = np.random.default_rng(0), bm.FactorGraph()
    bits, labels = graph.add_variables(40), graph.add_variables(20, 5)
    for kind, variables in (
        *((kind, bits) for kind in (kinds.parity, kinds.logical_or, kinds.logical_and, kinds.noisy_or)),
        *((kind, labels) for kind in (kinds.potts, partial(kinds.linear, states=5))),
        (partial(kinds.sparse, shape=(5, 5), entries=20), labels),
    ):
        formula, tables = kind(rng, 3)
        graph.add_factors([rng.permutation(variables)[: tables[0].ndim] for _ in tables], formula)
    evidence = rng.random((60, 5))
    here, there = (bm.infer(graph, evidence, method=bm.LoopyBP("sync"), cluster=c) for c in (None, cluster))
    assert len(there.trace.counters) == 2
    np.testing.assert_allclose(there.probabilities, here.probabilities, atol=1e-12)
    assert there.log_z == pytest.approx(here.log_z)


def test_a_users_factor_is_exact_on_a_tree(matching):
    graph, likelihoods = matching(np.array([[0.3, -1.0, 2.0]]))
    result = bm.infer(graph, likelihoods, method="bp")
    assert result.exact and result.log_z == pytest.approx(logsumexp(log_joint(graph, likelihoods)))
    assert bm.infer(graph, likelihoods, method="bp", task="map").assignment.tolist() == [0, 0, 1]


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize("options", [{"workers": 2}, {"placement": "per-node"}])
def test_a_users_factor_runs_on_workers(matching, options):
    graph, likelihoods = matching(np.array([[2.0, 1.0]]))
    method = bm.LoopyBP("sync")
    with bm.Cluster(**options) as cluster:
        there = bm.infer(graph, likelihoods, method=method, cluster=cluster)
    np.testing.assert_allclose(there.marginals(), bm.infer(graph, likelihoods).marginals(), atol=1e-7)
