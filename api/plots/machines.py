"""Pictures of support vector machines."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.plots import points
from beliefmesh.plots.figures import (
    INK,
    MOST_IN_LEGEND,
    add_legend,
    axes_for,
    colour,
    literal,
    side_by_side,
    titled,
)
from beliefmesh.plots.points import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from beliefmesh.formats.data_record import DataLayout

_STEPS = 140
_MOST_VALUES = 1 << 22  # of decision functions, at once
_BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.3}
_MARGIN: dict[str, Any] = {"color": INK, "linewidth": 0.7, "linestyle": "--"}
_NAME: dict[str, Any] = {"ha": "center", "va": "center", "fontweight": "bold"}


def svm(
    model: Any,
    X: Any,
    y: Any,
    *,
    features: Sequence[int | str] | None = None,
    names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """A classifier's boundary, margins and support vectors, or a regression's tube, on its training set.

    With more than two features it draws the plane of two `features`: by default, those that best part the
    classes. Data that has no such plane gets the picture of `svm_margins`.
    """
    sample = _training_sample(model, X, y, names)
    if features is not None and (_is_regression(model) or len(features) != 2):
        raise InputError("features must be two features of a classifier.")
    if _is_regression(model) and len(sample.names) == 1:
        return _draw_tube(axes_for(ax), sample)
    if features is None and not _has_plane(sample):
        return _draw_margins(axes_for(ax), sample)
    shown = _telling_features(sample) if features is None else list(map(sample.feature, features))
    return _draw_plane(axes_for(ax, (6.4, 5.4)), sample, shown)


def svm_margins(model: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Figure":
    """Each training item's place against the boundary and the margin. It is exact for any kind of data."""
    return _draw_margins(axes_for(ax), _training_sample(model, X, y, None))


def overview(model: Any, X: Any, y: Any, layout: "DataLayout") -> "Figure":
    """The picture of `svm`, with the margins beside it if it is only a slice."""
    names = layout.feature_names
    sample = _training_sample(model, X, y, names)
    main = partial(svm, model, X, y, names=names)
    is_slice = _has_plane(sample) and len(sample.names) > 2
    figure = side_by_side([main, partial(svm_margins, model, X, y)]) if is_slice else main()
    return points.with_target_name(figure, layout.target_name)


def _is_regression(model: Any) -> bool:
    return not hasattr(model, "classes_")


def _has_plane(sample: Sample) -> bool:
    return len(sample.names) > 1 and not _is_regression(sample.model)


def _training_sample(model: Any, X: Any, y: Any, names: Sequence[str] | None) -> Sample:
    points.check_fitted(model, "support_", "SVC or SVR")
    sample = points.sample_of(model, X, y, names)
    if sample.total != model.shape_fit_[0]:
        raise InputError(
            f"Give the {model.shape_fit_[0]:,} rows that the model was fitted on, not {sample.total:,}."
        )
    sample.model.decision_function_shape = "ovo"  # on the sample's own copy
    return sample


def _leads(model: Any, items: Any) -> NDArray[np.float64]:
    """(items, classes): each class's decision value against its closest rival. Its margin lies at 1."""
    classes, count = len(model.classes_), items.shape[0]
    if classes == 2:
        return model.decision_function(items)[:, None] * [-1, 1]
    leads, step = np.full((classes, count), np.inf), max(1, _MOST_VALUES // len(model.intercept_))
    for start in range(0, count, step):
        decisions, part = (
            model.decision_function(items[start : start + step]).T,
            leads[:, start : start + step],
        )
        for (first, second), values in zip(combinations(range(classes), 2), decisions, strict=True):
            np.minimum(part[first], values, out=part[first])
            np.minimum(part[second], -values, out=part[second])
    return leads.T


def _telling_features(sample: Sample) -> list[int]:
    """The feature that the classes explain best, and then the best once that one is taken out of the rest."""
    if len(sample.names) == 2:
        return [0, 1]
    numbers, chosen = points.class_numbers(sample), list[int]()
    rest = sample.items - sample.items.mean(axis=0)
    rest /= np.where(np.ptp(rest, axis=0) > 0, rest.std(axis=0), np.inf)
    for _ in range(2):
        groups = (rest[numbers == number] for number in np.unique(numbers))
        between = sum(len(group) * group.mean(axis=0) ** 2 for group in groups)
        shares = between / ((rest**2).sum(axis=0) + 1e-6 * len(rest))
        shares[chosen] = -1
        chosen.append(int(shares.argmax()))
        column = rest[:, chosen[-1:]]
        rest = rest - column @ np.linalg.lstsq(column, rest)[0]
    return sorted(chosen)


def _plane_through(items: NDArray[np.float64], shown: list[int], places: NDArray[np.float64]) -> Any:
    """Whole items for places in the picture. Features that are not shown follow their linear trend."""
    centre = items.mean(axis=0)
    centred = items - centre
    plane = centre + (places - centre[shown]) @ np.linalg.lstsq(centred[:, shown], centred)[0]
    plane[:, shown] = places
    return plane


def _draw_plane(ax: "Axes", sample: Sample, shown: list[int]) -> "Figure":
    from matplotlib.colors import to_rgba

    x, y = sample.items[:, shown].T
    mesh = np.meshgrid(points.span_of(x, _STEPS), points.span_of(y, _STEPS))
    plane = _plane_through(sample.items, shown, np.column_stack([side.ravel() for side in mesh]))
    for number, lead in enumerate(_leads(sample.model, plane).T.reshape(-1, _STEPS, _STEPS)):
        if lead.max() > 0:
            shades = [to_rgba(colour(number), alpha) for alpha in (0.08, 0.22)]
            ax.contourf(*mesh, lead, [0, 1, lead.max() + 2], colors=shades)
            if len(sample.model.classes_) > MOST_IN_LEGEND:
                across, up = (np.median(side[lead > 0]) for side in mesh)
                ax.annotate(literal(sample.model.classes_[number], 12), (across, up), **_NAME)
        for level, style in ((0, _BOUNDARY), (1, _MARGIN)):
            if lead.min() < level < lead.max():
                ax.contour(*mesh, lead, [level], **{f"{name}s": value for name, value in style.items()})
    points.draw_classes(ax, x, y, points.class_numbers(sample), sample.model.classes_)
    ax.plot([], [], label="boundary", **_BOUNDARY)
    ax.plot([], [], label="margin", **_MARGIN)
    ax.set(xlabel=literal(sample.names[shown[0]], 50), ylabel=literal(sample.names[shown[1]], 40))
    note = (
        f"A slice through {len(sample.names)} features, in which the others follow their linear trend. "
        "Points lie off it, so some may seem to be on the wrong side."
    )
    return _finish(ax, sample, x, y, "Decision boundary", note if len(sample.names) > 2 else "")


def _draw_margins(ax: "Axes", sample: Sample) -> "Figure":
    model = sample.model
    if _is_regression(model):
        x = model.predict(sample.items)
        y = sample.targets - x
        ax.axhspan(-model.epsilon, model.epsilon, color=colour(0), alpha=0.2, linewidth=0, label="tube")
        ax.axhline(0, **_BOUNDARY)
        ax.scatter(x, y, points.point_size(len(x)), colour(0), linewidths=0)
        ax.set(xlabel="prediction", ylabel="target − prediction")
        return _finish(ax, sample, x, y, "Errors")
    leads, binary = _leads(model, sample.items), len(model.classes_) == 2
    x = leads[:, 1] if binary else leads[np.arange(len(leads)), points.class_numbers(sample)]
    y = points.draw_strips(ax, x, sample)
    ax.axvline(0, label="boundary", **_BOUNDARY)
    ax.axvline(1, label="margin", **_MARGIN)
    if binary:
        ax.axvline(-1, **_MARGIN)
    ax.set_xlabel("decision value" if binary else "decision value against the closest other class")
    return _finish(ax, sample, x, y, "Margins")


def _draw_tube(ax: "Axes", sample: Sample) -> "Figure":
    x, epsilon = sample.items[:, 0], sample.model.epsilon
    along = points.span_of(x, 600)
    curve = sample.model.predict(along[:, None])
    ax.fill_between(along, curve - epsilon, curve + epsilon, color=colour(0), alpha=0.2, lw=0, label="tube")
    ax.plot(along, curve, label="prediction", **_BOUNDARY)
    ax.scatter(x, sample.targets, points.point_size(len(x)), colour(0), linewidths=0)
    ax.set(xlabel=literal(sample.names[0], 50), ylabel="target")
    return _finish(ax, sample, x, sample.targets, "Support vector regression")


def _finish(ax: "Axes", sample: Sample, x: Any, y: Any, title: str, note: str = "") -> "Figure":
    """Ring the support vectors, and add the legend and the title."""
    model, size = sample.model, points.point_size(len(x))
    ringed = np.isin(sample.rows, model.support_)
    label = f"{len(model.support_):,} support vectors"
    ax.scatter(
        x[ringed], y[ringed], 2.6 * size, "none", edgecolors=INK, linewidths=size**0.5 / 7, label=label
    )
    add_legend(ax)
    return titled(ax, title, ("" if model.converged_ else "NOT converged. ") + sample.note + note)
