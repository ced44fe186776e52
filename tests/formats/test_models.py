import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from enumeration import log_joint, random_graph

import beliefmesh as bm

SPRINKLER = Path(__file__).parents[2] / "examples" / "sprinkler.bif"
NETWORK_SUFFIXES = ["bif", "xmlbif", "net"]
UAI = "MARKOV\n2\n2 3\n2\n1 0\n2 1 0\n\n2\n1 2\n\n6\n1 2 3\n4 5 6\n"
FG = "2\n\n1\n7\n2\n2\n0 1\n1 2\n\n2\n7 40\n2 3\n2\n1 0.5\n4 3\n"
BIF = """network n { }
variable a { type discrete [ 2 ] { lo, hi }; }
variable b { type discrete [ 3 ] { x, y, z }; }
probability ( a ) { table 0.4, 0.6; }
probability ( b | a ) {
  (lo) 0.1, 0.2, 0.7;
  (hi) 0.5, 0.25, 0.25;
}
"""


def assert_same_network(ours, theirs):
    assert ours.variables.name_for_id == theirs.variables.name_for_id
    assert ours.variables.states_for_id == theirs.variables.states_for_id
    for variable in range(ours.num_variables):
        assert ours.parents(variable) == theirs.parents(variable)
        assert (ours.cpt(variable) == theirs.cpt(variable)).all()


def assert_equals_pyagrum(ours, theirs):
    assert set(ours.variables.id_for_name) == set(theirs.names())
    for name, variable in ours.variables.id_for_name.items():
        assert ours.variables.state_labels(variable) == tuple(theirs.variable(name).labels())
        table = theirs.cpt(name).reorganize([name, *reversed(ours.parents(name))]).toarray()
        np.testing.assert_allclose(ours.cpt(name), table / table.sum(-1, keepdims=True), atol=2e-6)


def test_uai_runs_last_fastest_and_fg_first_fastest(saved):
    np.testing.assert_allclose(np.exp(log_joint(bm.read(saved(UAI, "m.uai")))), [[1, 3, 5], [4, 8, 12]])
    graph = bm.read(saved(gzip.compress(FG.encode()), "m.FG.gz"))
    np.testing.assert_allclose(np.exp(log_joint(graph)), [[0, 0, 3], [1, 0, 0]])
    assert graph.variables.id_for_name == {"7": 0, "40": 1}


def test_bayes_files_keep_their_product(saved, data):
    rounded = bm.read(saved("BAYES 2 2 2 2 2 0 1 1 0 4 .5 .4999 .1 .9 2 .3 .7", "m.uai"))
    np.testing.assert_allclose(np.exp(log_joint(rounded)), [[0.15, 0.14997], [0.07, 0.63]], rtol=1e-14)
    clinic = bm.read(data / "formats" / "uai" / "ChestClinic.uai")
    assert (clinic.parents(5), clinic.cpt(3).tolist()) == ([4, 2], [0.01, 0.99])
    assert isinstance(bm.read(data / "formats" / "uai" / "pedigree1.uai"), bm.FactorGraph)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BIF.replace("\n", "\r\n"),
        BIF.replace("variable b", "/* { odd ; \n*/ // it's \"\nVARIABLE b"),
        BIF.replace("}; }", '}; property url = http://example.org/a ; property "a; {b" ; }'),
        BIF.replace(",", ""),
        BIF.replace(" ", "")
        .replace("network", "network ")
        .replace("variable", "variable ")
        .replace("type", "type "),
        BIF.replace("lo", '"lo"').replace("b | a", '"b" "a"'),
        BIF.replace("(hi)", "default"),
        BIF.replace("(lo) 0.1, 0.2, 0.7;", "").replace(
            "(hi) 0.5, 0.25, 0.25", "table 0.1 0.5 0.2 0.25 0.7 0.25"
        ),
        BIF[BIF.index("probability") :] + BIF[: BIF.index("probability")],
    ],
)
def test_bif_spellings(saved, text):
    assert_same_network(bm.read(saved(text, "other.bif")), bm.read(saved(BIF, "clean.bif")))


def test_bif_states_may_hold_spaces_and_brackets(saved):
    network = bm.read(saved(BIF.replace("lo", "(0_1]").replace("hi", "very high"), "m.bif"))
    assert network.variables.state_labels(0) == ("(0_1]", "very high")
    assert network.cpt("b")[1, 0] == 0.5


@pytest.mark.parametrize(
    "name",
    [
        *(f"bnlearn/{name}.bif.gz" for name in ("alarm", "hailfinder", "pigs")),
        *(f"formats/xmlbif/{name}.bifxml" for name in ("dog", "alarm", "insurance")),
        *(f"formats/net/{name}.net" for name in ("alarm", "test1", "test2")),
    ],
)
def test_networks_equal_pyagrum(data, saved, name):
    pyagrum = pytest.importorskip("pyagrum")
    path = data / name
    plain = saved(gzip.decompress(path.read_bytes()), "m.bif") if path.suffix == ".gz" else path
    assert_equals_pyagrum(bm.read(path), pyagrum.loadBN(str(plain)))


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_pyagrum_and_we_read_each_other(tmp_path, suffix):
    pyagrum = pytest.importorskip("pyagrum")
    network, path = bm.read(SPRINKLER), str(tmp_path / f"m.{suffix}")
    bm.write(network, path)
    theirs = pyagrum.loadBN(path)
    assert_equals_pyagrum(network, theirs)
    pyagrum.saveBN(theirs, path)
    assert_equals_pyagrum(bm.read(path), theirs)


@pytest.mark.parametrize("suffix", NETWORK_SUFFIXES)
def test_network_round_trips_are_exact(data, tmp_path, suffix):
    for name in ("child", "hailfinder"):
        network = bm.read(data / "bnlearn" / f"{name}.bif.gz")
        bm.write(network, tmp_path / f"m.{suffix}.gz")
        assert_same_network(bm.read(tmp_path / f"m.{suffix}.gz"), network)


@pytest.mark.parametrize("suffix", NETWORK_SUFFIXES)
def test_any_name_survives(tmp_path, suffix):
    names = [
        "a b",
        'q"\\',
        "x,y;{z}",
        "(1|2)",
        "// c",
        "5%",
        "<&>",
        "größe",
        "node",
        "data = (1)",
        "#1",
        "a\nb",
    ]
    network, rng = bm.BayesianNetwork("my net"), np.random.default_rng(0)
    for index, name in enumerate(names):
        network.add_variable(name, names)
        parents = names[:index][-2:]
        network.add_cpt(name, parents, rng.dirichlet(np.ones(len(names)), [len(names)] * len(parents)))
    bm.write(network, tmp_path / f"m.{suffix}")
    again = bm.read(tmp_path / f"m.{suffix}")
    assert_same_network(again, network)
    assert again.name == "my net"


@pytest.mark.parametrize("suffix", ["uai", "fg"])
@pytest.mark.parametrize("seed", range(8))
def test_factor_graph_round_trips(tmp_path, suffix, seed):
    graph = random_graph(seed, factors=6, zeros=0.3)
    graph.add_factors([[0], [0]], np.arange(graph.variables.cardinalities[0]) + 1.0)
    graph.add_factor([], 2.5)
    bm.write(graph, tmp_path / f"m.{suffix}")
    again = bm.read(tmp_path / f"m.{suffix}")
    np.testing.assert_allclose(log_joint(again), log_joint(graph), atol=1e-13)
    scopes = graph.freeze().flat.scopes
    assert (again.freeze().flat.scopes[: len(scopes)] == scopes).all()


def test_what_a_format_cannot_hold_is_refused_and_nothing_is_lost(saved):
    graph = bm.read(saved(UAI, "m.uai"))
    with pytest.raises(bm.InputError, match="only a Bayesian network"):
        bm.write(graph, old := saved(BIF, "m.bif"))
    assert old.read_text() == BIF
    graph.add_factor([0], [0, -1000], log=True)
    with pytest.raises(bm.InputError, match="Factor 2 has a log-potential of -1000"):
        bm.write(graph, old.with_suffix(".uai"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.uai", UAI.replace("MARKOV", "MARKOW"), "line 1: .*MARKOV or BAYES"),
        ("m.uai", UAI.replace("4 5", "4 five"), "line 13: 'five' is not a number"),
        ("m.uai", UAI.replace("4 5", "4 -5"), "line 13: .*negative"),
        ("m.uai", UAI.replace("4 5", "4 nan"), "line 13: .*NaN"),
        ("m.uai", UAI.replace("2 1 0", "2 2 0"), "line 6: Expected a variable"),
        ("m.uai", UAI.replace("\n6\n", "\n4\n"), "line 11: .*needs 6"),
        ("m.uai", UAI[:-3], "line 13: .*truncated"),
        ("m.uai", UAI + "7\n", "line 14: More numbers"),
        ("m.uai", "MARKOV 1 2 1\n2 0 0\n4 1 1 1 1", "line 2: .*twice"),
        ("m.uai", "MARKOV 2000000000 2 2", "truncated"),
        ("m.fg", FG.replace("7 40\n2", "7 40\n4"), "line 12: Variable 7 has 4 states here"),
        ("m.fg", FG.replace("4 3", "6 3"), "line 15: .*from 0 to 5"),
        ("m.fg", FG.replace("4 3", "1 3"), "line 15: .*twice"),
        ("m.bif", BIF.replace("(hi)", "(high)"), "line 7: .*Did you mean 'hi'"),
        ("m.bif", BIF.replace("(hi)", "(lo)"), "line 7: .*twice"),
        ("m.bif", BIF.replace("0.5, ", "0.4, "), r"line 7: P\(b \| a=hi\) sums to 0.9"),
        ("m.bif", BIF.replace("0.5, ", "nan, "), "line 7: .*NaN"),
        ("m.bif", BIF.replace(", 0.7;", ";").replace("(hi)", "(hi) 0.7,"), "line 6: .*needs 3 numbers"),
        ("m.bif", BIF.replace("(lo) 0.1, 0.2, 0.7;", ""), r"line 5: b has no row for \(lo\)"),
        ("m.bif", BIF.replace("| a", "| aa"), "line 5: No variable 'aa'"),
        ("m.bif", BIF.replace("[ 3 ]", "[ 4 ]"), "line 3: .*declares 4 states"),
        ("m.bif", BIF[:-10], "line 5: .*truncated"),
        ("m.bif", BIF.replace("( a ) { table", "( a | b ) { default"), "line 5: .*cycle"),
        ("m.net", 'net {}\ndecision d { states = ("a"); }', "line 2: .*'decision d'"),
        ("m.net", 'node a { states = ("x" "y"); }\npotential (a) {\ndata = (0 0); }', "line 2: .*sums to 0"),
        ("m.xml", "<BIF>\n<NETWORK>", "line 2: .*not well-formed"),
        ("m.xml", '<!DOCTYPE BIF [<!ENTITY a "aa">]><BIF>&a;</BIF>', "Entity"),
        ("m.xml", "<a>" * 100, "limit of 32"),
        ("m.txt", UAI, "extension"),
    ],
)
def test_faults_name_their_line(saved, name, text, message):
    with pytest.raises(bm.FormatError, match=message):
        bm.read(saved(text, name))


def test_sizes_are_refused_before_memory_is_taken(saved):
    names = [f"v{index}" for index in range(40)]
    wide = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    wide += f"probability (v0 | {', '.join(names[1:])}) {{ default 0.5, 0.5; }}"
    files = {
        "m.bif": wide,
        "m.fg": "1 3 0 1 2 9999 9999 9999 0",
        "m.uai": "MARKOV 100" + " 16000000" * 100 + " 0",
        "m.uai.gz": gzip.compress(b" " * 10**6) * 1000,
    }
    for name, content in files.items():
        with pytest.raises(bm.TooLargeError, match="limit"):
            bm.read(saved(content, name))


def test_models_and_results_need_no_heavy_library():
    code = (
        "import sys, beliefmesh.commands.infer, beliefmesh as bm; bm.read(sys.argv[1]);"
        "print({'pyarrow', 'scipy', 'rich', 'numba', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, SPRINKLER], text=True).strip() == "set()"
