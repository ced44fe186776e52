"""Kernel functions and the Gram operator. Names are loaded on first use."""

from importlib import import_module
from typing import Any

_NAMES_FOR_MODULE = {
    "base": ("Kernel",),
    "combinators": ("Columns", "Normalized", "Product", "Scaled", "Sum"),
    "dot": ("Cosine", "Linear", "Polynomial", "Sigmoid"),
    "gram": ("Gram",),
    "graphs": ("ShortestPath", "WeisfeilerLehman"),
    "labelled_graph": ("LabelledGraph",),
    "mercer": ("check_mercer",),
    "special": ("Constant", "Custom", "Precomputed", "White"),
    "stationary": ("Matern", "Periodic", "RBF", "RationalQuadratic"),
    "strings": ("BagOfCharacters", "BagOfWords", "Spectrum"),
    "substrings": ("AllSubstrings",),
    "syntax": ("parse_kernel",),
    "trees": ("SubsetTree",),
}
_MODULE_FOR_NAME = {name: module for module, names in _NAMES_FOR_MODULE.items() for name in names}

__all__ = sorted(_MODULE_FOR_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_FOR_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_FOR_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
