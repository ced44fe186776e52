"""The dual solver: large working sets, shrinking, and float32 kernel values for as long as they suffice."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.learners.svm.block import solve_block
from beliefmesh.learners.svm.matrix import DOUBLE, SINGLE, SINGLE_FROM, KernelMatrix
from beliefmesh.learners.svm.problem import Problem, Solution, summarise
from beliefmesh.learners.svm.products import Columns, Products
from beliefmesh.learners.svm.smo import PADDING, Dual, Slopes, slopes_of
from beliefmesh.learners.svm.working_set import WHOLE_UP_TO, WorkingSets

_ROUND_GOAL = 0.25  # share of the violation that a round leaves within its working set
_SHRUNK_GOAL = 0.01  # and that a shrunken problem leaves before the rest is looked at again
_SHRINK_AT = 0.7  # share of the variables still in play
_SINGLE_ERROR = 1 / 16  # share of tol by which float32 may move a sampled residual
_SINGLE_GOAL = 0.75  # share of tol to reach in float32, which leaves room for that error
_SINGLE_REACH = 1e5  # past this size, steps in float32 crawl even if the values are exact, as counts are
_SAMPLED = 16
_IDLE_ROUNDS = 10  # that gain nothing, after which rounding has the last word
_HOPELESS = 0.1  # rounding error, in margins, at which a hard margin is given up


class Settings(NamedTuple):
    tol: float
    max_iter: int
    shrinking: bool
    memory: float


class _TooCoarseError(Exception):
    """float32 kernel values move the residuals by this much, which is too much for the tolerance."""


class Solver:
    """One problem. `report` is told the violation after every round."""

    def __init__(
        self,
        matrix: KernelMatrix,
        products: Products,
        problem: Problem,
        settings: Settings,
        report: Callable[[float], None],
    ) -> None:
        self._matrix, self._products, self._problem = matrix, products, problem
        self._settings, self._report = settings, report
        diagonal = matrix.diagonal[problem.rows]
        self._peak, self._reach = diagonal.max() or 1.0, np.abs(problem.targets).max()
        self._diagonal = np.maximum(diagonal, 1e-20 * self._peak)  # so that no β grows unnoticed
        self._hard = math.isinf(max(problem.upper.max(), -problem.lower.min()))
        self._dual = problem.first_dual()
        single = matrix.single is not None and len(problem.rows) >= SINGLE_FROM and not self._hard
        self._dtype = SINGLE if single and settings.tol > 1e-6 * self._reach else DOUBLE
        self._steps_left = self._most_steps = settings.max_iter if settings.max_iter >= 0 else 1 << 62
        self._patience, self._checked_size, self._noise = _IDLE_ROUNDS, 0.0, 0.0
        self._room = np.empty(0, DOUBLE)
        self._held = np.empty(0, np.int64)

    def solve(self) -> Solution:
        everything, tol = np.arange(len(self._diagonal)), self._settings.tol
        try:
            self._optimise(self._dual, everything, _SINGLE_GOAL * tol if self._dtype == SINGLE else tol)
            self._check_single(final=True)
            doubtful = self._noise > 1e-3 * tol  # rounding errors add up over the rounds
        except _TooCoarseError as coarse:
            self._dtype, self._held, self._patience, doubtful = DOUBLE, self._held[:0], _IDLE_ROUNDS, True
            if not coarse.args[0] < 0.1 * self._reach:
                self._dual.beta[:] = 0
        if doubtful:
            self._dual.residual[:] = self._problem.targets - self._product(self._dual.beta, everything)
            self._optimise(self._dual, everything, tol)
        return summarise(self._problem, self._dual, self._most_steps - self._steps_left, tol, self._noise)

    def _product(self, weights: np.ndarray, variables: np.ndarray) -> np.ndarray:
        """weights @ K[:, variables]."""
        rows, used = self._problem.rows, np.flatnonzero(weights)
        return self._products.multiply(rows[used], weights[used], Columns(rows[variables], self._dtype))

    def _optimise(self, dual: Dual, variables: np.ndarray, tol: float) -> None:
        """Bring these variables, which `dual` holds, to a violation of `tol` while the others stay put."""
        columns = Columns(self._problem.rows[variables], self._dtype)
        sets = WorkingSets(len(variables), self._settings.memory / self._dtype.itemsize)
        while self._steps_left > 0 and self._patience > 0:
            slopes = slopes_of(dual)
            goal = max(tol, self._rounding_error())
            if slopes.violation <= goal:
                return
            self._report(slopes.violation)
            one_block = len(variables) <= min(sets.size, math.inf if self._matrix.slow else WHOLE_UP_TO)
            in_play = None if one_block else self._in_play(slopes)
            if in_play is not None:
                self._shrink(dual, variables, in_play, max(tol, _SHRUNK_GOAL * slopes.violation))
            else:
                goal = goal if one_block else max(goal, _ROUND_GOAL * slopes.violation)
                self._round(dual, variables, sets.choose(dual, slopes), goal, columns)
                self._check_single(final=False)

    def _in_play(self, slopes: Slopes) -> np.ndarray | None:
        """Which variables are in some violating pair, if they are few enough to go on with them alone."""
        if not self._settings.shrinking:
            return None
        in_play = (slopes.gain > slopes.least_cost) | (slopes.cost < slopes.best_gain)
        return in_play if np.count_nonzero(in_play) <= _SHRINK_AT * len(in_play) else None

    def _shrink(self, dual: Dual, variables: np.ndarray, in_play: np.ndarray, tol: float) -> None:
        """Optimise the variables in play. The rest then need one update, for the net change alone."""
        kept, rest = np.flatnonzero(in_play), np.flatnonzero(~in_play)
        part, before = dual.take(kept), self._dual.beta.copy()
        self._optimise(part, variables[kept], tol)
        dual.beta[kept], dual.residual[kept] = part.beta, part.residual
        dual.residual[rest] -= self._product(self._dual.beta - before, variables[rest])

    def _round(
        self, dual: Dual, variables: np.ndarray, chosen: np.ndarray, tol: float, columns: Columns
    ) -> None:
        part, items = dual.take(chosen), columns.items[chosen]
        block = self._block(items)
        self._steps_left -= solve_block(
            block, part, tol, self._steps_left, self._settings.memory - self._room.nbytes
        )
        change = part.beta - dual.beta[chosen]
        moved = np.flatnonzero(change)
        self._patience -= not dual.take(chosen).fall_to(part) > 0
        dual.beta[chosen] = self._dual.beta[variables[chosen]] = part.beta
        if len(chosen) == len(variables):
            dual.residual[chosen] = part.residual
        else:
            dual.residual[:] -= self._products.multiply(items[moved], change[moved], columns)

    def _block(self, items: np.ndarray) -> np.ndarray:
        """K[items, items], with padded rows."""
        size = len(items)
        width = (math.ceil(size / PADDING) | 1) * PADDING  # odd, so that a column spreads over the cache
        if self._room.dtype != self._dtype or len(self._room) < size * width + PADDING:
            self._room = np.empty(size * width + PADDING, self._dtype)
        start = -self._room.ctypes.data % 64 // self._dtype.itemsize  # rows begin on cache lines
        block = self._room[start : start + size * width].reshape(size, width)
        if not np.array_equal(items, self._held):
            self._products.square(items, block[:, :size])
            block[:, size:], self._held = 0, items
        return block

    def _size(self) -> float:
        """The size of the terms that make up a residual, to which rounding errors are proportional."""
        return math.sqrt(self._peak) * math.sqrt(np.square(self._dual.beta) @ self._diagonal)

    def _rounding_error(self) -> float:
        """The violation below which float64 can tell nothing."""
        self._noise = 5e-16 * (self._size() + self._reach)
        if self._hard and not self._noise < _HOPELESS:
            raise InputError(
                f"{self._problem.refusal}, as far as float64 can tell. Use a finite C, or scale the features."
            )
        return self._noise

    def _check_single(self, final: bool) -> None:
        """Measure what float32 does to some residuals: at the end, and whenever β has doubled."""
        if self._dtype != SINGLE:
            return
        if self._patience <= 0:
            raise _TooCoarseError(0.0)
        size, allowed = self._size(), _SINGLE_ERROR * self._settings.tol
        if size * (1e-5 if final else 1e-7) <= allowed or size <= (1 if final else 2) * self._checked_size:
            return
        support = np.flatnonzero(self._dual.beta)
        spread, largest = (
            support[:: len(support) // _SAMPLED + 1],
            np.argsort(self._diagonal)[-_SAMPLED // 4 :],
        )
        sample, others = (self._problem.rows[at] for at in (np.append(spread, largest), support))
        moved = self._matrix.block(sample, others, DOUBLE) - self._matrix.block(sample, others, SINGLE)
        error, self._checked_size = np.abs(moved @ self._dual.beta[support]).max(), size
        if not error <= allowed or size > _SINGLE_REACH * self._reach:
            raise _TooCoarseError(error)
