"""`beliefmesh info`: how large a model is, and what exact inference would cost."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import typer

from beliefmesh.base.budget import format_size
from beliefmesh.base.errors import InputError
from beliefmesh.commands.common import MemoryLimit, new_app
from beliefmesh.commands.model_options import EvidenceFile, ModelFile, Observations, evidence_of
from beliefmesh.commands.plot_option import PlotFile, check_plot, save_plot
from beliefmesh.files import read_discrete
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.problems import make_problem
from beliefmesh.scheduler.default import exact_budget, is_worth_ordering
from beliefmesh.scheduler.exact.methods import JunctionTree
from beliefmesh.scheduler.exact.plan import TooWideError, format_seconds
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.exact.sweeps import count_components
from beliefmesh.scheduler.problem import Problem

app = new_app()


@app.command(no_args_is_help=True)
def main(
    model: ModelFile,
    evidence: EvidenceFile = None,
    observe: Observations = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Most time that inference may take.")
    ] = None,
    memory_limit: MemoryLimit = None,
    plot: PlotFile = None,
    shards: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Colour the picture as BP would share it among N workers."),
    ] = None,
    partitioner: Annotated[
        str | None, typer.Option(metavar="NAME", help="For --shards: auto, contiguous, metis or streaming.")
    ] = None,
) -> None:
    """A model's size and width, and the time and memory that its exact marginals would take.

    \b
    Examples:
      beliefmesh info examples/grid.uai --evidence examples/grid.uai.evid
      beliefmesh info examples/sprinkler.bif --plot graph.png --shards 2
    """
    if (shards and not plot) or (partitioner and not shards):
        raise InputError(
            "--partitioner needs --shards." if plot else "--shards and --partitioner need --plot."
        )
    check_plot(plot)
    graph = read_discrete(model).freeze()
    observed = evidence_of(graph.variables, evidence, observe)
    problem = make_problem(graph, observed, time_limit=time_limit, memory_limit=memory_limit)
    if plot:
        from beliefmesh.plots import factor_graph

        save_plot(factor_graph(graph, observed, shards=shards or 1, partitioner=partitioner or "auto"), plot)
    for name, value in [*_size(graph), *_cost(problem)]:
        print(f"{name:<15} {value}")


def _size(graph: FrozenGraph) -> Iterator[tuple[str, str]]:
    sizes, flat = graph.variables.cardinalities.astype(np.int64), graph.flat
    states = " to ".join(map(str, sorted({sizes.min(), sizes.max()}))) if len(sizes) else "no"
    arity, zeros = np.diff(flat.scope_offsets).max(initial=0), np.isneginf(flat.log_values).sum()
    yield "kind", "Bayesian network" if graph.is_bayesian else "factor graph"
    yield "variables", f"{graph.num_variables:,}, with {states} states"
    yield "factors", f"{graph.num_factors:,}, over at most {arity} variables"
    yield "table entries", f"{len(flat.log_values):,}, of which {zeros:,} are zero"
    yield "components", f"{count_components(Structure(sizes, flat.scope_offsets, flat.scopes)):,}"


def _cost(problem: Problem) -> Iterator[tuple[str, str]]:
    if len(problem.evidence):
        yield "observed", f"{len(problem.evidence):,}"
    try:
        cost = JunctionTree().plan(problem, exact_budget(problem)).cost
    except TooWideError as refusal:
        yield "exact", f"not within {format_seconds(refusal.seconds)}: {refusal.cause}"
        yield "default method", "approximate"
        return
    yield "width", str(cost.width)
    yield "exact time", f"about {format_seconds(cost.seconds)} on two cores"
    yield (
        "exact memory",
        format_size(cost.memory) + (f", in {cost.slices:,} slices" if cost.slices > 1 else ""),
    )
    yield (
        "default method",
        "exact" if is_worth_ordering(problem) else "approximate (give --method jt for exact)",
    )
