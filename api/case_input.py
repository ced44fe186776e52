"""Cases from a file, a data frame, a list of mappings or an array, as rows of state indices."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.formats.cells import folded, is_missing_number
from beliefmesh.formats.evidence import respelt
from beliefmesh.nodes.evidence import UNOBSERVED, Token, resolve_evidence, resolve_token
from beliefmesh.nodes.tables import as_numbers
from beliefmesh.nodes.variables import Variables

if TYPE_CHECKING:
    from beliefmesh.formats.table import Table

_ROW_LABEL = re.compile(r"|id|case|case[ _]?id|row|index|unnamed: \d+|__index_level_\d+__")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")  # how a column of integers with gaps gets saved


@dataclass(frozen=True)
class Column:
    """The distinct values of a column, and for each row which of them it holds."""

    values: list[Any]
    codes: NDArray[Any]


@dataclass(frozen=True)
class EncodedCases:
    """A case in `errors` has its message there, and its row means nothing. `labels` are the other columns.

    If any case has soft evidence, `likelihoods` is (cases, variables, states), with ones where there is none.
    """

    states: NDArray[np.int32]
    errors: dict[int, str]
    labels: dict[str, Column] = field(default_factory=dict)
    likelihoods: NDArray[np.float64] | None = None

    def rows(self, start: int, stop: int) -> EncodedCases:
        errors = {row - start: cause for row, cause in self.errors.items() if start <= row < stop}
        labels = {name: Column(label.values, label.codes[start:stop]) for name, label in self.labels.items()}
        likelihoods = None if self.likelihoods is None else self.likelihoods[start:stop]
        return EncodedCases(self.states[start:stop], errors, labels, likelihoods)


def load_cases(cases: Any) -> Any:
    """The table that a path names. Anything else is returned as it is."""
    if not isinstance(cases, str | os.PathLike):
        return cases
    from beliefmesh.formats.table import read_table

    return read_table(cases, header=True, keep_empty_rows=True)


def encode_cases(variables: Variables, cases: Any) -> EncodedCases:
    """Check cases against a model. A wrong column is an error, and a wrong cell spoils only its case."""
    cases = load_cases(cases)
    if isinstance(cases, np.ndarray):
        return _encode_likelihoods(variables, cases) if cases.ndim == 3 else _encode_array(variables, cases)
    if (columns := columns_of(cases)) is not None:
        try:
            return _encode_columns(variables, columns)
        except InputError as error:
            raise InputError(f"{cases.path}: {error}" if is_table(cases) else str(error)) from None
    if not isinstance(cases, Iterable):
        raise InputError(f"Cases are a path, a data frame, a list of mappings or an array, not {cases!r}.")
    return _encode_mappings(variables, list(cases))


def is_table(cases: Any) -> bool:
    return hasattr(cases, "line_runs")


def columns_of(cases: Any) -> list[tuple[Any, Column]] | None:
    """The named columns of a table, a data frame or a mapping of lists. None for anything else."""
    if is_table(cases):
        return [(Token(name), _table_column(cases, index)) for index, name in enumerate(cases.names)]
    if hasattr(cases, "to_pydict"):
        cases = cases.to_pydict()
    if not hasattr(cases, "items"):
        return None
    columns = [(name, _listed_column(name, cells)) for name, cells in cases.items()]
    if len({len(column.codes) for _, column in columns}) > 1:
        raise InputError("The columns of the cases differ in length.")
    return columns


def cell_text(value: Any) -> str:
    """A cell as it would stand in a file. An empty one is the empty string."""
    if _is_gap(value):
        return ""
    text = str(value).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _is_gap(value: Any) -> bool:
    """None, NaN or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value)


def _table_column(table: "Table", index: int) -> Column:
    coded = table.text(index).fill_null("").combine_chunks().dictionary_encode()
    return Column(
        coded.dictionary.to_pylist(), np.from_dlpack(coded.indices) if len(coded) else np.empty(0, int)
    )


def _listed_column(name: Any, cells: Any) -> Column:
    if isinstance(cells, Column):
        return cells
    if isinstance(cells, str) or not isinstance(cells, Iterable):
        raise InputError(f"Column {name!r} must hold a value for each case. For one case, pass [mapping].")
    if hasattr(cells, "factorize"):
        codes, values = cells.factorize()
        return Column([*values.tolist(), None], codes)  # pandas codes a gap as -1
    code_for_value: dict[Any, int] = {}
    codes = [
        code_for_value.setdefault(None if _is_gap(cell) else cell, len(code_for_value)) for cell in cells
    ]
    return Column(list(code_for_value), np.array(codes, dtype=np.int64))


def _unobserved(variables: Variables, count: int) -> NDArray[np.int32]:
    require_memory(4 * count * len(variables), f"Holding {count:,} cases of {len(variables):,} variables")
    return np.full((count, len(variables)), UNOBSERVED, dtype=np.int32)


def _encode_columns(variables: Variables, columns: list[tuple[Any, Column]]) -> EncodedCases:
    encoded = EncodedCases(_unobserved(variables, len(columns[0][1].codes) if columns else 0), {})
    seen: set[int] = set()
    strangers: list[tuple[str, Column, InputError]] = []
    for name, column in columns:
        try:
            key = respelt(Token(name), variables.id_for_name) if isinstance(name, str) else name
            variable = resolve_token(variables, key)
        except InputError as error:
            strangers.append((str(name), column, error))
            continue
        if variable in seen:
            raise InputError(f"The cases have two columns for {variables.label(variable)}.")
        seen.add(variable)
        _encode_column(variables, variable, column, encoded)
    for name, column, cause in strangers:
        is_label = _ROW_LABEL.fullmatch(folded(name))
        if not is_label and (not seen or _may_hold_a_variable(variables, seen, name, column)):
            raise InputError(
                f"The cases' column {name!r} names no variable: rename it, or remove it. {cause}"
            )
        encoded.labels[name or "id"] = column
    return encoded


def _may_hold_a_variable(variables: Variables, seen: set[int], name: str, column: Column) -> bool:
    """Whether a column's name or cells suit a variable that has no column, so that ignoring it is unsafe."""
    absent = [variable for variable in range(len(variables)) if variable not in seen]
    states = {folded(cell_text(state)) for variable in absent for state in variables.state_labels(variable)}
    if any(folded(cell_text(value)) in states for value in column.values):
        return True
    return bool(get_close_matches(folded(name), [folded(variables.label(v)) for v in absent], cutoff=0.75))


def _encode_column(variables: Variables, variable: int, column: Column, encoded: EncodedCases) -> None:
    states, causes = np.full(len(column.values), UNOBSERVED), {}
    for code, value in enumerate(column.values):
        try:
            states[code] = _state_in_cell(variables, variable, value)
        except InputError as error:
            causes[code] = str(error)
    encoded.states[:, variable] = states[column.codes]
    if causes:
        for row in np.flatnonzero(np.isin(column.codes, list(causes))).tolist():
            encoded.errors.setdefault(row, causes[column.codes[row]])


def _state_in_cell(variables: Variables, variable: int, value: Any) -> int:
    """A cell is a state's name, even where it was parsed as a number or a truth value."""
    names, text = variables.states_for_id.get(variable, ()), cell_text(value)
    if str(value) in names and value is not None:
        return names.index(str(value))
    alike = [state for state, name in enumerate(names) if folded(cell_text(name)) == folded(text)]
    if len(alike) == 1:
        return alike[0]
    if not alike and is_missing_number(text):
        return UNOBSERVED
    if (spelt := respelt(text, names)) != text:
        return names.index(spelt)
    is_index = not names or (not isinstance(value, str) and not any(map(str.isdecimal, names)))
    if isinstance(value, bool) and not names:
        return variables.state_index(variable, int(value))
    return variables.state_index(variable, int(text) if is_index and text.isdecimal() else text)


def _encode_mappings(variables: Variables, cases: list[Any]) -> EncodedCases:
    encoded, likelihoods = EncodedCases(_unobserved(variables, len(cases)), {}), None
    for row, case in enumerate(cases):
        if not hasattr(case, "items"):
            raise InputError(f"Each case in a list is a mapping from variable to state, not {case!r}.")
        try:
            evidence = resolve_evidence(
                variables,
                {
                    key: state
                    for key, state in case.items()
                    if isinstance(state, np.ndarray) or cell_text(state)
                },
            )
        except InputError as error:
            encoded.errors[row] = str(error)
            continue
        encoded.states[row, list(evidence.hard)] = list(evidence.hard.values())
        for variable, weights in evidence.soft.items():
            if likelihoods is None:
                shape = (len(cases), len(variables), int(variables.cardinalities.max()))
                require_memory(8 * math.prod(shape), f"Holding the soft evidence of {len(cases):,} cases")
                likelihoods = np.ones(shape)
            likelihoods[row, variable, : len(weights)] = weights
    return replace(encoded, likelihoods=likelihoods)


def _encode_likelihoods(variables: Variables, cases: NDArray[Any]) -> EncodedCases:
    shape = (len(variables), int(variables.cardinalities.max(initial=1)))
    if cases.shape[1:] != shape:
        raise InputError(
            f"Likelihoods for cases need the shape (cases, {shape[0]}, {shape[1]}), not {cases.shape}."
        )
    likelihoods, errors = as_numbers(cases, "The array of likelihoods"), {}
    for row in np.flatnonzero(~((likelihoods > 0) & (likelihoods < np.inf)).all(axis=(1, 2))).tolist():
        try:
            resolve_evidence(variables, likelihoods[row])
        except InputError as error:
            errors[row] = str(error)
    return EncodedCases(_unobserved(variables, len(cases)), errors, likelihoods=likelihoods)


def _encode_array(variables: Variables, cases: NDArray[Any]) -> EncodedCases:
    if cases.ndim != 2 or cases.shape[1] != len(variables) or cases.dtype.kind not in "iu":
        raise InputError(
            f"An array of cases holds integers and has the shape (cases, {len(variables)}), with "
            f"{UNOBSERVED} for unobserved. This one holds {cases.dtype} and has the shape {cases.shape}."
        )
    wrong, errors = (cases < UNOBSERVED) | (cases >= variables.cardinalities), {}
    for row in np.flatnonzero(wrong.any(axis=1)).tolist():
        variable = int(wrong[row].argmax())
        errors[row] = f"Variable {variables.label(variable)} has no state {cases[row, variable]}."
    return EncodedCases(cases.astype(np.int32, order="C"), errors)
