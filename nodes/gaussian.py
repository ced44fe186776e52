"""The graph of Gaussian variables that users build."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.gaussian_arrays import Floats
from beliefmesh.nodes.gaussian_terms import matrix_entries, whitened_rows
from beliefmesh.nodes.graph import FactorGraph
from beliefmesh.nodes.rules.gaussian import LinearFactors, MatrixEntries
from beliefmesh.nodes.variables import VariableKey, Variables

MOST_SIZE = 4096


class _Registry(FactorGraph):
    """Names, ids and the checks on scopes, as in a discrete graph. A size stands as a number of states."""

    def resolve(self, scopes: ArrayLike, first_factor: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The ids and the sizes of the scopes' variables."""
        self.num_factors = first_factor
        ids = self._checked_scopes(scopes)
        return ids, self._cardinalities[ids]

    def ids_of(self, scope: Iterable[VariableKey]) -> list[int]:
        return [self._id_of(variable) for variable in scope]


class GaussianGraph:
    """Real scalars and vectors with a joint Gaussian density.

    It starts empty, or with one scalar for each row of a symmetric positive definite matrix, sparse or
    dense: p(x) ∝ exp(−xᵀ · precision · x / 2 + potentialᵀ · x), whose mean solves precision · x = potential.
    Variables and linear-Gaussian factors can be added to either. Ids count from 0.
    """

    def __init__(self, precision: Any = None, potential: Any = None) -> None:
        self._registry = _Registry()
        self._batches: list[LinearFactors] = []
        self.matrix: tuple[MatrixEntries, ...] = ()
        self.num_factors = 0
        if precision is not None:
            self.matrix = matrix_entries(precision, potential)
            self.add_variables(len(self.matrix[0]))
        elif potential is not None:
            raise InputError("A potential needs its precision matrix.")

    @classmethod
    def from_entries(cls, matrix: tuple[MatrixEntries, ...]) -> Self:
        """The graph of a matrix that `matrix_entries` has already checked."""
        graph = cls()
        graph.matrix = matrix
        graph.add_variables(len(matrix[0]))
        return graph

    def __repr__(self) -> str:
        couplings = f", {len(self.matrix[1]):,} couplings" if self.matrix else ""
        return f"GaussianGraph({self.num_variables:,} variables{couplings}, {self.num_factors:,} factors)"

    @property
    def num_variables(self) -> int:
        return self._registry.num_variables

    @property
    def variables(self) -> Variables:
        """The variables' names. Their `cardinalities` are their sizes."""
        return self._registry.variables

    def add_variable(self, name: str, size: int = 1) -> int:
        """Add a named vector of `size` numbers, and return its id."""
        return self._registry.add_variable(name, _checked_size(size))

    def add_variables(self, count: int, size: int = 1) -> NDArray[np.int64]:
        """Add unnamed vectors of `size` numbers, and return their ids."""
        return self._registry.add_variables(count, _checked_size(size))

    def add_factor(
        self,
        scope: Iterable[VariableKey],
        matrices: Sequence[ArrayLike],
        value: ArrayLike,
        covariance: ArrayLike,
    ) -> int:
        """Say that Σ matrices[k] · scope[k] ~ N(value, covariance), and return the factor's id.

        A matrix may be one number. A covariance is a matrix, its diagonal or one variance.
        """
        if isinstance(scope, str) or not isinstance(scope, Iterable):
            raise InputError(f"A scope is a list of variables: write [{scope!r}].")
        return int(self.add_factors([self._registry.ids_of(scope)], matrices, value, covariance)[0])

    def add_factors(
        self, scopes: ArrayLike, matrices: Sequence[ArrayLike], values: ArrayLike, covariances: ArrayLike
    ) -> NDArray[np.int64]:
        """Add m factors of one shape, with `scopes` of shape (m, arity), and return their ids.

        Each matrix, the values and the covariances are shared, or else have a first axis of length m.
        """
        variables, sizes = self._registry.resolve(scopes, self.num_factors)
        ids = np.arange(self.num_factors, self.num_factors + len(variables))
        if not len(ids):
            return ids
        if not sizes.size or (sizes != sizes[0]).any():
            raise InputError("Factors added together need one or more variables each, of the same sizes.")
        shape = tuple(sizes[0].tolist())
        rows = whitened_rows(len(ids), shape, matrices, values, covariances)
        self._batches.append(LinearFactors(ids, variables, rows, shape))
        self.num_factors += len(ids)
        return ids.copy()

    def factor_groups(self) -> list[LinearFactors]:
        """The added factors, with one group for each shape."""
        alike = defaultdict(list)
        for batch in self._batches:
            alike[batch.sizes, batch.values.shape[1]].append(batch)
        self._batches = [_joined(parts) if len(parts) > 1 else parts[0] for parts in alike.values()]
        return list(self._batches)

    def components(self, group: LinearFactors) -> NDArray[np.int64]:
        """For each column of each factor's A, its place among all variables' numbers laid end to end."""
        within = np.concatenate([np.arange(size) for size in group.sizes])
        return self.variables.offsets[group.scopes].repeat(group.sizes, axis=1) + within

    def to_matrix(self) -> tuple[Any, Floats]:
        """The whole graph's sparse precision matrix and its potential, with vectors laid end to end."""
        from scipy import sparse

        size = int(self.variables.offsets[-1])
        precision, potential = sparse.csr_array((size, size)), np.zeros(size)
        if self.matrix:
            own, pairs = self.matrix
            upper = sparse.coo_array((pairs.values[:, 0], tuple(pairs.scopes.T)), (size, size))
            precision += (
                upper + upper.T + sparse.coo_array((own.values[:, 0], (own.ids, own.ids)), (size, size))
            )
            potential[: len(own)] = own.values[:, 1]
        for group in self.factor_groups():
            rows = group.values.reshape(-1, group.values.shape[2])
            columns = self.components(group).repeat(group.values.shape[1], axis=0)
            starts = np.arange(len(rows) + 1) * columns.shape[1]
            design = sparse.csr_array((rows[:, :-1].ravel(), columns.ravel(), starts), (len(rows), size))
            precision, potential = precision + design.T @ design, potential + design.T @ rows[:, -1]
        return precision.tocsr(), potential


def _joined(parts: Sequence[LinearFactors]) -> LinearFactors:
    ids, scopes, values = map(np.concatenate, zip(*((p.ids, p.scopes, p.values) for p in parts), strict=True))
    return LinearFactors(ids, scopes, values, parts[0].sizes)


def _checked_size(size: int) -> int:
    if not isinstance(size, int | np.integer) or not 1 <= size <= MOST_SIZE:
        raise InputError(f"A variable's size must be a whole number from 1 to {MOST_SIZE:,}, not {size!r}.")
    return size
