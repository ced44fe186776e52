"""`beliefmesh svm train | tune | predict`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from beliefmesh.base.errors import InputError
from beliefmesh.commands import model_files as files
from beliefmesh.commands.common import Address, Seed, Workers, exit_unless, new_app, open_cluster
from beliefmesh.commands.kernel_options import Columns, Ignore, KernelText, Target, column_options
from beliefmesh.commands.plot_option import PlotFile, check_plot, save_plot
from beliefmesh.commands.svm_models import Choices, candidates_for, describe, model_for, read_items

Cost = Annotated[
    float | None,
    typer.Option(
        "-C",
        "-c",
        "--C",
        "--cost",
        metavar="C",
        help="The price of slack; inf for a hard margin. By default 1, or a regression target's spread.",
    ),
]
Gamma = Annotated[
    str | None, typer.Option(metavar="G", help="Of rbf, poly and sigmoid: a number, scale (default) or auto.")
]
Degree = Annotated[int | None, typer.Option(metavar="N", help="Of poly. By default 3.")]
Coef0 = Annotated[float | None, typer.Option(metavar="R", help="Of poly and sigmoid. By default 0.")]
Regression = Annotated[bool, typer.Option("--regression", help="Predict a number instead of a class.")]
Epsilon = Annotated[
    float | None,
    typer.Option(
        metavar="E", help="The error that a regression ignores. By default 0.1 of the target's spread."
    ),
]
Probability = Annotated[bool, typer.Option("--probability", help="Calibrate class probabilities too.")]
ClassWeight = Annotated[
    str | None, typer.Option(metavar="WEIGHTS", help="balanced, or factors of C such as spam=5,ham=1.")
]
Scale = Annotated[bool, typer.Option(help="Bring each feature into [-1, 1], and store that in the model.")]
Tolerance = Annotated[
    float, typer.Option(metavar="T", help="Largest violation of the optimality conditions.")
]
CacheSize = Annotated[str, typer.Option(metavar="SIZE", help="Memory for kernel values, on each worker.")]
TestOption = Annotated[
    Path | None, typer.Option("--test", metavar="FILE", help="Score the model on this file.")
]

app = new_app(
    "Train, tune and apply support vector machines.\n\n\b\nExample:\n"
    "  beliefmesh svm tune train.csv -o model.bm\n  beliefmesh svm predict model.bm test.csv -o out.csv"
)


@app.command(no_args_is_help=True)
def train(
    data: files.TrainingFile,
    output: files.ModelOutput = None,
    test: TestOption = None,
    plot: PlotFile = None,
    target: Target = None,
    columns: Columns = None,
    ignore: Ignore = None,
    kernel: KernelText = None,
    cost: Cost = None,
    gamma: Gamma = None,
    degree: Degree = None,
    coef0: Coef0 = None,
    regression: Regression = False,
    epsilon: Epsilon = None,
    probability: Probability = False,
    class_weight: ClassWeight = None,
    scale: Scale = True,
    tol: Tolerance = 1e-3,
    max_iter: Annotated[
        int, typer.Option(metavar="N", help="Most steps for a pair of classes; -1 for any.")
    ] = -1,
    cache_size: CacheSize = "200MiB",
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Train a classifier or a regression with the given parameters.

    The default kernel is rbf for numbers, spectrum for sequences, words for text and wl for graphs.

    \b
    Examples:
      beliefmesh svm train examples/seeds.csv -C 4 --gamma 0.5 --probability -o seeds.model
      beliefmesh svm train train.fasta --kernel "spectrum(k=5, normalize=true)" --test test.fasta
    """
    choices = Choices.among(locals())
    _check_outputs(output, plot, data, test)
    items, labels, layout = training = read_items(data, target, regression, column_options(columns, ignore))
    model = model_for(choices, items, labels, layout)
    held_out = test and _read_held_out(test, model, layout)
    with open_cluster(workers, address) as model.cluster:
        _finish(model.fit(items, labels), training, held_out, output, plot)


@app.command(no_args_is_help=True)
def tune(
    data: files.TrainingFile,
    output: files.ModelOutput = None,
    test: TestOption = None,
    plot: PlotFile = None,
    target: Target = None,
    columns: Columns = None,
    ignore: Ignore = None,
    kernel: KernelText = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="Values to try for C or a kernel's parameter. Repeatable."),
    ] = None,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="Folds of the cross-validation.")] = 5,
    regression: Regression = False,
    epsilon: Epsilon = None,
    probability: Probability = False,
    class_weight: ClassWeight = None,
    scale: Scale = True,
    tol: Tolerance = 1e-3,
    cache_size: CacheSize = "200MiB",
    seed: Seed = 0,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Choose C and the kernel's parameters by cross-validation.

    The best are then trained on all rows. A kernel given by its name alone has its main parameter searched.
    One given with parameters keeps them.

    \b
    Examples:
      beliefmesh svm tune examples/seeds.csv -o seeds.model
      beliefmesh svm tune train.fasta --kernel spectrum --grid k=4,6,8 --grid C=0.1,1,10 --workers 2
    """
    choices = Choices.among(locals())
    from beliefmesh.learners.svm.tuning import best_of, search

    _check_outputs(output, plot, data, test)
    items, labels, layout = training = read_items(data, target, regression, column_options(columns, ignore))
    model = model_for(choices, items, labels, layout)
    held_out = test and _read_held_out(test, model, layout)
    candidates, costs = candidates_for(model, kernel, items, grid or [])
    with open_cluster(workers, address) as model.cluster:
        trials = search(model, items, labels, candidates, costs, folds, seed or 0)
        measure, shown = ("R²", "{:.4f}") if regression else ("accuracy", "{:.3%}")
        for candidate in candidates:
            trial = best_of([each for each in trials if each.candidate is candidate])
            print(f"{shown.format(trial.score):>8}  {trial}")
        best = best_of(trials)
        print(f"Best: {best}, with {folds}-fold {measure} {shown.format(best.score)}")
        _finish(
            model.set_params(**best.candidate, C=best.C).fit(items, labels), training, held_out, output, plot
        )


@app.command(no_args_is_help=True)
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from train or tune.")],
    data: files.TestFile,
    output: files.TableOutput = None,
    target: Target = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Write a classifier's decision values too.")
    ] = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Write a prediction for each item.

    Probabilities follow if the model has them. If the file has targets, the predictions are scored.

    \b
    Example:
      beliefmesh svm predict seeds.model examples/seeds.csv -o predictions.csv
    """
    from beliefmesh.formats.table_writer import write_table

    files.check_output(output, model_file, data, table=True)
    model, layout = files.load_model(model_file, "SVC", "SVR")
    if scores and _is_regression(model):
        raise InputError("--scores is for classifiers. A regression's prediction is its decision value.")
    items, truth, _ = _read_like(data, model, layout, target)
    _fit_width(model, items)
    with open_cluster(workers, address) as model.cluster:
        columns = _predictions(model, items, scores)
    write_table(output, columns)
    if truth is not None:
        line = files.describe_score(columns["prediction"], truth, _is_regression(model))
        print(line, file=sys.stdout if output else sys.stderr)


def _is_regression(model: Any) -> bool:
    return hasattr(model, "epsilon")


def _check_outputs(output: Path | None, plot: Path | None, data: Path, test: Path | None) -> None:
    files.check_output(output, data, test)
    check_plot(plot, output)
    if not (output or test or plot):
        print("The model will not be saved. To keep it, add -o FILE.", file=sys.stderr)


def _read_like(path: Path, model: Any, layout: Any, target: str | None) -> Any:
    """Features that training never saw count in rbf's distances, as in LIBSVM, unless they lack a scale."""
    regression, unseen = _is_regression(model), not model.scale and model.kernel == "rbf"
    return files.read_test(
        path, layout, target, keep_unseen=unseen, regression=regression, missing_targets=regression
    )


def _read_held_out(path: Path, model: Any, layout: Any) -> Any:
    dataset = _read_like(path, model, layout, None)
    if dataset.target is None:
        raise InputError(f"{path} has no targets to score the model with. Use `beliefmesh svm predict`.")
    return dataset


def _fit_width(model: Any, items: Any) -> None:
    if items.ndim == 2 and items.shape[1] > getattr(model, "n_features_in_", math.inf):
        model._widen(items.shape[1])


def _finish(model: Any, training: Any, held_out: Any, output: Path | None, plot: Path | None) -> None:
    print(*files.describe_columns(training.layout), describe(model), sep="\n")
    if output:
        files.save_model(output, model, training.layout)
        print(f"Saved the model to {output}.", file=sys.stderr)
    if plot:
        from beliefmesh.plots.machines import overview

        save_plot(overview(model, *training), plot)
    if held_out:
        _fit_width(model, held_out.items)
        print(files.describe_score(model.predict(held_out.items), held_out.target, _is_regression(model)))
    exit_unless(model.converged_)


def _predictions(model: Any, items: Any, scores: bool) -> dict[str, Any]:
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(items)
        predicted = model.classes_[probabilities.argmax(axis=1)]
        columns = {"prediction": predicted, **files.probability_columns(model.classes_, probabilities)}
    else:
        columns = {"prediction": model.predict(items)}
    if scores and len(model.classes_) == 2:
        columns["score"] = model.decision_function(items)
    elif scores:
        values = model.set_params(decision_function_shape="ovr").decision_function(items).T.copy()
        columns |= {f"score_{label}": column for label, column in zip(model.classes_, values, strict=True)}
    return columns
