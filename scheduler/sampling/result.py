"""The result of sampling: estimates, their errors, and the samples, which are drawn again on demand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.variables import VariableKey
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.result import Result
from beliefmesh.scheduler.variational.method import check_count
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables

Replay = Callable[[], Iterator[tuple[Reals, Reals]]]
"""Yields a run's samples in pieces: (count, variables) states as `Tables` numbers them, and their weights."""


class Estimate(NamedTuple):
    """`values` and `errors` have an entry for each state in `Tables`, then for each cell of the joint.

    `doubt` says why the estimate is not to be trusted, and is empty if it is.
    """

    values: Reals
    errors: Reals
    draws: int
    effective_size: float
    freedom: float  # the degrees of freedom of the errors
    doubt: str
    r_hat: float | None = None
    log_z: float | None = None
    log_z_error: float | None = None

    def largest_error(self, problem: Problem, model: Tables) -> float:
        """The largest standard error of what was asked for."""
        if problem.task == "log_z" and self.log_z_error is not None:
            return self.log_z_error
        return float(self.errors[model.offsets[-1] if problem.query else 0 :].max(initial=0.0))


@dataclass(eq=False, repr=False, kw_only=True)
class SampleResult(Result):
    """Estimates from `draws` samples. `residual` is the largest standard error of what was asked for.

    `standard_errors` is laid out as `probabilities` is. For Gibbs sampling, `effective_sample_size` is the
    smallest and `r_hat` the largest of any state. `doubt` says why the result is not `converged`.
    """

    draws: int
    standard_errors: Reals
    joint_standard_error: Reals | None = None
    log_z_standard_error: float | None
    effective_sample_size: float
    r_hat: float | None
    doubt: str
    _freedom: float
    _model: Tables
    _replay: Replay

    def standard_error(self, variable: VariableKey) -> Reals:
        """The standard error of each entry of `marginal(variable)`."""
        index = self.variables.id_of(variable)
        return self.standard_errors[slice(*self.variables.offsets[index : index + 2])].copy()

    def interval(self, variable: VariableKey, level: float = 0.95) -> Reals:
        """A confidence interval for each state's probability, as a (states, 2) array.

        It is Wilson's, which stays open for a state that is too rare to have been drawn.
        """
        index, quantile = self.variables.id_of(variable), self._quantile(level)
        centres, pull = self.marginal(index), quantile**2 / self.effective_sample_size
        radii = np.hypot(quantile * self.standard_error(index), pull / 2)
        ends = ((centres + pull / 2)[:, None] + np.outer(radii, [-1, 1])) / (1 + pull)
        sizes, offsets, states = self._model.domains
        is_open = np.isin(np.arange(len(centres)), states[offsets[index] :][: sizes[index]]) & (
            sizes[index] > 1
        )
        return np.where(is_open[:, None], ends.clip(0, 1), centres[:, None])

    def log_z_interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for `log_z`."""
        if self.log_z is None or self.log_z_standard_error is None:
            raise InputError(f"This result ({self.method}) has no log Z. Use ImportanceSampling.")
        radius = self._quantile(level) * self.log_z_standard_error
        return self.log_z - radius, self.log_z + radius

    @cached_property
    def samples(self) -> NDArray[np.int32]:
        """All draws, as a (draws, variables) array of state indices. They go with `weights`."""
        return collect((states for states, _ in self._pieces()), self.draws, len(self.variables))

    @cached_property
    def weights(self) -> Reals:
        """The weight of each row of `samples`. They sum to 1, and are all the same for Gibbs sampling."""
        require_memory(16 * self.draws, f"Holding {self.draws:,} weights")
        return np.concatenate([weights for _, weights in self._replay()])

    def sample(self, count: int, seed: int | None = None) -> NDArray[np.int32]:
        """`count` of the draws, picked by their weights and shuffled, so that they need none."""
        check_count("The number of samples", count)
        rng = np.random.default_rng(seed)
        picked = collect(self._picks(int(count), rng), int(count), len(self.variables))
        return rng.permutation(picked)

    def factor_belief(self, factor: int) -> Reals:
        group, row = self.graph.locate(factor)
        scope = self.graph.groups[group].scopes[row]
        belief = np.zeros(self.variables.cardinalities[scope])
        if not len(scope):
            return np.ones(())
        for states, weights in self._pieces():
            np.add.at(belief, tuple(states[:, scope].T), weights)
        return belief

    def status(self) -> str:
        figures = [f"effective sample size {self.effective_sample_size:,.0f}"]
        if self.r_hat is not None:
            figures.append(f"R-hat {self.r_hat:.3f}")
        figures.append(
            f"standard error {'of log Z' if self.task == 'log_z' else 'at most'} {self.residual:.2g}"
        )
        ending = "converged" if self.converged else "NOT converged"
        line = f"{self.method}: approximate, {ending} after {self.draws:,} samples ({', '.join(figures)})"
        return f"{line}: {self.doubt}" if self.doubt else line

    def _pieces(self) -> Iterator[tuple[Indices, Reals]]:
        for states, weights in self._replay():
            yield self._model.given_states(states.astype(np.int64)), weights

    def _picks(self, count: int, rng: np.random.Generator) -> Iterator[Indices]:
        """Stratified resampling, in one pass over the draws."""
        marks, passed = (np.arange(count) + rng.random(count)) / count, 0.0
        for states, weights in self._pieces():
            ends = passed + np.cumsum(weights) * (1 + 1e-9)  # rounding must not leave the last mark out
            reached = np.searchsorted(marks, passed := ends[-1])
            yield states[np.searchsorted(ends, marks[:reached], side="right")]
            marks = marks[reached:]

    def _quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        return float(stdtrit(max(self._freedom, 1), (1 + level) / 2))


def collect(pieces: Iterable[NDArray[np.integer]], count: int, variables: int) -> NDArray[np.int32]:
    """`count` rows of states in one array, which is refused before any is drawn if it would not fit."""
    require_memory(8 * count * (variables + 3), f"Holding {count:,} samples of {variables:,} variables")
    rows, done = np.empty((count, variables), np.int32), 0
    for piece in pieces:
        rows[done : done + len(piece)] = piece
        done += len(piece)
    return rows


def result_of(
    problem: Problem, model: Tables, estimate: Estimate, replay: Replay, *, method: str, iterations: int
) -> SampleResult:
    states = model.offsets[-1]
    result = SampleResult(
        graph=problem.graph,
        evidence=problem.evidence,
        task=problem.task,
        method=method,
        exact=False,
        converged=not estimate.doubt,
        iterations=iterations,
        residual=estimate.largest_error(problem, model),
        probabilities=model.given_marginals(estimate.values[:states]),
        query=problem.query,
        draws=estimate.draws,
        standard_errors=model.given_marginals(estimate.errors[:states]),
        log_z_standard_error=estimate.log_z_error,
        effective_sample_size=estimate.effective_size,
        r_hat=estimate.r_hat,
        doubt=estimate.doubt,
        _freedom=estimate.freedom,
        _model=model,
        _replay=replay,
    )
    result.log_z = estimate.log_z
    if problem.query:
        shape = problem.graph.variables.cardinalities[list(problem.query)]
        result.joint = estimate.values[states:].reshape(shape)
        result.joint_standard_error = estimate.errors[states:].reshape(shape)
    return result
