"""Choosing C and the kernel's parameters by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from beliefmesh.base.errors import InputError
from beliefmesh.base.progress import Progress
from beliefmesh.learners.svm.classifier import SVC
from beliefmesh.learners.svm.machine import SupportVectorMachine
from beliefmesh.learners.svm.matrix import KernelMatrix
from beliefmesh.learners.svm.problem import Solution, assign_folds

_STEP = 4.0  # between one C and the next
_FIRST_C, _MOST_CS = 1 / 16, 9
_PATIENCE = 2  # values of C in a row that do no better, after which larger ones are not tried
_EASED = 0.9


class Trial(NamedTuple):
    """`score` is the held-out accuracy of a classifier, or the held-out R² of a regressor."""

    candidate: dict[str, Any]
    C: float
    score: float

    def __str__(self) -> str:
        return ", ".join([*(f"{name}={value}" for name, value in self.candidate.items()), f"C={self.C:g}"])


class Folds(NamedTuple):
    """Each row's fold, and its class number or target."""

    assigned: np.ndarray
    truth: np.ndarray
    number: int


def search(
    model: SupportVectorMachine,
    X: Any,
    y: Any,
    candidates: Sequence[dict[str, Any]],
    costs: Sequence[float] = (),
    folds: int = 5,
    seed: int = 0,
) -> list[Trial]:
    """Cross-validate each candidate's parameters with each C of `costs`, or with a rising series of them.

    A candidate's folds and class pairs run in parallel on one kernel matrix, and each C starts from the
    solution for the one before. Scaling and IDF weights come from all rows, which they need no labels for.
    """
    truth = np.unique(y, return_inverse=True)[1] if is_classifier(model) else np.asarray(y, float)
    if not 2 <= folds <= len(truth):
        raise InputError(f"There must be from 2 to {len(truth):,} folds, one for each row, not {folds}.")
    if not all(0 < C < math.inf for C in costs):
        raise InputError("Each C of a search must be positive and finite.")
    split = Folds(assign_folds(truth, folds, np.random.RandomState(seed)), truth, folds)
    trials = []
    with Progress("Search", len(candidates)) as bar:
        for candidate in candidates:
            for C, score in _follow_costs(clone(model).set_params(**candidate, C=1.0), X, y, split, costs):
                trials.append(Trial(candidate, C, score))
                bar.advance(0, f"best score {best_of(trials).score:.4f}")
            bar.advance()
    return trials


def best_of(trials: Sequence[Trial]) -> Trial:
    """The highest score. Among equals, the earliest, which is the smoothest model."""
    return max(trials, key=lambda trial: trial.score)


def _follow_costs(
    model: SupportVectorMachine, X: Any, y: Any, folds: Folds, costs: Sequence[float]
) -> Iterator[tuple[float, float]]:
    items, whole = model._problems(X, y, None)
    matrix = KernelMatrix.of(model.kernel_, items)
    jobs = model._jobs(matrix, reused=True)
    problems = [
        each.without(folds.assigned[each.rows] == fold) for fold in range(folds.number) for each in whole
    ]
    unit = (1 if is_classifier(model) else folds.truth.std() or 1) / (matrix.diagonal.mean() or 1)
    series = sorted(set(costs)) or [float(f"{_FIRST_C * unit:.3g}") * _STEP**k for k in range(_MOST_CS)]
    starts: Sequence[Solution | None] = [None] * len(problems)
    best, stale, previous, first_mass = -math.inf, 0, 1.0, 0.0
    for C in series:
        problems = [each.widened(C / previous, start) for each, start in zip(problems, starts, strict=True)]
        solutions = jobs.solve(problems)
        predicted = np.empty(len(folds.truth))
        for fold in range(folds.number):
            held_out, own = folds.assigned == fold, slice(fold * len(whole), (fold + 1) * len(whole))
            if isinstance(model, SVC) and len(whole) > 1:  # a row also needs the pairs that it is not in
                model._keep_pairs(items, matrix, problems[own], solutions[own])
                predicted[held_out] = np.searchsorted(model.classes_, model.predict(X[held_out]))
            else:
                fitted = solutions[fold].fitted[held_out]
                predicted[held_out] = fitted <= 0 if is_classifier(model) else fitted
        score = _score(predicted, folds.truth, is_classifier(model))
        yield C, score
        mass = sum(np.abs(solution.beta).sum() for solution in solutions) / C
        first_mass = first_mass or mass  # while as many rows press on their bounds, C only scales the model
        stale = stale + 1 if score <= best and mass < _EASED * first_mass else 0
        best, starts, previous = max(best, score), solutions, C
        if stale == _PATIENCE and not costs:
            return


def _score(predicted: np.ndarray, truth: np.ndarray, classify: bool) -> float:
    if classify:
        return float(np.mean(predicted == truth))
    return float(1 - np.mean((predicted - truth) ** 2) / (truth.var() or 1))
