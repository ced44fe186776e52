"""A short cut for BIF files in bnlearn's plain layout, which most are in.

It parses all numbers at once and explains nothing: any other file, or any fault, is left to `bif`.
"""

import re
from collections import defaultdict
from itertools import product, repeat

import numpy as np

from beliefmesh.formats.factor_list import MOST_ARITY
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.frozen import FactorGroup, FrozenGraph
from beliefmesh.nodes.variables import Variables

_NAME = r"[\w.+<>=/-]++"
_NAMES = rf"{_NAME}(?:, {_NAME})*+"
_NETWORK = re.compile(rf"network ({_NAME}) \{{\n\}}\n")
_VARIABLE = re.compile(rf"variable ({_NAME}) \{{\n  type discrete \[ (\d++) \] \{{ ({_NAMES}) \}};\n\}}\n")
_TABLE = re.compile(rf"probability \( ({_NAME}) (?:\| ({_NAMES}) \) \{{|\) \{{\n  table)([^}}]*+)\}}\n")

Shape = tuple[int, ...]


def read_plain(text: str) -> BayesianNetwork | None:
    head = _NETWORK.match(text)
    if head is None or "//" in text:
        return None
    at, names, states, tables = head.end(), [], [], []
    while match := _VARIABLE.match(text, at):
        own = tuple(match[3].split(", "))
        if match[2] != str(len(set(own))) or len(set(own)) < len(own):
            return None
        names.append(match[1])
        states.append(own)
        at = match.end()
    while match := _TABLE.match(text, at):
        tables.append(match.groups(""))
        at = match.end()
    if text[at:].strip() or not 0 < len(tables) == len(set(names)) == len(names):
        return None
    sizes = np.array([len(own) for own in states], dtype=np.int32)
    variables = Variables(sizes, dict(enumerate(names)), dict(enumerate(states)))
    try:
        network = BayesianNetwork.from_factors(FrozenGraph(variables, _groups(variables, tables)))
    except KeyError, ValueError:
        return None
    network.name = head[1]
    return network


def _groups(variables: Variables, tables: list[tuple[str, ...]]) -> tuple[FactorGroup, ...]:
    id_for_name, states_for_id = variables.id_for_name, variables.states_for_id
    scopes_for_shape: dict[Shape, list[list[int]]] = defaultdict(list)
    rows_for_shape: dict[Shape, list[str]] = defaultdict(list)
    order_for_labels: dict[object, list[int]] = {}
    for child, parents, body in sorted(tables, key=lambda table: id_for_name[table[0]]):
        scope = [id_for_name[name] for name in (*parents.split(", "), child) if name]
        states = [states_for_id[variable] for variable in scope]
        *parts, rest = (body if parents else ")" + body).replace(")", ";").split(";")
        if rest != "\n" or len(scope) > MOST_ARITY or len(parts) != 2 * body.count(";"):
            raise ValueError(body)
        labels, rows = parts[::2], parts[1::2]
        if parents:
            key = (";".join(labels), *states[:-1])
            if key not in order_for_labels:
                order_for_labels[key] = _row_order(labels, states[:-1])
            rows = [rows[index] for index in order_for_labels[key]]
        shape = tuple(map(len, states))
        scopes_for_shape[shape].append(scope)
        rows_for_shape[shape] += rows
    return tuple(_group(shape, scopes, rows_for_shape[shape]) for shape, scopes in scopes_for_shape.items())


def _row_order(labels: list[str], states: list[tuple[str, ...]]) -> list[int]:
    """Where the file has each row, when rows are counted with the last parent fastest."""
    index_for_label = {label: index for index, label in enumerate(labels)}
    order = [index_for_label["\n  (" + ", ".join(combination)] for combination in product(*states)]
    if len(order) < len(labels):
        raise ValueError(labels)
    return order


def _group(shape: Shape, scopes: list[list[int]], rows: list[str]) -> FactorGroup:
    text = ",".join(rows)
    if set(map(str.count, rows, repeat(","))) != {shape[-1] - 1} or "_" in text:
        raise ValueError(text)
    values = np.array(text.split(","), dtype=np.float64).reshape(len(scopes), *shape)
    members = np.array(scopes, dtype=np.int32)
    return FactorGroup(members[:, -1].astype(np.int64), members, values, is_log=False)
