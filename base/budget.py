"""How much memory and how many threads a job may use."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from beliefmesh.base.errors import InputError, TooLargeError

_CGROUP = Path("/sys/fs/cgroup")
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_ALWAYS_FITS = 16 << 20  # not worth asking the system about
_thread_limit = threading.local()


def free_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # no cgroup, or its limit is "max"
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, int((_CGROUP / "memory.max").read_text()) - int(usage["anon"]))
    return max(free, 0)


def parse_size(size: float | str) -> int:
    """Bytes from a number, or from text such as "200MB" or "1.5 GiB"."""
    if isinstance(size, str):
        match = _SIZE.fullmatch(size)
        if not match:
            raise InputError(f"{size!r} is not a memory size. Write it as 500MB, 2GB or 1.5GiB.")
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = float(number) * (1024 if binary else 1000) ** power
    if not 1 <= size < math.inf:
        raise InputError(f"A memory size must be a positive number of bytes, not {size}.")
    return int(size)


def format_size(size: float) -> str:
    """Bytes as a person would say them."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB" if size < 1e300 else "more than 1e300 PB"


def memory_budget(limit: float | str | None) -> int:
    """The user's memory limit in bytes, or half of the free memory where there is none."""
    return free_memory() // 2 if limit is None else parse_size(limit)


def require_memory(needed: float, what: str, advice: str = "", limit: int | None = None) -> None:
    """Refuse `what` if it needs more bytes than `limit`, or than are free."""
    if limit is None and needed <= _ALWAYS_FITS:
        return
    room = free_memory() if limit is None else limit
    if needed > room:
        bound = f"{format_size(room)} is free" if limit is None else f"the limit is {format_size(room)}"
        raise TooLargeError(f"{what} needs {format_size(needed)} of memory, and {bound}. {advice}".strip())


def available_threads() -> int:
    """Threads that the calling code may keep busy: its worker's share, or else all usable cores."""
    limit: int | None = getattr(_thread_limit, "count", None)
    if limit is not None:
        return limit
    cores = os.process_cpu_count() or 1
    return min(cores, _cpu_quota() or cores)


@cache
def _cpu_quota() -> int | None:
    with suppress(OSError, ValueError):  # no cgroup, or its quota is "max"
        quota, period = (_CGROUP / "cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return None


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Make `available_threads` answer `count` on the calling thread."""
    before = getattr(_thread_limit, "count", None)
    _thread_limit.count = count
    try:
        yield
    finally:
        _thread_limit.count = before
