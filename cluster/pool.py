"""The actors of one cluster handle. Starting one takes a second, so idle ones are kept for the next job."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import ray

from beliefmesh.base.budget import format_size, free_memory
from beliefmesh.base.errors import ClusterError, WorkerLostError
from beliefmesh.cluster.host import HOST_ACTOR, fetch
from beliefmesh.cluster.machines import Machine, await_room

_ACTOR_BYTES = 200_000_000  # Python, Ray, NumPy and Numba
_MOST_ACTORS_PER_CPU = 64
_VACATE_SECONDS = 10


class HostPool:
    def __init__(self, threads: int, private: bool) -> None:
        self.closed = False
        self._threads, self._private = threads, private
        self._machine_for_host: dict[Any, str] = {}
        self._idle: list[Any] = []
        self._lock = threading.RLock()

    def take(self, count: int) -> list[Any]:
        """Idle hosts first, then new ones on the machines with the fewest for their CPUs."""
        with self._lock:
            missing = count - len(self._idle)
            if missing > 0:
                machines = await_room(1, 1)
                self._check_room(machines, count, missing)
                load = Counter(self._machine_for_host.values())
                for _ in range(missing):
                    machine = min(machines, key=lambda m: (load[m.id] + 0.5) / m.cpus)
                    load[machine.id] += 1
                    # Ray puts an actor that asks for nothing on a random machine, so ask for a byte.
                    options = {"scheduling_strategy": machine.preferred, "memory": 1}
                    host = HOST_ACTOR.options(**options).remote(self._threads)
                    self._machine_for_host[host] = machine.id
                    self._idle.append(host)
            taken, self._idle = self._idle[:count], self._idle[count:]
            return taken

    def _check_room(self, machines: list[Machine], count: int, missing: int) -> None:
        cpus = sum(machine.cpus for machine in machines)
        memory = free_memory() if self._private else sum(machine.memory for machine in machines)
        room = min(memory // _ACTOR_BYTES, _MOST_ACTORS_PER_CPU * cpus - len(self._machine_for_host))
        if missing > room:
            raise ClusterError(
                f"This job needs {count:,} actors, and the cluster ({cpus} CPUs, {format_size(memory)} of "
                f"memory) can hold {room + count - missing:,}. Use packed placement, or fewer workers."
            )

    def give_back(self, hosts: Iterable[Any]) -> None:
        """Empty the hosts and keep those that answer."""
        for host, vacated in [(host, host.vacate.remote()) for host in hosts]:
            with suppress(WorkerLostError):
                if ray.wait([vacated], timeout=_VACATE_SECONDS)[0]:
                    fetch(vacated)
                    with self._lock:
                        self._idle.append(host)
                    continue
            self.discard([host])

    def discard(self, hosts: Iterable[Any]) -> None:
        with self._lock:
            for host in hosts:
                if self._machine_for_host.pop(host, None):
                    ray.kill(host)

    def discard_idle(self) -> None:
        with self._lock:
            self.discard(self._idle)
            self._idle = []

    def close(self) -> None:
        self.closed = True
        if ray.is_initialized():
            self.discard(list(self._machine_for_host))
