"""The options that all samplers have, and what they mean for when a run ends."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.model import size_of
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.method import check_count, refuse_map

LEAST_EFFECTIVE_SIZE = 400
"""Below this effective sample size, the standard errors are themselves too rough to trust."""

SEARCH_SECONDS = 3.0
"""The work after which a sampler that has found no possible state gives up."""

DEFAULT_SECONDS = 10.0
"""The most work, on one core, with neither `samples` nor a time limit."""

_DEFAULT_TOL = 1e-3
_GRACE_SECONDS = 0.3


@dataclass(frozen=True)
class Sampler:
    samples: int | None = None
    tol: float | None = None
    name: ClassVar[str]
    setup_seconds: ClassVar[float] = 7e-7  # for each edge of the factor graph, up to the first sample

    def __post_init__(self) -> None:
        if self.samples is not None:
            check_count("samples", self.samples)
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 <= self.tol < math.inf):
            raise InputError(f"tol must be a number from 0, not {self.tol!r}.")

    def start_clock(self, problem: Problem) -> Clock:
        """Check the problem. With no time limit the clock counts work, so that a seed gives one answer."""
        refuse_map(problem, type(self).__name__)
        if problem.checkpoint is not None:
            raise InputError(f"{type(self).__name__} keeps no checkpoint. Run it without one.")
        if problem.time_limit is None:
            return Clock(
                DEFAULT_SECONDS if self.samples is None else math.inf, counted=True, stop=problem.stop
            )
        if (needed := self.setup_seconds * size_of(problem.graph)[0]) > problem.time_limit + _GRACE_SECONDS:
            raise TooLargeError(
                f"{type(self).__name__} needs about {needed:,.1f} s for its first sample of this model, "
                "which is over the time limit. Allow more time, or use loopy BP (method 'bp')."
            )
        return Clock(problem.time_limit, stop=problem.stop)

    @property
    def goal(self) -> float:
        """The standard error below which a run ends. It is 0 if only `samples` or the clock can end it."""
        return float(self.tol) if self.tol is not None else _DEFAULT_TOL if self.samples is None else 0.0

    def shortfall(self, error: float) -> str:
        """What to say if the user asked for a smaller standard error than this."""
        return f"the standard error is above tol={self.tol:g}" if self.tol and error > self.tol else ""
