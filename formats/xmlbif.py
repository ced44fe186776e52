"""XMLBIF 0.3. Tables run with the child fastest, and then the last parent."""

import html
import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.declarations import Declarations, as_network, rows_as_text
from beliefmesh.formats.text import PathLike, quoted, read_bytes
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import Model

HOLDS_NAMES = True
MOST_NESTING = 32
_TOO_DEEP = f"Elements nest deeper than the limit of {MOST_NESTING}."
_CHUNK = 1 << 20


def read(path: PathLike) -> BayesianNetwork:
    data = read_bytes(path)
    document = _Document(path, data)
    network = document.one(document.one(document.root, "BIF"), "NETWORK")
    place_of, declared = document.place_of, Declarations(path, len(data), document.line_of)
    for old in network.findall("PROBABILITY"):
        raise document.error(old, "<PROBABILITY> belongs to XMLBIF 0.2. Save the network as version 0.3.")
    for variable in network.findall("VARIABLE"):
        if (kind := variable.get("TYPE", variable.get("type", ""))).lower() in ("decision", "utility"):
            raise document.error(variable, f"Only chance variables are read, not {quoted(kind)} ones.")
        name = _text(document.one(variable, "NAME")).strip()
        declared.add_variable(name, _words(variable, "OUTCOME"), place_of[variable])
    for definition in network.findall("DEFINITION"):
        child, table = _text(document.one(definition, "FOR")).strip(), document.one(definition, "TABLE")
        family = declared.family(child, _words(definition, "GIVEN"), place_of[definition])
        numbers = declared.numbers(
            _text(table), math.prod(family.shape), f"The table of {child}", place_of[table]
        )
        declared.add_table(family._replace(place=place_of[table]), numbers)
    return declared.finish("".join(_words(network, "NAME")))


def _text(element: Element) -> str:
    """An element's own text, without that of the elements inside it."""
    text = element.text or ""
    return text + "".join(child.tail or "" for child in element) if len(element) else text


def _words(parent: Element, tag: str) -> list[str]:
    return [_text(element).strip() for element in parent.findall(tag)]


class _Document:
    """The elements, with tags in upper case. A place counts them in order. Only errors need lines."""

    def __init__(self, path: PathLike, data: bytes) -> None:
        self._path, self._data = path, data
        self.root = _parse(path, data)
        self.place_of = {element: place for place, element in enumerate(self.root.iter())}
        level = list(self.root)
        for _ in range(MOST_NESTING):
            for element in level:
                element.tag = element.tag.upper()
            level = [child for element in level for child in element]
        if level:
            raise self.error(level[0], _TOO_DEEP)

    def one(self, parent: Element, tag: str) -> Element:
        if len(found := parent.findall(tag)) != 1:
            raise self.error(parent, f"{parent.tag} must hold one <{tag}>, not {len(found)}.")
        return found[0]

    def error(self, element: Element, cause: str) -> FormatError:
        return FormatError(self._path, cause, self.line_of(self.place_of[element]))

    def line_of(self, place: int) -> int:
        parser, starts = expat.ParserCreate(), [1]
        parser.StartElementHandler = lambda *_: starts.append(parser.CurrentLineNumber)
        parser.Parse(self._data, True)
        return starts[place]


def _parse(path: PathLike, data: bytes) -> Element:
    """ElementTree's own parser has no hook for entity declarations."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    root = builder.start("An XMLBIF file", {})

    def refuse_entity(*_: object) -> None:
        raise FormatError(path, "Entity declarations are not allowed.", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    try:
        for start in range(0, len(data), _CHUNK):
            parser.Parse(data[start : start + _CHUNK], False)
            if _ends_too_deep(root):  # before endless nesting takes the memory
                raise FormatError(path, _TOO_DEEP, parser.CurrentLineNumber)
        parser.Parse(b"", True)
    except FormatError:
        raise
    except expat.ExpatError as error:
        raise FormatError(
            path, f"This is not well-formed XML: {expat.ErrorString(error.code)}.", error.lineno
        ) from None
    except (LookupError, ValueError) as error:
        raise FormatError(path, f"The declared encoding cannot be read: {error}.", 1) from None
    return root


def _ends_too_deep(element: Element) -> bool:
    for _ in range(MOST_NESTING + 1):
        if not len(element):
            return False
        element = element[-1]
    return True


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
