import numpy as np
import pytest
from enumeration import log_joint, random_graph

import beliefmesh as bm


def test_tables_logs_and_energies_describe_the_same_factor():
    energies = np.array([[0.0, 2.0], [1.0, np.inf]])
    joints = []
    for table, options in [
        (np.exp(-energies / 4), {}),
        (-energies / 4, {"log": True}),
        (energies, {"temperature": 4}),
    ]:
        graph = bm.FactorGraph()
        graph.add_factor(graph.add_variables(2), table, **options)
        joints.append(log_joint(graph))
    np.testing.assert_allclose(joints, [-energies / 4] * 3)


@pytest.mark.parametrize("seed", range(5))
def test_score_is_the_product_of_the_factors(seed):
    graph = random_graph(seed, zeros=0.1)
    assignment = np.random.default_rng(seed).integers(graph.variables.cardinalities)
    assert graph.freeze().log_score(assignment) == pytest.approx(log_joint(graph)[tuple(assignment)])


def test_a_shared_table_is_stored_once():
    graph = bm.FactorGraph()
    x = graph.add_variables(5000, states=3)
    graph.add_factors(np.column_stack([x[:-1], x[1:]]), np.eye(3) + 1)
    assert [group.values.shape for group in graph.freeze().groups] == [(1, 3, 3)]


def test_later_changes_to_a_table_do_not_reach_the_graph():
    graph, table = bm.FactorGraph(), np.array([1.0, 2.0])
    graph.add_factor(graph.add_variables(1), table)
    table[0] = 7
    np.testing.assert_allclose(np.exp(log_joint(graph)), [1, 2])


@pytest.mark.parametrize(
    ("scope", "table", "message"),
    [
        (["rain"], [0.5, -0.1], r"entry \[1\] is negative"),
        (["rain"], [np.nan, 1], r"entry \[0\] is NaN"),
        (["rain"], [np.inf, 1], "infinite weight"),
        (["rain"], [1, 2, 3], r"shape \(2,\), not \(3,\)"),
        (["rian"], [1, 2], "Did you mean 'rain'"),
        (["rain", "rain"], np.ones((2, 2)), "names a variable twice"),
        (["rain"], ["a", "b"], "real numbers"),
    ],
)
def test_a_bad_factor_is_refused_and_leaves_the_graph_as_it_was(scope, table, message):
    graph = bm.FactorGraph()
    graph.add_variable("rain", ["no", "yes"])
    with pytest.raises(bm.InputError, match=message):
        graph.add_factor(scope, table)
    assert graph.num_factors == 0


def test_a_table_too_large_for_memory_is_refused_before_it_is_copied():
    graph = bm.FactorGraph()
    with pytest.raises(bm.TooLargeError, match="needs 8 TB"):
        graph.add_factor(graph.add_variables(3, states=10_000), np.broadcast_to(1.0, (10_000,) * 3))
