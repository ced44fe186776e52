"""Exact inference: beside pyAgrum, on the UAI 2014 models, on long trees and under a memory limit.

python benchmarks/exact.py [networks] [cases] [uai] [map] [scale] [memory]
"""

import csv
import gzip
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import SHARED_DATA, PeakMemory, Table, best_seconds, command_seconds

import beliefmesh as bm
from beliefmesh.cases import infer_cases

NETWORKS = ("asia", "child", "insurance", "alarm", "hailfinder", "andes", "pigs", "barley", "munin", "link")
UAI = SHARED_DATA / "uai2014"


def network_path(name: str) -> Path:
    return SHARED_DATA / "bnlearn" / f"{name}.bif.gz"


def answers_of(name: str) -> dict[str, Any]:
    return json.loads((SHARED_DATA / "bnlearn" / f"{name}.answers.json").read_text())


def peer_network(network: Any) -> Any:
    """Built table by table, since pyAgrum's reader rejects some of the state names."""
    import pyagrum

    peer, variables = pyagrum.BayesNet(), network.variables
    for variable, size in enumerate(variables.cardinalities.tolist()):
        peer.add(pyagrum.LabelizedVariable(variables.label(variable), "", size))
    for name in variables.id_for_name:
        for parent in reversed(network.parents(name)):
            peer.addArc(parent, name)
        peer.cpt(name).fillWith(network.cpt(name).ravel().tolist())
    return peer


def peer_marginals(network: Any, evidence: dict[int, int], threads: int) -> list[Any]:
    import pyagrum

    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(threads)
    engine.setEvidence(evidence)
    engine.makeInference()
    return [engine.posterior(node) for node in range(network.size())]


def first_use_seconds(name: str, repeats: int) -> float:
    """Each run has a network fresh from its file, so that nothing is kept from an earlier one."""
    evidence = answers_of(name)["evidence"]
    fresh = [bm.read(network_path(name)) for _ in range(repeats + 1)]
    return best_seconds(lambda: bm.infer(fresh.pop(), evidence, method="jt"), repeats)


def networks() -> None:
    table = Table("Loaded network to all marginals", ["network", "ours, ms", "pyAgrum, ms", "ratio"])
    ratios = []
    for name in NETWORKS[:-1]:
        repeats = 2 if name in ("barley", "munin") else 20
        network = bm.read(network_path(name))
        result = bm.infer(network, answers_of(name)["evidence"], method="jt")
        work = partial(peer_marginals, peer_network(network), result.evidence.hard)
        assert np.allclose(np.concatenate([p.toarray() for p in work(2)]), result.probabilities, atol=1e-6)
        peer = min(best_seconds(partial(work, threads), repeats, warm_up=False) for threads in (1, 2))
        ours = first_use_seconds(name, repeats)
        ratios.append(peer / ours)
        table.row(name, 1000 * ours, 1000 * peer, peer / ours)
    table.row("geometric mean", "", "", statistics.geometric_mean(ratios))
    table.row("link", 1000 * first_use_seconds("link", 2), "not run", "")
    print(f"\n`infer alarm.bif.gz`, whole process: {command_seconds('infer', network_path('alarm')):.2f} s")


def peer_cases(network: Any, rows: np.ndarray, threads: int) -> None:
    import pyagrum

    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(threads)
    for row in rows.tolist():
        engine.setEvidence({variable: state for variable, state in enumerate(row) if state >= 0})
        engine.makeInference()
        for node in range(len(row)):
            engine.posterior(node)


def cases() -> None:
    table = Table("Cases with half of their cells empty", ["network", "ours, cases/s", "pyAgrum, cases/s"])
    for name, count in (("alarm", 50_000), ("pigs", 1000)):
        network, rng = bm.read(network_path(name)), np.random.default_rng(0)
        rows = bm.infer(network, method="jt").sample(count, seed=0)
        rows[rng.random(rows.shape) < 0.5] = -1
        ours = best_seconds(partial(infer_cases, network, rows), 2)
        work = partial(peer_cases, peer_network(network), rows[:100])
        peer = min(best_seconds(partial(work, threads), 1, warm_up=False) for threads in (1, 2))
        table.row(name, f"{count / ours:,.0f}", f"{100 / peer:,.0f}")


def read_uai(instance: str) -> tuple[Any, Any]:
    return bm.read(UAI / f"{instance}.uai.gz"), bm.read_evidence(UAI / f"{instance}.uai.evid")


def published_marginals(instance: str) -> np.ndarray:
    numbers = iter(gzip.decompress((UAI / f"{instance}.uai.MAR.gz").read_bytes()).split()[2:])
    return np.array([float(next(numbers)) for size in numbers for _ in range(int(size))])


def uai() -> None:
    columns = ["model", "width", "estimate, s", "took, s", "MB", "slices", "MAR error", "log10 Z error"]
    table, solved = Table("All marginals, with time_limit=60", columns), defaultdict(list)
    for path in sorted(UAI.glob("MAR/*.uai.gz")):
        name = path.name.removesuffix(".uai.gz")
        graph, evidence = read_uai(f"MAR/{name}")
        start = time.perf_counter()
        try:
            result = bm.infer(graph, evidence, method="jt", time_limit=60)
        except bm.TooLargeError:
            table.row(name, "", "refused", time.perf_counter() - start, "", "", "", "")
            solved[name.split("_")[0]].append(np.inf)
            continue
        seconds, cost = time.perf_counter() - start, result.cost
        error = np.abs(result.probabilities - published_marginals(f"MAR/{name}")).max()
        log_error = abs(
            result.log_z / np.log(10) - float((UAI / f"MAR/{name}.uai.PR").read_text().split()[-1])
        )
        table.row(
            name, cost.width, cost.seconds, seconds, round(cost.memory / 1e6), cost.slices, error, log_error
        )
        solved[name.split("_")[0]].append(seconds)
    table = Table("By family", ["family", "models", "within 60 s", "median, s", "longest, s"])
    for family, times in solved.items():
        table.row(family, len(times), sum(t <= 60 for t in times), statistics.median(times), max(times))


def map_optima() -> None:
    table = Table("MAP against proven optima, with time_limit=20", ["model", "took, s", "score error"])
    with (UAI / "map_optima.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            graph, evidence = read_uai(row["instance"])
            start = time.perf_counter()
            try:
                result = bm.infer(graph, evidence, task="map", method="jt", time_limit=20)
                error = abs(result.score(result.assignment) - float(row["ln_score"]))
            except bm.TooLargeError:
                error = "refused"
            table.row(row["instance"], time.perf_counter() - start, error)


def pairwise_model(count: int, edges: np.ndarray) -> Any:
    rng, graph = np.random.default_rng(0), bm.FactorGraph()
    graph.add_factors(graph.add_variables(count)[:, None], rng.normal(size=(count, 2)), log=True)
    graph.add_factors(edges, rng.normal(size=(len(edges), 2, 2)), log=True)
    return graph.freeze()


def grid(rows: int, columns: int) -> Any:
    ids = np.arange(rows * columns).reshape(rows, columns)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    return pairwise_model(ids.size, np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in pairs]))


def scale() -> None:
    table = Table("All marginals of binary trees", ["model", "variables", "default, s", "junction tree, s"])
    for count in (100_000, 1_000_000):
        later = np.arange(1, count)
        parents = {
            "chain": later - 1,
            "random tree": np.random.default_rng(0).integers(later),
            "star": 0 * later,
        }
        for name, earlier in parents.items():
            solve = partial(bm.infer, pairwise_model(count, np.stack([earlier, later], axis=1)))
            times = [best_seconds(partial(solve, method=method), 1) for method in (None, "jt")]
            table.row(name, f"{count:,}", *times)
    table = Table("Refusing a square grid", ["side", "seconds"])
    for side in (50, 200, 1000):
        graph, start = grid(side, side), time.perf_counter()
        try:
            bm.infer(graph, method="jt")
        except bm.TooLargeError:
            table.row(side, time.perf_counter() - start)


def memory() -> None:
    columns = ["model", "limit", "workers", "slices", "seconds", "peak growth, MB", "peak, MB", "log Z"]
    Table("Memory, in a fresh process for each row", columns)
    runs = [("link", "none", 0), ("grid", "none", 0), ("grid", "200MB", 0), ("grid", "200MB", 2)]
    for run in [*runs, ("strip", "none", 0), ("strip", "200MB", 0)]:
        subprocess.run([sys.executable, __file__, "--one", *map(str, run)], check=True)


def one_memory_run(name: str, limit: str, workers: str) -> None:
    """Memory is that of this process and all its descendants, Ray's included."""
    shapes = {"grid": (23, 23), "strip": (18, 80)}
    model = grid(*shapes[name]) if name in shapes else bm.read(network_path(name))
    evidence = None if name in shapes else answers_of(name)["evidence"]
    with bm.Cluster(workers=int(workers)) if int(workers) else nullcontext() as cluster:
        solve = partial(bm.infer, method="jt", cluster=cluster)
        solve(grid(20, 20), memory_limit="20MB")  # loads the compiled code, on workers too
        with PeakMemory() as idle:
            pass
        with PeakMemory(interval=0.2 if cluster else 0.02) as busy:
            start = time.perf_counter()
            result = solve(model, evidence, memory_limit=None if limit == "none" else limit)
            seconds = time.perf_counter() - start
    cells = [
        name,
        limit,
        workers,
        result.cost.slices,
        f"{seconds:.2f}",
        round((busy.total - idle.total) / 1e6),
    ]
    print(
        "| " + " | ".join(map(str, [*cells, round(busy.total / 1e6), f"{result.log_z:.10f}"])) + " |",
        flush=True,
    )


if __name__ == "__main__":
    parts = {
        "networks": networks,
        "cases": cases,
        "uai": uai,
        "map": map_optima,
        "scale": scale,
        "memory": memory,
    }
    if sys.argv[1:2] == ["--one"]:
        one_memory_run(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or parts:
            parts[part]()
