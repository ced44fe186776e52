"""The option `--plot`. Nothing heavy is imported unless it is given."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beliefmesh.base.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PlotFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")]


def check_plot(plot: Path | None, output: Path | None = None) -> None:
    """Refuse, before any long work, a picture that could not be written or would replace the output."""
    if plot is not None:
        from beliefmesh.plots.figures import check_picture_path

        check_picture_path(plot)
        if output is not None and output.resolve() == plot.resolve():
            raise InputError(f"--plot and --output both name {plot}.")


def save_plot(figure: "Figure", plot: Path) -> None:
    from beliefmesh.plots.figures import save

    save(figure, plot)
    print(f"Drew {plot}.", file=sys.stderr)
