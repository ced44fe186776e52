"""What the readers of BIF, XMLBIF and Hugin files share: named variables and their tables."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError, suggest
from beliefmesh.formats.factor_list import MOST_ARITY, check_declared
from beliefmesh.formats.numbers import first_non_number, parse_numbers
from beliefmesh.formats.text import PathLike, quoted
from beliefmesh.nodes.bayesian import BayesianNetwork, RowError
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.graph import FactorGraph, Model

# Inside quotes, punctuation and spaces are swapped for Unicode noncharacters, which are meant for such
# internal use. A quoted name is then one plain word, and the text can be cut up with str.split.
_PUNCTUATION = ' \t\n\xa0{}()[];,|="%'
_QUOTE = "\ufdef"
_HIDE = {ord(mark): 0xFDD0 + index for index, mark in enumerate(_PUNCTUATION)}
_SHOW = {**{code: mark for mark, code in _HIDE.items()}, ord(_QUOTE): None}
_ESCAPE = re.compile(r'\\(["\\])')
STRING = r'"(?:[^"\\]|\\.)*+"'
_WHOLE_STRING = re.compile(STRING, re.DOTALL)


def hide_string(literal: str) -> str:
    """A quoted string as one word with no punctuation, followed by as many line ends as it held.

    A string that is never closed is left as it is, for `Declarations.check_quotes_closed` to find.
    """
    if not _WHOLE_STRING.fullmatch(literal):
        return literal
    word = (_ESCAPE.sub(r"\1", literal[1:-1]) if "\\" in literal else literal[1:-1]).translate(_HIDE)
    return f" {_QUOTE}{word}{_QUOTE} " + "\n" * literal.count("\n")


def shown(word: str) -> str:
    """The name that a word stands for, whether it was quoted or not."""
    return word if word.isascii() else word.translate(_SHOW)


def string_literal(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


class Family(NamedTuple):
    """A variable and its parents, as the head of a table names them."""

    child: str
    parents: Sequence[str]
    shape: tuple[int, ...]
    place: int


_Preparation = Callable[[NDArray[np.float64]], NDArray[np.float64]]


class _Table(NamedTuple):
    family: Family
    values: NDArray[np.float64]
    place_of_row: Callable[[int], int] | None


class Declarations:
    """Builds a network from a file's declarations. `line_of` turns a reader's places into lines."""

    def __init__(self, path: PathLike, file_size: int, line_of: Callable[[int], int]) -> None:
        self._graph = FactorGraph()  # checks and keeps the variables
        self._tables: list[_Table] = []
        self.states_for_name: dict[str, dict[str, int]] = {}  # each state's index, in order
        self._path, self._file_size, self._line_of = path, file_size, line_of
        self._place_for_name: dict[str, int] = {}
        self._entries = 0

    def error(self, place: int, cause: str) -> FormatError:
        return FormatError(self._path, shown(cause), self._line_of(place))

    def check_quotes_closed(self, hidden_text: str) -> None:
        if (quote := hidden_text.find('"')) >= 0:
            raise self.error(quote, "A quotation mark is never closed.")

    def add_variable(self, name: str, states: Sequence[str], place: int) -> None:
        if not states:
            raise self.error(place, f"Variable {quoted(name)} has no states.")
        try:
            self._graph.add_variable(name, states)
        except InputError as error:
            raise self.error(place, str(error)) from None
        self.states_for_name[name] = {state: index for index, state in enumerate(states)}
        self._place_for_name[name] = place

    def family(self, child: str, parents: Sequence[str], place: int) -> Family:
        """Check the names at the head of a table, and the size that they imply."""
        if len(parents) >= MOST_ARITY:
            raise self.error(place, f"{child} has {len(parents)} parents. The limit is {MOST_ARITY - 1}.")
        try:
            shape = tuple(len(self.states_for_name[name]) for name in (*parents, child))
        except KeyError as error:
            name = error.args[0]
            cause = f"No variable {quoted(name)} is declared. {suggest(name[:200], self.states_for_name)}"
            raise self.error(place, cause) from None
        self._entries += min(math.prod(shape), 10**300)
        check_declared(self._path, self._entries, self._file_size, "table entries")
        return Family(child, parents, shape, place)

    def numbers(self, text: str, count: int, what: str, place: int) -> NDArray[np.float64]:
        """Exactly `count` numbers, with spaces or commas between them."""
        text = text.replace(",", " ")
        try:
            values = parse_numbers(text)
        except ValueError:
            word = first_non_number(text)
            line = self._line_of(place) + text.count("\n", 0, word.start())
            raise FormatError(self._path, f"{quoted(shown(word[0]))} is not a number.", line) from None
        if len(values) != count:
            raise self.error(place, f"{what} needs {count:,} numbers, but has {len(values):,}.")
        return values

    def add_table(
        self, family: Family, table: NDArray[np.float64], place_of_row: Callable[[int], int] | None = None
    ) -> None:
        """Add a table whose entries run with the child fastest. `finish` checks it."""
        self._tables.append(_Table(family, table.reshape(family.shape), place_of_row))

    def finish(self, name: str, rescale: bool = False) -> BayesianNetwork:
        """With `rescale`, rows are weights, which need not sum to 1."""
        if not self.states_for_name:
            raise FormatError(self._path, "The file declares no variables.", 1)
        prepared = _rescaled if rescale else np.asarray
        try:
            network = BayesianNetwork.from_factors(self._grouped(prepared))
        except InputError:
            network = self._table_by_table(prepared)
        network.name = name
        return network

    def _grouped(self, prepared: _Preparation) -> FrozenGraph:
        """Tables of one shape are checked together, which is quicker but does not tell a fault's place."""
        variables = self._graph.variables
        ids, tables_for_shape = variables.id_for_name, defaultdict(list)
        for table in sorted(self._tables, key=lambda table: ids[table.family.child]):
            tables_for_shape[table.family.shape].append(table)
        groups = []
        for tables in tables_for_shape.values():
            names = [(*table.family.parents, table.family.child) for table in tables]
            scopes = np.array([[ids[name] for name in scope] for scope in names], dtype=np.int32)
            values = prepared(np.array([table.values for table in tables]))
            groups.append(FactorGroup(scopes[:, -1].astype(np.int64), scopes, values, is_log=False))
        return FrozenGraph(variables, tuple(groups))

    def _table_by_table(self, prepared: _Preparation) -> BayesianNetwork:
        network, tableless = BayesianNetwork(), dict(self._place_for_name)
        for name, states in self.states_for_name.items():
            network.add_variable(name, states)
        for family, values, place_of_row in self._tables:
            try:
                network.add_cpt(family.child, family.parents, prepared(values))
            except RowError as error:
                raise self.error(
                    place_of_row(error.row) if place_of_row else family.place, str(error)
                ) from None
            except InputError as error:
                raise self.error(family.place, str(error)) from None
            del tableless[family.child]
        for name, place in tableless.items():
            raise self.error(place, f"Variable {name} has no probability table. Is the file truncated?")
        return network


def _rescaled(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows that cannot be rescaled are left for the network to refuse."""
    with np.errstate(all="ignore"):
        sums = tables.sum(axis=-1, keepdims=True)
        if not (is_off := abs(sums - 1) > 1e-9).any():
            return tables
        is_off &= (tables.min(axis=-1, keepdims=True) >= 0) & (sums > 0) & (sums < np.inf)
        return np.where(is_off, tables / sums, tables)


def as_network(model: Model, file: str) -> BayesianNetwork:
    """The model as a Bayesian network, for a `file` that can hold nothing else."""
    if isinstance(model, BayesianNetwork):
        return model
    try:
        return BayesianNetwork.from_factors(model)
    except InputError as error:
        raise InputError(
            f"{file} holds only a Bayesian network, with one conditional table for each variable, and this "
            f"model is not one. {error} Write it as .uai or .fg."
        ) from None


def rows_as_text(table: NDArray[np.float64], separator: str) -> list[str]:
    """Each row of a table, with as many digits as reading it back exactly needs."""
    template = separator.join(["%r"] * table.shape[-1])
    return [template % tuple(row) for row in table.reshape(-1, table.shape[-1]).tolist()]
