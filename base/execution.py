"""Where work runs. Algorithms use these protocols; `Threads` and `Cluster` implement them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

Frame = dict[str, Any]
"""What one worker sends another: Python scalars, lists and NumPy arrays, by name."""


class Link(Protocol):
    """One worker's connection to the others of its group. Frames may be late, repeated or reordered."""

    def send(self, peer: int, frame: Frame) -> None:
        """Send without waiting. The caller must not change the frame's arrays afterwards."""

    def receive(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None after `timeout` seconds. Raises if the group's call was abandoned."""


class WorkerGroup(Protocol):
    """Objects that keep their state between calls, such as shards, caches and Cholesky tiles.

    Arrays that cross a process boundary arrive read-only. A call raises `WorkerLostError` if a worker
    dies; after `rebuild`, the caller restores whatever state the constructors do not make.
    """

    def __len__(self) -> int: ...

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Call `method` on all workers at once, with the same arguments."""

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...] | None]) -> list[Any]:
        """Call `method` on all workers at once, each with its own arguments. None skips a worker."""

    def rebuild(self) -> list[int]:
        """Construct every lost worker again, and return their indices. The others keep their state."""

    def close(self) -> None:
        """Free the workers' state."""


class Executor(Protocol):
    """A place to run tasks and stateful workers."""

    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    @property
    def distributed(self) -> bool:
        """Whether workers are other processes, which share no writable memory with the caller."""

    @property
    def placement(self) -> str:
        """How nodes are laid out on workers: "packed" or "per-node"."""

    def worker_memory(self) -> int:
        """Bytes free for each worker, when all of them take as much."""

    def share(self, value: Any) -> Any:
        """Store a value once. Pass the handle as a whole argument, and the callee gets the value."""

    def map[T](self, function: Callable[..., T], items: Iterable[Any], *common: Any) -> Iterator[T]:
        """Yield `function(item, *common)` in order, with few in flight. A lost task is run again."""

    def spawn(
        self, factory: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], linked: bool = False
    ) -> WorkerGroup:
        """One worker `factory(*a)` for each `a`; if `linked`, `factory(link, *a)` with its `Link`."""
