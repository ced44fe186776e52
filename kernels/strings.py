"""Kernels that count the characters, k-mers or words of strings."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.base.native import compiled
from beliefmesh.kernels.counting import Counting, mix, tally
from beliefmesh.kernels.items import as_items
from beliefmesh.kernels.sparse_rows import SparseRows


def as_strings(X: Any) -> np.ndarray:
    """X as an array of objects that are all `str`."""
    items = as_items(X, "strings")
    for row, item in enumerate(items):
        if not isinstance(item, str):
            raise InputError(f"Row {row} must be a string, not {type(item).__name__}: {item!r:.60}.")
    return items


def code_points(strings: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts and the last one ends, and the characters of all of them as numbers."""
    offsets = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
    return offsets, np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")


class Spectrum(Counting):
    """The inner product of the counts of all substrings of length `k`. Case and spaces count."""

    k: int = 3
    normalize: bool = False
    reads = "strings"

    def _check(self) -> None:
        self._check_integer("k", least=1)

    def _count(self, X: Any) -> SparseRows:
        offsets, codes = code_points(as_strings(X))
        return tally(*_kmers(offsets, codes, min(int(self.k), len(codes) + 1)))


class BagOfCharacters(Counting):
    """The inner product of the counts of characters."""

    normalize: bool = False
    reads = "strings"

    def _count(self, X: Any) -> SparseRows:
        return Spectrum(1)._count(X)


class BagOfWords(Counting):
    """The inner product of the counts of words, which are split as by scikit-learn's CountVectorizer.

    A word is a run of at least `min_length` letters, digits or underscores, in any script. With `tfidf`,
    counts are weighted by 1 + ln((1 + n) / (1 + documents with the word)) over the n training
    documents, and words outside those are dropped. `normalize` gives the cosine.
    """

    tfidf: bool = False
    normalize: bool = False
    lowercase: bool = True
    min_length: int = 2
    vocabulary: np.ndarray | None = field(default=None, repr=False)  # sorted keys, set by `fitted`
    idf: np.ndarray | None = field(default=None, repr=False)
    reads = "strings"

    def _check(self) -> None:
        self._check_integer("min_length", least=1)

    def fitted(self, X: Any) -> Self:
        if not self.tfidf or self.idf is not None:
            return self
        counts = self._count_words(X)
        vocabulary, documents = np.unique(counts.keys, return_counts=True)
        return self.with_params(vocabulary=vocabulary, idf=1 + np.log((1 + len(counts)) / (1 + documents)))

    def _count_words(self, X: Any) -> SparseRows:
        strings = as_strings(X)
        offsets, codes = code_points(list(map(str.lower, strings)) if self.lowercase else strings)
        present = [*range(128), *np.unique(codes[codes >= 128]).tolist()]
        in_word = np.zeros(present[-1] + 1, bool)
        in_word[present] = [chr(code).isalnum() or chr(code) == "_" for code in present]
        return tally(*_words(offsets, codes, in_word, int(self.min_length)))

    def _count(self, X: Any) -> SparseRows:
        counts = self._count_words(X)
        if not self.tfidf:
            return counts
        if self.vocabulary is None or self.idf is None:
            raise InputError("TF-IDF weights come from a training set: call kernel.fitted(documents) first.")
        weights = _look_up(counts.keys, np.array(self.vocabulary), np.array(self.idf))
        return replace(counts, values=counts.values * weights)


@compiled()
def _kmers(offsets: np.ndarray, codes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    ends, keys = np.zeros(len(offsets), np.int64), np.zeros(len(codes), np.int64)
    for row in range(len(offsets) - 1):
        ends[row + 1] = ends[row] + max(offsets[row + 1] - offsets[row] - k + 1, 0)
        own = keys[ends[row] : ends[row + 1]]
        for shift in range(k if len(own) else 0):
            text = codes[offsets[row] + shift :]
            for start in range(len(own)):
                own[start] = mix(own[start], np.int64(text[start]))
    return ends, keys[: ends[-1]]


@compiled()
def _words(
    offsets: np.ndarray, codes: np.ndarray, in_word: np.ndarray, least: int
) -> tuple[np.ndarray, np.ndarray]:
    ends, keys = np.zeros(len(offsets), np.int64), np.empty(len(codes) // 2 + len(offsets), np.int64)
    count = 0
    for row in range(len(offsets) - 1):
        key, length = np.int64(0), 0
        for at in range(offsets[row], offsets[row + 1] + 1):
            if at < offsets[row + 1] and in_word[codes[at]]:
                key, length = mix(key, np.int64(codes[at])), length + 1
            else:
                if length >= least:
                    keys[count] = key
                    count += 1
                key, length = np.int64(0), 0
        ends[row + 1] = count
    return ends, keys[:count]


@compiled()
def _look_up(keys: np.ndarray, vocabulary: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each key's weight, or 0. Sorted hashes are evenly spread, so a table of their top bits finds them."""
    bits = 1
    while 1 << bits < len(vocabulary):
        bits += 1
    shift, half = 64 - bits, 1 << (bits - 1)
    starts, found = np.zeros(2 * half + 1, np.int64), np.zeros(len(keys))
    for key in vocabulary:
        starts[(key >> shift) + half + 1] += 1
    for bucket in range(2 * half):
        starts[bucket + 1] += starts[bucket]
    for index, key in enumerate(keys):
        for at in range(starts[(key >> shift) + half], starts[(key >> shift) + half + 1]):
            if vocabulary[at] == key:
                found[index] = weights[at]
    return found
