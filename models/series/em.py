"""Expectation-maximisation, and what else both kinds of model have in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any, Self

import numpy as np

from beliefmesh.base.errors import ConvergenceWarning, InputError, suggest
from beliefmesh.base.progress import Progress
from beliefmesh.models.series.sequences import Sequences, Shards


def whole_number(value: Any, what: str, least: int = 0) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{what} must be a whole number from {least}, not {value!r}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(
        seed if seed is None or isinstance(seed, np.random.Generator) else whole_number(seed, "The seed")
    )


def chosen_parameters(learn: Iterable[str], known: Collection[str]) -> frozenset[str]:
    names = list(learn) if isinstance(learn, Iterable) and not isinstance(learn, str) else [learn]
    for name in names:
        if name not in known:
            raise InputError(f"There is no parameter {name!r} to learn. {suggest(str(name), known)}")
    return frozenset(names)


class SeriesModel(ABC):
    """After `fit`, `history_` has the log-likelihood from before each of the `iterations_` updates."""

    history_: list[float]
    iterations_: int
    converged_: bool

    @abstractmethod
    def _expect(self, batch: Sequences, learn: frozenset[str]) -> tuple[Any, ...]:
        """The log-likelihood of a batch, and then statistics that add up over batches."""

    @abstractmethod
    def _maximise(self, statistics: list[Any], learn: frozenset[str]) -> Self: ...

    def _fit(self, shards: Shards, learn: frozenset[str], max_iter: int, tol: float) -> Self:
        """Update until the log-likelihood gains less than `tol` a step. An error leaves `self` as it was."""
        whole_number(max_iter, "max_iter", 1)
        if not isinstance(tol, Real) or not tol >= 0:
            raise InputError(f"tol must be a number from 0, not {tol!r}.")
        if not shards.steps:
            raise InputError("There are no observations to fit.")
        model, history, gain = self, [], np.inf
        with Progress("EM", max_iter) as progress:
            while len(history) < max_iter and not abs(gain) < tol:
                parts = shards.map(model._expect, learn)
                log_likelihood, *statistics = (sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True))
                model = model._maximise(statistics, learn)
                history.append(float(log_likelihood))
                gain = (history[-1] - history[-2]) / shards.steps if len(history) > 1 else np.inf
                progress.advance(note=f"log-likelihood {log_likelihood:.8g}")
        self.__dict__ = vars(model)
        self.history_, self.iterations_, self.converged_ = history, len(history), bool(abs(gain) < tol)
        if tol and not self.converged_:
            message = f"EM has NOT converged after {max_iter:,} iterations: the log-likelihood still rises."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self
