"""The queue of frames waiting for one worker."""

import queue

from beliefmesh.base.execution import Frame


class AbandonedError(Exception):
    """Another worker of the group failed, so the frame being waited for will never come."""


class Mailbox:
    def __init__(self) -> None:
        self._frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._abandoned = False

    def put(self, frame: Frame) -> None:
        self._frames.put(frame)

    def receive(self, timeout: float | None = None) -> Frame | None:
        try:
            frame = None if self._abandoned else self._frames.get(timeout=timeout)
        except queue.Empty:
            return None
        if self._abandoned:
            raise AbandonedError
        return frame

    def abandon(self) -> None:
        """Wake the worker if it is waiting, and fail all its later waits."""
        self._abandoned = True
        self._frames.put(None)
