"""What runs in Ray's worker processes: the one actor class, and the one task."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray import exceptions

from beliefmesh.base.budget import limit_threads
from beliefmesh.base.errors import WorkerLostError
from beliefmesh.base.execution import Frame
from beliefmesh.base.mailbox import Mailbox
from beliefmesh.base.native import set_blas_threads
from beliefmesh.cluster import wire

LOSSES = (
    exceptions.RayActorError,
    exceptions.ActorUnschedulableError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
)
"""What Ray raises when a process or a machine is gone, as opposed to an error in the code that it ran."""

_MOST_UNCONFIRMED = 256
_CONFIRM_SECONDS = 1.0


def fetch(reference: Any) -> Any:
    """The value of a finished call. A failed one raises its own error, or `WorkerLostError`."""
    try:
        return ray.get(reference)
    except exceptions.RayTaskError as error:
        if not isinstance(error.cause, LOSSES):
            raise error.cause from error
        loss: BaseException = error.cause
    except LOSSES as error:
        loss = error
    raise WorkerLostError(f"A worker was lost: {str(loss).strip().splitlines()[0]}") from loss


def _run(threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    set_blas_threads(threads)
    with limit_threads(threads):
        return function(*arguments)


@ray.remote(max_retries=5)
def task(threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    return _run(threads, function, *arguments)


class _ActorLink:
    """A `Link` that sends msgpack frames straight to the other actors of the group."""

    def __init__(self) -> None:
        self.join("", ())

    def join(self, epoch: str, peers: Sequence[Any]) -> None:
        self.mailbox, self.epoch, self._peers = Mailbox(), epoch, peers
        self._unconfirmed: list[Any] = []

    def send(self, peer: int, frame: Frame) -> None:
        self._unconfirmed.append(self._peers[peer].deliver.remote(wire.pack(self.epoch, frame)))
        if len(self._unconfirmed) > _MOST_UNCONFIRMED:
            self._confirm()

    def receive(self, timeout: float | None = None) -> Frame | None:
        if timeout is not None:
            return self.mailbox.receive(timeout)
        while (frame := self.mailbox.receive(_CONFIRM_SECONDS)) is None:
            self._confirm()
        return frame

    def _confirm(self) -> None:
        """Raise if a frame could not be delivered, since its answer would never come."""
        if self._unconfirmed:
            ended, self._unconfirmed = ray.wait(
                self._unconfirmed, num_returns=len(self._unconfirmed), timeout=0
            )
            fetch(ended)


class Host:
    """A process that hosts one worker at a time: a shard of nodes, a kernel cache or Cholesky tiles."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._link = _ActorLink()
        self._worker: Any = None

    def join(self, epoch: str, peers: Sequence[Any]) -> None:
        self._link.join(epoch, peers)

    def build(self, factory: Callable[..., Any], linked: bool, *arguments: Any) -> None:
        self._worker = _run(self._threads, factory, *([self._link] if linked else []), *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return _run(self._threads, getattr(self._worker, method), *arguments)

    @ray.method(max_task_retries=-1)  # rides out a cut link; a repeated frame does no harm
    def deliver(self, payload: bytes) -> None:
        epoch, frame = wire.unpack(payload)
        if epoch == self._link.epoch:
            self._link.mailbox.put(frame)

    @ray.method(max_task_retries=-1)
    def abandon(self) -> None:
        self._link.mailbox.abandon()

    @ray.method(max_task_retries=-1)
    def ping(self) -> None:
        pass

    def vacate(self) -> None:
        self._worker = None
        self._link.join("", ())


# One thread runs the worker, and the others take frames and health checks meanwhile.
HOST_ACTOR = ray.remote(num_cpus=0, max_concurrency=3)(Host)
