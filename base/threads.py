"""The executor used when there is no cluster: threads of the caller's process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

from beliefmesh.base.budget import available_threads, free_memory, limit_threads
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor, Frame
from beliefmesh.base.mailbox import Mailbox
from beliefmesh.base.native import blas_threads


def executor_for(cluster: Any) -> Executor:
    """The executor behind a `cluster=` argument."""
    if cluster is None:
        return Threads()
    if not hasattr(cluster, "spawn"):
        raise InputError(f"cluster must be a beliefmesh.Cluster or None, not {cluster!r}.")
    return cluster


def _run_with_threads[T](threads: int, function: Callable[..., T], *arguments: Any) -> T:
    with limit_threads(threads):
        return function(*arguments)


class Threads:
    """An `Executor` on threads. Tasks run in parallel only while they release the GIL."""

    distributed = False
    placement = "packed"

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or available_threads()

    def worker_memory(self) -> int:
        return free_memory() // self.workers

    def share(self, value: Any) -> Any:
        return value

    def map[T](self, function: Callable[..., T], items: Iterable[Any], *common: Any) -> Iterator[T]:
        items = iter(items)
        first = list(islice(items, 2))
        if len(first) < 2 or self.workers == 1:
            for item in chain(first, items):
                yield _run_with_threads(self.workers, function, item, *common)
            return
        running: deque[Future[T]] = deque()
        with blas_threads(1), _pool(self.workers) as pool:
            for item in chain(first, items):
                running.append(pool.submit(_run_with_threads, 1, function, item, *common))
                if len(running) > 2 * self.workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def spawn(
        self, factory: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], linked: bool = False
    ) -> ThreadGroup:
        return ThreadGroup(factory, arguments, linked, max(1, self.workers // len(arguments)))


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


class _MemoryLink:
    def __init__(self, mailboxes: list[Mailbox], index: int) -> None:
        self._mailboxes = mailboxes
        self.receive = mailboxes[index].receive

    def send(self, peer: int, frame: Frame) -> None:
        self._mailboxes[peer].put(frame)


class ThreadGroup:
    """A `WorkerGroup` with one thread for each worker. A lone worker runs on the caller's thread."""

    def __init__(
        self, factory: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], linked: bool, threads: int
    ) -> None:
        self._threads = threads
        self._mailboxes = [Mailbox() for _ in arguments]
        self._pool = ThreadPoolExecutor(len(arguments))
        if linked:
            arguments = [(_MemoryLink(self._mailboxes, index), *own) for index, own in enumerate(arguments)]
        self._workers = self._run_all([partial(factory, *own) for own in arguments])

    def __len__(self) -> int:
        return len(self._mailboxes)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        return self.call_each(method, [arguments] * len(self))

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        return self._run_all(
            [
                (lambda: None) if own is None else partial(getattr(worker, method), *own)
                for worker, own in zip(self._workers, arguments, strict=True)
            ]
        )

    def _run_all(self, calls: Sequence[Callable[[], Any]]) -> list[Any]:
        if len(calls) == 1:
            return [_run_with_threads(self._threads, calls[0])]
        with blas_threads(self._threads):
            futures = [self._pool.submit(_run_with_threads, self._threads, call) for call in calls]
            try:
                finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            except BaseException:
                for mailbox in self._mailboxes:
                    mailbox.abandon()
                raise
        return [future.result() for future in futures]

    def rebuild(self) -> list[int]:
        return []

    def close(self) -> None:
        self._pool.shutdown()
        self._workers = []
