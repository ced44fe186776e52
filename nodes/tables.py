"""Turning what a user calls a table into checked numbers."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError

LARGEST_LOG = 1e150  # sums of log-potentials must stay far from overflow


def as_numbers(values: ArrayLike, what: str) -> NDArray[np.float64]:
    """A float64 copy of `values`, so that the caller's later changes do not reach the model."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} is ragged: its rows differ in length.") from None
    if array.dtype.kind not in "biuf":
        found = "text" if array.dtype.kind in "SU" else f"values of type {array.dtype}"
        raise InputError(f"{what} must hold real numbers, not {found}.")
    require_memory(8 * array.size, f"{what}, of shape {array.shape},")
    return np.array(array, dtype=np.float64, order="C")


def energies_to_logs(energies: NDArray[np.float64], temperature: float) -> None:
    """Replace E by -E/T, in place."""
    if not 0 < temperature < math.inf:
        raise InputError(f"The temperature must be positive and finite, not {temperature}.")
    with np.errstate(over="ignore"):
        energies /= -temperature


def first_bad_entry(values: NDArray[np.float64], is_log: bool) -> tuple[tuple[int, ...], str] | None:
    """The index of the first entry that no table may hold and what is wrong with it, if there is one."""
    lowest, highest = (-LARGEST_LOG, LARGEST_LOG) if is_log else (0.0, np.finfo(np.float64).max)
    if values.size == 0 or (lowest <= values.min() and values.max() <= highest):
        return None
    good = (lowest <= values) & (values <= highest)
    if is_log:
        good |= values == -math.inf
    if good.all():
        return None
    index = tuple(int(i) for i in np.unravel_index(good.argmin(), values.shape))
    value = values[index]
    if math.isnan(value):
        return index, "is NaN"
    if value == math.inf:
        return index, "gives an infinite weight"
    if is_log:
        return index, f"is a log-potential of {value:g}, beyond ±{LARGEST_LOG:g} (write a zero as -inf)"
    return index, f"is negative ({value:g}); for log-potentials, pass log=True"
