"""Gaussian process classification."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from beliefmesh.base.budget import memory_budget
from beliefmesh.base.errors import InputError
from beliefmesh.base.native import blas_threads
from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.items import count_items
from beliefmesh.learners.base import input_errors, refuse_missing_targets
from beliefmesh.learners.gp.base import OPTIMIZER, GaussianProcess, check_count, prior_covariance
from beliefmesh.learners.gp.laplace import LaplaceEvidence, require_room
from beliefmesh.learners.gp.learning import evaluate
from beliefmesh.learners.gp.logistic import expected_logistic
from beliefmesh.learners.gp.posterior import ExactPosterior
from beliefmesh.learners.gp.propagation import propagate
from beliefmesh.learners.gp.starts import completed, starting_points
from beliefmesh.learners.gp.system import Settings
from beliefmesh.learners.gp.targets import squeezed
from beliefmesh.learners.gp.terms import Relevance

_INFERENCES = ("auto", "laplace", "ep")
_START_VARIANCE = 4.0  # of the log odds


class GPClassifier(ClassifierMixin, GaussianProcess):
    """Class probabilities under the logistic link. Hyperparameters maximise Laplace's approximate likelihood.

    With more than two classes, each is told from the rest under hyperparameters of its own, in `kernels_`.

    Args:
        inference: The posterior behind the predictions: "laplace", which gives scikit-learn's numbers, or
            "ep", whose probabilities are nearer the truth. "auto" is "ep" after learning, and else "laplace".
        max_iter_predict: Most iterations of Newton's method, and most sweeps of expectation propagation.

    The other parameters are `GPRegressor`'s.
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        inference: str = "auto",
        optimizer: Any = OPTIMIZER,
        n_restarts_optimizer: int = 0,
        learning_rows: int | None = 3000,
        max_iter_predict: int = 100,
        copy_X_train: bool = True,
        random_state: Any = 0,
        cluster: Any = None,
    ) -> None:
        self.kernel, self.optimizer, self.n_restarts_optimizer = kernel, optimizer, n_restarts_optimizer
        self.inference, self.learning_rows, self.max_iter_predict = inference, learning_rows, max_iter_predict
        self.copy_X_train, self.random_state, self.cluster = copy_X_train, random_state, cluster

    def fit(self, X: Any, y: Any) -> Self:
        check_count("max_iter_predict", self.max_iter_predict, 1)
        if self.inference not in _INFERENCES:
            raise InputError(f"inference must be one of {_INFERENCES}, not {self.inference!r}.")
        self._require_target(y)
        X, random = self._training_items(X), self._random(self.random_state)
        self._fit_classes(y, count_items(X))
        require_room(len(self.y_train_))
        self.X_train_, self.exact_ = X.copy() if self.copy_X_train else X, False
        if learning := self._is_learning():
            self.kernel_ = completed(self.kernel_, intercept=True, noise=False)
        self.inference_ = ("ep" if learning else "laplace") if self.inference == "auto" else self.inference
        data = self.kernel_.prepare(self.X_train_)
        self.kernels_ = (
            self._learned_kernels(data, random) if learning else [self.kernel_] * len(self._tasks())
        )
        self._posteriors = [
            self._infer(*task, data) for task in zip(self.kernels_, self._tasks(), strict=True)
        ]
        if len(self.kernels_) == 1:
            self.kernel_ = self.kernels_[0]
        self._note_jitter(max(posterior.system.jitter for posterior in self._posteriors))
        self.log_marginal_likelihood_ = float(np.mean([each.log_likelihood for each in self._posteriors]))
        return self

    def _fit_classes(self, y: Any, count: int) -> None:
        refuse_missing_targets(y)
        with input_errors():
            y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
        if len(y) != count:
            raise InputError(f"There are {count} samples, but {len(y)} targets.")
        self.classes_, self.y_train_ = np.unique(y, return_inverse=True)
        self.n_classes_ = len(self.classes_)
        if self.n_classes_ < 2:
            raise InputError(
                f"A classifier needs two classes, but the data has one class: {self.classes_[0]}."
            )

    def _tasks(self) -> list[np.ndarray]:
        """Which rows are positive, for each latent function."""
        return [self.y_train_ == label for label in range(self.n_classes_ == 2, self.n_classes_)]

    def _learned_kernels(self, data: Prepared, random: np.random.Generator) -> list[Kernel]:
        starts = starting_points(self.kernel_, self.X_train_, _START_VARIANCE)
        subset, self.kernel_ = self._learning_subset(len(data), random, len(data)), starts.kernel
        evidences = (partial(LaplaceEvidence, task[subset], self.max_iter_predict) for task in self._tasks())
        return [self._learn(starts, data[subset], evidence, random) for evidence in evidences]

    def _infer(self, kernel: Kernel, positive: np.ndarray, data: Prepared) -> ExactPosterior:
        evidence = LaplaceEvidence(positive, self.max_iter_predict, data)
        with blas_threads(1):
            evidence.value(kernel)
            posterior, iterations, converged = evidence.posterior(), evidence.iterations, evidence.converged
            if self.inference_ == "ep":
                posterior, iterations, converged = propagate(evidence, self.max_iter_predict)
        self.n_iter_ = max(self.n_iter_, iterations)
        if not converged:
            self._warn_unconverged(f"The posterior had not settled after {iterations} iterations.")
        self._release(posterior)
        return posterior

    def _release(self, posterior: ExactPosterior) -> None:
        """Drop a class's factor if those of all classes would not fit. It is made again when needed."""
        if self.n_classes_ > 2 and 8 * self.n_classes_ * posterior.system.size**2 > memory_budget(None):
            posterior.solver = None

    def _latent(self, X: Any, variances: bool) -> tuple[np.ndarray, np.ndarray]:
        self._check_fitted()
        test = self.kernel_.prepare(self._new_items(X))
        settings = Settings("auto", self._executor(), None, 1e-8, 1000, self._record)
        means, spreads = np.zeros((2, len(test), len(self._posteriors)))
        for column, posterior in enumerate(self._posteriors):
            means[:, column] = posterior.mean(test, settings)[:, 0]
            if variances:
                prior = prior_covariance(posterior.system.kernel, test, False)
                spreads[:, column] = np.maximum(prior - posterior.explained(test, False, settings), 0)
                self._release(posterior)
        return means, spreads

    def latent_mean_and_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The posterior of the log odds. With more than two classes, there is a column for each."""
        means, variances = self._latent(X, variances=True)
        return squeezed(means), squeezed(variances)

    def predict_proba(self, X: Any) -> np.ndarray:
        means, variances = self._latent(X, variances=True)
        if self.n_classes_ == 2:  # each side by itself, so that a small probability keeps its digits
            means, variances = np.c_[-means, means], np.c_[variances, variances]
        chances = expected_logistic(means.ravel(), variances.ravel()).reshape(means.shape)
        chances = np.maximum(chances, np.finfo(float).tiny)
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        self._check_fitted()
        if self.n_classes_ == 2:
            return self.classes_[(self._latent(X, variances=False)[0][:, 0] > 0).astype(int)]
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def log_marginal_likelihood(
        self, theta: Any = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Laplace's value at `theta`, laid out as `kernel_.theta` is, averaged over the latent functions."""
        self._check_fitted()
        if theta is None and not eval_gradient:
            return self.log_marginal_likelihood_
        outcomes = []
        for kernel, task in zip(self.kernels_, self._tasks(), strict=True):
            evidence = LaplaceEvidence(task, self.max_iter_predict, self._posteriors[0].system.data)
            outcomes.append(evaluate(evidence, self._kernel_at(theta, kernel), eval_gradient))
        if eval_gradient:
            return tuple(np.mean(part, axis=0) for part in zip(*outcomes, strict=True))
        return float(np.mean(outcomes))

    def feature_relevance(self) -> list[Relevance]:
        """(feature, lengthscale, relevance), most relevant first, each for the class it matters most to."""
        self._check_fitted()
        rows = sorted(
            (row for k in self.kernels_ for row in self._relevance(k)), key=lambda row: row.relevance
        )
        return sorted({row.feature: row for row in rows}.values(), key=lambda row: -row.relevance)
