"""Drawing several samples at once, one in each lane of a register.

States and table offsets are held as floats, which are exact for whole numbers. Random numbers are a hash of
a key and a counter, so a draw does not depend on who makes it, or on what was drawn before.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beliefmesh.base.lanes import REGISTER_BYTES, Lanes, any_lane, like, where
from beliefmesh.base.native import inner
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.scheduler.variational.method import check_count
from beliefmesh.scheduler.variational.tables import Indices, Reals

LANES = REGISTER_BYTES // 8

_REALS = Lanes(types.float64, LANES)
_WORD = ir.IntType(64)
_WORDS, _DOUBLES = ir.VectorType(_WORD, LANES), ir.VectorType(ir.DoubleType(), LANES)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def random_keys(seed: int | None, count: int) -> list[int]:
    """Keys of independent streams. The first ones do not depend on `count`."""
    check_count("seed", 0 if seed is None else seed, least=0)
    return np.random.SeedSequence(seed).generate_state(count, np.uint64).view(np.int64).tolist()


def lane_array(count: int) -> Reals:
    """Zeros of the shape (count, LANES), each row within one cache line."""
    room = np.zeros((count + 1) * LANES)
    start = -room.ctypes.data % REGISTER_BYTES // 8
    return room[start : start + count * LANES].reshape(count, LANES)


def _words(*values: int) -> Any:
    return ir.Constant(_WORDS, [value % 2**64 for value in values] * (LANES // len(values)))


@intrinsic
def uniforms(typing: Any, key: Any, counter: Any) -> Any:
    """Numbers in [0, 1): the outputs of SplitMix64, started at `key`, from number `LANES × counter` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.add(values[0], builder.mul(values[1], _WORD(_GOLDEN_RATIO * LANES % 2**64)))
        alone = builder.insert_element(_words(0), first, _WORD(0))
        bits = builder.shuffle_vector(alone, alone, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        bits = builder.add(bits, _words(*(lane * _GOLDEN_RATIO for lane in range(LANES))))
        for shift, multiplier in _SPLITMIX_ROUNDS:
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _words(shift))), _words(multiplier))
        one_to_two = builder.or_(builder.lshr(bits, _words(12)), _words(1023 << 52))
        return builder.fsub(builder.bitcast(one_to_two, _DOUBLES), ir.Constant(_DOUBLES, [1.0] * LANES))

    return _REALS(types.int64, types.int64), lower


@intrinsic
def gather(typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """In each lane, the entry of a contiguous array at the flat index `start` plus that lane's offset."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        places, found = builder.fptosi(values[2], _WORDS), ir.Constant(_DOUBLES, ir.Undefined)
        for lane in map(_WORD, range(LANES)):
            entry = builder.load(builder.gep(first, [builder.extract_element(places, lane)]))
            found = builder.insert_element(found, entry, lane)
        return found

    return _REALS(array, types.intp, _REALS), lower


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2 and so on."""
    return _REALS(), lambda *_: ir.Constant(_DOUBLES, [float(lane) for lane in range(LANES)])


@inner(forceinline=True)
def offsets_in(tables: FlatFactors, strides: Indices, table: int, states: Any) -> Any:
    """Where each lane's states lie in a table."""
    offsets = like(states, 0.0)
    for place in range(tables.scope_offsets[table], tables.scope_offsets[table + 1]):
        offsets += states[tables.scopes[place]] * strides[place]
    return offsets


@inner(forceinline=True)
def add_entries(values: Reals, start: int, offsets: Any, steps: NDArray[np.int32], totals: Any) -> None:
    """Add `values[start + offsets + steps[i]]` to `totals[i]`."""
    if any_lane(offsets > 0.0):
        for index in range(len(steps)):
            totals[index] += gather(values, start + steps[index], offsets)
    else:
        for index in range(len(steps)):
            totals[index] += values[start + steps[index]]


@inner(forceinline=True)
def choose(rows: Any, size: int, uniform: Any) -> tuple[Any, Any]:
    """A state in proportion to the weights in the first `size` rows, and their total."""
    total = rows[0]
    for state in range(1, size):
        total += rows[state]
    threshold, below, chosen = uniform * total, rows[0], like(rows, 0.0)
    for state in range(1, size):
        chosen = where(below <= threshold, state, chosen)
        below += rows[state]
    return chosen, total
