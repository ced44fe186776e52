"""`ImportanceSampling`, from the messages of weighted mini-buckets, after Liu, Fisher and Ihler.

Each variable is drawn from a mixture of its mini-buckets' beliefs. No weight then exceeds the mini-buckets'
bound on Z, whereas a proposal from loopy BP can settle on one mode and never see the others.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from beliefmesh.base.budget import memory_budget, require_memory
from beliefmesh.base.elementary import exp
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.model import split_barren, tables_of
from beliefmesh.scheduler.sampling.options import DEFAULT_SECONDS
from beliefmesh.scheduler.sampling.proposals import Proposal, Steps, Weighing, joined, own_steps
from beliefmesh.scheduler.sampling.weighted import WeightedSampler
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.method import check_count
from beliefmesh.scheduler.variational.minibuckets import MiniBuckets, mini_buckets, narrow_order
from beliefmesh.scheduler.variational.regions import Packed
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables, owners_of
from beliefmesh.scheduler.variational.weighted import MiniBucketBound, bound_costs

_SHARE = 0.25  # of the time, for passing messages
_LEAST_PASSES, _MOST_PASSES, _BOUND_TOL = 3, 30, 1e-4
_SHRINK = 8


@dataclass(frozen=True)
class ImportanceSampling(WeightedSampler):
    """Draws from a proposal that message passing has fitted to the evidence. It takes any discrete model.

    Args:
        samples: How many to draw. By default, as many as `tol` needs.
        tol: The standard error at which to stop. By default 0.001, unless `samples` is given.
        size: The most entries in a table of the proposal. It is lowered to fit the time and memory.
    """

    size: int = 4096
    name: ClassVar[str] = "importance sampling"
    setup_seconds: ClassVar[float] = 4e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", self.size)

    def proposal(self, problem: Problem, clock: Clock, spare_memory: int | None) -> Proposal:
        seconds = _SHARE * (problem.time_limit or DEFAULT_SECONDS)
        with tables_of(problem, keeps_scopes=problem.graph.is_bayesian) as model:
            core, barren = split_barren(problem, model)
            buckets = self._buckets(core, seconds, spare_memory)
            bound = MiniBucketBound(core, buckets)
            bound.tighten(_BOUND_TOL, _MOST_PASSES, clock.portion(seconds))
        ceiling, steps = float(bound.tables.values[-1]), _steps(bound, buckets)
        if len(barren):
            steps = joined(steps, own_steps(model, barren))
        weighing = Weighing(np.arange(len(model.factors.table_starts)), model.factors, model.strides, False)
        return Proposal(model, steps, weighing, ceiling)

    def _buckets(self, model: Tables, seconds: float, memory: int | None) -> MiniBuckets:
        order, size = narrow_order(model.structure), int(self.size)
        room, layout = (
            memory_budget(None) if memory is None else memory,
            self.setup_seconds * len(model.strides) / 2,
        )
        while True:
            buckets = mini_buckets(model.structure, order, size)
            pass_seconds, needed = bound_costs(model, buckets)
            if size == 1 or (needed <= room and _LEAST_PASSES * pass_seconds <= max(seconds, layout)):
                require_memory(needed, "The proposal of importance sampling", limit=memory)
                return buckets
            size = max(
                1, int(size / max(_SHRINK, needed / max(room, 1), _LEAST_PASSES * pass_seconds / seconds))
            )


def _steps(bound: MiniBucketBound, buckets: MiniBuckets) -> Steps:
    """The mini-buckets' beliefs as conditionals, from the last variable eliminated to the first."""
    bound.keep_beliefs()
    sizes, offsets, scopes = bound.outer
    conditionals = FlatFactors(offsets, scopes, bound.tables.offsets[:-1], bound.tables.values)
    strides, variables = Tables(conditionals, bound.model.domains).strides, np.array(buckets.variables)
    own_strides = strides[scopes == variables[owners_of(offsets)]]
    _condition(bound.tables, sizes[variables[:-1]], own_strides, bound.tree.weights)
    starts = buckets.bucket_offsets[::-1]
    order, tables = variables[starts[1:]], np.arange(len(own_strides))[::-1].copy()
    return Steps(order, sizes[order], starts[0] - starts, tables, own_strides[tables], conditionals, strides)


@kernel
def _condition(tables: Packed, sizes: Indices, strides: Indices, weights: Reals) -> None:
    """Turn log tables into plain ones that sum to their weight along the axis of this size and stride."""
    for table in range(len(sizes)):
        stride, span = strides[table], strides[table] * sizes[table]
        for run in range(tables.offsets[table], tables.offsets[table + 1], span):
            for first in range(run, run + stride):
                row, peak, total = tables.values[first : run + span : stride], -np.inf, 0.0
                for value in row:
                    peak = value if value > peak else peak
                for state in range(len(row)):
                    row[state] = exp(row[state] - peak) if peak > -np.inf else 0.0
                    total += row[state]
                for state in range(len(row) if total else 0):
                    row[state] *= weights[table] / total
