"""How this package declares compiled code.

Its kernels allocate nothing, so they go without reference counting, which would cost more than the
arithmetic of a small clique and would double the time to compile.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from beliefmesh.base.native import compiled

kernel = compiled(_nrt=False, no_cfunc_wrapper=True)
"""For functions that Python calls."""

helper = compiled(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, cache=False)
"""For functions that only compiled code may call."""

vector_helper = compiled(
    _nrt=False,
    no_cfunc_wrapper=True,
    no_cpython_wrapper=True,
    cache=False,
    fastmath={"reassoc", "nsz"},
)
"""A `helper` whose sums may be reordered, so that they vectorise."""

widen: Callable[[Any], int] = cast(Any, np.int64)
flag: Callable[[bool], bool] = cast(Any, np.bool_)
"""Numba compiles a function again for each integer width and each literal argument, unless they are cast."""
