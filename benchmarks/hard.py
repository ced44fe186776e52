"""The default method on the UAI 2014 models, and how it keeps to its limits.

python benchmarks/hard.py [libdai] [marginals] [hurried] [optima] [open] [toulbar2] [limits] [--only PATTERN]
"""

import csv
import gzip
import itertools
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from exact import UAI, grid, pairwise_model, published_marginals, read_uai
from harness import SHARED_DATA, PeakMemory, Table

import beliefmesh as bm

SECONDS = 20
PATTERN = sys.argv[sys.argv.index("--only") + 1] if "--only" in sys.argv else ""


def chosen(instances: Any) -> list[str]:
    return [instance for instance in instances if re.search(PATTERN, instance)]


def instances_in(folder: str) -> list[str]:
    return chosen(
        f"{folder}/{path.name.removesuffix('.uai.gz')}" for path in sorted(UAI.glob(f"{folder}/*.uai.gz"))
    )


def timed(*arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return bm.infer(*arguments, **options), time.perf_counter() - start


def warm_up() -> None:
    """Loads the compiled code."""
    for task in ("marginals", "log_z", "map", "marginals"):
        bm.infer(grid(30, 30), task=task, time_limit=0.6)


def hellinger(result: Any, truth: np.ndarray) -> float:
    """The mean over the unobserved variables."""
    squares = (np.sqrt(result.probabilities) - np.sqrt(truth)) ** 2
    distances = np.sqrt(np.add.reduceat(squares, result.variables.offsets[:-1]) / 2)
    return float(np.delete(distances, list(result.evidence.hard)).mean())


def libdai() -> None:
    graph = bm.read(SHARED_DATA / "formats/fg/testfast.fg")
    table, exact = Table("testfast.fg", ["method", "largest error", "log Z error"]), bm.infer(graph)
    methods = [
        bm.LoopyBP(),
        bm.MeanField(),
        bm.WeightedMiniBuckets(size=8),
        bm.GeneralizedBP(cycles=4),
        bm.LoopCorrectedBP(),
    ]
    for method in methods:
        result = bm.infer(graph, method=method)
        log_error = "" if result.log_z is None else result.log_z - exact.log_z
        table.row(result.method, np.abs(result.probabilities - exact.probabilities).max(), log_error)


def marginals() -> None:
    table = Table(f"Marginals in {SECONDS} s", ["model", "method", "seconds", "Hellinger", "loopy BP"])
    families = defaultdict(list)
    for instance in instances_in("MAR"):
        model, truth = read_uai(instance), published_marginals(instance)
        result, seconds = timed(*model, time_limit=SECONDS)
        row = (
            seconds,
            hellinger(result, truth),
            hellinger(bm.infer(*model, method="bp", time_limit=SECONDS), truth),
        )
        table.row(instance, result.method, *row)
        families[instance[4:].split("_")[0]].append(row)
    columns = [
        "family",
        "models",
        "under 1e-3",
        "worst",
        "longest, s",
        "BP under 1e-3",
        "BP median",
        "BP worst",
    ]
    table = Table("By family", columns)
    for family, rows in families.items():
        times, ours, bp = np.array(rows).T
        table.row(
            family,
            len(rows),
            (ours < 1e-3).sum(),
            ours.max(),
            times.max(),
            (bp < 1e-3).sum(),
            statistics.median(bp),
            bp.max(),
        )


def hurried() -> None:
    """With too little time for an exact run, which is then the reference."""
    columns = ["model", "limit, s", "took, s", "method", "converged", "Hellinger", "loopy BP"]
    table = Table("Marginals when exact inference does not fit", columns)
    models = {f"linkage_{number}": (*read_uai(f"MAR/linkage_{number}"), 2) for number in (23,)}
    models |= {"grid 25×25": (grid(25, 25), None, 1), "complete 30": (complete(30), None, 1)}
    for name in chosen(models):
        *model, limit = models[name]
        truth = bm.infer(*model, method="jt").probabilities
        result, seconds = timed(*model, time_limit=limit)
        bp = hellinger(bm.infer(*model, method="bp"), truth)
        table.row(name, limit, seconds, result.method, result.converged, hellinger(result, truth), bp)


def complete(count: int) -> Any:
    return pairwise_model(count, np.array(list(itertools.combinations(range(count), 2))))


def proven_optima() -> dict[str, float]:
    with (UAI / "map_optima.tsv").open() as file:
        return {row["instance"]: float(row["ln_score"]) for row in csv.DictReader(file, delimiter="\t")}


def optima() -> None:
    table = Table(f"MAP in {SECONDS} s", ["model", "method", "seconds", "below the optimum", "gap"])
    known, found, proven = proven_optima(), 0, 0
    for instance in chosen(known):
        result, seconds = timed(*read_uai(instance), task="map", time_limit=SECONDS)
        shortfall = known[instance] - result.score(result.assignment)
        found, proven = found + (shortfall < 1e-6), proven + result.exact
        table.row(instance, result.method, seconds, round(shortfall, 6), result.bounds[1] - result.bounds[0])
    print(f"\nOf {len(chosen(known))}: {found} optima found, {proven} proven.")


def open_instances() -> list[str]:
    return [instance for instance in instances_in("MAP") if instance not in proven_optima()]


def open_models() -> None:
    table = Table(f"MAP in {SECONDS} s, with no known optimum", ["model", "seconds", "score", "upper bound"])
    for instance in open_instances():
        result, seconds = timed(*read_uai(instance), task="map", time_limit=SECONDS)
        table.row(instance, seconds, f"{result.score(result.assignment):.3f}", f"{result.bounds[1]:.3f}")


def toulbar2_score(instance: str) -> float:
    import pytoulbar2

    graph, evidence = read_uai(instance)
    assert not evidence
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.uai")
        path.write_bytes(gzip.decompress((UAI / f"{instance}.uai.gz").read_bytes()))
        solver = pytoulbar2.CFN()
        solver.Read(str(path))
        solution = solver.Solve(timeLimit=SECONDS)
    return -np.inf if solution is None else graph.freeze().log_score(np.array(solution[0]))


def toulbar2() -> None:
    """It uses one core, so two models run at once, each in a fresh process."""
    table = Table(f"pytoulbar2 in {SECONDS} s", ["model", "score"])
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        for instance, score in zip(open_instances(), pool.map(toulbar2_score, open_instances()), strict=True):
            table.row(instance, f"{score:.3f}")


def limits() -> None:
    columns = ["model", "task", "limit, s", "took, s", "memory limit", "peak growth, MB", "method"]
    table = Table("Limits", columns)
    models = {f"grid {side}×{side}": grid(side, side) for side in (40, 100, 300)} | {
        "complete 200": complete(200)
    }
    for name, task in itertools.product(chosen(models), ("marginals", "map")):
        for limit, memory in ((0.3, "1GB"), (3, "100MB")):
            with PeakMemory() as idle:
                pass
            with PeakMemory(interval=0.05) as busy:
                result, seconds = timed(models[name], task=task, time_limit=limit, memory_limit=memory)
            table.row(
                name, task, limit, seconds, memory, round((busy.total - idle.total) / 1e6), result.method
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    parts = {part.__name__: part for part in (libdai, marginals, hurried, optima, toulbar2, limits)}
    parts["open"] = open_models
    warm_up()
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        parts[name]()
