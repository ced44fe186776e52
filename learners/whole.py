"""What kernel ridge and kernel PCA share: every training item takes part in every prediction."""

import warnings
from typing import Any

import numpy as np

from beliefmesh.base.errors import ConvergenceWarning, InputError
from beliefmesh.kernels.gram import Gram
from beliefmesh.learners.base import KernelEstimator
from beliefmesh.learners.solvers import Solution


class WholeGramEstimator(KernelEstimator):
    memory_limit: float | str | None
    _functions_take_sets = False

    def _begin(self, X: Any) -> None:
        """Keep the training items, and report an exact solve until `_record` says otherwise."""
        self.X_fit_ = X if self.kernel_.kind == "precomputed" else X.copy()
        self._training = self.kernel_.prepare(self.X_fit_)
        self.n_iter_, self.residual_, self.converged_ = 1, 0.0, True

    def _training_gram(self) -> Gram:
        return Gram(self.kernel_, self._training, None, self._fit_executor(), memory_limit=self.memory_limit)

    def _against_training(self, X: Any) -> Gram:
        items = self._new_items(X)
        return Gram(self.kernel_, self.kernel_.prepare(items), self._training, self._executor())

    def _finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise InputError(f"{self.kernel_} overflows on this data. Scale the features.")
        return values

    def _record(self, solution: Solution, advice: str) -> None:
        """Keep the worst outcome of a fit's iterative solves, and warn if this one missed its tolerance."""
        self.n_iter_ = max(self.n_iter_, solution.iterations)
        self.residual_ = float(np.maximum(self.residual_, solution.residual))
        if not solution.converged:
            self.converged_ = False
            outcome = f"stopped after {solution.iterations} iterations at residual {solution.residual:.2g}"
            warnings.warn(f"{type(self).__name__} {outcome}. {advice}", ConvergenceWarning, stacklevel=4)
