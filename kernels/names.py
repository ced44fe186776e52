"""scikit-learn's names for kernels, and what its `gamma`, `degree` and `coef0` mean."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.dot import Cosine, Linear, Polynomial, Sigmoid
from beliefmesh.kernels.special import Constant, Custom, Precomputed
from beliefmesh.kernels.stationary import RBF
from beliefmesh.kernels.syntax import parse_kernel
from beliefmesh.kernels.vectors import as_vectors, dense, is_sparse

_BORROWED = ("laplacian", "chi2", "additive_chi2")
_WITH_GAMMA = ("rbf", "poly", "polynomial", "sigmoid", "laplacian", "chi2")


class Borrowed(Kernel):
    """A kernel that scikit-learn computes, known by its name there."""

    metric: str
    gamma: float = 1.0

    def _check(self) -> None:
        if self.metric not in _BORROWED:
            raise self._refuse("metric", f"one of {_BORROWED}")

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        rows = dense(as_vectors(X)).astype(np.float64)
        if self.metric != "laplacian" and (rows < 0).any():
            row, column = np.argwhere(rows < 0)[0]
            raise InputError(
                f"The {self.metric} kernel needs counts, but row {row}, column {column} is negative."
            )
        return rows

    def _fill(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        from sklearn.metrics.pairwise import pairwise_kernels

        out[:] = pairwise_kernels(a.copy(), b.copy(), self.metric, filter_params=True, gamma=self.gamma)


def resolve_kernel(
    kernel: Any, gamma: float = 1.0, degree: int = 3, coef0: float = 0.0, vectorized: bool = True
) -> Kernel:
    """The kernel behind a `kernel=` argument: a Kernel, a scikit-learn name, short syntax or a function.

    scikit-learn's SVMs call a function on two sets of items (`vectorized`), and the others on pairs.
    """
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type):
        raise InputError(f"kernel must be an object, not a class: write {kernel.__name__}().")
    if callable(kernel):
        return Custom(kernel, vectorized or hasattr(kernel, "diag"))  # its GP kernels always take sets
    match kernel:
        case "linear":
            return Linear()
        case "poly" | "polynomial":
            whole = isinstance(degree, Real) and float(degree).is_integer()
            return Polynomial(int(degree) if whole else degree, gamma, coef0)
        case "rbf":
            return RBF(math.sqrt(0.5 / gamma)) if gamma else Constant(1.0)
        case "sigmoid":
            return Sigmoid(gamma, coef0)
        case "cosine":
            return Cosine()
        case "precomputed":
            return Precomputed()
        case str():
            return Borrowed(kernel, gamma) if kernel in _BORROWED else parse_kernel(kernel)
    raise InputError(
        f"kernel must be a beliefmesh kernel, a name such as 'rbf' or a function, not {kernel!r}."
    )


def uses_gamma(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel in _WITH_GAMMA


def resolve_gamma(gamma: Any, X: Any) -> float:
    """A number from `gamma=`: "scale" is 1 / (features × variance), and "auto" or None is 1 / features."""
    if isinstance(gamma, Real) and 0 <= float(gamma) < math.inf:
        return float(gamma)
    if gamma is None or (isinstance(gamma, str) and gamma == "auto"):
        return 1 / X.shape[1]
    if isinstance(gamma, str) and gamma == "scale":
        variance = X.multiply(X).mean() - X.mean() ** 2 if is_sparse(X) else X.var(dtype=np.float64)
        return 1 / (X.shape[1] * float(variance)) if variance > 0 else 1.0
    raise InputError(f"gamma must be 'scale', 'auto' or a finite number of at least 0, not {gamma!r}.")
