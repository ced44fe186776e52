"""Files as bytes and text: names, compression, limits, and places for error messages."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.budget import format_size, require_memory
from beliefmesh.base.errors import FormatError, InputError, TooLargeError

PathLike = str | os.PathLike[str]

MOST_BYTES = 4 * 10**9
MOST_EXPANSION = 200
ALWAYS_UNPACKED = 64 * 10**6  # small files may pack as well as they like
GZIP_MAGIC = b"\x1f\x8b"
_PARSING_OVERHEAD = 8  # bytes of memory for each byte of text
_BLOCK = 1 << 22
_HEAD = 1 << 18
_MOST_QUOTED = 40


def suffix_of(path: PathLike) -> str:
    """The extension that names a file's format, in lower case and without any .gz after it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A file is given by its path, not by a {type(path).__name__}.")
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def quoted(text: str) -> str:
    """A piece of a file, cut short enough for an error message."""
    return repr(text if len(text) <= _MOST_QUOTED else text[:_MOST_QUOTED] + "...")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def most_unpacked(packed_size: int) -> int:
    """The most bytes that a compressed file of this size may unpack to."""
    return max(ALWAYS_UNPACKED, MOST_EXPANSION * packed_size)


def check_expansion(path: PathLike, packed_size: int, unpacked_size: int) -> None:
    if unpacked_size > most_unpacked(packed_size):
        raise TooLargeError(
            f"{path} unpacks to more than {MOST_EXPANSION} times its size, which is the limit. "
            "If you trust it, decompress it first."
        )


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Report a missing, unreadable or badly compressed file as a `FormatError`."""
    try:
        yield
    except FileNotFoundError:
        raise FormatError(path, "There is no such file.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(path, f"The compressed data is truncated or damaged ({error}).") from None
    except OSError as error:
        raise FormatError(path, f"The file cannot be read: {error.strerror or error}.") from None


def unpacked_blocks(path: PathLike, file: io.BufferedReader, size: int) -> Iterator[bytes]:
    """The bytes of an open file of `size` bytes, decompressed if need be, a few megabytes at a time."""
    with reading(path):
        packed = file.peek(2).startswith(GZIP_MAGIC)
        stream = gzip.GzipFile(fileobj=file) if packed else file
        total = 0
        step = _BLOCK if packed or not size else min(size + 1, _BLOCK)  # a large buffer is slow to get
        while block := stream.read(step):
            total += len(block)
            if packed:
                check_expansion(path, size, total)
            yield block


def read_bytes(path: PathLike) -> bytes:
    """A whole file, decompressed if need be."""
    with reading(path), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(path, size)
        blocks, total = [], 0
        for block in unpacked_blocks(path, file, size):
            blocks.append(block)
            total += len(block)
            if total > size:
                _check_size(path, total)
        return b"".join(blocks)


def read_head(path: PathLike) -> bytes:
    """The first lines of a file, to tell its format by."""
    with reading(path), open(path, "rb") as file:
        return next(unpacked_blocks(path, file, 0), b"")[:_HEAD]


def _check_size(path: PathLike, size: int) -> None:
    if size > MOST_BYTES:
        raise TooLargeError(f"{path} holds more than {format_size(MOST_BYTES)} of text, which is the limit.")
    require_memory(_PARSING_OVERHEAD * size, f"Reading {path}")


def with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def decode(path: PathLike, data: bytes, first_line: int = 1) -> str:
    """UTF-8 text, without its byte-order mark and with every line ending as a line feed."""
    try:
        return with_line_feeds(data).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + error.object.count(b"\n", 0, error.start)
        raise FormatError(
            path, "This is not UTF-8 text. Save the file with the UTF-8 encoding.", line
        ) from None


def read_text(path: PathLike) -> str:
    return decode(path, read_bytes(path))


def parse_json(path: PathLike, text: str, build_object: Callable[[list[tuple[str, Any]]], Any]) -> Any:
    try:
        return json.loads(text, object_pairs_hook=build_object)
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        raise FormatError(path, f"This is not valid JSON: {error.msg}.", error.lineno) from None
    except RecursionError, ValueError:
        raise FormatError(path, "The JSON is nested too deeply, or holds too long a number.") from None


def check_writable(path: PathLike) -> None:
    """Refuse an output path that cannot be written, before any long work is done for it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    special = target.is_char_device() or target.is_fifo()
    if not os.access(target if special else target.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")


def check_not_an_input(path: PathLike | None, *inputs: PathLike | None) -> None:
    """Refuse an output path that would replace one of the files that the result comes from."""
    if (
        path
        and os.path.isfile(path)
        and any(x and os.path.exists(x) and os.path.samefile(x, path) for x in inputs)
    ):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name for the output.")


@contextmanager
def binary_output(path: PathLike) -> Iterator[io.BufferedIOBase]:
    """A file that appears whole or not at all, compressed if its name ends in .gz."""
    with atomic_path(path) as temporary, ExitStack() as stack:
        file = stack.enter_context(temporary.open("wb"))
        if os.fspath(path).lower().endswith(".gz"):
            yield stack.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0))
        else:
            yield file


def write_text(path: PathLike, pieces: Iterator[str]) -> None:
    with binary_output(path) as file:
        file.writelines(piece.encode() for piece in pieces)
