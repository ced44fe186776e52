"""Labels that were meant to be the same, but were typed in two ways."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded
from beliefmesh.formats.data_record import composed, object_array
from beliefmesh.formats.text import quoted

_INVISIBLE = re.compile("[\x00-\x08\u200b\ufeff]")
_MOST_IN_A_CODE = 2  # letters
_RARE = 0.2


def lookalikes(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of distinct names that differ only in letter case, encoding, spacing or a final full stop."""
    first_for_key: dict[str, str] = {}
    pairs = ((first_for_key.setdefault(_key(name), name), name) for name in names)
    return [(first, name) for first, name in pairs if first != name]


def _key(name: str) -> str:
    return folded(_INVISIBLE.sub("", name)).removesuffix(".")


def checked_classes(
    labels: NDArray[np.object_], error_at: Callable[[int, str], FormatError]
) -> NDArray[np.object_]:
    """The labels with their accents encoded one way. Two spellings of one class are an error.

    Short codes, such as a and A or the genotypes Aa and aa, get only a warning, unless one is rare.
    """
    counts = Counter(labels.tolist())
    if len(set(map(composed, counts))) < len(counts):
        labels = object_array([composed(name) for name in labels])
        counts = Counter(labels.tolist())
    doubts = []
    for usual, other in lookalikes(name for name, _ in counts.most_common()):
        cause = f"The labels {quoted(other)} and {quoted(usual)} look alike"
        if max(len(usual), len(other)) > _MOST_IN_A_CODE or counts[other] < _RARE * counts[usual]:
            advice = "Spell them the same if they are one class, and else rename one."
            raise error_at(labels.tolist().index(other), f"{cause}. {advice}")
        doubts.append(f"{cause}, but count as two classes.")
    if doubts:
        warnings.warn(doubts[0], stacklevel=3)
    return labels
