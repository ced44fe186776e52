"""Hidden Markov models."""

import copy
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import ConvergenceWarning, InputError, TooLargeError
from beliefmesh.base.execution import Executor
from beliefmesh.models.series.chain import Chain, log_of
from beliefmesh.models.series.em import SeriesModel, chosen_parameters, generator, whole_number
from beliefmesh.models.series.emissions import (
    CategoricalEmission,
    CustomEmission,
    Emission,
    distributions,
    names_of,
    normalised,
)
from beliefmesh.models.series.sequences import Sequences, Shards
from beliefmesh.nodes.gaussian_arrays import Floats, read_only

if TYPE_CHECKING:
    from beliefmesh.nodes.graph import FactorGraph

MOST_STATES = 2**16  # Viterbi keeps two bytes for each choice
PARAMETERS = ("start", "transition", "emission")


class HMM(SeriesModel):
    """A hidden Markov model. Its answers are exact, and no probability is lost to underflow.

    Methods take one sequence, a list of sequences, or sequences laid end to end with their `lengths`,
    and answer in the same form. NaN or None marks a missing observation. With `cluster`, the sequences
    are divided among its workers.

    Args:
        start: (K,) probabilities of the first state.
        transition: (K, K), where row i holds the probabilities of the state that follows i.
        emission: A (K, symbols) matrix of probabilities, a `CategoricalEmission`, a `GaussianEmission`,
            or a function from T observations to their (T, K) log-likelihoods.
        states: Names for the states.
    """

    def __init__(
        self, start: ArrayLike, transition: ArrayLike, emission: Any, states: Iterable[str] | None = None
    ) -> None:
        first = distributions(start, 1, "The start distribution")
        count = len(first)
        if count > MOST_STATES:
            raise TooLargeError(f"An HMM has at most {MOST_STATES:,} states, not {count:,}.")
        matrix = distributions(transition, 2, "The transition matrix")
        if matrix.shape != (count, count):
            raise InputError(
                f"With {count} states, the transition matrix has shape {(count, count)}, not {matrix.shape}."
            )
        if callable(emission) or hasattr(emission, "log_likelihoods"):
            emission = CustomEmission(emission, count)
        self._emission = emission if isinstance(emission, Emission) else CategoricalEmission(emission)
        if self._emission.states != count:
            raise InputError(f"There are {count} states, but the emission has {self._emission.states} rows.")
        self._chain = Chain(first, matrix)
        self.states = names_of(states, count, "The states")

    @classmethod
    def guess(
        cls,
        observations: Any,
        states: int,
        emission: str = "gaussian",
        *,
        lengths: ArrayLike | None = None,
        seed: int | None = 0,
    ) -> Self:
        """A model to start `fit` from. `emission` is "gaussian", "diagonal" or "categorical"."""
        from beliefmesh.models.series.hmm_guess import guess_parameters

        return cls(*guess_parameters(observations, lengths, states, emission, generator(seed)))

    def __repr__(self) -> str:
        return f"HMM({self.num_states:,} states, {self._emission!r})"

    @property
    def num_states(self) -> int:
        return len(self._chain.start)

    @property
    def start(self) -> Floats:
        return read_only(self._chain.start)

    @property
    def transition(self) -> Floats:
        return read_only(self._chain.transition)

    @property
    def emission(self) -> Any:
        """A `CategoricalEmission`, a `GaussianEmission`, or the user's own."""
        return self._emission.model if isinstance(self._emission, CustomEmission) else self._emission

    def filter(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """(T, K) probabilities of each step's state, given the observations up to that step."""
        sequences = self._sequences(observations, lengths)
        return sequences.per_step(self._shards(sequences, cluster).map(self._run, Chain.filter))

    def smooth(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """(T, K) probabilities of each step's state, given the whole sequence."""
        sequences = self._sequences(observations, lengths)
        parts = self._shards(sequences, cluster).map(self._run, Chain.smooth)
        return sequences.per_step([part.posteriors for part in parts])

    def viterbi(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """The most probable path, as (T,) state indices."""
        sequences = self._sequences(observations, lengths)
        return sequences.per_step(self._shards(sequences, cluster).map(self._run, Chain.viterbi))

    def log_likelihood(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """ln P(observations): a number for one sequence, and an array for several."""
        sequences = self._sequences(observations, lengths)
        return sequences.per_sequence(self._shards(sequences, cluster).map(self._run, Chain.log_likelihoods))

    def sample(self, steps: int, seed: Any = None) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """A random path of states, and its observations. Symbols are given by their indices."""
        size = getattr(self._emission, "size", 1)
        require_memory(24 * (1 + size) * whole_number(steps, "steps"), f"A sample of {steps:,} steps")
        rng = generator(seed)
        path = self._chain.sample(steps, rng)
        return path, self._emission.sample(path, rng)

    def fit(
        self,
        observations: Any,
        lengths: ArrayLike | None = None,
        *,
        learn: Iterable[str] | None = None,
        max_iter: int = 1000,
        tol: float = 1e-7,
        cluster: Executor | None = None,
    ) -> Self:
        """Improve this model by Baum-Welch, and return it. A probability of zero stays zero.

        Args:
            learn: Which of "start", "transition" and "emission" to change. By default, all that can be.
            tol: Stop once the log-likelihood gains less than this for each step. 0 runs `max_iter` updates.
        """
        is_fixed = isinstance(self._emission, CustomEmission) and not self._emission.learns
        default = ("start", "transition") if is_fixed else PARAMETERS
        chosen = chosen_parameters(default if learn is None else learn, PARAMETERS)
        if is_fixed and "emission" in chosen:
            raise InputError("To be learnt, an emission needs the methods statistics and refitted.")
        self._fit(self._shards(self._sequences(observations, lengths), cluster), chosen, max_iter, tol)
        for state in self._emission.collapsed:
            message = f"State {state} has collapsed onto one value, which inflates the likelihood."
            warnings.warn(f"{message} Try fewer states, or another start.", ConvergenceWarning, stacklevel=2)
        return self

    def to_factor_graph(self, observations: Any, lengths: ArrayLike | None = None) -> "FactorGraph":
        """The posterior as a graph whose variable t is the state at step t, and whose Z is the likelihood."""
        from beliefmesh.nodes.graph import FactorGraph

        sequences = self._sequences(observations, lengths)
        logs = np.concatenate(self._shards(sequences, None).map(self._log_table))
        logs[sequences.first_steps()] += log_of(self._chain.start)
        graph = FactorGraph()
        steps = graph.add_variables(sequences.steps, self.num_states)
        graph.add_factors(steps[:, None], logs, log=True)
        earlier = np.flatnonzero(sequences.linked_steps())
        graph.add_factors(np.column_stack([earlier, earlier + 1]), self._chain.transition)
        return graph

    def _sequences(self, observations: Any, lengths: ArrayLike | None) -> Sequences:
        return Sequences.of(observations, lengths, self._emission.step_ndim).converted(self._emission.encode)

    def _shards(self, sequences: Sequences, cluster: Executor | None) -> Shards:
        what = f"Inference over {sequences.steps:,} steps of {self.num_states:,} states"
        require_memory(16 * sequences.steps * self.num_states, what, "Pass fewer sequences at a time.")
        return Shards(sequences, max(self.num_states, 8), cluster)

    def _run(self, batch: Sequences, method: Any) -> Any:
        return method(self._chain, self._emission.likelihoods(batch.values), batch.offsets)

    def _log_table(self, batch: Sequences) -> Floats:
        seen = self._emission.likelihoods(batch.values)
        return seen.logs[seen.rows] + seen.shifts[seen.rows, None]

    def _expect(self, batch: Sequences, learn: frozenset[str]) -> tuple[Any, ...]:
        seen = self._emission.likelihoods(batch.values)
        posteriors, log_likelihood, transitions = self._chain.smooth(seen, batch.offsets, counting=True)
        emitted = self._emission.statistics(batch.values, posteriors) if "emission" in learn else ()
        return log_likelihood, posteriors[batch.first_steps()].sum(axis=0), transitions, *emitted

    def _maximise(self, statistics: list[Any], learn: frozenset[str]) -> Self:
        starts, transitions, *emitted = statistics
        model = copy.copy(self)
        model._chain = Chain(
            normalised(starts, self._chain.start) if "start" in learn else self._chain.start,
            normalised(transitions, self._chain.transition)
            if "transition" in learn
            else self._chain.transition,
        )
        if "emission" in learn:
            model._emission = self._emission.refitted(tuple(emitted))
        return model
