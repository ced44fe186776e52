"""The process's one connection to Ray, shared by all open `Cluster` handles."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import ray
from ray._private import services

from beliefmesh.base.errors import ClusterError, InputError
from beliefmesh.cluster.local import LocalRay, init_quietly, own_address

_PROBE_SECONDS = 5


class Connection:
    """A private Ray, a joined one, or the one that the caller had started, which is left running."""

    _current: ClassVar[Connection | None] = None
    _lock = threading.RLock()

    def __init__(self, address: str | None, cpus: int) -> None:
        self._handles = 0
        self._end: Callable[[], None] = lambda: None
        self.address, self.private = address, False
        if ray.is_initialized():
            self.address = None
            return
        with _keeping_sigterm_handler():
            if address is None:
                self._end, self.private = LocalRay(cpus).stop, True
            else:
                _join(address)
                self._end = ray.shutdown

    @classmethod
    def acquire(cls, address: str | None, cpus: int) -> Connection:
        with cls._lock:
            if cls._current is None or not ray.is_initialized():
                cls._current = cls(address, cpus)
            connected_to = ray.get_runtime_context().gcs_address
            if address not in (None, "auto", cls._current.address) and not _same(address, connected_to):
                raise ClusterError(
                    f"Cannot join {address}: this process is already connected to the Ray at {connected_to}."
                )
            cls._current._handles += 1
            return cls._current

    def release(self) -> None:
        with self._lock:
            self._handles -= 1
            if self._handles == 0 and Connection._current is self:
                Connection._current = None
                self._end()


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Ray installs its own handler, which is welcome only where the program has none."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"{address!r} is not a cluster address. Give the head's HOST:PORT, such as head:6379, or 'auto'."
        )
    return host.strip("[]"), int(port)


def _same(address: str, other: str) -> bool:
    return _split(address.replace("localhost", "127.0.0.1")) == _split(other)


def _discover() -> str:
    try:
        return os.environ.get("RAY_ADDRESS", "").removeprefix("auto") or str(
            services.get_ray_address_from_environment("auto", None)
        )
    except ConnectionError:
        raise ClusterError(
            "No Ray cluster is running on this machine. Give its HOST:PORT, or no address for a local one."
        ) from None


def reach(address: str) -> str:
    """This machine's own address on the way to a head. Fails quickly, where Ray would try for minutes."""
    try:
        with socket.create_connection(_split(address), _PROBE_SECONDS) as probe:
            return str(probe.getsockname()[0])
    except OSError as error:
        raise ClusterError(f"Cannot reach a Ray cluster at {address}: {error.strerror or error}.") from None


def _join(address: str) -> None:
    address = _discover() if address == "auto" else address
    ip = reach(address)
    try:
        with own_address(ip):
            init_quietly(address)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise ClusterError(f"Cannot join the Ray cluster at {address}: {error}") from None
