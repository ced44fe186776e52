"""What `beliefmesh gp` says about a model and its predictions."""

from typing import TYPE_CHECKING, Any

from beliefmesh.commands.model_files import describe_columns, describe_score, probability_columns

if TYPE_CHECKING:
    from beliefmesh.formats.data_record import DataLayout, Dataset

_Z95 = 1.959963984540054
_MOST_FEATURES_SHOWN = 50
_WORDS_FOR_METHOD = {
    "cholesky": "Cholesky",
    "tiled": "tiled Cholesky",
    "cg": "conjugate gradients",
    "laplace": "Laplace's method",
    "ep": "expectation propagation",
}


def describe_fit(model: Any, layout: "DataLayout") -> str:
    skipped, learned = getattr(model, "n_skipped_", 0), model.n_learning_rows_
    lines = [
        *describe_columns(layout),
        f"Rows: {len(model.y_train_):,}" + (f" ({skipped:,} skipped for an empty target)" if skipped else ""),
        "Hyperparameters: " + (f"learned on {learned:,} rows" if learned else "not learned"),
        *(_classifier_lines(model) if hasattr(model, "classes_") else _regressor_lines(model)),
    ]
    if model.jitter_:
        lines.append(f"Jitter: {model.jitter_:.2g}")
    return "\n".join(lines + _relevance_lines(model, layout))


def _classifier_lines(model: Any) -> list[str]:
    names = [""] if len(model.kernels_) == 1 else [f" for {label}" for label in model.classes_]
    return [
        *(f"Kernel{name}: {kernel}" for name, kernel in zip(names, model.kernels_, strict=True)),
        f"Posterior: approximate, by {_WORDS_FOR_METHOD[model.inference_]}"
        + ("" if model.converged_ else ", NOT converged"),
        f"Log marginal likelihood: {model.log_marginal_likelihood_:.3f}",
    ]


def _regressor_lines(model: Any) -> list[str]:
    likelihood = f"{model.log_marginal_likelihood_:.3f}"
    if model.exact_:
        steps = f" in {model.n_iter_} iterations" if model.solver_ == "cg" else ""
        posterior = f"by {_WORDS_FOR_METHOD[model.solver_]}{steps}, residual {model.residual_:.1e}"
        posterior = f"exact, {posterior}" if model.converged_ else posterior
    else:
        posterior, likelihood = (
            f"approximate, on {len(model.alpha_):,} inducing points",
            f"at least {likelihood}",
        )
    return [
        f"Kernel: {model.kernel_}",
        f"Noise: standard deviation {model.noise_**0.5:.4g}",
        f"Posterior: {posterior}" + ("" if model.converged_ else ", NOT converged"),
        f"Log marginal likelihood: {'not computed by this solver' if model.solver_ == 'cg' else likelihood}",
    ]


def _relevance_lines(model: Any, layout: "DataLayout") -> list[str]:
    from beliefmesh.learners.gp.terms import is_radial, terms

    radial = [term.kernel for term in terms(model.kernel_) if is_radial(term.kernel) and term.variance > 0]
    if not (model.n_learning_rows_ and any(len(kernel.hyperparameters[0].value) > 1 for kernel in radial)):
        return []
    names = layout.feature_names or ()
    table = model.feature_relevance()
    rows = [
        (names[f], f"{scale:.4g}", f"{relevance:.3g}") for f, scale, relevance in table[:_MOST_FEATURES_SHOWN]
    ]
    rows.insert(0, ("feature", "lengthscale", "relevance"))
    width, hidden = max(len(row[0]) for row in rows), len(table) - _MOST_FEATURES_SHOWN
    lines = [f"{name:<{width}}  {scale:>11}  {relevance:>9}" for name, scale, relevance in rows]
    return ["", *lines, *([f"and {hidden:,} less relevant"] if hidden > 0 else [])]


def numbered(columns: dict[str, Any]) -> dict[str, Any]:
    """A matrix, from a model of several targets, becomes the columns NAME_1, NAME_2 and so on."""
    flat = {}
    for name, values in columns.items():
        several = (
            {f"{name}_{n}": column for n, column in enumerate(values.T, 1)} if values.ndim == 2 else None
        )
        flat.update(several or {name: values})
    return flat


def prediction_table(
    model: Any, test: "Dataset", latent: bool, mean_only: bool
) -> tuple[dict[str, Any], str]:
    """The columns to write, and their score if the test set has targets."""
    regression = not hasattr(model, "classes_")
    if mean_only:
        table = {"mean" if regression else "prediction": model.predict(test.items)}
    elif regression:
        noise = False if latent else True if model.alpha is None or _is_one(model.alpha) else None
        mean, std = model.predict(test.items, return_std=True, include_noise=noise)
        table = {"mean": mean, "std": std, "lower": mean - _Z95 * std, "upper": mean + _Z95 * std}
    else:
        chances = model.predict_proba(test.items)
        table = {
            "prediction": model.classes_[chances.argmax(axis=1)],
            **probability_columns(model.classes_, chances),
        }
    predicted = next(iter(table.values()))
    if test.target is None or predicted.ndim == 2:
        return numbered(table), ""
    score = describe_score(predicted, test.target, regression)
    if "std" in table and not latent:
        score += _describe_error_bars(test.target - predicted, table["std"])
    return table, score


def _is_one(alpha: Any) -> bool:
    return not hasattr(alpha, "__len__") or len(alpha) == 1


def _describe_error_bars(errors: Any, deviations: Any) -> str:
    import numpy as np

    known = ~np.isnan(errors) & (deviations > 0)
    if not known.any():
        return ""
    z = errors[known] / deviations[known]
    density = -np.mean(z**2 / 2 + np.log(deviations[known] * np.sqrt(2 * np.pi)))
    return f", mean log predictive density: {density:.4f}, 95% coverage: {np.mean(abs(z) <= _Z95):.1%}"
