import itertools

import numpy as np
import pytest
from enumeration import log_joint
from scipy import sparse

import beliefmesh as bm
from beliefmesh import models

BITS = np.array(list(itertools.product([0, 1], repeat=5)))
RNG = np.random.default_rng(0)
UPPER, BIASES = np.triu(RNG.normal(size=(5, 5)), 1), RNG.normal(size=5)


def test_grid_edges_follow_np_diff():
    image = RNG.random((3, 4, 2))
    first, second = image.ravel()[models.grid_edges(image.shape)].T
    np.testing.assert_array_equal(
        second - first, np.concatenate([np.diff(image, axis=a).ravel() for a in range(3)])
    )
    assert np.bincount(models.grid_edges((3, 4), periodic=True).ravel()).tolist() == [4] * 12
    assert len(models.grid_edges((1, 2), periodic=True)) == 1


def test_a_grid_scores_its_labellings():
    unary, labels = RNG.normal(size=(3, 4, 5)), RNG.integers(5, size=(3, 4))
    jumps = sum(np.minimum(abs(np.diff(labels, axis=axis)), 2).sum() for axis in (0, 1))
    graph = models.grid(unary, bm.factors.truncated_linear(0.3, 2), log=True)
    expected = np.take_along_axis(unary, labels[..., None], -1).sum() - 0.3 * jumps
    assert graph.freeze().log_score(labels.ravel()) == pytest.approx(expected)


@pytest.mark.parametrize("matrix", [UPPER, UPPER.T, UPPER + UPPER.T, sparse.coo_array(UPPER + UPPER.T)])
def test_spin_models_have_their_energies(matrix):
    for graph, x, temperature in (
        (models.boltzmann_machine(matrix, BIASES), BITS, 1),
        (models.ising(matrix, BIASES, temperature=2), 2 * BITS - 1, 2),
    ):
        expected = (np.einsum("ni,ij,nj->n", x, UPPER, x) + x @ BIASES) / temperature
        np.testing.assert_allclose(log_joint(graph).ravel(), expected, atol=1e-12)


def test_an_ising_ring_has_its_known_partition_function():
    graph = models.ising(0.7, edges=models.grid_edges([20], periodic=True))
    assert bm.infer(graph).log_z == pytest.approx(np.log((2 * np.cosh(0.7)) ** 20 + (2 * np.sinh(0.7)) ** 20))


def test_a_restricted_machine():
    weights, (visible, hidden) = RNG.normal(size=(3, 2)), np.hsplit(BITS, [3])
    graph = models.restricted_boltzmann_machine(weights, BIASES[:3], BIASES[3:])
    np.testing.assert_allclose(log_joint(graph).ravel(), (visible @ weights * hidden).sum(1) + BITS @ BIASES)


def test_naive_bayes_is_bayes_rule():
    features = {"fever": [[0.9, 0.1], [0.2, 0.8]], "cough": [[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]]}
    network = models.naive_bayes(
        [0.75, 0.25], features, states={"class": ["well", "ill"], "fever": ["no", "yes"]}
    )
    joint = np.array([0.75 * 0.1 * 0.2, 0.25 * 0.8 * 0.7])
    np.testing.assert_allclose(
        bm.infer(network, {"fever": "yes", "cough": 2}).marginal("class"), joint / joint.sum()
    )
    assert models.naive_bayes([0.5, 0.5], features.values()).parents("x1") == ["class"]


def test_a_noisy_or_network_is_a_distribution_with_the_right_effects():
    priors, links = np.array([0.1, 0.5, 0.3]), np.array([[0.9, 0, 0, 0.2], [0.4, 1, 0, 0.3], [0, 0, 0, 0.6]])
    result = bm.infer(models.noisy_or_network(priors, sparse.csr_array(links), 0.05))
    assert result.log_z == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(result.marginals()[3:, 0], 0.95 * (1 - priors[:, None] * links).prod(axis=0))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: models.ising([[0, 1], [2, 0]]), r"symmetric or triangular, but entry \[0, 1\] is 1"),
        (lambda: models.ising(np.eye(2)), "zero diagonal"),
        (lambda: models.ising(1.0), "must be a real matrix"),
        (lambda: models.ising([1, 2], edges=[[0, 1]]), "one number or 1 of them"),
        (lambda: models.boltzmann_machine(np.ones((2, 3))), "must be square"),
        (lambda: models.boltzmann_machine([[0, np.nan], [0, 0]]), r"entry \[0, 1\] is nan"),
        (lambda: models.grid_edges((3, 0)), "whole numbers from 1"),
        (lambda: models.grid_edges((10**6, 10**6)), "needs .* of memory"),
        (lambda: models.grid(np.ones((2, 2, 3)), np.eye(2)), r"shape \(3, 3\)"),
        (lambda: models.naive_bayes([0.5, 0.5], [[[0.5, 0.4], [0.5, 0.5]]]), "x0"),
        (lambda: models.naive_bayes([0.5, 0.5], [], states={"kind": ["a", "b"]}), "'kind'"),
        (lambda: models.noisy_or_network(0.1, [[0.5, 2]]), r"entry \[0, 1\] is 2"),
        (lambda: models.noisy_or_network(1.5, [[0.5]]), "cause 0 is 1.5"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(bm.InputError, match=cause):
        build()
