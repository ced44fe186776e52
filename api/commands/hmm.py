"""`beliefmesh hmm`: hidden Markov models, from a table of sequences."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.commands import series
from beliefmesh.commands.common import Address, Seed, Workers, new_app
from beliefmesh.commands.series import Job
from beliefmesh.formats.series_table import SeriesTable
from beliefmesh.formats.table_writer import write_table
from beliefmesh.models.series.emissions import CategoricalEmission
from beliefmesh.models.series.hmm import HMM
from beliefmesh.series import observed_size

app = new_app(
    "Smooth, decode, fit and sample hidden Markov models.\n\n\b\nExample:\n"
    "  beliefmesh hmm viterbi examples/weather.json examples/weather.csv"
)

_FEW_VALUES = 20


def _named(indices: Any, names: Sequence[str] | None) -> Any:
    return indices if names is None else pa.array(names).take(indices)


def _write_posteriors(job: Job, path: Path, method: str, output: Path | None) -> None:
    model, table, posteriors = job.run(path, "hmm", method, output)
    names = [f"p_{name}" for name in model.states or range(model.num_states)]
    states = {"state": _named(posteriors.argmax(axis=1), model.states)}
    write_table(output, table.by_row(states | series.vector_columns(names, posteriors)))


def _write_path(job: Job, path: Path, method: str, output: Path | None) -> None:
    model, table, states = job.run(path, "hmm", method, output)
    write_table(output, table.by_row({"state": _named(states, model.states)}))


_EXAMPLE = "examples/weather.json examples/weather.csv"
for _name, _summary, _write in (
    ("filter", "Each state's probability, given the steps so far.", _write_posteriors),
    ("smooth", "Each state's probability, given the whole sequence.", _write_posteriors),
    ("viterbi", "The most probable path of states.", _write_path),
    ("score", "The log-likelihood of each sequence.", lambda job, path, _, out: job.score(path, "hmm", out)),
):
    series.add_command(app, f"hmm {_name}", _summary, _EXAMPLE, _write)


@app.command(no_args_is_help=True)
def fit(
    data: series.DataFile,
    output: series.FittedFile,
    states: Annotated[int | None, typer.Option(metavar="K", min=1, help="States of a new model.")] = None,
    emission: Annotated[
        str | None,
        typer.Option(metavar="gaussian|diagonal|categorical", help="By default, categorical for text."),
    ] = None,
    init: series.Init = None,
    learn: series.Learn = None,
    max_iter: series.MaxIter = 1000,
    tol: series.Tol = None,
    seed: Seed = 0,
    columns: series.Columns = None,
    id_column: series.IdColumn = None,
    time_column: series.TimeColumn = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Fit a model by Baum-Welch.

    \b
    Example:
      beliefmesh hmm fit examples/weather.csv --states 2 -o fitted.json
    """
    series.check_fit(output, states, init)
    if init is not None and emission is not None:
        raise InputError("--emission is for a new model. The one in --init has its own.")
    job = Job(data, columns, id_column, time_column, workers, address)
    start = job.load(init, "hmm") if init else _guess(job.table(), states or 1, emission, seed)
    job.fit(start, output, learn=series.listed(learn) or None, max_iter=max_iter, tol=tol)


def _guess(table: SeriesTable, states: int, kind: str | None, seed: int | None) -> tuple[Any, ...]:
    if kind is None and table.table.kind(table.observed[0]) == "text":
        kind = "categorical"
    if kind == "categorical":
        series.check_width(table, 1)
        values, symbols = table.symbols(None)
        model = HMM.guess(values, states, kind, lengths=table.lengths, seed=seed)
        emission = CategoricalEmission(model.emission.probabilities, symbols)
        return HMM(model.start, model.transition, emission), table, values
    values = table.numbers()
    if kind is None and values.shape[1] == 1:
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) <= _FEW_VALUES and not (distinct % 1).any():
            cause = (
                "A few whole numbers may be symbols or measurements. Give --emission categorical or gaussian."
            )
            raise FormatError(table.table.path, cause)
    return HMM.guess(values, states, kind or "gaussian", lengths=table.lengths, seed=seed), table, values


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
      beliefmesh hmm sample examples/weather.json --steps 100 --sequences 5 -o drawn.csv
    """
    hmm, columns = series.load_model(model, "hmm")
    is_categorical = isinstance(hmm.emission, CategoricalEmission)
    names = list(columns) or (["symbol"] if is_categorical else series.numbered("y", observed_size(hmm)))

    def draw(rng: np.random.Generator) -> dict[str, Any]:
        states, values = hmm.sample(steps, rng)
        seen = series.vector_columns(names, values)
        if is_categorical:
            seen = {names[0]: _named(values, hmm.emission.symbols)}
        return seen | {"hidden_state": _named(states, hmm.states)} if with_states else seen

    series.write_samples(draw, steps, count, seed, output)
