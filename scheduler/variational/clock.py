"""A budget of time: by the clock under a time limit, and otherwise by a count of work."""

import math
import threading
import time


class Clock:
    """If `counted`, only what is passed to `spend` uses up the seconds, so that runs repeat exactly."""

    def __init__(
        self, seconds: float = math.inf, counted: bool = False, stop: threading.Event | None = None
    ) -> None:
        self.seconds, self.counted = seconds, counted
        self.stop = stop or threading.Event()
        self._start, self._spent = time.monotonic(), 0.0

    @property
    def used(self) -> float:
        return self._spent if self.counted else time.monotonic() - self._start

    @property
    def left(self) -> float:
        return 0.0 if self.stop.is_set() else max(self.seconds - self.used, 0.0)

    def spend(self, seconds: float) -> None:
        """Count work that takes about this long on one core."""
        self._spent += seconds

    def portion(self, seconds: float) -> Clock:
        """A clock for a part of the job. Its work is counted here at once, and in full."""
        part = Clock(min(seconds, self.left), self.counted, self.stop)
        self.spend(part.seconds)
        return part
