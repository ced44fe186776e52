"""An executor that does something harmful at a chosen moment of a run."""

import os
import signal
import threading


class Saboteur:
    """Wraps a cluster, and calls `harm(pids)` `delay` seconds after the start of the group's nth call."""

    def __init__(self, cluster, nth_call, harm, delay=0.0):
        self._cluster, self._calls_left, self._harm, self._delay = cluster, nth_call, harm, delay

    def __getattr__(self, name):
        return getattr(self._cluster, name)

    def spawn(self, *arguments, **options):
        group = self._cluster.spawn(*arguments, **options)
        call = group.call
        pids = call("with_totals", lambda _: os.getpid())

        def counted_call(*arguments):
            self._calls_left -= 1
            if self._calls_left == 0:
                threading.Timer(self._delay, self._harm, [pids]).start()
            return call(*arguments)

        group.call = counted_call
        return group


def kill(index):
    return lambda pids: os.kill(pids[index], signal.SIGKILL)
