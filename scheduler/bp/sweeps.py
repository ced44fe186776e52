"""The compiled loops that update messages. They know nothing of what a message means."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beliefmesh.base.native import compiled, inner
from beliefmesh.scheduler.bp.layout import Layout, Plan, aligned_zeros

_CHUNK = 256  # entries at a time: few enough that fetching the next ones overlaps the arithmetic

Reals = NDArray[np.floating]


class Workspace(NamedTuple):
    """One thread's buffers, and the constants of an update in the messages' precision."""

    cavities: Reals
    fresh: Reals  # what the rule proposes; after damping, how far each message moved
    scratch: Reals
    rate: Any  # 1 - damping
    rounding: Any  # a relative change below this is noise
    ceiling: Any  # a message that grows without end must not overflow into a false zero


def new_workspace(layout: Layout, damping: float) -> Workspace:
    size, limits = max(_CHUNK, layout.plan.runs["message_step"].max(initial=0)), np.finfo(layout.dtype)
    cavities, fresh, scratch = (aligned_zeros(count, layout.dtype) for count in (size, size, layout.scratch))
    constants = map(layout.dtype.type, (1 - damping, 2 * limits.eps, limits.max / 2**32))
    return Workspace(cavities, fresh, scratch, *constants)


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a C function whose arguments are all the size of an int64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.none(address, arguments), lower


@intrinsic
def _address(typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(builder.gep(data, [values[1]]), ir.IntType(64))

    return types.int64(array, types.int64), lower


@intrinsic
def larger(typing: Any, first: Any, second: Any) -> Any:
    """The larger of two magnitudes, or NaN if either is. It compares their bits, so loops vectorise."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (builder.bitcast(value, ir.IntType(first.bitwidth)) for value in values)
        return builder.bitcast(builder.select(builder.icmp_unsigned(">", a, b), a, b), values[0].type)

    return first(first, first), lower


@inner(forceinline=True)
def entry_range(run: Any, block: int, count: int) -> tuple[int, int]:
    """Where `count` blocks of a run lie among the messages. Blocks are numbered across all runs."""
    start = run.message_start + (block - run.first_block) * run.message_step
    return start, start + count * run.message_step


@inner(forceinline=True)
def propose(plan: Plan, run: Any, block: int, count: int, totals: Reals, work: Workspace) -> None:
    """Put the undamped new messages of some blocks in `work.fresh`."""
    start, stop = entry_range(run, block, count)
    entries, messages, cavities = plan.entries[start:stop], plan.messages[start:stop], work.cavities
    for i in range(len(entries)):  # apart from the next loop, which can then be vectorised
        cavities[i] = totals[entries[i]]
    for i in range(len(entries)):
        total, cavity = cavities[i], cavities[i] - messages[i]
        cavities[i] = cavity if abs(total) < math.inf else total
    sizes, scratch = _address(plan.sizes, run.sizes_start), _address(work.scratch, 0)
    first = run.parameter_start + (block - run.first_block) * run.parameter_step
    for index in range(count):
        parameters = _address(plan.parameters, first + index * run.parameter_step)
        at = index * run.message_step
        _call(
            run.kernel,
            (run.arity, sizes, parameters, _address(cavities, at), _address(work.fresh, at), scratch),
        )


@inner(forceinline=True)
def damp(messages: Reals, work: Workspace) -> Any:
    """Move the messages toward `work.fresh`, and return the largest undamped change."""
    fresh, zero = work.fresh, work.rate - work.rate
    residual = zero
    for i in range(len(messages)):
        old = messages[i]
        gap = fresh[i] - old
        unchanged = (fresh[i] == old) | (abs(gap) < work.rounding * abs(old))
        gap = zero if unchanged else gap
        new = old + work.rate * gap  # an infinite message arrives whole, whatever the rate
        new = min(max(new, -work.ceiling), work.ceiling) if abs(new) < math.inf else new
        messages[i], fresh[i] = new, zero if unchanged else new - old
        residual = larger(residual, abs(gap))
    return residual


@compiled(_nrt=False)
def flood(
    plan: Plan, strips: NDArray[np.int64], update: bool, totals: Reals, sink: Reals, work: Workspace
) -> Any:
    """Update one thread's strips of factors, and add their messages to `sink`."""
    residual = work.rate - work.rate
    for index in range(len(strips)):
        run, end = plan.runs[strips[index, 0]], strips[index, 2]
        step = max(1, _CHUNK // run.message_step)
        for block in range(strips[index, 1], end, step):
            count = min(step, end - block)
            start, stop = entry_range(run, block, count)
            entries, messages = plan.entries[start:stop], plan.messages[start:stop]
            if update:
                propose(plan, run, block, count, totals, work)
                residual = larger(residual, damp(messages, work))
            for i in range(len(entries)):
                sink[entries[i]] += messages[i]
    return residual


class Sums(NamedTuple):
    """totals = priors + the sinks. Thread t writes to `sinks[t]`, within `spans[t]`.

    `drift` is how far each total has moved since its factors last saw it. It is empty if nobody asks.
    """

    priors: Reals
    sinks: Reals
    spans: NDArray[np.int64]
    totals: Reals
    drift: Reals


@compiled(_nrt=False)
def collect(sums: Sums, share: tuple[int, int], work: Workspace) -> None:
    """Add up one thread's share of the totals, and empty the sinks."""
    new, end = work.cavities, len(sums.totals) * (share[0] + 1) // share[1]
    for start in range(len(sums.totals) * share[0] // share[1], end, _CHUNK):
        stop = min(start + _CHUNK, end)
        priors, totals, drift = sums.priors[start:stop], sums.totals[start:stop], sums.drift[start:stop]
        for i in range(len(priors)):
            new[i] = priors[i]
        for thread in range(len(sums.sinks)):
            if sums.spans[thread, 0] < stop and start < sums.spans[thread, 1]:
                sink = sums.sinks[thread][start:stop]
                for i in range(len(sink)):
                    new[i] += sink[i]
                    sink[i] = 0
        for i in range(len(drift)):
            moved = abs(new[i] - totals[i]) / work.rate
            drift[i] = moved if moved > 0 else 0
        for i in range(len(totals)):
            totals[i] = new[i]


@inner(forceinline=True)
def update_in_place(plan: Plan, run: Any, block: int, totals: Reals, work: Workspace) -> Any:
    """Update one block so that the next sees its new messages, and return its residual."""
    start, stop = entry_range(run, block, 1)
    propose(plan, run, block, 1, totals, work)
    residual = damp(plan.messages[start:stop], work)
    entries = plan.entries[start:stop]
    for i in range(len(entries)):
        totals[entries[i]] += work.fresh[i]
    return residual


@compiled(_nrt=False)
def update_in_turn(plan: Plan, totals: Reals, work: Workspace) -> Any:
    residual = work.rate - work.rate
    for index in range(len(plan.runs)):
        run = plan.runs[index]
        for block in range(run.first_block, run.first_block + run.blocks):
            residual = larger(residual, update_in_place(plan, run, block, totals, work))
    return residual
