"""Columns of words among a table's features: categories, which are coded as 0 and 1, and identifiers."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError
from beliefmesh.formats.cells import folded
from beliefmesh.formats.data_record import marked_categories, object_array
from beliefmesh.formats.labels import checked_classes
from beliefmesh.formats.table import Table
from beliefmesh.formats.table_values import first_true
from beliefmesh.formats.text import quoted

MOST_CATEGORIES = 1000

_FEW = 10  # values, beyond which cells such as "12 kg" are quantities and not names of groups
_QUANTITY = re.compile(r"\W{0,3}\d[\d.,: ]*+\D{0,8}")
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(uu)?id)$|[a-z]I[dD]$")


def is_identifier(table: Table, column: int) -> bool:
    """Whether a column is named as in `id`, `customer_id` or `PassengerId`, and no value repeats."""
    if not _IDENTIFIER.search(table.names[column]):
        return False
    text = table.text(column)
    fractional = pc.any(pc.match_substring_regex(text, r"^[-+]?\d*[.,]\d*[1-9]\d*$")).as_py()
    return len(table) > 1 and not fractional and pc.count_distinct(text).as_py() == len(table)


def is_remark(table: Table, column: int) -> bool:
    """Whether a column has the same word in every row, and so says nothing about any."""
    return table.kind(column) == "text" and pc.count_distinct(table.text(column), "all").as_py() == 1


def categories_of(table: Table, column: int) -> list[str]:
    """The column's words, in order. Names, free text and numbers with units are refused."""
    cells = _cells(table, column).tolist()
    words = set(cells)
    if len(words) > _FEW and 2 * sum(bool(_QUANTITY.fullmatch(word)) for word in words) > len(words):
        table.numbers(column)  # raises, with the place of the first such cell
    if len(words) > min(MOST_CATEGORIES, len(cells) // 2):
        name = table.names[column]
        raise FormatError(
            table.path,
            f"Column {quoted(name)} has {len(words):,} different texts in {len(cells):,} rows, such as "
            f"{quoted(cells[0])}: too many for categories. Leave it out with --ignore {quoted(name)}.",
        )
    if not table.has_header and cells.count(cells[0]) == 1 and is_all_text(table):
        raise table.error(0, None, "This row may be a header. If it is, name a column with --target.")
    return sorted(set(checked_classes(object_array(cells), lambda row, why: table.error(row, column, why))))


def is_all_text(table: Table) -> bool:
    return all(table.kind(column) == "text" for column in range(len(table.names)))


def _cells(table: Table, column: int) -> NDArray[np.object_]:
    text = table.text(column)
    if (row := first_true(text.is_null())) is not None:
        raise table.error(row, column, "The value is missing. Fill it in, or leave the column out.")
    return object_array(text.to_pylist())


def indicators(table: Table, column: int, categories: Sequence[str]) -> NDArray[np.float64]:
    """A row of 0 and 1 for each marked category. A word that training never saw lies evenly between all."""
    cells, count = _cells(table, column).tolist(), len(categories)
    known = {folded(word): code for code, word in enumerate(categories)}
    known |= {word: code for code, word in enumerate(categories)}
    code_for_word = {word: known.get(word, known.get(folded(word), count)) for word in set(cells)}
    codes = np.array([code_for_word[cell] for cell in cells])
    if len(unseen := np.flatnonzero(codes == count)):
        cause = f"Training never saw {quoted(cells[unseen[0]])}. Rows with a new category: {len(unseen):,}."
        warnings.warn(str(table.error(int(unseen[0]), column, cause)), stacklevel=2)
    coding = np.c_[np.eye(count), np.full(count, 1 / count)]
    return coding[-len(marked_categories(categories)) :, codes]
