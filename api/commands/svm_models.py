"""From the options of `beliefmesh svm` to an estimator and to the candidates of a search."""

import dataclasses
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefmesh.base.budget import parse_size
from beliefmesh.base.errors import FormatError, InputError, suggest
from beliefmesh.commands.kernel_options import kernel_for
from beliefmesh.commands.model_files import read_training

if TYPE_CHECKING:
    from beliefmesh.formats.data_record import DataLayout, Dataset

_OPTIONS_FOR_NAME = {
    "rbf": ("gamma",),
    "poly": ("gamma", "degree", "coef0"),
    "polynomial": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
    "linear": (),
}
_USUAL_VALUES: dict[str, Any] = {
    "degree": (2, 3, 4),
    "k": (2, 3, 4, 5, 6, 7),
    "iterations": (1, 2, 3, 4, 5),
    "decay": (0.2, 0.4, 0.6, 0.8),
}
_GAMMA_FACTORS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)
_FEW_CLASSES = 50


@dataclasses.dataclass
class Choices:
    """The options that describe a model. None stands for one that was not given."""

    kernel: str | None
    regression: bool
    epsilon: float | None
    probability: bool
    class_weight: str | None
    scale: bool
    tol: float
    cache_size: str
    seed: int | None
    cost: float | None = None
    gamma: str | None = None
    degree: int | None = None
    coef0: float | None = None
    max_iter: int = -1

    @classmethod
    def among(cls, options: dict[str, Any]) -> Choices:
        choices = cls(**{name: value for name, value in options.items() if name in cls.__annotations__})
        if choices.regression and (choices.probability or choices.class_weight):
            raise InputError("--probability and --class-weight are for classes, not for --regression.")
        if choices.epsilon is not None and not choices.regression:
            raise InputError("--epsilon needs --regression.")
        return choices


def read_items(path: Path, target: str | None, regression: bool, columns: dict[str, Any]) -> "Dataset":
    """A training set. Quantities are not taken for classes."""
    dataset = read_training(path, target, regression=regression, **columns)
    labels: Any = dataset.target
    count = len(set(labels.tolist()))
    if not regression and (labels.dtype.kind == "f" or count > max(_FEW_CLASSES, len(labels) // 5)):
        name = f" {dataset.layout.target_name!r}" if dataset.layout.target_name else ""
        raise FormatError(
            path,
            f"The target{name} has {count:,} different values, such as {labels.tolist()[0]!r}, which do "
            "not look like classes. Add --regression to predict a number, or choose a column with --target.",
        )
    return dataset


def model_for(choices: Choices, items: Any, labels: Any, layout: "DataLayout") -> Any:
    parameters = {
        **_kernel_parameters(choices, items, layout),
        "tol": choices.tol,
        "max_iter": choices.max_iter,
        "cache_size": _megabytes(choices.cache_size),
        "scale": choices.scale and layout.kind == "vectors",
    }
    unit = float(labels.std() or 1) if choices.regression else 1.0  # as if the target were standardised
    parameters["C"] = unit if choices.cost is None else choices.cost
    if choices.regression:
        from beliefmesh.learners.svm.regressor import SVR

        return SVR(epsilon=0.1 * unit if choices.epsilon is None else choices.epsilon, **parameters)
    from beliefmesh.learners.svm.classifier import SVC

    weights = choices.class_weight and _class_weights(choices.class_weight, labels)
    return SVC(probability=choices.probability, class_weight=weights, random_state=choices.seed, **parameters)


def _megabytes(size: str) -> float:
    """A bare number is in megabytes, as in LIBSVM and scikit-learn."""
    return parse_size(f"{size}MiB" if size.strip()[-1:].isdigit() else size) / 2**20


def _default_kernel(items: Any, layout: "DataLayout") -> str:
    if layout.kind != "strings":
        return "rbf" if layout.kind == "vectors" else "wl(iterations=3, normalize=true)"
    if sum(" " in item.strip() for item in items) > len(items) / 2:
        return "words(tfidf=true, normalize=true)"
    typical = sorted(map(len, items))[len(items) // 2]  # a string shorter than k has no features at all
    return f"spectrum(k={min(5, max(1, typical // 2))}, normalize=true)"


def _kernel_parameters(choices: Choices, items: Any, layout: "DataLayout") -> dict[str, Any]:
    text = choices.kernel or _default_kernel(items, layout)
    kernel, name = kernel_for(text, layout), text.strip().lower()
    options = {"gamma": choices.gamma, "degree": choices.degree, "coef0": choices.coef0}
    given: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
    if unused := [option for option in given if option not in _OPTIONS_FOR_NAME.get(name, ())]:
        raise InputError(f"--{unused[0]} does not apply to the kernel {text!r}.")
    if choices.gamma is not None:
        given["gamma"] = _value(choices.gamma)
    return {"kernel": name if name in _OPTIONS_FOR_NAME else kernel, **given}


def _value(text: str) -> Any:
    """A number if the text is one, and else the text, which whoever reads it will check."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    word = text.strip().lower()
    return {"true": True, "false": False}.get(word, word)


def _class_weights(text: str, labels: Any) -> Any:
    if text.strip().lower() == "balanced":
        return "balanced"
    label_for_name, weights = {str(label): label for label in set(labels.tolist())}, {}
    for entry in text.split(","):
        name, _, number = (part.strip() for part in entry.rpartition("="))
        if not name or isinstance(weight := _value(number), str):
            raise InputError(
                f"Cannot read the class weight {entry!r}. Write balanced, or as in spam=5,ham=1."
            )
        name = name if name in label_for_name else str(_value(name))
        if name not in label_for_name:
            raise InputError(f"There is no class {name!r}. {suggest(name, sorted(label_for_name))}")
        weights[label_for_name[name]] = weight
    return weights


def candidates_for(
    model: Any, kernel_text: str | None, items: Any, grid: list[str]
) -> tuple[list[dict[str, Any]], list[float]]:
    """The estimator's parameters for each kernel to try, and the values of C if the user chose them."""
    named = isinstance(model.kernel, str)
    known = _OPTIONS_FOR_NAME[model.kernel] if named else tuple(model.kernel.get_params())
    values = {} if "(" in (kernel_text or "") else _usual_grid(model, known, items)
    for entry in grid:
        name, _, listed = (part.strip() for part in entry.partition("="))
        name = "C" if name == "c" else name
        if name not in ("C", *known):
            raise InputError(
                f"--grid has no parameter {name!r} for this kernel. {suggest(name, ['C', *known])}"
            )
        values[name] = [_value(word) for word in listed.split(",")]
    costs = values.pop("C", [])
    if any(isinstance(C, str) for C in costs):
        raise InputError("Write the values of C as in --grid C=0.1,1,10.")
    points = [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
    return points if named else [{"kernel": model.kernel.with_params(**point)} for point in points], costs


def _usual_grid(model: Any, known: tuple[str, ...], items: Any) -> dict[str, Any]:
    """Values for a kernel's main parameters, the smoothest first."""
    values = {name: _USUAL_VALUES[name] for name in known if name in _USUAL_VALUES}
    if "gamma" in known or "lengthscale" in known:
        from beliefmesh.kernels.vectors import column_spread
        from beliefmesh.learners.svm.scaling import Scaling

        variance = (column_spread(Scaling.of(items).apply(items) if model.scale else items) ** 2).sum() or 1
        gammas = [factor / variance for factor in _GAMMA_FACTORS]
        if "degree" in known:  # with coef0 = 1 every degree has the lower ones, and gamma weighs them
            values |= {"coef0": (1.0,), "gamma": [float(f"{gamma:.3g}") for gamma in gammas[2:4]]}
        elif "gamma" in known:
            values["gamma"] = [float(f"{gamma:.3g}") for gamma in gammas]
        else:
            values["lengthscale"] = [float(f"{(2 * gamma) ** -0.5:.3g}") for gamma in gammas]
    return values


def describe(model: Any) -> str:
    """What was trained and how well it is solved, in a few lines."""
    kernel, parameters = model.kernel, {"C": model.C}
    if isinstance(kernel, str):
        fitted = {**vars(model), "gamma": getattr(model, "gamma_", None)}
        parameters |= {name: fitted[name] for name in _OPTIONS_FOR_NAME[kernel]}
    if hasattr(model, "epsilon"):
        parameters["epsilon"] = model.epsilon
    settings = ", ".join(f"{name}={value:g}" for name, value in parameters.items())
    task = f"{len(model.classes_):,} classes" if hasattr(model, "classes_") else "Regression"
    scaled = ", features scaled to [-1, 1]" if model.scaling_ is not None else ""
    return (
        f"{task}: {kernel}, {settings}{scaled}\n"
        f"Support vectors: {len(model.support_):,} of {model.shape_fit_[0]:,}\n"
        f"Dual objective: {model.dual_objective_:.8g}, duality gap {model.duality_gap_:.2g}, "
        f"{'converged' if model.converged_ else 'not converged'}"
    )
