"""A Gaussian graph and its evidence in the engine's terms, and the engine's totals as moments."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.nodes.evidence import resolve_token
from beliefmesh.nodes.gaussian import GaussianGraph
from beliefmesh.nodes.gaussian_arrays import Floats, vector
from beliefmesh.nodes.rules.gaussian import message_width, packed_entries
from beliefmesh.scheduler.bp.part import Part

_DIAGONAL, _COUPLINGS, _FIRST_LINEAR = -1, 0, 1  # keys of groups; a negative one stays with its variables
_CANCELLED = 1e-14  # what rounding leaves of a precision of 1 that subtraction took to 0
_REFLECTED = 1e-26  # the same, where only its root was worked on


class Beliefs(NamedTuple):
    """All means end to end, and for each size, the (variables, size, size) covariances in order of id.

    Variables that are `improper` have NaN. `widest` is the largest variance, in standard units.
    """

    means: Floats
    covariances: dict[int, Floats]
    improper: NDArray[np.bool_]
    widest: float


class StandardForm:
    """The graph given its evidence, in units where the precision's diagonal is 1 and no potential exceeds 1.

    The residual and the tolerance then mean the same whatever units the user chose.
    """

    def __init__(self, graph: GaussianGraph, evidence: Mapping[Any, Any] | None) -> None:
        self.variables = variables = graph.variables
        self.clamped = np.zeros(len(variables), bool)
        self._known = np.zeros(variables.offsets[-1])
        self._observe({} if evidence is None else evidence)
        self._least = _CANCELLED if graph.matrix else _REFLECTED
        diagonal, potential, linear = np.zeros_like(self._known), np.zeros_like(self._known), []
        if graph.matrix:
            own, pairs = graph.matrix
            diagonal[: len(own)], potential[: len(own)] = own.values.T
            pairs = self._condition_pairs(pairs, potential)
            own_potential = potential[: len(own)].copy()
        magnitude, free = np.abs(potential), ~self.clamped.repeat(variables.cardinalities)
        for group in graph.factor_groups():
            components, rows = graph.components(group), group.values.copy()
            matrices, targets = rows[..., :-1], rows[..., -1:]
            if evidence:
                targets -= matrices @ self._known[components, None]
                matrices *= free[components][:, None]
            np.add.at(diagonal, components, (matrices * matrices).sum(axis=1))
            np.add.at(magnitude, components, np.abs(matrices * targets).sum(axis=1))
            linear.append((replace(group, values=rows), components))

        self._scales = scales = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
        self._gain = float((magnitude * scales).max(initial=0, where=free))
        if not np.isfinite(self._gain) or not np.isfinite(diagonal).all():
            raise InputError("The model's numbers are too large for float64. Give it in other units.")
        groups: dict[int, Any] = {}
        unit = self._gain or 1.0
        if graph.matrix:
            near = scales[: len(own)]
            # With no potential, the means are 0 anyway. A made-up one lets an indefinite matrix diverge.
            driving = own_potential * near / unit if self._gain else np.random.default_rng(0).random(len(own))
            terms = [own.values[:, 0] * near**2, driving * free[: len(own)]]
            groups[_DIAGONAL] = replace(own, values=np.column_stack(terms))
            values = pairs.values * scales[pairs.scopes[:, :1]] * scales[pairs.scopes[:, 1:]]
            groups[_COUPLINGS] = replace(pairs, values=values)
        for key, (group, components) in enumerate(linear, start=_FIRST_LINEAR):
            group.values[..., :-1] *= scales[components][:, None]
            group.values[..., -1] /= unit
            groups[key] = group
        widths = message_width(variables.cardinalities)
        self.part = Part(widths, {key: group for key, group in groups.items() if len(group)})

    def _observe(self, evidence: Mapping[Any, Any]) -> None:
        if not isinstance(evidence, Mapping):
            raise InputError(
                f"Evidence maps variables to their values, and is not a {type(evidence).__name__}."
            )
        for key, value in evidence.items():
            variable = resolve_token(self.variables, key)
            if self.clamped[variable]:
                raise InputError(f"Variable {key} is observed twice.")
            start, stop = self.variables.offsets[variable : variable + 2].tolist()
            self._known[start:stop] = vector(value, stop - start, f"The value of variable {key}")
            self.clamped[variable] = True

    def _condition_pairs(self, pairs: Any, potential: Floats) -> Any:
        """Move the couplings of observed variables into their neighbours' potentials."""
        if not self.clamped.any():
            return pairs
        np.subtract.at(potential, pairs.scopes, pairs.values * self._known[pairs.scopes[:, ::-1]])
        return replace(pairs, values=pairs.values * ~self.clamped[pairs.scopes].any(axis=1, keepdims=True))

    def beliefs(self, totals: NDArray[np.floating]) -> Beliefs:
        sizes, means = self.variables.cardinalities, self._known.copy()
        covariances, improper, widest = {}, np.zeros(len(sizes), bool), 0.0
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            chosen = sizes == size
            packed = totals[chosen.repeat(self.part.widths)].reshape(-1, message_width(size))
            mean, spread = _moments(packed.astype(np.float64, copy=False), size, self._least)
            mean[self.clamped[chosen]], spread[self.clamped[chosen]] = 0.0, 0.0
            improper[chosen] = np.isnan(mean[:, 0])
            widest = max(widest, float(np.nanmax(spread, initial=0)))
            components = chosen.repeat(sizes)
            scales = self._scales[components].reshape(-1, size)
            means[components] += (self._gain * scales * mean).ravel()
            covariances[size] = spread * (scales[:, None] * scales[..., None])
        return Beliefs(means, covariances, improper, widest)


def _moments(packed: Floats, size: int, least: float) -> tuple[Floats, Floats]:
    """Means and covariances from natural parameters, with NaN where the precision is not positive."""
    if size == 1:
        variances = 1 / np.where(packed[:, :1] > least, packed[:, :1], np.nan)
        return variances * packed[:, 1:], variances[..., None]
    rows, columns = packed_entries(size)
    inside = columns < size
    precisions = np.empty((len(packed), size, size))
    precisions[:, rows[inside], columns[inside]] = packed[:, inside]
    precisions[:, columns[inside], rows[inside]] = packed[:, inside]
    proper = np.isfinite(packed).all(axis=1) & (packed[:, rows == columns] > least).all(axis=1)
    precisions[~proper] = np.eye(size)
    scales = precisions.diagonal(axis1=1, axis2=2) ** -0.5
    proper &= np.linalg.eigvalsh(precisions * scales[:, None] * scales[..., None])[:, 0] > _CANCELLED
    precisions[~proper] = np.eye(size)
    covariances: Any = np.linalg.inv(precisions)
    covariances = np.where(proper[:, None, None], (covariances + covariances.mT) / 2, np.nan)
    return (covariances @ packed[:, ~inside, None])[..., 0], covariances
