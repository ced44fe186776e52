"""The files of the commands that fit a model and then apply it: models, test sets and predictions."""

import copy
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beliefmesh.base.errors import FormatError

if TYPE_CHECKING:
    from beliefmesh.formats.data_record import DataLayout, Dataset

TrainingFile = Annotated[
    Path, typer.Argument(help="CSV, Parquet, .npy, LIBSVM, FASTA, labelled text or a TU folder.")
]
TestFile = Annotated[Path, typer.Argument(help="Items like the training file's. Targets are optional.")]
ModelFile = Annotated[Path, typer.Argument(help="A saved model.")]
ModelOutput = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to save the model.")
]
TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help=".csv, .tsv or .parquet. By default, print."),
]


def check_output(output: Path | None, *inputs: Path | None, table: bool = False) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    from beliefmesh.formats.table_writer import check_table_path
    from beliefmesh.formats.text import check_not_an_input, check_writable

    if output is None:
        return
    (check_table_path if table else check_writable)(output)
    check_not_an_input(output, *inputs)


def read_training(path: Path, target: str | None, **options: Any) -> "Dataset":
    """A data set that must have targets. `options` are `read_dataset`'s."""
    from beliefmesh.formats.dataset import read_dataset

    dataset = read_dataset(path, target, **options)
    if dataset.target is None:
        raise FormatError(path, "The file has no labels or targets to learn from.")
    return dataset


def describe_columns(layout: "DataLayout") -> list[str]:
    """What was made of a table's columns, as lines for the user."""
    if layout.target_position is None or layout.positions is None:
        return []
    names = layout.names or [f"column {position + 1}" for position in layout.positions]
    coded = ", ".join(f"{names[first]} ({len(words)})" for first, words in layout.categories)
    target = layout.target_name or f"column {layout.target_position + 1}"
    return [f"Target: {target}", *([f"Categories: {coded}"] if coded else [])]


def save_model(path: Path, model: Any, layout: "DataLayout") -> None:
    """Save a model with what is needed to read test files as its training file was read."""
    import numpy as np

    from beliefmesh.saving import save

    if layout.kind == "vectors" and layout.names:  # so that in Python too, columns out of order are noticed
        model = copy.copy(model)
        model.feature_names_in_ = np.array(layout.feature_names, object)
    save(model, path, {"layout": layout._asdict()})


def load_model(path: Path, *kinds: str) -> tuple[Any, "DataLayout"]:
    """A fitted model of one of the named classes, saved by a command or by `beliefmesh.save`."""
    from beliefmesh.formats.data_record import DataLayout
    from beliefmesh.saving import load_with_metadata

    model, metadata = load_with_metadata(path)
    name = type(model).__name__
    if name not in kinds:
        raise FormatError(path, f"This command takes {' or '.join(kinds)} models, but the file holds {name}.")
    if not hasattr(model, "kernel_"):
        raise FormatError(path, f"This {name} was saved before it was fitted.")
    try:
        layout = DataLayout(**metadata["layout"]) if "layout" in metadata else _layout_of(model)
    except TypeError as error:
        raise FormatError(path, f"The model is damaged ({error}).") from error
    names = vars(model).pop("feature_names_in_", None)  # from here on, the layout matches the columns
    if layout.names is None and names is not None:
        layout = layout._replace(names=list(names))
    return model, layout


def _layout_of(model: Any) -> "DataLayout":
    from beliefmesh.formats.data_record import DataLayout

    if hasattr(model, "n_features_in_"):
        return DataLayout("vectors", model.n_features_in_)
    return DataLayout("graphs" if model.kernel_.kind == "graphs" else "strings")


def read_test(
    path: Path, layout: "DataLayout", target: str | None = None, *, keep_unseen: bool = False, **options: Any
) -> "Dataset":
    """A file read as the training file was. `options` are `read_dataset`'s.

    Features of a LIBSVM file that training never saw are dropped with a warning, unless `keep_unseen`.
    """
    from beliefmesh.formats.dataset import read_dataset

    dataset = read_dataset(path, target, like=layout, **options)
    if keep_unseen or layout.kind != "vectors" or dataset.items.shape[1] <= layout.width:
        return dataset
    last = layout.width - 1 + layout.index_base
    warnings.warn(f"{path} has features past {last}, the last in training. They are ignored.", stacklevel=2)
    return dataset._replace(items=dataset.items[:, : layout.width])


def probability_columns(classes: Any, probabilities: Any) -> dict[str, Any]:
    """A column `p_LABEL` for each class."""
    return {f"p_{label}": column for label, column in zip(classes, probabilities.T.copy(), strict=True)}


def describe_score(predicted: Any, truth: Any, regression: bool) -> str:
    """How well predictions match a file's targets, as a line for the user."""
    import numpy as np

    if regression:
        known = ~np.isnan(truth)
        if not known.any():
            return "No row has a target to compare with."
        error, spread = np.mean((predicted - truth)[known] ** 2), np.var(truth[known])
        return f"RMSE: {np.sqrt(error):.6g}" + (f", R²: {1 - error / spread:.4f}" if spread else "")
    if (predicted.dtype.kind in "iuf") != (truth.dtype.kind in "iuf"):  # one file's labels are all numbers
        predicted, truth = (np.char.lower(labels.astype(str)) for labels in (predicted, truth))
    right = int(np.sum(predicted == truth))
    return f"Accuracy: {100 * right / len(truth):.3f}% ({right:,} of {len(truth):,})"
