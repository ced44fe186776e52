"""`beliefmesh sample`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefmesh.commands.common import Seed, new_app

app = new_app()


@app.command(no_args_is_help=True)
def sample(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A Bayesian network.")],
    samples: Annotated[
        int, typer.Option("--samples", "-n", metavar="N", min=1, help="How many cases.")
    ] = 1000,
    seed: Seed = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .csv, .tsv or .parquet.")
    ] = None,
) -> None:
    """Draw cases from a Bayesian network, as a table with a column for each variable.

    \b
    Example:
      beliefmesh sample examples/sprinkler.bif -n 500 --seed 1 -o cases.csv
    """
    import numpy as np
    import pyarrow as pa

    from beliefmesh.base.progress import Progress
    from beliefmesh.files import read_network
    from beliefmesh.formats.table_writer import check_table_path, write_table
    from beliefmesh.sampling import case_batches

    check_table_path(output)
    network = read_network(model)
    variables = network.variables
    states_for_name = {variables.label(v): pa.array(variables.state_labels(v)) for v in range(len(variables))}

    def tables() -> Iterator[dict[str, Any]]:
        with Progress("Drawing cases", samples) as progress:
            for cases in case_batches(network, samples, seed):
                yield {
                    name: pa.DictionaryArray.from_arrays(column, states)
                    for (name, states), column in zip(
                        states_for_name.items(), np.ascontiguousarray(cases.T), strict=True
                    )
                }
                progress.advance(len(cases))

    write_table(output, tables())
