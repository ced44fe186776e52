"""A network's other tables: reading a compatibility matrix, and writing files or folders of parts."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.base.execution import Executor
from beliefmesh.formats.cells import folded
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import run_stage
from beliefmesh.formats.table import Table, read_table
from beliefmesh.formats.table_writer import Columns, check_table_path, write_table
from beliefmesh.formats.text import check_writable, suffix_of

_PART = re.compile(r"part-\d{5,}\.parquet")


def read_compatibility(file: Location) -> tuple[list[str] | None, NDArray[np.float64]]:
    """A square matrix, and its classes if a header, a first column or both name them."""
    table = read_table(file.path, filesystem=file.filesystem)
    if not table.has_header and len(table) > 2 and len(table.names) - len(table) in (-1, 0):
        corner = table.text(0)[0].as_py()
        if len(table.names) < len(table) or corner is None:  # the classes are numbers
            table = read_table(file.path, header=True, filesystem=file.filesystem)
    names, entries = _matrix_columns(table)
    if (size := len(table)) != len(entries):
        cause = f"A compatibility matrix is square, but this is {size} by {len(entries)}."
        raise FormatError(file, cause)
    columns = [table.names[column] for column in entries] if table.has_header else None
    rows = columns if names is None else [name or "" for name in table.text(names).to_pylist()]
    if rows and columns and set(columns) != set(rows):
        spelling = {folded(name): name for name in rows}
        columns = [spelling.get(folded(name), name) for name in columns]
    if rows and (len(set(rows)) < size or sorted(rows) != sorted(columns or rows)):
        raise FormatError(file, "The rows and the columns must name the same classes, each once.")
    order = [columns.index(name) for name in rows] if rows and columns else range(size)
    return rows, np.stack([table.numbers(entries[column]) for column in order], axis=1)


def _matrix_columns(table: Table) -> tuple[int | None, list[int]]:
    """The column that names the rows, if any, and those of the entries. Other text is remarks."""
    text = [column for column in range(len(table.names)) if table.kind(column) == "text"]
    numbers = [column for column in range(len(table.names)) if column not in text]
    if len(numbers) == len(table) + 1 and 0 not in text:
        return 0, numbers[1:]
    headings = {folded(table.names[column]) for column in numbers}
    naming = (c for c in text if folded(table.text(c)[0].as_py() or "") in headings)
    return next(naming, 0 if 0 in text else None), numbers


def is_folder_name(target: Location) -> bool:
    """Whether output to here is a folder of parts."""
    return target.is_folder() or not (suffix_of(target.name) or target.exists())


def check_target(target: Location, inputs: Sequence[Location] = (), folder: bool = False) -> None:
    """Refuse, before any long work, an output that cannot be written or that would spoil an input."""
    for source in inputs:
        outer, inner = sorted((_resolved(target), _resolved(source)), key=len)
        if inner.startswith(outer):
            raise InputError(f"Cannot write {target}: it would spoil the input {source}.")
    if target.filesystem is not None:
        if not folder:
            check_table_path(Path(tempfile.gettempdir(), target.name))
    elif not folder:
        check_table_path(target.path)
    elif target.exists() and not target.is_folder():
        raise InputError(f"Cannot write {target}: it is a file, not a folder.")
    else:
        check_writable((target / "part").path if target.exists() else target.path)


def _resolved(location: Location) -> str:
    return f"{location.path if location.filesystem else Path(location.path).resolve()}/"


def write_file(target: Location | None, batches: Iterable[Columns]) -> None:
    """`write_table` to any file system, or to standard output."""
    if target is None or target.filesystem is None:
        return write_table(target.path if target else None, batches)
    with tempfile.TemporaryDirectory() as folder:
        write_table(local := Path(folder, target.name), batches)
        with local.open("rb") as file, target.output() as stream:
            shutil.copyfileobj(file, stream)


def write_batches(
    target: Location | None, make: Callable[[Any], Columns], items: Sequence[Any], executor: Executor
) -> None:
    """Write `make(item)` for each item: through the caller to one file, or by the workers as parts.

    Parts replace those in the folder only once all are whole.
    """
    if target is None or not is_folder_name(target):
        return write_file(target, executor.map(make, items))
    target.make_folder()
    with target.temporary_folder("_unfinished-") as staging:
        names = run_stage("Writing", executor, _write_part, enumerate(items), len(items), make, staging)
        for name in names:
            (staging / name).move_to(target / name)
    for child in target.children():
        if _PART.fullmatch(child.name) and child.name not in names:
            child.delete()


def _write_part(item: tuple[int, Any], make: Callable[[Any], Columns], folder: Location) -> str:
    name = f"part-{item[0]:05}.parquet"
    write_file(folder / name, [make(item[1])])
    return name
