"""Hugin's NET language, for networks of discrete chance nodes. Tables run with the child fastest."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from beliefmesh.formats.declarations import (
    STRING,
    Declarations,
    as_network,
    hide_string,
    shown,
    string_literal,
)
from beliefmesh.formats.text import PathLike, line_at, quoted, read_text
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.graph import Model

HOLDS_NAMES = True

_STRING_OR_COMMENT = re.compile(rf'{STRING}|".*|(?:%|//)[^\n]*', re.DOTALL)
_BLOCK = re.compile(r"\s*+([^{};]*+)\{([^{}]*+)\}")
_CLASS = re.compile(r"\s*+class\s++(\w++)\s*+\{(?:[^{}=;]*+=[^{};]*+;)*+")
_NODE = re.compile(r"(?:discrete\s++)?node\s++(\S++)", re.IGNORECASE)
_POTENTIAL = re.compile(r"potential\s*+\(\s*+([^\s|()]++)\s*+(?:\|([^|()]*+))?\)", re.IGNORECASE)
_FULL_NAME = "beliefmesh_name"  # an attribute of ours, for names that are not identifiers
_PATTERN_FOR_ATTRIBUTE = {
    name: re.compile(rf"\b{name}\s*+=\s*+([^;]*+)", re.IGNORECASE)
    for name in ("name", "states", "state_values", "data", _FULL_NAME)
}
_LIST = re.compile(r"\(([^()]*+)\)")
_KEYWORDS = "class continuous data decision discrete function instance net node potential temporal utility"


def read(path: PathLike) -> BayesianNetwork:
    """As in Hugin, each row is rescaled to sum to 1, and a potential without data is uniform."""
    text = _STRING_OR_COMMENT.sub(
        lambda match: hide_string(match[0]) if match[0][0] == '"' else "", read_text(path)
    )
    declared = Declarations(path, len(text), partial(line_at, text))
    declared.check_quotes_closed(text)
    wrapper = _CLASS.match(text)
    name, name_for_node, potentials = wrapper[1] if wrapper else "", {}, []
    for block in _blocks(text, wrapper.end() if wrapper else 0, declared):
        head = block[1].strip()
        if node := _NODE.fullmatch(head):
            name_for_node[node[1]] = _text_attribute(block, _FULL_NAME) or shown(node[1])
            declared.add_variable(name_for_node[node[1]], _read_states(block), block.start(1))
        elif potential := _POTENTIAL.fullmatch(head):
            potentials.append((block, [potential[1], *(potential[2] or "").replace(",", " ").split()]))
        elif head.lower() == "net":
            name = _text_attribute(block, "name")
        else:
            cause = f"Expected a discrete node or its potential, but found {quoted(shown(head))}."
            raise declared.error(block.start(1), cause)
    for block, nodes in potentials:
        child, *parents = (name_for_node.get(node, shown(node)) for node in nodes)
        family = declared.family(child, parents, block.start(1))
        declared.add_table(family, _read_rows(block, child, family.shape, declared))
    return declared.finish(name, rescale=True)


def _blocks(text: str, at: int, declared: Declarations) -> Iterator[re.Match[str]]:
    ending = "}" if at else ""
    while block := _BLOCK.match(text, at):
        yield block
        at = block.end()
    if (rest := text[at:].lstrip()).rstrip() != ending:
        cause = f"Expected a block in braces, but found {quoted(shown(rest))}. Is the file truncated?"
        raise declared.error(len(text) - len(rest), cause)


def _attribute(block: re.Match[str], name: str) -> re.Match[str] | None:
    return _PATTERN_FOR_ATTRIBUTE[name].search(block.string, *block.span(2))


def _text_attribute(block: re.Match[str], name: str) -> str:
    found = _attribute(block, name) if name in block[2] else None
    return shown(found[1].strip()) if found else ""


def _words(block: re.Match[str], name: str) -> list[str]:
    found = _attribute(block, name)
    inside = _LIST.match(found[1]) if found else None
    return [shown(word) for word in inside[1].replace(",", " ").split()] if inside else []


def _read_states(block: re.Match[str]) -> list[str]:
    """Numbered and interval nodes may leave their states' names empty."""
    states = _words(block, "states")
    if any(states):
        return states
    values = _words(block, "state_values")
    if len(values) == len(states) + 1:
        return [f"{low} - {high}" for low, high in pairwise(values)]
    return values if len(values) == len(states) else [str(state) for state in range(len(states))]


def _read_rows(
    block: re.Match[str], child: str, shape: tuple[int, ...], declared: Declarations
) -> NDArray[np.float64]:
    data = _attribute(block, "data")
    if data is None:
        if block[2].strip():
            raise declared.error(
                block.start(1), f"The potential of {child} has no data. Expressions are not read."
            )
        return np.full(shape, 1 / shape[-1])
    numbers = data[1].replace("(", " ").replace(")", " ")
    return declared.numbers(numbers, math.prod(shape), f"The potential of {child}", data.start(1))


def lines(model: Model) -> Iterator[str]:
    network = as_network(model, "A Hugin file")
    variables = network.variables
    names = [variables.label(variable) for variable in range(len(variables))]
    nodes = _identifiers(names)
    yield f"net\n{{\n  name = {string_literal(network.name or 'unknown')};\n}}\n"
    for variable, (node, name) in enumerate(zip(nodes, names, strict=True)):
        states = " ".join(map(string_literal, variables.state_labels(variable)))
        full_name = "" if node == name else f"  {_FULL_NAME} = {string_literal(name)};\n"
        yield f"\nnode {node}\n{{\n  label = {string_literal(name)};\n  states = ({states});\n{full_name}}}\n"
    for variable, node in enumerate(nodes):
        parents = " ".join(nodes[variables.id_of(parent)] for parent in network.parents(variable))
        nested = (
            str(network.cpt(variable).tolist())
            .replace("], ", "]\n    ")
            .translate(str.maketrans("[]", "()", ","))
        )
        yield f"\npotential ({node}{' | ' if parents else ''}{parents})\n{{\n  data = {nested};\n}}\n"


def _identifiers(names: list[str]) -> list[str]:
    """A distinct C identifier for each name: the name itself where it is one."""
    taken, nodes = set(names), []
    for index, name in enumerate(names):
        node = name
        if not (name.isascii() and name.isidentifier()) or name in _KEYWORDS.split():
            node = f"n{index}_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            while node in taken:
                node += "_"
        nodes.append(node)
    return nodes
