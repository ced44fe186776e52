"""A job's stages, and the named arrays that each leaves for the next: in memory, or as .npy files."""

import math
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import FormatError
from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.formats.network_ids import concatenate
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.text import reading

Array = Any
"""A NumPy array of numbers, or an Arrow array of large strings."""

_HEADER_BYTES = 128
_HEADER = re.compile(rb"'descr': '(\|u1|<i2|<[iuf][48])', 'fortran_order': False, 'shape': \((\d+, ?\d*)\)")


class Slice(NamedTuple):
    """Some rows of the arrays that the task with this name left."""

    task: str
    start: int
    stop: int


def slices_by_block(tasks: Sequence[str], cuts: Sequence[NDArray[np.int64]]) -> Iterator[list[Slice]]:
    """Each task cut its rows into blocks. For each block, this gives its rows in every task."""
    table = np.array(cuts)
    for block in range(table.shape[1] - 1):
        yield list(map(Slice, tasks, table[:, block].tolist(), table[:, block + 1].tolist(), strict=True))


class Store(ABC):
    """`shared` says whether other processes can use it. Arrays that are read must not be changed."""

    shared: bool

    @abstractmethod
    def put(self, task: str, **arrays: Array | None) -> None:
        """Keep each array that is not None as `task.name`."""

    @abstractmethod
    def get(self, task: str, name: str, start: int = 0, stop: int | None = None) -> Array: ...

    @abstractmethod
    def discard(self, prefix: str) -> None:
        """Free the arrays of all tasks whose names start so."""

    def gather(self, slices: Iterable[Slice], name: str) -> Array:
        first, *others = slices
        wanted = [first, *(piece for piece in others if piece.start < piece.stop)]
        return concatenate([self.get(task, name, start, stop) for task, start, stop in wanted])


class MemoryStore(Store):
    shared = False

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, str], Array] = {}

    def put(self, task: str, **arrays: Array | None) -> None:
        kept = {(task, name): array for name, array in arrays.items() if array is not None}
        room_to_work = 4 * sum(array.nbytes for array in kept.values())
        require_memory(room_to_work, "Holding more of this network", "Use workers on more machines.")
        self._arrays.update(kept)

    def get(self, task: str, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self._arrays[task, name][start:stop]

    def discard(self, prefix: str) -> None:
        self._arrays = {key: array for key, array in self._arrays.items() if not key[0].startswith(prefix)}


class FolderStore(Store):
    """Local files are memory-mapped, and others are read by ranges. Text is UTF-8 bytes and their offsets."""

    shared = True

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def put(self, task: str, **arrays: Array | None) -> None:
        for name, array in arrays.items():
            if array is not None:
                for suffix, numbers in zip((".npy", ".offsets.npy"), _as_numbers(array), strict=False):
                    with (self.folder / f"{task}.{name}{suffix}").output() as stream:
                        header = np.lib.format.header_data_from_array_1_0(numbers)
                        np.lib.format.write_array_header_1_0(stream, header)
                        stream.write(numbers.ravel().view(np.uint8))

    def get(self, task: str, name: str, start: int = 0, stop: int | None = None) -> Array:
        numbers = self._read(f"{task}.{name}.npy", start, stop)
        if numbers.dtype != np.uint8:
            return numbers
        offsets = self._read(f"{task}.{name}.offsets.npy", start, None if stop is None else stop + 1)
        text = self._read(f"{task}.{name}.npy", int(offsets[0]), int(offsets[-1]))
        buffers = [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(text)]
        array = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
        array.validate(full=True)
        return array

    def _read(self, name: str, start: int, stop: int | None) -> NDArray[Any]:
        path = (self.folder / name).path
        with reading(path), self.folder.system.open_input_file(path) as file:
            if header := _HEADER.search(file.read(_HEADER_BYTES)):
                dtype, shape = np.dtype(header[1].decode()), list(map(int, re.findall(rb"\d+", header[2])))
            if not header or file.size() != _HEADER_BYTES + math.prod(shape) * dtype.itemsize:
                raise FormatError(path, "The file is cut short or damaged.")
            start, stop, _ = slice(start, stop).indices(shape[0])
            row_bytes = dtype.itemsize * math.prod(shape[1:])
            file.seek(_HEADER_BYTES + start * row_bytes)
            return np.frombuffer(file.read_buffer((stop - start) * row_bytes), dtype).reshape(-1, *shape[1:])

    def discard(self, prefix: str) -> None:
        for file in self.folder.children():
            if file.name.startswith(prefix):
                file.delete()


class Workshop(NamedTuple):
    """Who runs the stages before and after BP, and where they keep their arrays."""

    store: Store
    executor: Executor


def run_stage[T](
    label: str, executor: Executor, task: Callable[..., T], items: Iterable[Any], count: int, *common: Any
) -> list[T]:
    with Progress(label, count) as progress:
        results = []
        for result in executor.map(task, items, *common):
            results.append(result)
            progress.advance()
        return results


def _as_numbers(array: Array) -> list[NDArray[Any]]:
    if isinstance(array, np.ndarray):
        return [np.ascontiguousarray(array)]
    _, offset_buffer, text = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, 8 * array.offset)
    return [np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]]


def checksum(array: Array) -> int:
    crc = 0
    for numbers in _as_numbers(array):
        crc = zlib.crc32(numbers.ravel().data, crc)
    return crc
