"""Checkpoints: every factor's messages, saved by the shards and committed by the scheduler.

A folder holds `checkpoint.json`, which lists the last two generations, and a subfolder for each with one
file of raw arrays per shard. Replacing that list is the commit, so a run that dies while writing leaves the
earlier generations whole. The list and every array carry a CRC-32.
"""

import json
import logging
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.errors import ClusterError, FormatError, InputError
from beliefmesh.base.execution import WorkerGroup
from beliefmesh.scheduler.bp.layout import Messages

VERSION = 1
_GENERATION_NAME = re.compile(r"generation-[0-9a-f]{12}")
_SHORTEST_INTERVAL = 5.0
_INTERVAL_PER_COST = 40  # so that saving takes a fortieth of the time

Piece = dict[str, Any]
"""Where one `Messages` lies in a shard's file, its shape and its checksum."""


def _checksum(ids: NDArray[Any], values: NDArray[Any]) -> int:
    return zlib.crc32(values.data, zlib.crc32(ids.data))


def write_pieces(folder: str, shard: int, saved: Sequence[Messages]) -> list[Piece]:
    pieces = []
    with atomic_path(Path(folder, f"shard-{shard}.bin")) as path, path.open("wb") as file:
        for group, ids, values in saved:
            ids = np.ascontiguousarray(ids, "<i8")
            place = {"shard": shard, "offset": file.tell(), "shape": values.shape, "dtype": values.dtype.str}
            pieces.append({"group": group, **place, "crc32": _checksum(ids, values)})
            file.write(ids.data)
            file.write(values.data)
    return pieces


def is_shared(path: str) -> bool:
    return os.access(path, os.R_OK) and os.access(os.path.dirname(path), os.W_OK)


@dataclass(frozen=True)
class Generation:
    folder: str
    iterations: int
    history: list[float]
    pieces: list[Piece]

    def read(self) -> Iterator[Messages]:
        for piece in self.pieces:
            path, (blocks, entries, lanes) = Path(self.folder, f"shard-{piece['shard']}.bin"), piece["shape"]
            try:
                ids = np.memmap(path, "<i8", "r", piece["offset"], (blocks * lanes,))
                start = piece["offset"] + ids.nbytes
                values: NDArray[Any] = np.memmap(path, piece["dtype"], "r", start, (blocks, entries, lanes))
            except OSError, ValueError:
                raise FormatError(path, "this part of the checkpoint is missing or cut short.") from None
            if _checksum(ids, values) != piece["crc32"]:
                raise FormatError(path, "this part of the checkpoint is damaged: its checksum is wrong.")
            yield Messages(piece["group"], ids, values)

    def require_all(self, found: int, wanted: int) -> None:
        if found != wanted:
            raise FormatError(self.folder, f"the checkpoint has {found:,} of a shard's {wanted:,} factors.")


class Checkpoints:
    """The checkpoints of one job, which `fingerprint` identifies: its graph, evidence and task.

    `interval` is in seconds. By default it follows what saving costs. If `must_exist`, a folder that
    holds no checkpoint is an error.
    """

    def __init__(
        self, folder: str | os.PathLike[str], fingerprint: str, interval: float | None, must_exist: bool
    ) -> None:
        self._folder = Path(folder).absolute()
        self._list, self._fingerprint, self._interval = (
            self._folder / "checkpoint.json",
            fingerprint,
            interval,
        )
        self._generations: list[Generation] = []
        if self._list.exists():
            self._read_list()
        elif must_exist:
            raise InputError(f"There is no checkpoint to resume in {folder}.")
        else:
            self._make_folder(self._folder)
            self._commit([])
        self._schedule_next(0.0)

    def _read_list(self) -> None:
        try:
            stored = json.loads(self._list.read_bytes())
            if stored["version"] > VERSION:
                raise FormatError(self._list, "this checkpoint was written by a later release of beliefmesh.")
            intact = stored.pop("crc32") == zlib.crc32(json.dumps(stored).encode())
        except FormatError:
            raise
        except OSError, ValueError, KeyError, TypeError:
            intact = False
        if not intact:
            raise FormatError(self._list, "the checkpoint is damaged. Give another folder to start afresh.")
        if stored["fingerprint"] != self._fingerprint:
            cause = "this checkpoint is from another graph, evidence or task. Give another folder."
            raise FormatError(self._list, cause)
        self._generations = [
            Generation(**{**fields, "folder": str(self._folder / fields["folder"])})
            for fields in stored["generations"]
        ]

    def _commit(self, generations: list[Generation]) -> None:
        listed = [
            {**asdict(generation), "folder": Path(generation.folder).name} for generation in generations
        ]
        stored = {"version": VERSION, "fingerprint": self._fingerprint, "generations": listed}
        with atomic_path(self._list) as path:
            path.write_text(json.dumps({**stored, "crc32": zlib.crc32(json.dumps(stored).encode())}))
        self._generations = generations

    @staticmethod
    def _make_folder(folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write checkpoints to {folder}: {error.strerror}.") from None

    def _schedule_next(self, cost: float) -> None:
        usual = max(_SHORTEST_INTERVAL, _INTERVAL_PER_COST * cost)
        self._due_at = time.monotonic() + (usual if self._interval is None else self._interval)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    def save(self, shards: WorkerGroup, iterations: int, history: list[float]) -> None:
        start, folder = time.monotonic(), self._folder / f"generation-{secrets.token_hex(6)}"
        self._make_folder(folder)
        try:
            pieces = [piece for own in shards.call("save", str(folder)) for piece in own]
            self._commit([Generation(str(folder), iterations, list(history), pieces), *self._generations[:1]])
        finally:
            kept = {generation.folder for generation in self._generations}
            for entry in self._folder.iterdir():
                if _GENERATION_NAME.fullmatch(entry.name) and str(entry) not in kept:
                    shutil.rmtree(entry, ignore_errors=True)
        self._schedule_next(time.monotonic() - start)

    def restore(self, shards: WorkerGroup) -> Generation | None:
        """Roll all shards back to the newest sound generation, if any has been saved."""
        if blind := shards.call("sees", str(self._list)).count(False):
            raise ClusterError(
                f"{blind} of {len(shards)} workers cannot use the checkpoint folder {self._folder}. "
                "It must be on storage that all nodes share."
            )
        while self._generations:
            try:
                shards.call("restore", self._generations[0])
                return self._generations[0]
            except FormatError as error:
                if len(self._generations) == 1:
                    raise
                logging.getLogger("beliefmesh").warning("%s Using the checkpoint before it.", error)
                self._generations.pop(0)
        return None
