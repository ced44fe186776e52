"""`beliefmesh scale`: scaling experiments, and projections to larger clusters."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from beliefmesh.base.errors import InputError, suggest
from beliefmesh.commands.common import Address, Seed, exit_unless, new_app
from beliefmesh.commands.propagate import option
from beliefmesh.formats.table_writer import check_table_path, write_table
from beliefmesh.plots import figures
from beliefmesh.plots.scaling import scaling as draw

app = new_app()

_FEWEST_NODES_TO_PROJECT = 10_000


@app.command()
def main(
    graph: Annotated[str, option("KIND", "grid, regular, power-law or planted.")] = "grid",
    nodes: Annotated[int, option("N", "Nodes in all or, in weak scaling, for each worker.", min=4)] = 500_000,
    scaling: Annotated[str, option("A,B", "strong, weak or both.")] = "strong",
    workers: Annotated[str, option("N,M", "The numbers of one-thread workers to try.")] = "1,2",
    schedule: Annotated[str, option("A,B", "Of sync, sequential, residual and async.")] = "sync,async",
    placement: Annotated[str, option("A,B", "Of packed and per-node.")] = "packed",
    partitioner: Annotated[str, option("A,B", "Of auto, contiguous, metis and streaming.")] = "auto",
    latency: Annotated[float, option("SECONDS", "Make every frame this late.", min=0)] = 0.0,
    straggler: Annotated[float, option("X", "Make one shard this many times slower.", min=1)] = 1.0,
    tol: Annotated[float, option("X", "Stop when no message changes by more.", min=0)] = 1e-6,
    max_iter: Annotated[int, option("N", "The most iterations to run.", min=1)] = 1000,
    project: Annotated[
        bool, typer.Option("--project", help="Project sync to 1,000 cores and 10 billion edges.")
    ] = False,
    link_latency: Annotated[float, option("SECONDS", "Of the projected network.", min=0)] = 2e-4,
    bandwidth: Annotated[float, option("GBIT/S", "For each projected worker.", min=1e-6)] = 1.0,
    address: Address = None,
    seed: Seed = None,
    output: Annotated[Path | None, option("FILE", "Write .csv or .parquet.", "-o", "--output")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw to .png, .svg or .pdf. By default, beside -o.")] = None,
) -> None:
    """Time BP on a synthetic network, for every combination of the listed settings.

    \b
    Examples:
      beliefmesh scale --workers 1,2,4 --scaling both --project -o scaling.csv
      beliefmesh scale --workers 4 --latency 0.005 --straggler 3
    """
    from beliefmesh.cluster.handle import PLACEMENTS
    from beliefmesh.models.network.generators import synthetic_network
    from beliefmesh.scaling import Study
    from beliefmesh.scheduler.bp.channel import Conditions
    from beliefmesh.scheduler.bp.method import LoopyBP

    synthetic_network(graph, nodes + nodes % 2)
    if project and nodes < _FEWEST_NODES_TO_PROJECT:
        raise InputError(f"--project needs a sample of at least {_FEWEST_NODES_TO_PROJECT:,} --nodes.")
    check_table_path(output)
    plot = plot or (output.with_suffix(".png") if output and figures.can_plot() else None)
    if plot:
        figures.check_picture_path(plot)
    conditions = Conditions(latency=latency, slowdown=straggler) if latency or straggler > 1 else None
    methods = [
        LoopyBP(order, tol=tol, max_iter=max_iter, partitioner=cutter, conditions=conditions)
        for order, cutter in product(_listed(schedule), _listed(partitioner))
    ]
    scalings = _listed(scaling.replace("both", "strong,weak"), ("strong", "weak"))
    placements = _listed(placement, PLACEMENTS)
    with Study(graph, nodes, seed or 0, _counts(workers), address) as study:
        if project:
            study.calibrate()
        rows = study.measure(scalings, placements, methods)
        if project:
            sync = replace(methods[0], schedule="sync", conditions=None)
            rows += study.project(sync, link_latency, bandwidth * 1e9 / 8)
    names = dict.fromkeys(name for row in rows for name in row)
    write_table(output, {name: np.array([_cell(row.get(name)) for row in rows], object) for name in names})
    if plot:
        figures.save(draw(rows), plot)
    exit_unless(all(row.get("converged", True) for row in rows))


def _listed(text: str, choices: Sequence[str] = ()) -> list[str]:
    words = list(dict.fromkeys(word.strip().lower() for word in text.split(",")))
    for word in words:
        if choices and word not in choices:
            raise InputError(f"There is no setting {word!r}. {suggest(word, choices)}")
    return words


def _counts(text: str) -> list[int]:
    if not all(word.isdecimal() and int(word) > 0 for word in _listed(text)):
        raise InputError(f"--workers takes whole numbers from 1, such as 1,2,4, not {text!r}.")
    return [int(word) for word in _listed(text)]


def _cell(value: Any) -> Any:
    return float(f"{value:.4g}") if isinstance(value, float) else value
