"""Saving and loading estimators and kernels, without pickle."""

import dataclasses
import os
import re
from importlib import import_module
from typing import Any

import numpy as np

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.saved import read_saved, write_saved
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.vectors import is_sparse
from beliefmesh.learners.gp.borrowed import is_borrowed, translated

_OWN_MODULE = re.compile(r"beliefmesh\.(kernels|learners)(\.[a-z]\w*)+")


def save(model: Any, path: str | os.PathLike[str], metadata: dict[str, Any] | None = None) -> None:
    """Write an estimator or a kernel, with any plain `metadata`. Its cluster is left out."""
    if not _is_storable(type(model)):
        raise InputError(
            f"Only beliefmesh's estimators and kernels can be saved, not {type(model).__name__}."
        )
    encoder = _Encoder()
    content = {"model": encoder.encode(model), "metadata": encoder.encode(metadata or {})}
    write_saved(path, content, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator or kernel in a file written by `save` or by the command line."""
    return load_with_metadata(path)[0]


def load_with_metadata(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    content, arrays = read_saved(path)
    try:
        return _decode(content["model"], arrays), _decode(content["metadata"], arrays)
    except (ValueError, TypeError, LookupError, AttributeError, ImportError, RecursionError) as error:
        raise FormatError(path, f"The model is damaged ({error}).") from error


def _is_storable(kind: Any) -> bool:
    """Only the records, kernels and estimators of two packages are ever built from a file."""
    if not isinstance(kind, type) or not _OWN_MODULE.fullmatch(kind.__module__):
        return False
    return dataclasses.is_dataclass(kind) or issubclass(kind, tuple) or hasattr(kind, "get_params")


class _Encoder:
    """Turns a value into JSON, in which every container is a list that starts with its tag."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._index_for_id: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return ["scalar", self.encode(np.asarray(value))]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) or hasattr(value, "to_numpy"):
            return self._array(np.asarray(value))
        if is_borrowed(value):
            return self.encode(translated(value))
        if _is_storable(type(value)):
            return ["record", type(value).__module__, type(value).__name__, self.encode(_state(value))]
        if isinstance(value, dict):
            return ["dict", *([self.encode(key), self.encode(item)] for key, item in value.items())]
        if isinstance(value, list | tuple | range):
            return ["list" if isinstance(value, list) else "tuple", *map(self.encode, value)]
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if is_sparse(value):
            csr = value.tocsr()
            return [
                "csr",
                type(csr).__name__,
                *map(self.encode, (csr.data, csr.indices, csr.indptr, csr.shape)),
            ]
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None
        if hasattr(value, "adjacency"):
            nodes = [(node, _plain(attributes)) for node, attributes in value.nodes(data=True)]
            return ["networkx", self.encode(nodes), self.encode(list(value.edges()))]
        what = "a Python function" if callable(value) else f"a {type(value).__name__}"
        raise InputError(f"The model holds {what}, which a saved model cannot contain: {value!r:.80}.")

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.hasobject:
            return ["objects", array.shape, *map(self.encode, array.flat)]
        if id(array) not in self._index_for_id:
            self._index_for_id[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return ["array", self._index_for_id[id(array)]]


def _plain(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """The attributes of a node that could be its label."""
    return {
        name: v for name, v in attributes.items() if isinstance(v, str | int | float | tuple | np.generic)
    }


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, Kernel):
        return value.get_params(deep=False)
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    state = dict(value.__getstate__() or {})
    return {**state, "cluster": None} if "cluster" in state else state


def _decode(node: Any, arrays: list[np.ndarray]) -> Any:
    if not isinstance(node, list):
        return node
    match node:
        case ["array", index]:
            return arrays[index]
        case ["scalar", array]:
            return _decode(array, arrays)[()]
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["list" | "tuple" as tag, *items]:
            return (list if tag == "list" else tuple)(_decode(item, arrays) for item in items)
        case ["dict", *pairs]:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case ["objects", shape, *items]:
            return np.fromiter((_decode(item, arrays) for item in items), object).reshape(shape)
        case ["csr", "csr_matrix" | "csr_array" as name, *parts]:
            *stored, shape = (_decode(part, arrays) for part in parts)
            return getattr(import_module("scipy.sparse"), name)(tuple(stored), shape=shape)
        case ["networkx", nodes, edges]:
            graph = import_module("networkx").Graph()
            graph.update(_decode(edges, arrays), _decode(nodes, arrays))
            return graph
        case ["record", module, name, state] if _OWN_MODULE.fullmatch(module):
            return _build(getattr(import_module(module), name), _decode(state, arrays))
    raise ValueError(f"unknown entry {node!r:.60}")


def _build(kind: Any, state: dict[str, Any]) -> Any:
    if not _is_storable(kind):
        raise ValueError(f"{kind!r} is no part of a model")
    if issubclass(kind, Kernel | tuple):
        return kind(**state)
    value = object.__new__(kind)
    vars(value).update(state)
    return value
