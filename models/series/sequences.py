"""One or many sequences, laid end to end, and their division into batches for workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import ImpossibleEvidenceError, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import executor_for
from beliefmesh.models.series.simd import threads_for
from beliefmesh.nodes.gaussian_arrays import Floats
from beliefmesh.nodes.variables import offsets_of

_BATCH_NUMBERS = 1 << 19  # a batch stays in cache between its passes
_TASKS_PER_WORKER = 2


class StepError(InputError):
    """A fault at one step. `position` counts the steps of all sequences together."""

    def __init__(self, position: int, cause: str, place: str = "") -> None:
        super().__init__(position, cause, place)
        self.position, self.cause, self.place = position, cause, place or f"step {position}"

    def __str__(self) -> str:
        return f"At {self.place} (counting from 0): {self.cause}"


class ImpossibleStepError(StepError, ImpossibleEvidenceError):
    """The first step at which a sequence has probability zero."""

    @classmethod
    def at(cls, position: int) -> ImpossibleStepError:
        return cls(position, "The sequence has probability zero: no state that it can be in emits this.")


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is `values[offsets[i]:offsets[i + 1]]`. `form` is how the caller gave them.

    In a batch, `skipped` is the number of steps in all batches before it.
    """

    values: NDArray[Any]
    offsets: NDArray[np.int64]
    form: Literal["one", "list", "joined"] = "joined"
    skipped: int = 0

    @classmethod
    def of(cls, observations: Any, lengths: ArrayLike | None, step_ndim: int | None) -> Sequences:
        """Read a caller's observations, one of which has `step_ndim` axes if that is known."""
        if lengths is None and _are_many(observations, step_ndim):
            parts = [_as_array(part) for part in observations]
            try:
                values = np.concatenate([part for part in parts if len(part)] or parts[:1])
            except ValueError:
                raise InputError("The sequences differ in the shape of their observations.") from None
            return cls(values, offsets_of(np.array([len(part) for part in parts])), "list")
        values = _as_array(observations)
        if lengths is None:
            return cls(values, np.array([0, len(values)]), "one")
        sizes = np.asarray(lengths)
        if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not sizes.size or sizes.min() < 0:
            raise InputError("lengths must be a list of whole numbers, one for each sequence.")
        if sizes.sum() != len(values):
            raise InputError(f"The lengths sum to {sizes.sum():,}, but there are {len(values):,} steps.")
        return cls(values, offsets_of(sizes))

    @classmethod
    def of_unknown_size(cls, observations: Any, lengths: ArrayLike | None) -> Sequences:
        """Real observations, with no model to go by. In a list, flat arrays are sequences, not rows."""
        has_arrays = isinstance(observations, list | tuple) and any(
            hasattr(x, "ndim") for x in observations[:1]
        )
        sequences = cls.of(observations, lengths, 0 if has_arrays else 1)
        size = sequences.values.shape[-1] if sequences.values.ndim > 1 else 1
        return sequences.converted(lambda values: real_rows(values, max(size, 1)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def steps(self) -> int:
        return len(self.values)

    def first_steps(self) -> NDArray[np.int64]:
        """Where each sequence starts, leaving out the empty ones."""
        return self.offsets[:-1][self.offsets[1:] > self.offsets[:-1]]

    def linked_steps(self) -> NDArray[np.bool_]:
        """For each step but the last, whether the next one belongs to the same sequence."""
        linked = np.ones(self.steps, dtype=bool)
        linked[self.first_steps()] = False
        return linked[1:]

    def converted(self, convert: Callable[[NDArray[Any]], NDArray[Any]]) -> Sequences:
        try:
            return replace(self, values=convert(self.values))
        except StepError as error:
            raise self.placed(error) from None

    def placed(self, error: StepError) -> StepError:
        """The error, with its step counted within its own sequence."""
        if self.form == "one":
            return error
        sequence = int(np.searchsorted(self.offsets, error.position, side="right")) - 1
        place = f"step {error.position - self.offsets[sequence]} of sequence {sequence}"
        return type(error)(error.position, error.cause, place)

    def per_step(self, parts: Sequence[NDArray[Any]]) -> Any:
        """Batches of results that have a row for each step, in the form that the observations had."""
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.form != "list":
            return joined
        return [joined[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def per_sequence(self, parts: Sequence[NDArray[Any]]) -> Any:
        """Batches of results that have a row for each sequence. A lone sequence gets just its row."""
        joined = np.concatenate(parts)
        if self.form != "one":
            return joined
        return joined[0] if joined.ndim > 1 else float(joined[0])

    def batches(self, count: int) -> list[Sequences]:
        """At most `count` runs of whole sequences, with about equally many steps."""
        if count <= 1 or len(self) == 1 or not self.steps:
            return [self]
        cuts = np.searchsorted(self.offsets, self.steps * np.arange(1, count) // count)
        batches = []
        for first, last in pairwise(sorted({0, *cuts.tolist(), len(self)})):
            start, stop = int(self.offsets[first]), int(self.offsets[last])
            offsets = self.offsets[first : last + 1] - start
            batches.append(Sequences(self.values[start:stop], offsets, skipped=self.skipped + start))
        return batches


class Shards:
    """Sequences divided among threads or a cluster's workers, where they stay for repeated passes."""

    def __init__(self, sequences: Sequences, numbers_per_step: int, cluster: Executor | None) -> None:
        self._sequences, self._numbers_per_step = sequences, numbers_per_step
        self.steps, self._executor = sequences.steps, None
        self._shards: list[Any] = [sequences]
        numbers = sequences.steps * numbers_per_step
        if cluster is not None or (len(sequences) > 1 and threads_for(numbers) > 1):
            self._executor = executor = executor_for(cluster)
            tasks = _TASKS_PER_WORKER * executor.workers
            count = max(tasks, numbers // (16 * _BATCH_NUMBERS))
            self._shards = [executor.share(shard) for shard in sequences.batches(count)]

    def map[T](self, work: Callable[..., T], *common: Any) -> list[T]:
        """`work(batch, *common)` for every batch, in order."""
        arguments: tuple[Any, ...] = (self._numbers_per_step, work, *common)
        try:
            if self._executor is None:
                return _run_shard(self._sequences, *arguments)
            results: list[T] = []
            with Progress("Sequences", len(self._shards)) as progress:
                for shard in self._executor.map(_run_shard, self._shards, *arguments):
                    results += shard
                    progress.advance()
            return results
        except StepError as error:
            raise self._sequences.placed(error) from None


def _run_shard[T](shard: Sequences, numbers_per_step: int, work: Callable[..., T], *common: Any) -> list[T]:
    results = []
    for batch in shard.batches(shard.steps * numbers_per_step // _BATCH_NUMBERS):
        try:
            results.append(work(Sequences(_writable(batch.values), _writable(batch.offsets)), *common))
        except StepError as error:
            raise type(error)(batch.skipped + error.position, error.cause) from None
    return results


def _writable(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or a copy if it is strided or read-only, for which kernels would be compiled again."""
    return array if array.flags.writeable and array.flags.c_contiguous else array.copy()


def real_rows(values: NDArray[Any], size: int) -> Floats:
    """Observations of `size` numbers each as a (steps, size) array, with NaN for a missing one."""
    if (values.ndim == 1 and size == 1) or not len(values):
        values = values.reshape(len(values), size)
    if values.shape[1:] != (size,):
        raise InputError(
            f"The model observes {size} number(s) a step, so a sequence has shape (steps, {size}), "
            f"not {values.shape}. Give several sequences as a list."
        )
    rows = as_reals(values)
    if np.isinf(rows).any():
        step = int(np.isinf(rows).any(axis=1).argmax())
        raise StepError(step, "The observation is infinite. Write a missing one as NaN.")
    return rows


def as_reals(values: NDArray[Any]) -> Floats:
    """Float64 numbers, with NaN for None."""
    try:
        if values.dtype.kind in "biufO":
            return np.ascontiguousarray(values, dtype=np.float64)
    except TypeError, ValueError:
        pass
    raise InputError(f"The observations must be real numbers, NaN or None, not of type {values.dtype}.")


def _are_many(observations: Any, step_ndim: int | None) -> bool:
    if isinstance(observations, np.ndarray):
        return step_ndim is not None and observations.ndim == 3 and len(observations) > 0
    if not isinstance(observations, list | tuple) or not observations:
        return False
    first = observations[0]
    if step_ndim is None:
        return isinstance(first, np.ndarray) and first.ndim > 0
    if not isinstance(first, list | tuple) and not np.ndim(first):
        return False
    is_column = all(isinstance(row, list | tuple) and len(row) == 1 for row in observations)
    return _as_array(first).ndim > (1 if is_column else step_ndim)


def _as_array(sequence: Any) -> NDArray[Any]:
    if hasattr(sequence, "notna") and np.asarray(sequence).dtype == object:  # pandas, whose NA is no number
        sequence = sequence.astype(object).where(sequence.notna(), None)
    elif type(sequence) is not np.ndarray and isinstance(sequence, np.ma.MaskedArray):
        sequence = np.ma.filled(sequence.astype(np.float64), np.nan)
    try:
        array = np.asarray(sequence)
    except ValueError:
        raise InputError("The observations of a sequence differ in length.") from None
    if array.ndim == 0:
        raise InputError(f"The observations must be a sequence, not {sequence!r}.")
    return array
