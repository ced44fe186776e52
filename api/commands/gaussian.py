"""`beliefmesh infer` on a Matrix Market file: from a precision matrix to means and variances."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import exit_unless
from beliefmesh.commands.plot_option import save_plot
from beliefmesh.formats import matrix_market
from beliefmesh.formats.evidence import parse_observation, read_evidence
from beliefmesh.formats.table_writer import check_table_path, write_table
from beliefmesh.formats.text import check_writable, suffix_of, write_text
from beliefmesh.inference import infer


def run_gaussian(
    files: tuple[Path, Path | None, Path | None],
    observations: list[str] | None,
    output: Path | None,
    plot: Path | None,
    place: Any,
    **options: Any,
) -> None:
    """`files` holds the precision, the potential and the evidence. `place()` opens the cluster, if any."""
    model, potential, evidence = files
    as_json = output is not None and suffix_of(output) == ".json"
    if output is not None:
        (check_writable if as_json else check_table_path)(output)
    graph: Any = matrix_market.read(model, potential)
    observed = _numbers(read_evidence(evidence).items() if evidence else ())
    observed |= _numbers(map(parse_observation, observations or ()))
    if potential is None and not observed:
        print("note: With no --potential and no evidence, every mean is 0.", file=sys.stderr)
    with place() as cluster:
        result: Any = infer(graph, observed, cluster=cluster, **options)
    if output is not None and as_json:
        fields = {
            name: getattr(result, name) for name in ("method", "exact", "converged", "diverged", "iterations")
        }
        fields["status"] = result.status()
        for name in ("residual", "mean", "variance"):
            values = getattr(result, name)
            fields[name] = np.where(np.isfinite(values), values, np.array(None)).tolist()
        write_text(output, iter([json.dumps(fields), "\n"]))
    else:
        ids = np.arange(graph.num_variables)
        write_table(output, {"variable": ids, "mean": result.mean, "variance": result.variance})
    if result.converged:
        print(result.status() + (f"; wrote {output}" if output else ""), file=sys.stderr)
    if plot:
        from beliefmesh.plots.results import overview

        save_plot(overview(result), plot)
    exit_unless(result.converged)


def _numbers(observations: Iterable[tuple[Any, Any]]) -> dict[int, float]:
    values: dict[int, float] = {}
    for variable, value in observations:
        try:
            index, number = int(variable), float(value)
        except TypeError, ValueError:
            raise InputError(
                f"An observation is ID=NUMBER, with ids from 0, not {variable}={value}."
            ) from None
        if values.setdefault(index, number) != number:
            raise InputError(f"Variable {index} is observed twice, as {values[index]} and as {number}.")
    return values
