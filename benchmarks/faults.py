"""Faults, memory and checkpoints: python benchmarks/faults.py [actors | hosts | memory | checkpoints]...

`hosts` needs root, for its network namespaces. The helpers are those of the tests.
"""

import json
import logging
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
from bp import MODELS, build
from harness import Table

import beliefmesh as bm

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from bp_models import grid
from hosts import Hosts, kill_tree
from sabotage import Saboteur, kill

COLUMNS = ["Fault", "Trials", "Right answer", "Restarted", "Largest error, sync", "Largest error, async"]


def summarise(table, fault, outcomes):
    """`outcomes` are pairs of a schedule and what cluster_job.py prints."""
    right = sum(
        outcome["converged"]
        and (outcome["error"] < 1e-6 if schedule == "async" else not outcome["extra_iterations"])
        for schedule, outcome in outcomes
    )
    errors = [max(o["error"] for s, o in outcomes if s == schedule) for schedule in ("sync", "async")]
    table.row(fault, len(outcomes), right, sum(outcome["restarts"] > 0 for _, outcome in outcomes), *errors)


def actors():
    table = Table("An actor killed at a seeded random moment", COLUMNS)
    for placement, graph, shards, trials in (("packed", grid(40), 3, 20), ("per-node", grid(2), 12, 4)):
        expected, outcomes = bm.infer(graph, method="bp"), []
        with bm.Cluster(workers=3, placement=placement) as cluster:
            for seed in range(trials):
                rng, schedule = random.Random(seed), ("sync", "async")[seed % 2]
                method = bm.LoopyBP(schedule, checkpoint_interval=0, conditions=bm.Conditions(latency=0.01))
                moment = rng.randint(1, 20 if schedule == "sync" else 4)
                saboteur = Saboteur(cluster, moment, kill(rng.randrange(shards)), rng.uniform(0, 0.05))
                with tempfile.TemporaryDirectory() as folder:
                    checkpoint = folder if seed % 4 > 1 else None
                    result = bm.infer(graph, method=method, cluster=saboteur, checkpoint=checkpoint)
                outcome = {"converged": result.converged, "restarts": result.trace.restarts}
                outcome["error"] = np.abs(result.marginals() - expected.marginals()).max()
                outcomes.append(
                    (schedule, {**outcome, "extra_iterations": result.iterations - expected.iterations})
                )
        summarise(table, f"Actor, {placement}", outcomes)


def lose_node(network, trial, schedule, folder):
    driver = network.job(schedule, checkpoint=folder if trial > 1 else "")
    network.kill_node(1 + trial % 2)
    return driver


def cut_link(network, trial, schedule, folder):
    driver = network.job(schedule, checkpoint=folder if trial > 1 else "")
    network.set_link(1, "down")
    time.sleep((1, 2, 4, 12, 12)[trial])  # the longest outlast the health checks, so the node is given up
    network.set_link(1, "up")
    driver.wait(300)
    network.kill_node(1)  # it may have been given up, and not know yet
    return driver


def kill_driver(network, trial, schedule, folder):
    driver = network.job(schedule, checkpoint=folder)
    while len(list(folder.glob("generation-*"))) < 3:  # the third is being written
        assert driver.poll() is None
    kill_tree(driver.pid)
    return network.job(schedule, workers=2 + trial // 3, checkpoint=folder)


def hosts():
    table = Table("Three hosts", COLUMNS)
    faults = {"Node killed": lose_node, "Driver killed in a checkpoint": kill_driver, "Link cut": cut_link}
    with Hosts() as network:
        for name, disturb in faults.items():
            outcomes = []
            for trial, schedule in enumerate(["sync", "async", "sync", "async", "sync"]):
                with tempfile.TemporaryDirectory() as folder:
                    driver = disturb(network, trial, schedule, Path(folder))
                    outcomes.append((schedule, json.loads(driver.communicate(timeout=300)[0])))
                network.start_missing_nodes()
            summarise(table, name, outcomes)


def memory():
    table = Table(
        "Resident MB of the driver and two actors, on a 100×100 grid", ["Iteration", "Driver", "Actors"]
    )
    with bm.Cluster(workers=2) as cluster:
        watched = cluster
        for iteration in (1000, 2500, 5000, 7500, 9990):

            def report(pids, iteration=iteration):
                sizes = [psutil.Process(pid).memory_info().rss / 1e6 for pid in (None, *pids)]
                table.row(iteration, round(sizes[0], 1), round(sum(sizes[1:]), 1))

            watched = Saboteur(watched, iteration, report)
        bm.infer(grid(100), method=bm.LoopyBP(tol=0, max_iter=10_000), cluster=watched)


def checkpoints():
    from beliefmesh.scheduler.bp.checkpoint import Checkpoints

    save, costs = Checkpoints.save, []

    def timed_save(*arguments):
        start = time.perf_counter()
        save(*arguments)
        costs.append(time.perf_counter() - start)

    Checkpoints.save = timed_save
    graph = build(*MODELS["Ising 1000×1000"](np.random.default_rng(0)))
    with bm.Cluster(workers=2) as cluster, tempfile.TemporaryDirectory() as folder:
        result = bm.infer(graph, method=bm.LoopyBP(tol=0, max_iter=2000), cluster=cluster, checkpoint=folder)
    table = Table("Ising 1000×1000 on two workers", ["Seconds", "Checkpoints", "Seconds saving", "Share"])
    table.row(result.trace.seconds, len(costs), sum(costs), f"{sum(costs) / result.trace.seconds:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    logging.getLogger("beliefmesh").setLevel(logging.ERROR)
    for section in sys.argv[1:] or ["actors", "hosts", "memory", "checkpoints"]:
        globals()[section]()
