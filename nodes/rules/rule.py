"""What belief propagation needs from a kind of factor: one compiled message rule.

The engine does not know what a message means. It is a vector of reals, the messages at a variable add up
to its total, and the cavity that a factor sees is that total without the factor's own message.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numba import from_dtype, types
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from beliefmesh.base.code_cache import keep_on_disk
from beliefmesh.base.errors import InputError
from beliefmesh.base.lanes import LanePointer


class Rule(NamedTuple):
    """`kernel(arity, sizes, parameters, cavities, messages, scratch)` works out one factor's messages.

    It is a plain function that Numba can compile. `sizes` points to the integers given here. The rest are
    `LanePointer`s, so the same code serves a register full of factors: `parameters` points to the factor's
    row, `cavities` and `messages` hold its variables' vectors end to end, and `scratch` is working space.
    Here `parameters` is (factors, P), or (1, P) if all share one row, and `scratch` counts the items.
    """

    kernel: Callable[..., None]
    sizes: tuple[int, ...]
    parameters: NDArray[np.floating]
    scratch: int = 0


class Factors(Protocol):
    """A dataclass of m factors of one kind and shape. `ids` ascend, and `scopes` is (m, arity)."""

    @property
    def ids(self) -> NDArray[np.int64]: ...

    @property
    def scopes(self) -> NDArray[np.int32]: ...

    def __len__(self) -> int: ...

    def select(self, rows: slice | NDArray[np.integer]) -> Self: ...

    def rule(self, maximum: bool, dtype: np.dtype[Any]) -> Rule:
        """The rule for max-product if `maximum`, and else for sum-product."""

    def constant_messages(self) -> NDArray[np.float64]:
        """Asked instead of `rule` when the arity is 1: an (m, width) or (1, width) array."""


def linear_reach(dtype: np.dtype[Any]) -> float:
    """A log-range within which two weights can be multiplied with no underflow, and room to spare."""
    return -0.4 * float(np.log(np.finfo(dtype).tiny))


@cache
def compile_kernel(kernel: Callable[..., None], dtype: np.dtype[Any], lanes: int, shared: bool) -> Any:
    """The kernel as a C function. Schedules call it by address, so they compile once for all rules."""
    real = from_dtype(dtype)
    vectors = LanePointer(real, lanes)
    parameters = LanePointer(real, lanes, spread=shared)
    arguments = (types.int64, types.CPointer(types.int64), parameters, vectors, vectors, vectors)
    try:
        callback = CFunc(kernel, (arguments, types.void), {}, {"error_model": "numpy", "_nrt": False})
        if str(kernel.__module__).startswith("beliefmesh."):  # we cannot tell when a user's has changed
            keep_on_disk(callback)
        callback.compile()
    except (NumbaError, TypeError) as error:
        raise InputError(f"The message rule {kernel.__name__} cannot be compiled. {error}") from None
    return callback
