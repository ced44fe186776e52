"""`beliefmesh lds`: linear dynamical systems, from a table of sequences."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from beliefmesh.commands import series
from beliefmesh.commands.common import Address, Seed, Workers, new_app
from beliefmesh.commands.series import Job, numbered, vector_columns
from beliefmesh.formats.series_table import SeriesTable, beside
from beliefmesh.formats.table_writer import write_table
from beliefmesh.models.series.lds import LDS

_EXAMPLE = "examples/tracking.json examples/tracking.csv"

app = new_app(
    "Filter, smooth, forecast and fit linear dynamical systems.\n\n\b\nExample:\n"
    f"  beliefmesh lds smooth {_EXAMPLE}"
)


def _moments(names: list[str], means: Any, variances: Any) -> dict[str, Any]:
    columns = vector_columns([f"{name}_mean" for name in names], means)
    return columns | vector_columns([f"{name}_variance" for name in names], variances)


def _observed_names(table: SeriesTable) -> list[str]:
    return table.names or numbered("y", len(table.observed))


def _write_states(job: Job, path: Path, method: str, output: Path | None) -> None:
    model, table, states = job.run(path, "lds", method, output)
    columns = _moments(numbered("state", len(model.transition)), states.mean, states.variance)
    fitted = states.mean @ model.emission.T + model.emission_offset
    columns |= vector_columns([f"{name}_fitted" for name in _observed_names(table)], fitted)
    write_table(output, table.by_row(columns))


for _name, _summary, _write in (
    ("filter", "Each state's mean and variance, given the steps so far.", _write_states),
    ("smooth", "Each state's mean and variance, given the whole sequence.", _write_states),
    ("score", "The log-likelihood of each sequence.", lambda job, path, _, out: job.score(path, "lds", out)),
):
    series.add_command(app, f"lds {_name}", _summary, _EXAMPLE, _write)


@app.command(no_args_is_help=True)
def forecast(
    model: series.ModelFile,
    data: series.DataFile,
    steps: series.Steps,
    columns: series.Columns = None,
    id_column: series.IdColumn = None,
    time_column: series.TimeColumn = None,
    workers: Workers = None,
    address: Address = None,
    output: series.Output = None,
) -> None:
    """The next observations of each sequence, with their variances.

    \b
    Example:
      beliefmesh lds forecast examples/tracking.json examples/tracking.csv --steps 10
    """
    job = Job(data, columns, id_column, time_column, workers, address)
    _, table, futures = job.run(model, "lds", "forecast", output, steps=steps)
    sequences, ahead = np.divmod(np.arange(steps * len(futures)), steps)
    keys = {name: ids.take(sequences) for name, ids in table.sequence_keys().items()}
    means, variances = np.vstack([f.mean for f in futures]), np.vstack([f.variance for f in futures])
    write_table(
        output, beside(keys, {"ahead": ahead + 1} | _moments(_observed_names(table), means, variances))
    )


@app.command(no_args_is_help=True)
def fit(
    data: series.DataFile,
    output: series.FittedFile,
    states: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Size of a new model's state.")
    ] = None,
    init: series.Init = None,
    learn: series.Learn = None,
    max_iter: series.MaxIter = 1000,
    tol: series.Tol = None,
    columns: series.Columns = None,
    id_column: series.IdColumn = None,
    time_column: series.TimeColumn = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Fit a model by EM.

    \b
    Example:
      beliefmesh lds fit examples/tracking.csv --init examples/tracking.json --learn emission_cov -o fit.json
    """
    series.check_fit(output, states, init)
    job = Job(data, columns, id_column, time_column, workers, address)
    if init is not None:
        start = job.load(init, "lds")
    else:
        table = job.table()
        values = table.numbers()
        start = LDS.guess(values, states or 1, lengths=table.lengths), table, values
    job.fit(start, output, learn=series.listed(learn) or None, max_iter=max_iter, tol=tol)


@app.command(no_args_is_help=True)
def sample(
    model: series.ModelFile,
    steps: series.Steps,
    count: series.SequenceCount = 1,
    with_states: series.WithStates = False,
    seed: Seed = None,
    output: series.Output = None,
) -> None:
    """Draw random sequences.

    \b
    Example:
      beliefmesh lds sample examples/tracking.json --steps 100 -o drawn.csv
    """
    lds, columns = series.load_model(model, "lds")

    def draw(rng: np.random.Generator) -> dict[str, Any]:
        states, values = lds.sample(steps, rng)
        seen = vector_columns(list(columns) or numbered("y", values.shape[1]), values)
        return (
            seen | vector_columns(numbered("hidden_state", states.shape[1]), states) if with_states else seen
        )

    series.write_samples(draw, steps, count, seed, output)
