"""The picture of a scaling experiment."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefmesh.plots.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = Mapping[str, Any]
_SETTINGS = ("scaling", "schedule", "placement", "partitioner")


def scaling(rows: Sequence[Row]) -> "Figure":
    """From the rows that `beliefmesh scale` writes: time against workers, its parts, and any projections."""
    measured = [row for row in rows if row["source"] == "measured"]
    projected = [row for row in rows if row["source"] == "projected"]
    figure = new_figure(15 if projected else 10, max(4.0, 1.2 + 0.22 * len(measured)))
    times, parts, *rest = figure.subplots(1, 3 if projected else 2)
    varied = [name for name in _SETTINGS if len({row[name] for row in measured}) > 1] or ["schedule"]
    names = [", ".join(row[name] for name in varied) for row in measured]
    _draw_lines(times, measured, names, "o-")
    times.set(title="Measured", xticks=sorted({row["workers"] for row in measured}), ylim=(0, None))

    left = np.zeros(len(measured))
    labels = [f"{name} × {row['workers']}" for name, row in zip(names, measured, strict=True)]
    for part, colour in (("compute", "tab:blue"), ("packing", "tab:orange"), ("waiting", "lightgrey")):
        seconds = [row[f"{part}_seconds"] for row in measured]
        parts.barh(labels, seconds, left=left, label=part, color=colour)
        left += seconds
    parts.invert_yaxis()
    parts.set(title="Where a shard's time goes", xlabel="seconds")
    parts.legend()
    for axes in rest:
        _draw_lines(axes, projected, [f"{row['edges']:,} edges" for row in projected], "o--")
        axes.set(title="Projected by the cost model, not measured", xscale="log", yscale="log")
    return figure


def _draw_lines(axes: Any, rows: Sequence[Row], names: Sequence[str], style: str) -> None:
    for name in dict.fromkeys(names):
        points = [
            (row["workers"], row["seconds"]) for row, own in zip(rows, names, strict=True) if own == name
        ]
        axes.plot(*zip(*sorted(points), strict=True), style, label=name)
    axes.set(xlabel="workers", ylabel="seconds to convergence")
    axes.legend()
