"""Pictures of Gaussian processes."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.plots import points
from beliefmesh.plots.figures import (
    FAINT,
    INK,
    PANEL,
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

_STEPS, _MOST_BARS = 600, 25
_Z95 = 1.96
_KINDS = "GPRegressor or GPClassifier"


def gp(
    model: Any,
    X: Any,
    y: Any,
    *,
    feature: int | str | None = None,
    limits: tuple[float, float] | None = None,
    samples: int = 3,
    names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The posterior mean, its 95% band and `samples` draws along one feature, with the rows X and y.

    By default that is the most relevant `feature`, within `limits` a little wider than the data. Others
    stay at their medians. A classifier shows its probabilities. Strings, graphs and wide vectors show the
    predictions against the targets.
    """
    points.check_fitted(model, "log_marginal_likelihood_", _KINDS)
    if np.ndim(model.y_train_) > 1 and not hasattr(model, "classes_"):
        raise InputError("A model of several targets cannot be drawn.")
    sample, ax = points.sample_of(model, X, y, names), axes_for(ax, (7.4, 5))
    note = ("" if model.converged_ else "NOT converged. ") + sample.note
    if feature is None and not sample.names:
        _draw_predictions(ax, sample)
    else:
        shown = _most_relevant(sample) if feature is None else sample.feature(feature)
        along = (
            points.span_of(sample.items[:, shown], _STEPS) if limits is None else np.linspace(*limits, _STEPS)
        )
        if hasattr(model, "classes_"):
            _draw_probabilities(ax, sample, shown, along)
        else:
            _draw_band(ax, sample, shown, along, samples)
        ax.set(xlabel=literal(sample.names[shown], 50), xlim=(along[0], along[-1]))
        note += "The other features are held at their medians." if len(sample.names) > 1 else ""
    add_legend(ax)
    return titled(ax, "Gaussian process", note)


def _ranking(model: Any) -> list[tuple[int, float, float]]:
    """(index, lengthscale, relevance), most relevant first. Empty if the kernel has no length scales."""
    index_for_name = {str(name): index for index, name in enumerate(getattr(model, "feature_names_in_", ()))}
    try:
        return [
            (index_for_name.get(key, key), scale, weight) for key, scale, weight in model.feature_relevance()
        ]
    except InputError:
        return []


def _most_relevant(sample: Sample) -> int:
    ranking = _ranking(sample.model)
    return ranking[0][0] if ranking else 0


def _at_medians(sample: Sample, shown: int, values: Any) -> Any:
    items = np.tile(np.median(sample.items, axis=0), (len(values), 1))
    items[:, shown] = values
    return items


def _draw_band(ax: "Axes", sample: Sample, shown: int, along: Any, draws: int) -> None:
    model, line, x = sample.model, _at_medians(sample, shown, along), sample.items[:, shown]
    mean, deviation = model.predict(line, return_std=True, include_noise=False)
    noisy = np.sqrt(deviation**2 + model.noise_)
    for spread, alpha, label in ((noisy, 0.13, "95% with noise"), (deviation, 0.3, "95% band")):
        ends = mean - _Z95 * spread, mean + _Z95 * spread
        ax.fill_between(along, *ends, color=colour(0), alpha=alpha, linewidth=0, label=label)
    if draws:
        curves = ax.plot(along, model.sample_y(line, draws, include_noise=False), color=colour(1), lw=0.7)
        curves[0].set_label("samples")
    ax.plot(along, mean, color=colour(0), linewidth=1.6, label="mean")
    targets, label = sample.targets.astype(np.float64), "data"
    if len(sample.names) > 1:  # each row keeps its error, so that it can be compared with the band
        targets += model.predict(_at_medians(sample, shown, x)) - model.predict(sample.items)
        label = "data, moved to the medians"
    ax.scatter(
        x, targets, 0.6 * points.point_size(len(x)), INK, linewidths=0, alpha=0.7, zorder=3, label=label
    )
    ax.set_ylabel("target")


def _draw_probabilities(ax: "Axes", sample: Sample, shown: int, along: Any) -> None:
    """The rows stand above the curves, in a lane for each class."""
    classes, numbers = sample.model.classes_, points.class_numbers(sample)
    for number, curve in enumerate(sample.model.predict_proba(_at_medians(sample, shown, along)).T):
        ax.plot(along, curve, color=colour(number))
    points.draw_classes(ax, sample.items[:, shown], 1.04 + 0.12 * numbers / len(classes), numbers, classes)
    ax.set(ylabel="probability", yticks=np.linspace(0, 1, 5))


def _draw_predictions(ax: "Axes", sample: Sample) -> None:
    model = sample.model
    if hasattr(model, "classes_"):
        chances = model.predict_proba(sample.items)
        points.draw_strips(ax, chances[np.arange(len(chances)), points.class_numbers(sample)], sample)
        ax.set(xlabel="probability of the item's own class", xlim=(0, 1))
        return
    if model.kernel_.kind == "precomputed":  # which gives no variances
        mean = model.predict(sample.items)
    else:
        mean, deviation = model.predict(sample.items, return_std=True)
        ends = mean - _Z95 * deviation, mean + _Z95 * deviation
        ax.vlines(sample.targets, *ends, color=colour(0), alpha=0.2, linewidth=0.8, label="95% interval")
    ax.scatter(sample.targets, mean, points.point_size(len(mean)), colour(0), linewidths=0, label="mean")
    ax.axline((mean[0], mean[0]), slope=1, color=FAINT, linewidth=1)
    ax.set(xlabel="target", ylabel="prediction")


def relevance(model: Any, *, names: Sequence[str] | None = None, ax: "Axes | None" = None) -> "Figure":
    """The 25 most relevant features: each one's standard deviation in units of its length scale."""
    points.check_fitted(model, "log_marginal_likelihood_", _KINDS)
    if not (ranking := _ranking(model)):
        raise InputError(f"{model.kernel_} has no length scales to rank the features by.")
    labels = points.feature_names(model, names)
    features, scales, weights = zip(*ranking[:_MOST_BARS], strict=True)
    ax = axes_for(ax, (PANEL[0], 1.5 + 0.25 * max(len(features), 4)))
    bars = ax.barh(range(len(features)), weights, 0.7, color=colour(0))
    ax.bar_label(bars, [f"{scale:.3g}" for scale in scales], padding=3, fontsize=8)
    ax.set_yticks(range(len(features)), [literal(labels[feature]) for feature in features], fontsize=9)
    ax.set(xlabel="standard deviation / length scale", ylim=(max(len(features), 4) - 0.4, -0.6), xmargin=0.12)
    note = f"The first {_MOST_BARS} of {len(ranking):,} features. " if len(ranking) > _MOST_BARS else ""
    return titled(ax, "Relevance of features", f"{note}Beside each bar is its length scale.")


def overview(model: Any, X: Any, y: Any, layout: "DataLayout") -> "Figure":
    """The picture of `gp`, and beside it the relevance of features if there are several to rank."""
    names = layout.feature_names
    main = partial(gp, model, X, y, names=names)
    ranked = len(_ranking(model)) > 1
    figure = side_by_side([main, partial(relevance, model, names=names)]) if ranked else main()
    return points.with_target_name(figure, layout.target_name)
