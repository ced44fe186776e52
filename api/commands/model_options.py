"""The options of commands that take a model: its file, evidence and a query."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.evidence import match_names, parse_observation, read_evidence, respelt
from beliefmesh.nodes.evidence import Token, resolve_evidence, resolve_token
from beliefmesh.nodes.variables import Variables

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .uai, .bif, .fg, .xmlbif or .net file, or .gz.")
]
EvidenceFile = Annotated[
    Path | None,
    typer.Option("--evidence", metavar="FILE", help="Observations: .evid, NAME=STATE lines, .json or .csv."),
]
Observations = Annotated[
    list[str] | None,
    typer.Option(
        "-e", "--observe", metavar="NAME=STATE", help="One observation; NAME=[0.2,0.8] is soft evidence."
    ),
]


def evidence_of(variables: Variables, path: Path | None, observations: list[str] | None) -> dict[Any, Any]:
    """The observations of --evidence and of -e, which take precedence, checked against the model."""
    observed: dict[Any, Any] = {}
    if path is not None:
        in_file = read_evidence(path)
        try:
            observed = match_names(variables, in_file.items())
            resolve_evidence(variables, observed)
        except InputError as error:
            raise FormatError(path, str(error)) from None
        if not observed:
            print(f"note: {path} holds no observations.", file=sys.stderr)
    observed |= match_names(variables, map(parse_observation, observations or []))
    resolve_evidence(variables, observed)
    return observed


def query_of(variables: Variables, query: list[str] | None) -> list[int] | None:
    """The ids of the variables that --query names."""
    if not query:
        return None
    names = [
        name for text in query for name in ([text] if text in variables.id_for_name else text.split(","))
    ]
    return [resolve_token(variables, respelt(Token(name.strip()), variables.id_for_name)) for name in names]
