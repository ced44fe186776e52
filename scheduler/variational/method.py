"""What the approximate methods share: their options, and how a problem becomes tables."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.scheduler.exact.conflicts import impossible_evidence
from beliefmesh.scheduler.exact.plan import Budget
from beliefmesh.scheduler.exact.shrink import shrink
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.variational.covers import Cover, cycle_cover, factor_cover, join_graph
from beliefmesh.scheduler.variational.minibuckets import mini_buckets, narrow_order
from beliefmesh.scheduler.variational.tables import ContradictionError, Tables


def check_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")


def check_damping(damping: object) -> None:
    if not (isinstance(damping, Real) and 0 <= float(damping) < 1):
        raise InputError(f"damping must be at least 0 and below 1, not {damping!r}.")


def refuse_map(problem: Problem, name: str) -> None:
    if problem.task == "map":
        raise InputError(
            f"{name} gives marginals, and not the most probable assignment. "
            "Use DualDecomposition (--method dual), or name no method."
        )


@dataclass(frozen=True, kw_only=True)
class IterativeMethod:
    tol: float = 1e-8
    max_iter: int = 1000

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise InputError(f"tol must be a number from 0, not {self.tol!r}.")
        check_count("max_iter", self.max_iter)


@dataclass(frozen=True)
class RegionMethod(IterativeMethod):
    size: int = 1
    cycles: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", self.size)
        if self.cycles is not None:
            check_count("cycles", self.cycles, least=3)
            if self.size != type(self).size:
                raise InputError("Give size or cycles, and not both: each is a way to choose the regions.")

    def cover(self, model: Tables, problem: Problem) -> Cover:
        if self.cycles is not None:
            cover = cycle_cover(model, self.cycles)
        elif self.size == 1:
            cover = factor_cover(model)
        else:
            cover = join_graph(
                model.sizes, mini_buckets(model.structure, narrow_order(model.structure), self.size)
            )
        require_memory(cover.memory, type(self).__name__, "Use smaller regions.", problem.memory_limit)
        return cover


@contextmanager
def tables_for(problem: Problem, keeps_scopes: bool = True) -> Iterator[Tables]:
    """The model under its evidence. A contradiction found in it becomes the error that names the evidence.

    Unless `keeps_scopes`, factors lose the variables that they ignore, and log Z ignores barren variables.
    """
    is_pruned = problem.task == "log_z" and not keeps_scopes
    model = shrink(problem.graph, problem.evidence, () if is_pruned else None, keeps_scopes)
    try:
        if model is None:
            raise ContradictionError
        yield Tables.of(model)
    except ContradictionError:
        budget = Budget(problem.executor, 1.0, problem.memory_limit)
        raise impossible_evidence(problem.graph, problem.evidence, budget) from None
