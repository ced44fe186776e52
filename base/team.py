"""Fork and join for parallel steps that last a millisecond or less."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from beliefmesh.base.budget import limit_threads


class Team:
    """Threads that stay parked between short parallel steps, where a pool's hand-over would show."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers = [_Helper() for _ in range(size - 1)]

    def run[T](self, step: Callable[[int], T]) -> list[T]:
        """`[step(0), ..., step(size - 1)]`, each on its own thread."""
        for index, helper in enumerate(self._helpers, start=1):
            helper.start(partial(step, index))
        try:
            first = step(0)
        finally:
            outcomes = [helper.finish() for helper in self._helpers]
        for _, error in outcomes:
            if error is not None:
                raise error
        return [first, *(value for value, _ in outcomes)]

    def __del__(self) -> None:
        for helper in self._helpers:
            helper.start(None)


class _Helper:
    def __init__(self) -> None:
        calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        outcomes: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()
        self.start, self.finish = calls.put, outcomes.get

        def serve() -> None:
            while (call := calls.get()) is not None:
                try:
                    with limit_threads(1):
                        outcomes.put((call(), None))
                except Exception as error:
                    outcomes.put((None, error))
                del call  # or it would keep its owner, and so this thread, alive

        threading.Thread(target=serve, daemon=True).start()
