"""What a hidden state emits: the interface, symbols from a table, and a user's own model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError, suggest
from beliefmesh.models.series.chain import cumulative, log_of
from beliefmesh.models.series.chain_sweep import Likelihoods
from beliefmesh.models.series.sequences import StepError, as_reals
from beliefmesh.models.series.simd import in_parts, kernel, rows_with_slack
from beliefmesh.nodes.gaussian_arrays import Floats, finite, read_only
from beliefmesh.nodes.tables import LARGEST_LOG

SUM_TOLERANCE = 1e-6
_ROUNDING = 1e-13

Statistics = tuple[Any, ...]
"""Arrays that add up over batches of steps."""


def distributions(values: ArrayLike, ndim: int, what: str) -> Floats:
    """A vector, or the rows of a matrix, of probabilities that sum to 1."""
    array = finite(values, what)
    if array.ndim != ndim or not array.size:
        wanted = "a list" if ndim == 1 else "a matrix"
        raise InputError(f"{what} must be {wanted} of probabilities, not of shape {array.shape}.")
    if array.min() < 0:
        place = np.argwhere(array < 0)[0].tolist()
        raise InputError(f"{what} has a negative probability: entry {place} is {array[*place]:g}.")
    sums = array.sum(axis=-1, keepdims=True)
    errors = np.abs(sums - 1)
    if errors.max() > SUM_TOLERANCE:
        row = int((errors > SUM_TOLERANCE).argmax())
        subject = what if ndim == 1 else f"{what}: row {row}"
        flipped = ndim == 2 and np.allclose(array.sum(axis=0), 1)
        hint = " Its columns do sum to 1, so it may be transposed." if flipped else ""
        raise InputError(f"{subject} sums to {sums.flat[row]:.9g}, not 1.{hint}")
    return np.where(errors > _ROUNDING, array / sums, array)


def normalised(counts: Floats, fallback: Floats) -> Floats:
    """Rows of counts as probabilities. A row that was never visited keeps its `fallback`."""
    sums = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, sums, out=fallback.copy(), where=sums > 0)


def names_of(names: Iterable[str] | None, count: int, what: str) -> tuple[str, ...] | None:
    """`count` distinct strings, if there are names at all."""
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    if (
        not all(isinstance(name, str) and name for name in listed)
        or not len(listed) == len({*listed}) == count
    ):
        raise InputError(f"{what} must be {count} different strings, not {names!r}.")
    return tuple(map(str, listed))


def likelihoods_of(logs: Floats) -> Likelihoods:
    """A table of log-likelihoods that has a row for each step."""
    table = rows_with_slack(*logs.shape)
    table[:] = logs
    tops = table.max(axis=1)
    tops[tops == -np.inf] = 0.0
    return Likelihoods(table, tops, np.arange(len(table)), np.zeros(len(table)))


class Emission(ABC):
    """`step_ndim` is the number of axes of one observation, if that is known.

    `collapsed` lists the states that the last fit left with no variance.
    """

    collapsed: tuple[int, ...] = ()
    states: int
    step_ndim: int | None

    @abstractmethod
    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """A caller's observations, checked, in the form that the other methods take."""

    @abstractmethod
    def likelihoods(self, values: NDArray[Any]) -> Likelihoods: ...

    @abstractmethod
    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> NDArray[Any]:
        """One observation for each of these states."""

    @abstractmethod
    def statistics(self, values: NDArray[Any], posteriors: Floats) -> Statistics: ...

    @abstractmethod
    def refitted(self, statistics: Statistics) -> Emission:
        """The emission of the highest expected likelihood."""


class CategoricalEmission(Emission):
    """State k emits symbol m with probability `probabilities[k, m]`.

    An observation is a symbol's index or, if `symbols` names them, its name. None and NaN are missing.
    """

    step_ndim = 0

    def __init__(self, probabilities: ArrayLike, symbols: Iterable[str] | None = None) -> None:
        checked = distributions(probabilities, 2, "The emission matrix")
        self._adopt(checked, names_of(symbols, checked.shape[1], "The symbols"))

    def _adopt(self, probabilities: Floats, symbols: tuple[str, ...] | None) -> None:
        self._probabilities, self.symbols = probabilities, symbols
        self.states, self._missing = probabilities.shape  # a missing step is one more symbol

    def __repr__(self) -> str:
        return f"CategoricalEmission({self._missing:,} symbols)"

    def __reduce__(self) -> tuple[Any, ...]:
        return CategoricalEmission, (self._probabilities, self.symbols)

    @property
    def probabilities(self) -> Floats:
        return read_only(self._probabilities)

    def encode(self, values: NDArray[Any]) -> NDArray[np.int64]:
        if values.size != len(values):
            raise InputError(
                f"A sequence of symbols has shape (steps,), not {values.shape}. Give several as a list."
            )
        values = values.reshape(-1)
        if values.dtype.kind in "UO" and any(isinstance(value, str) for value in values):
            return self._encode_names(values.tolist())
        if values.dtype.kind in "biu" and values.size and 0 <= values.min() <= values.max() < self._missing:
            return np.ascontiguousarray(values, dtype=np.int64)
        numbers = as_reals(values)
        wrong = (numbers < 0) | (numbers >= self._missing) | (numbers > np.floor(numbers))
        if wrong.any():
            step = int(wrong.argmax())
            raise StepError(
                step,
                f"The symbol {numbers[step]:.15g} is out of range: the model has the symbols 0 to "
                f"{self._missing - 1}. Write a missing one as NaN.",
            )
        return np.where(np.isnan(numbers), self._missing, numbers).astype(np.int64)

    def _encode_names(self, names: Sequence[Any]) -> NDArray[np.int64]:
        code_for_name = {name: code for code, name in enumerate(self.symbols or ())}
        codes = np.array([code_for_name.get(name, self._missing) for name in names], dtype=np.int64)
        for step in np.flatnonzero(codes == self._missing).tolist():
            if names[step] is not None and names[step] == names[step]:
                hint = suggest(str(names[step]), self.symbols) if self.symbols else "Its symbols are numbers."
                raise StepError(step, f"The model has no symbol {names[step]!r}. {hint}")
        return codes

    @cached_property
    def _table(self) -> Likelihoods:
        return likelihoods_of(np.concatenate([log_of(self._probabilities.T), np.zeros((1, self.states))]))

    def likelihoods(self, values: NDArray[Any]) -> Likelihoods:
        return self._table._replace(rows=values)

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        uniforms, symbols = rng.random(len(states)), np.empty_like(states)
        for state, sums in enumerate(cumulative(self._probabilities)):
            steps = np.flatnonzero(states == state)
            symbols[steps] = np.searchsorted(sums, uniforms[steps], side="right")
        return symbols

    def statistics(self, values: NDArray[Any], posteriors: Floats) -> Statistics:
        def count(part: slice) -> Floats:
            counts = np.zeros((self._missing + 1, self.states))
            _add_rows(values[part], posteriors[part], counts)
            return counts

        return (sum(in_parts(count, len(values), self.states)),)

    def refitted(self, statistics: Statistics) -> CategoricalEmission:
        emission = CategoricalEmission.__new__(CategoricalEmission)  # checks would outlast a short E step
        emission._adopt(normalised(statistics[0][:-1].T, self._probabilities), self.symbols)
        return emission


@kernel
def _add_rows(targets: NDArray[np.int64], rows: Floats, sums: Floats) -> None:
    for step in range(len(targets)):
        row, total = rows[step], sums[targets[step]]
        for state in range(len(row)):
            total[state] += row[state]


class CustomEmission(Emission):
    """Adapts a user's function of the observations, or an object with a `log_likelihoods` method."""

    step_ndim = None

    def __init__(self, model: Any, states: int) -> None:
        self.model, self.states = model, states

    def __repr__(self) -> str:
        return repr(self.model)

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def likelihoods(self, values: NDArray[Any]) -> Likelihoods:
        present = _present(values)
        logs = np.zeros((len(values), self.states))
        if given := int(present.sum()):
            answer = np.asarray(getattr(self.model, "log_likelihoods", self.model)(values[present]))
            if answer.shape != (given, self.states) or answer.dtype.kind not in "iuf":
                raise InputError(
                    f"The emission must give log-likelihoods of shape (steps, states) = "
                    f"{(given, self.states)}, not {answer.dtype} of shape {answer.shape}."
                )
            logs[present] = answer
        if not (logs <= LARGEST_LOG).all():
            step, state = np.argwhere(~(logs <= LARGEST_LOG))[0].tolist()
            raise StepError(step, f"The emission gave state {state} the log-likelihood {logs[step, state]}.")
        return likelihoods_of(logs)

    def sample(self, states: NDArray[np.int64], rng: np.random.Generator) -> NDArray[Any]:
        if not hasattr(self.model, "sample"):
            raise InputError("To be sampled, an emission needs a method sample(states, rng).")
        return np.asarray(self.model.sample(states, rng))

    @property
    def learns(self) -> bool:
        return hasattr(self.model, "statistics") and hasattr(self.model, "refitted")

    def statistics(self, values: NDArray[Any], posteriors: Floats) -> Statistics:
        present = _present(values)
        return tuple(self.model.statistics(values[present], posteriors[present]))

    def refitted(self, statistics: Statistics) -> CustomEmission:
        return CustomEmission(self.model.refitted(statistics), self.states)


def _present(values: NDArray[Any]) -> NDArray[np.bool_]:
    """The steps that hold anything but NaN and None."""
    known = values == values
    if values.dtype.kind == "O":
        known &= np.not_equal(values, np.array(None))
    return known.any(axis=tuple(range(1, values.ndim)))
