"""`LoopyBP`: the options of belief propagation, and its use on discrete models."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.bp import discrete, in_memory
from beliefmesh.scheduler.bp.channel import Conditions
from beliefmesh.scheduler.bp.checkpoint import Checkpoints
from beliefmesh.scheduler.bp.engine import TOLERANCE_FOR_DTYPE, Run
from beliefmesh.scheduler.bp.forest import first_loop
from beliefmesh.scheduler.bp.in_memory import Solution
from beliefmesh.scheduler.bp.layout import Messages
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.bp.result import BeliefResult
from beliefmesh.scheduler.bp.schedules import SCHEDULES
from beliefmesh.scheduler.bp.shard import Settings
from beliefmesh.scheduler.partition import PARTITIONERS
from beliefmesh.scheduler.problem import Problem

_EXACT_TO_ROUNDING = 1e-12


@dataclass(frozen=True)
class LoopyBP:
    """Belief propagation: sum-product, or max-product for the task "map".

    Args:
        schedule: "sync", "sequential", "residual" or "async". By default, a forest is solved exactly in
            two passes, and any other graph by "sync", which gives the same answer on any number of workers.
        damping: The share of its old logarithm that a message keeps, from 0 up to but not including 1.
        tol: The residual at which to stop: the largest undamped change in a message's log-ratios. By default
            1e-8, or 1e-4 for float32. With 0, exactly `max_iter` iterations are run.
        max_iter: The most iterations. One is about as much work as updating every message once.
        dtype: "float64" or "float32". A model that float32 cannot hold is run in float64.
        shards: Into how many parts to cut the graph. By default, one for each worker of the cluster.
        partitioner: How to cut it.
        checkpoint_interval: Seconds between checkpoints. By default, 40 times what one takes, and at least 5.
        conditions: Simulated latency and stragglers.
    """

    schedule: str | None = None
    damping: float = 0.5
    tol: float | None = None
    max_iter: int = 1000
    dtype: Any = "float64"
    shards: int | None = None
    partitioner: str = "auto"
    checkpoint_interval: float | None = None
    conditions: Conditions | None = None

    def __post_init__(self) -> None:
        for name, choices in (("schedule", (None, *SCHEDULES)), ("partitioner", PARTITIONERS)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(
                    f"There is no {name} {value!r}. {suggest(str(value), filter(None, choices))}"
                )
        if not (isinstance(self.damping, Real) and 0 <= self.damping < 1):
            raise InputError(f"damping must be at least 0 and below 1, not {self.damping!r}.")
        for name in ("tol", "checkpoint_interval"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise InputError(f"{name} must be a number from 0, not {value!r}.")
        for name, count in (
            ("max_iter", self.max_iter),
            ("shards", 1 if self.shards is None else self.shards),
        ):
            if not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"{name} must be a whole number from 1, not {count!r}.")
        if self.dtype not in (*TOLERANCE_FOR_DTYPE, float, np.float32, np.float64):
            raise InputError(f'dtype must be "float64" or "float32", not {self.dtype!r}.')

    def settings(self, maximum: bool = False, single_precision_holds: bool = True) -> Settings:
        """These options with the defaults for a graph that has loops."""
        asked = np.dtype(self.dtype)
        return Settings(
            schedule=self.schedule or "sync",
            maximum=maximum,
            damping=float(self.damping),
            tol=TOLERANCE_FOR_DTYPE[asked.name] if self.tol is None else float(self.tol),
            max_iter=int(self.max_iter),
            dtype=asked if single_precision_holds else np.dtype(np.float64),
            conditions=self.conditions,
        )

    @property
    def solves_forests_exactly(self) -> bool:
        return self.schedule is None and self.tol != 0

    def solve(self, problem: Problem) -> BeliefResult:
        graph, evidence, maximum = problem.graph, problem.evidence, problem.task == "map"
        if maximum and problem.query is not None:
            raise InputError("BP does not answer marginal-MAP queries. Use an exact method.")
        whole, clamped = discrete.whole_part(graph, evidence), discrete.clamped_by(graph, evidence)
        forest = self._as_forest(problem, whole, clamped) if self.solves_forests_exactly else None
        if forest:
            solution, settings = self.run(forest, problem, self.settings(maximum), clamped)
        else:
            holds = np.dtype(self.dtype) == np.float64 or discrete.fits_single_precision(graph)
            solution, settings = self.run(
                whole, problem, self.settings(maximum, holds), start=_start(problem)
            )
        result = BeliefResult(
            graph=graph,
            evidence=evidence,
            task=problem.task,
            method=f"{'tree' if forest else 'loopy'} BP ({settings.schedule})",
            exact=bool(forest) and solution.trace.converged,
            converged=solution.trace.converged,
            iterations=solution.trace.iterations,
            residual=solution.trace.residual,
            probabilities=discrete.probabilities_from(graph, evidence, solution.totals),
            part=forest or whole,
            solution=solution,
            merged=forest not in (None, whole),
        )
        if problem.query is not None:
            result.query, result.joint = problem.query, result.belief_over(problem.query)
        return result

    def run(
        self,
        whole: Part,
        problem: Any,
        settings: Settings,
        forest_clamps: NDArray[np.bool_] | None = None,
        start: tuple[Messages, ...] = (),
    ) -> tuple[Solution, Settings]:
        """Run any kind of graph, with the executor, limits and checkpoint that `problem` names.

        `forest_clamps` says that the graph is a forest once the variables marked in it are left out.
        """
        if forest_clamps is not None:
            settings = replace(settings, schedule="two-pass", dtype=np.dtype(np.float64))
            if problem.executor.placement == "per-node":  # undamped flooding is exact once it has crossed
                settings = replace(settings, schedule="sync", damping=0.0, tol=_EXACT_TO_ROUNDING)
        if problem.memory_limit is not None:
            needed = in_memory.bytes_needed(whole, settings) / (self.shards or _processes(problem))
            require_memory(needed, "Belief propagation", "Use more workers.", problem.memory_limit)
        checkpoints = None
        if problem.checkpoint is not None:
            job = in_memory.fingerprint(whole, settings.maximum)
            checkpoints = Checkpoints(problem.checkpoint, job, self.checkpoint_interval, problem.resume)
        run = Run(
            settings=settings,
            executor=problem.executor,
            warm_start=start,
            checkpoints=None if settings.schedule == "two-pass" else checkpoints,
            time_limit=problem.time_limit,
            stop=getattr(problem, "stop", None),
            clamped=forest_clamps,
        )
        return in_memory.solve(whole, run, self.shards, self.partitioner), settings

    @staticmethod
    def _as_forest(problem: Problem, whole: Part, clamped: NDArray[np.bool_]) -> Part | None:
        """The graph if it has no loop, or none once factors over the same variables are merged."""
        if (closing := first_loop(whole, clamped)) is None:
            return whole
        if problem.executor.placement == "per-node" or not discrete.has_twin(problem.graph, *closing):
            return None
        merged = discrete.whole_part(discrete.merge_twins(problem.graph), problem.evidence)
        return merged if first_loop(merged, clamped) is None else None


def _processes(problem: Problem) -> int:
    return problem.executor.workers if problem.executor.distributed else 1


def _start(problem: Problem) -> tuple[Messages, ...]:
    """The messages of `init`. Tables and evidence may have changed since, but not who is joined to whom."""
    earlier = problem.init
    if earlier is None:
        return ()
    if not hasattr(earlier, "graph") or not _same_structure(earlier.graph, problem.graph):
        raise InputError("init must be an earlier result on a graph with the same variables and scopes.")
    return (
        tuple(earlier.solution.messages) if isinstance(earlier, BeliefResult) and not earlier.merged else ()
    )


def _same_structure(first: FrozenGraph, second: FrozenGraph) -> bool:
    def joining(graph: FrozenGraph) -> list[Any]:
        groups = [(key, group) for key, group in enumerate(graph.groups) if group.scopes.shape[1] > 1]
        return [
            graph.variables.cardinalities,
            *(item for key, group in groups for item in (key, group.scopes)),
        ]

    ours, theirs = joining(first), joining(second)
    return first is second or (
        len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs, strict=True))
    )
