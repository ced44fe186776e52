"""The tasks behind the Gram operator. Each works on one region of the matrix, a tile at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefmesh.kernels.base import Kernel, Prepared
from beliefmesh.kernels.transpose import copy_transposed

TILE = 512
_MOST_STRETCH = 16


class Region(NamedTuple):
    """A rectangle of the matrix. If `mirrored`, it is in the lower triangle and stands for its image too."""

    rows: slice
    columns: slice
    mirrored: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def on_diagonal(self) -> bool:
        return self.mirrored and self.rows == self.columns

    @property
    def has_image(self) -> bool:
        return self.mirrored and self.rows != self.columns

    def split(self, side: int) -> Iterator[Region]:
        """Squares that cover this region, or its lower triangle if it is on the diagonal.

        In a narrow region they are stretched lengthwise, so that each is still worth a call.
        """
        width, height = (side * (1 if self.mirrored else _stretch(side, across)) for across in self.shape)
        for rows in spans(self.rows, height):
            for columns in spans(self.columns, width):
                if not self.mirrored or columns.start <= rows.start:
                    yield Region(rows, columns, self.mirrored)

    def within(self, outer: Region) -> tuple[slice, slice]:
        """This region's rows and columns, counted from the corner of `outer`."""
        top, left = self.rows.start - outer.rows.start, self.columns.start - outer.columns.start
        return slice(top, top + self.shape[0]), slice(left, left + self.shape[1])


def _stretch(side: int, across: int) -> int:
    return min(max(1, side // max(1, across)), _MOST_STRETCH)


def spans(whole: slice, size: int) -> list[slice]:
    return [slice(start, min(start + size, whole.stop)) for start in range(whole.start, whole.stop, size)]


class Source(NamedTuple):
    """All that a worker needs to compute any part of the matrix."""

    kernel: Kernel
    rows: Prepared
    columns: Prepared
    dtype: np.dtype

    def block(self, region: Region, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(region.shape, self.dtype) if out is None else out
        return self.kernel.block(self.rows[region.rows], self.columns[region.columns], out)


def compute(region: Region, source: Source) -> np.ndarray:
    """The region as a new array. On the diagonal, it is exactly symmetric."""
    out = np.empty(region.shape, source.dtype)
    for tile in region.split(TILE):
        rows, columns = tile.within(region)
        source.block(tile, out[rows, columns])
        if region.on_diagonal:
            mirror(out, Region(rows, columns, True))
    return out


def fill(region: Region, source: Source, out: np.ndarray, lower: bool) -> None:
    """Write the region into the whole matrix `out`, with its image unless only `lower` is wanted."""
    for tile in region.split(TILE):
        if lower and tile.on_diagonal:
            place(out, tile, source.block(tile), lower)
        else:
            source.block(tile, out[tile.rows, tile.columns])
            if tile.mirrored and not lower:
                mirror(out, tile)


def place(out: np.ndarray, region: Region, values: np.ndarray, lower: bool = False) -> None:
    """Like `fill`, for values that were computed elsewhere."""
    wanted = np.tri(len(values), dtype=bool) if lower and region.on_diagonal else True
    np.copyto(out[region.rows, region.columns], values, where=wanted)
    if region.has_image and not lower:
        mirror(out, region)


def mirror(out: np.ndarray, region: Region) -> None:
    """Copy the part of the region below the diagonal to its image."""
    copy_transposed(out[region.rows, region.columns], out[region.columns, region.rows], region.on_diagonal)


def multiply(
    region: Region, source: Source, vectors: np.ndarray, kept: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The region's share of K @ vectors: for its rows, and for those of its image if it has one."""
    own = np.zeros((region.shape[0], vectors.shape[1]))
    image = np.zeros((region.shape[1], vectors.shape[1])) if region.has_image else own
    room = np.empty(min(TILE**2, region.shape[0] * region.shape[1]), source.dtype)
    for tile in region.split(TILE):
        (rows, columns), (height, width) = tile.within(region), tile.shape
        if kept is None:
            values = source.block(tile, room[: height * width].reshape(height, width))
        else:
            values = kept[rows, columns]
        own[rows] += values @ vectors[tile.columns]
        if tile.has_image:
            image[columns] += (vectors[tile.rows].T @ values).T
    return own, image if region.has_image else None


def contract(region: Region, source: Source, weights: np.ndarray) -> np.ndarray:
    """The region's share of the gradient, from its part of the weights. Mirrored, only their lower half."""
    gradient = np.zeros(len(source.kernel.theta))
    for tile in region.split(TILE):
        part = weights[tile.within(region)]
        if tile.on_diagonal:
            part = np.tril(part)
            np.fill_diagonal(part, part.diagonal() / 2)
        gradient += source.kernel.contract(source.rows[tile.rows], source.columns[tile.columns], part)
    return 2 * gradient if region.mirrored else gradient
