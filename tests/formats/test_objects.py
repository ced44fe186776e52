"""Models taken from pgmpy and pyAgrum must give those libraries' own answers."""

import itertools

import numpy as np
import pytest

import beliefmesh as bm

STATES = {"b": ["z", "y", "x"], "a": ["yes", "no"], "d": ["u", "w", "v"], "c": ["2", "0", "1"]}


@pytest.fixture
def gum():
    library = pytest.importorskip("pyagrum")
    library.initRandom(1)
    return library


@pytest.fixture
def pgmpy():
    pytest.importorskip("pgmpy.inference")
    return pytest.importorskip("pgmpy")


def assert_as_pyagrum(model, engine, evidence):
    copy = bm.from_pyagrum(model)
    result = bm.infer(copy, evidence)
    engine.setEvidence(evidence)
    engine.makeInference()
    for name in model.names():
        assert copy.variables.state_labels(copy.variables.id_of(name)) == model.variable(name).labels()
        np.testing.assert_allclose(result.marginal(name), engine.posterior(name).toarray(), atol=1e-12)


def test_pyagrum_network_with_parents_out_of_order_and_a_gap_in_its_ids(gum):
    network = gum.fastBN("gone;a{yes|no|maybe};b{z|y|x};d{1|5|9}->c[2,4];b->c;a->c->e[0.,1.5,3.]")
    network.erase("gone")
    assert_as_pyagrum(network, gum.LazyPropagation(network), {"e": "[1.5;3]", "d": "5"})
    assert set(bm.from_pyagrum(network).parents("c")) == {"a", "b", "d"}


def test_pyagrum_tables_that_are_formulas(gum):
    network = gum.fastBN("a;b")
    network.addOR(gum.LabelizedVariable("either", "", 2))
    network.addNoisyOR(gum.LabelizedVariable("noisy", "", 2), 0.1)
    for parent, weight in (("a", 0.7), ("b", 0.2)):
        network.addArc(parent, "either")
        network.addWeightedArc(parent, "noisy", weight)
    assert_as_pyagrum(network, gum.LazyPropagation(network), {"noisy": "1"})


def test_pyagrum_markov_field(gum):
    field = gum.fastMRF("c[3]--a{z|y|x}--b[3];d[3]--c;d--a")
    assert_as_pyagrum(field, gum.ShaferShenoyMRFInference(field), {"a": "x"})


def test_other_objects_are_refused(gum):
    for other in (gum.fastID("a->*d->$u"), "alarm.bif", None):
        for convert in (bm.from_pyagrum, bm.from_pgmpy):
            with pytest.raises(bm.InputError, match="takes a"):
                convert(other)


def pgmpy_factor(pgmpy, scope, seed, states=STATES):
    sizes = [len(states[name]) for name in scope]
    values = np.random.default_rng(seed).random(sizes)
    return pgmpy.factors.discrete.DiscreteFactor(list(scope), sizes, values, {v: states[v] for v in scope})


def pgmpy_network(pgmpy):
    network = pgmpy.models.DiscreteBayesianNetwork([("a", "c"), ("b", "c"), ("d", "c"), ("a", "d")])
    for seed, (child, *parents) in enumerate(["cdab", "da", "b", "a"]):
        factor = pgmpy_factor(pgmpy, [child, *parents], seed)
        table = (factor.values / factor.values.sum(axis=0)).reshape(len(STATES[child]), -1)
        given = (parents, factor.cardinality[1:]) if parents else (None, None)
        network.add_cpds(
            pgmpy.factors.discrete.TabularCPD(child, len(table), table, *given, factor.state_names)
        )
    return network


def assert_as_pgmpy(copy, model, pgmpy):
    result = bm.infer(copy, {"c": "0"})
    for name in "abd":
        theirs = pgmpy.inference.VariableElimination(model).query([name], {"c": "0"}, show_progress=False)
        assert list(copy.variables.state_labels(copy.variables.id_of(name))) == theirs.state_names[name]
        np.testing.assert_allclose(result.marginal(name), theirs.values / theirs.values.sum(), atol=1e-12)


def test_pgmpy_network_and_its_junction_tree(pgmpy):
    network = pgmpy_network(pgmpy)
    assert bm.from_pgmpy(network).parents("c") == ["d", "a", "b"]
    for model in (network, network.to_junction_tree()):
        assert_as_pgmpy(bm.from_pgmpy(model), network, pgmpy)


def test_pgmpy_markov_network_and_factor_graph(pgmpy):
    factors = [pgmpy_factor(pgmpy, scope, seed) for seed, scope in enumerate(["cbd", "da", "ab", "a"])]
    field = pgmpy.models.DiscreteMarkovNetwork([*itertools.combinations("bcd", 2), "ad", "ab"])
    graph = pgmpy.models.FactorGraph([(name, factor) for factor in factors for name in factor.variables])
    for model in (field, graph):
        model.add_factors(*factors)
        assert_as_pgmpy(bm.from_pgmpy(model), field, pgmpy)
        assert bm.infer(bm.from_pgmpy(model)).log_z == pytest.approx(np.log(field.get_partition_function()))


def test_pgmpy_factors_that_list_states_in_different_orders(pgmpy):
    first, second = pgmpy_factor(pgmpy, "b", 0), pgmpy_factor(pgmpy, "b", 1, {"b": ["y", "x", "z"]})
    field = pgmpy.models.DiscreteMarkovNetwork()
    field.add_node("b")
    field.add_factors(first, second)
    weights = np.array([first.get_value(b=state) * second.get_value(b=state) for state in STATES["b"]])
    np.testing.assert_allclose(bm.infer(bm.from_pgmpy(field)).marginal("b"), weights / weights.sum())
    field.add_factors(pgmpy_factor(pgmpy, "b", 2, {"b": ["p", "q", "r"]}))
    with pytest.raises(bm.InputError, match="Variable b has the states"):
        bm.from_pgmpy(field)


def test_pgmpy_numbers_as_names_and_rounded_rows(pgmpy):
    network, table = pgmpy.models.DiscreteBayesianNetwork([(1, 0)]), pgmpy.factors.discrete.TabularCPD
    network.add_cpds(table(1, 3, [[0.33], [0.33], [0.335]]))
    with pytest.raises(bm.InputError, match="Variable 0 has no probability table"):
        bm.from_pgmpy(network)
    network.add_cpds(table(0, 2, [[1, 0, 0], [0, 1, 1]], [1], [3]))
    np.testing.assert_allclose(bm.infer(bm.from_pgmpy(network), {0: 1}).marginal(1), [0, 66 / 133, 67 / 133])
    network.remove_edge(1, 0)
    with pytest.raises(bm.InputError, match="its arcs come from"):
        bm.from_pgmpy(network)
    with pytest.raises(bm.InputError, match="not a DynamicBayesianNetwork"):
        bm.from_pgmpy(pgmpy.models.DynamicBayesianNetwork())
