"""Data sets of strings: FASTA, and text with one item to a line."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import PLAIN_NUMBER, folded
from beliefmesh.formats.data_record import DataLayout, Dataset, composed, object_array, whole_if_possible
from beliefmesh.formats.text import PathLike, quoted, read_text

TARGET_HEADINGS = ("target", "label", "class", "y")
TEXT_HEADINGS = ("text", "sequence", "message", "sentence", "document", "tree", "string")
_IN_QUOTES = re.compile(r'"(?:[^"]|"")*+"')


def read_fasta(path: PathLike) -> Dataset:
    """The whole header is a sequence's label. Letters keep their case."""
    labels: list[str] = []
    pieces: list[list[str]] = []
    for number, raw in enumerate(read_text(path).split("\n"), start=1):
        line = raw.strip()
        if line.startswith(">"):
            labels.append(line[1:].strip())
            pieces.append([])
        elif line and line[0] not in ";#":
            if not pieces:
                raise FormatError(path, "A FASTA file starts with a header line, such as >label.", number)
            letters = line if line.isalpha() else "".join(line.split())
            if not letters.isalpha() and (odd := re.search(r"[^\w*.?-]", letters)):
                raise FormatError(path, f"A sequence cannot hold the character {quoted(odd[0])}.", number)
            pieces[-1].append(letters)
    if not labels:
        raise FormatError(path, "The file holds no sequences.", 1)
    return Dataset(object_array(["".join(parts) for parts in pieces]), _labels(labels), DataLayout("strings"))


def read_lines(path: PathLike, labelled: bool) -> Dataset:
    """Lines of `label<TAB>text`, or of text alone. Quotation marks within a text are part of it."""
    content = composed(read_text(path)).replace("\xa0", " ")
    lines = [(number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip()]
    if not lines:
        raise FormatError(path, "The file holds no rows.", 1)
    if not labelled:
        return Dataset(object_array([line.strip() for _, line in lines]), None, DataLayout("strings"))
    labels, texts = [], []
    for number, line in lines:
        label, tab, text = line.partition("\t")
        if tab and label.strip():
            labels.append(label.strip())
            texts.append(text.strip())
        elif not line.startswith("#"):
            raise FormatError(path, "Expected a label, a tab and then the text.", number)
    titles = next((row for row, text in enumerate(texts) if text), 0)
    if set(labels[:titles]).isdisjoint(labels[titles:]):  # a title has no text, and is not a label
        labels, texts = labels[titles:], texts[titles:]
    labels, texts = _unquoted(labels), _unquoted(texts)
    if labels and (folded(labels[0]) in TARGET_HEADINGS or folded(texts[0]) in TEXT_HEADINGS):
        start = int(labels[0] not in labels[1:])
        labels, texts = labels[start:], texts[start:]
    if not labels:
        raise FormatError(path, "The file holds no rows.", 1)
    return Dataset(object_array(texts), _labels(labels), DataLayout("strings"))


def _unquoted(cells: list[str]) -> list[str]:
    """The cells without CSV quoting, if every quotation mark among them is consistent with it."""
    if all(_IN_QUOTES.fullmatch(cell) for cell in cells if '"' in cell):
        return [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]
    return cells


def _labels(words: list[str]) -> NDArray[Any]:
    if all(re.fullmatch(PLAIN_NUMBER, word) for word in set(words)):
        return whole_if_possible(np.array(words, dtype=np.float64))
    return object_array(words)
