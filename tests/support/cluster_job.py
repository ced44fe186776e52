"""cluster_job.py ADDRESS WORKERS SCHEDULE CHECKPOINT: a run slow enough to be disturbed, and how it ended."""

import json
import sys

import numpy as np
from bp_models import grid
from sabotage import Saboteur

import beliefmesh as bm

address, workers, schedule, checkpoint = sys.argv[1:]
graph, slow = grid(40, coupling=0.5), bm.Conditions(latency=0.02 if schedule == "sync" else 0.15)
expected = bm.infer(graph, method="bp")
method = bm.LoopyBP(schedule, conditions=slow, checkpoint_interval=0)
with bm.Cluster(workers=int(workers), address=address) as cluster:
    watched = Saboteur(cluster, 6, lambda _: print("iterating", flush=True))
    result = bm.infer(graph, method=method, cluster=watched, checkpoint=checkpoint or None)
outcome = {
    "converged": result.converged,
    "error": np.abs(result.marginals() - expected.marginals()).max(),
    "extra_iterations": result.iterations - expected.iterations,
    "restarts": result.trace.restarts,
    "sweeps": sum(counters.updates for counters in result.trace.counters)
    / expected.trace.counters[0].updates,
}
print(json.dumps(outcome))
