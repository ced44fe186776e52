"""Files of observations: UAI .evid, NAME=STATE lines, JSON, and tables of two columns."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.cells import folded
from beliefmesh.formats.numbers import NumberFile, strip_comments
from beliefmesh.formats.text import PathLike, parse_json, quoted, read_text, suffix_of
from beliefmesh.nodes.evidence import Token, resolve_token
from beliefmesh.nodes.graph import MOST_VARIABLES
from beliefmesh.nodes.variables import Variables

Observation = tuple[Any, Any, int | None]
"""A variable, what was seen of it, and the line that says so."""

_STRING_OR_COMMENT = re.compile(r'("[^"]*+")|(?<!\S)(?:#|//).*')
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[ _](?=[^\W_])")  # only after a letter: 1_2 is not 12
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_VARIABLE_HEADINGS = ("variable", "var", "name", "node")
_STATE_HEADINGS = ("state", "value", "observed", "observation", "evidence")


def read_evidence(path: PathLike) -> dict[Any, Any]:
    """A mapping from variable to state. UAI files give integers, and the others give `Token`s."""
    evidence: dict[Any, Any] = {}
    for variable, state, line in _observations(path):
        if evidence.setdefault(variable, state) != state:
            cause = f"Variable {variable} is observed twice, as {evidence[variable]} and as {state}."
            raise FormatError(path, cause, line)
    return evidence


def parse_observation(text: str) -> tuple[Token, Token | list[float]]:
    """NAME=STATE, or NAME=[0.2, 0.8] for soft evidence. Either side may be in quotes."""
    match = re.fullmatch(r"""\s*+("[^"]*+"|'[^']*+'|[^=]++)\s*+=(.*)""", text, re.S)
    if match is None or not match[2].strip():
        raise InputError(f"An observation is written NAME=STATE, not {quoted(text.strip())}.")
    return _unquoted(match[1]), _state_or_likelihoods(match[2].strip())


def match_names(variables: Variables, observations: Iterable[tuple[Any, Any]]) -> dict[int, Any]:
    """Observations from a file or the command line, by variable id, with states spelt as the model does."""
    # The names of a libDAI model are its labels, and those are what a UAI evidence file lists.
    labelled = bool(variables.name_for_id) and all(map(str.isdecimal, variables.id_for_name))
    matched: dict[int, Any] = {}
    for key, state in observations:
        name = Token(key) if labelled else key
        variable = resolve_token(variables, respelt(name, variables.id_for_name))
        states = variables.states_for_id.get(variable, ())
        state = respelt(Token(state) if isinstance(state, bool) and states else state, states)
        if matched.setdefault(variable, state) != state:
            raise InputError(f"Variable {key} is observed twice, as {matched[variable]} and as {state}.")
    return matched


def respelt(word: Any, names: Collection[str]) -> Any:
    """`word`, or else the one name that differs from it only in letter case, spacing or underscores."""
    if not isinstance(word, str) or word in names:
        return word
    for key in (folded, _joined):
        wanted = key(word)
        if alike := [name for name in names if key(name) == wanted]:
            return Token(alike[0]) if len(alike) == 1 else word
    return word


def _joined(name: str) -> str:
    return _WORD_BREAK.sub("", folded(name))


def _unquoted(word: str) -> Token:
    word = word.strip()
    return Token(word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'" else word)


def _state_or_likelihoods(text: str) -> Token | list[float]:
    if text.startswith("[") and text.endswith("]"):
        try:
            return [float(word) for word in text[1:-1].split(",")]
        except ValueError:
            pass
    return _unquoted(text)


def _observations(path: PathLike) -> Iterable[Observation]:
    suffix = suffix_of(path)
    if suffix in _TABLE_SUFFIXES:
        return _from_table(path)
    text = read_text(path)
    if not text and suffix != ".evid":  # UAI collections do use empty files for no evidence
        raise FormatError(path, "The file is empty.")
    if suffix == ".json" or text.lstrip().startswith("{"):
        return _from_json(path, text)
    content = strip_comments(text)
    if "=" not in content and (suffix == ".evid" or re.fullmatch(r"[\d\s]*", content)):
        return _from_uai(NumberFile(path, content))
    return _from_lines(path, text)


def _from_uai(file: NumberFile) -> Iterator[Observation]:
    """`N variable state ...`, whose length is odd, or the same after a sample count of 1."""
    if len(file) == 0:
        return
    first = 1 if len(file) % 2 == 0 and file.values[0] == 1 else 0
    count = file.integer(first, "the number of observations", 0, MOST_VARIABLES)
    if len(file) - first - 1 != 2 * count:
        raise file.error(
            first,
            f"{count:,} observations need {2 * count:,} numbers, but {len(file) - first - 1:,} follow. "
            "An evidence file holds one sample.",
        )
    numbers = file.integers(np.arange(first + 1, len(file)), "an index", 0, MOST_VARIABLES).tolist()
    for variable, state in zip(numbers[::2], numbers[1::2], strict=True):
        yield variable, state, None


def _from_lines(path: PathLike, text: str) -> Iterator[Observation]:
    for number, line in enumerate(text.split("\n"), start=1):
        content = _STRING_OR_COMMENT.sub(r"\1", line)
        if content.strip():
            try:
                yield *parse_observation(content), number
            except InputError as error:
                raise FormatError(path, str(error), number) from None


def _from_json(path: PathLike, text: str) -> Iterator[Observation]:
    pairs = parse_json(path, text, tuple)  # not a dict, so that a repeated variable is noticed
    if not isinstance(pairs, tuple):
        raise FormatError(path, 'Evidence in JSON is one object, such as {"rain": "yes"}.')
    for variable, state in pairs:
        if type(state) in (str, int):
            yield Token(variable.strip()), Token(str(state).strip()), None
        elif isinstance(state, bool) or (isinstance(state, list) and {*map(type, state)} <= {int, float}):
            yield Token(variable.strip()), state, None
        elif state is not None:
            raise FormatError(path, f"The evidence on {variable} must be a state, or a list of likelihoods.")


def _from_table(path: PathLike) -> Iterator[Observation]:
    from beliefmesh.formats.table import read_table

    table = read_table(path, headings=_VARIABLE_HEADINGS)
    variable = next(filter(table.has_column, _VARIABLE_HEADINGS), 0)
    state = next(filter(table.has_column, _STATE_HEADINGS), None)
    if state is None and len(table.names) != 2:
        cause = (
            "Evidence in a table has two columns, variable and state. For a case in each row, use --cases."
        )
        raise FormatError(path, cause)
    states = table.text(1 - table.find(variable) if state is None else state).to_pylist()
    for row, (name, value) in enumerate(zip(table.text(variable).to_pylist(), states, strict=True)):
        if name is None:
            raise table.error(row, variable, "The variable's name is missing.")
        if value is not None:
            yield Token(name), _state_or_likelihoods(value), table.line(row)
