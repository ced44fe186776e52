"""A quick start for the command's own process. The library leaves its user's imports and collector alone.

scikit-learn, SciPy and PyArrow import large packages that they never call for us. Those imports, and the
garbage collections that walked them, were over half of a small command's time.
"""

import gc
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_LOADED_ON_FIRST_USE = ("numpy.f2py", "numpy.testing", "scipy.stats")


def _postpone(execute: Callable[[ModuleType], None], package: ModuleType) -> None:
    """Unlike importlib's LazyLoader, this is not set off by a second import, or by a scan of all modules."""
    names = vars(package)
    path = names.pop("__path__")  # so that importing a submodule counts as a use

    def load(name: str) -> Any:
        del names["__getattr__"]
        names["__path__"] = path
        execute(package)
        return getattr(package, name)

    names["__getattr__"] = load


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: ModuleType | None = None) -> ModuleSpec | None:
        if name == "pandas":  # optional, so commands already work where it is not installed
            raise ModuleNotFoundError("The beliefmesh command runs without pandas.", name=name)
        spec = PathFinder.find_spec(name, path) if name in _LOADED_ON_FIRST_USE else None
        if spec is not None:
            loader: Any = spec.loader
            loader.exec_module = partial(_postpone, loader.exec_module)
        return spec


def hasten() -> None:
    sys.meta_path.insert(0, _Finder)
    gc.set_threshold(2000, 10, 100)
