"""Results as data frames, and as tables in a notebook."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from beliefmesh.base.errors import InputError

MOST_ROWS, MOST_COLUMNS = 30, 12
_MOST_LETTERS = 60
_FACTS = ("method", "exact", "converged")


def shortened(name: object, most: int) -> str:
    """One printable line. The cut is in the middle, since long names tend to differ at their ends."""
    text = str(name)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
    return "".join(letter if letter.isprintable() else " " for letter in text)


def data_frame(columns: Mapping[Any, Any], result: object = None) -> Any:
    """A pandas frame with copies of these columns. Its `attrs` say how far `result` can be trusted."""
    try:
        import pandas
    except ModuleNotFoundError:
        raise InputError("to_pandas needs pandas: pip install pandas") from None
    frame = pandas.DataFrame(columns)
    frame.attrs.update({name: getattr(result, name) for name in _FACTS if hasattr(result, name)})
    return frame


def html_table(caption: str, columns: Mapping[Any, Sequence[Any] | Any], count: int) -> str:
    """The first rows and columns of a table that has `count` rows. `columns` need hold no more than those."""
    names = list(columns)[:MOST_COLUMNS]
    rows = list(zip(*(columns[name][:MOST_ROWS] for name in names), strict=True))
    head = "".join(f"<th>{_cell(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(f'<td>{_cell(value)}</td>' for value in row)}</tr>" for row in rows)
    hidden = {"rows": count - len(rows), "columns": len(columns) - len(names)}
    more = " and ".join(f"{number:,} more {what}" for what, number in hidden.items() if number > 0)
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(caption)}</b></p>'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        + (f"<p>{more}: see <code>to_pandas()</code></p></div>" if more else "</div>")
    )


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else html.escape(shortened(value, _MOST_LETTERS))
