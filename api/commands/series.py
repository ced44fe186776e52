"""What `beliefmesh hmm` and `beliefmesh lds` share: their options, their input, and the like subcommands."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.commands.common import Address, Workers, exit_unless, open_cluster
from beliefmesh.formats.series_table import SeriesTable, beside
from beliefmesh.formats.table_writer import check_table_path, write_table
from beliefmesh.formats.text import check_not_an_input, check_writable, suffix_of
from beliefmesh.models.series.emissions import CategoricalEmission
from beliefmesh.models.series.sequences import StepError
from beliefmesh.series import observed_size, read_with_columns, write_series

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model in JSON.")]
DataFile = Annotated[Path, typer.Argument(metavar="DATA", help="CSV or Parquet, with a row for each step.")]
Columns = Annotated[
    str | None, typer.Option(metavar="A,B", help="The observed columns. By default the model's, or all.")
]
IdColumn = Annotated[
    str | None,
    typer.Option("--id", metavar="COLUMN", help="Tells sequences apart. By default: sequence, series or id."),
]
TimeColumn = Annotated[
    str | None,
    typer.Option("--time", metavar="COLUMN", help="Orders the steps. By default: step, time, t or dates."),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .csv, .tsv or .parquet.")
]
FittedFile = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The fitted model: .json.")]
Init = Annotated[Path | None, typer.Option(metavar="MODEL", help="Start from this model.")]
Learn = Annotated[str | None, typer.Option(metavar="A,B", help="Change only these parameters.")]
MaxIter = Annotated[int, typer.Option(metavar="N", min=1, help="Most iterations of EM.")]
Tol = Annotated[float | None, typer.Option(metavar="X", min=0, help="EM stops at this gain for each step.")]
Steps = Annotated[int, typer.Option(metavar="N", min=1, help="How many steps.")]
SequenceCount = Annotated[int, typer.Option("--sequences", metavar="N", min=1, help="How many sequences.")]
WithStates = Annotated[bool, typer.Option("--with-states", help="Write the hidden states too.")]


def listed(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def load_model(path: Path, kind: str) -> tuple[Any, tuple[str, ...]]:
    model, columns = read_with_columns(path)
    if (found := type(model).__name__.lower()) != kind:
        raise FormatError(path, f"This model is for `beliefmesh {found}`.")
    return model, columns


@dataclass
class Job:
    """A table of sequences, and where to work on it."""

    data: Path
    columns: str | None
    id_column: str | None
    time_column: str | None
    workers: int | None
    address: str | None

    def table(self, expected: tuple[str, ...] = (), symbols: tuple[str, ...] = ()) -> SeriesTable:
        return SeriesTable(
            self.data, listed(self.columns), self.id_column, self.time_column, expected, symbols
        )

    def load(self, path: Path, kind: str) -> tuple[Any, SeriesTable, Any]:
        """A model, and the table and the observations to use it on."""
        model, expected = load_model(path, kind)
        symbols = model.emission.symbols if isinstance(model.emission, CategoricalEmission) else None
        table = self.table(expected, symbols or ())
        check_width(table, observed_size(model))
        return model, table, table.symbols(symbols)[0] if symbols else table.numbers()

    def call(self, method: Callable[..., Any], table: SeriesTable, *arguments: Any, **options: Any) -> Any:
        with open_cluster(self.workers, self.address) as cluster, at_lines(table):
            return method(*arguments, lengths=table.lengths, cluster=cluster, **options)

    def run(self, path: Path, kind: str, method: str, output: Path | None, **options: Any) -> tuple[Any, ...]:
        """The model, the table, and what one of the model's methods gives for it."""
        check_table_path(output)
        check_not_an_input(output, self.data)
        model, table, values = self.load(path, kind)
        return model, table, self.call(getattr(model, method), table, values, **options)

    def score(self, path: Path, kind: str, output: Path | None) -> None:
        _, table, logs = self.run(path, kind, "log_likelihood", output)
        write_table(output, beside(table.sequence_keys(), {"steps": table.lengths, "log_likelihood": logs}))

    def fit(self, start: tuple[Any, SeriesTable, Any], output: Path, **options: Any) -> None:
        model, table, values = start
        self.call(
            model.fit, table, values, **{name: value for name, value in options.items() if value is not None}
        )
        names = table.names
        write_series(model, output, names if names and len({*names}) == len(names) else None)
        print(
            f"{model!r} on {', '.join(names or [str(self.data)])}: {len(values):,} steps in "
            f"{len(table.lengths):,} sequence(s), log-likelihood {model.history_[-1]:.10g} after "
            f"{model.iterations_:,} iterations; wrote {output}",
            file=sys.stderr,
        )
        exit_unless(model.converged_ or options["tol"] == 0)


def add_command(
    app: typer.Typer, title: str, summary: str, example: str, write: Callable[[Job, Path, str, Any], None]
) -> None:
    """Add a subcommand, such as "hmm smooth", that calls `write(job, model, "smooth", output)`."""
    name = title.split()[1]

    @app.command(
        name, no_args_is_help=True, help=f"{summary}\n\n\b\nExample:\n  beliefmesh {title} {example}"
    )
    def command(
        model: ModelFile,
        data: DataFile,
        columns: Columns = None,
        id_column: IdColumn = None,
        time_column: TimeColumn = None,
        workers: Workers = None,
        address: Address = None,
        output: Output = None,
    ) -> None:
        write(Job(data, columns, id_column, time_column, workers, address), model, name, output)


def check_width(table: SeriesTable, size: int) -> None:
    if len(table.observed) != size:
        found = ", ".join(table.table.names[index] for index in table.observed[:8])
        cause = f"The model observes {size} column(s), not {len(table.observed)} ({found}). Use --columns."
        raise FormatError(table.table.path, cause)


def check_fit(output: Path, states: int | None, init: Path | None) -> None:
    if (states is None) == (init is None):
        raise InputError("Give either --states for a new model, or --init to start from one.")
    if suffix_of(output) != ".json":
        raise InputError(f"Cannot write {output}: a model's extension must be .json.")
    check_writable(output)


@contextmanager
def at_lines(table: SeriesTable) -> Iterator[None]:
    """Report a fault at some step with its line in the file."""
    try:
        yield
    except StepError as error:
        raise table.error(error.position, str(error)) from None


def vector_columns(names: list[str], values: Any) -> dict[str, Any]:
    return dict(zip(names, np.ascontiguousarray(values.reshape(len(values), -1).T), strict=True))


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{index}" for index in range(count)]


def write_samples(
    draw: Callable[[Any], dict[str, Any]], steps: int, count: int, seed: int | None, output: Path | None
) -> None:
    """`draw(rng)` gives the columns of one sequence."""
    rng = np.random.default_rng(seed)

    def sequence(index: int) -> dict[str, Any]:
        values = draw(rng)
        keys = {"sequence": np.full(steps, index)} if count > 1 else {}
        return beside(keys | {"step": np.arange(steps)}, values)

    write_table(output, map(sequence, range(count)))
