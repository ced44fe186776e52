"""Models and evidence from files, and models to files. The extension names the format."""

from importlib import import_module
from types import ModuleType
from typing import Any

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.evidence import read_evidence
from beliefmesh.formats.text import PathLike, suffix_of, write_text
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import FactorGraph, Model

__all__ = ["read", "read_evidence", "write"]

GAUSSIAN_SUFFIX = ".mtx"
_CODE_SUFFIX = ".alist"
_MODULE_FOR_SUFFIX = {
    ".uai": "uai",
    ".fg": "libdai",
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "hugin",
    _CODE_SUFFIX: "alist",
}


def read(path: PathLike, potential: PathLike | None = None) -> Any:
    """Read a model: .uai, .fg, .bif, .xmlbif (or .bifxml, .xml) or Hugin .net, each also as .gz.

    These give a `FactorGraph` or a `BayesianNetwork`. A Matrix Market .mtx file is a precision matrix and
    gives a `GaussianGraph`; `potential` is then the file of its vector. An .alist file gives an
    `LDPCCode`.
    """
    if suffix_of(path) == GAUSSIAN_SUFFIX:
        return import_module("beliefmesh.formats.matrix_market").read(path, potential)
    if potential is not None:
        raise InputError("A potential goes only with a precision matrix in a .mtx file.")
    return _read_code(path) if suffix_of(path) == _CODE_SUFFIX else read_discrete(path)


def read_discrete(path: PathLike) -> FactorGraph | BayesianNetwork:
    """`read`, for callers that cannot use a Gaussian model."""
    if suffix_of(path) == _CODE_SUFFIX:
        return _read_code(path).to_factor_graph()
    return model_format(path).read(path)


def read_network(path: PathLike) -> BayesianNetwork:
    """`read`, for callers that need a Bayesian network. A UAI or libDAI file may have rounded rows."""
    model = read_discrete(path)
    try:
        return model if isinstance(model, BayesianNetwork) else BayesianNetwork.from_factors(model)
    except InputError as error:
        raise FormatError(
            path, f"This is a factor graph, and a Bayesian network is needed. {error}"
        ) from None


def _read_code(path: PathLike) -> Any:
    matrix = model_format(path).read(path)
    return import_module("beliefmesh.models.ldpc").LDPCCode(matrix)


def write(model: Model, path: PathLike) -> None:
    """Write a model, whole or not at all, in any format that `read` takes.

    Every number is kept exactly. UAI and .fg files hold no names, and the others only Bayesian networks.
    Structured factors are written as tables: see `FrozenGraph.as_tables`.
    """
    if not hasattr(model, "freeze"):
        raise InputError(f"write takes a discrete model and then a path, not a {type(model).__name__} first.")
    if suffix_of(path) != _CODE_SUFFIX:
        write_text(path, model_format(path).lines(_with_tables(model)))
    elif hasattr(model, "parity_checks"):
        write_text(path, model_format(path).lines(model.parity_checks))
    else:
        raise InputError(f"An .alist file holds only an LDPCCode, not a {type(model).__name__}.")


def _with_tables(model: Model) -> Model:
    return graph.as_tables() if (graph := model.freeze()).is_structured else model


def model_format(path: PathLike) -> ModuleType:
    """The module for files with this extension: it has `read`, `lines` and `HOLDS_NAMES`."""
    suffix = suffix_of(path)
    if suffix == GAUSSIAN_SUFFIX:
        raise FormatError(path, "A .mtx file holds a Gaussian model, which only `infer` takes.")
    if suffix not in _MODULE_FOR_SUFFIX:
        known = ", ".join(_MODULE_FOR_SUFFIX)
        raise FormatError(path, f"A model's extension names its format, and must be one of {known}.")
    return import_module(f"beliefmesh.formats.{_MODULE_FOR_SUFFIX[suffix]}")
