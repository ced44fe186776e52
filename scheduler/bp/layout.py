"""A shard's factors and messages as a few flat arrays, for the compiled loops.

Factors are updated in blocks: one factor or, on large graphs, one for each SIMD lane. A run is a series of
blocks with the same rule. Messages and parameters are stored as [block][entry][lane].
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import TooLargeError
from beliefmesh.base.lanes import REGISTER_BYTES
from beliefmesh.nodes.rules.rule import Factors, Rule, compile_kernel
from beliefmesh.scheduler.bp.part import Part

RUN = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kernel", "arity", "sizes_start", "first_block", "blocks"),
            *("message_start", "message_step", "parameter_start", "parameter_step"),
        )
    ]
)
_WORTH_LANES = 8192  # message entries; a smaller graph would not repay compiling each kernel twice
_ROWS_AT_ONCE = 1 << 15  # keeps temporary arrays in cache


class Plan(NamedTuple):
    """`entries[i]` is the position among the totals to which `messages[i]` adds."""

    runs: Any
    sizes: NDArray[np.int64]
    parameters: NDArray[np.floating]
    entries: NDArray[np.uint32]
    messages: NDArray[np.floating]


class Messages(NamedTuple):
    """The messages of some factors of one group, as (blocks, entries, lanes). They fit any partition."""

    group: int
    ids: NDArray[np.int64]
    values: NDArray[np.floating]

    def rows(self, positions: NDArray[np.integer]) -> NDArray[np.floating]:
        """One row of entries for each of these positions in `ids`."""
        block, lane = np.divmod(positions, self.values.shape[2])
        return self.values[block, :, lane]

    def take_from(self, other: Messages) -> int:
        """Copy the messages of the factors that `other` has too, and return how many there were."""
        if self.group != other.group:
            return 0
        if self.values.shape == other.values.shape and np.array_equal(self.ids, other.ids):
            self.values[:] = other.values
            return len(self.ids)
        taken = 0
        for start in range(0, len(other.ids), _ROWS_AT_ONCE):
            ids = other.ids[start : start + _ROWS_AT_ONCE]
            positions = np.searchsorted(self.ids, ids)
            common = np.flatnonzero(self.ids.take(positions, mode="clip") == ids)
            block, lane = np.divmod(positions[common], self.values.shape[2])
            self.values[block, :, lane] = other.rows(start + common)
            taken += len(common)
        return taken


class _Run(NamedTuple):
    group: int
    factors: Factors
    rule: Rule
    widths: list[int]
    rows: slice
    lanes: int

    @property
    def blocks(self) -> int:
        return (self.rows.stop - self.rows.start) // self.lanes

    @property
    def shared(self) -> bool:
        return len(self.rule.parameters) < len(self.factors)


def aligned_zeros(count: int, dtype: Any) -> NDArray[Any]:
    """An array that starts on a cache line, so that no SIMD load straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + REGISTER_BYTES, np.uint8)
    start = -raw.ctypes.data % REGISTER_BYTES
    return raw[start : start + size].view(dtype)


class Layout:
    """`priors` is the sum of the messages of unary factors, which never change and are not in the plan."""

    def __init__(self, part: Part, maximum: bool, dtype: np.dtype[Any], schedule: str) -> None:
        one_at_a_time = schedule in ("sequential", "two-pass")
        self.dtype = dtype
        self.priors = _priors(part, dtype)
        active = {
            key: group for key, group in part.groups.items() if len(group) and group.scopes.shape[1] > 1
        }
        widths = {key: part.widths[group.scopes[0]].tolist() for key, group in active.items()}
        count = sum(len(group) * sum(widths[key]) for key, group in active.items())
        require_memory(count * (4 + dtype.itemsize), "Holding this graph's messages", "Use more machines.")
        self.lanes = 1 if one_at_a_time or count < _WORTH_LANES else REGISTER_BYTES // dtype.itemsize
        runs = []
        for key, group in active.items():
            lanes = self.lanes
            if schedule == "sync" and lanes > 1:  # a worklist needs small blocks
                lanes *= _registers(widths[key], len(group))
            rule, whole = group.rule(maximum, dtype), len(group) - len(group) % lanes
            runs.append(_Run(key, group, rule, widths[key], slice(0, whole), lanes))
            runs.append(_Run(key, group, rule, widths[key], slice(whole, len(group)), 1))
        runs = sorted((run for run in runs if run.blocks), key=lambda run: -run.lanes)  # keeps alignment
        self.plan = _allocate(runs, dtype)
        self.blocks = sum(run.blocks for run in runs)
        self.scratch = max((run.rule.scratch * run.lanes for run in runs), default=0)
        offsets = part.offsets.astype(np.uint32)
        self.messages = [
            self._fill(run, place, offsets) for run, place in zip(runs, self.plan.runs, strict=True)
        ]

    def _fill(self, run: _Run, place: Any, offsets: NDArray[np.uint32]) -> Messages:
        def blocked(array: NDArray[Any], start: int, width: int) -> NDArray[Any]:
            return array[start : start + run.blocks * width * run.lanes].reshape(-1, width, run.lanes)

        start, width = place["parameter_start"], run.rule.parameters.shape[1]
        if run.shared:
            self.plan.parameters[start : start + width] = run.rule.parameters[0]
        else:
            rows = run.rule.parameters[run.rows].reshape(run.blocks, run.lanes, width)
            blocked(self.plan.parameters, start, width)[:] = rows.transpose(0, 2, 1)

        entries = blocked(self.plan.entries, place["message_start"], sum(run.widths))
        scopes = run.factors.scopes[run.rows].reshape(run.blocks, run.lanes, -1).transpose(0, 2, 1)
        within = np.concatenate([np.arange(width, dtype=np.uint32) for width in run.widths])[:, None]
        step = max(1, _ROWS_AT_ONCE // entries[0].size)
        for block in range(0, run.blocks, step):
            firsts, target = offsets.take(scopes[block : block + step]), entries[block : block + step]
            target[:] = firsts if len(within) == len(run.widths) else firsts.repeat(run.widths, 1) + within
        values = blocked(self.plan.messages, place["message_start"], sum(run.widths))
        return Messages(run.group, run.factors.ids[run.rows], values)

    def load(self, saved: Iterable[Messages]) -> int:
        """Take this shard's messages from `saved`, zero the rest, and return how many factors were found."""
        self.plan.messages[:] = 0
        return sum(own.take_from(other) for other in saved for own in self.messages)


def _registers(widths: list[int], factors: int) -> int:
    """Several at once hide the latency of a rule's short loops over states, while they fit in cache."""
    return 4 if factors >= 4096 and max(widths) > 2 and sum(widths) <= 64 else 1


def _allocate(runs: list[_Run], dtype: np.dtype[Any]) -> Plan:
    places, sizes = [], list[int]()
    blocks = messages = parameters = 0
    for run in runs:
        kernel = compile_kernel(run.rule.kernel, dtype, run.lanes, run.shared and run.lanes > 1).address
        step, width = sum(run.widths) * run.lanes, run.rule.parameters.shape[1] * run.lanes
        own_width = 0 if run.shared else width
        places.append(
            (kernel, len(run.widths), len(sizes), blocks, run.blocks, messages, step, parameters, own_width)
        )
        sizes += run.rule.sizes
        blocks, messages = blocks + run.blocks, messages + run.blocks * step
        parameters += max(width, own_width * run.blocks)
    return Plan(
        np.array(places, RUN),
        np.array(sizes, np.int64),
        aligned_zeros(parameters, dtype),
        aligned_zeros(messages, np.uint32),
        aligned_zeros(messages, dtype),
    )


def _priors(part: Part, dtype: np.dtype[Any]) -> NDArray[np.floating]:
    if (count := int(part.offsets[-1])) >= 2**32:
        raise TooLargeError(
            f"A shard holds at most 2³² states, and this one has {count:,}. Use more workers."
        )
    require_memory(32 * count, f"Holding beliefs about {count:,} states")
    priors = np.zeros(count)
    for group in part.groups.values():
        if len(group) and group.scopes.shape[1] == 1:
            messages = group.constant_messages()
            entries = part.offsets[group.scopes] + np.arange(messages.shape[1])
            with np.errstate(invalid="ignore"):
                np.add.at(priors, entries.ravel(), np.broadcast_to(messages, entries.shape).ravel())
    return priors.astype(dtype, copy=False)
