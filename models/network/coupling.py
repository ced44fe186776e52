"""How strongly neighbours' classes go together: given by the user, or estimated from the known nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.errors import InputError

Matrix = NDArray[np.float64]
Integers = NDArray[np.integer]

_LEAST_ENTRY = 1e-6  # of the largest, so that no set of labels is impossible
_MOST_GAIN = 0.98  # below 1, BP on two classes is a contraction when strengths are scaled by degree
_MOST_FEEDBACK = 0.92  # the gain times the share of nodes that are free to echo it
_MARGIN = 0.95
_ASSUMED_WITHIN, _ASSUMED_BETWEEN = 6.0, 0.5  # edge ends added to the counts, in favour of homophily
_BALANCING_ROUNDS = 200


@dataclass
class EdgeTally:
    """`strength` is summed over all `edges`. The rest is about those whose two ends are known.

    `pairs` sums their strengths by the classes of their first and second ends, and `squares` the squares.
    """

    pairs: Matrix
    squares: float = 0.0
    edges: int = 0
    strength: float = 0.0

    @classmethod
    def empty(cls, classes: int) -> Self:
        return cls(np.zeros((classes, classes)))

    def count(self, classes: Integers, first: Integers, second: Integers, strengths: Matrix) -> None:
        """Add some edges. `classes` has each node's, or -1."""
        rows = np.flatnonzero(classes.take(first) >= 0)
        rows = rows[classes.take(second[rows]) >= 0]
        np.add.at(self.pairs, (classes[first[rows]], classes[second[rows]]), strengths[rows])
        self.squares += float(np.square(strengths[rows]).sum())
        self.edges += len(strengths)
        self.strength += float(strengths.sum())


def from_homophily(homophily: float, classes: int) -> Matrix:
    return np.where(np.eye(classes), float(homophily), (1 - homophily) / (classes - 1))


def check_homophily(homophily: float) -> None:
    if not (isinstance(homophily, Real) and 0 <= homophily <= 1):
        raise InputError(f"homophily is the chance that neighbours agree, from 0 to 1, not {homophily!r}.")


def checked_matrix(values: ArrayLike) -> Matrix:
    try:
        matrix = np.array(values, np.float64)
    except TypeError, ValueError:
        raise InputError("The compatibility matrix must be a square array of numbers.") from None
    if matrix.ndim != 2 or not 2 <= len(matrix) == matrix.shape[1]:
        raise InputError(f"The compatibility matrix must be square and at least 2 by 2, not {matrix.shape}.")
    if not (np.isfinite(matrix).all() and matrix.min() >= 0 and matrix.max() > 0):
        raise InputError("The compatibility matrix must hold finite numbers from 0, and not only zeros.")
    if (gaps := np.abs(matrix - matrix.T)).max() > 1e-9 * matrix.max():
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        raise InputError(
            f"Edges have no direction, so the compatibility matrix must be symmetric. Row {row + 1}, column "
            f"{column + 1} is {matrix[row, column]:g}, and its mirror image is {matrix[column, row]:g}."
        )
    return matrix / 2 + matrix.T / 2


def normalised(matrix: Matrix) -> Matrix:
    """The form that `Links` takes."""
    floored = np.maximum(matrix / matrix.max(), _LEAST_ENTRY)
    return floored / floored.mean()


def estimate(tallies: Sequence[EdgeTally], known_share: float) -> Matrix:
    """The pattern of the counts, as strong as it can safely be. Rows sum to 1.

    Where every class favours its own, the rest is mostly noise, and plain homophily does better.
    """
    pairs, squares = np.sum([own.pairs for own in tallies], axis=0), sum(own.squares for own in tallies)
    mean_strength = sum(own.strength for own in tallies) / max(sum(own.edges for own in tallies), 1)
    classes = len(pairs)
    if classes == 2:
        gain = _MOST_FEEDBACK / max(1 - known_share, _MOST_FEEDBACK / _MOST_GAIN)
    else:
        gain = _MARGIN * _flooding_gain(classes, mean_strength, 1 - known_share)
    # Weighing by strength keeps one known hub from deciding. This gives an effective number of edges.
    counts = (pairs + pairs.T) * (pairs.sum() / squares if squares else 0.0)
    counts = counts.round(3)  # sums differ in their last bits from one number of shards to another
    pattern = _balanced(counts + np.where(np.eye(classes), _ASSUMED_WITHIN, _ASSUMED_BETWEEN))
    if (pattern.diagonal() >= pattern.max(axis=1)).all():
        return from_homophily(gain + (1 - gain) / classes, classes)
    if classes == 2:
        return from_homophily((1 - gain) / 2, classes)
    contrast = pattern - 1 / classes
    sharpened = np.maximum(1 / classes + contrast / np.abs(np.linalg.eigvalsh(contrast)).max(), _LEAST_ENTRY)
    return gain * _balanced(sharpened) + (1 - gain) / classes


def _flooding_gain(classes: int, strength: float, free_share: float) -> float:
    """The largest gain, up to 1, at which no class can hold a network by itself, whatever the labels say.

    It is worked out for a tree of degree 1 / strength, in which only a share of the nodes are free to change
    their class. With many classes it is far below 1.
    """
    strength = min(max(strength, 1e-6), 0.5)
    gains, leads = np.linspace(0.001, 1, 1000)[:, None], np.linspace(0.05, 25, 500)
    leader = classes / (1 + (classes - 1) * np.exp(-leads))  # belief, relative to uniform
    others = (classes - leader) / (classes - 1)
    passed_on = np.log1p(strength * gains * (leader - 1)) - np.log1p(strength * gains * (others - 1))
    fades = (free_share * (1 / strength - 1) * passed_on < leads).all(axis=1)
    return float(gains[fades].max())


def _balanced(matrix: Matrix) -> Matrix:
    """Scaled symmetrically until rows sum to 1, so that no class gains from being common."""
    for _ in range(_BALANCING_ROUNDS):
        roots = np.sqrt(matrix.sum(axis=1))
        matrix = matrix / np.outer(roots, roots)
    return matrix
