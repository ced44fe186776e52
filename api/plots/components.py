"""The picture of kernel PCA."""

from typing import TYPE_CHECKING, Any

import numpy as np

from beliefmesh.plots import points
from beliefmesh.plots.figures import MOST_IN_LEGEND, add_legend, axes_for, colour, literal, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_VECTOR_POINTS = 10_000  # more would make an SVG or PDF file slow to open


def kernel_pca(model: Any, X: Any = None, y: Any = None, *, ax: "Axes | None" = None) -> "Figure":
    """Items on the first two components of a fitted `KernelPCA`: those of X, or else the training set.

    `y` colours them, by class or, if it holds many different numbers, on a scale.
    """
    points.check_fitted(model, "eigenvalues_", "KernelPCA")
    return _draw(model, X, y, ax, "")


def _draw(model: Any, X: Any, y: Any, ax: "Axes | None", note: str) -> "Figure":
    found = model.eigenvectors_ * np.sqrt(model.eigenvalues_) if X is None else np.asarray(model.transform(X))
    first, second = np.pad(found[:, :2], [(0, 0), (0, max(2 - found.shape[1], 0))]).T
    ax, size = axes_for(ax, (6.4, 5.4)), points.point_size(len(first))
    targets = None if y is None else points.one_for_each(y, len(first))
    if targets is None:
        ax.scatter(first, second, size, colour(0), linewidths=0)
    elif targets.dtype.kind in "iuf" and len(np.unique(targets)) > MOST_IN_LEGEND:
        ax.figure.colorbar(ax.scatter(first, second, size, targets, linewidths=0), ax=ax, label="target")
    else:
        labels = targets.astype(str) if targets.dtype == object else targets
        classes, numbers = np.unique(labels, return_inverse=True)
        points.draw_classes(ax, first, second, numbers, classes.tolist())
        add_legend(ax)
    ax.collections[-1].set_rasterized(len(first) > _MOST_VECTOR_POINTS)
    ax.set(xlabel="first component", ylabel="second component")
    return titled(ax, "Kernel PCA", note + literal(model.kernel_, 120))


def overview(kernel: Any, items: Any, targets: Any, training: Any, target_name: str | None) -> "Figure":
    """A sample of the items, on the components of a sample of `training`, or else on their own."""
    from beliefmesh.learners.pca import KernelPCA

    basis = items if training is None else training
    if kernel.kind != "precomputed":  # whose columns must all stay
        basis = basis[points.sample_rows(basis.shape[0])]
    model, rows = KernelPCA(2, kernel=kernel).fit(basis), points.sample_rows(items.shape[0])
    note = points.sample_note(len(rows), items.shape[0])
    figure = _draw(model, items[rows], None if targets is None else targets[rows], None, note)
    return points.with_target_name(figure, target_name)
