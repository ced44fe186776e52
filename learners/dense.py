"""Blocked Cholesky factors and inverses, in place in a lower triangle.

They run on threads of our own, over a serial BLAS. The library's threads wait by spinning, which slows a
small factorisation several hundred times as soon as anything else wants a core.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from beliefmesh.base.budget import available_threads
from beliefmesh.base.native import blas_threads
from beliefmesh.base.progress import Progress
from beliefmesh.base.team import Team
from beliefmesh.kernels.tiles import spans
from beliefmesh.learners import blas

_ROWS_PER_THREAD = 320
_SMALLEST_PIVOT = 1e-12  # as a share of its diagonal entry; below this, it is mostly rounding


@contextmanager
def _team(size: int) -> Iterator[Team]:
    most = size // _ROWS_PER_THREAD
    with blas_threads(1):
        yield Team(min(available_threads(), most) if most > 1 else 1)


def _blocks(size: int) -> list[slice]:
    return spans(slice(0, size), 128 if size < 3000 else 256 if size < 6000 else 384)


def _share(team: Team, size: int, task: Callable[[slice], None], power: float = 1) -> None:
    """Run `task` on parts of a range: equally long ones, or with power 1/2 equal areas of a triangle."""
    if size > 64 * team.size:
        edges = [8 * round(size * (part / team.size) ** power / 8) for part in range(team.size)] + [size]
        team.run(lambda part: task(slice(edges[part], edges[part + 1])))
    elif size:
        task(slice(0, size))


def _add_square(team: Team, out: np.ndarray, a: np.ndarray, scale: float) -> None:
    def band(rows: slice) -> None:
        blas.add_product(out[rows, : rows.start], a[rows], a[: rows.start].T, scale)
        blas.add_square(out[rows, rows], a[rows], scale)

    _share(team, len(out), band, 0.5)


def _solve_rows(team: Team, lower: np.ndarray, rows: np.ndarray) -> None:
    _share(team, len(rows), lambda part: blas.solve_rows(lower, rows[part]))


def cholesky(matrix: np.ndarray, known: int = 0) -> bool:
    """Factorise a matrix whose first `known` rows already hold their factor. False if it is singular."""
    if known:
        with _team(len(matrix) - known) as team:
            _solve_rows(team, matrix[:known, :known], matrix[known:, :known])
    return cholesky_corner(matrix[known:])


def cholesky_corner(panel: np.ndarray) -> bool:
    """Finish the last rows of a factor, which are done but for the square on the diagonal."""
    size = len(panel)
    done, rest = panel[:, :-size], panel[:, -size:]
    smallest = _SMALLEST_PIVOT * rest.diagonal()
    with _team(size) as team, Progress("Cholesky factor", size**3) as bar:
        if done.size:
            _add_square(team, rest, done, -1)
        for block in _blocks(size):
            corner, below = rest[block, block], rest[block.stop :, block]
            if not (blas.factorise(corner) and (corner.diagonal() ** 2 > smallest[block]).all()):
                return False
            _solve_rows(team, corner, below)
            _add_square(team, rest[block.stop :, block.stop :], below, -1)
            bar.update(size**3 - len(below) ** 3)
    return True


def log_determinant(factor: np.ndarray) -> float:
    """That of the matrix which has this Cholesky factor."""
    return 2 * float(np.log(factor.diagonal()).sum())


def solve(factor: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The x for which factor @ factor.T @ x = targets, with one column for each target."""
    rows = np.array(targets.T, np.float64, order="C")
    with blas_threads(1):
        blas.solve_rows(factor, rows)
        blas.solve_rows(factor, rows, transposed=True)
    return rows.T


def invert(factor: np.ndarray) -> None:
    """Replace a Cholesky factor by the lower triangle of its matrix's inverse."""
    with _team(len(factor)) as team:
        for block in _blocks(len(factor)):
            _invert_block(team, factor, block)


def _invert_block(team: Team, matrix: np.ndarray, block: slice) -> None:
    """Finish these rows of M = factor⁻¹, and add their share of MᵀM."""
    before, after = slice(0, block.start), slice(block.stop, None)
    corner, left, below = matrix[block, block], matrix[block, before], matrix[after, block]

    def update_below(rows: slice) -> None:
        blas.multiply_rows(corner, below[rows], -1)
        blas.add_product(matrix[after, before][rows], below[rows], left)

    def update_left(columns: slice, transposed: bool = False) -> None:
        blas.multiply_columns(corner, left[:, columns], transposed)

    blas.invert(corner)
    _share(team, len(below), update_below)
    _share(team, block.start, update_left)
    _add_square(team, matrix[before, before], left.T, 1)
    _share(team, block.start, partial(update_left, transposed=True))
    blas.square(corner)


def add_low_rank(matrix: np.ndarray, keep: float, left: np.ndarray, right: np.ndarray) -> None:
    """matrix = keep * matrix + left @ right.T, in the lower triangle and a margin above it."""

    def band(rows: slice) -> None:
        for part in spans(rows, 128):
            blas.add_product(matrix[part, : part.stop], left[part], right[: part.stop].T, 1, keep)

    with _team(len(matrix)) as team:
        _share(team, len(matrix), band, 0.5)


def copy_lower(matrix: np.ndarray, out: np.ndarray) -> None:
    """Copy the lower triangle and a margin above it into the corner of `out`."""
    for rows in spans(slice(0, len(matrix)), 128):
        out[rows, : rows.stop] = matrix[rows, : rows.stop]
