"""Known classes or prior probabilities, read by workers and matched to the nodes of a `BlockGraph`."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beliefmesh.base.errors import FormatError, InputError, suggest
from beliefmesh.formats import network_ids as ids
from beliefmesh.formats.cells import folded
from beliefmesh.formats.network_edges import grouped
from beliefmesh.formats.network_graph import BlockGraph, columns_from, put_checked
from beliefmesh.formats.network_location import Location
from beliefmesh.formats.network_store import Array, Slice, Store, Workshop, run_stage, slices_by_block
from beliefmesh.formats.table import Table, scan_table
from beliefmesh.formats.table_values import first_true
from beliefmesh.formats.text import quoted

MOST_CLASSES = 1000
NODE_NAMES = ("node", "id", "node_id", "nodeid", "vertex")
_LABEL_NAMES = ("label", "class", "category", "target", "community")
_UNKNOWN = r"^(NA|<NA>|\?|(?i:#?n/a|nan|null))$"

TableSource = Callable[[], Iterable[Table]]


class Known(NamedTuple):
    """`counts` are the nodes of each class, by their likeliest one for priors. `strangers` are in no edge."""

    classes: list[str]
    counts: NDArray[np.int64]
    strangers: int


class _Rows(NamedTuple):
    """One task's rows. Their values index `classes` or, for priors, have a column for each."""

    name: str
    classes: list[str]
    files: list[str]
    given: int
    example: object
    cuts: NDArray[np.int64]


def table_sources(files: Sequence[tuple[Location, int]]) -> list[TableSource]:
    return [partial(_scan_files, group) for group in grouped(files)]


def _scan_files(files: Sequence[Location]) -> Iterator[Table]:
    for file in files:
        yield from scan_table(file.path, headings=(*NODE_NAMES, *_LABEL_NAMES), filesystem=file.filesystem)


def attach_known(
    graph: BlockGraph,
    sources: Sequence[TableSource],
    workshop: Workshop,
    *,
    priors: bool,
    classes: list[str] | None,
    from_files: bool,
) -> tuple[BlockGraph, Known]:
    """The graph with a column "classes", which is -1 for other nodes, and for priors one called "priors".

    Without given `classes`, they are those of the priors, or of the labelled nodes that the graph has.
    """
    store, executor = workshop
    read = run_stage(
        "Reading labels", executor, _read, enumerate(sources), len(sources), graph, store, priors
    )
    tasks = [rows for rows in read if rows]
    if not tasks:
        raise InputError("No node has a label or a prior.")

    def match(names: list[str]) -> tuple[BlockGraph, Known]:
        slices = enumerate(slices_by_block([rows.name for rows in tasks], [rows.cuts for rows in tasks]))
        common = (graph, store, tasks, names, priors)
        found = run_stage("Matching labels", executor, _match, slices, len(graph.blocks), *common)
        checksums, counts, matched = zip(*found, strict=True)
        if not sum(matched):
            ours = ids.item(graph.columns["ids"][0], 0)
            examples = f"It names nodes such as {tasks[0].example!r}, and the edges such as {ours!r}."
            raise FormatError(tasks[0].files[0], f"None of its nodes is in the network. {examples}")
        columns = {**graph.columns, **columns_from(store, "known", checksums)}
        strangers = sum(rows.given for rows in tasks) - sum(matched)
        return replace(graph, columns=columns), Known(names, np.sum(counts, axis=0), strangers)

    labelled, known = match(_common_classes(tasks) if priors else _all_classes(tasks))
    used = [name for name, count in zip(known.classes, known.counts, strict=True) if count or priors]
    if from_files and (twins := ids.lookalikes(used)):
        raise FormatError(tasks[0].files[0], f"Are {twins} one class? Write them alike, or rename one.")
    if classes and (missing := [name for name in used if name not in classes]):
        raise InputError(
            f"The compatibility matrix has no class {missing[0]!r}. {suggest(missing[0], classes)}"
        )
    return (labelled, known) if (classes or used) == known.classes else match(classes or used)


def _all_classes(tasks: Sequence[_Rows]) -> list[str]:
    """In order of number if all are numbers, and else of name."""
    names = sorted({name for rows in tasks for name in rows.classes})
    _check_count(len(names), tasks[0].files[0])
    return sorted(names, key=int) if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names) else names


def class_values(names: list[str]) -> list[Any]:
    """Classes as integers if that is how all are written."""
    try:
        numbers = [int(name) for name in names if len(name) <= 18]
    except ValueError:
        return names
    return numbers if list(map(str, numbers)) == names else names


def _check_count(classes: int, origin: str) -> None:
    if classes > MOST_CLASSES:
        cause = f"It has {classes:,} classes, and the limit is {MOST_CLASSES:,}."
        raise FormatError(origin, f"{cause} Each row must be a node and then its class.")


class _Batch(NamedTuple):
    """The rows of a table whose ids the graph could have. `given` counts the others too."""

    nodes: ids.Ids
    values: Array
    lines: NDArray[np.int64]
    file: str
    classes: list[str]
    given: int
    example: object


def _read(item: tuple[int, TableSource], graph: BlockGraph, store: Store, priors: bool) -> _Rows | None:
    parsed = (_parse(table, graph.summary.id_kind, priors) for table in filter(len, item[1]()))
    if not (batches := [batch for batch in parsed if batch.given]):
        return None
    files, classes = sorted({batch.file for batch in batches}), _common_classes(batches)
    values = ids.concatenate([batch.values for batch in batches])
    if not priors:
        names, values = ids.distinct(values)
        classes = names.to_pylist()
        _check_count(len(classes), files[0])
    nodes = ids.concatenate([batch.nodes for batch in batches])
    places = np.vstack([np.c_[np.full_like(b.lines, bisect_left(files, b.file)), b.lines] for b in batches])
    order, name = ids.distinct(nodes)[1].argsort(kind="stable"), f"labels-{item[0]}"
    nodes = ids.take(nodes, order)
    store.put(name, nodes=nodes, values=values[order], places=places[order])
    given, cuts = sum(batch.given for batch in batches), ids.cuts_of(nodes, graph.summary.splitters)
    return _Rows(name, classes, files, given, batches[0].example, cuts)


def _common_classes(parts: Sequence[_Batch] | Sequence[_Rows]) -> list[str]:
    for part in parts:
        if part.classes != parts[0].classes:
            file = part.file if isinstance(part, _Batch) else part.files[0]
            raise FormatError(file, f"This part has other classes than the first: {', '.join(part.classes)}.")
    return parts[0].classes


def _parse(table: Table, id_kind: str, priors: bool) -> _Batch:
    """A row with an empty label says nothing."""
    named = (table.find(name) for name in NODE_NAMES if table.has_column(name))
    node = next(named, int(not table.names[0] and len(table.names) > 2 and not priors))
    if priors:
        (classes, values), rows = _probabilities(table, node), np.arange(len(table))
    else:
        classes, values = [], _labels(table, _label_column(table, node))
        rows = ids.true_rows(values.is_valid())
    given = ids.take(ids.read_ids(table, node, as_text=id_kind == ids.TEXT), rows)
    fit = ids.fitting(given, id_kind)
    lines = np.concatenate([np.asarray(run) for run in table.line_runs])[rows[fit]]
    nodes, example = ids.as_kind(ids.take(given, fit), id_kind), ids.item(given, 0) if len(rows) else None
    return _Batch(nodes, ids.take(values, rows[fit]), lines, str(table.path), classes, len(rows), example)


def _labels(table: Table, column: int) -> pa.Array:
    """Null where the class is unknown, however a program wrote that. pandas also turns 1 into 1.0."""
    text = table.text(column)
    if table.separator:
        if table.kind(column) == "text" and (row := first_true(pc.match_like(text, "NA"))) is not None:
            raise table.error(row, column, "Is 'NA' a class, or unknown? Rename it, or leave the cell empty.")
        text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0+$", r"\1")
        if pc.any(unknown := pc.match_substring_regex(text, _UNKNOWN)).as_py():
            text = pc.if_else(unknown, None, text)
    return text.cast(pa.large_string()).combine_chunks()


def _label_column(table: Table, node: int) -> int:
    others = [index for index, name in enumerate(table.names) if index != node and name]
    named = [index for wanted in _LABEL_NAMES for index in others if folded(table.names[index]) == wanted]
    if not named and len(others) != 1:
        cause = f"Expected a node and its class, but found {len(table.names)} column{'s' * bool(others)}."
        advice = " Call them node and label, or give probabilities as --priors." if others else ""
        raise table.error(0, None, cause + advice)
    return (named or others)[0]


def _probabilities(table: Table, node: int) -> tuple[list[str], NDArray[np.float64]]:
    """The classes, and each row's probabilities. A file that `propagate` wrote can be read back."""
    columns = [i for i, name in enumerate(table.names) if i != node and name and folded(name) != "label"]
    columns = [i for i in columns if not (table.has_header and table.kind(i) == "text")]  # remarks
    names = [table.names[i] if table.has_header else str(place) for place, i in enumerate(columns)]
    if all(name.startswith("p_") for name in names):
        names = [name[2:] for name in names]
    if len(set(names)) < max(2, len(names)):
        raise table.error(0, None, "Priors need a node, and then one column for each of two or more classes.")
    _check_count(len(names), str(table.path))
    weights = np.stack([table.numbers(column) for column in columns], axis=1)
    if (wrong := (weights.min(axis=1) < 0) | (weights.max(axis=1) == 0)).any():
        raise table.error(int(wrong.argmax()), None, "Probabilities must not be negative, nor all 0.")
    weights /= weights.max(axis=1, keepdims=True)
    return names, weights / weights.sum(axis=1, keepdims=True)


def _match(
    item: tuple[int, list[Slice]],
    graph: BlockGraph,
    store: Store,
    tasks: list[_Rows],
    classes: list[str],
    priors: bool,
) -> tuple[dict[str, int], NDArray[np.int64], int]:
    block, slices = item
    own = graph.columns["ids"][block]
    positions = ids.positions_in(own, store.gather(slices, "nodes"))
    rows = np.flatnonzero(positions >= 0)
    pieces = zip(tasks, slices, strict=True)
    values = np.concatenate([_recoded(store.get(t.name, "values", *s[1:]), t, classes) for t, s in pieces])
    column = np.full((len(own), *values.shape[1:]), 1 / len(classes) if priors else -1, values.dtype)
    column[positions[rows[::-1]]] = values[rows[::-1]]
    differs = column[positions[rows]] != values[rows]
    if differs.any():
        row = rows[np.nonzero(differs)[0][0]]
        task = tasks[np.cumsum([stop - start for _, start, stop in slices]).searchsorted(row, "right")]
        file, line = store.gather(slices, "places")[row].tolist()
        node = quoted(str(ids.item(own, positions[row])))
        raise FormatError(task.files[file], f"Node {node} is listed twice, with different answers.", line)
    likeliest = column
    if priors:
        likeliest = np.where(np.ptp(column, axis=1) > 0, column.argmax(axis=1), -1).astype(np.int16)
    checksums = put_checked(store, f"known-{block}", classes=likeliest, priors=column if priors else None)
    return checksums, np.bincount(likeliest[likeliest >= 0], minlength=len(classes)), len(rows)


def _recoded(values: NDArray[Any], task: _Rows, classes: list[str]) -> NDArray[Any]:
    """A task's values in terms of all classes."""
    index_for_name = {name: index for index, name in enumerate(classes)}
    indices = np.array([index_for_name.get(name, -1) for name in task.classes], np.int16)
    if values.ndim == 1:
        return indices[values]
    probabilities = np.zeros((len(values), len(classes)))
    probabilities[:, indices] = values
    return probabilities
