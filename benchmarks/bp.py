"""Loopy BP beside PGMax: python benchmarks/bp.py [iteration | job | actors | schedules | command]..."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from harness import SHARED_DATA, Table, best_seconds, command_seconds

import beliefmesh as bm

SPINS = np.array([[1.0, -1.0], [-1.0, 1.0]])


def grid_edges(side):
    ids = np.arange(side * side).reshape(side, side)
    pairs = ([ids[:, :-1], ids[:, 1:]], [ids[:-1], ids[1:]])
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in pairs])


def regular_edges(count, rng):
    """Three random perfect matchings, drawn again until no edge is repeated."""
    while True:
        edges = np.concatenate([rng.permutation(count).reshape(-1, 2) for _ in range(3)])
        if len(np.unique(np.sort(edges) @ [count, 1])) == len(edges):
            return edges


def ising(count, edges, rng):
    return (
        rng.normal(scale=0.5, size=(count, 2)),
        edges,
        rng.normal(scale=0.4, size=(len(edges), 1, 1)) * SPINS,
    )


def many_states(side, states, rng, shared=True):
    edges = grid_edges(side)
    tables = rng.normal(scale=0.5, size=(states, states) if shared else (len(edges), states, states))
    return rng.normal(size=(side * side, states)), edges, tables


MODELS = {
    "Ising 1000×1000": lambda rng: ising(1_000_000, grid_edges(1000), rng),
    "256×256, 16 states, shared": lambda rng: many_states(256, 16, rng),
    "3-regular, 200,000": lambda rng: ising(200_000, regular_edges(200_000, rng), rng),
    "200×200, 5 states, separate": lambda rng: many_states(200, 5, rng, shared=False),
    "Ising 30×30": lambda rng: ising(900, grid_edges(30), rng),
}


def build(unary, edges, tables):
    graph = bm.FactorGraph()
    graph.add_factors(graph.add_variables(*unary.shape)[:, None], unary, log=True)
    graph.add_factors(edges, tables, log=True)
    return graph


def run(graph, iterations, dtype="float64", **options):
    return bm.infer(graph, method=bm.LoopyBP("sync", tol=0, max_iter=iterations, dtype=dtype), **options)


def iteration():
    """Our time is a whole `infer` of 100 iterations, set-up included. PGMax's is iterations alone."""
    from pgmax_peer import pairwise_solver

    columns = [
        "Model",
        "Product",
        "PGMax ms",
        "float32 ms",
        "ratio",
        "float64 ms",
        "ratio",
        "beliefs differ by",
    ]
    table = Table("One iteration", columns)
    for name, make in MODELS.items():
        model = make(np.random.default_rng(0))
        graph, peer = build(*model), pairwise_solver(*model)
        for task, temperature in (("marginals", 1.0), ("map", 0.0)):
            cells, theirs = [], best_seconds(lambda: peer(10, temperature), 2) / 10  # noqa: B023
            for dtype in ("float32", "float64"):
                ours = best_seconds(lambda: run(graph, 100, dtype, task=task)) / 100  # noqa: B023
                cells += [1000 * ours, theirs / ours]
            gap = np.abs(peer(10, temperature) - run(graph, 10, task=task).marginals()).max()
            table.row(name, "max" if task == "map" else "sum", 1000 * theirs, *cells, float(gap))


def one_job(solver):
    """Prints the seconds and peak bytes of the whole Ising job, in a process of its own."""
    model = MODELS["Ising 1000×1000"](np.random.default_rng(0))
    start = time.perf_counter()
    if solver == "PGMax":
        from pgmax_peer import pairwise_solver

        pairwise_solver(*model)(100, 1.0)
    else:
        run(build(*model), 100, solver).marginals()
    print(time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def job():
    table = Table(
        "The whole Ising job: import, build, 100 iterations, beliefs", ["Solver", "Seconds", "Peak MB"]
    )
    for solver in ("float32", "float64", "PGMax"):
        output = subprocess.check_output([sys.executable, __file__, "--job", solver], text=True)
        seconds, peak = map(float, output.split())
        table.row(solver, seconds, round(peak / 1e6))


def actors():
    graph = build(*many_states(1000, 16, np.random.default_rng(0)))
    table = Table("1000×1000, 16 states, float64", ["Where", "ms an iteration", "Whole call of 12, s"])

    def report(where, **options):
        runs = []
        for _ in range(2):
            start = time.perf_counter()
            runs.append((1000 * run(graph, 12, **options).trace.seconds / 12, time.perf_counter() - start))
        table.row(where, *min(runs))

    report("Threads in process")
    for workers in (1, 2):
        with bm.Cluster(workers=workers, threads_per_worker=1) as cluster:
            report(f"{workers} packed actors", cluster=cluster)


def slow_corner(side=1000):
    """An Ising grid in which a square of 1% is near its critical coupling, with almost no field."""
    rng, edges = np.random.default_rng(0), grid_edges(side)
    rows, columns = np.divmod(np.arange(side * side), side)
    inside = (abs(rows - side / 2) < side / 20) & (abs(columns - side / 2) < side / 20)
    couplings = np.where(inside[edges].all(axis=1), 0.342, rng.normal(scale=0.15, size=len(edges)))
    unary = rng.normal(size=(side * side, 2)) * np.where(inside, 1e-3, 0.5)[:, None]
    return build(unary, edges, couplings[:, None, None] * SPINS)


def schedules():
    table = Table("To convergence", ["Model", "Where", "Schedule", "Seconds", "Iterations", "Share of sync"])
    uniform = build(*MODELS["Ising 1000×1000"](np.random.default_rng(0)))
    with bm.Cluster(workers=2) as cluster:
        for name, graph in (("Ising, 1% slow", slow_corner()), ("Ising 1000×1000", uniform)):
            for where, executor in (("in process", None), ("2 workers", cluster)):
                seconds = {}
                for schedule in ("sync", "residual", "async"):
                    bm.infer(graph, method=bm.LoopyBP(schedule, max_iter=4), cluster=executor)
                    start = time.perf_counter()
                    result = bm.infer(graph, method=bm.LoopyBP(schedule, max_iter=10_000), cluster=executor)
                    seconds[schedule] = time.perf_counter() - start
                    assert result.converged
                    table.row(
                        name,
                        where,
                        schedule,
                        seconds[schedule],
                        result.iterations,
                        seconds[schedule] / seconds["sync"],
                    )


def command():
    table = Table("`beliefmesh infer` on alarm, whole process", ["Options", "First run, s", "Later runs, s"])
    for options in (["--method", "bp"], [], ["--method", "bp", "--workers", "2"]):
        arguments = ["infer", str(SHARED_DATA / "bnlearn/alarm.bif.gz"), *options]
        with tempfile.TemporaryDirectory() as empty_cache:
            start, environment = time.perf_counter(), {**os.environ, "NUMBA_CACHE_DIR": empty_cache}
            line = [sys.executable, "-m", "beliefmesh", *arguments]
            subprocess.run(line, check=True, capture_output=True, env=environment)
            first = time.perf_counter() - start
        table.row(" ".join(options) or "none", first, command_seconds(*arguments))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    if sys.argv[1:2] == ["--job"]:
        one_job(sys.argv[2])
    else:
        for section in sys.argv[1:] or ["iteration", "job", "actors", "schedules", "command"]:
            globals()[section]()
