"""Compiled code: the one way to declare a Numba kernel, and control of the BLAS threads."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from beliefmesh.base.code_cache import keep_on_disk

_blas_lock = threading.Lock()


def compiled[F: Callable[..., Any]](cache: bool = True, **options: Any) -> Callable[[F], F]:
    """`numba.njit` that is cached on disk, releases the GIL and divides as NumPy does.

    Kernels stay serial and run on Python threads, since Numba's own threading layers abort on
    concurrent calls and after a fork.
    """
    import numba

    def declare(function: F) -> F:
        dispatcher = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        if cache:
            keep_on_disk(dispatcher)
        return dispatcher

    return declare


def inner[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """`compiled`, but quicker to build: for a function that allocates nothing and Python never calls."""
    return compiled(cache=False, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


@cache
def _blas_controller(scipy_loaded: bool) -> Any:
    """Finding the libraries takes milliseconds, so look again only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit the BLAS to `count` threads. The setting is process-wide, so the first caller decides."""
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _blas_controller("scipy.linalg" in sys.modules).limit(limits=count):
            yield
    finally:
        _blas_lock.release()


def set_blas_threads(count: int) -> None:
    """Limit the BLAS to `count` threads from now on, in a process that is ours alone."""
    _blas_controller("scipy.linalg" in sys.modules).limit(limits=count)
