"""`gram`: the Gram matrix of a data set, as an operator that can also be an array or a file."""

import hashlib
import os
import pickle
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from beliefmesh.kernels import tiles
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.gram import Gram
from beliefmesh.kernels.names import resolve_kernel
from beliefmesh.kernels.syntax import parse_kernel
from beliefmesh.kernels.transpose import transposed

_FILE_TILE = 2048  # the same on any number of workers, so that a job can resume on another


class GramMatrix(Gram, NDArrayOperatorsMixin):
    """The Gram operator, which can be written out, and which arithmetic other than `@` makes dense."""

    items: tuple[Any, Any]
    ndim = 2

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Gram) for target in options.get("out", ())):
            return NotImplemented
        if ufunc is np.matmul and not options:
            return self @ inputs[1] if inputs[0] is self else self.__rmatmul__(inputs[0])
        arrays = (each.dense() if isinstance(each, Gram) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def save(self, path: str | os.PathLike[str]) -> int:
        """Write a .npy file of any size, tile by tile, and return how many tiles an earlier run had done.

        After an interruption, the same call goes on where it stopped.
        """
        from beliefmesh.formats.npy_tiles import TiledFile

        with TiledFile(path, self.shape, self.dtype, self._fingerprint()) as file:
            resumed, regions = file.done, list(self.whole.split(_FILE_TILE))
            for region, values in zip(
                regions[resumed:], self.map(tiles.compute, regions[resumed:]), strict=True
            ):
                file.write(region.rows.start, region.columns.start, values)
                if region.has_image:
                    file.write(region.columns.start, region.rows.start, transposed(values))
                file.count()
        return resumed

    def _fingerprint(self) -> str:
        """A digest of the kernel and the data. A few values go in too, for what a user's function hides."""
        digest = hashlib.sha256()
        sample = self.block(slice(8), slice(64))
        _Describer(SimpleNamespace(write=digest.update), 5).dump(
            (self.kernel, self.items, sample, _FILE_TILE)
        )
        return digest.hexdigest()


class _Describer(pickle.Pickler):
    """Turns values into bytes that are only hashed, and never loaded."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            constants = [each for each in value.__code__.co_consts if isinstance(each, int | float | str)]
            return f"{value.__qualname__} {value.__code__.co_code.hex()} {constants}"
        return None


def gram(
    kernel: Any,
    X: Any,
    Y: Any = None,
    *,
    cluster: Any = None,
    dtype: DTypeLike = np.float64,
    memory_limit: float | str | None = None,
) -> GramMatrix:
    """K[i, j] = kernel(X[i], Y[j]), or without Y, the symmetric matrix of X. Values are computed on demand.

    `np.asarray(K)` is the dense matrix, and `K @ v`, `K[i, j]`, `K.diagonal()`, `K.low_rank(r)` and
    `K.save("K.npy")` work on matrices far larger than memory.

    Args:
        kernel: A kernel, its short form such as "rbf(lengthscale=2)", or a function of two items.
        X: Rows of numbers, dense or sparse, or a list of strings, trees or graphs.
        Y: The training side, from which a kernel takes any fitted state, such as IDF weights.
        cluster: Where tiles are computed. By default, on this machine's threads.
        dtype: float64 or float32.
        memory_limit: The most that the dense matrix, or tiles kept between products, may take.
    """
    chosen: Kernel = (
        parse_kernel(kernel) if isinstance(kernel, str) else resolve_kernel(kernel, vectorized=False)
    )
    matrix = GramMatrix.of(chosen, X, Y, cluster, dtype=dtype, memory_limit=memory_limit)
    matrix.items = X, Y
    return matrix
