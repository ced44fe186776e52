"""The Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and aGrUM write it."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import suggest
from beliefmesh.formats.bif_plain import read_plain
from beliefmesh.formats.declarations import (
    STRING,
    Declarations,
    Family,
    as_network,
    hide_string,
    rows_as_text,
    shown,
    string_literal,
)
from beliefmesh.formats.numbers import parse_numbers
from beliefmesh.formats.text import PathLike, line_at, quoted, read_text
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import Model

HOLDS_NAMES = True

# A // after a colon is part of an address in a property. An open /* or " runs on, to be reported later.
_STRING_OR_COMMENT = re.compile(
    rf'{STRING}|".*|(?<!:)//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*+[#%][^\n]*', re.S | re.M
)
_BLOCK = re.compile(
    r"[\s;]*+(network|variable|probability)\b([^{};]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}", re.IGNORECASE
)
_TYPE = re.compile(
    r"(?:^|;)\s*+type\s++discrete\s*+(?:\[\s*+(\d{1,9})\s*+\])?\s*+\{([^{}]*+)\}", re.IGNORECASE
)
_KEYWORD = re.compile(r"\s*+([a-z]*+)", re.IGNORECASE)


class _Block(NamedTuple):
    kind: str
    head: str
    body: str
    place: int
    body_place: int


def read(path: PathLike) -> BayesianNetwork:
    text = read_text(path)
    return read_plain(text) or _read_any(path, text)


def _read_any(path: PathLike, text: str) -> BayesianNetwork:
    if any(mark in text for mark in ('"', "//", "/*", "#", "%")):
        text = _STRING_OR_COMMENT.sub(_hide, text)
    declared = Declarations(path, len(text), partial(line_at, text))
    blocks, name = list(_blocks(text, declared)), ""
    for block in blocks:
        if block.kind == "network":
            name = shown(block.head)
        elif block.kind == "variable":
            declared.add_variable(shown(block.head), _read_states(block, declared), block.place)
    for block in blocks:
        if block.kind == "probability":
            table = _Table(block, declared)
            declared.add_table(table.family, table.read(), table.place_of_row)
    return declared.finish(name)


def _hide(match: re.Match[str]) -> str:
    found = match[0]
    return hide_string(found) if found.startswith('"') else " " + "\n" * found.count("\n")


def _blocks(text: str, declared: Declarations) -> Iterator[_Block]:
    declared.check_quotes_closed(text)
    at = 0
    while match := _BLOCK.match(text, at):
        yield _Block(match[1].lower(), match[2].strip(), match[3], match.start(1), match.start(3))
        at = match.end()
    if rest := text[at:].lstrip().lstrip(";").lstrip():
        word = rest.split(maxsplit=1)[0]
        if word.lower() in ("network", "variable", "probability"):
            cause = f"The braces of this {word} block do not match. Is the file truncated?"
        else:
            cause = f"Expected network, variable or probability, but found {quoted(shown(word))}."
        raise declared.error(len(text) - len(rest), cause)


def _names(text: str, count: int | None = None) -> list[str]:
    """A list with commas, whose names may hold spaces; or, if that is not `count` long, with spaces."""
    words = [word for part in text.split(",") if (word := part.strip())]
    if len(words) != count and (count is not None or len(words) == 1):
        spaced = text.replace(",", " ").split()
        words = spaced if count in (None, len(spaced)) else words
    return words if text.isascii() else [shown(word) for word in words]


def _read_states(block: _Block, declared: Declarations) -> list[str]:
    match = _TYPE.search(block.body)
    if match is None:
        cause = (
            f"Variable {quoted(shown(block.head))} needs a line such as: type discrete [ 2 ] {{ yes, no }};"
        )
        raise declared.error(block.place, cause)
    count = None if match[1] is None else int(match[1])
    states = _names(match[2], count)
    if count not in (None, len(states)):
        cause = f"Variable {block.head} declares {count} states, but lists {len(states)}."
        raise declared.error(block.body_place + match.start(2), cause)
    return states


def _read_family(block: _Block, declared: Declarations) -> Family:
    child, bar, parents = block.head[1:-1].partition("|")
    known = declared.states_for_name
    if not (block.head.startswith("(") and block.head.endswith(")") and child.strip(", \t\n")):
        raise declared.error(block.place, "A table starts with: probability ( child | parent, parent ) {")
    if bar or shown(child.strip()) in known:
        names = [shown(child.strip()), *_names(parents, 1 if shown(parents.strip()) in known else None)]
    else:
        names = _names(child) or [child]
    return declared.family(names[0], names[1:], block.place)


class _Table:
    """The statements of one probability block."""

    def __init__(self, block: _Block, declared: Declarations) -> None:
        self.family = _read_family(block, declared)
        self._block, self._declared = block, declared
        self._states = [declared.states_for_name[name] for name in self.family.parents]
        self._statements = block.body.split(";")
        self._height, self._width = math.prod(self.family.shape[:-1]), self.family.shape[-1]
        self._statement_for_row: dict[int, int] = {}
        self._rows: list[str] = []
        self._whole: NDArray[np.float64] | None = None
        self._default: NDArray[np.float64] | None = None

    def read(self) -> NDArray[np.float64]:
        """One row for each combination of the parents' states."""
        self._sort_statements()
        table = np.empty((self._height, self._width))
        others = self._default if self._whole is None else self._whole
        if others is not None:
            table[:] = others
        elif len(self._rows) < self._height:
            row = next(row for row in range(self._height) if row not in self._statement_for_row)
            indices = np.unravel_index(row, self.family.shape[:-1])
            label = ", ".join(
                list(states)[int(index)] for states, index in zip(self._states, indices, strict=True)
            )
            raise self._declared.error(self._block.place, f"{self.family.child} has no row for ({label}).")
        if self._rows:
            table[list(self._statement_for_row)] = self._row_numbers()
        return table

    def place_of_row(self, row: int) -> int:
        return (
            self._place(self._statement_for_row[row]) if row in self._statement_for_row else self._block.place
        )

    def _place(self, index: int) -> int:
        statement = self._statements[index]
        before = sum(map(len, self._statements[:index])) + index
        return self._block.body_place + before + len(statement) - len(statement.lstrip())

    def _sort_statements(self) -> None:
        row_for_label = self._usual_labels()
        for index, statement in enumerate(self._statements):
            head, _, numbers = statement.rpartition(")")
            label = head.lstrip()
            row = row_for_label.get(label)
            if row is None:
                if not label.startswith("("):
                    self._read_keyword_statement(index)
                    continue
                row = self._row_of(label[1:], index)
            if self._statement_for_row.setdefault(row, index) != index:
                raise self._declared.error(self._place(index), f"The row {label}) is given twice.")
            self._rows.append(numbers)

    def _usual_labels(self) -> dict[str, int]:
        """The rows' labels as nearly all files spell them, which saves taking each one apart."""
        if self._height > len(self._statements) or not self._block.body.isascii():
            return {}
        return {"(" + ", ".join(states): row for row, states in enumerate(product(*self._states))}

    def _row_of(self, label: str, index: int) -> int:
        names, row = _names(label, len(self._states)), 0
        if len(names) != len(self._states):
            cause = (
                f"A row of {self.family.child} starts with one state for each of its {len(self._states)} "
                f"parents, not {quoted(shown(label))}. Is a semicolon missing?"
            )
            raise self._declared.error(self._place(index), cause)
        for parent, states, name in zip(self.family.parents, self._states, names, strict=True):
            if name not in states:
                cause = f"Variable {parent} has no state {quoted(name)}. {suggest(name[:200], states)}"
                raise self._declared.error(self._place(index), cause)
            row = row * len(states) + states[name]
        return row

    def _read_keyword_statement(self, index: int) -> None:
        statement = self._statements[index].strip()
        match = _KEYWORD.match(statement)
        assert match is not None
        keyword, rest, child = match[1].lower(), statement[match.end() :], self.family.child
        if not statement or keyword == "property":
            return
        numbers, place = self._declared.numbers, self._place(index)
        if keyword == "table" and self._whole is None:  # the child changes slowest
            values = numbers(rest, self._height * self._width, f"The table of {child}", place)
            self._whole = values.reshape(self._width, self._height).T
        elif keyword == "default" and self._default is None:
            self._default = numbers(rest, self._width, f"The default row of {child}", place)
        else:
            cause = (
                f"Expected a row in brackets, one table or one default, but found {quoted(shown(statement))}."
            )
            raise self._declared.error(place, cause)

    def _row_numbers(self) -> NDArray[np.float64]:
        # A NaN closes each row, so that one pass reads all of them and still shows where each ends.
        try:
            text = " nan ".join([*self._rows, ""]).replace(",", " ")
            rows = parse_numbers(text).reshape(len(self._rows), self._width + 1)
            if not np.isnan(rows[:, :-1]).any():
                return rows[:, :-1]
        except ValueError:
            pass
        what, place = f"A row of {self.family.child}", self._block.body_place
        places = np.cumsum([place, *(len(statement) + 1 for statement in self._statements)]) - 1
        return np.array(
            [
                self._declared.numbers(numbers, self._width, what, places[index + 1] - len(numbers))
                for numbers, index in zip(self._rows, self._statement_for_row.values(), strict=True)
            ]
        )


def lines(model: Model) -> Iterator[str]:
    network = as_network(model, "A BIF file")
    variables = network.variables
    names = [_word(variables.label(variable)) for variable in range(len(variables))]
    states = [list(map(_word, variables.state_labels(variable))) for variable in range(len(variables))]
    yield f"network {_word(network.name or 'unknown')} {{\n}}\n"
    for name, own in zip(names, states, strict=True):
        yield f"variable {name} {{\n  type discrete [ {len(own)} ] {{ {', '.join(own)} }};\n}}\n"
    for variable, name in enumerate(names):
        parents = [variables.id_of(parent) for parent in network.parents(variable)]
        given = ", ".join(names[parent] for parent in parents)
        yield f"probability ( {name}{' | ' if parents else ''}{given} ) {{\n"
        labels = product(*(states[parent] for parent in parents))
        for label, row in zip(labels, rows_as_text(network.cpt(variable), ", "), strict=True):
            yield f"  ({', '.join(label)}) {row};\n" if parents else f"  table {row};\n"
        yield "}\n"


def _word(name: str) -> str:
    plain = re.fullmatch(r"[\w.+<>=/-]+", name) and "//" not in name
    return name if plain else string_literal(name)
