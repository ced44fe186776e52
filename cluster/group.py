"""A `WorkerGroup` on Ray actors, which notices a lost one and can replace it."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import ray

from beliefmesh.base.errors import ClusterError, WorkerLostError
from beliefmesh.cluster.host import fetch
from beliefmesh.cluster.pool import HostPool

_HEALTH_CHECK_SECONDS = 1.0
_SETTLE_SECONDS = 60.0  # for survivors to leave a failed call; one that does not is replaced too
_START_SECONDS = 300.0
_MOST_ATTEMPTS = 4


class ActorGroup:
    def __init__(
        self,
        pool: HostPool,
        factory: Callable[..., Any],
        arguments: Sequence[tuple[Any, ...]],
        linked: bool,
    ) -> None:
        self._pool, self._factory, self._arguments, self._linked = pool, factory, arguments, linked
        self._hosts = pool.take(len(arguments))
        self._unbuilt = set(range(len(arguments)))
        self._lost: set[int] = set()
        self._running: dict[Any, int] = {}  # calls that have not been seen to end, and their workers
        try:
            self.rebuild()
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._hosts)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        return self.call_each(method, [arguments] * len(self))

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        if self._pool.closed:
            raise ClusterError("The cluster has been closed.")
        return self._gather(
            {
                index: host.call.remote(method, *own)
                for index, (host, own) in enumerate(zip(self._hosts, arguments, strict=True))
                if own is not None
            }
        )

    def rebuild(self) -> list[int]:
        rebuilt: set[int] = set()
        for attempts_left in reversed(range(_MOST_ATTEMPTS)):
            self._settle()
            self._pool.discard([self._hosts[index] for index in self._lost])
            for index, host in zip(sorted(self._lost), self._pool.take(len(self._lost)), strict=True):
                self._hosts[index] = host
            self._unbuilt |= self._lost
            rebuilt |= self._unbuilt
            self._lost = set()
            try:
                self._join_and_build()
                break
            except WorkerLostError:
                if not attempts_left:
                    raise
        return sorted(rebuilt)

    def _join_and_build(self) -> None:
        epoch, peers = secrets.token_hex(4), self._hosts if self._linked else []
        joins = [host.join.remote(epoch, peers) for host in self._hosts]
        started, _ = ray.wait(joins, num_returns=len(joins), timeout=_START_SECONDS)
        if len(started) < len(joins):
            raise ClusterError(f"Only {len(started)} of {len(joins)} actors started in {_START_SECONDS:g} s.")
        self._gather(dict(enumerate(joins)))
        self._gather(
            {
                index: self._hosts[index].build.remote(self._factory, self._linked, *self._arguments[index])
                for index in self._unbuilt
            }
        )
        self._unbuilt = set()

    def _gather(self, calls: Mapping[int, Any]) -> list[Any]:
        """The results of the calls, by worker. The first failure wakes all who wait for a frame."""
        results: list[Any] = [None] * len(self)
        self._running.update({call: index for index, call in calls.items()})
        waiting = {call: index for index, call in calls.items()}
        pings: dict[Any, int] = {}
        try:
            while waiting:
                ended, _ = ray.wait([*waiting, *pings], timeout=_HEALTH_CHECK_SECONDS)
                if not ended and not pings:  # a worker can die after its call, with a frame still unsent
                    pings = {host.ping.remote(): index for index, host in enumerate(self._hosts)}
                elif ended and ended[0] in pings:
                    self._outcome(ended[0], pings.pop(ended[0]))
                elif ended:
                    index = waiting.pop(ended[0])
                    results[index] = self._outcome(ended[0], index)
        except BaseException:
            if self._linked:
                self._running.update({host.abandon.remote(): i for i, host in enumerate(self._hosts)})
            raise
        return results

    def _outcome(self, call: Any, index: int) -> Any:
        self._running.pop(call, None)
        try:
            return fetch(call)
        except WorkerLostError as error:
            if not isinstance(error.__cause__, ray.exceptions.RayTaskError):  # or it only reports a peer
                self._lost.add(index)
            raise

    def _settle(self) -> None:
        """Wait for the remains of a failed call, and note who else was lost in it."""
        if self._running:
            ended, _ = ray.wait(list(self._running), num_returns=len(self._running), timeout=_SETTLE_SECONDS)
            for call in ended:
                with suppress(Exception):  # the first failure has been raised, and these follow from it
                    self._outcome(call, self._running[call])
            self._lost.update(self._running.values())
            self._running = {}

    def close(self) -> None:
        hosts, self._hosts = self._hosts, []
        if not self._pool.closed:
            ended, _ = ray.wait(list(self._running), num_returns=len(self._running) or 1, timeout=0.5)
            unusable = self._lost | {index for call, index in self._running.items() if call not in ended}
            self._pool.discard(host for index, host in enumerate(hosts) if index in unusable)
            self._pool.give_back(host for index, host in enumerate(hosts) if index not in unusable)
        self._running, self._arguments = {}, ()
