"""Ready-made models. Names are loaded on first use, since some bring in Numba or SciPy."""

from importlib import import_module
from typing import Any

_NAMES_FOR_MODULE = {
    "causal": ("naive_bayes", "noisy_or_network"),
    "grids": ("grid", "grid_edges"),
    "ldpc": ("LDPCCode",),
    "spins": ("boltzmann_machine", "ising", "restricted_boltzmann_machine"),
}
_MODULE_FOR_NAME = {name: module for module, names in _NAMES_FOR_MODULE.items() for name in names}

__all__ = sorted(_MODULE_FOR_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_FOR_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_FOR_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
