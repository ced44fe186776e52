"""Linear dynamical systems with Gaussian noise."""

from collections.abc import Iterable
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.base.budget import require_memory
from beliefmesh.base.display import data_frame, html_table
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.models.series import lds_learning
from beliefmesh.models.series.dynamics import PARAMETERS, Dynamics
from beliefmesh.models.series.em import SeriesModel, chosen_parameters, generator, whole_number
from beliefmesh.models.series.gaps import Pattern, partial_patterns
from beliefmesh.models.series.sequences import Sequences, Shards, real_rows
from beliefmesh.nodes.gaussian_arrays import Floats, covariance, finite, read_only, vector

if TYPE_CHECKING:
    from beliefmesh.nodes.gaussian import GaussianGraph

_LEARNT_BY_DEFAULT = ("transition", "emission", "transition_cov", "emission_cov", "start_mean")


class Gaussians(NamedTuple):
    """A Gaussian for each step: `mean` is (T, size), and `covariance` is (T, size, size)."""

    mean: Floats
    covariance: Floats

    @property
    def variance(self) -> Floats:
        return self.covariance.diagonal(axis1=-2, axis2=-1)

    def to_pandas(self) -> Any:
        """A data frame with a row for each step: `mean0`, `mean1`, ..., and then `variance0`, ..."""
        return data_frame(self._columns())

    def _repr_html_(self) -> str:
        steps = self.mean[..., 0].size
        return html_table(f"Gaussians for {steps:,} steps", self._columns(), steps)

    def _columns(self) -> dict[str, Any]:
        """A batch of sequences of one length runs on, after columns that say the sequence and the step."""
        columns: dict[str, Any] = {}
        if self.mean.ndim == 3:
            columns["sequence"], columns["step"] = np.indices(self.mean.shape[:2]).reshape(2, -1)
        for name, values in (("mean", self.mean), ("variance", self.variance)):
            columns |= {f"{name}{index}": values[..., index].reshape(-1) for index in range(values.shape[-1])}
        return columns


def _parameter(name: str) -> Any:
    return property(lambda model: read_only(getattr(model._dynamics, name)))


class LDS(SeriesModel):
    """A linear dynamical system, with n numbers in a state x and m in an observation y:

        x[0]     ~ N(start_mean, start_cov)
        x[t + 1] ~ N(transition · x[t] + transition_offset, transition_cov)
        y[t]     ~ N(emission · x[t] + emission_offset, emission_cov)

    A covariance is a matrix, its diagonal or one variance. `emission_cov` must be positive definite, and
    the others may be singular. Methods take one (T, m) sequence, a list of them, or sequences laid end to
    end with their `lengths`, and answer in the same form. NaN marks a missing entry. With `cluster`, the
    sequences are divided among its workers.
    """

    transition, emission, transition_cov, emission_cov = map(_parameter, PARAMETERS[:4])
    start_mean, start_cov, transition_offset, emission_offset = map(_parameter, PARAMETERS[4:])

    def __init__(
        self,
        transition: ArrayLike,
        emission: ArrayLike,
        transition_cov: ArrayLike,
        emission_cov: ArrayLike,
        start_mean: ArrayLike,
        start_cov: ArrayLike,
        transition_offset: ArrayLike = 0.0,
        emission_offset: ArrayLike = 0.0,
    ) -> None:
        moves = np.atleast_2d(finite(transition, "transition"))
        loadings, size = np.atleast_2d(finite(emission, "emission")), len(moves)
        if moves.shape != (size, size) or not moves.size:
            raise InputError(f"transition must be a square matrix, not of shape {moves.shape}.")
        if loadings.shape[1:] != (size,) or not loadings.size:
            raise InputError(f"emission must have shape (observed, {size}), not {loadings.shape}.")
        self._dynamics = Dynamics(
            transition=moves,
            emission=loadings,
            transition_cov=covariance(transition_cov, size, "transition_cov", singular=True),
            emission_cov=covariance(emission_cov, len(loadings), "emission_cov"),
            start_mean=vector(start_mean, size, "start_mean"),
            start_cov=covariance(start_cov, size, "start_cov", singular=True),
            transition_offset=vector(transition_offset, size, "transition_offset"),
            emission_offset=vector(emission_offset, len(loadings), "emission_offset"),
        )

    @classmethod
    def guess(cls, observations: Any, states: int, *, lengths: ArrayLike | None = None) -> Self:
        """A model with `states` numbers in its state, to start `fit` from."""
        sequences = Sequences.of_unknown_size(observations, lengths)
        size = whole_number(states, "The number of states", 1)
        return cls(*astuple(lds_learning.guess(sequences, size)))

    def __repr__(self) -> str:
        return "LDS({1} in a state, {0} in an observation)".format(*self.emission.shape)

    def filter(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """`Gaussians` for each step's state, given the observations up to that step."""
        return self._states(self._sequences(observations, lengths), cluster, smooths=False)

    def smooth(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """`Gaussians` for each step's state, given the whole sequence."""
        return self._states(self._sequences(observations, lengths), cluster, smooths=True)

    def log_likelihood(
        self, observations: Any, lengths: ArrayLike | None = None, *, cluster: Executor | None = None
    ) -> Any:
        """ln p(observations): a number for one sequence, and an array for several."""
        sequences = self._sequences(observations, lengths)
        return sequences.per_sequence(self._shards(sequences, cluster, 0).map(self._dynamics.log_likelihoods))

    def forecast(
        self,
        observations: Any,
        steps: int,
        lengths: ArrayLike | None = None,
        *,
        states: bool = False,
        cluster: Executor | None = None,
    ) -> Any:
        """`Gaussians` for the next `steps` observations, or `states`. Several sequences give a list."""
        sequences = self._sequences(observations, lengths)
        shards = self._shards(sequences, cluster, whole_number(steps, "steps", 1) * len(sequences))
        means, covariances = map(
            np.concatenate, zip(*shards.map(self._dynamics.forecast, steps), strict=True)
        )
        future = Gaussians(means, covariances) if states else self.observe(Gaussians(means, covariances))
        each = list(map(Gaussians, *future, strict=True))
        return each[0] if sequences.form == "one" else each

    def observe(self, states: Any) -> Any:
        """`Gaussians` for the observations that these states, or this list of them, would give."""
        if isinstance(states, list):
            return list(map(self.observe, states))
        model = self._dynamics
        require_memory(
            24 * states.mean[..., 0].size * model.emission_cov.size, "The observations' covariances"
        )
        spread = model.emission @ states.covariance @ model.emission.T
        mean = states.mean @ model.emission.T + model.emission_offset
        return Gaussians(mean, (spread + spread.mT) / 2 + model.emission_cov)

    def sample(self, steps: int, seed: Any = None) -> tuple[Floats, Floats]:
        """Random (steps, n) states, and their (steps, m) observations."""
        numbers = sum(self.emission.shape) * whole_number(steps, "steps")
        require_memory(32 * numbers, f"A sample of {steps:,} steps")
        return self._dynamics.sample(steps, generator(seed))

    def fit(
        self,
        observations: Any,
        lengths: ArrayLike | None = None,
        *,
        learn: Iterable[str] | None = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        cluster: Executor | None = None,
    ) -> Self:
        """Improve this model by EM, and return it.

        Args:
            learn: The names of the parameters to change. By default all but the two offsets, and
                `start_cov` only if there are more sequences than a state has numbers.
            tol: Stop once the log-likelihood gains less than this for each step. 0 runs `max_iter` updates.
        """
        sequences = self._sequences(observations, lengths)
        if learn is None:  # too few starts would drive their covariance to zero, slowly and for ever
            learn = _LEARNT_BY_DEFAULT + ("start_cov",) * (len(sequences) > len(self.transition))
        chosen = chosen_parameters(learn, PARAMETERS)
        return self._fit(self._shards(sequences, cluster, sequences.steps), chosen, max_iter, tol)

    def to_factor_graph(self, observations: Any, lengths: ArrayLike | None = None) -> "GaussianGraph":
        """The posterior as a graph whose variable t is the state at step t. No covariance may be singular."""
        from beliefmesh.nodes.gaussian import GaussianGraph

        sequences, model = self._sequences(observations, lengths), self._dynamics
        for name in ("start_cov", "transition_cov"):
            covariance(getattr(model, name), len(model.transition), f"For a factor graph, {name}")
        graph, earlier = GaussianGraph(), np.flatnonzero(sequences.linked_steps())
        graph.add_variables(sequences.steps, len(model.transition))
        graph.add_factors(sequences.first_steps()[:, None], [1.0], model.start_mean, model.start_cov)
        links = np.column_stack([earlier, earlier + 1])
        graph.add_factors(links, [-model.transition, 1.0], model.transition_offset, model.transition_cov)
        values, missing = sequences.values - model.emission_offset, np.isnan(sequences.values)
        complete = Pattern(np.arange(values.shape[1]), np.flatnonzero(~missing.any(axis=1)))
        for observed, steps in (complete, *partial_patterns(missing)):
            noise = model.emission_cov[np.ix_(observed, observed)]
            graph.add_factors(steps[:, None], [model.emission[observed]], values[steps][:, observed], noise)
        return graph

    def _sequences(self, observations: Any, lengths: ArrayLike | None) -> Sequences:
        observed = len(self._dynamics.emission)
        sequences = Sequences.of(observations, lengths, int(observed > 1))
        return sequences.converted(lambda values: real_rows(values, observed))

    def _shards(self, sequences: Sequences, cluster: Executor | None, kept_steps: int) -> Shards:
        observed, size = self._dynamics.emission.shape
        what = f"Inference over {kept_steps:,} steps of {size:,} states"
        require_memory(8 * kept_steps * (4 * size + 3) * size, what, "Pass fewer steps at a time.")
        return Shards(sequences, 4 * size * size + observed + 16, cluster)

    def _states(self, sequences: Sequences, cluster: Executor | None, smooths: bool) -> Any:
        parts = self._shards(sequences, cluster, sequences.steps).map(self._dynamics.posterior, smooths)
        means = sequences.per_step([part.means for part in parts])
        covariances = sequences.per_step([part.covariances for part in parts])
        return (
            list(map(Gaussians, means, covariances, strict=True))
            if sequences.form == "list"
            else Gaussians(means, covariances)
        )

    def _expect(self, batch: Sequences, learn: frozenset[str]) -> tuple[Any, ...]:
        return lds_learning.expect(self._dynamics, batch)

    def _maximise(self, statistics: list[Any], learn: frozenset[str]) -> Self:
        return type(self)(*astuple(lds_learning.maximise(self._dynamics, statistics, learn)))
