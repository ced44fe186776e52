"""Networks in files: reading, the stored format, sharded runs and the two commands."""

import errno
import gzip
import io
import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pyarrow import fs

import beliefmesh as bm
from beliefmesh.base.threads import Threads
from beliefmesh.formats import network_build, network_edges, network_tables
from beliefmesh.formats.network_edges import Edges
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import FolderStore, MemoryStore
from beliefmesh.models.network.generators import sparse_ids, synthetic_network

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKET = [EXAMPLES / "market.edges.csv", "--labels", EXAMPLES / "market.labels.csv"]
NAMINGS = {
    "sparse": lambda nodes: sparse_ids(nodes) - 2**62,
    "unsigned": lambda nodes: sparse_ids(nodes).astype(np.uint64) * np.uint64(2),
    "text": lambda nodes: np.array([f"ñ{node}" if node > 700 else str(node) for node in nodes], object),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(network_build, "_CHUNK_ROWS", 1024)
    monkeypatch.setattr(network_edges, "_TASK_BYTES", 1)


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Writes a network as parts in the working folder, and returns its beliefs, worked out in memory."""
    monkeypatch.chdir(tmp_path)

    def write(naming="sparse", suffix=".parquet"):
        network, name = synthetic_network("power-law", 900, degree=8), NAMINGS[naming]
        edges, known = network.edges(), network.known(0.15)
        Path("edges").mkdir()
        Path("edges/_SUCCESS").write_text("done")
        Path("edges/empty.gz").write_bytes(gzip.compress(b""))
        for number, rows in enumerate(np.array_split(edges[edges.max(axis=1).argsort()], 3)):
            frame, path = (
                pd.DataFrame({"dst": name(rows[:, 0]), "src": name(rows[:, 1])}),
                f"edges/{number}{suffix}",
            )
            frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)
        pd.DataFrame({"id": name(known), "class": network.classes_of(known)}).to_csv("known.csv", index=False)
        result = bm.propagate(edges, dict(zip(known, network.classes_of(known), strict=True)))
        return pd.Series(result.probabilities[:, 1], map(str, name(np.arange(900))))

    return write


def assert_beliefs(found, expected, atol=1e-7):
    if not isinstance(found, pd.DataFrame):
        found = pd.DataFrame({"node": found.nodes, "p_1": found.probabilities[:, 1]})
    assert len(found) == len(expected) and found["node"].is_monotonic_increasing
    np.testing.assert_allclose(found["p_1"], expected[found["node"].astype(str)], atol=atol)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("on_disk", [False, True])
def test_the_sample_sort_builds_the_graph_that_networkx_does(small_blocks, tmp_path, weighted, on_disk):
    random = np.random.default_rng(0)
    ends, weights = sparse_ids(random.zipf(1.3, (2, 6000)) % 900), random.integers(0, 5, 6000).astype(float)
    expected = nx.Graph()
    expected.add_nodes_from(ends.ravel().tolist())
    for first, second, weight in zip(*ends.tolist(), weights, strict=True):
        if first != second:
            before = expected.get_edge_data(first, second, {"weight": 0})["weight"]
            expected.add_edge(first, second, weight=before + weight if weighted else 1)
    batches = [
        Edges(*ends[:, rows], weights[rows] if weighted else None) for rows in np.split(np.arange(6000), 4)
    ]
    store = FolderStore(Location.of(tmp_path)) if on_disk else MemoryStore()
    graph = network_build.build_graph([lambda: batches[:3], lambda: batches[3:]], store, Threads())

    whole = {
        name: np.concatenate([column[b] for b in graph.blocks]) for name, column in graph.columns.items()
    }
    nodes, loops = whole["ids"], np.count_nonzero(ends[0] == ends[1])
    rows = (
        nodes.repeat(whole["counts"]),
        nodes[whole["neighbours"]],
        whole.get("weights", np.ones(graph.edges)),
    )
    assert len(graph.blocks) > 3 and nodes.tolist() == sorted(expected)
    assert sorted((*sorted(row[:2]), row[2]) for row in zip(*rows, strict=True)) == sorted(
        (*sorted(row[:2]), row[2]) for row in expected.edges(data="weight")
    )
    assert whole["degrees"].tolist() == [expected.degree(node, "weight") for node in nodes.tolist()]
    assert (graph.summary.self_loops, graph.summary.repeats) == (loops, 6000 - loops - graph.edges)


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz"])
@pytest.mark.parametrize("naming", NAMINGS)
def test_parts_give_the_answer_of_the_array(job, small_blocks, naming, suffix):
    expected = job(naming, suffix)
    method = bm.LoopyBP(damping=0.1, shards=3)
    assert_beliefs(
        bm.propagate("edges", "known.csv", method=method, scratch=".", save_graph="graph"), expected
    )
    assert_beliefs(bm.propagate("graph", "known.csv"), expected)
    assert sorted(os.listdir()) == ["edges", "graph", "known.csv"]


def test_workers_read_and_write_their_own_parts(job, small_blocks, cluster):
    expected = job("text")
    Path("out").mkdir()
    Path("out/part-00099.parquet").write_text("from an earlier run")
    result = bm.propagate("edges", "known.csv", cluster=cluster, scratch=".", output="out")
    assert_beliefs(pd.read_parquet("out"), expected)
    assert result.partition.shards == 2 and len(os.listdir("out")) > 2
    with pytest.raises(bm.InputError, match="written to the output"):
        result.label("1")
    assert_beliefs(bm.propagate("edges", "known.csv", cluster=cluster), expected)


def test_a_task_that_kills_its_worker_is_run_again(small_blocks, tmp_path, cluster):
    marker, edges = tmp_path / "died", synthetic_network("grid", 900).edges().astype(np.int64)

    def source():
        yield Edges(*edges[:1000].T)
        if not marker.exists():
            marker.touch()
            os._exit(1)
        yield Edges(*edges[1000:].T)

    graph = network_build.build_graph([source], FolderStore(Location.of(tmp_path)), cluster)
    assert marker.exists() and (graph.nodes, graph.edges, graph.summary.repeats) == (900, len(edges), 0)


def test_other_file_systems_and_uris(job, small_blocks, tmp_path):
    expected, subtree = job("text"), fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    os.chdir(EXAMPLES)
    bm.propagate("edges", "known.csv", filesystem=subtree, scratch="work", save_graph="graph", output="out")
    bm.propagate("graph", "known.csv", filesystem=subtree, output="out.csv.gz")
    assert_beliefs(pd.read_parquet(tmp_path / "out"), expected)
    assert_beliefs(pd.read_csv(tmp_path / "out.csv.gz"), expected)
    assert_beliefs(bm.propagate((tmp_path / "edges").as_uri(), (tmp_path / "known.csv").as_uri()), expected)


def test_a_partition_is_paid_once_and_fits_other_numbers_of_shards(job, small_blocks):
    expected = job()
    bm.propagate("edges", "known.csv", method=bm.LoopyBP(shards=4, partitioner="metis"), save_graph="graph")
    for shards, partitioner in ((4, "metis"), (2, "metis"), (3, "contiguous")):
        result = bm.propagate("graph", "known.csv", method=bm.LoopyBP(damping=0.1, shards=shards))
        assert result.partition.partitioner == partitioner and result.partition.balance < 1.05
        assert_beliefs(result, expected)
    assert_beliefs(bm.propagate("graph", "known.csv", save_graph="graph"), expected)
    assert len(os.listdir("graph")) == 2


def test_a_checkpoint_resumes_on_other_shards_and_refuses_other_labels(job, cli):
    expected, common = job(), ["edges", "--labels", "known.csv", "--checkpoint", "state", "-o", "out.csv"]
    assert cli("propagate", *common, "--max-iter", 4, "--shards", 3, "--partitioner", "metis")[0] == 3
    assert cli("propagate", *common, "--max-iter", 4, "--shards", 2, "--resume")[0] == 3
    assert cli("propagate", *common, "--shards", 2, "--resume")[0] == 0
    assert_beliefs(pd.read_csv("out.csv"), expected)
    pd.read_csv("known.csv")[1:].to_csv("known.csv", index=False)
    status, _, errors = cli("propagate", *common, "--resume")
    assert status == 2 and "from another graph" in errors


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*/*neighbours.npy", lambda data: data[:-1] + b"\x55", "checksum is wrong"),
        ("*/*degrees.npy", lambda data: data[:-8], "cut short"),
        ("*/*ids.npy", lambda data: data.replace(b"<i8", b"|O8"), "damaged"),
        ("graph.json", lambda data: data.replace(b"900", b"901"), "damaged"),
        ("graph.json", lambda data: json.dumps({**json.loads(data), "version": 2}).encode(), "version 2"),
    ],
)
def test_a_damaged_graph_is_refused(job, pattern, damage, message):
    job()
    bm.propagate("edges", "known.csv", save_graph="graph")
    (file,) = Path("graph").glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(bm.FormatError, match=message):
        bm.propagate("graph", "known.csv")


def test_a_full_disk_leaves_earlier_output_whole(job, small_blocks, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def failing_later(function):
        calls = iter(range(100))

        def call(*arguments):
            if next(calls) >= 2:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments)

        return call

    job()
    bm.propagate("edges", "known.csv", output="out", save_graph="graph")
    before = contents()
    monkeypatch.setattr(network_tables, "write_table", failing_later(network_tables.write_table))
    with pytest.raises(OSError, match="No space"):
        bm.propagate("edges", "known.csv", homophily=0.6, output="out")
    monkeypatch.setattr(
        np.lib.format, "write_array_header_1_0", failing_later(np.lib.format.write_array_header_1_0)
    )
    with pytest.raises(bm.InputError, match=r"Cannot write .*No space"):
        bm.propagate("edges", "known.csv", save_graph="graph")
    assert contents() == before


def test_a_cluster_too_small_says_so(job, cluster, monkeypatch):
    job()
    monkeypatch.setattr(cluster, "worker_memory", lambda: 50_000)
    with pytest.raises(
        bm.ClusterError, match=r"needs \d+ kB of memory on each of 2 workers, and each has 50 kB"
    ):
        bm.propagate("edges", "known.csv", cluster=cluster)


def test_per_node_placement(cluster):
    edges, labels = [(0, 1), (1, 2)], {0: "a", 2: "b"}
    with bm.Cluster(workers=2, placement="per-node") as actors:
        result = bm.propagate([(*edge, 1 + edge[0]) for edge in edges], labels, cluster=actors)
    assert result.labels.tolist() == ["a", "b", "b"]


def test_an_unknown_extension_is_not_taken_for_a_folder(cli, tmp_path):
    status, _, errors = cli("generate", "grid", "--nodes", 9, "-o", tmp_path / "edges.xlsx")
    assert status == 2 and "must be .csv" in errors


def test_the_example(cli):
    status, output, errors = cli("propagate", *MARKET)
    table = pd.read_csv(io.StringIO(output))
    assert status == 0 and list(table) == ["node", "label", "p_fraud", "p_honest"]
    assert (table["node"].str.startswith("deal") == (table["label"] == "fraud")).all()
    assert "weighted edges" in errors and "converged" in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "known.csv"], "spoil the input"),
        (["-o", "edges/out.csv"], "spoil the input"),
        (["-o", "out.xlsx"], "must be .csv"),
        (["-o", "nowhere/out.csv"], "no folder"),
        (["--save-graph", "edges"], "is not a stored graph"),
        (["--save-graph", "edges/graph"], "spoil the input"),
        (["--checkpoint", "state", "--resume"], "no checkpoint to resume"),
        (["--partitioner", "metes"], "Did you mean 'metis'"),
        (["--priors", "known.csv"], "either --labels FILE or --priors"),
    ],
)
def test_bad_options_are_refused(job, cli, options, message):
    job()
    status, _, errors = cli("propagate", "edges", "--labels", "known.csv", *options)
    assert status == 2 and message in errors


@pytest.mark.parametrize(
    "output",
    [["graph"], ["graph", "--shards", 2, "--partitioner", "streaming"], ["e.csv"], ["parts", "--parts"]],
)
def test_generated_networks_can_be_labelled(cli, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    options = ["--nodes", 2000, "--homophily", 0.9, "--sparse-ids", "--labels", "known.csv", "--known", 0.1]
    assert cli("generate", "planted", *options, "-o", *output)[0] == 0
    result, nodes = bm.propagate(output[0], "known.csv"), np.arange(2000)
    network = synthetic_network("planted", 2000, homophily=0.9)
    assert result.counts.edges == len(network.edges()) and result.nodes.tolist() == sorted(sparse_ids(nodes))
    assert np.mean(result.labels == network.classes_of(sparse_ids(nodes).argsort())) > 0.95
    assert sorted(os.listdir()) == sorted([output[0], "known.csv"])
