"""The tables of one run, each held as plain numbers or as logarithms.

A table is scaled so that its largest entry is near 1, and its `span` records how far from 1 any entry
other than zero is. A bucket multiplies plain numbers only if its inputs' spans prove that no product can
underflow or overflow. Otherwise it adds logarithms. So no entry is ever lost, however small.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beliefmesh.base.elementary import exp, log
from beliefmesh.scheduler.exact.kernel import helper, kernel
from beliefmesh.scheduler.exact.tree import Tree

SAFE_SPAN = 600.0  # a float64 reaches e^±708
_ALWAYS_SCALED = 4096  # a larger table is scaled only once its peak has drifted
_MOST_DRIFT = 10.0


class Store(NamedTuple):
    """Table t starts at `values[starts[t]]`, and was divided by `exp(log_scales[t])`."""

    values: NDArray[np.float64]
    starts: NDArray[np.int64]
    log_scales: NDArray[np.float64]
    spans: NDArray[np.float64]
    is_log: NDArray[np.bool_]
    adds_logs: NDArray[np.bool_]  # by bucket


def new_store(tree: Tree, starts: NDArray[np.int64], entries: int) -> Store:
    tables = len(starts)
    return Store(
        np.empty(entries),
        starts,
        np.zeros(tables),
        np.empty(tables),
        np.empty(tables, dtype=np.bool_),
        np.empty(len(tree.rows), dtype=np.bool_),
    )


@intrinsic
def _rank(context: Any, number: Any) -> Any:
    """An integer that sorts as a float does, or that float again. LLVM vectorises only integer maxima."""
    result = types.int64 if number == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], context.get_value_type(types.int64))
        flips = builder.lshr(builder.ashr(bits, bits.type(63)), bits.type(1))
        return builder.bitcast(builder.xor(bits, flips), context.get_value_type(result))

    return result(number), generate


@helper
def extremes(values: NDArray[np.float64], is_log: bool, low: float, high: float) -> tuple[float, float]:
    """Widen a range to the smallest entry that does not stand for zero, and to the largest."""
    zero, infinity = _rank(-np.inf if is_log else 0.0), _rank(np.inf)
    lowest, highest = _rank(low), _rank(high)
    for entry in range(len(values)):
        rank = _rank(values[entry])
        highest = rank if rank > highest else highest
        rank = rank if rank > zero else infinity
        lowest = rank if rank < lowest else lowest
    return _rank(lowest), _rank(highest)


@kernel
def settle(store: Store, table: int, size: int, is_log: bool, low: float, high: float) -> None:
    """Scale a table that has just been written, given its `extremes`."""
    values = store.values[store.starts[table] :]
    store.is_log[table] = is_log
    if low > high:
        store.log_scales[table], store.spans[table] = -np.inf, 0.0
        return
    log_low, log_high = (low, high) if is_log else (np.log(low), np.log(high))
    shift = log_high if is_log or size <= _ALWAYS_SCALED or abs(log_high) > _MOST_DRIFT else 0.0
    if shift != 0:
        for entry in range(size):
            values[entry] = values[entry] - high if is_log else values[entry] * (1 / high)
    below, above = shift - log_low, log_high - shift
    store.log_scales[table], store.spans[table] = shift, below if below > above else above


@helper
def convert(store: Store, table: int, size: int, to_log: bool) -> None:
    if store.is_log[table] != to_log:
        store.is_log[table] = to_log
        values = store.values[store.starts[table] :]
        for entry in range(size):
            values[entry] = log(values[entry]) if to_log else exp(values[entry])
