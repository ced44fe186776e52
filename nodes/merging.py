"""Joining the batches in which factors were added into as few groups as can run together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.frozen import FactorGroup

if TYPE_CHECKING:
    from beliefmesh.nodes.rules.factors import DiscreteFactors

_WORTH_SHARING = 4096  # numbers saved; below this, one group for the shape is faster


def merge_batches(batches: Sequence["DiscreteFactors"]) -> list["DiscreteFactors"]:
    """A table, or a row of parameters, that many factors share stays stored once."""
    alike: dict[tuple[object, ...], list[Any]] = defaultdict(list)
    for batch in batches:
        numbers = _numbers(batch)
        keeps_sharing = len(numbers) < len(batch) and len(batch) * numbers.size >= _WORTH_SHARING
        alike[_kind(batch), batch.shape, numbers.tobytes() if keeps_sharing else None].append(batch)
    return [
        parts[0] if len(parts) == 1 else _join(parts, key[-1] is not None) for key, parts in alike.items()
    ]


def _numbers(batch: Any) -> NDArray[np.float64]:
    return getattr(batch, _field_of_numbers(batch))


def _field_of_numbers(batch: Any) -> str:
    return "values" if isinstance(batch, FactorGroup) else "parameters"


def _kind(batch: Any) -> object:
    if isinstance(batch, FactorGroup):
        return batch.is_log
    constants = batch.constants
    return type(batch), batch.parameters.shape[1], constants.dtype, constants.shape, constants.tobytes()


def _join(parts: list[Any], keeps_sharing: bool) -> "DiscreteFactors":
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ("ids", "scopes")}
    if not keeps_sharing:
        own = [(_numbers(part), len(part)) for part in parts]
        rows = [numbers.repeat(count, 0) if len(numbers) < count else numbers for numbers, count in own]
        joined[_field_of_numbers(parts[0])] = np.concatenate(rows)
    return replace(parts[0], **joined)
