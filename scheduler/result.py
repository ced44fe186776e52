"""What every inference method returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.display import MOST_ROWS, data_frame, html_table
from beliefmesh.base.errors import InputError
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.scheduler.result_table import columns_of


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """An answer, and how far it can be trusted. Each method's subclass adds what it can work out.

    `probabilities` has one entry for every state, laid out by `variables.offsets`, or is None if the
    task gave no marginals. `joint` has one axis for each variable of `query`. `bounds` brackets `log_z`,
    or the best `log_score` when the task is "map". `method` names what was run.
    """

    graph: FrozenGraph
    evidence: Evidence
    task: str
    method: str
    exact: bool
    converged: bool
    iterations: int = 0
    residual: float = 0.0
    probabilities: NDArray[np.float64] | None = None
    query: tuple[int, ...] | None = None
    joint: NDArray[np.float64] | None = None

    @property
    def variables(self) -> Variables:
        return self.graph.variables

    @cached_property
    def log_z(self) -> float | None:
        """ln Z with the evidence applied: for a Bayesian network, the log probability of the evidence."""
        return None

    @cached_property
    def assignment(self) -> NDArray[np.int64] | None:
        """A state index for each variable id: by default, the one with the largest marginal."""
        return None if self.probabilities is None else self.likeliest_states()

    def likeliest_states(self) -> NDArray[np.int64]:
        """For each variable on its own, the state with the largest marginal."""
        probabilities, starts = self._all_marginals(), self.variables.offsets[:-1]
        largest = np.maximum.reduceat(probabilities, starts).repeat(self.variables.cardinalities)
        winners = np.flatnonzero(probabilities == largest)
        return winners[np.searchsorted(winners, starts)] - starts

    @cached_property
    def log_score(self) -> float | None:
        """The natural log of the product of all factors, and of any soft evidence, at `assignment`."""
        return None if self.assignment is None else self.score(self.assignment)

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        value = None if not self.exact else self.log_score if self.task == "map" else self.log_z
        return None if value is None else (value, value)

    def score(self, assignment: NDArray[np.integer]) -> float:
        """The `log_score` that another assignment would have."""
        return self.graph.log_score(assignment) + self.evidence.log_likelihood(assignment)

    def marginal(self, variable: VariableKey) -> NDArray[np.float64]:
        """The probabilities of one variable's states, in their declared order."""
        index = self.variables.id_of(variable)
        start, stop = self.variables.offsets[index : index + 2]
        return self._all_marginals()[start:stop].copy()

    def marginals(self, variables: Iterable[VariableKey] | None = None) -> NDArray[np.float64]:
        """An (n, states) array for these variables, or for all. Shorter rows are padded with zeros."""
        probabilities, sizes = self._all_marginals(), self.variables.cardinalities
        ids = np.arange(len(sizes)) if variables is None else self._ids_of(variables)
        if ids.size == 0:
            return np.empty((*ids.shape, 0))
        if sizes.min() == sizes.max():
            return probabilities.reshape(len(sizes), -1).take(ids, axis=0)
        states = np.arange(sizes[ids].max())
        table = probabilities.take(self.variables.offsets[ids, None] + states, mode="clip")
        return np.where(states < sizes[ids, None], table, 0.0)

    def factor_belief(self, factor: int) -> NDArray[np.float64]:
        """The joint probabilities of a factor's variables, in the shape of its table."""
        raise InputError(f"This result ({self.method}, task {self.task!r}) holds no factor beliefs.")

    def _ids_of(self, variables: Iterable[VariableKey]) -> NDArray[np.integer]:
        if isinstance(variables, np.ndarray) and variables.dtype.kind in "iu" and variables.size:
            for extreme in (variables.min(), variables.max()):
                self.variables.id_of(extreme)
            return variables
        return np.array([self.variables.id_of(variable) for variable in variables], dtype=np.int64)

    def _all_marginals(self) -> NDArray[np.float64]:
        if self.probabilities is None:
            raise InputError('This result holds no marginals. Ask for task="marginals", with no query.')
        return self.probabilities

    def status(self) -> str:
        """One line that says what was run and how it ended."""
        if self.exact:
            return f"{self.method}: exact"
        ending = "converged" if self.converged else "NOT converged"
        steps = f"{self.iterations:,} iteration{'' if self.iterations == 1 else 's'}"
        return f"{self.method}: approximate, {ending} after {steps} (residual {self.residual:.2g})"

    def to_pandas(self) -> Any:
        """A data frame of the marginals, joint, assignment or log Z, whichever was asked for."""
        return data_frame(columns_of(self)[0], self)

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], *columns_of(self, MOST_ROWS))

    def __repr__(self) -> str:
        return f"<Result: {self.task} of {len(self.variables):,} variables by {self.status()}>"
