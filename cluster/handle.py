"""`Cluster`: the `Executor` that runs on Ray."""

import atexit
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import ray

from beliefmesh.base.budget import available_threads, free_memory
from beliefmesh.base.errors import ClusterError, InputError, suggest
from beliefmesh.cluster.connection import Connection
from beliefmesh.cluster.group import ActorGroup
from beliefmesh.cluster.host import fetch, task
from beliefmesh.cluster.machines import await_room, check_installed, living_machines
from beliefmesh.cluster.pool import HostPool

PLACEMENTS = ("packed", "per-node")
_WORKERS_PER_MACHINE = 4
_MOST_LOCAL_WORKERS_PER_CORE = 16


class Cluster:
    """Ray workers to run on. Use it in a `with` block, or call `close`.

    With no address, it starts a private Ray on this machine, which listens only on loopback. If the
    program has already started Ray, that one is used and left running.

    Args:
        workers: How many worker processes. By default, enough to fill the cluster.
        address: The HOST:PORT of a running cluster's head, or "auto" to find it.
        placement: "packed" puts many nodes in each actor. "per-node" gives every variable and every
            factor its own.
        threads_per_worker: By default 1 when `workers` is given, and else a quarter of a machine.
    """

    distributed = True

    def __init__(
        self,
        workers: int | None = None,
        *,
        address: str | None = None,
        placement: str = "packed",
        threads_per_worker: int | None = None,
    ) -> None:
        for name, count in (("workers", workers), ("threads_per_worker", threads_per_worker)):
            if count is not None and not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"{name} must be a whole number from 1, not {count!r}.")
        if placement not in PLACEMENTS:
            raise InputError(f"There is no placement {placement!r}. {suggest(str(placement), PLACEMENTS)}")
        self.__setstate__((workers, address, placement, threads_per_worker))
        self._open()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._workers, self.address, self.placement, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """An unpickled handle has only its settings, and connects when it is first used."""
        self._workers: int = state[0]
        self.address: str | None = state[1]
        self.placement: str = state[2]
        self._threads: int = state[3]
        self._pool: HostPool | None = None

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Cluster(workers={self._workers}, address={self.address!r}, placement={self.placement!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> HostPool:
        if self._pool is None:
            self._connection = Connection.acquire(self.address, self._local_cpus())
            try:
                self._fit_to_machines()
            except BaseException:
                self._connection.release()
                raise
            self._pool = HostPool(self._threads, self._connection.private)
            atexit.register(self.close)
        if self._pool.closed:
            raise ClusterError("The cluster has been closed.")
        return self._pool

    def _local_cpus(self) -> int:
        cores = available_threads()
        if self.address is None and (self._workers or 0) > _MOST_LOCAL_WORKERS_PER_CORE * cores:
            raise ClusterError(
                f"This machine is too small for {self._workers:,} workers: its {cores} cores hold at most "
                f"{_MOST_LOCAL_WORKERS_PER_CORE * cores}."
            )
        return self._workers * (self._threads or 1) if self._workers else max(cores, self._threads or 1)

    def _fit_to_machines(self) -> None:
        # A local Ray may be oversubscribed, to simulate a larger one. A joined cluster must have the CPUs.
        machines = await_room(self._workers or 1, self._threads or 1) if self.address else await_room(1, 1)
        if not self._connection.private:
            check_installed(machines)
        cpus = [machine.cpus for machine in machines]
        self._threads = self._threads or (1 if self._workers else max(1, min(cpus) // _WORKERS_PER_MACHINE))
        self._task_cpus = min(self._threads, max(cpus))
        slots = sum(count // self._task_cpus for count in cpus)
        self._workers = self._workers or slots
        # Queued tasks hide the hand-over, but only where Ray itself keeps them from running at once.
        self._in_flight = self._workers * (2 if slots <= self._workers else 1)

    @property
    def closed(self) -> bool:
        """Whether this handle is not connected."""
        return self._pool is None or self._pool.closed

    def close(self) -> None:
        """End this handle's actors and, if it is the last one on a private Ray, that Ray."""
        if self._pool is not None and not self._pool.closed:
            atexit.unregister(self.close)
            try:
                self._pool.close()
            finally:
                self._connection.release()

    @property
    def workers(self) -> int:
        return self._workers

    @property
    def threads_per_worker(self) -> int:
        return self._threads

    def worker_memory(self) -> int:
        self._open()
        if self._connection.private:
            return free_memory() // self._workers
        machines = living_machines()
        cpus = sum(machine.cpus for machine in machines)
        return min(m.memory // max(1, round(self._workers * m.cpus / cpus)) for m in machines)

    def share(self, value: Any) -> Any:
        self._open()
        return ray.put(value)

    def map[T](self, function: Callable[..., T], items: Iterable[Any], *common: Any) -> Iterator[T]:
        self._open()
        submit = task.options(num_cpus=self._task_cpus).remote
        in_order: deque[Any] = deque()
        running: list[Any] = []
        try:
            for item in items:
                if len(running) >= self._in_flight:
                    _, running = ray.wait(running, fetch_local=False)
                running.append(submit(self._threads, function, item, *common))
                in_order.append(running[-1])
                while in_order[0] not in running or len(in_order) > 4 * self._workers:
                    yield fetch(in_order.popleft())
            while in_order:
                yield fetch(in_order.popleft())
        finally:
            if not self.closed and not sys.is_finalizing():
                for unwanted in in_order:
                    ray.cancel(unwanted)

    def spawn(
        self, factory: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], linked: bool = False
    ) -> ActorGroup:
        pool = self._open()
        group = ActorGroup(pool, factory, arguments, linked)
        if self.placement == "per-node":
            pool.discard_idle()  # a larger model may have left hundreds
        return group
