"""LIBSVM's sparse format: on each line a label, then index:value for each feature that is not zero."""

import codecs
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import PLAIN_NUMBER
from beliefmesh.formats.data_record import DataLayout, Dataset, whole_if_possible
from beliefmesh.formats.table_values import as_numpy
from beliefmesh.formats.text import PathLike, quoted, read_bytes, with_line_feeds

LARGEST_INDEX = 2**31 - 2
_LINE_START = -1
_BLANKS_TO_LINE_FEEDS = bytes.maketrans(b" \t", b"\n\n")


def read(path: PathLike, like: DataLayout | None = None) -> Dataset:
    """Indices count from 1, unless the file uses 0. With `like`, the matrix is at least that wide."""
    text = _without_extras(read_bytes(path))
    labelled = not re.match(rb"\s*+[^\s:]*+:", text)
    indices, values = _pairs(path, text, labelled)
    heads = np.flatnonzero(indices == _LINE_START)
    is_feature = indices != _LINE_START
    labels, features, values = values[heads], indices[is_feature], values[is_feature]
    offsets = np.append(heads - np.arange(len(heads)), len(features))
    used = ~np.isnan(labels) if labelled else np.diff(offsets) > 0  # the others are blank lines
    sound = np.isfinite(values).all() and not np.isinf(labels).any() and not np.diff(offsets)[~used].any()
    if not sound or features.min(initial=0) < 0:
        raise _first_fault(path, text, labelled)
    if not used.any():
        raise FormatError(path, "The file holds no rows.", 1)
    lowest = features.min(initial=1)
    base = int(min(lowest, 1)) if like is None else like.index_base
    if lowest < base:
        line = int(np.searchsorted(offsets, features.argmin(), side="right"))
        raise FormatError(path, "There is a feature 0, but the training data counts features from 1.", line)
    width = max(int(features.max(initial=base)) + 1 - base, like.width if like else 0)
    if width > LARGEST_INDEX:
        raise _first_fault(path, text, labelled)
    features -= base
    offsets = np.append(offsets[:-1][used], len(features)).astype(
        np.int32 if len(values) < 2**31 else np.int64
    )
    matrix = scipy.sparse.csr_matrix((values, features, offsets), shape=(len(offsets) - 1, width))
    if not matrix.has_canonical_format:
        matrix.sum_duplicates()
        if matrix.nnz < len(values):
            raise _first_fault(path, text, labelled)
    target = whole_if_possible(labels[used]) if labelled else None
    return Dataset(matrix, target, DataLayout("vectors", width, index_base=base))


def _without_extras(data: bytes) -> bytes:
    """The lines without comments, query ids and indents, each one after a line feed."""
    text = b"\n" + with_line_feeds(data.removeprefix(codecs.BOM_UTF8)).rstrip()
    if b"#" in text:
        text = re.sub(rb"#.*", b"", text)
    if b"q" in text:
        text = re.sub(rb"qid:\d+", b"", text)
    return re.sub(rb"\n[ \t]+", b"\n", text)


def _pairs(path: PathLike, text: bytes, labelled: bool) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Every index and value. Each line starts with the index -1 and its label, or NaN if it is blank."""
    # With an index in front of each label and one pair to a line, this is a table that PyArrow can parse.
    pairs = text.replace(b"\n", b"\n-1:" if labelled else b"\n-1: ").translate(_BLANKS_TO_LINE_FEEDS)
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(pairs),
            pa.csv.ReadOptions(column_names=["index", "value"]),
            pa.csv.ParseOptions(delimiter=":", quote_char=False),
            pa.csv.ConvertOptions(
                column_types={"index": pa.int32(), "value": pa.float64()}, null_values=[""]
            ),
        )
    except pa.ArrowInvalid:
        raise _first_fault(path, text, labelled) from None
    indices, values = table.columns
    blanks = values.null_count
    if indices.null_count == 0:
        found = (
            as_numpy(indices, np.int32),
            as_numpy(values.fill_null(np.nan) if blanks else values, np.float64),
        )
        lines = np.count_nonzero(found[0] == _LINE_START)
        if lines == text.count(b"\n") and np.count_nonzero(np.isnan(found[1])) == blanks:
            return found
    raise _first_fault(path, text, labelled)


def _first_fault(path: PathLike, text: bytes, labelled: bool) -> FormatError:
    for number, line in enumerate(text.decode(errors="replace").split("\n")):
        if cause := _fault_in(re.findall(r"[^ \t]+", line), labelled):
            return FormatError(path, cause, number)
    return FormatError(path, "This is not a LIBSVM file, whose lines read: label index:value ...")


def _fault_in(words: list[str], labelled: bool) -> str | None:
    if labelled and words and not _is_finite(words[0]):
        return f"The label {quoted(words[0])} is not a finite number."
    seen = set()
    for word in words[labelled:]:
        index, _, value = word.partition(":")
        if not re.fullmatch(r"[0-9]{1,18}", index) or not _is_finite(value):
            return f"Expected index:value with a finite value, but found {quoted(word)}."
        if int(index) >= LARGEST_INDEX:
            return f"The feature index {index} is past the limit of {LARGEST_INDEX - 1:,}."
        if int(index) in seen:
            return f"Feature {index} is given twice."
        seen.add(int(index))
    return None


def _is_finite(word: str) -> bool:
    return re.fullmatch(PLAIN_NUMBER, word) is not None and math.isfinite(float(word))
