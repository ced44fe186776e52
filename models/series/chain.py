"""Inference on a Markov chain, given the likelihoods of its steps."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.team import Team
from beliefmesh.models.series import chain_sweep as modes
from beliefmesh.models.series.chain_paths import best_paths, walk
from beliefmesh.models.series.chain_sweep import Direction, Likelihoods, Pass, lay_out, sweep
from beliefmesh.models.series.sequences import ImpossibleStepError
from beliefmesh.models.series.simd import WIDTH, aligned, padded, rows_with_slack, threads_for, whole_lanes
from beliefmesh.nodes.gaussian_arrays import Floats

Offsets = NDArray[np.int64]

_UNUSED = np.empty((0, 0))


class Smoothed(NamedTuple):
    """(steps, states) posteriors, the total log-likelihood, and any expected transition counts."""

    posteriors: Floats
    log_likelihood: float
    transitions: Floats


def log_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def cumulative(probabilities: Floats) -> Floats:
    """Running sums along rows that end in exactly 1, so that no draw lands on an impossible entry."""
    sums = probabilities.cumsum(axis=-1)
    return sums / sums[..., -1:]


def _direction(stride: int, first: Floats, matrix: Floats) -> Direction:
    width = whole_lanes(len(first))
    shape = width // WIDTH, len(first), WIDTH
    (message, padding), (tiles, log_weights) = np.zeros((2, width)), aligned(2, *shape)
    depths, sources = np.zeros(shape[0], np.int64), np.zeros(shape, np.uint16)
    way = Direction(stride, message, padding, tiles, depths, sources, log_weights)
    lay_out(matrix.copy(), first.copy(), way)
    return way


class _Sweeper:
    """A pass in one direction, which can be stopped and resumed."""

    def __init__(self, way: Direction, seen: Likelihoods, out: Floats, counting: bool = False) -> None:
        self._way, self._seen, self._out = way, seen, out
        self._states = states = seen.logs.shape[1]
        size = states if counting else 0
        vectors = aligned(modes.VECTORS, len(way.first))
        ratios = aligned(len(way.tiles), size, WIDTH) if counting else np.empty((0, 0, WIDTH))
        self._own = Pass(vectors, np.empty((states, WIDTH)), ratios, np.zeros((size, size)))
        self.impossible = -1

    def run(self, offsets: Any, mode: int, resume: bool = False) -> Floats:
        """The log of what the message was divided by in each run of steps."""
        log_scales = np.zeros(len(offsets) - 1)
        if self.impossible < 0:
            self.impossible = sweep(
                self._way, self._own, self._seen, np.asarray(offsets), mode, resume, self._out, log_scales
            )
        return log_scales

    def run_or_raise(self, offsets: Any, mode: int) -> Floats:
        log_scales = self.run(offsets, mode)
        if self.impossible >= 0:
            raise ImpossibleStepError.at(self.impossible)
        return log_scales

    def log_message(self) -> Floats:
        message = self._own.vectors[modes.CURRENT, : self._states]
        return np.log(message) if message[0] > 0 else message

    def transitions(self) -> Floats:
        """Expected counts from the state of row i to that of column j, in the order of time."""
        if not self._own.counts.size:
            return _UNUSED
        plain = (self._own.ratios * self._way.tiles).swapaxes(0, 1).reshape(self._states, -1)
        counts = plain[:, : self._states] + self._own.counts
        return counts if self._way.stride > 0 else counts.T


class Chain:
    """Start and transition probabilities, in the forms that the kernels read."""

    def __init__(self, start: Floats, transition: Floats) -> None:
        self.start, self.transition = start, transition

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.start, self.transition)

    @cached_property
    def _forward(self) -> Direction:
        return _direction(1, self.start, self.transition)

    @cached_property
    def _backward(self) -> Direction:
        return _direction(-1, np.ones(len(self.start)), self.transition.T)

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        return padded(log_of(self.start), -np.inf), padded(log_of(self._forward.tiles))

    def _splits(self, offsets: Offsets) -> bool:
        """Whether this is one sequence, long enough for a thread at each end."""
        steps = int(offsets[-1])
        return len(offsets) == 2 and steps > 2 and threads_for(steps * len(self._forward.first)) > 1

    def filter(self, seen: Likelihoods, offsets: Offsets) -> Floats:
        out = np.empty((offsets[-1], len(self.start)))
        _Sweeper(self._forward, seen, out).run_or_raise(offsets, modes.FILTER)
        return out

    def log_likelihoods(self, seen: Likelihoods, offsets: Offsets) -> Floats:
        """The log-likelihood of each sequence."""
        if self._splits(offsets):
            middle = offsets[1] // 2
            ends = [_Sweeper(way, seen, _UNUSED) for way in (self._forward, self._backward)]
            halves = [0, middle], [middle + 1, offsets[1]]
            scales = Team(2).run(lambda end: ends[end].run(halves[end], modes.NOTHING))
            row = seen.rows[middle]
            meeting = ends[0].log_message() + seen.logs[row] + seen.shifts[row] + ends[1].log_message()
            if max(end.impossible for end in ends) < 0 and meeting.max() > -np.inf:
                return scales[0] + scales[1] + np.logaddexp.reduce(meeting)
        return _Sweeper(self._forward, seen, _UNUSED).run_or_raise(offsets, modes.NOTHING)

    def smooth(self, seen: Likelihoods, offsets: Offsets, counting: bool = False) -> Smoothed:
        out = rows_with_slack(offsets[-1], len(self.start))
        mode, splits = modes.COUNT if counting else modes.SMOOTH, self._splits(offsets)
        forward = _Sweeper(self._forward, seen, out, counting)
        backward = _Sweeper(self._backward, seen, out, counting and splits)
        if not splits:
            backward.run(offsets, modes.MESSAGE)  # if it fails, the forward pass finds the first bad step
            log_likelihood = forward.run_or_raise(offsets, mode).sum()
            return Smoothed(out, log_likelihood, forward.transitions())

        # Each pass stores its messages up to the middle, and then meets those that the other stored.
        ends, team = (forward, backward), Team(2)
        halves = [0, offsets[1] // 2], [offsets[1] // 2, offsets[1]]
        inward = team.run(lambda end: ends[end].run(halves[end], modes.MESSAGE))
        outward = team.run(lambda end: ends[end].run(halves[1 - end], mode, resume=True))
        if forward.impossible >= 0:
            raise ImpossibleStepError.at(forward.impossible)
        return Smoothed(out, inward[0][0] + outward[0][0], forward.transitions() + backward.transitions())

    def viterbi(self, seen: Likelihoods, offsets: Offsets) -> NDArray[np.int64]:
        """This runs forward only, so that equally good paths are chosen alike on any number of threads."""
        log_start, log_tiles = self._logs
        path = np.empty(offsets[-1], dtype=np.int64)
        choices = np.empty(((offsets[1:] - offsets[:-1]).max(), len(self.start)), dtype=np.uint16)
        impossible = best_paths(
            log_start, log_tiles, seen, offsets, aligned(3, len(log_start)), choices, path
        )
        if impossible >= 0:
            raise ImpossibleStepError.at(impossible)
        return path

    def sample(self, steps: int, rng: np.random.Generator) -> NDArray[np.int64]:
        path = np.empty(steps, dtype=np.int64)
        walk(cumulative(np.vstack([self.transition, self.start])), rng.random(steps), path)
        return path
