from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from enumeration import log_joint

import beliefmesh as bm

COIN = [[0.9, 0.1], [0.2, 0.8]]


def network_of(*names):
    network = bm.BayesianNetwork()
    for name in names:
        network.add_variable(name, ["no", "yes"])
    return network


def test_the_product_of_tables_is_the_joint():
    rng = np.random.default_rng(0)
    network = network_of("c", "a")
    network.add_variable("b", 3)
    a, b, c = rng.dirichlet([1, 1]), rng.dirichlet([1] * 3, 2), rng.dirichlet([1, 1], (3, 2))
    network.add_cpt("c", ["b", "a"], c)
    network.add_cpt("a", [], a)
    network.add_cpt("b", ["a"], b)
    expected = np.einsum("a,ab,bac->cab", a, b, c)
    for model in (network, network.to_factor_graph(), bm.BayesianNetwork.from_factors(network)):
        np.testing.assert_allclose(np.exp(log_joint(model)), expected)
    assert network.freeze().is_bayesian
    assert network.freeze().flat.scopes.tolist() == [2, 1, 0, 1, 1, 2]
    assert (network.parents("c"), network.children("a")) == (["b", "a"], ["c", "b"])


def test_a_cycle_is_named_and_leaves_the_network_as_it_was():
    network = network_of("a", "b", "c")
    network.add_cpt("b", ["a"], COIN)
    network.add_cpt("c", ["b"], COIN)
    with pytest.raises(bm.InputError, match="a -> b -> c -> a"):
        network.add_cpt("a", ["c"], COIN)
    with pytest.raises(bm.InputError, match="a -> a"):
        network.add_cpt("a", ["a"], COIN)
    with pytest.raises(bm.InputError, match="a has no probability table"):
        network.freeze()
    network.add_cpt("a", [], [0.5, 0.5])
    assert network.freeze().num_factors == 3


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0.9, 0.1], [0.2, 0.79]], r"P\(b \| a=yes\) sums to 0.99"),
        ([[1.1, -0.1], [0.2, 0.8]], r"P\(b \| a=no\) has a negative"),
        ([[0.9, 0.1], [np.nan, 0.8]], "NaN"),
        ([0.5, 0.5], r"shape \(2, 2\)"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(bm.InputError, match=message):
        network_of("a", "b").add_cpt("b", ["a"], table)


def test_rounded_rows_are_rescaled():
    network = bm.BayesianNetwork()
    network.add_cpt(network.add_variable("die", 3), [], [0.333] * 3)
    np.testing.assert_allclose(network.cpt("die"), 1 / 3, rtol=1e-15)


@pytest.mark.parametrize("seed", range(5))
def test_structure_queries_equal_networkx(seed):
    rng = np.random.default_rng(seed)
    names = list("abcdefgh")
    network, dag = network_of(*names), nx.empty_graph(names, nx.DiGraph)
    for index in rng.permutation(len(names)):
        parents = [name for name in names[:index] if rng.random() < 0.3]
        network.add_cpt(names[index], parents, np.full([2] * (len(parents) + 1), 0.5))
        dag.add_edges_from((parent, names[index]) for parent in parents)
    assert network.moral_graph() == {name: set(others) for name, others in nx.moral_graph(dag).adj.items()}
    for first, second in combinations(names, 2):
        for _ in range(5):
            given = {name for name in names if name not in (first, second) and rng.random() < 0.3}
            assert network.d_separated(first, second, given) == nx.is_d_separator(dag, first, second, given)


def test_a_long_chain_built_in_any_order_needs_no_recursion():
    names = [f"x{index}" for index in range(5000)]
    network = network_of(*names)
    for index in np.random.default_rng(0).permutation(4999):
        network.add_cpt(names[index + 1], [names[index]], COIN)
    assert not network.d_separated("x0", "x4999")
    assert network.d_separated("x0", "x4999", given=["x2500"])
    with pytest.raises(bm.InputError, match=r"x11 -> \.\.\. -> x0"):
        network.add_cpt("x0", ["x4999"], COIN)
