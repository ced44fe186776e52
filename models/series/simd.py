"""What the compiled kernels of both kinds of model share."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from beliefmesh.base.budget import available_threads
from beliefmesh.base.lanes import REGISTER_BYTES, like
from beliefmesh.base.native import compiled, inner
from beliefmesh.base.team import Team
from beliefmesh.nodes.gaussian_arrays import Floats

WIDTH = REGISTER_BYTES // 8
_WORTH_A_THREAD = 100_000  # numbers; starting a thread costs as much as passing over these

# These kernels allocate nothing, so they can go without reference counts.
kernel = compiled(_nrt=False, no_cfunc_wrapper=True)
helper = inner()
inlined = inner(forceinline=True)


def whole_lanes(count: int) -> int:
    """`count`, rounded up to whole registers."""
    return -(-count // WIDTH) * WIDTH


def padded(array: Floats, fill: float = 0.0) -> Floats:
    """A copy whose last axis is filled up to whole registers."""
    result = aligned(*array.shape[:-1], whole_lanes(array.shape[-1]))
    result[..., : array.shape[-1]] = array
    result[..., array.shape[-1] :] = fill
    return result


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, since a load across two takes twice as long."""
    size = math.prod(shape)
    memory = np.zeros(size + WIDTH)
    skipped = -memory.ctypes.data % REGISTER_BYTES // 8
    return memory[skipped : skipped + size].reshape(shape)


def rows_with_slack(rows: int, columns: int) -> Floats:
    """An unset array whose rows can each be read as whole registers, even the last."""
    memory = np.empty(rows * columns + WIDTH)
    memory[rows * columns :] = 0.0
    return memory[: rows * columns].reshape(rows, columns)


def threads_for(numbers: float) -> int:
    """How many threads a pass over this many numbers should use."""
    return 1 if numbers < _WORTH_A_THREAD else min(available_threads(), int(2 * numbers / _WORTH_A_THREAD))


def in_parts[T](work: Callable[[slice], T], steps: int, numbers_per_step: int) -> list[T]:
    """`work` on slices that cover all steps, each on its own thread."""
    count = threads_for(steps * numbers_per_step)
    if count == 1:
        return [work(slice(0, steps))]
    parts = [slice(*ends) for ends in pairwise(steps * part // count for part in range(count + 1))]
    return Team(count).run(lambda part: work(parts[part]))


@inlined
def weighted_sum(weights: Floats, count: int, rows: Any, stride: int) -> Any:
    """Σ weights[i] · rows[i · stride], in four chains so that the additions overlap."""
    a = b = c = d = like(rows, 0.0)
    for quad in range(count >> 2):
        a += weights[4 * quad] * rows[0]
        b += weights[4 * quad + 1] * rows[stride]
        c += weights[4 * quad + 2] * rows[2 * stride]
        d += weights[4 * quad + 3] * rows[3 * stride]
        rows += 4 * stride
    for last in range(count & 3):
        a += weights[np.uint64((count & ~3) + last)] * rows[last * stride]
    return (a + b) + (c + d)
