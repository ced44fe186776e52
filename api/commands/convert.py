"""`beliefmesh convert`: a model from one file format to another."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import new_app
from beliefmesh.commands.model_options import ModelFile
from beliefmesh.files import model_format, read, read_discrete, write
from beliefmesh.formats.text import check_writable, suffix_of

app = new_app()


@app.command(no_args_is_help=True)
def main(
    model: ModelFile,
    target: Annotated[Path | None, typer.Argument(metavar="[OUT]", help="The file to write.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="The same as OUT.")
    ] = None,
) -> None:
    """Write a model in the format that the extension of OUT names.

    BIF, XMLBIF and Hugin files hold only Bayesian networks. UAI and libDAI files hold no names.

    \b
    Example:
      beliefmesh convert examples/sprinkler.bif sprinkler.uai
    """
    path = target or output
    if path is None or (target and output):
        raise InputError("Give one file to write, as in: beliefmesh convert model.bif model.uai")
    writer = model_format(path)
    check_writable(path)
    graph = (
        read(model) if suffix_of(model) == suffix_of(path) else read_discrete(model)
    )  # a code stays a code
    write(graph, path)
    if graph.freeze().variables.states_for_id and not writer.HOLDS_NAMES:
        print(
            f"note: {path} holds no names. Variables and states are numbered in order, from 0.",
            file=sys.stderr,
        )
