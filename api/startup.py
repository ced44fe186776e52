"""A quick start for the command's own process. The library leaves its user's imports and collector alone."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Execute = Callable[[ModuleType], None]


def _on_first_use(execute: Execute, module: ModuleType) -> None:
    """Unlike importlib's LazyLoader, this is not set off by a second import, or by a scan of all modules."""
    names = vars(module)
    path = names.pop("__path__")  # so that importing a submodule counts as a use

    def load(name: str) -> Any:
        del names["__getattr__"]
        names["__path__"] = path
        execute(module)
        return getattr(module, name)

    names["__getattr__"] = load


def _without_pandas(execute: Execute, module: ModuleType) -> None:
    """As where pandas, which is optional, is not installed. It can still be imported afterwards."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault("pandas", None)
    try:
        execute(module)
    finally:
        if modules["pandas"] is None:
            del modules["pandas"]


# scikit-learn and SciPy import these packages, and pandas, but call none of them for us.
_SHORTCUT_FOR_MODULE = {
    "numpy.f2py": _on_first_use,
    "numpy.testing": _on_first_use,
    "scipy.stats": _on_first_use,
    "sklearn.utils.fixes": _without_pandas,
}


class _Shortcuts:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _SHORTCUT_FOR_MODULE else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module
            loader.exec_module = lambda module: _SHORTCUT_FOR_MODULE[name](execute, module)
        return spec


def hasten() -> None:
    """Skip the imports that no command uses, and the full collections that would walk all the others."""
    sys.meta_path.insert(0, _Shortcuts)
    gc.set_threshold(2000, 10, 100)
