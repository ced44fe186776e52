"""What belief propagation returns for a Gaussian graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.display import MOST_ROWS, data_frame, html_table
from beliefmesh.nodes.gaussian_arrays import Floats
from beliefmesh.nodes.variables import VariableKey, Variables
from beliefmesh.scheduler.bp.in_memory import Solution
from beliefmesh.scheduler.bp.part import Part
from beliefmesh.scheduler.gaussian.standard import Beliefs
from beliefmesh.scheduler.result_table import Columns, first_entries, variable_keys


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianResult:
    """Converged means are right on any graph. Variances are right only if `exact`, which needs a forest.

    `mean` and `variance` are (variables,) if all are scalars. Otherwise they are (variables, size), and
    NaN pads the shorter rows. A run that has `diverged` gives only NaN.
    """

    variables: Variables
    method: str
    exact: bool
    converged: bool
    diverged: bool
    iterations: int
    residual: float
    beliefs: Beliefs
    part: Part
    solution: Solution

    @cached_property
    def mean(self) -> Floats:
        return self._by_variable(self.beliefs.means)

    @cached_property
    def variance(self) -> Floats:
        sizes, variances = self.variables.cardinalities, np.empty_like(self.beliefs.means)
        for size, covariances in self.beliefs.covariances.items():
            variances[(sizes == size).repeat(sizes)] = covariances.diagonal(axis1=1, axis2=2).ravel()
        return self._by_variable(variances)

    def marginal(self, variable: VariableKey) -> tuple[Floats, Floats]:
        """One variable's (size,) mean and (size, size) covariance."""
        index = self.variables.id_of(variable)
        start, stop = self.variables.offsets[index : index + 2].tolist()
        covariance = self.beliefs.covariances[stop - start][self._ranks[index]]
        return self.beliefs.means[start:stop].copy(), covariance.copy()

    @cached_property
    def _ranks(self) -> NDArray[np.int64]:
        """Each variable's place among those of its size."""
        ranks = np.empty(len(self.variables), np.int64)
        for size, covariances in self.beliefs.covariances.items():
            ranks[self.variables.cardinalities == size] = np.arange(len(covariances))
        return ranks

    def _by_variable(self, numbers: Floats) -> Floats:
        sizes = self.variables.cardinalities
        if len(numbers) == len(sizes):
            return numbers
        table = np.full((len(sizes), sizes.max()), np.nan)
        table[np.arange(sizes.max()) < sizes[:, None]] = numbers
        return table

    def status(self) -> str:
        """One line that says what was run and how it ended."""
        if self.exact:
            return f"{self.method}: exact"
        steps = f"after {self.iterations:,} iteration{'' if self.iterations == 1 else 's'}"
        if self.diverged:
            return (
                f"{self.method}: NOT converged, it diverged {steps}. The precision matrix is not "
                "positive definite, or its loops are too strong for BP"
            )
        ending = "converged" if self.converged else "NOT converged"
        return (
            f"{self.method}: means {ending} {steps} (residual {self.residual:.2g}); "
            "variances are approximate, since the graph may have loops"
        )

    def to_pandas(self) -> Any:
        """A data frame of means and variances. Vector variables have a row for each `component`."""
        return data_frame(self._columns(None), self)

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self._columns(MOST_ROWS), len(self.beliefs.means))

    def _columns(self, most: int | None) -> Columns:
        ids, components = first_entries(self.variables, most)
        columns = {"variable": variable_keys(self.variables, ids)}
        if self.mean.ndim == 1:
            return {**columns, "mean": self.mean[ids], "variance": self.variance[ids]}
        place = ids, components
        return {
            **columns,
            "component": components,
            "mean": self.mean[place],
            "variance": self.variance[place],
        }

    def __repr__(self) -> str:
        return f"<Result: {len(self.variables):,} Gaussian variables by {self.status()}>"
