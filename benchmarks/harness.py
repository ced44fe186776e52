"""What all benchmarks share: timing, peak memory and the printed table."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def best_seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The shortest of several runs. The warm-up keeps compilation and first-touch faults out."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command_seconds(*arguments: object, repeats: int = 2) -> float:
    """The whole-process time of a `beliefmesh` command, from its second run on."""
    command = [sys.executable, "-m", "beliefmesh", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return best_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True, env=environment), repeats
    )


class PeakMemory:
    """Samples the proportional set size of this process and all its descendants, in bytes."""

    def __init__(self, interval: float = 0.5) -> None:
        self.total = self.driver = self.largest_child = 0
        self._interval = interval
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_done)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample_until_done(self) -> None:
        driver = psutil.Process()
        while True:
            sizes = []
            for process in [driver, *driver.children(recursive=True)]:
                with suppress(psutil.Error):
                    sizes.append(process.memory_full_info().pss)
            self.total, self.driver = max(self.total, sum(sizes)), max(self.driver, sizes[0])
            self.largest_child = max([self.largest_child, *sizes[1:]])
            if self._done.wait(self._interval):
                return


class Table:
    """A Markdown table printed row by row, so that a long run shows what it has so far."""

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        print(
            "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )


def load_grakel():
    """GraKeL's last release that installs on this Python uses a name that NumPy has moved."""
    import numpy

    numpy.ComplexWarning = numpy.exceptions.ComplexWarning
    import grakel

    return grakel
