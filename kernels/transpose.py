"""Transposing tiles in SIMD registers, several times quicker than NumPy's strided copy."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from beliefmesh.base.native import compiled
from beliefmesh.kernels.signatures import variant

_SIDE = 8
_STRIP = 8 * _SIDE


def transposed(values: np.ndarray) -> np.ndarray:
    """A contiguous copy of values.T."""
    out = np.empty(values.shape[::-1], values.dtype)
    copy_transposed(values, out)
    return out


def copy_transposed(values: np.ndarray, out: np.ndarray, above_diagonal: bool = False) -> None:
    """out[j, i] = values[i, j], for all or only for j < i. The arrays have one type."""
    variant(_copy_transposed, _signature, out.dtype)(values, out, above_diagonal)


def _signature(real: Any) -> tuple[Any, ...]:
    return types.Array(real, 2, "A", readonly=True), real[:, :], types.boolean


@intrinsic
def _transpose_square(typing: Any, values: Any, top: Any, left: Any, out: Any) -> Any:
    """One square of `_SIDE` contiguous rows. Interleaving their two halves three times transposes them."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(values.dtype), _SIDE)

        def row_pointers(kind: Any, value: Any, row: Any, column: Any) -> list[Any]:
            array = context.make_array(kind)(context, builder, value)
            places = ([builder.add(row, row.type(k)), column] for k in range(_SIDE))
            items = (cgutils.get_item_pointer(context, builder, kind, array, place) for place in places)
            return [builder.bitcast(item, vector.as_pointer()) for item in items]

        source, i, j, target = arguments
        rows, half = [builder.load(at, align=1) for at in row_pointers(values, source, i, j)], _SIDE // 2
        order = [lane + side for lane in range(_SIDE) for side in (0, _SIDE)]
        masks = [ir.VectorType(cgutils.int32_t, _SIDE)(part) for part in (order[:_SIDE], order[_SIDE:])]
        for _ in range(3):
            rows = [builder.shuffle_vector(rows[k], rows[k + half], m) for k in range(half) for m in masks]
        for row, at in zip(rows, row_pointers(out, target, j, i), strict=True):
            builder.store(row, at, align=1)
        return context.get_dummy_value()

    return types.none(values, types.intp, types.intp, out), lower


@compiled()
def _copy_transposed(values: np.ndarray, out: np.ndarray, above_diagonal: bool) -> None:
    height, width = values.shape
    contiguous = values.strides[1] == out.strides[1] == out.itemsize
    tall, wide = (height - height % _SIDE, width - width % _SIDE) if contiguous else (0, 0)
    for strip in range(0, tall, _STRIP):
        for left in range(0, wide, _SIDE):
            first = max(strip, left + _SIDE) if above_diagonal else strip
            for top in range(first, min(strip + _STRIP, tall), _SIDE):
                _transpose_square(values, top, left, out)
    for i in range(height):
        done = 0 if i >= tall else i - i % _SIDE if above_diagonal else wide
        for j in range(done, i if above_diagonal else width):
            out[j, i] = values[i, j]
