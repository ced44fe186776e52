"""Results as a table for people, as JSON, as CSV and in the UAI competition's formats."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import InputError
from beliefmesh.formats.answer import Answer
from beliefmesh.formats.cells import csv_cell
from beliefmesh.formats.text import PathLike, check_writable, suffix_of, write_text

TASK_FOR_SUFFIX = {".mar": "marginals", ".pr": "log_z", ".map": "map", ".mpe": "map", ".mmap": "map"}


def check_result_path(path: PathLike, task: str, has_query: bool) -> None:
    """Refuse a file that could not be written, or could not hold this kind of result."""
    suffix = suffix_of(path)
    if suffix not in _WRITER_FOR_SUFFIX:
        raise InputError(
            f"Cannot write {path}: the extension must be .json, .csv, .txt, .MAR, .PR, .MAP, .MPE or .MMAP."
        )
    if suffix in TASK_FOR_SUFFIX:
        if task != TASK_FOR_SUFFIX[suffix] and (suffix, task) != (".pr", "marginals"):
            wanted = TASK_FOR_SUFFIX[suffix].replace("_", "-")
            raise InputError(f"A {suffix.upper()} file holds the result of --task {wanted}.")
        if has_query != (suffix == ".mmap"):
            raise InputError("Of the UAI files, .MMAP needs a query and the others cannot hold one.")
    check_writable(path)


def write_result(answer: Answer, path: PathLike | None) -> None:
    """Write the format that the extension names, or with no path a table to standard output."""
    if path is None:
        sys.stdout.writelines(_table(answer))
    else:
        write_text(path, _WRITER_FOR_SUFFIX[suffix_of(path)](answer))


def _printable(name: str) -> str:
    """A name that cannot move a terminal's cursor or change its colours."""
    return name if name.isprintable() else repr(name)[1:-1]


def _widest(heading: str, names: Iterable[str], count: int = 0) -> int:
    return max(len(heading), len(str(count)), *(len(_printable(name)) for name in names))


def _table(answer: Answer) -> Iterator[str]:
    variables = answer.variables
    width = _widest("variable", variables.name_for_id.values(), len(variables))
    if answer.task == "map":
        yield f"{'variable':{width}}  state\n"
        yield from (f"{name:{width}}  {state}\n" for name, state in answer.chosen_states(_printable))
    elif answer.query and answer.joint is not None:
        names = [_printable(variables.label(variable)) for variable in answer.query]
        widths = map(_widest, names, map(variables.state_labels, answer.query), strict=True)
        cells = "".join(f"{{:{width}}}  " for width in widths)
        yield cells.format(*names) + "probability\n"
        yield from (
            f"{cells.format(*states)}{value:.6g}\n" for states, value in answer.joint_rows(_printable)
        )
    elif answer.task == "marginals":
        room = _widest("state", {state for states in variables.states_for_id.values() for state in states})
        yield f"{'variable':{width}}  {'state':{room}}  probability\n"
        yield from answer.marginals_as_text(
            _printable, lambda states: ["", *(f"  {s:{room + s.count('%%')}}  %.6g\n" for s in states)], width
        )
    if answer.task != "log_z":
        yield "\n"
    for name, value in (("log score", answer.log_score), ("log Z", answer.log_z)):
        if value is not None:
            yield f"{name} = {round(value, 12) + 0:.10g}\n"
    if answer.bounds is not None and not answer.exact:
        yield f"bounds = [{answer.bounds[0]:.10g}, {answer.bounds[1]:.10g}]\n"
    yield answer.status + "\n"


def _csv(answer: Answer) -> Iterator[str]:
    if answer.task == "map":
        yield "variable,state\n"
        yield from (f"{name},{state}\n" for name, state in answer.chosen_states(csv_cell))
    elif answer.task == "log_z":
        yield f"log_z,exact,converged\n{answer.log_z},{answer.exact},{answer.converged}\n"
    elif answer.query:
        yield (
            ",".join(csv_cell(answer.variables.label(variable)) for variable in answer.query)
            + ",probability\n"
        )
        yield from (f"{','.join(states)},{value}\n" for states, value in answer.joint_rows(csv_cell))
    else:
        yield "variable,state,probability\n"
        yield from answer.marginals_as_text(csv_cell, lambda states: ["", *(f",{s},%r\n" for s in states)])


def _in_json(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)[1:-1]


def _finite(value: float | None) -> float | None:
    """JSON has no infinity and no NaN."""
    return float(value) if value is not None and math.isfinite(value) else None


def _json(answer: Answer) -> Iterator[str]:
    fields: dict[str, object] = {
        "task": answer.task,
        "method": answer.method,
        "exact": bool(answer.exact),
        "converged": bool(answer.converged),
        "iterations": int(answer.iterations),
        "residual": _finite(answer.residual),
        "log_z": _finite(answer.log_z),
        "bounds": answer.bounds and list(map(_finite, answer.bounds)),
    }
    if answer.task == "map":
        fields["log_score"] = _finite(answer.log_score)
    elif answer.query and answer.joint is not None:
        fields |= _query_fields(answer, answer.query, answer.joint)
    yield "{\n" + ",\n".join(
        f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in fields.items()
    )
    if answer.task == "map":
        yield from _json_object(
            "assignment", (f',\n    "{v}": "{s}"' for v, s in answer.chosen_states(_in_json))
        )
    elif answer.task == "marginals" and not answer.query:
        yield from _json_object("marginals", answer.marginals_as_text(_in_json, _json_marginal))
    yield "\n}\n"


def _query_fields(answer: Answer, query: Sequence[int], joint: NDArray[np.float64]) -> dict[str, object]:
    variables, marginals = answer.variables, {}
    for axis, variable in enumerate(query):
        values = np.moveaxis(joint, axis, 0).reshape(joint.shape[axis], -1).sum(axis=1).tolist()
        marginals[variables.label(variable)] = dict(
            zip(variables.state_labels(variable), values, strict=True)
        )
    return {"query": list(marginals), "joint": joint.tolist(), "marginals": marginals}


def _json_marginal(states: Sequence[str]) -> list[str]:
    return [',\n    "', '": {' + ", ".join(f'"{state}": %r' for state in states) + "}"]


def _json_object(key: str, members: Iterator[str]) -> Iterator[str]:
    """A last field, whose members each start with a comma."""
    yield f',\n  "{key}": {{' + next(members, "").removeprefix(",")
    yield from members
    yield "\n  }"


def _uai_marginals(answer: Answer) -> Iterator[str]:
    yield f"MAR\n{len(answer.variables)}"
    yield from answer.marginals_as_text(str, lambda states: [f" {len(states)}" + " %r" * len(states)])
    yield "\n"


def _uai_partition(answer: Answer) -> Iterator[str]:
    if answer.log_z is None:
        raise InputError(f"This result ({answer.method}) has no log Z for a .PR file.")
    yield f"PR\n{answer.log_z / math.log(10)}\n"


def _uai_assignment(heading: str, answer: Answer) -> Iterator[str]:
    assert answer.assignment is not None
    states = answer.assignment.tolist()
    words = [f"{variable} {states[variable]}" for variable in answer.query] if answer.query else states
    yield f"{heading}\n{' '.join(map(str, [len(words), *words]))}\n"


_WRITER_FOR_SUFFIX: dict[str, Callable[[Answer], Iterator[str]]] = {
    "": _table,
    ".txt": _table,
    ".csv": _csv,
    ".json": _json,
    ".mar": _uai_marginals,
    ".pr": _uai_partition,
    **{f".{name.lower()}": partial(_uai_assignment, name) for name in ("MAP", "MPE", "MMAP")},
}
