"""The picture of a factor graph, and of how it is shared among workers."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError, suggest
from beliefmesh.plots import layout
from beliefmesh.plots.figures import (
    FAINT,
    INK,
    MOST_IN_LEGEND,
    add_legend,
    axes_for,
    colour,
    literal,
    titled,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from beliefmesh.nodes.frozen import FrozenGraph
    from beliefmesh.nodes.graph import Model

_MOST_NODES, _MOST_NAMED = 2000, 80
_MOST_LETTERS = 18
_MOST_TO_PART = 250
_MOST_IN_CIRCLE, _MOST_DENSE_EDGES = 300, 20_000


class _Nodes(NamedTuple):
    """Variables, and then the factors that join several. Each row of `edges` is a factor and a variable.

    An edge `is_last` if its variable ends the scope, as a child does in a Bayesian network.
    """

    shards: NDArray[np.integer]
    edges: NDArray[np.integer]
    is_last: NDArray[np.bool_]

    @property
    def is_cut(self) -> NDArray[np.bool_]:
        return self.shards[self.edges[:, 0]] != self.shards[self.edges[:, 1]]


def factor_graph(
    model: "Model",
    evidence: Mapping[Any, Any] | None = None,
    *,
    shards: int = 1,
    partitioner: str = "auto",
    ax: "Axes | None" = None,
) -> "Figure":
    """Variables, and as squares the factors that join them, coloured by the shard that BP gives them.

    Observed variables have a heavy outline. A large grid is drawn as an image, and of any other graph with
    more than 2,000 nodes only a part.
    """
    if hasattr(model, "to_matrix") or not hasattr(model, "freeze"):
        raise InputError(
            f"factor_graph draws a FactorGraph or a BayesianNetwork, not a {type(model).__name__}."
        )
    graph = model.freeze()
    count, observed = graph.num_variables, [graph.variables.id_of(variable) for variable in evidence or ()]
    nodes, shape = _nodes_of(graph, shards, partitioner), layout.grid_shape(graph.groups, count)
    notes = [f"{count:,} variables and {graph.num_factors:,} factors."]
    ax = axes_for(ax, (6.4, 5.2) if count <= 12 else (8, 7) if shape else (11, 8.5))
    ax.set_axis_off()
    if shape and len(nodes.shards) > _MOST_NODES:
        from matplotlib.colors import to_rgba_array

        palette = (255 * to_rgba_array([colour(shard) for shard in range(shards)])).astype(np.uint8)
        ax.imshow(palette[nodes.shards[:count]].reshape(*shape, 4), interpolation="nearest")
        notes.append(f"They form a grid of {shape[0]:,} × {shape[1]:,}, with a pixel for each variable.")
    elif count:
        notes += _draw_nodes(ax, graph, nodes, shape, observed)
    if shards > 1:
        notes.append(
            f"{nodes.is_cut.sum():,} of {len(nodes.edges):,} edges run between the {shards:,} shards."
        )
    for shard, size in enumerate(np.bincount(nodes.shards[:count]) if 1 < shards <= MOST_IN_LEGEND else ()):
        ax.plot([], [], "o", color=colour(shard), label=f"shard {shard}: {size:,} variables")
    add_legend(ax)
    return titled(ax, "Factor graph", " ".join(notes))


def _nodes_of(graph: "FrozenGraph", shards: int, partitioner: str) -> _Nodes:
    from beliefmesh.nodes.rules.discrete import message_widths
    from beliefmesh.scheduler.bp.part import Part
    from beliefmesh.scheduler.bp.split import packed
    from beliefmesh.scheduler.partition import PARTITIONERS

    if not isinstance(shards, Integral) or not 1 <= shards <= max(graph.num_variables, 1):
        raise InputError(f"{graph.num_variables:,} variables cannot be put on {shards!r} shards.")
    if partitioner not in PARTITIONERS:
        raise InputError(f"There is no partitioner {partitioner!r}. {suggest(partitioner, PARTITIONERS)}")
    whole = Part(message_widths(graph.variables.cardinalities), dict(enumerate(graph.groups)))
    placement = packed(whole, shards, partitioner)
    homes, edges, is_last = [placement.owners], [np.empty((0, 2), int)], [np.empty(0, bool)]
    for key, group in whole.groups.items():
        if (arity := group.scopes.shape[1]) > 1:
            factors = sum(map(len, homes)) + np.arange(len(group))
            homes.append(placement.homes[key])
            edges.append(np.column_stack([factors.repeat(arity), group.scopes.ravel()]))
            is_last.append(np.tile(np.arange(arity) == arity - 1, len(group)))
    return _Nodes(np.concatenate(homes), np.concatenate(edges), np.concatenate(is_last))


def _placed(nodes: _Nodes, count: int, shape: tuple[int, int] | None) -> NDArray[np.float64]:
    """A point for each node, or NaN for one that is left out."""
    from scipy.sparse import csr_array

    total = len(nodes.shards)
    links = csr_array(
        (np.ones(len(nodes.edges)), tuple(nodes.edges.T.astype(np.int32))), shape=(total, total)
    )
    points = np.full((total, 2), np.nan)
    if shape:
        points[:count] = np.column_stack([np.arange(count) % shape[1], -(np.arange(count) // shape[1])])
    elif _is_dense(nodes, count):
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        points[:count] = np.column_stack([np.sin(angles), np.cos(angles)])
    else:
        shown = layout.nearest_nodes(links, _MOST_NODES)
        points[shown] = layout.positions(links[shown][:, shown])
        return points
    scopes = links[count:, :count]
    points[count:] = scopes @ points[:count] / scopes.sum(axis=1)[:, None]
    return points


def _is_dense(nodes: _Nodes, count: int) -> bool:
    """Whether factors are so many that a layout by distances would crowd the variables into its middle."""
    return (
        len(nodes.shards) > 6 * count and count <= _MOST_IN_CIRCLE and len(nodes.edges) <= _MOST_DENSE_EDGES
    )


def _draw_nodes(
    ax: "Axes", graph: "FrozenGraph", nodes: _Nodes, shape: tuple[int, int] | None, observed: list[int]
) -> list[str]:
    """Returns notes on what was left out."""
    from matplotlib.collections import LineCollection

    count = graph.num_variables
    points = _placed(nodes, count, shape)
    shown = np.flatnonzero(~np.isnan(points[:, 0]))
    variables, factors = shown[shown < count], shown[shown >= count]
    named, size = count <= _MOST_NAMED, float(np.clip(12_000 / len(shown), 8, 70))
    if named and not shape and not _is_dense(nodes, count) and len(points) <= _MOST_TO_PART:
        sizes = np.full((len(points), 2), 0.16)  # inches
        letters = [min(len(graph.variables.label(variable)), _MOST_LETTERS) for variable in range(count)]
        sizes[:count] = [(0.25 + 0.075 * length, 0.3) for length in letters]
        points = layout.parted(points, sizes, 1.08 * np.array(ax.bbox.size) / ax.figure.dpi)
    arrows = nodes.is_last & (named and graph.is_bayesian)
    drawn = ~np.isnan(points[:, 0])[nodes.edges].any(axis=1) & ~arrows
    width = float(np.clip(20 / np.sqrt(drawn.sum() + 1), 0.15, 1))
    for edges, shade, label in ((~nodes.is_cut, FAINT, None), (nodes.is_cut, INK, "edge between shards")):
        if len(ends := points[nodes.edges[edges & drawn]]):
            style: dict[str, Any] = {"color": shade, "linewidth": width, "label": label}
            ax.add_collection(LineCollection(list(ends), zorder=1, **style))
    for own, area, marker in ((factors, size / 2, "s"), (variables, size, "o")):
        colours = list(map(colour, nodes.shards[own]))
        ax.scatter(points[own, 0], points[own, 1], area, colours, marker=marker, linewidths=0)
    if named:
        table_of = dict(nodes.edges[arrows, ::-1].tolist())
        for variable in variables.tolist():
            ends = [variable, table_of.get(variable, variable)]
            name = graph.variables.label(variable)
            _draw_name(ax, name, points[ends], nodes.shards[ends], variable in observed)
    elif observed:
        ax.scatter(
            points[observed, 0], points[observed, 1], 2 * size, "none", edgecolors=INK, label="observed"
        )
    ax.margins(0.08 if named else 0.02)
    whole = len(shown) == len(points)
    return [] if whole else [f"Only {len(variables):,} variables and {len(factors):,} factors are drawn."]


def _draw_name(ax: "Axes", name: str, points: Any, shards: Any, observed: bool) -> None:
    """A box at the first point, with an arrow from the second if that is elsewhere."""
    from matplotlib.colors import to_rgb

    own = colour(shards[0])
    fill = tuple(0.75 + 0.25 * part for part in to_rgb(own))
    box = {
        "boxstyle": "round,pad=0.35",
        "fc": fill,
        "ec": INK if observed else own,
        "lw": 2.2 if observed else 1,
    }
    arrow = {
        "arrowstyle": "<|-",
        "color": FAINT if shards[0] == shards[1] else INK,
        "shrinkA": 0,
        "zorder": 1,
    }
    ax.annotate(
        literal(name, _MOST_LETTERS),
        tuple(points[1]),
        tuple(points[0]),
        bbox=box,
        arrowprops=arrow if (points[0] != points[1]).any() else None,
        fontsize=8,
        ha="center",
        va="center",
    )
