"""A .npy matrix written tile by tile, which a later run can go on with.

Tiles go to `NAME.partial`, which becomes `NAME` once it is whole. `NAME.progress` says which job the
partial file belongs to, and how many of its tiles have reached the disk.
"""

import fcntl
import json
import math
import os
import shutil
import time
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.budget import format_size
from beliefmesh.base.errors import InputError, TooLargeError
from beliefmesh.formats.text import PathLike, check_writable

VERSION = 1
_SECONDS_BETWEEN_RECORDS = 5.0


class TiledFile:
    """Inside `with`, skip the first `done` tiles; then `write` each of the others, and `count` it.

    `job` must be the same for two runs only if they write the same tiles in the same order.
    """

    def __init__(self, path: PathLike, shape: tuple[int, int], dtype: np.dtype, job: str) -> None:
        check_writable(path)
        self._path, self._shape, self._dtype = Path(path).resolve(), shape, dtype
        if self._path.exists() and not self._path.is_file():
            raise InputError(f"Cannot write {path} tile by tile: it is not a regular file.")
        self._partial, self._progress = (Path(f"{self._path}.{end}") for end in ("partial", "progress"))
        self._identity = {"version": VERSION, "job": job, "shape": list(shape), "dtype": dtype.str}
        self.done = 0

    def __enter__(self) -> Self:
        self._file = os.fdopen(os.open(self._partial, os.O_RDWR | os.O_CREAT, 0o666), "rb+")
        try:
            self._start()
        except BaseException:
            self._file.close()
            raise
        return self

    def _start(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another job is writing {self._path}.") from None
        before = os.fstat(self._file.fileno())
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": self._shape}
        np.lib.format.write_array_header_1_0(self._file, header)
        self._start_of_data = self._file.tell()
        size = self._start_of_data + math.prod(self._shape) * self._dtype.itemsize
        self.done = self._recorded() if before.st_size == size else 0
        free = shutil.disk_usage(self._path.parent).free + 512 * before.st_blocks
        if size > free:
            if not before.st_size:
                self._partial.unlink()
            raise TooLargeError(
                f"{self._path} needs {format_size(size)} of disk, and {format_size(free)} is free."
            )
        if not self.done:
            self._progress.unlink(missing_ok=True)
        self._file.truncate(size)
        self._record_at = time.monotonic() + _SECONDS_BETWEEN_RECORDS

    def _recorded(self) -> int:
        try:
            record = json.loads(self._progress.read_text())
            return int(record["done"]) if record["identity"] == self._identity else 0
        except OSError, ValueError, KeyError, TypeError:
            return 0

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        for row, numbers in enumerate(np.ascontiguousarray(values, self._dtype), start=top):
            self._file.seek(self._start_of_data + (row * self._shape[1] + left) * self._dtype.itemsize)
            self._file.write(numbers.data)

    def count(self) -> None:
        self.done += 1
        if time.monotonic() >= self._record_at:
            self._record()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def _record(self) -> None:
        self._sync()  # first, so that the record never runs ahead of the disk
        with atomic_path(self._progress) as temporary:
            temporary.write_text(json.dumps({"identity": self._identity, "done": self.done}))
        self._record_at = time.monotonic() + _SECONDS_BETWEEN_RECORDS

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._file:
            if error is None:
                self._sync()
                self._partial.replace(self._path)
                self._progress.unlink(missing_ok=True)
            elif not self.done:
                self._partial.unlink()
            elif not isinstance(error, OSError):
                self._record()
