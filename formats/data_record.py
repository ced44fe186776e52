"""What the readers of data sets return."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class DataLayout(NamedTuple):
    """How a file became items: what is needed to read a test file the same way. It is all JSON values.

    `kind` is "vectors", "strings" or "graphs". `names` has each feature's column, and `target_name` the
    target's, if the file has a header. `positions` and `target_position` are their indices among its
    `file_width` columns. The features listed in `dates` were dates, and are now years such as 1958.24.
    `categories` has the words of each column that became features of 0 and 1, after the first one's index.
    `index_base` is the first feature's number in a LIBSVM file.
    """

    kind: str
    width: int = 1
    names: Sequence[str] | None = None
    target_name: str | None = None
    positions: Sequence[int] | None = None
    target_position: int | None = None
    file_width: int | None = None
    dates: Sequence[int] = ()
    index_base: int = 1
    categories: Sequence[tuple[int, Sequence[str]]] = ()

    @property
    def feature_names(self) -> Sequence[str] | None:
        """What to call the features of vectors: their headings, or else their numbers in the file."""
        if self.kind != "vectors":
            return self.names
        if self.names is None and self.positions is None:
            return [f"feature {index + self.index_base}" for index in range(self.width)]
        names = list(self.names or (f"column {position + 1}" for position in self.positions or ()))
        for first, words in self.categories:
            for feature, word in enumerate(marked_categories(words), first):
                names[feature] += f"={word}"
        return names


def marked_categories(words: Sequence[str]) -> Sequence[str]:
    """The categories that get a feature each. Of two, the second says it all."""
    return words[1:] if len(words) == 2 else words


class Dataset(NamedTuple):
    """`items` is a float64 matrix, dense or CSR, or an object array of strings or of `LabelledGraph`s."""

    items: Any
    target: NDArray[Any] | None
    layout: DataLayout


def whole_if_possible(labels: NDArray[np.float64]) -> NDArray[Any]:
    """Numeric labels as integers if they all are, so that a class is written back as 1 and not 1.0."""
    whole = (np.abs(labels) < 2**53).all() and (labels == np.floor(labels)).all()
    return labels.astype(np.int64) if whole else labels


def composed(text: str) -> str:
    """Text with each accent joined to its letter, so that a word is the same from any system."""
    return unicodedata.normalize("NFC", text)


def object_array(items: Sequence[Any]) -> NDArray[np.object_]:
    return np.fromiter(items, object, len(items))
