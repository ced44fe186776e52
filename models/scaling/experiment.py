"""One timed run of BP on a synthetic network."""

import time
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.execution import Executor
from beliefmesh.models.network.generators import synthetic_network
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.graph import FactorGraph
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.problem import Problem

_COUPLING = 0.7  # over √(degree × degree): strong enough to take tens of iterations, and stable on hubs


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """`seconds` is spent iterating, and splits into a mean shard's compute, packing and waiting.

    Frames, bytes and factor updates are summed over all shards and iterations.
    """

    nodes: int
    edges: int
    workers: int
    shards: int
    converged: bool
    iterations: int
    setup_seconds: float
    seconds: float
    compute_seconds: float
    packing_seconds: float
    waiting_seconds: float
    frames: int
    bytes: int
    updates: int


def ising_on(edges: NDArray[np.int32], nodes: int, seed: int = 0) -> FrozenGraph:
    """Random fields, and attractive couplings that weaken with the degrees of their ends."""
    degrees, graph = np.bincount(edges.ravel(), minlength=nodes), FactorGraph()
    fields = np.random.default_rng(seed).normal(scale=0.3, size=(nodes, 2))
    graph.add_factors(graph.add_variables(nodes)[:, None], fields, log=True)
    couplings = _COUPLING / np.sqrt(degrees[edges].prod(axis=1))
    graph.add_factors(edges, couplings[:, None, None] * np.array([[1, -1], [-1, 1]]), log=True)
    return graph.freeze()


def synthetic_model(kind: str, nodes: int, seed: int = 0) -> FrozenGraph:
    return ising_on(synthetic_network(kind, nodes + nodes % 2, seed=seed).edges(), nodes + nodes % 2, seed)


def count_edges(graph: FrozenGraph) -> int:
    return graph.num_factors - graph.num_variables


def measure(graph: FrozenGraph, method: LoopyBP, executor: Executor) -> Measurement:
    """A short run comes first, so that starting actors and loading compiled code are not timed."""
    problem = Problem(graph, Evidence(), executor)
    replace(method, max_iter=3, conditions=None).solve(problem)
    start = time.perf_counter()
    trace = method.solve(problem).trace
    elapsed, shards = time.perf_counter() - start, trace.counters
    computing = float(np.mean([shard.computing for shard in shards]))
    packing = float(np.mean([shard.packing for shard in shards]))
    return Measurement(
        nodes=graph.num_variables,
        edges=count_edges(graph),
        workers=executor.workers,
        shards=len(shards),
        converged=trace.converged,
        iterations=trace.iterations,
        setup_seconds=elapsed - trace.seconds,
        seconds=trace.seconds,
        compute_seconds=computing,
        packing_seconds=packing,
        waiting_seconds=max(0.0, trace.seconds - computing - packing),
        frames=sum(shard.frames for shard in shards),
        bytes=sum(shard.bytes for shard in shards),
        updates=sum(shard.updates for shard in shards),
    )
