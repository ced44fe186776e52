"""The interface that every kernel has."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.parameters import Parameterised

Prepared = Any
"""Items as a kernel computes on them. They have `len`, take a slice or an index array, and pickle."""

_DIAGONAL_STEP = 64


class Kernel(Parameterised):
    """A similarity between items. Combine kernels with `+` and `*`, and call one for its matrix.

    A subclass declares its parameters as dataclass fields, and implements `prepare` and `_fill`.
    """

    reads: ClassVar[str] = "vectors"

    @property
    def kind(self) -> str:
        """What the items are: "vectors", "strings", "trees", "graphs", "precomputed" or "any"."""
        return self.reads

    @property
    def costly(self) -> bool:
        """Whether a value takes so long that even a small matrix is worth splitting among workers."""
        return any(child.costly for child in self._children().values())

    def fitted(self, X: Any) -> Self:
        """This kernel with whatever it learns from a training set, such as IDF weights, frozen."""
        return self

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> Prepared:
        """Check and convert items once, for any number of blocks of type `dtype`.

        Sets prepared apart can meet in a block, and float64 sets stay valid when hyperparameters change.
        """
        raise NotImplementedError

    def keep(self, data: Prepared, rows: np.ndarray | slice = slice(None)) -> Prepared:
        """A copy of what a model must store of these rows, to use them as the columns of later blocks."""
        return data[np.arange(len(data))[rows]]

    def block(self, a: Prepared, b: Prepared, out: np.ndarray | None = None) -> np.ndarray:
        """K[i, j] = k(a[i], b[j]), on the calling thread.

        `out` is float32 or float64, and may be a view into a larger matrix with contiguous rows.
        """
        if out is None:
            out = np.empty((len(a), len(b)))
        else:
            check_output(out, (len(a), len(b)))
        if out.size:
            self._fill(a, b, out)
        return out

    def _fill(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        raise NotImplementedError

    def _fill_scaled(self, a: Prepared, b: Prepared, out: np.ndarray, factor: float) -> None:
        self._fill(a, b, out)
        out *= factor

    def _add(self, a: Prepared, b: Prepared, out: np.ndarray) -> None:
        out += self.block(a, b, np.empty(out.shape, out.dtype))

    def diagonal(self, data: Prepared) -> np.ndarray:
        """k(x, x) for every item, in float64."""
        values = np.empty(len(data))
        for start in range(0, len(data), _DIAGONAL_STEP):
            rows = slice(start, start + _DIAGONAL_STEP)
            values[rows] = self.block(data[rows], data[rows]).diagonal()
        return values

    def contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> np.ndarray:
        """The gradient of sum(weights * block(a, b)) with respect to `theta`."""
        free = [not fixed for value, fixed in self._all_entries() for _ in value]
        return self._contract(a, b, weights)[1][free] if any(free) else np.zeros(0)

    def _contract(self, a: Prepared, b: Prepared, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """sum(weights * K), and its gradient by the logarithms of all hyperparameters, fixed or not."""
        return weighted_sum(weights, self.block(a, b)), np.zeros(0)

    def _diagonal_gradient(self, data: Prepared, weights: np.ndarray) -> np.ndarray:
        """The gradient of sum(weights * diagonal), as in `_contract`."""
        steps = (slice(start, start + _DIAGONAL_STEP) for start in range(0, len(data), _DIAGONAL_STEP))
        return np.sum([self._contract(data[s], data[s], np.diag(weights[s]))[1] for s in steps], axis=0)

    def with_data_scale(self, X: Any, variance: float = 1.0) -> Self:
        """A start for learning: hyperparameters left at None are set from X and the target's variance."""
        return self

    def _starting_at(self, **guesses: Any) -> Self:
        """A copy in which the guesses, moved inside their bounds, replace values left at None."""
        chosen = {}
        for name, guess in guesses.items():
            bounds = getattr(self, f"{name}_bounds")
            if getattr(self, name) is None and not isinstance(bounds, str):
                value = np.clip(guess, *(bounds or (0, np.inf)))
                chosen[name] = value if np.ndim(value) else float(value)
        return self.with_params(**chosen)

    def without_noise(self) -> Self:
        """This kernel with every white-noise term at zero. It reads the same prepared data."""
        return self.with_params(**{name: child.without_noise() for name, child in self._children().items()})

    def __call__(self, X: Any, Y: Any = None) -> np.ndarray:
        """The dense matrix between X and Y, or of X with itself."""
        from beliefmesh.kernels.gram import Gram

        return Gram.of(self, X, Y).dense()

    def normalized(self) -> Kernel:
        """k(x, y) / sqrt(k(x, x) k(y, y))."""
        from beliefmesh.kernels.combinators import Normalized

        return Normalized(self)

    def on(self, columns: Any) -> Kernel:
        """This kernel on the chosen columns, numbered from 0."""
        from beliefmesh.kernels.combinators import Columns

        return Columns(self, columns)

    def __add__(self, other: Kernel | float) -> Kernel:
        from beliefmesh.kernels.combinators import Sum
        from beliefmesh.kernels.special import Constant

        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __radd__(self, other: float) -> Kernel:
        return self if isinstance(other, Real) and other == 0 else self + other  # so that `sum` works

    def __mul__(self, other: Kernel | float) -> Kernel:
        from beliefmesh.kernels.combinators import Product, Scaled

        return Product(self, other) if isinstance(other, Kernel) else Scaled(self, other)

    __rmul__ = __mul__


def check_output(out: np.ndarray, shape: tuple[int, int]) -> None:
    if out.shape != shape or out.dtype not in (np.float32, np.float64) or not out.flags.writeable:
        raise InputError(
            f"out must be a writable float array of shape {shape}, not {out.dtype} of {out.shape}."
        )


def weighted_sum(weights: np.ndarray, values: np.ndarray) -> float:
    """sum(weights * values), without the temporary."""
    return float(np.einsum("ij,ij->", weights, values))
