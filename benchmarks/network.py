"""Network labelling: python benchmarks/network.py [accuracy | github | partition | large [MILLIONS]...]"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import SHARED_DATA, PeakMemory, Table, best_seconds, command_seconds

import beliefmesh as bm
from beliefmesh.cli import run
from beliefmesh.models.network.generators import sparse_ids, synthetic_network

GRAPHS = SHARED_DATA / "graphs"
DRAWS, FEW_DRAWS = 20, 5
SHARES = (0.01, 0.03, 0.1, 0.5)


def public_graph(name):
    """The edges and true classes, without the nodes that are in no edge."""
    edges, truth = (np.loadtxt(GRAPHS / f"{name}.{kind}.gz", dtype=int) for kind in ("edges", "labels"))
    nodes, edges = np.unique(edges, return_inverse=True)
    return edges, truth[nodes, 1]


def label_spreading(edges, labels, alpha=0.9, tol=1e-6):
    """Zhou et al.'s method in SciPy, run to convergence."""
    from scipy import sparse

    ends = np.vstack([edges, edges[:, ::-1]]).T
    scales = np.bincount(ends[0]) ** -0.5
    spread = sparse.csr_array((alpha * scales[ends[0]] * scales[ends[1]], tuple(ends)))
    scores = seeds = (labels[:, None] == np.arange(labels.max() + 1)) * (1 - alpha)
    while np.abs((fresh := spread @ scores + seeds) - scores).max() > tol:
        scores = fresh
    return fresh.argmax(axis=1)


def synthetic_graph(kind, **options):
    network = synthetic_network(kind, 4900, **options)
    nodes, edges = np.unique(network.edges(), return_inverse=True)
    return edges, network.classes_of(nodes).astype(int)


def digits_graph():
    """scikit-learn's 1,797 digits, each joined to its 7 nearest neighbours."""
    from sklearn.datasets import load_digits
    from sklearn.neighbors import kneighbors_graph

    images, truth = load_digits(return_X_y=True)
    return np.unique(np.sort(np.transpose(kneighbors_graph(images, 7).nonzero())), axis=0), truth


def compare(edges, truth, share, draws):
    """For each draw of known nodes: our accuracy on the rest, that of label spreading, and our iterations."""
    rows = []
    for seed in range(draws):
        hidden = np.random.default_rng(seed).permutation(len(truth)) >= int(len(truth) * share)
        labels = np.where(hidden, -1, truth)
        result = bm.propagate(edges, labels)
        guesses = (result.labels, label_spreading(edges, labels))
        rows.append([*((guess == truth)[hidden].mean() for guess in guesses), result.iterations])
    return np.transpose(rows)


def accuracy():
    graphs = {name: public_graph(name) for name in ("cora", "polblogs", "github")}
    columns = ["Graph", "propagate", "Label spreading", "Worst difference", "Iterations"]
    table = Table(f"Accuracy on the other nodes with 10% known, over {DRAWS} draws", columns)
    for name, graph in graphs.items():
        ours, theirs, iterations = compare(*graph, 0.1, DRAWS)
        table.row(name, ours.mean(), theirs.mean(), f"{min(ours - theirs):+.3f}", int(np.median(iterations)))

    graphs |= {
        "digits, 10 classes": digits_graph(),
        "planted, homophily 0.65": synthetic_graph("planted", homophily=0.65),
        "planted, homophily 0.15": synthetic_graph("planted", homophily=0.15),
        "planted, 20 classes": synthetic_graph("planted", classes=20, homophily=0.6),
        "power-law, 8 classes": synthetic_graph("power-law", classes=8, homophily=0.7),
        "grid": synthetic_graph("grid"),
    }
    title = f"Accuracy by share known, over {FEW_DRAWS} draws: propagate / label spreading"
    table = Table(title, ["Graph", *(f"{share:.0%}" for share in SHARES)])
    for name, graph in graphs.items():
        means = (compare(*graph, share, FEW_DRAWS).mean(axis=1) for share in SHARES)
        table.row(name, *(f"{ours:.3f} / {theirs:.3f}" for ours, theirs, _ in means))


def github():
    edges, truth = public_graph("github")
    labels = np.where(np.arange(len(truth)) % 10, -1, truth)
    table = Table("github, 10% known", ["Run", "Seconds"])
    with tempfile.TemporaryDirectory() as folder:
        known, output = Path(folder, "known.txt"), Path(folder, "beliefs.csv")
        np.savetxt(known, np.c_[np.arange(len(truth)), truth][::10], fmt="%d")
        seconds = command_seconds("propagate", GRAPHS / "github.edges.gz", "--labels", known, "-o", output)
    table.row("`beliefmesh propagate`, whole process", seconds)
    table.row("`bm.propagate` on an array", best_seconds(lambda: bm.propagate(edges, labels)))
    table.row("Label spreading in SciPy on an array", best_seconds(lambda: label_spreading(edges, labels)))


def partition():
    from beliefmesh.scheduler import partition as module

    grid = synthetic_network("grid", 500_000).edges()
    graphs = {
        "grid": grid,
        "shuffled grid": np.random.default_rng(0).permutation(500_000).astype(np.int32)[grid],
        "planted": synthetic_network("planted", 200_000, classes=8, homophily=0.9).edges(),
        "power-law": synthetic_network("power-law", 200_000, classes=8, homophily=0.9).edges(),
        "github": public_graph("github")[0].astype(np.int32),
    }
    table = Table("Eight shards: cut, balance and seconds", ["Graph", *module.PARTITIONERS])
    for name, edges in graphs.items():
        degrees = np.bincount(edges.ravel())
        anchors = np.where(degrees[edges[:, 0]] <= degrees[edges[:, 1]], *edges.T)
        work, cells = 1.0 + np.bincount(anchors, minlength=len(degrees)), []
        for partitioner in module.PARTITIONERS:
            module.partition(np.ones(100), [grid[:1] % 100], 2, partitioner)
            start = time.perf_counter()
            owners = module.partition(work, [edges], 8, partitioner)
            seconds, cut = time.perf_counter() - start, np.mean(owners[edges[:, 0]] != owners[edges[:, 1]])
            cells.append(f"{cut:.1%}, {module.balance_of(np.bincount(owners, work)):.2f}, {seconds:.3f}")
        table.row(name, *cells)


def large(*millions):
    """This process is the driver. The inputs are made once, and stay among the temporary files."""
    columns = ["Rows", "Seconds", "ns a row", "Peak MB", "Bytes a row", "Driver MB", "Accuracy"]
    table = Table("Power-law graph, from Parquet parts to written beliefs, on two workers", columns)
    for size in millions or (10, 100):
        folder = Path(tempfile.gettempdir(), f"beliefmesh-power-law-{size}")
        nodes = int(float(size) * 100_000)
        edges, known, output = (str(folder / name) for name in ("edges", "known.parquet", "beliefs"))
        if not Path(known).exists():
            folder.mkdir(exist_ok=True)
            options = ["--nodes", nodes, "--degree", 20.2, "--sparse-ids", "--parts", "--labels", known]
            command = [sys.executable, "-m", "beliefmesh", "generate", "power-law", *options, "-o", edges]
            subprocess.run(list(map(str, command)), check=True)
        start = time.perf_counter()
        with PeakMemory() as memory:
            status = run(
                ["propagate", edges, "--labels", known, "--tol", "1e-4", "--workers", "2", "-o", output]
            )
        seconds, rows = time.perf_counter() - start, nodes * 10
        assert status == 0
        sizes = (memory.total // 10**6, memory.total // rows, memory.driver // 10**6)
        table.row(f"{rows:,}", seconds, round(seconds / rows * 1e9), *sizes, written_accuracy(output, nodes))
        shutil.rmtree(output)


def written_accuracy(output, nodes):
    import pyarrow.parquet

    beliefs, ids = pyarrow.parquet.read_table(output), sparse_ids(np.arange(nodes))
    order = ids.argsort()
    assert np.array_equal(beliefs["node"], ids[order])
    return np.mean(beliefs["label"].to_numpy() == synthetic_network("power-law", nodes).classes_of(order))


SECTIONS = {"accuracy": accuracy, "github": github, "partition": partition, "large": large}

if __name__ == "__main__":
    if sys.argv[1:]:
        SECTIONS[sys.argv[1]](*sys.argv[2:])
    else:
        for section in SECTIONS:  # each in its own process, or `large` would count the others' memory
            subprocess.run([sys.executable, __file__, section], check=True)
