"""`beliefmesh gp`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import Address, MemoryLimit, Seed, Workers, exit_unless, new_app, open_cluster
from beliefmesh.commands.gp_report import describe_fit, numbered, prediction_table
from beliefmesh.commands.kernel_options import Columns, Ignore, KernelText, Target, column_options, kernel_for
from beliefmesh.commands.model_files import (
    ModelFile,
    ModelOutput,
    TableOutput,
    TestFile,
    TrainingFile,
    check_output,
    load_model,
    read_test,
    read_training,
    save_model,
)
from beliefmesh.commands.plot_option import PlotFile, check_plot, save_plot

_DEFAULT_FOR_KIND = {"vectors": "rbf(ard=true)", "strings": "spectrum(normalize=true)", "graphs": "wl"}
_FLAG_FOR_REGRESSION_SETTING = {
    "alpha": "--noise",
    "mean": "--mean",
    "n_inducing": "--inducing",
    "solver": "--solver",
    "tol": "--tol",
    "max_iter": "--max-iter",
    "memory_limit": "--memory-limit",
}

app = new_app(
    "Gaussian processes: predictions with error bars.\n\n\b\nExample:\n"
    "  beliefmesh gp fit train.csv -o model.bm\n  beliefmesh gp predict model.bm test.csv -o predictions.csv"
)


def _count(text: str, least: int) -> Any:
    return typer.Option(metavar="N", min=least, help=text)


@app.command(no_args_is_help=True)
def fit(
    data: TrainingFile,
    output: ModelOutput = None,
    plot: PlotFile = None,
    kernel: KernelText = None,
    target: Target = None,
    columns: Columns = None,
    ignore: Ignore = None,
    noise: Annotated[
        float | None,
        typer.Option(metavar="VARIANCE", min=0, help="A known noise. By default, it is learned."),
    ] = None,
    mean: Annotated[str | None, typer.Option(metavar="zero|constant|NUMBER", help="The prior mean.")] = None,
    fixed: Annotated[
        bool, typer.Option("--fixed", help="Take the kernel as written: learn nothing.")
    ] = False,
    restarts: Annotated[int, _count("Learn from N random starts as well.", 0)] = 0,
    learning_rows: Annotated[int | None, _count("Learn the kernel on at most N random rows.", 2)] = None,
    inducing: Annotated[int | None, _count("Approximate with N inducing points.", 1)] = None,
    solver: Annotated[
        str | None,
        typer.Option(metavar="cholesky|tiled|cg", help="By default, the first that fits in memory."),
    ] = None,
    tol: Annotated[float | None, typer.Option(metavar="X", help="The residual that cg must reach.")] = None,
    max_iter: Annotated[int | None, _count("Most iterations of cg.", 1)] = None,
    classify: Annotated[bool, typer.Option("--classify", help="The target is a class.")] = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Fit a Gaussian process, and rank the features by relevance.

    Columns need no scaling. Dates count in years, so period=1 is a yearly cycle. Rows with an empty target
    are skipped. Values in the kernel are where learning starts; signal variances and noise are added to it.

    \b
    Examples:
      beliefmesh gp fit train.csv --target strength --ignore batch -o model.bm --plot fit.png
      beliefmesh gp fit sales.csv --kernel "rbf + rbf * periodic(period=1) + rq" -o model.bm
      beliefmesh gp fit large.parquet --inducing 1000 --workers 2 -o model.bm
    """
    given = (noise, _mean(mean), inducing, solver, tol, max_iter, memory_limit)
    settings: dict[str, Any] = {
        name: v for name, v in zip(_FLAG_FOR_REGRESSION_SETTING, given, strict=True) if v is not None
    }
    if classify and settings:
        raise InputError(f"{_FLAG_FOR_REGRESSION_SETTING[next(iter(settings))]} does not go with --classify.")
    check_output(output, data)
    check_plot(plot, output)
    reading = column_options(columns, ignore) | _reading(not classify)
    items, targets, layout = training = read_training(data, target, **reading)
    if learning_rows is not None:
        settings["learning_rows"] = learning_rows
    if fixed:
        settings["optimizer"] = None
    chosen_kernel = kernel_for(kernel or _DEFAULT_FOR_KIND[layout.kind], layout)
    model = _estimator(classify)(chosen_kernel, n_restarts_optimizer=restarts, random_state=seed, **settings)
    with open_cluster(workers, address) as model.cluster:
        model.fit(items, targets)
    if output:
        save_model(output, model, layout)
    print(describe_fit(model, layout))
    print(
        f"Saved the model to {output}." if output else "Not saved: give -o FILE to keep it.", file=sys.stderr
    )
    if plot:
        from beliefmesh.plots.processes import overview

        save_plot(overview(model, *training), plot)
    exit_unless(model.converged_)


def _mean(text: str | None) -> str | float | None:
    if text in (None, "auto", "zero", "constant"):
        return text
    try:
        return float(str(text))
    except ValueError:
        raise InputError(f"--mean must be zero, constant or a number, not {text!r}.") from None


def _reading(regression: bool) -> dict[str, Any]:
    return {"regression": regression, "missing_targets": regression}


def _estimator(classify: bool) -> Any:
    import beliefmesh

    return beliefmesh.GPClassifier if classify else beliefmesh.GPRegressor


def _load(
    path: Path, data: Path, target: str | None, memory_limit: str | None, *kinds: str
) -> tuple[Any, Any]:
    model, layout = load_model(path, *kinds)
    regression = not hasattr(model, "classes_")
    if regression and memory_limit is not None:
        model.memory_limit = memory_limit
    return model, read_test(data, layout, target, **_reading(regression))


@app.command(no_args_is_help=True)
def predict(
    model: ModelFile,
    data: TestFile,
    output: TableOutput = None,
    target: Target = None,
    latent: Annotated[
        bool, typer.Option("--latent", help="Error bars for the function itself, without the noise.")
    ] = False,
    mean_only: Annotated[bool, typer.Option("--mean-only", help="No error bars, which is quicker.")] = False,
    memory_limit: MemoryLimit = None,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Write a prediction for each row, with error bars.

    These are the standard deviation and 95% interval, or a classifier's probabilities. If the file has
    targets, the predictions are scored against them.

    \b
    Example:
      beliefmesh gp predict model.bm test.csv -o predictions.csv
    """
    from beliefmesh.formats.table_writer import write_table

    check_output(output, model, data, table=True)
    fitted, test = _load(model, data, target, memory_limit, "GPRegressor", "GPClassifier")
    with open_cluster(workers, address) as fitted.cluster:
        table, score = prediction_table(fitted, test, latent, mean_only)
    write_table(output, table)
    if score:
        print(score, file=sys.stderr)
    exit_unless(fitted.converged_)


@app.command(no_args_is_help=True)
def sample(
    model: ModelFile,
    data: TestFile,
    output: TableOutput = None,
    samples: Annotated[int, typer.Option("--samples", "-n", metavar="N", min=1, help="How many draws.")] = 5,
    prior: Annotated[bool, typer.Option("--prior", help="Draw from the prior, not the posterior.")] = False,
    noisy: Annotated[bool, typer.Option("--noisy", help="Draw observations, with their noise.")] = False,
    target: Target = None,
    memory_limit: MemoryLimit = None,
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Draw functions at the rows of a file, one in each column.

    \b
    Example:
      beliefmesh gp sample model.bm dates.csv -n 20 -o draws.csv
    """
    from beliefmesh.formats.table_writer import write_table

    check_output(output, model, data, table=True)
    fitted, test = _load(model, data, target, memory_limit, "GPRegressor")
    with open_cluster(workers, address) as fitted.cluster:
        draws = fitted.sample_y(test.items, samples, seed, include_noise=noisy, prior=prior)
    write_table(output, numbered({f"sample_{n + 1}": draws[..., n] for n in range(samples)}))
    exit_unless(fitted.converged_)
