"""XMLBIF 0.3. Tables run with the child fastest, and then the last parent."""

import html
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.declarations import Declarations, as_network, rows_as_text
from beliefmesh.formats.text import PathLike, quoted, read_bytes
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import Model

HOLDS_NAMES = True
MOST_NESTING = 32


@dataclass(slots=True)
class _Element:
    tag: str
    line: int
    kind: str = ""
    pieces: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str, path: PathLike) -> "_Element":
        found = self.all(tag)
        if len(found) != 1:
            raise FormatError(path, f"{self.tag} must hold one <{tag}>, not {len(found)}.", self.line)
        return found[0]


def read(path: PathLike) -> BayesianNetwork:
    data = read_bytes(path)
    network = _parse(path, data).one("BIF", path).one("NETWORK", path)
    declared = Declarations(path, len(data), line_of=int)
    for old in network.all("PROBABILITY"):
        raise declared.error(
            old.line, "<PROBABILITY> belongs to XMLBIF 0.2. Save the network as version 0.3."
        )
    for variable in network.all("VARIABLE"):
        if variable.kind.lower() in ("decision", "utility"):
            raise declared.error(
                variable.line, f"Only chance variables are read, not {quoted(variable.kind)} ones."
            )
        states = [outcome.text for outcome in variable.all("OUTCOME")]
        declared.add_variable(variable.one("NAME", path).text, states, variable.line)
    for definition in network.all("DEFINITION"):
        child, table = definition.one("FOR", path).text, definition.one("TABLE", path)
        family = declared.family(child, [given.text for given in definition.all("GIVEN")], definition.line)
        numbers = declared.numbers(
            "".join(table.pieces), math.prod(family.shape), f"The table of {child}", table.line
        )
        declared.add_table(family._replace(place=table.line), numbers)
    return declared.finish("".join(name.text for name in network.all("NAME")))


def _parse(path: PathLike, data: bytes) -> _Element:
    """The document, with the line of each element, which ElementTree does not keep."""
    parser, stack = expat.ParserCreate(), [_Element("An XMLBIF file", 1)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MOST_NESTING:
            raise FormatError(
                path, f"Elements nest deeper than the limit of {MOST_NESTING}.", parser.CurrentLineNumber
            )
        element = _Element(
            tag.upper(), parser.CurrentLineNumber, attributes.get("TYPE", attributes.get("type", ""))
        )
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_entity(*_: object) -> None:
        raise FormatError(path, "Entity declarations are not allowed.", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except FormatError:
        raise
    except expat.ExpatError as error:
        raise FormatError(
            path, f"This is not well-formed XML: {expat.ErrorString(error.code)}.", error.lineno
        ) from None
    except (LookupError, ValueError) as error:
        raise FormatError(path, f"The declared encoding cannot be read: {error}.", 1) from None
    return stack[0]


def lines(model: Model) -> Iterator[str]:
    network = as_network(model, "An XMLBIF file")
    variables = network.variables
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n'
    yield _tag("NAME", network.name or "unknown")
    for variable in range(len(variables)):
        outcomes = "".join(_tag("OUTCOME", state) for state in variables.state_labels(variable))
        yield f'<VARIABLE TYPE="nature">\n{_tag("NAME", variables.label(variable))}{outcomes}</VARIABLE>\n'
    for variable in range(len(variables)):
        given = "".join(_tag("GIVEN", str(parent)) for parent in network.parents(variable))
        yield f"<DEFINITION>\n{_tag('FOR', variables.label(variable))}{given}  <TABLE>\n"
        yield from (f"    {row}\n" for row in rows_as_text(network.cpt(variable), " "))
        yield "  </TABLE>\n</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


def _tag(tag: str, name: str) -> str:
    if name != name.strip() or re.search(r"[\x00-\x08\x0b-\x1f]", name):
        raise InputError(
            f"XMLBIF cannot hold the name {name!r}, with its control characters or outer spaces."
        )
    return f"  <{tag}>{html.escape(name, quote=False)}</{tag}>\n"
