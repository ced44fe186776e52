"""The JSON file that holds a hidden Markov model or a linear dynamical system."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from beliefmesh.base.errors import FormatError, suggest
from beliefmesh.formats.cells import folded
from beliefmesh.formats.text import PathLike, parse_json, read_text, write_text

VERSION = 1
KINDS = ("hmm", "lds")


def read_model_fields(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind of model, and the file's other fields."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, value in pairs:
            if name in fields:
                raise FormatError(path, f"The field {name!r} is given twice.")
            fields[name] = value
        return fields

    fields = parse_json(path, read_text(path), once_each)
    kind = folded(str(fields.pop("model", ""))) if isinstance(fields, dict) else None
    if kind not in KINDS:
        raise FormatError(path, 'A model file is one JSON object, whose "model" is "hmm" or "lds".')
    if (version := fields.pop("version", None)) != VERSION:
        found = "has no version" if version is None else f"has version {version!r}"
        raise FormatError(path, f'The file {found}, and this release reads "version": {VERSION}.')
    return kind, fields


def check_fields(
    path: PathLike, fields: Mapping[str, Any], required: Collection[str], optional: Collection[str] = ()
) -> None:
    for name in fields:
        if name not in required and name not in optional:
            raise FormatError(path, f"There is no field {name!r}. {suggest(name, [*required, *optional])}")
    for name in required:
        if name not in fields:
            raise FormatError(path, f"The field {name!r} is missing.")


def write_model_fields(path: PathLike, kind: str, fields: Mapping[str, Any]) -> None:
    """Every number is kept exactly, and each row of a matrix gets its own line."""
    write_text(path, iter([*_pieces({"model": kind, "version": VERSION, **fields}, ""), "\n"]))


def _pieces(value: Any, indent: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        items, brackets = [(f'"{name}": ', item) for name, item in value.items() if item is not None], "{}"
    elif isinstance(value, np.ndarray) and value.ndim > 1:
        items, brackets = [("", row) for row in value], "[]"
    else:
        yield json.dumps(value.tolist() if isinstance(value, np.ndarray) else value, ensure_ascii=False)
        return
    for index, (label, item) in enumerate(items):
        yield f"{',' if index else brackets[0]}\n{indent}  {label}"
        yield from _pieces(item, indent + "  ")
    yield f"\n{indent}{brackets[1]}"
