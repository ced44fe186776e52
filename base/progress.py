"""Progress of long work, drawn on standard error when that is a terminal."""

import multiprocessing
import sys
import threading
import time
from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.5  # quick work shows nothing, and never pays for importing Rich
_display_slot = threading.Lock()  # nested work reports through the outermost display


class Progress:
    """A bar for one piece of work: `with Progress("BP", total=100) as bar: bar.update(3, "note")`."""

    def __init__(self, label: str, total: float | None = None) -> None:
        self._label, self._total = label, total
        self._done = 0.0
        self._show_at = time.monotonic() + _QUIET_SECONDS
        self._owns_display = False
        self._display: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        on_terminal = sys.stderr is not None and sys.stderr.isatty() and not multiprocessing.parent_process()
        self._owns_display = on_terminal and _display_slot.acquire(blocking=False)
        return self

    def advance(self, amount: float = 1, note: str = "") -> None:
        self.update(self._done + amount, note)

    def update(self, done: float, note: str = "") -> None:
        self._done = done
        if self._owns_display and time.monotonic() >= self._show_at:
            display = self._display or self._open_display()
            display.update(display.task_ids[0], completed=done, note=note)

    def _open_display(self) -> "rich.progress.Progress":
        from rich import console, progress

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._display.add_task(self._label, total=self._total, note="")
        self._display.start()
        return self._display

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._display is not None:
            self._display.stop()
        if self._owns_display:
            _display_slot.release()
