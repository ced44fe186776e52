"""Making and saving figures, with no window and no global state."""

import io
import os
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefmesh.base.atomic import atomic_path
from beliefmesh.base.display import shortened
from beliefmesh.base.errors import InputError
from beliefmesh.formats.text import check_writable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
PANEL = (6.4, 4.8)  # inches
INK, FAINT = "#222222", "#a8a8a8"
MOST_IN_LEGEND = 20
_COLOURS = (
    *("#3274b5", "#ee8a2b", "#3d9e5b", "#d44a4a", "#8d6bbf", "#8c613c", "#dc7ec0", "#797979", "#bcb52a"),
    *("#29b5c9", "#1b3a70", "#a34a00", "#14572c", "#7d1530", "#4b2a85", "#c9a27e", "#f5a9a0", "#404040"),
    *("#93cf7a", "#8fc1ec"),
)
_LETTERS_PER_INCH = 11


def can_plot() -> bool:
    return find_spec("matplotlib") is not None


def require_matplotlib() -> None:
    if not can_plot():
        raise InputError("Pictures need matplotlib: pip install 'beliefmesh[plot]'")


def new_figure(width: float, height: float) -> "Figure":
    require_matplotlib()
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=130, layout="constrained")
    vars(figure)["_repr_png_"] = partial(_as_png, figure)  # or a notebook shows it only once pyplot is in use
    return figure


def _as_png(figure: "Figure") -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=100)
    return image.getvalue()


def axes_for(ax: "Axes | None", size: tuple[float, float] = PANEL) -> "Axes":
    """The caller's axes, or those of a new figure."""
    if ax is None:
        ax = new_figure(*size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def titled(ax: "Axes", title: str, note: str = "") -> "Figure":
    """Head a picture, with a note in small print, and return the figure that it is part of."""
    inches = ax.bbox.width / ax.figure.dpi
    lines = textwrap.wrap(note, max(30, int(1.25 * _LETTERS_PER_INCH * inches)))
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", pad=7 + 10 * len(lines))
    place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, 4), "textcoords": "offset points"}
    ax.annotate("\n".join(lines), (0, 1), fontsize=8, color="#555555", va="bottom", **place)
    figure: Any = ax.figure.figure
    return figure


def add_legend(ax: "Axes") -> None:
    """Below the picture, where it hides nothing."""
    from matplotlib.transforms import offset_copy

    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    inches = ax.bbox.width / ax.figure.dpi
    columns = max(1, int(1.6 * _LETTERS_PER_INCH * inches / (max(map(len, labels)) + 6)))
    figure: Any = ax.figure.figure
    below = offset_copy(ax.transAxes, figure, y=-32 if ax.axison else 0, units="points")
    style: dict[str, Any] = {"frameon": False, "fontsize": 8, "columnspacing": 1.2, "handletextpad": 0.4}
    ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        **style,
    )


def side_by_side(panels: Sequence[Callable[..., object]], height: float = PANEL[1] + 0.6) -> "Figure":
    """One figure with the pictures that these functions draw on `ax`."""
    figure = new_figure(PANEL[0] * len(panels), height)
    for panel, part in zip(panels, figure.subfigures(1, len(panels), squeeze=False)[0], strict=True):
        panel(ax=part.add_subplot())
    return figure


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def literal(name: object, most: int = 28) -> str:
    """A user's name as a label. Matplotlib reads $...$ as a formula, and hides legends that start with _."""
    text = shortened(name, most).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def check_picture_path(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `save` would."""
    require_matplotlib()
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot draw to {path}: a picture's name ends in {', '.join(SUFFIXES)}.")
    check_writable(path)


def save(figure: "Figure", path: str | os.PathLike[str]) -> None:
    """Write a .png, .svg or .pdf file, whole or not at all."""
    check_picture_path(path)
    with atomic_path(path) as temporary, warnings.catch_warnings(record=True) as caught:
        figure.savefig(temporary, format=Path(path).suffix[1:].lower())
    boxes = "The font lacks some letters, which are drawn as boxes. Set font.family in matplotlibrc."
    for message in dict.fromkeys(boxes if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=2)
