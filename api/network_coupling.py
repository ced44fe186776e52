"""What the caller of `propagate` said about how classes go together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.network_location import Location, is_path
from beliefmesh.formats.network_tables import read_compatibility
from beliefmesh.models.network import coupling


@dataclass(frozen=True)
class Coupling:
    """With neither `homophily` nor a `matrix`, it is estimated. `classes` names the matrix's rows."""

    homophily: float | None = None
    matrix: coupling.Matrix | None = None
    classes: list[str] | None = None

    @classmethod
    def of(cls, homophily: float | None, matrix: Any, filesystem: Any) -> Self:
        if homophily is not None and matrix is not None:
            raise InputError("Give homophily or a compatibility matrix, not both.")
        if homophily is not None:
            coupling.check_homophily(homophily)
        if matrix is None:
            return cls(homophily)
        if is_path(matrix):
            classes, values = read_compatibility(file := Location.of(matrix, filesystem))
            try:
                return cls(None, coupling.checked_matrix(values), classes)
            except InputError as error:
                raise FormatError(file, str(error)) from None
        if not hasattr(matrix, "columns"):
            return cls(None, coupling.checked_matrix(matrix))
        if set(getattr(matrix, "index", ())) == set(matrix.columns):
            matrix = matrix.loc[list(matrix.columns)]
        return cls(None, coupling.checked_matrix(matrix), [str(name) for name in matrix.columns])

    @property
    def estimated(self) -> bool:
        return self.homophily is None and self.matrix is None

    def check(self, classes: list[str]) -> None:
        if len(classes) < 2:
            raise InputError(f"All known nodes are {classes[0]!r}. Label some of another class too.")
        if self.matrix is not None and len(self.matrix) != len(classes):
            listed = ", ".join(classes[:10])
            raise InputError(
                f"The compatibility matrix is for {len(self.matrix)} classes, "
                f"but there are {len(classes)}: {listed}."
            )

    def matrix_for(self, tallies: Sequence[coupling.EdgeTally], known_share: float) -> coupling.Matrix:
        """In the form that `Links` takes."""
        if self.homophily is not None:
            return coupling.normalised(coupling.from_homophily(self.homophily, len(tallies[0].pairs)))
        if self.matrix is not None:
            return coupling.normalised(self.matrix)
        return coupling.normalised(coupling.estimate(tallies, known_share))
