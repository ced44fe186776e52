"""The parameters of a linear dynamical system, and the passes over a batch of its sequences."""

from dataclasses import astuple, dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.models.series import kalman
from beliefmesh.models.series.sequences import Sequences, StepError
from beliefmesh.models.series.simd import aligned, kernel, padded, rows_with_slack, whole_lanes
from beliefmesh.nodes.gaussian_arrays import Floats, upper_root


class Posterior(NamedTuple):
    """The states of a batch. `links` is the sum of Cov(x[t + 1], x[t]), if it was asked for."""

    means: Floats
    covariances: Floats
    log_likelihoods: Floats
    links: Floats


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Checked parameters, named as in `LDS`."""

    transition: Floats
    emission: Floats
    transition_cov: Floats
    emission_cov: Floats
    start_mean: Floats
    start_cov: Floats
    transition_offset: Floats
    emission_offset: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return Dynamics, astuple(self)

    @cached_property
    def _system(self) -> kalman.System:
        observed, size = self.emission.shape
        both, width = observed + size, whole_lanes(observed + 2 * size)
        noise, loadings, constants = aligned(both, width), aligned(size, width), aligned(width)
        noise[:observed, :observed] = upper_root(self.emission_cov)
        noise[observed:, observed:both] = upper_root(self.transition_cov)
        loadings[:, :observed], loadings[:, observed:both] = self.emission.T, self.transition.T
        constants[:observed], constants[observed:both] = self.emission_offset, self.transition_offset
        start = padded(np.vstack([upper_root(self.start_cov), self.start_mean]))
        return kalman.System(noise, loadings, constants, start, np.arange(width, dtype=np.float64))

    def _forward(
        self, system: kalman.System, batch: Sequences, kept: int
    ) -> tuple[kalman.Trace, Floats, Floats]:
        """The trace of `kept` steps (all or none), the log-likelihoods, and the state after the last step."""
        size, (both, width) = len(self.transition), system.noise.shape
        top, noise = aligned(2, both, width)
        work = kalman.ForwardWork(
            aligned(*system.start.shape), noise, top, aligned(size, width), aligned(2, width), np.empty(both)
        )
        work.vectors[1] = 1.0
        trace = kalman.Trace(
            means=np.empty((kept, size)),
            corrections=rows_with_slack(kept, size),
            stage_for_step=np.empty(kept, dtype=np.int64),
            stages=np.empty((kept, 3, size, size)),  # pages that no stage reaches are never touched
        )
        logs = np.empty(len(batch))
        overflow = kalman.forward(system, work, batch.values, batch.offsets, trace, logs)
        if overflow >= 0:
            raise StepError(overflow, _OVERFLOW)
        return trace, logs, work.state

    def log_likelihoods(self, batch: Sequences) -> Floats:
        return self._forward(self._system, batch, 0)[1]

    def posterior(self, batch: Sequences, smooths: bool, with_links: bool = False) -> Posterior:
        return self._posterior(self._system, batch, smooths, with_links)

    def _posterior(
        self, system: kalman.System, batch: Sequences, smooths: bool, with_links: bool
    ) -> Posterior:
        trace, logs, _ = self._forward(system, batch, batch.steps)
        size, width = len(self.transition), system.start.shape[1]
        square = aligned(11, size, width)
        np.fill_diagonal(square[0], 1.0)
        work = kalman.BackwardWork(
            columns=system.columns,
            identity=square[0],
            stage=square[1:3],
            spread=square[3],
            top=square[4],
            block=square[5:7].reshape(2 * size, width),
            roots=square[7:9],
            moments=square[9:],
            vectors=aligned(3, width),
            pivots=np.empty(2 * size),
        )
        covariances, links = np.empty((batch.steps, size, size)), np.zeros((size * with_links, width))
        kalman.backward(work, trace, batch.offsets, smooths, covariances, links)
        return Posterior(trace.means, covariances, logs, links[:, :size])

    def forecast(self, batch: Sequences, steps: int) -> tuple[Floats, Floats]:
        """Means and covariances of the states at the next steps, with a row for each sequence."""
        unseen = Sequences(np.full((steps, len(self.emission)), np.nan), np.array([0, steps]))
        futures = []
        for start, stop in zip(batch.offsets[:-1], batch.offsets[1:], strict=True):
            past = Sequences(batch.values[start:stop], np.array([0, stop - start]))
            try:
                onward = self._system._replace(start=self._forward(self._system, past, 0)[2])
                futures.append(self._posterior(onward, unseen, False, False))
            except StepError:
                raise StepError(max(stop - 1, start), f"The forecast from here fails. {_OVERFLOW}") from None
        return np.stack([f.means for f in futures]), np.stack([f.covariances for f in futures])

    def sample(self, steps: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        observed, size = self.emission.shape
        noise = rng.standard_normal((steps, size))
        states = noise @ upper_root(self.transition_cov) + self.transition_offset
        states[:1] = noise[:1] @ upper_root(self.start_cov) + self.start_mean
        _accumulate(self.transition.copy(), states)
        if not np.isfinite(states).all():
            raise StepError(int(np.isfinite(states).all(axis=1).argmin()), _OVERFLOW)
        errors = rng.standard_normal((steps, observed)) @ upper_root(self.emission_cov)
        return states, states @ self.emission.T + self.emission_offset + errors


PARAMETERS = tuple(field.name for field in fields(Dynamics))
_OVERFLOW = "The numbers overflow: the system is unstable and unobserved, or an observation is huge."


@kernel
def _accumulate(transition: Floats, states: Floats) -> None:
    for step in range(1, len(states)):
        for i in range(len(transition)):
            for j in range(len(transition)):
                states[step, i] += transition[i, j] * states[step - 1, j]
