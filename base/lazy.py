"""Public names that are imported on first use, so that a package's import costs nothing."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_names(
    package: str, names_for_module: Mapping[str, Sequence[str]], submodules: Sequence[str] = ()
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__all__`, `__getattr__` and `__dir__`."""
    module_for_name = {name: module for module, names in names_for_module.items() for name in names}
    public = sorted([*module_for_name, *submodules])

    def load(name: str) -> Any:
        if name in submodules:
            return import_module(f"{package}.{name}")
        if name not in module_for_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.{module_for_name[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return public, load, lambda: public
