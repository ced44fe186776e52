"""`beliefmesh fit`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from beliefmesh.commands.common import Address, MemoryLimit, Seed, Workers, exit_unless, new_app, open_cluster

app = new_app()


@app.command(no_args_is_help=True)
def fit(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A Bayesian network: its states and arcs.")],
    cases: Annotated[
        Path, typer.Argument(metavar="CASES", help="CSV or Parquet, with a column for each variable.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The fitted network.")],
    prior: Annotated[
        float, typer.Option(metavar="COUNT", help="Added to every count; 0 for maximum likelihood.")
    ] = 1.0,
    max_iter: Annotated[int, typer.Option(metavar="N", help="Most iterations of EM.")] = 500,
    tol: Annotated[float, typer.Option(metavar="X", help="EM stops at this gain for each case.")] = 1e-6,
    seed: Seed = None,
    memory_limit: MemoryLimit = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Fit the tables of a Bayesian network to a file of cases.

    Empty cells, and variables that have no column, are filled in by EM.

    \b
    Example:
      beliefmesh fit examples/sprinkler.bif examples/sprinkler_cases.csv --prior 0.5 -o fitted.bif
    """
    from beliefmesh.case_input import load_cases
    from beliefmesh.files import model_format, read_network, write
    from beliefmesh.formats.text import check_writable
    from beliefmesh.learning import fit_network

    model_format(output)
    check_writable(output)
    structure, table = read_network(model), load_cases(cases)
    with open_cluster(workers, address) as cluster:
        fitted = fit_network(
            structure,
            table,
            prior=prior,
            max_iter=max_iter,
            tol=tol,
            seed=seed,
            cluster=cluster,
            memory_limit=memory_limit,
        )
    write(fitted, output)
    if fitted.converged:
        print(fitted.status(), file=sys.stderr)
    exit_unless(fitted.converged)
