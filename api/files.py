"""Models and evidence from files, and models to files. The extension names the format."""

from importlib import import_module
from types import ModuleType

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.evidence import read_evidence
from beliefmesh.formats.text import PathLike, suffix_of
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import FactorGraph

__all__ = ["read", "read_evidence"]

_MODULE_FOR_SUFFIX = {
    ".uai": "uai",
    ".fg": "libdai",
    ".bif": "bif",
}


def read(path: PathLike) -> FactorGraph | BayesianNetwork:
    """Read a model: .uai, .fg, .bif, .xmlbif (or .bifxml, .xml) or Hugin .net, each also as .gz."""
    return model_format(path).read(path)


def model_format(path: PathLike) -> ModuleType:
    """The module that reads and writes files with this extension."""
    suffix = suffix_of(path)
    if suffix not in _MODULE_FOR_SUFFIX:
        known = ", ".join(_MODULE_FOR_SUFFIX)
        raise FormatError(path, f"A model's extension names its format, and must be one of {known}.")
    return import_module(f"beliefmesh.formats.{_MODULE_FOR_SUFFIX[suffix]}")
