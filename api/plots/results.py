"""Pictures of what inference found: marginals, beliefs on a grid, and convergence."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.plots.figures import PANEL, add_legend, axes_for, colour, literal, side_by_side, titled
from beliefmesh.plots.layout import grid_shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from beliefmesh.nodes.variables import VariableKey

_MOST_BARS, _MOST_ASKED_FOR = 40, 200
_THINNEST = 1e-3  # less than a pixel
_LETTERS_PER_INCH = 12
_MOST_MARKED = 40


def marginals(
    result: Any, variables: "Iterable[VariableKey] | None" = None, *, ax: "Axes | None" = None
) -> "Figure":
    """A bar for each variable, divided among its states, or for a Gaussian graph the mean and 95% interval.

    By default it shows the query, or all variables, or 40 that run from the least to the most certain.
    """
    _check(result)
    ids, note = _chosen(result, variables)
    ax = axes_for(ax, (PANEL[0] + 1, _height_of(len(ids))))
    if _is_gaussian(result):
        means, deviations = _scalars(result.mean)[ids], np.sqrt(result.variance[ids])
        ax.errorbar(means, range(len(ids)), xerr=1.96 * deviations, fmt="o", ms=4, color=colour(0))
        ax.set_xlabel("mean and 95% interval")
    else:
        ax.barh(
            range(len(ids)), 1, 0.76, color="#dddddd", zorder=0
        )  # shows where states are too thin to draw
        for row, variable in enumerate(ids):
            _draw_bar(ax, row, result, variable)
        ax.set(xlim=(0, 1), xlabel="probability")
        ax.xaxis.set_visible(result.task != "map")
        ax.spines[["left", "bottom"]].set_visible(False)
    ax.set_yticks(range(len(ids)), [literal(result.variables.label(v)) for v in ids], fontsize=9)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(ids) - 0.4, -0.6)
    return titled(
        ax, "Most probable assignment" if _is_map(result) else "Marginals", f"{note}{result.status()}"
    )


def _check(result: Any) -> None:
    if not hasattr(result, "status") or not hasattr(result, "variables"):
        raise InputError(f"This picture needs a result of infer, not a {type(result).__name__}.")


def _is_gaussian(result: Any) -> bool:
    return hasattr(result, "variance")


def _is_map(result: Any) -> bool:
    return getattr(result, "task", None) == "map"


def _scalars(means: NDArray[np.float64]) -> NDArray[np.float64]:
    if means.ndim > 1:
        raise InputError("Only a Gaussian graph whose variables are scalars can be drawn.")
    return means


def _height_of(bars: int) -> float:
    return 1.4 + 0.24 * max(bars, 4)


def _chosen(result: Any, variables: "Iterable[VariableKey] | None") -> tuple[list[int], str]:
    """The ids to draw, and a note if they are a selection."""
    count = len(result.variables)
    variables = getattr(result, "query", None) if variables is None else variables
    if variables is not None:
        keys = (
            list(variables)
            if isinstance(variables, Iterable) and not isinstance(variables, str)
            else [variables]
        )
        if len(keys) > _MOST_ASKED_FOR:
            raise InputError(f"A picture has room for {_MOST_ASKED_FOR} marginals, not {len(keys):,}.")
        return [result.variables.id_of(key) for key in keys], ""
    if count <= _MOST_BARS:
        return list(range(count)), ""
    if _is_map(result):
        return list(range(_MOST_BARS)), f"The first {_MOST_BARS} of {count:,} variables. "
    if _is_gaussian(result):
        certainty = -_scalars(result.variance)
    else:
        result.marginal(0)  # raises if there are none
        certainty = np.maximum.reduceat(result.probabilities, result.variables.offsets[:-1])
    ids = np.argsort(certainty, kind="stable")[np.linspace(0, count - 1, _MOST_BARS, dtype=int)]
    return (
        ids.tolist(),
        f"{_MOST_BARS} of {count:,} variables, evenly spaced from the least to the most certain. ",
    )


def _draw_bar(ax: "Axes", row: int, result: Any, variable: int) -> None:
    """States go by colour, and are named where there is room. What was observed is grey."""
    names, observed = result.variables.states_for_id.get(variable), variable in result.evidence.hard
    if result.task == "map":
        states, widths, lefts = [int(result.assignment[variable])], np.ones(1), np.zeros(1)
    else:
        shares = result.marginal(variable)
        states = np.flatnonzero(shares >= _THINNEST).tolist()
        widths, lefts = shares[states], (shares.cumsum() - shares)[states]
    colours = "#666666" if observed else [colour(state % 10) for state in states]
    spans = list(zip(lefts, widths, strict=True))
    ax.broken_barh(spans, (row - 0.4, 0.8), facecolors=colours, edgecolor="white", linewidth=0.5)
    letters = _LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi
    for state, (left, width) in zip(states, spans, strict=True):
        name, room = names[state] if names else str(state), int(width * letters)
        share = " (observed)" if observed else "" if result.task == "map" else f": {_percentage(width)}"
        share = share if room >= len(share) + min(len(name), 8) else ""
        if room >= min(len(name), 5):
            text = literal(name, room - len(share)) + share
            ax.text(left + width / 2, row, text, color="white", fontsize=8, ha="center", va="center_baseline")


def _percentage(share: float) -> str:
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _shape_of(result: Any) -> tuple[int, int] | None:
    groups = result.part.groups.values() if _is_gaussian(result) else result.graph.groups
    return grid_shape(groups, len(result.variables))


def grid(result: Any, shape: tuple[int, int] | None = None, *, ax: "Axes | None" = None) -> "Figure":
    """Beliefs as an image, with the first variables laid row by row in `shape`: by default, the graph's own.

    Binary variables show the probability of their second state, others their likeliest state, and Gaussian
    ones their mean. The task "map" shows the assignment.
    """
    _check(result)
    shape, count = shape or _shape_of(result), len(result.variables)
    if shape is None:
        raise InputError("The model is not a grid that is numbered row by row. Give shape=(rows, columns).")
    if np.shape(shape) != (2,) or min(shape) < 1 or (size := shape[0] * shape[1]) > count:
        raise InputError(f"{count:,} variables do not fill a grid of shape {shape}.")
    ax = axes_for(ax)
    from matplotlib.ticker import MaxNLocator

    values, label, style = _image_of(result, size)
    aspect: Any = "equal" if max(shape) <= 4 * min(shape) else "auto"
    image = ax.imshow(values.reshape(shape), aspect=aspect, **style)
    ticks = MaxNLocator(5, integer=values.dtype.kind == "i", steps=[1, 2, 5, 10])
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label, ticks=ticks)
    ax.locator_params(integer=True)
    return titled(ax, f"Beliefs on a {shape[0]:,} × {shape[1]:,} grid", result.status())


def _image_of(result: Any, size: int) -> tuple[NDArray[Any], str, dict[str, Any]]:
    """The first variables' values, what they are, and how to colour them."""
    from matplotlib import colormaps

    if _is_gaussian(result):
        return _scalars(result.mean)[:size], "mean", {}
    states = int(result.variables.cardinalities[:size].max())
    if states == 2 and result.task != "map":
        name = result.variables.states_for_id.get(0, ("", "state 1"))[-1]
        style = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
        return result.marginals(np.arange(size))[:, 1], f"probability of {literal(name)}", style
    values = result.assignment if result.task == "map" else result.likeliest_states()
    shades = colormaps["viridis"].resampled(min(states, 256))
    style = {"cmap": shades, "vmin": -0.5, "vmax": states - 0.5, "interpolation": "nearest"}
    return np.ma.masked_less(values[:size], 0), "state" if result.task == "map" else "likeliest state", style


def _residuals_of(result: Any) -> NDArray[np.float64]:
    """Empty for a method that keeps none."""
    trace = getattr(getattr(result, "solution", result), "trace", None)
    return np.asarray(getattr(result, "residuals", getattr(trace, "history", ())), np.float64)


def convergence(results: Any, *, ax: "Axes | None" = None) -> "Figure":
    """The residual after each iteration, for one result or for a mapping from names to results."""
    several = isinstance(results, Mapping)
    ax = axes_for(ax)
    for index, (name, result) in enumerate(results.items() if several else [("", results)]):
        if not len(residuals := _residuals_of(result)):
            what = getattr(result, "method", type(result).__name__)
            raise InputError(f"This result ({what}) has no residuals to draw. Those of LoopyBP do.")
        label = literal(name) + ("" if result.converged else " (not converged)") if several else None
        marker = "o" if len(residuals) <= _MOST_MARKED else ""
        ax.plot(
            np.arange(1, len(residuals) + 1), residuals, marker=marker, ms=3, color=colour(index), label=label
        )
    if 0 < ax.dataLim.ymax < np.inf:
        ax.set_yscale("log")
    ax.set(xlabel="iteration", ylabel="residual")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.3)
    add_legend(ax)
    return titled(ax, "Convergence", "" if several else results.status())


def overview(result: Any) -> "Figure":
    """Beliefs, on a grid if the model is one, beside the convergence of a method that iterates."""
    on_grid = not getattr(result, "query", None) and _shape_of(result)
    beliefs: Callable[..., Figure] = partial(grid if on_grid else marginals, result)
    if len(_residuals_of(result)) < 2:
        return beliefs()
    bars = 0 if on_grid else len(_chosen(result, None)[0])
    figure = side_by_side([beliefs, partial(convergence, result)], max(PANEL[1], _height_of(bars)))
    if _height_of(bars) > PANEL[0]:
        figure.axes[-1].set(box_aspect=0.8, anchor="N")
    return figure
