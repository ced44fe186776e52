"""`WeightedMiniBuckets`: an upper bound on log Z by Hölder's inequality, after Liu and Ihler.

Each of a variable's k mini-buckets eliminates it at temperature 1/k. Moving terms between them leaves the
model as it is, and the bound is least when they all have the same belief about the variable.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefmesh.base.budget import require_memory
from beliefmesh.base.native import compiled
from beliefmesh.base.progress import Progress
from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.joints import asks_for_joint, joint_by
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.links import Links, make_links, project, soft_maximum, spread
from beliefmesh.scheduler.variational.method import IterativeMethod, check_count, refuse_map, tables_for
from beliefmesh.scheduler.variational.minibuckets import MiniBuckets, mini_buckets, narrow_order
from beliefmesh.scheduler.variational.regions import Packed, Regions, structure_of, zeros_over
from beliefmesh.scheduler.variational.result import ApproximateResult, approximate_result
from beliefmesh.scheduler.variational.tables import ContradictionError, Indices, Reals, Tables, table_sizes

_BYTES_PER_ENTRY, _BYTES_PER_BUCKET = 40, 1000
_ENTRY_SECONDS = 2e-8  # in one iteration
_USUAL_ITERATIONS = 15


class _Tree(NamedTuple):
    """Link b of each kind is for mini-bucket b. `forward` has its message, and `backward` what came back."""

    offsets: Indices  # of each variable's mini-buckets
    weights: Reals
    tables: Packed
    forward: Packed
    backward: Packed
    beliefs: Packed  # about the variable
    to_message: Links
    from_parent: Links
    to_variable: Links
    work: Reals
    scratch: Reals


class MiniBucketBound(Regions):
    """Table b is the sum of mini-bucket b's factors and messages. The root's one entry is the bound."""

    def __init__(self, model: Tables, buckets: MiniBuckets) -> None:
        outer, offsets = _outer(model, buckets), np.append(buckets.bucket_offsets, len(buckets.scopes))
        super().__init__(model, outer, np.array(buckets.homes, dtype=np.int64))
        pairs = list(zip(buckets.scopes, buckets.variables, strict=True))
        messages = structure_of(model.sizes, [sorted(scope - {variable}) for scope, variable in pairs])
        variables = structure_of(model.sizes, [scope & {variable} for scope, variable in pairs])
        each, counts = np.arange(len(pairs)), np.diff(offsets)
        self.tree = _Tree(
            offsets,
            (1 / counts).repeat(counts),
            self.tables,
            zeros_over(messages),
            zeros_over(messages),
            zeros_over(variables),
            make_links(outer, each, messages, each),
            make_links(outer, np.array(buckets.parents[:-1], dtype=np.int64), messages, each[:-1]),
            make_links(outer, each, variables, each),
            np.empty(len(self.scratch) // 2),
            self.scratch,
        )

    def tighten(self, tol: float, max_iter: int, clock: Clock) -> tuple[float, int, float]:
        """The least bound met, the iterations, and the last change."""
        least, bound, step = math.inf, math.inf, 1.0
        with Progress("Weighted mini-buckets", max_iter) as progress:
            for iteration in range(1, max_iter + 1):
                before, bound = bound, _forward(self.tree, step)
                if not bound > -math.inf:
                    raise ContradictionError
                _backward(self.tree)
                clock.spend(_ENTRY_SECONDS * len(self.tables.values))
                progress.update(iteration)
                change = (
                    abs(before - bound) / max(1, abs(bound)) / step if self.tree.weights.min() < 1 else 0.0
                )
                least, step = min(least, bound), max(step / 2, 0.1) if bound > before else step
                if change < tol or clock.left < clock.used / iteration:
                    break
        return least, iteration, change

    def keep_beliefs(self) -> None:
        """Replace the tables by the mini-buckets' log beliefs. This ends the tightening."""
        _keep_beliefs(self.tree)


@dataclass(frozen=True)
class WeightedMiniBuckets(IterativeMethod):
    """An upper bound on log Z, with the marginals that go with it. The bound holds after every iteration.

    Args:
        size: The most entries in a mini-bucket's table. A large enough size is exact.
        tol: Stop when an iteration changes the bound by less than this share of it.
        max_iter: The most iterations.
    """

    size: int = 4096
    tol: float = 1e-5
    max_iter: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", self.size)

    def solve(self, problem: Problem) -> ApproximateResult:
        refuse_map(problem, "WeightedMiniBuckets")
        if asks_for_joint(problem):
            return joint_by(self.solve, problem)
        clock = Clock(problem.time_limit or math.inf)
        with tables_for(problem) as model:
            buckets = mini_buckets(model.structure, narrow_order(model.structure), self.size)
            require_memory(
                bound_costs(model, buckets)[1], "WeightedMiniBuckets", "Lower size.", problem.memory_limit
            )
            regions = MiniBucketBound(model, buckets)
            bound, iterations, change = regions.tighten(self.tol, self.max_iter, clock)
        regions.keep_beliefs()
        result = approximate_result(
            problem,
            model,
            regions.marginals(),
            regions.factor_beliefs,
            method="weighted mini-buckets",
            exact=not buckets.is_cut,
            converged=change < self.tol or not buckets.is_cut,
            iterations=iterations,
            residual=change,
        )
        result.log_z, result.bounds = bound, (-math.inf if buckets.is_cut else bound, bound)
        return result


def upper_bound_within(model: Tables, memory: float, clock: Clock) -> float:
    """The bound from about the largest mini-buckets that time and memory allow."""
    order, size = narrow_order(model.structure), 64.0
    buckets = mini_buckets(model.structure, order, size)
    while buckets.is_cut and clock.used < clock.left / 2:
        seconds, needed = bound_costs(model, buckets)
        room = min(clock.left / _USUAL_ITERATIONS / seconds, memory / needed)
        if room < 3:
            break
        size *= min(room / 1.5, 64)
        buckets = mini_buckets(model.structure, order, size)
    if bound_costs(model, buckets)[1] > memory:
        return math.inf
    return MiniBucketBound(model, buckets).tighten(
        WeightedMiniBuckets.tol, WeightedMiniBuckets.max_iter, clock
    )[0]


def _outer(model: Tables, buckets: MiniBuckets) -> Structure:
    return structure_of(model.sizes, [sorted(scope) for scope in buckets.scopes])


def bound_costs(model: Tables, buckets: MiniBuckets) -> tuple[float, float]:
    """The seconds of one iteration, and the bytes."""
    entries = table_sizes(_outer(model, buckets)).sum()
    return _ENTRY_SECONDS * entries, _BYTES_PER_ENTRY * entries + _BYTES_PER_BUCKET * len(buckets.scopes)


@compiled(inline="always", cache=False)
def _part(packed: Packed, index: int) -> Reals:
    return packed.values[packed.offsets[index] : packed.offsets[index + 1]]


@helper
def _believe(tree: _Tree, bucket: int, out: Reals) -> None:
    """A mini-bucket's log belief."""
    table = _part(tree.tables, bucket)
    for entry in range(len(table)):
        out[entry] = table[entry] / tree.weights[bucket]
    spread(tree.to_message, bucket, out, _part(tree.backward, bucket))


@helper
def _match(tree: _Tree, first: int, end: int, step: float) -> None:
    """Move the beliefs of a variable's mini-buckets toward their geometric mean."""
    for bucket in range(first, end):
        belief = _part(tree.beliefs, bucket)
        _believe(tree, bucket, tree.work)
        project(tree.to_variable, bucket, tree.work, 1.0, belief, tree.scratch)
        total = soft_maximum(belief, 1.0)
        for state in range(len(belief) if total > -np.inf else 0):
            belief[state] -= total
    for state in range(len(_part(tree.beliefs, first))):
        mean = 0.0
        for bucket in range(first, end):
            mean += tree.weights[bucket] * _part(tree.beliefs, bucket)[state]
        for bucket in range(first, end):
            belief = _part(tree.beliefs, bucket)
            belief[state] = step * tree.weights[bucket] * (mean - belief[state]) if mean > -np.inf else mean
    for bucket in range(first, end):
        spread(tree.to_variable, bucket, _part(tree.tables, bucket), _part(tree.beliefs, bucket))


@kernel
def _forward(tree: _Tree, step: float) -> float:
    for variable in range(len(tree.offsets) - 2):
        first, end = tree.offsets[variable], tree.offsets[variable + 1]
        if end - first > 1:
            _match(tree, first, end, step)
        for bucket in range(first, end):
            message = _part(tree.forward, bucket)
            new = tree.work[: len(message)]
            project(
                tree.to_message, bucket, _part(tree.tables, bucket), tree.weights[bucket], new, tree.scratch
            )
            for entry in range(len(new)):
                value = new[entry]
                new[entry], message[entry] = value - message[entry] if value > -np.inf else value, value
            spread(tree.from_parent, bucket, _part(tree.tables, tree.from_parent.regions[bucket]), new)
    return tree.tables.values[-1]


@kernel
def _backward(tree: _Tree) -> None:
    tree.backward.values[-1] = -tree.tables.values[-1]
    for bucket in range(len(tree.weights) - 2, -1, -1):
        back, message = _part(tree.backward, bucket), _part(tree.forward, bucket)
        _believe(tree, tree.from_parent.regions[bucket], tree.work)
        project(tree.from_parent, bucket, tree.work, 1.0, back, tree.scratch)
        for entry in range(len(back)):
            back[entry] -= message[entry] / tree.weights[bucket] if back[entry] > -np.inf else 0.0


@kernel
def _keep_beliefs(tree: _Tree) -> None:
    for bucket in range(len(tree.weights)):
        _believe(tree, bucket, _part(tree.tables, bucket))
