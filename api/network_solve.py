"""Belief propagation on a placed and labelled network, wherever its shards are built."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import format_size, require_memory
from beliefmesh.base.errors import ClusterError
from beliefmesh.base.execution import Executor, WorkerGroup
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import Workshop, run_stage, slices_by_block
from beliefmesh.network_placement import Placement
from beliefmesh.network_shards import Model, ShardPlan, Survey
from beliefmesh.scheduler.bp import in_memory
from beliefmesh.scheduler.bp.checkpoint import Checkpoints
from beliefmesh.scheduler.bp.engine import Run, Trace
from beliefmesh.scheduler.bp.method import LoopyBP
from beliefmesh.scheduler.bp.shard import Settings

_TOLERANCE = 1e-6
_BYTES_PER_EDGE, _BYTES_PER_TOTAL = 24, 64  # beside the messages, at the peak


def default_method(scale_by_degree: bool) -> LoopyBP:
    """Edges scaled by degree are too weak to oscillate much, and more damping would only slow them."""
    return LoopyBP(damping=0.1) if scale_by_degree else LoopyBP()


def survey_shards(
    placement: Placement, classes: int, scale_by_degree: bool, workshop: Workshop
) -> tuple[list[ShardPlan], list[Survey]]:
    plans = [
        ShardPlan(
            graph=placement.graph,
            store=workshop.store,
            index=index,
            blocks=np.flatnonzero(placement.owned[:, index]).tolist(),
            edges=int(placement.anchored[:, index].sum()),
            scale_by_degree=scale_by_degree,
        )
        for index in range(placement.graph.shards)
    ]
    return plans, run_stage(
        "Finding borders", workshop.executor, ShardPlan.survey, plans, len(plans), classes
    )


@dataclass(frozen=True, kw_only=True)
class Solver:
    method: LoopyBP
    executor: Executor
    checkpoint: Location | None

    @property
    def shards(self) -> int:
        """Per-node placement cuts up the whole graph by itself."""
        if self.executor.placement == "per-node":
            return 1
        return self.method.shards or (self.executor.workers if self.executor.distributed else 1)

    @property
    def settings(self) -> Settings:
        settings = self.method.settings()
        return replace(settings, tol=max(settings.tol, _TOLERANCE)) if self.method.tol is None else settings

    def solve(self, plans: Sequence[ShardPlan], surveys: Sequence[Survey], model: Model) -> Trace:
        """Run BP, and leave each shard's totals in its store."""
        width = 1 if len(model.matrix) == 2 else len(model.matrix)
        self._check_room(plans, surveys, width)
        run = Run(
            settings=self.settings, executor=self.executor, checkpoints=self._checkpoints(plans[0], model)
        )
        lists = slices_by_block([plan.name for plan in plans], [survey.borrowed_cuts for survey in surveys])
        sources: list[Any] = [
            partial(plan.part, model, {peer: own for peer, own in enumerate(lent) if own.start < own.stop})
            for plan, lent in zip(plans, lists, strict=True)
        ]
        if self.executor.placement == "per-node":
            trace, totals, _ = in_memory.solve(sources[0](), run)
            plans[0].keep_totals(totals, width)
            return trace
        by_workers = plans[0].store.shared or not self.executor.distributed

        def finish(shards: WorkerGroup) -> None:
            if by_workers:
                shards.call_each("with_totals", [(plan.keep_totals, width) for plan in plans])
            else:
                for plan, totals in zip(plans, shards.call("totals"), strict=True):
                    plan.keep_totals(totals, width)

        return run.solve(sources if by_workers else [source() for source in sources], finish)[0]

    def _checkpoints(self, plan: ShardPlan, model: Model) -> Checkpoints | None:
        if self.checkpoint is None:
            return None
        job = (plan.graph.identity(), model.matrix.round(10).tolist(), model.certainty, plan.scale_by_degree)
        fingerprint = hashlib.sha256(repr(job).encode()).hexdigest()
        return Checkpoints(self.checkpoint.path, fingerprint, self.method.checkpoint_interval, False)

    def _check_room(self, plans: Sequence[ShardPlan], surveys: Sequence[Survey], width: int) -> None:
        per_edge = _BYTES_PER_EDGE + 2 * width * (4 + self.settings.dtype.itemsize)
        needs: NDArray[np.int64] = np.array([plan.edges for plan in plans]) * per_edge
        needs += np.array([survey.members for survey in surveys]) * width * _BYTES_PER_TOTAL
        what = f"A network of {plans[0].graph.edges:,} edges"
        if not self.executor.distributed:
            return require_memory(int(needs.sum()), what, "Run it on a cluster of more machines.")
        workers, room = self.executor.workers, self.executor.worker_memory()
        if (needed := int(needs.max()) * math.ceil(len(plans) / workers)) > room:
            raise ClusterError(
                f"{what} needs {format_size(needed)} of memory on each of {workers:,} workers, and each has "
                f"{format_size(room)} free. Add machines."
            )
