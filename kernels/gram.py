"""The Gram operator: a kernel matrix that is computed in tiles, wherever its executor runs them."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.budget import memory_budget, parse_size, require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads, executor_for
from beliefmesh.kernels import tiles
from beliefmesh.kernels.base import Kernel, Prepared, check_output
from beliefmesh.kernels.items import as_items
from beliefmesh.kernels.low_rank import LowRank, pivoted_cholesky
from beliefmesh.kernels.tiles import TILE, Region, Source
from beliefmesh.kernels.vectors import dense, float_type

_LARGEST_SENT = 4 * TILE  # side of a region whose values travel between processes
_LARGEST_TASK = 32 * TILE
_QUICK_OPERATIONS = 5e7
_TOO_LARGE = (
    "Use the operator instead (K @ v, K[rows]), or write the matrix to a file with "
    "K.save('K.npy') or `beliefmesh gram -o K.npy`."
)


class Gram:
    """K[i, j] = kernel(rows[i], columns[j]) on prepared data; without `columns`, the symmetric K(X).

    From the second product on, tiles are kept in this process, up to `memory_limit` (by default, half of
    the free memory, provided that holds most of them). A cluster's tasks always compute theirs again.
    """

    __array_priority__ = 1.0  # so that `array @ K` comes here, and does not make K dense

    def __init__(
        self,
        kernel: Kernel,
        rows: Prepared,
        columns: Prepared | None = None,
        executor: Executor | None = None,
        *,
        dtype: DTypeLike = np.float64,
        memory_limit: float | str | None = None,
    ) -> None:
        self.kernel, self.dtype, self.symmetric = kernel, float_type(dtype), columns is None
        self.source = Source(kernel, rows, rows if columns is None else columns, self.dtype)
        self.shape = len(rows), len(self.source.columns)
        self.whole = Region(slice(0, self.shape[0]), slice(0, self.shape[1]), self.symmetric)
        here = not getattr(executor, "distributed", executor is not None)
        self._executor = Threads(1) if here and self._is_quick() else executor_for(executor)
        self._was_open = not getattr(executor, "closed", False)
        self.memory_limit = None if memory_limit is None else parse_size(memory_limit)
        self._kept: dict[tuple[int, int], np.ndarray] = {}
        self._products = 0

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        X: Any,
        Y: Any = None,
        executor: Executor | None = None,
        *,
        dtype: DTypeLike = np.float64,
        memory_limit: float | str | None = None,
    ) -> Self:
        """The operator on raw items. Fitted state comes from Y, the training side, or else from X."""
        names, others = (list(getattr(items, "columns", ())) for items in (X, Y))
        if names != others and set(names) == set(others):
            raise InputError(f"X has the columns {names}, but Y has them in another order: {others}.")
        X, Y = (None if items is None else as_items(items, kernel.kind) for items in (X, Y))
        kernel, dtype = kernel.fitted(X if Y is None else Y), float_type(dtype)
        if Y is not None and X.shape[1:] != Y.shape[1:]:
            raise InputError(f"X has {X.shape[-1]} columns, but Y has {Y.shape[-1]}.")
        rows, columns = kernel.prepare(X, dtype), None if Y is None else kernel.prepare(Y, dtype)
        return cls(kernel, rows, columns, executor, dtype=dtype, memory_limit=memory_limit)

    @property
    def executor(self) -> Executor:
        """Where tiles are computed: in this process, once the cluster has closed."""
        return Threads() if self._was_open and getattr(self._executor, "closed", False) else self._executor

    @cached_property
    def _shared(self) -> Any:
        return self._executor.share(self.source)

    def map(self, task: Callable[..., Any], items: Iterable[Any], *common: Any) -> Iterator[Any]:
        """Yield `task(item, source, *common)` in order, over data that is sent to the workers once."""
        executor, items = self.executor, list(items)
        source = self._shared if executor.distributed else self.source
        with Progress("Gram matrix", len(items)) as bar:
            for result in executor.map(task, items, source, *map(executor.share, common)):
                yield result
                bar.advance()

    def _is_quick(self) -> bool:
        """Whether the whole matrix takes about as long as starting threads does."""
        rows = self.source.rows
        features = rows.shape[-1] if isinstance(rows, np.ndarray) and rows.ndim == 2 else 200
        return math.prod(self.shape) * (features + 20) <= _QUICK_OPERATIONS and not self.kernel.costly

    def regions(self, largest: int = _LARGEST_SENT) -> list[Region]:
        """Squares that cover the matrix, or its lower triangle: enough to keep all workers busy."""
        side = math.sqrt(math.prod(self.shape) / max(64, 8 * self.executor.workers))
        unit = TILE // 8 if self.kernel.costly else TILE
        return list(self.whole.split(min(largest, unit * max(1, math.ceil(side / unit)))))

    def block(self, rows: Any, columns: Any = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        """The values at these slices or index arrays, computed on the calling thread."""
        a, b = self.source.rows[rows], self.source.columns[columns]
        return self.kernel.block(a, b, np.empty((len(a), len(b)), self.dtype) if out is None else out)

    def rows(self, rows: Any, columns: Any = slice(None)) -> np.ndarray:
        """The same values as `block`, computed by all workers."""
        a, b = self.source.rows[rows], self.source.columns[columns]
        executor = self.executor if len(a) * len(b) > _LARGEST_SENT**2 else None
        return Gram(self.kernel, a, b, executor, dtype=self.dtype).dense()

    def diagonal(self) -> np.ndarray:
        if self.symmetric:
            return self.kernel.diagonal(self.source.rows).astype(self.dtype, copy=False)
        return self[np.arange(min(self.shape)), np.arange(min(self.shape))]

    def dense(self, out: np.ndarray | None = None, *, lower: bool = False) -> np.ndarray:
        """The whole matrix. With `lower`, only K[i, j] for j <= i is written, and the rest is left alone."""
        if lower and not self.symmetric:
            raise InputError("Only the matrix of one data set with itself has a lower triangle.")
        if out is None:
            size, what = math.prod(self.shape) * self.dtype.itemsize, "A dense {:,} × {:,} matrix"
            require_memory(size, what.format(*self.shape), _TOO_LARGE, self.memory_limit)
            out = np.zeros(self.shape, self.dtype) if lower else np.empty(self.shape, self.dtype)
        check_output(out, self.shape)
        if self.executor.distributed:
            regions = self.regions()
            for region, values in zip(regions, self.map(tiles.compute, regions), strict=True):
                tiles.place(out, region, values, lower)
        elif self._is_quick():
            tiles.fill(self.whole, self.source, out, lower)
        else:
            list(self.map(tiles.fill, self.regions(), out, lower))
        return out

    def __matmul__(self, vectors: Any) -> np.ndarray:
        """K @ vectors, for one vector or the columns of a matrix."""
        given = np.asarray(dense(vectors))
        if given.ndim not in (1, 2) or len(given) != self.shape[1] or given.dtype.kind not in "biuf":
            wanted = f"real vectors of length {self.shape[1]}"
            raise InputError(f"K multiplies {wanted}, not {given.dtype} of shape {given.shape}.")
        vectors = np.ascontiguousarray(given[:, None] if given.ndim == 1 else given, self.dtype)
        regions, product = self.regions(_LARGEST_TASK), np.zeros((self.shape[0], vectors.shape[1]))
        self._products += 1
        if self.executor.distributed:
            shares = self.map(tiles.multiply, regions, vectors)
        else:
            if self._products == 2:
                self._keep(regions)
            shares = self.map(self._multiply_here, regions, vectors)
        for region, (own, image) in zip(regions, shares, strict=True):
            product[region.rows] += own
            if image is not None:
                product[region.columns] += image
        return product.reshape(self.shape[0], *given.shape[1:]).astype(self.dtype, copy=False)

    def _keep(self, regions: list[Region]) -> None:
        sizes = np.cumsum([math.prod(region.shape) * self.dtype.itemsize for region in regions])
        chosen = regions[: np.searchsorted(sizes, memory_budget(self.memory_limit), "right")]
        if self.memory_limit is None and 2 * len(chosen) < len(regions):
            return  # too little would be saved to take the memory unasked
        for region, values in zip(chosen, self.map(tiles.compute, chosen), strict=True):
            self._kept[region.rows.start, region.columns.start] = values

    def _multiply_here(self, region: Region, source: Source, vectors: np.ndarray) -> Any:
        kept = self._kept.get((region.rows.start, region.columns.start))
        return tiles.multiply(region, source, vectors, kept)

    def contract(self, weights: np.ndarray) -> np.ndarray:
        """The gradient of sum(weights * K) with respect to the kernel's `theta`.

        For a symmetric K, the weights are taken as symmetric, and only their lower triangle is read.
        """
        if weights.shape != self.shape:
            raise InputError(f"The weights must have shape {self.shape}, not {weights.shape}.")
        parts = [(region, weights[region.rows, region.columns]) for region in self.regions()]
        return sum(self.map(_contract_part, parts), np.zeros(len(self.kernel.theta)))

    def low_rank(self, rank: int, *, tol: float = 0.0, seed: Any = 0) -> LowRank:
        """A factor with at most `rank` columns; fewer once no more than `tol` of the trace is left."""
        return pivoted_cholesky(self, rank, tol, seed)

    @property
    def T(self) -> Gram:
        if self.symmetric:
            return self
        kernel, rows, columns, dtype = self.source
        return Gram(kernel, columns, rows, self.executor, dtype=dtype, memory_limit=self.memory_limit)

    def __rmatmul__(self, vectors: Any) -> np.ndarray:
        return (self.T @ np.asarray(vectors).T).T

    matvec = matmat = dot = __matmul__  # the names that SciPy's solvers look for

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.dense().astype(dtype or self.dtype, copy=False)

    def __getitem__(self, index: Any) -> Any:
        """What the same index gives on the dense matrix, computing only the rows and columns in it."""
        index = index if isinstance(index, tuple) else (index,)
        if len(index) > 2:
            raise IndexError(f"A Gram matrix has 2 dimensions, but {len(index)} were indexed.")
        index = [slice(None) if part is Ellipsis else part for part in (*index, ...)[:2]]
        rows, columns = (np.arange(size)[part] for size, part in zip(self.shape, index, strict=True))
        crossed = rows.ndim == columns.ndim == 2 and rows.shape[1] == columns.shape[0] == 1
        if crossed or any(isinstance(part, slice) for part in index) or not (rows.ndim and columns.ndim):
            shape = (rows.size, columns.size) if crossed else rows.shape + columns.shape
            return self.rows(rows.ravel(), columns.ravel()).reshape(shape)[()]
        rows, columns = np.broadcast_arrays(rows, columns)
        values = np.empty(rows.shape, self.dtype)
        for span in tiles.spans(slice(0, rows.size), 64):
            values.flat[span] = self.block(rows.flat[span], columns.flat[span]).diagonal()
        return values

    def __repr__(self) -> str:
        return f"Gram({self.kernel}, shape={self.shape}, dtype={self.dtype})"


def _contract_part(part: tuple[Region, np.ndarray], source: Source) -> np.ndarray:
    return tiles.contract(part[0], source, part[1])
