"""Files and folders on this machine, or on any file system that PyArrow opens."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Self

import pyarrow as pa
from pyarrow import fs

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.text import PathLike, reading

_EMPTY_GZIP_BYTES = 20  # Spark and Hadoop write such parts


@dataclass(frozen=True)
class Location:
    """An absolute path, so that it means the same to every worker. No `filesystem` means the local one."""

    path: str
    filesystem: Any = None

    @classmethod
    def of(cls, path: PathLike, filesystem: Any = None) -> Self:
        """From a local path, a URI, or a path within `filesystem`."""
        text = os.fspath(path)
        if filesystem is None and "://" in text:
            try:
                filesystem, text = fs.FileSystem.from_uri(text)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"Cannot open {path}: {error}") from None
        if filesystem is None or isinstance(filesystem, fs.LocalFileSystem):
            return cls(os.path.abspath(os.path.expanduser(text)))
        return cls(text.rstrip("/"), filesystem)

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=str(PurePosixPath(self.path, name)))

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.rpartition("/")[0] or ("" if self.filesystem else "/"))

    @property
    def system(self) -> Any:
        return self.filesystem or fs.LocalFileSystem(use_mmap=True)

    def exists(self) -> bool:
        return self._info().type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self._info().type == fs.FileType.Directory

    def is_device(self) -> bool:
        """Whether this is such as /dev/stdout, beside which nothing can be written."""
        return self.filesystem is None and self.parent.path in ("/dev", "/dev/fd")

    def _info(self) -> Any:
        with reading(self.path):
            return self.system.get_file_info(self.path)

    def children(self) -> list[Self]:
        listing = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [replace(self, path=path) for path in sorted(info.path for info in listing)]

    def parts(self) -> list[tuple[Self, int]]:
        """This file, or the files under this folder, with their sizes. Markers such as _SUCCESS are none."""
        if not self.exists():
            raise FormatError(self, "There is no such file or folder.")
        if not self.is_folder():
            return [(self, self._info().size or 0)]
        with reading(self.path):
            listing = self.system.get_file_info(fs.FileSelector(self.path, recursive=True))
        found = [
            (replace(self, path=info.path), info.size)
            for info in sorted(listing, key=lambda info: info.path)
            if info.is_file and not _is_empty(info) and not _is_hidden(info.path.removeprefix(self.path))
        ]
        if not found:
            raise FormatError(self, "The folder holds no files to read.")
        return found

    def make_folder(self) -> None:
        with writing(self):
            self.system.create_dir(self.path)

    @contextmanager
    def temporary_folder(self, prefix: str) -> Iterator[Self]:
        """A new folder within this one, which is deleted afterwards."""
        folder = self / f"{prefix}{secrets.token_hex(6)}"
        folder.make_folder()
        try:
            yield folder
        finally:
            folder.delete()

    @contextmanager
    def output(self) -> Iterator[Any]:
        """A stream to a file that appears whole or not at all, even if two attempts at it overlap."""
        temporary = self.parent / f".{secrets.token_hex(4)}.{self.name}"
        try:
            with writing(self), self.system.open_output_stream(temporary.path, compression=None) as stream:
                yield stream
            temporary.move_to(self)
        except BaseException:
            temporary.delete()
            raise

    def move_to(self, target: Location) -> None:
        with writing(target):
            self.system.move(self.path, target.path)

    def delete(self) -> None:
        with suppress(OSError, FormatError):
            (self.system.delete_dir if self.is_folder() else self.system.delete_file)(self.path)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_empty(info: Any) -> bool:
    return bool(info.size == 0 or (info.extension == "gz" and info.size == _EMPTY_GZIP_BYTES))


def _is_hidden(relative_path: str) -> bool:
    return any(name.startswith((".", "_")) for name in relative_path.split("/"))


@contextmanager
def writing(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {location}: {cause}.") from error
