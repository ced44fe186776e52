"""A series of scaling experiments on a cluster, as rows for a table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import lru_cache
from itertools import product
from typing import Any

from beliefmesh.base.budget import available_threads
from beliefmesh.base.progress import Progress
from beliefmesh.cluster.handle import Cluster
from beliefmesh.models.scaling.cost import CostModel, Load, Traffic
from beliefmesh.models.scaling.experiment import measure, synthetic_model
from beliefmesh.scheduler.bp.method import LoopyBP

Row = dict[str, Any]
PROJECTED_CORES = (10, 100, 1000)
PROJECTED_EDGES = (10**8, 10**9, 10**10)


class Study(ExitStack):
    """Experiments on one kind of network. In a `with` block, all of them share one Ray."""

    def __init__(self, kind: str, nodes: int, seed: int, workers: Sequence[int], address: str | None) -> None:
        super().__init__()
        self._kind, self._nodes, self._workers, self._address = kind, nodes, workers, address
        self._model = lru_cache(1)(lambda nodes: synthetic_model(kind, nodes, seed))
        self._costs: CostModel | None = None
        self.enter_context(self._cluster(max(workers)))

    def _cluster(self, workers: int, placement: str = "packed") -> Cluster:
        return Cluster(workers, address=self._address, placement=placement, threads_per_worker=1)

    def calibrate(self) -> None:
        """Fit the cost model, so that later rows have its prediction beside their time."""
        with self._cluster(1) as one, self._cluster(2) as two:
            self._costs = CostModel.calibrate(self._kind, self._nodes, [one, two])

    def measure(
        self, scalings: Sequence[str], placements: Sequence[str], methods: Sequence[LoopyBP]
    ) -> list[Row]:
        rows, runs = [], list(product(scalings, methods))
        with Progress("Scaling", len(placements) * len(self._workers) * len(runs)) as progress:
            for placement, workers in product(placements, self._workers):
                with self._cluster(workers, placement) as cluster:
                    for scaling, method in runs:
                        rows.append(self._row(cluster, scaling, method))
                        progress.advance()
        return rows

    def _row(self, cluster: Cluster, scaling: str, method: LoopyBP) -> Row:
        run = measure(
            self._model(self._nodes * (cluster.workers if scaling == "weak" else 1)), method, cluster
        )
        row = {"source": "measured", "graph": self._kind, "scaling": scaling, "schedule": method.schedule}
        settings = {"placement": cluster.placement, "partitioner": method.partitioner}
        # The model knows neither stragglers nor workers that share a core.
        conditions, crowded = method.conditions, not self._address and run.shards > available_threads()
        if (
            self._costs
            and method.schedule == "sync"
            and not crowded
            and (not conditions or conditions.slowdown == 1)
        ):
            each = self._costs.seconds(Load.of(run), conditions.latency if conditions else 0.0)
            return {**row, **settings, **asdict(run), "model_seconds": run.iterations * each}
        return {**row, **settings, **asdict(run)}

    def project(self, method: LoopyBP, latency: float, bandwidth: float) -> Iterator[Row]:
        """`sync` on larger graphs and clusters, taking as many iterations as it does on the sample."""
        assert self._costs is not None
        with self._cluster(1) as cluster:
            iterations = measure(self._model(self._nodes), method, cluster).iterations
        traffic = Traffic(self._kind, self._nodes, method.partitioner)
        for edges, cores in product(PROJECTED_EDGES, PROJECTED_CORES):
            load = traffic.load(edges, cores)
            yield {
                **{"source": "projected", "graph": self._kind, "schedule": "sync", "placement": "packed"},
                **{"partitioner": method.partitioner, "edges": edges, "workers": cores, "shards": cores},
                **{
                    name: round(iterations * cores * getattr(load, name))
                    for name in ("frames", "bytes", "updates")
                },
                "iterations": iterations,
                "seconds": iterations * self._costs.seconds(load, latency, bandwidth),
            }
