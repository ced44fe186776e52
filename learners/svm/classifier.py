"""Support vector classification, with one machine for each pair of classes."""

import math
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.kernels.vectors import dense
from beliefmesh.learners.base import check_sample_weight, input_errors
from beliefmesh.learners.svm import probability, voting
from beliefmesh.learners.svm.machine import Group, SupportVectorMachine
from beliefmesh.learners.svm.matrix import KernelMatrix
from beliefmesh.learners.svm.problem import Problem, Solution

_BYTES_PER_PAIR, _BYTES_PER_VARIABLE = 2000, 80


def _has_probabilities(model: SVC) -> bool:
    if not model._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, SupportVectorMachine):
    """The classifier of largest margin. `C=inf` allows no row inside the margin.

    The parameters and attributes that scikit-learn's SVC has mean the same here. `kernel` may also be any
    beliefmesh kernel, `scale` brings each feature into [-1, 1] first, and `cluster` shards the work.

    Attributes:
        multipliers_, slack_: α and ξ of every training row. With more than two classes they have one row
            for each other class, like `dual_coef_`.
        margin_: 1 / |w|, the distance from the boundary to the margin; one for each pair of classes.
        dual_objective_: ½ |w|² − Σα, as LIBSVM reports it, summed over the pairs.
        duality_gap_: The primal objective plus `dual_objective_`, which bounds the error of either.
        residual_, converged_: The largest violation of the optimality conditions, and whether it met `tol`.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        scale: bool = False,
        cluster: Any = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.shrinking, self.probability, self.tol, self.cache_size = shrinking, probability, tol, cache_size
        self.class_weight, self.verbose, self.max_iter = class_weight, verbose, max_iter
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.random_state, self.scale, self.cluster = random_state, scale, cluster

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._require("decision_function_shape", ("ovr", "ovo").__contains__, "'ovr' or 'ovo'", str)
        self._require_flags("break_ties", *["probability"] * self._calibrates)

    @property
    def _calibrates(self) -> bool:
        return self.probability not in (False, "deprecated")  # the latter is in scikit-learn's get_params()

    def _problems(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, list[Problem]]:
        """In each pair the first class has target +1, as in LIBSVM."""
        self._check_parameters()
        X, y = self._fit_items(X, y)
        labels = self._find_classes(y)
        bounds = self._bounds(check_sample_weight(sample_weight, len(y)) * self.class_weight_[labels])
        if len(weighted := np.unique(labels[bounds > 0])) < 2:
            raise InputError(f"Two classes are needed, but only {len(weighted)} class has any weight.")
        names, problems = self.classes_.tolist(), []
        members = [np.flatnonzero(labels == label) for label in range(len(names))]
        for first, second in combinations(range(len(names)), 2):
            rows = np.sort(np.append(members[first], members[second]))
            is_first, limit = labels[rows] == first, bounds[rows]
            lower, upper = np.where(is_first, 0, -limit), np.where(is_first, limit, 0)
            refusal = f"The classes {names[first]!r} and {names[second]!r} cannot be separated by this kernel"
            problems.append(Problem(rows, np.where(is_first, 1.0, -1.0), lower, upper, 0.0, refusal))
        return X, problems

    def _find_classes(self, y: np.ndarray) -> np.ndarray:
        """Set `classes_` and their weights, and return each row's class number."""
        with input_errors():
            if y.dtype.kind not in "biuU":  # these are always classes, and the check is slow
                check_classification_targets(y)
            self.classes_, labels = np.unique(y, return_inverse=True)
            self.class_weight_ = np.ones(count := len(self.classes_))
            if self.class_weight is not None:
                self.class_weight_ = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if count < 2:
            raise InputError(
                f"Two classes are needed, but there is one class: {self.classes_.tolist()[0]!r}."
            )
        if not ((self.class_weight_ >= 0) & (self.class_weight_ < math.inf)).all():
            raise InputError(f"Class weights must be finite and at least 0, not {self.class_weight!r}.")
        size = (count - 1) * (count * _BYTES_PER_PAIR / 2 + len(y) * _BYTES_PER_VARIABLE)
        require_memory(size, f"A machine for each pair of {count:,} classes", "Is the target a quantity?")
        return labels

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, problems = self._problems(X, y, sample_weight)
        matrix = KernelMatrix.of(self.kernel_, X)
        jobs = self._jobs(matrix, reused=self._calibrates or len(problems) > 1)
        solutions = jobs.solve(problems)
        self._keep_pairs(X, matrix, problems, solutions)
        self.probA_ = self.probB_ = np.empty(0)
        if self._calibrates:
            with input_errors():
                random = check_random_state(self.random_state)
            weights = check_sample_weight(sample_weight, X.shape[0])
            self.probA_, self.probB_ = probability.calibrate(jobs, problems, solutions, weights, random)
        self._keep_outcome(solutions)
        return self

    def _keep_pairs(
        self, X: Any, matrix: KernelMatrix, problems: list[Problem], solutions: list[Solution]
    ) -> None:
        """Lay the pairs out as LIBSVM does: a row's coefficient against each other class, in their order."""
        count = len(self.classes_)
        beta, slack = np.zeros((2, count - 1, X.shape[0]))
        labels = np.zeros(X.shape[0], int)
        for (first, second), problem, solution in zip(
            combinations(range(count), 2), problems, solutions, strict=True
        ):
            is_first = problem.targets > 0
            place = np.where(is_first, second - 1, first), problem.rows
            beta[place], slack[place] = solution.beta, np.maximum(1 - problem.targets * solution.fitted, 0)
            labels[problem.rows] = np.where(is_first, first, second)
        support = np.flatnonzero(beta.any(axis=0))
        support = support[np.argsort(labels[support], kind="stable")]
        sign, shown = (-1, 0) if count == 2 else (1, slice(None))  # with two classes, the second is positive
        self._keep_support(X, matrix, support, sign * beta[:, support])
        self._keep_functions(matrix, problems, solutions, sign)
        self.n_support_ = np.bincount(labels[support], minlength=count).astype(np.int32)
        self.n_iter_ = np.array([solution.steps for solution in solutions])
        self.multipliers_, self.slack_ = np.abs(beta)[shown], slack[shown]
        norms = [solution.squared_norm for solution in solutions]
        self.margin_ = np.array([norm**-0.5 if norm > 0 else math.inf for norm in norms])[shown]

    def _groups(self) -> list[Group]:
        coefficients, ends = dense(self.dual_coef_).T, np.cumsum(self.n_support_).tolist()
        parts = map(slice, [0, *ends[:-1]], ends, strict=True)
        pairs = voting.pairs_of_classes(len(ends))
        return [Group(part, coefficients[part], own) for part, own in zip(parts, pairs, strict=True)]

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, positive for the second. With more, a column for each class or each pair."""
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return self._decide(X)[:, 0]
        return self._decide(X, voting.class_scores if self.decision_function_shape == "ovr" else np.asarray)

    def _breaks_ties(self) -> bool:
        check_is_fitted(self)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        return self.break_ties

    def predict(self, X: Any) -> np.ndarray:
        winners = self._decide(X, partial(_winners, self._breaks_ties()))
        return self.classes_[winners]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of which the largest is always that of the class that `predict` gives."""
        break_ties = self._breaks_ties()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._decide(X, partial(_probabilities, self.probA_, self.probB_, break_ties))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))


def _for_first_class(decisions: np.ndarray) -> np.ndarray:
    return -decisions if decisions.shape[1] == 1 else decisions


def _winners(break_ties: bool, decisions: np.ndarray) -> np.ndarray:
    return voting.winners(_for_first_class(decisions), break_ties)


def _probabilities(
    slopes: np.ndarray, offsets: np.ndarray, break_ties: bool, decisions: np.ndarray
) -> np.ndarray:
    estimates = probability.estimate(_for_first_class(decisions), slopes, offsets)
    return probability.agreeing_with(estimates, _winners(break_ties, decisions))
