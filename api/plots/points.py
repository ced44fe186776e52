"""A data set made ready to draw: a sample of its rows, the names of its features, and marks by class."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError, suggest
from beliefmesh.plots.figures import MOST_IN_LEGEND, colour, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 3000
_MOST_FEATURES_TO_SLICE = 100
_MOST_CLASS_TICKS = 40


class Sample(NamedTuple):
    """Some `rows` out of `total`. `model` is a copy. `names` is empty unless the items can be sliced."""

    model: Any
    items: Any
    targets: NDArray[Any]
    rows: NDArray[np.integer]
    total: int
    names: list[str]

    @property
    def note(self) -> str:
        return sample_note(len(self.rows), self.total)

    def feature(self, feature: int | str) -> int:
        """The index of a feature that is given by name or by index."""
        if not self.names:
            raise InputError(
                f"Only vectors of up to {_MOST_FEATURES_TO_SLICE} features can be drawn by feature."
            )
        if isinstance(feature, str):
            if feature not in self.names:
                raise InputError(f"There is no feature {feature!r}. {suggest(feature, self.names)}")
            return self.names.index(feature)
        if feature not in range(len(self.names)):
            raise InputError(f"There is no feature {feature}: there are {len(self.names)}, numbered from 0.")
        return int(feature)


def sample_rows(count: int) -> NDArray[np.integer]:
    if count <= MOST_POINTS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))


def sample_note(shown: int, total: int) -> str:
    return f"A random {shown:,} of {total:,} rows. " if shown < total else ""


def check_fitted(model: Any, attribute: str, kinds: str) -> None:
    if not hasattr(model, attribute) or not hasattr(model, "_new_items"):
        raise InputError(
            f"This picture needs a fitted {kinds} of beliefmesh, not this {type(model).__name__}."
        )


def feature_names(model: Any, names: Sequence[str] | None) -> list[str]:
    width = model.n_features_in_
    given = getattr(model, "feature_names_in_", None) if names is None else names
    if given is not None and len(given) != width:
        raise InputError(f"There are {len(given)} names for {width} features.")
    return [f"feature {index}" for index in range(width)] if given is None else list(map(str, given))


def one_for_each(y: Any, count: int) -> NDArray[Any]:
    targets = np.asarray(y)
    if targets.shape not in ((count,), (count, 1)):
        raise InputError(
            f"A picture needs one target for each of {count:,} rows, not the shape {targets.shape}."
        )
    return targets.ravel()


def sample_of(model: Any, X: Any, y: Any, names: Sequence[str] | None) -> Sample:
    from beliefmesh.kernels.vectors import dense
    from beliefmesh.learners.base import KernelEstimator

    items = KernelEstimator._check_items(model, X, model.kernel_.kind, reset=False)  # checked, and not scaled
    model = copy.copy(model)
    labels = feature_names(model, names) if items.ndim == 2 and model.kernel_.kind != "precomputed" else []
    vars(model).pop("feature_names_in_", None)
    count = items.shape[0]
    targets = one_for_each(y, count)
    known = np.flatnonzero(targets == targets)  # a regression may skip rows
    rows = known[sample_rows(len(known))]
    if not 0 < len(labels) <= _MOST_FEATURES_TO_SLICE:
        return Sample(model, items[rows], targets[rows], rows, len(known), [])
    return Sample(model, dense(items[rows]).astype(np.float64), targets[rows], rows, len(known), labels)


def class_numbers(sample: Sample) -> NDArray[np.integer]:
    number_for_class = {label: number for number, label in enumerate(sample.model.classes_.tolist())}
    try:
        return np.array([number_for_class[label] for label in sample.targets.tolist()])
    except KeyError as error:
        raise InputError(f"The model has no class {error}.") from None


def span_of(values: NDArray[np.float64], steps: int, margin: float = 0.06) -> NDArray[np.float64]:
    """Even steps over these values and a little beyond."""
    room = margin * np.ptp(values) or 1.0
    return np.linspace(values.min() - room, values.max() + room, steps)


def with_target_name(figure: "Figure", name: str | None) -> "Figure":
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        if name and axis.label.get_text() == "target":
            axis.set_label_text(literal(name, 40))
    return figure


def point_size(count: int) -> float:
    return float(np.clip(5000 / count, 4, 20))


def draw_classes(ax: "Axes", x: Any, y: Any, numbers: NDArray[np.integer], classes: Sequence[Any]) -> None:
    """Points coloured by class, in a mixed order so that none hides another. `classes` make the legend."""
    order = np.random.default_rng(0).permutation(len(numbers))
    ax.scatter(x[order], y[order], point_size(len(order)), list(map(colour, numbers[order])), linewidths=0)
    for number, name in enumerate(classes if len(classes) <= MOST_IN_LEGEND else ()):
        ax.plot([], [], "o", ms=5, color=colour(number), label=literal(name))


def draw_strips(ax: "Axes", values: Any, sample: Sample) -> NDArray[np.float64]:
    """A strip of points for each class, with these values along it. Returns the points' heights."""
    numbers, classes = class_numbers(sample), sample.model.classes_
    heights = numbers + np.random.default_rng(1).uniform(-0.35, 0.35, len(numbers))
    draw_classes(ax, values, heights, numbers, ())
    named = range(0, len(classes), -(-len(classes) // _MOST_CLASS_TICKS))
    ax.set_yticks(named, [literal(classes[number], 20) for number in named], fontsize=9)
    ax.set_ylim(len(classes) - 0.5, -0.5)
    return heights
