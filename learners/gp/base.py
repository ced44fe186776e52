"""What the regressor and the classifier share: their kernel, how it is learned, and posterior variances."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.utils.validation import check_is_fitted

from beliefmesh.base.errors import ConvergenceWarning, InputError
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.stationary import RBF, Periodic
from beliefmesh.learners.base import KernelEstimator, input_errors
from beliefmesh.learners.gp.borrowed import is_borrowed, translated
from beliefmesh.learners.gp.learning import Evidence, Problem, maximise, tabulated
from beliefmesh.learners.gp.starts import Starts
from beliefmesh.learners.gp.terms import Relevance, relevance_table, terms
from beliefmesh.learners.solvers import Solution

OPTIMIZER = "fmin_l_bfgs_b"


def check_count(name: str, value: Any, least: int, optional: bool = False) -> None:
    if not (optional and value is None) and (not isinstance(value, Integral) or value < least):
        raise InputError(
            f"{name} must be a whole number from {least}{', or None' * optional}, not {value!r}."
        )


class GaussianProcess(KernelEstimator):
    optimizer: Any
    n_restarts_optimizer: int
    learning_rows: int | None
    random_state: Any
    X_train_: Any
    log_marginal_likelihood_: float

    def _given_kernel(self) -> Any:
        if self.kernel is None:
            return RBF(ard=True)
        return translated(self.kernel) if is_borrowed(self.kernel) else self.kernel

    def _training_items(self, X: Any) -> Any:
        """Check the settings that both estimators have, and the items. Sets `kernel_`."""
        if not (self.optimizer in (None, OPTIMIZER) or callable(self.optimizer)):
            raise InputError(f"optimizer must be {OPTIMIZER!r}, a function or None, not {self.optimizer!r}.")
        check_count("n_restarts_optimizer", self.n_restarts_optimizer, 0)
        check_count("learning_rows", self.learning_rows, 2, optional=True)
        self.__dict__.pop("log_marginal_likelihood_", None)  # a fit that fails leaves no model behind
        X, _ = self._fit_items(X)
        periodic = is_borrowed(self.kernel) and any(
            isinstance(t.kernel, Periodic) for t in terms(self.kernel_)
        )
        if periodic and X.shape[1] > 1:
            raise InputError("ExpSineSquared is a valid kernel on one feature only. Use kernels.Periodic.")
        self.n_iter_, self.n_learning_rows_, self.converged_ = 1, 0, True
        return X

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")

    def _check_fitted(self) -> None:
        check_is_fitted(self, "log_marginal_likelihood_")

    def _is_learning(self) -> bool:
        """A kernel whose hyperparameters are all marked as fixed is taken as it is written."""
        all_fixed = self.kernel_.hyperparameters and not len(self.kernel_.theta)
        return self.optimizer is not None and not all_fixed

    def _random(self, seed: Any) -> np.random.Generator:
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        try:
            return np.random.default_rng(seed)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"random_state must be a whole number from 0 or a generator, not {seed!r}."
            ) from error

    def _learning_subset(self, count: int, random: np.random.Generator, most: int) -> np.ndarray:
        size = max(1, min(count, most, self.learning_rows or count))
        return np.arange(count) if size == count else np.sort(random.choice(count, size, replace=False))

    def _learn(
        self,
        starts: Starts,
        data: Prepared,
        evidence: Callable[[Prepared], Evidence],
        random: np.random.Generator,
    ) -> Kernel:
        executor = self._fit_executor()
        problem = Problem(
            evidence, *tabulated(starts.kernel, data, executor), starts.bounds, starts.units, self.optimizer
        )
        summit = maximise(problem, starts, self.n_restarts_optimizer, random, executor)
        self.n_learning_rows_ = len(data)
        if not summit.converged and np.isfinite(summit.log_likelihood):
            self._warn_unconverged("The likelihood was still rising when learning stopped.")
        return starts.kernel.with_theta(summit.theta)

    def _warn_unconverged(self, message: str) -> None:
        self.converged_ = False
        warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _record(self, solution: Solution) -> None:
        self.n_iter_ = max(self.n_iter_, solution.iterations)
        if not solution.converged:
            self._warn_unconverged(
                f"Conjugate gradients missed their tolerance: the residual is {solution.residual:.2g} after "
                f"{solution.iterations} iterations. Allow more iterations, more memory or more noise."
            )

    def _note_jitter(self, jitter: float, before: float = 0.0) -> None:
        self.jitter_ = jitter
        if jitter > before:
            message = f"The kernel matrix is singular, so a jitter of {jitter:.2g} was added to its diagonal."
            warnings.warn(message, LinAlgWarning, stacklevel=4)

    def _kernel_at(self, theta: Any, kernel: Kernel) -> Kernel:
        with input_errors():
            return kernel if theta is None else kernel.with_theta(np.asarray(theta, float))

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """scikit-learn's name for `log_marginal_likelihood_`."""
        return self.log_marginal_likelihood_

    def _relevance(self, kernel: Kernel) -> list[Relevance]:
        return relevance_table(kernel, self.X_train_, getattr(self, "feature_names_in_", None))


def prior_covariance(kernel: Kernel, test: Prepared, full: bool) -> np.ndarray:
    if kernel.kind == "precomputed":
        raise InputError("A precomputed matrix does not hold k(x, x) for new items, which variances need.")
    return Gram(kernel, test).dense() if full else kernel.diagonal(test)
