"""Making and saving figures, with no window and no global state."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.errors import InputError
from beliefmesh.formats.text import check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")


def can_plot() -> bool:
    return find_spec("matplotlib") is not None


def require_matplotlib() -> None:
    if not can_plot():
        raise InputError("Pictures need matplotlib: pip install 'beliefmesh[plot]'")


def new_figure(width: float, height: float) -> "Figure":
    require_matplotlib()
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=130, layout="constrained")


def check_picture_path(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `save` would."""
    require_matplotlib()
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot draw to {path}: a picture's name ends in {', '.join(SUFFIXES)}.")
    check_writable(path)


def save(figure: "Figure", path: str | os.PathLike[str]) -> None:
    check_picture_path(path)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=Path(path).suffix[1:].lower())
