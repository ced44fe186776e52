"""Gaussian process regression."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from sklearn.base import MultiOutputMixin, RegressorMixin

from beliefmesh.base.budget import parse_size, require_memory
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.base.execution import Executor
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.dates import dates_as_years
from beliefmesh.kernels.items import as_items, count_items
from beliefmesh.learners.gp.base import OPTIMIZER, GaussianProcess, check_count, prior_covariance
from beliefmesh.learners.gp.cholesky import CholeskySolver
from beliefmesh.learners.gp.inducing import InducingPosterior
from beliefmesh.learners.gp.learning import evaluate
from beliefmesh.learners.gp.likelihood import GaussianEvidence
from beliefmesh.learners.gp.posterior import SOLVERS, ExactPosterior
from beliefmesh.learners.gp.rows import joined, without_copies
from beliefmesh.learners.gp.starts import completed, starting_points, with_periods
from beliefmesh.learners.gp.system import Settings, System
from beliefmesh.learners.gp.targets import Scaling, check_noise, check_targets, given_mean, squeezed
from beliefmesh.learners.gp.terms import Relevance, linear_posterior

_NUGGET = 1e-10  # scikit-learn's default alpha


class Weights(NamedTuple):
    """The posterior of w in y = x · w + intercept. Several targets add a last axis to each field."""

    mean: np.ndarray
    covariance: np.ndarray
    intercept: np.ndarray


class GPRegressor(MultiOutputMixin, RegressorMixin, GaussianProcess):
    """Regression with error bars. Parameters that scikit-learn has too mean the same; see docs/gp.md.

    Args:
        kernel: By default, RBF with a length scale for each feature. For learning, each term gets a
            variance if it has none, and white noise is added unless there is some or `alpha` is given.
        alpha: A known noise variance: one number, or one for each row.
        mean: "zero", "constant" (the targets' mean), a number or a function of X. "auto" is constant
            when learning, and else zero.
        normalize_y: Standardise the targets. By default, only when learning the noise of several.
        optimizer: None takes the kernel as it is written.
        learning_rows: Hyperparameters are learned on a random subset of at most this many rows.
        n_inducing: Approximate the posterior on this many inducing points.
        solver: "cholesky", "tiled", "cg", or "auto" for the first of them that fits in memory.
        tol: The relative residual that conjugate gradients must reach, in at most `max_iter` iterations.
        memory_limit: For each process's part of the kernel matrix, such as "2GB".
    """

    _posterior: ExactPosterior | InducingPosterior

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: Any = None,
        mean: Any = "auto",
        normalize_y: bool | None = None,
        optimizer: Any = OPTIMIZER,
        n_restarts_optimizer: int = 0,
        learning_rows: int | None = 5000,
        n_inducing: int | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 1000,
        memory_limit: float | str | None = None,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Any = 0,
        cluster: Any = None,
    ) -> None:
        self.kernel, self.alpha, self.mean, self.normalize_y = kernel, alpha, mean, normalize_y
        self.optimizer, self.n_restarts_optimizer = optimizer, n_restarts_optimizer
        self.learning_rows, self.n_inducing, self.solver = learning_rows, n_inducing, solver
        self.tol, self.max_iter, self.memory_limit = tol, max_iter, memory_limit
        self.copy_X_train, self.n_targets = copy_X_train, n_targets
        self.random_state, self.cluster = random_state, cluster

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False  # before fitting, it predicts from the prior
        return tags

    def _check_settings(self) -> None:
        self._check_stopping(self.tol, self.max_iter)
        check_count("n_inducing", self.n_inducing, 1, optional=True)
        if self.solver not in SOLVERS:
            raise InputError(f"There is no solver {self.solver!r}. {suggest(str(self.solver), SOLVERS)}")
        if self.n_inducing is not None and self.solver != "auto":
            raise InputError(
                f"The solver {self.solver!r} is for the exact posterior, not for inducing points."
            )
        if self.normalize_y not in (None, True, False):
            raise InputError(f"normalize_y must be True, False or None, not {self.normalize_y!r}.")
        if self.memory_limit is not None:
            parse_size(self.memory_limit)

    def _settings(self, executor: Executor) -> Settings:
        return Settings(self.solver, executor, self.memory_limit, self.tol, self.max_iter, self._record)

    def fit(self, X: Any, y: Any) -> Self:
        """Rows whose target is NaN are skipped, and counted in `n_skipped_`."""
        self._check_settings()
        self._require_target(y)
        X = self._training_items(X)
        self.__dict__.pop("_posterior", None)
        X, random = X.copy() if self.copy_X_train else X, self._random(self.random_state)
        rows, y = check_targets(y, count := count_items(X))
        if self.n_targets not in (None, y.shape[1]):
            raise InputError(f"n_targets is {self.n_targets}, but y has {y.shape[1]}.")
        learning = self._is_learning() and (self.alpha is None or len(self.kernel_.theta) > 0)
        self._unstated_noise = 0.0 if learning else _NUGGET
        noise = check_noise(self._unstated_noise if self.alpha is None else self.alpha, count, rows)
        self.X_train_, self.n_skipped_ = X if len(rows) == count else X[rows], count - len(rows)
        self._fit_scaling(y - given_mean(self.mean, self.X_train_, y.shape[1]), learning)
        data = self.kernel_.prepare(X)
        system = System(self.kernel_, data[rows] if self.n_skipped_ else data, noise)
        if learning:
            self.kernel_ = self._learned_kernel(X, rows, system, random)
        system, settings = system._replace(kernel=self.kernel_), self._settings(self._fit_executor())
        approximate = partial(InducingPosterior.fit, self.n_inducing or 0, random)
        condition = approximate if self.n_inducing else ExactPosterior.fit
        self._adopt(condition(system, self._targets, settings), settings)
        return self

    def _fit_scaling(self, y: np.ndarray, learning: bool) -> None:
        """Take the mean out of the targets, and give a kernel that is to be learned what it lacks."""
        by_default = learning and self.normalize_y is None
        centre = bool(self.normalize_y) or self.mean == "constant" or (by_default and self.mean == "auto")
        rescale = bool(self.normalize_y) or (by_default and self.alpha is None and y.shape[1] > 1)
        self._scaling = Scaling.of(y, centre, rescale)
        self._targets = self._scaling.apply(y)
        if learning:
            self.kernel_ = completed(self.kernel_, intercept=centre, noise=self.alpha is None)

    def _learned_kernel(
        self, X: Any, rows: np.ndarray, system: System, random: np.random.Generator
    ) -> Kernel:
        affordable = (
            len(rows) if self.memory_limit is None else math.isqrt(parse_size(self.memory_limit) // 8)
        )
        subset = self._learning_subset(len(rows), random, affordable)
        if self.alpha is None:
            subset = without_copies(self.X_train_, self._targets, subset)
        targets = self._targets[subset]
        variance = float(np.mean(targets**2) or np.mean(self._scaling.offset**2) or 1.0)
        starts = starting_points(with_periods(system.kernel, X, rows[subset], targets), X, variance)
        if len(subset) < 2:  # one row says nothing of signal, noise or length
            return starts.kernel
        evidence = partial(GaussianEvidence, targets, system.noise[subset])
        return self._learn(starts, system.data[subset], evidence, random)

    def _adopt(
        self, posterior: ExactPosterior | InducingPosterior, settings: Settings, jitter: float = 0.0
    ) -> None:
        self._posterior, self.solver_, self.exact_ = posterior, posterior.method, posterior.exact
        self.residual_ = posterior.residual(self._targets, settings)
        self.alpha_, self.y_train_ = squeezed(posterior.weights), squeezed(self._targets)
        self.log_marginal_likelihood_ = posterior.log_likelihood
        self._note_jitter(posterior.system.jitter, jitter)

    def add_observations(self, X: Any, y: Any, alpha: Any = None) -> Self:
        """Condition on further rows, keeping the kernel and the mean. `alpha` is their known noise."""
        self._check_fitted()
        X, known = self._new_items(X), self._posterior.system
        rows, y = check_targets(y, count := count_items(X))
        if y.shape[1] != self._targets.shape[1]:
            raise InputError(f"The model has {self._targets.shape[1]} targets, but y has {y.shape[1]}.")
        if self.kernel_.kind == "precomputed":
            raise InputError("A precomputed matrix does not hold the values among new items.")
        noise = check_noise(
            self._common_noise("Give theirs as alpha.") if alpha is None else alpha, count, rows
        )
        added = self._scaling.apply(y - given_mean(self.mean, X[rows], y.shape[1]))
        items, targets = joined(self.X_train_, X[rows]), np.vstack([self._targets, added])
        system = System(self.kernel_, self.kernel_.prepare(items), np.append(known.noise, noise))
        settings = self._settings(self._executor())
        posterior = self._posterior.extended(system, targets, settings)
        self.X_train_, self._targets, self.n_skipped_ = items, targets, self.n_skipped_ + count - len(rows)
        self._adopt(posterior, settings, known.jitter)
        return self

    def _common_noise(self, advice: str) -> float:
        if self.alpha is not None and np.size(self.alpha) > 1:
            raise InputError(f"Each row has its own noise, so that of new rows is not known. {advice}")
        return getattr(self, "_unstated_noise", 0.0) if self.alpha is None else float(np.ravel(self.alpha)[0])

    def _moments(
        self, X: Any, spread: str | None, include_noise: bool | None, prior: bool
    ) -> tuple[Any, Any]:
        """Means (rows, targets), and the "variance" or "covariance" that all targets share before scaling."""
        kernel, X, scaling = self._model_for(X)
        test, settings, full = kernel.prepare(X), self._settings(self._executor()), spread == "covariance"
        prior, shape = prior or not hasattr(self, "kernel_"), (len(test), len(scaling.scale))
        if full:
            width = (3 + shape[1]) * len(test) + (0 if prior else 2 * len(self.alpha_))
            require_memory(8 * len(test) * width, f"The covariance of {len(test):,} rows", "Ask for fewer.")
        means = np.zeros(shape) if prior else self._posterior.mean(test, settings)
        means = scaling.means(means) + given_mean(self.mean, X, shape[1])
        if spread is None:
            return means, None
        covariance = prior_covariance(kernel.without_noise(), test, full)
        diagonal = np.einsum("ii->i", covariance) if full else covariance
        noise = self._common_noise("Add it yourself.") if include_noise else 0.0
        if include_noise or include_noise is None:
            noise += np.maximum(kernel.diagonal(test) - diagonal, 0)
        if not prior:
            covariance -= self._posterior.explained(test, full, settings)
        diagonal[:] = np.maximum(diagonal, 0) + noise
        return means, scaling.variances(covariance)

    def _model_for(self, X: Any) -> tuple[Kernel, Any, Scaling]:
        """The kernel, the checked items and the scaling: those of the prior, if the model is not fitted."""
        if hasattr(self, "kernel_"):
            self._check_fitted()
            return self.kernel_, self._new_items(X), self._scaling
        kernel, targets = self._resolve(), self.n_targets or 1
        X = as_items(dates_as_years(X), kernel.kind)
        return kernel.fitted(X), X, Scaling(np.zeros(targets), np.ones(targets))

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, *, include_noise: bool | None = None
    ) -> Any:
        """The posterior mean, with its standard deviation or covariance if asked.

        `include_noise` is True for a new observation and False for the function itself. By default, as in
        scikit-learn, the kernel's white noise counts, learned noise included, and `alpha` does not.
        """
        if return_std and return_cov:
            raise InputError("At most one of return_std or return_cov can be requested.")
        spread = "covariance" if return_cov else "variance" if return_std else None
        means, spreads = self._moments(X, spread, include_noise, prior=False)
        if spread is None:
            return squeezed(means)
        return squeezed(means), squeezed(spreads if return_cov else np.sqrt(spreads))

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = 0,
        *,
        include_noise: bool | None = None,
        prior: bool = False,
    ) -> np.ndarray:
        """Joint draws, of shape (rows, n_samples) or (rows, targets, n_samples)."""
        check_count("n_samples", n_samples, 1)
        random = self._random(random_state)
        means, covariances = self._moments(X, "covariance", include_noise, prior)
        require_memory(24 * means.size * n_samples, f"Drawing {n_samples:,} samples", "Ask for fewer.")
        draws = np.repeat(means[..., None], n_samples, axis=2)
        for target in range(means.shape[1]):  # pivoting needs no jitter, however singular the covariance
            factor, order, rank, _ = linalg.lapack.dpstrf(covariances[..., target], lower=True)
            draws[order - 1, target] += np.tril(factor[:, :rank]) @ random.standard_normal((rank, n_samples))
        return draws[:, 0] if means.shape[1] == 1 else draws

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation, noise included, of each training target given all the others."""
        self._check_fitted()
        means, variances = self._posterior.leave_one_out(self._targets, self._settings(self._executor()))
        means = self._scaling.means(means) + given_mean(self.mean, self.X_train_, means.shape[1])
        return squeezed(means), squeezed(np.sqrt(self._scaling.variances(variances)))

    def log_marginal_likelihood(
        self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """The exact value on all training rows at `theta`, which is laid out as `kernel_.theta` is."""
        self._check_fitted()
        if theta is None and not eval_gradient:
            return self.log_marginal_likelihood_
        system = self._posterior.system
        evidence = GaussianEvidence(self._targets, system.noise, system.data)
        return evaluate(evidence, self._kernel_at(theta, self.kernel_), eval_gradient)

    @property
    def noise_(self) -> Any:
        """The variance of the observation noise in each target's units, averaged over the training rows."""
        self._check_fitted()
        return squeezed(self._scaling.variances(np.mean(self._posterior.system.all_noise())))[()]

    @property
    def L_(self) -> np.ndarray:
        """A copy of the Cholesky factor, if this process holds it."""
        solver = getattr(self._posterior, "solver", None)
        if not isinstance(solver, CholeskySolver):
            raise AttributeError("This model holds no Cholesky factor in this process.")
        return np.tril(solver.factor)

    def feature_relevance(self) -> list[Relevance]:
        """(feature, lengthscale, relevance) for each feature, most relevant first."""
        self._check_fitted()
        return self._relevance(self.kernel_)

    def weight_posterior(self) -> Weights:
        """Bayesian linear regression: the posterior over the weights of a linear kernel."""
        self._check_fitted()
        noise, scaling = self._posterior.system.all_noise(), self._scaling
        mean, covariance = linear_posterior(self.kernel_, self.X_train_, self._targets, noise)
        constant = 0.0 if isinstance(self.mean, str) or callable(self.mean) else self.mean
        fields = (
            mean[:-1] * scaling.scale,
            scaling.variances(covariance[:-1, :-1]),
            scaling.means(mean[-1]) + constant,
        )
        return Weights._make(squeezed(field)[()] for field in fields)
