"""`beliefmesh generate`: a synthetic network with known classes, made by the workers."""

import sys
from typing import Annotated

import typer

from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import Address, Seed, Workers, new_app, open_cluster
from beliefmesh.commands.propagate import Partitioner, Scratch, Shards, option

app = new_app()


@app.command(no_args_is_help=True)
def main(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="grid, regular, power-law or planted.")],
    nodes: Annotated[int, option("N", "How many nodes.")],
    output: Annotated[
        str,
        option("PATH", "A folder for the stored graph, or a .csv, .tsv or .parquet file.", "-o", "--output"),
    ],
    degree: Annotated[float | None, option("D", "The mean number of neighbours. By default, 10.")] = None,
    classes: Annotated[int, option("K", "How many classes the nodes fall into.")] = 2,
    homophily: Annotated[
        float | None, option("P", "The share of edges within a class. By default, 0.8.")
    ] = None,
    exponent: Annotated[float | None, option("X", "Of the power law. By default, 2.5.")] = None,
    sparse_ids: Annotated[bool, typer.Option("--sparse-ids", help="Scatter the ids over 63 bits.")] = False,
    parts: Annotated[
        bool, typer.Option("--parts", help="Fill the folder with Parquet parts instead.")
    ] = False,
    labels: Annotated[str | None, option("FILE", "Also write the classes of some nodes here.")] = None,
    known: Annotated[float, option("SHARE", "The share of the nodes in --labels.")] = 0.05,
    seed: Seed = None,
    shards: Shards = None,
    partitioner: Partitioner = None,
    workers: Workers = None,
    address: Address = None,
    scratch: Scratch = None,
) -> None:
    """Make a large synthetic network.

    \b
    Examples:
      beliefmesh generate power-law --nodes 100000 --labels known.csv -o graph
      beliefmesh propagate graph --labels known.csv -o beliefs.csv
    """
    from beliefmesh.base.threads import executor_for
    from beliefmesh.models.network.generators import synthetic_network
    from beliefmesh.network_generation import Generation

    network = synthetic_network(
        kind, nodes, degree=degree, classes=classes, homophily=homophily, exponent=exponent, seed=seed or 0
    )
    if not 0 < known <= 1:
        raise InputError(f"--known is a share above 0 and at most 1, not {known:g}.")
    generation = Generation(network, sparse_ids)
    target, labels_target, stored = generation.targets(output, labels, parts)
    if not stored and (shards or partitioner):
        raise InputError("--shards and --partitioner go with a stored graph, not with an edge list.")
    with open_cluster(workers, address) as cluster:
        executor = executor_for(cluster)
        if stored:
            report = generation.store(target, executor, shards, partitioner, scratch)
        else:
            report = generation.write_edges(target, executor)
        if labels_target:
            generation.write_labels(labels_target, known, executor)
    print(f"{report}; wrote {output}" + (f" and {labels}" if labels else ""), file=sys.stderr)
