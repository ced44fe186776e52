"""Readers and writers beside pyAgrum, pandas and scikit-learn: python benchmarks/formats.py [PART...]"""

import gzip
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import SHARED_DATA, Table, best_seconds, command_seconds

import beliefmesh as bm
from beliefmesh.formats.answer import Answer
from beliefmesh.formats.dataset import read_dataset
from beliefmesh.formats.results import write_result
from beliefmesh.formats.table import scan_table
from beliefmesh.formats.table_writer import write_table

COLUMNS = ["Job", "beliefmesh (ms)", "Peer", "Peer (ms)", "Ratio"]


def compare(table, job, ours, peer_name, peer, repeats=3):
    mine, theirs = best_seconds(ours, repeats), best_seconds(peer, repeats, warm_up=repeats > 1)
    table.row(job, f"{1000 * mine:.4g}", peer_name, f"{1000 * theirs:.4g}", theirs / mine)


def unpacked(source, folder):
    path = folder / source.name.removesuffix(".gz")
    path.write_bytes(gzip.decompress(source.read_bytes()))
    return path


def networks(folder):
    import pyagrum

    table = Table("Reading Bayesian networks", COLUMNS)
    names = ["asia", "alarm", "hailfinder", "andes", "pigs", "link", "munin", "barley"]
    paths = [unpacked(SHARED_DATA / "bnlearn" / f"{name}.bif.gz", folder) for name in names]
    paths += [SHARED_DATA / "formats" / name for name in ("xmlbif/insurance.bifxml", "net/alarm.net")]
    for path in paths:
        ours, peer = lambda path=path: bm.read(path).freeze(), partial(pyagrum.loadBN, str(path))
        compare(table, path.name, ours, "pyAgrum", peer)


def tables(folder):
    import pandas
    from sklearn.datasets import load_svmlight_file

    table, rng = Table("Tables and data sets", COLUMNS), np.random.default_rng(0)
    edges, dense = folder / "edges.csv", folder / "dense.csv"
    write_table(edges, dict(zip(["source", "target"], rng.integers(10**7, size=(2, 5_000_000)), strict=True)))
    columns = {f"x{index}": rng.normal(size=100_000) for index in range(20)}
    write, peer = (
        partial(write_table, dense, columns),
        partial(pandas.DataFrame(columns).to_csv, dense, index=False),
    )
    compare(table, "write CSV, 100,000 × 20", write, "pandas", peer, repeats=1)
    compare(
        table,
        "read CSV, 100,000 × 20",
        partial(read_dataset, dense),
        "pandas",
        partial(pandas.read_csv, dense),
    )

    def scan():
        return [(batch.integers(0), batch.integers(1)) for batch in scan_table(edges)]

    compare(table, "scan 5,000,000 edges", scan, "pandas", partial(pandas.read_csv, edges), repeats=2)
    for name in ("a9a.gz", "w8a.gz"):
        path = unpacked(SHARED_DATA / "classification" / name, folder)
        peer = partial(load_svmlight_file, str(path))
        compare(table, f"read LIBSVM {path.name}", partial(read_dataset, path), "scikit-learn", peer)


def large(folder):
    table, rng = (
        Table("A chain with a table for each link", ["Job", "100,000 variables (s)", "1,000,000 (s)"]),
        np.random.default_rng(0),
    )
    seconds = {}
    for count in (100_000, 1_000_000):
        graph = bm.FactorGraph()
        x = graph.add_variables(count)
        graph.add_factors(np.column_stack([x[:-1], x[1:]]), rng.random((count - 1, 2, 2)).round(6))
        marginals = rng.dirichlet([1, 1], count).ravel()
        answer = Answer(graph.variables, "marginals", "", "", True, True, probabilities=marginals)
        jobs = {
            "write UAI": partial(bm.write, graph, folder / "m.uai"),
            "read UAI": partial(bm.read, folder / "m.uai"),
            "write marginals as JSON": partial(write_result, answer, folder / "r.json"),
            "write marginals as .MAR": partial(write_result, answer, folder / "r.MAR"),
        }
        for job, work in jobs.items():
            seconds.setdefault(job, []).append(best_seconds(work, repeats=1, warm_up=False))
    for job, times in seconds.items():
        table.row(job, *times)


def commands(folder):
    table, alarm = (
        Table("Whole process, second run", ["Command", "Seconds"]),
        SHARED_DATA / "bnlearn" / "alarm.bif.gz",
    )
    table.row("infer alarm.bif.gz", command_seconds("infer", alarm))
    table.row("infer alarm.bif.gz --method bp", command_seconds("infer", alarm, "--method", "bp"))
    table.row("convert alarm.bif.gz alarm.uai", command_seconds("convert", alarm, folder / "alarm.uai"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (networks, tables, large, commands)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
