"""What can be read from the structure of a kernel: the relevance of features, and the weights of a line."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.combinators import Columns, Normalized, Product, Scaled, Sum
from beliefmesh.kernels.dot import Linear
from beliefmesh.kernels.special import Constant, White
from beliefmesh.kernels.stationary import RBF, Matern, RationalQuadratic
from beliefmesh.kernels.vectors import column_spread, dense


class Term(NamedTuple):
    """A kernel that has no parts, as it stands in a larger one.

    `path` starts the names of its parameters. `columns` index the features, `variance` is the product of
    the factors around it, and `additive` says that only sums and constant factors surround it.
    """

    kernel: Kernel
    path: str = ""
    columns: Any = slice(None)
    variance: float = 1.0
    additive: bool = True


def terms(kernel: Kernel) -> list[Term]:
    return list(_walk(Term(kernel)))


def _walk(term: Term) -> Iterator[Term]:
    def part(name: str, **changes: Any) -> Iterator[Term]:
        return _walk(term._replace(kernel=getattr(term.kernel, name), path=f"{term.path}{name}__", **changes))

    match kernel := term.kernel:
        case Sum():
            yield from part("k1")
            yield from part("k2")
        case Product(k1=Constant() as factor):
            yield from part("k2", variance=term.variance * _variance(factor))
        case Product(k2=Constant() as factor):
            yield from part("k1", variance=term.variance * _variance(factor))
        case Product():
            yield from part("k1", variance=term.variance * _variance(kernel.k2), additive=False)
            yield from part("k2", variance=term.variance * _variance(kernel.k1), additive=False)
        case Scaled():
            yield from part(
                "kernel", variance=term.variance * (1 if kernel.variance is None else kernel.variance)
            )
        case Columns():
            inner = np.atleast_1d(kernel.columns)
            yield from part(
                "kernel", columns=inner if isinstance(term.columns, slice) else term.columns[inner]
            )
        case Normalized():
            yield from part("kernel", additive=False)
        case Constant():
            yield term._replace(variance=term.variance * (1 if kernel.value is None else kernel.value))
        case _:
            yield term


def _variance(kernel: Kernel) -> float:
    return sum(term.variance for term in terms(kernel))


def is_radial(kernel: Kernel) -> bool:
    """Whether its `lengthscale` is a distance in the units of the features."""
    return (
        isinstance(kernel, RBF | Matern | RationalQuadratic) and getattr(kernel, "covariance", None) is None
    )


class Relevance(NamedTuple):
    """`relevance` is the feature's standard deviation in units of its length scale."""

    feature: int | str
    lengthscale: float
    relevance: float


def relevance_table(kernel: Kernel, X: Any, names: Any) -> list[Relevance]:
    """The features that have a length scale, most relevant first. Several terms count by their variance."""
    radial = [term for term in terms(kernel) if is_radial(term.kernel) and term.variance > 0]
    if not radial:
        raise InputError(f"{kernel} has no length scales to rank the features by.")
    sharpness, variance = np.zeros((2, X.shape[1]))
    for term in radial:
        sharpness[term.columns] += term.variance / term.kernel.hyperparameters[0].value ** 2
        variance[term.columns] += term.variance
    covered = np.flatnonzero(variance)
    scales = np.sqrt(variance[covered] / sharpness[covered])
    rows = zip(covered.tolist(), scales.tolist(), (column_spread(X)[covered] / scales).tolist(), strict=True)
    table = [Relevance(index if names is None else str(names[index]), *values) for index, *values in rows]
    return sorted(table, key=lambda row: -row.relevance)


def linear_posterior(
    kernel: Kernel, X: Any, targets: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of a linear kernel's weights, with the intercept last."""
    parts = [term for term in terms(kernel) if not isinstance(term.kernel, White)]
    if kernel.kind != "vectors" or not all(
        t.additive and isinstance(t.kernel, Linear | Constant) for t in parts
    ):
        raise InputError(f"Only a sum of linear, constant and white kernels has weights, and not {kernel}.")
    rows, size = X.shape[0], X.shape[1] + 1
    require_memory(24 * (rows + size) * size, f"The posterior over {size:,} weights")
    prior = np.zeros(size)
    for term in parts:
        np.add.at(
            prior, np.arange(size - 1)[term.columns] if isinstance(term.kernel, Linear) else -1, term.variance
        )
    root, deviation = np.sqrt(prior), np.sqrt(np.maximum(noise, 1e-30 * prior.max() or 1.0))[:, None]
    # Least squares with the prior as further rows: normal equations would square the condition number.
    design = np.vstack([np.c_[dense(X), np.ones(rows)] * root / deviation, np.eye(size)])
    orthogonal, triangle = linalg.qr(design, mode="economic", overwrite_a=True)
    spread = root[:, None] * linalg.solve_triangular(triangle, np.eye(size))
    return spread @ (orthogonal[:rows].T @ (targets / deviation)), spread @ spread.T
