"""Hidden Markov models and linear dynamical systems, from and to JSON files."""

from collections.abc import Sequence
from typing import Any

from beliefmesh.base.errors import FormatError, InputError
from beliefmesh.formats.series_model import check_fields, read_model_fields, write_model_fields
from beliefmesh.formats.text import PathLike
from beliefmesh.models.series.dynamics import PARAMETERS
from beliefmesh.models.series.emissions import CategoricalEmission, names_of
from beliefmesh.models.series.gaussian_emission import GaussianEmission
from beliefmesh.models.series.hmm import HMM
from beliefmesh.models.series.lds import LDS


def read_series(path: PathLike) -> HMM | LDS:
    """Read a model that `write_series` wrote, or one written by hand."""
    return read_with_columns(path)[0]


def read_with_columns(path: PathLike) -> tuple[HMM | LDS, tuple[str, ...]]:
    """The model, and the names of the columns that it observes, if the file gives them."""
    kind, fields = read_model_fields(path)
    try:
        if kind == "hmm":
            check_fields(path, fields, ("start", "transition", "emission"), ("states", "columns"))
            fields["emission"] = _emission(path, fields["emission"])
        else:
            check_fields(path, fields, PARAMETERS[:-2], (*PARAMETERS[-2:], "columns"))
        columns = fields.pop("columns", None)
        model = HMM(**fields) if kind == "hmm" else LDS(**fields)
        return model, names_of(columns, observed_size(model), "The columns") or ()
    except FormatError:
        raise
    except InputError as error:
        raise FormatError(path, str(error)) from None


def _emission(path: PathLike, fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    if "means" in fields or "covariances" in fields:
        check_fields(path, fields, ("means", "covariances"))
        return GaussianEmission(**fields)
    check_fields(path, fields, ("probabilities",), ("symbols",))
    return CategoricalEmission(**fields)


def observed_size(model: HMM | LDS) -> int:
    """How many columns one observation takes."""
    return len(model.emission) if isinstance(model, LDS) else getattr(model.emission, "size", 1)


def write_series(model: HMM | LDS, path: PathLike, columns: Sequence[str] | None = None) -> None:
    """Write a model as JSON, whole or not at all. `columns` names what it observes, for the command line."""
    if not isinstance(model, HMM | LDS):
        raise InputError(
            f"write_series takes an HMM or an LDS and then a path, not a {type(model).__name__}."
        )
    fields: dict[str, Any] = {"columns": names_of(columns, observed_size(model), "The columns")}
    if isinstance(model, LDS):
        return write_model_fields(path, "lds", fields | {name: getattr(model, name) for name in PARAMETERS})
    fields |= {"states": model.states, "start": model.start, "transition": model.transition}
    if isinstance(emission := model.emission, GaussianEmission):
        fields["emission"] = {"means": emission.means, "covariances": emission.covariances}
    elif isinstance(emission, CategoricalEmission):
        fields["emission"] = {"symbols": emission.symbols, "probabilities": emission.probabilities}
    else:
        raise InputError("Only categorical and Gaussian emissions can be written to a file.")
    write_model_fields(path, "hmm", fields)
