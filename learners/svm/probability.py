"""Probabilities as LIBSVM makes them: Platt's sigmoid for each pair, coupled by Wu, Lin and Weng's method."""

from collections.abc import Sequence

import numpy as np

from beliefmesh.learners.svm.jobs import Jobs
from beliefmesh.learners.svm.problem import Problem, Solution, assign_folds
from beliefmesh.learners.svm.voting import count_classes

_FOLDS = 5
_LEAST = 1e-7  # no pair is ever more certain than this
_FLATTEST = -1e-6  # a sigmoid always favours the class that its decision does
_LEAD = 1e-5


def calibrate(
    jobs: Jobs,
    problems: Sequence[Problem],
    solutions: Sequence[Solution],
    weights: np.ndarray,
    random: np.random.RandomState,
) -> np.ndarray:
    """A and B of each pair, with P(first class) = 1 / (1 + exp(A decision + B)) on held-out decisions."""
    folds = [assign_folds(problem.targets, _FOLDS, random) for problem in problems]
    decisions = [solution.fitted.copy() for solution in solutions]
    # A fold that holds all of a class says nothing of the machine, so its rows keep their own decisions.
    trials = [
        (pair, held_out)
        for pair, problem in enumerate(problems)
        for held_out in (folds[pair] == fold for fold in range(_FOLDS))
        if held_out.any() and problem.upper[~held_out].any() and problem.lower[~held_out].any()
    ]
    solved = jobs.solve([problems[pair].without(held_out) for pair, held_out in trials])
    for (pair, held_out), solution in zip(trials, solved, strict=True):
        decisions[pair][held_out] = solution.fitted[held_out]
    return np.transpose(
        [
            _fit_sigmoid(values, problem.targets > 0, weights[problem.rows])
            for values, problem in zip(decisions, problems, strict=True)
        ]
    )


def _fit_sigmoid(decisions: np.ndarray, is_first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Maximum likelihood with Platt's softened targets, by Newton's method with backtracking."""
    if weights.any():  # the softening depends on the number of rows, not on the unit of their weights
        weights = weights / weights[weights > 0].mean()
    firsts, seconds = weights[is_first].sum(), weights[~is_first].sum()
    wanted = np.where(is_first, (firsts + 1) / (firsts + 2), 1 / (seconds + 2))
    design = np.array([decisions, np.ones(len(decisions))])

    def loss(parameters: np.ndarray) -> float:
        odds = parameters @ design
        return weights @ (np.logaddexp(0, odds) - (1 - wanted) * odds)

    parameters = prior = np.array([_FLATTEST, np.log((seconds + 1) / (firsts + 1))])
    current = loss(parameters)
    for _ in range(100):
        chance = _sigmoid(parameters @ design)
        gradient = design @ (weights * (wanted - chance))
        step = np.linalg.lstsq((design * (weights * chance * (1 - chance))) @ design.T, gradient)[0]
        if step @ gradient < 1e-9:
            break
        while (trial := loss(parameters - step)) > current:
            step /= 2
        parameters, current = parameters - step, trial
    return parameters if parameters[0] < _FLATTEST else prior


def _sigmoid(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(odds, 700)))


def estimate(decisions: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The class probabilities that agree best with the probabilities of all pairs."""
    chances = np.clip(_sigmoid(decisions * slopes + offsets), _LEAST, 1 - _LEAST)
    count = count_classes(len(slopes))
    if count == 2:
        return np.column_stack([chances, 1 - chances])
    (first, second), classes = np.triu_indices(count, 1), np.arange(count)
    wins = np.zeros((len(chances), count, count))
    wins[:, first, second], wins[:, second, first] = chances, 1 - chances
    system = 1 - wins * wins.transpose(0, 2, 1)  # the added 1 makes it regular, and only scales the answer
    system[:, classes, classes] += np.square(wins).sum(axis=1)
    shares = np.maximum(np.linalg.solve(system, np.ones(count)), _LEAST**2)
    return shares / shares.sum(axis=1, keepdims=True)


def agreeing_with(probabilities: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """The nearest probabilities in which each row's winner is the most probable class.

    A winner that trails is levelled with those ahead of it, and gets a small lead that keeps rows in order.
    """
    own = probabilities[np.arange(len(winners)), winners]
    rows = np.flatnonzero((probabilities >= own[:, None]).sum(axis=1) > 1)
    rivals, winner = probabilities[rows], (np.arange(len(rows)), winners[rows])
    rivals[winner] = 0
    pooled = own[rows, None] + np.cumsum(-np.sort(-rivals, axis=1), axis=1)
    level = (pooled / np.arange(2, pooled.shape[1] + 2)).max(axis=1)
    levelled = np.minimum(rivals, level[:, None])
    levelled[winner] = level * (1 + _LEAD * (1e-3 + own[rows]))
    probabilities[rows] = levelled / levelled.sum(axis=1, keepdims=True)
    return probabilities
