"""`beliefmesh propagate`: from an edge list and a few labels to a label for every node."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import Address, Workers, exit_unless, new_app, open_cluster

app = new_app()


def option(metavar: str, text: str, *names: str, **bounds: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, **bounds)


Shards = Annotated[int | None, option("N", "Into how many parts to cut it. By default, one for each worker.")]
Partitioner = Annotated[str | None, option("NAME", "How to cut it: auto, contiguous, metis or streaming.")]
Scratch = Annotated[
    str | None, option("FOLDER", "For temporary files that all workers share. By default, beside the output.")
]


@app.command(no_args_is_help=True)
def main(
    edges: Annotated[
        str,
        typer.Argument(
            metavar="EDGES", help="An edge list (text, CSV or Parquet), a folder of parts, or a stored graph."
        ),
    ],
    labels: Annotated[str | None, option("FILE", "Rows of a node and its class.", "--labels")] = None,
    priors: Annotated[
        str | None, option("FILE", "Instead: rows of a node and a probability for each class.", "--priors")
    ] = None,
    homophily: Annotated[
        float | None, option("P", "The chance that neighbours agree. By default, estimated.", "--homophily")
    ] = None,
    compatibility: Annotated[
        str | None, option("FILE", "Instead: a symmetric matrix over the classes.", "--compatibility")
    ] = None,
    scale_by_degree: Annotated[bool, typer.Option(help="Weaken the edges of hubs.")] = True,
    columns: Annotated[
        str | None, option("A,B", "The names, or numbers from 1, of an edge's two ends.")
    ] = None,
    weight: Annotated[str, option("COLUMN", "The column of weights, or 'none'.", "--weight")] = "auto",
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether the first row of EDGES holds names.")
    ] = None,
    text_ids: Annotated[
        bool, typer.Option("--text-ids", help="Take ids as text, exactly as written.")
    ] = False,
    schedule: Annotated[str | None, option("NAME", "BP: sync, sequential, residual or async.")] = None,
    damping: Annotated[float | None, option("X", "BP: the share of the old message that is kept.")] = None,
    tol: Annotated[float | None, option("X", "BP: stop when no message changes by more.")] = None,
    max_iter: Annotated[int | None, option("N", "BP: the most iterations to run.")] = None,
    dtype: Annotated[str | None, option("TYPE", "BP: float64 or float32.")] = None,
    workers: Workers = None,
    address: Address = None,
    placement: Annotated[
        str | None, option("packed|per-node", "BP: many nodes on each actor, or one.")
    ] = None,
    shards: Shards = None,
    partitioner: Partitioner = None,
    save_graph: Annotated[
        str | None, option("FOLDER", "Store the network and its partition for reuse.")
    ] = None,
    scratch: Scratch = None,
    checkpoint: Annotated[Path | None, option("FOLDER", "Where a long run saves its state.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the state in --checkpoint.")] = False,
    output: Annotated[
        str | None,
        option("PATH", "Write .csv, .tsv or .parquet, or a folder of Parquet parts.", "-o", "--output"),
    ] = None,
) -> None:
    """Label a network from a few known nodes.

    Writes the columns node, label, and then one probability for each class.

    \b
    Examples:
      beliefmesh propagate examples/market.edges.csv --labels examples/market.labels.csv
      beliefmesh propagate edges/ --labels known.csv --address auto --checkpoint state -o beliefs/
    """
    from beliefmesh.network import STANDARD_OUTPUT, propagate
    from beliefmesh.network_solve import default_method

    if (labels is None) == (priors is None):
        raise InputError("Give the known nodes with either --labels FILE or --priors FILE.")
    options: dict[str, Any] = {"schedule": schedule, "damping": damping, "tol": tol, "max_iter": max_iter}
    options |= {"dtype": dtype, "shards": shards, "partitioner": partitioner}
    given = {name: value for name, value in options.items() if value is not None}
    method = replace(default_method(scale_by_degree), **given)
    with open_cluster(workers, address, placement) as cluster:
        result = propagate(
            edges,
            labels,
            priors=priors,
            homophily=homophily,
            compatibility=compatibility,
            scale_by_degree=scale_by_degree,
            columns=None if columns is None else [_column(name) for name in columns.split(",")],
            weight=None if weight.lower() == "none" else _column(weight),
            header=header,
            text_ids=text_ids,
            method=method,
            cluster=cluster,
            output=output or STANDARD_OUTPUT,
            save_graph=save_graph,
            scratch=scratch,
            checkpoint=checkpoint,
            resume=resume,
        )
    print(result.summary(), file=sys.stderr)
    if result.converged:
        print(result.status() + (f"; wrote {output}" if output else ""), file=sys.stderr)
    exit_unless(result.converged)


def _column(text: str) -> str | int:
    return int(text) - 1 if text.strip().isdecimal() and int(text) else text.strip()
