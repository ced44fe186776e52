"""What all estimators share: checking items of every kind, building the kernel, and choosing where to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import executor_for
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.dates import dates_as_years
from beliefmesh.kernels.items import as_items, count_items, holds_numbers
from beliefmesh.kernels.names import resolve_gamma, resolve_kernel, uses_gamma
from beliefmesh.kernels.syntax import parse_kernel
from beliefmesh.kernels.vectors import as_vectors, describe_bad_rows


@contextmanager
def input_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about data as our own, which are ValueErrors too."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error


def _is_plain(values: Any, dimensions: int) -> bool:
    """Whether scikit-learn's conversions, which take much of a small fit's time, would change nothing."""
    if type(values) is not np.ndarray or values.ndim != dimensions or not values.size:
        return False
    return values.dtype in (np.float64, np.float32) or (dimensions == 1 and values.dtype.kind in "biu")


class KernelEstimator(BaseEstimator):
    """A subclass has the parameters `kernel` and `cluster`, and perhaps `gamma`, `degree` and `coef0`."""

    kernel: Any
    cluster: Any
    kernel_: Kernel
    _functions_take_sets = True  # how a function given as `kernel` is called; else on pairs of items

    def _given_kernel(self) -> Any:
        """The `kernel` parameter. Override it to supply a default."""
        return self.kernel

    def _resolve(self, gamma: float = 1.0) -> Kernel:
        given, params = self._given_kernel(), vars(self)
        if isinstance(given, str) and ("gamma" not in params or "(" in given):
            return parse_kernel(given, list(params.get("feature_names_in_", ())))
        if params.get("kernel_params") and callable(given) and not isinstance(given, Kernel):
            given = partial(given, **params["kernel_params"])
        degree, coef0 = params.get("degree", 3), params.get("coef0", 0.0)
        return resolve_kernel(given, gamma, degree, coef0, self._functions_take_sets)

    def _fit_items(self, X: Any, y: Any = "no_validation", **checks: Any) -> tuple[Any, Any]:
        """Check the training set and set `kernel_`, with its state frozen. `checks` are `validate_data`'s.

        Items come back as a float matrix, dense or CSR, or as an array of objects.
        """
        self.__dict__.pop("n_features_in_", None)
        if _is_plain(X, 2) and y is not None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            with input_errors():
                validate_data(self, X, y, skip_check_array=True, ensure_2d=False)  # notes the column names
        kernel = self._resolve()
        X = self._check_items(X, kernel.kind, reset=True)
        if not (isinstance(y, str) or y is None):
            if not (_is_plain(y, 1) and y.flags.c_contiguous and np.isfinite(y).all()):
                refuse_missing_targets(y)
                with input_errors():
                    y = validate_data(BaseEstimator(), y=y, **checks)
            if len(y) != count_items(X):
                raise InputError(f"There are {count_items(X)} samples, but {len(y)} targets.")
        if "gamma" in vars(self) and uses_gamma(self._given_kernel()):
            self.gamma_ = resolve_gamma(vars(self)["gamma"], X)
            kernel = self._resolve(self.gamma_)
        self.kernel_ = clone(kernel).fitted(X)
        return X, y

    def _new_items(self, X: Any) -> Any:
        """Check items given after fitting against what the model was fitted on."""
        check_is_fitted(self, "kernel_")
        return self._check_items(X, self.kernel_.kind, reset=False)

    def _check_items(self, X: Any, kind: str, reset: bool) -> Any:
        if kind not in ("vectors", "precomputed") and not (kind == "any" and holds_numbers(X)):
            items = as_items(X, kind)
            if not len(items):
                raise InputError("The data has no samples.")
            return items
        X = dates_as_years(X)
        if _is_plain(X, 2) and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == vars(self).get("n_features_in_"):
                return as_vectors(X)
        checks = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        try:
            X = validate_data(self, X, reset=reset, skip_check_array=_is_plain(X, 2), **checks)
        except ValueError as error:
            raise InputError(describe_bad_rows(X) or str(error)) from error
        return as_vectors(X)

    @staticmethod
    def _check_stopping(tol: Any, max_iter: Any) -> None:
        if not isinstance(tol, Real) or not 0 <= float(tol) < np.inf:
            raise InputError(f"tol must be a finite number of at least 0, not {tol!r}.")
        if not isinstance(max_iter, Integral) or max_iter < 1:
            raise InputError(f"max_iter must be a positive integer, not {max_iter!r}.")

    def _fit_executor(self) -> Executor:
        return executor_for(self.cluster)

    def _executor(self) -> Executor:
        """Where a fitted model computes: on its cluster, or here if there is none or it has closed."""
        return executor_for(None if getattr(self.cluster, "closed", False) else self.cluster)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kind = self.kernel.kind if isinstance(self.kernel, Kernel) else self.kernel
        tags.input_tags.pairwise = isinstance(kind, str) and kind == "precomputed"
        tags.input_tags.sparse = True
        return tags


def refuse_missing_targets(y: Any) -> None:
    """scikit-learn would not name the row, and fails with a TypeError on None among strings."""
    cells = np.asarray(y) if hasattr(y, "__array__") else None
    if cells is None or cells.ndim != 1 or cells.dtype.kind not in "fO":
        return
    if hasattr(y, "isna"):
        missing = np.asarray(y.isna())
    else:
        missing = np.not_equal(cells, cells) | np.equal(cells, np.array(None))
    if missing.any():
        raise InputError(f"The target is missing or NaN in row {missing.argmax()} (counted from 0).")


def check_sample_weight(weights: Any, count: int) -> np.ndarray:
    """One finite weight of at least 0 for each sample, not all 0. None gives ones."""
    with input_errors():
        given = np.asarray(1.0 if weights is None else weights, dtype=np.float64)
    if given.shape not in ((), (count,)):
        raise InputError(f"sample_weight must have shape ({count},), not {given.shape}.")
    given = given * np.ones(count)
    if not (valid := (given >= 0) & (given < np.inf)).all():
        raise InputError(
            f"The weight of row {valid.argmin()} is {given[valid.argmin()]}; it must be at least 0."
        )
    if not given.any():
        raise InputError("Every sample weight is zero.")
    return given
