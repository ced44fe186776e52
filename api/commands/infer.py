"""`beliefmesh infer`: from a model file to marginals, an assignment or log Z."""

import inspect
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import beliefmesh
from beliefmesh.base.budget import parse_size
from beliefmesh.base.errors import InputError, suggest
from beliefmesh.commands.common import Address, MemoryLimit, Seed, Workers, exit_unless, new_app, open_cluster
from beliefmesh.commands.model_options import EvidenceFile, ModelFile, Observations, evidence_of, query_of
from beliefmesh.commands.plot_option import PlotFile, check_plot, save_plot
from beliefmesh.files import GAUSSIAN_SUFFIX, read
from beliefmesh.formats.answer import Answer
from beliefmesh.formats.results import TASK_FOR_SUFFIX, check_result_path, write_result
from beliefmesh.formats.text import check_not_an_input, suffix_of
from beliefmesh.inference import PUBLIC_NAME_FOR_METHOD, infer
from beliefmesh.scheduler.problem import Method
from beliefmesh.scheduler.result import Result

app = new_app()

_TASKS = ("marginals", "map", "log-z")


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@app.command(no_args_is_help=True)
def main(
    model: ModelFile,
    evidence: EvidenceFile = None,
    observe: Observations = None,
    potential: Annotated[
        Path | None,
        _option("FILE", "If MODEL is a .mtx precision matrix J: h, so that the means solve Jx = h."),
    ] = None,
    cases: Annotated[
        Path | None, _option("FILE", "A table with a case in each row, to answer as a batch.")
    ] = None,
    task: Annotated[
        str | None, _option("|".join(_TASKS), "What to work out. By default, marginals.", "--task")
    ] = None,
    query: Annotated[
        list[str] | None, _option("A,B", "The variables of a joint or marginal-MAP query.")
    ] = None,
    method: Annotated[
        str | None, _option("|".join(PUBLIC_NAME_FOR_METHOD), "By default, exact where that fits.")
    ] = None,
    schedule: Annotated[str | None, _option("NAME", "BP: sync, sequential, residual or async.")] = None,
    damping: Annotated[float | None, _option("X", "BP: the share of the old message that is kept.")] = None,
    tol: Annotated[
        float | None,
        _option("X", "BP: stop when no message changes by more. Samplers: at this standard error."),
    ] = None,
    max_iter: Annotated[int | None, _option("N", "BP: the most iterations to run.")] = None,
    dtype: Annotated[str | None, _option("TYPE", "BP: float64 or float32.")] = None,
    samples: Annotated[int | None, _option("N", "Samplers: how many to draw.")] = None,
    chains: Annotated[int | None, _option("N", "Gibbs sampling: how many chains to run.")] = None,
    workers: Workers = None,
    address: Address = None,
    placement: Annotated[
        str | None, _option("packed|per-node", "BP: many nodes on each actor, or one.")
    ] = None,
    time_limit: Annotated[float | None, _option("SECONDS", "Most time to spend.")] = None,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    checkpoint: Annotated[Path | None, _option("FOLDER", "Where a long run saves its state.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the state in --checkpoint.")] = False,
    output: Annotated[
        Path | None,
        _option("FILE", "Write .json, .csv, or UAI .MAR, .PR, .MAP, .MPE or .MMAP.", "-o", "--output"),
    ] = None,
    plot: PlotFile = None,
) -> None:
    """Marginals, the most probable assignment or log Z of a model.

    The options marked BP imply --method bp.

    \b
    Examples:
      beliefmesh infer examples/sprinkler.bif -e WetGrass=yes --plot marginals.png
      beliefmesh infer examples/grid.uai --evidence examples/grid.uai.evid --method bp -o out.json
    """
    task = _task_of(task, output)
    options = _given(schedule=schedule, damping=damping, tol=tol, max_iter=max_iter, dtype=dtype)
    options |= _given(samples=samples, chains=chains)
    run = _given(time_limit=time_limit, seed=seed, checkpoint=checkpoint, resume=resume or None)
    solver = _method_of(method, options, placement)
    _check_run(time_limit, memory_limit, checkpoint, resume)
    check_not_an_input(output, model, evidence, potential, cases)
    check_plot(plot)
    if plot and (cases is not None or task == "log_z"):
        raise InputError("--plot draws marginals or an assignment, and does not go with --cases or log Z.")
    place = partial(open_cluster, workers, address, placement)
    question: dict[str, Any] = {"task": task, "query": query or None, "memory_limit": memory_limit}
    if suffix_of(model) == GAUSSIAN_SUFFIX:
        from beliefmesh.commands.gaussian import run_gaussian

        if cases is not None:
            raise InputError("--cases needs a discrete model.")
        return run_gaussian(
            (model, potential, evidence), observe, output, plot, place, method=solver, **question, **run
        )
    if cases is not None:
        _check_batch([name for name in run | _given(placement=placement) if name != "seed"], output)
    elif output is not None:
        check_result_path(output, task, bool(query))
    graph = read(model, potential)
    observed = evidence_of(graph.variables, evidence, observe)
    question["query"] = query_of(graph.variables, query)
    with place() as cluster:
        if cases is not None:
            from beliefmesh.commands.cases import run_cases

            return run_cases(
                graph, cases, output, evidence=observed, method=solver, cluster=cluster, seed=seed, **question
            )
        result = infer(graph, observed, method=solver, cluster=cluster, **question, **run)
        answer = _answer_of(result)  # a result may still need its workers
    write_result(answer, output)
    if output is not None and result.converged:
        print(f"{answer.status}; wrote {output}", file=sys.stderr)
    if plot:
        from beliefmesh.plots.results import overview

        save_plot(overview(result), plot)
    exit_unless(result.converged)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _task_of(task: str | None, output: Path | None) -> str:
    if task is None:
        return TASK_FOR_SUFFIX.get(suffix_of(output or ""), "marginals")
    if task.lower().replace("_", "-") not in _TASKS:
        raise InputError(f"There is no task {task!r}. {suggest(task, _TASKS)}")
    return task.lower().replace("-", "_")


def _method_of(name: str | None, options: dict[str, Any], placement: str | None) -> Method | None:
    if name is None and not options and placement is None:
        return None
    if name is None and (option := next((x for x in ("samples", "chains") if x in options), None)):
        raise InputError(f"{_flag(option)} is an option of the samplers. Name one, as in --method gibbs.")
    name = (name or "bp").lower()
    if name not in PUBLIC_NAME_FOR_METHOD:
        raise InputError(f"There is no method {name!r}. {suggest(name, PUBLIC_NAME_FOR_METHOD)}")
    kind = getattr(beliefmesh, PUBLIC_NAME_FOR_METHOD[name])
    foreign = [option for option in options if option not in inspect.signature(kind).parameters]
    if placement is not None and name != "bp":
        foreign.append("placement")
    if foreign:
        owner = {"samples": "the samplers", "chains": "--method gibbs"}.get(foreign[0], "BP")
        raise InputError(f"{_flag(foreign[0])} does not go with --method {name}. It is an option of {owner}.")
    return kind(**options)


def _check_run(
    time_limit: float | None, memory_limit: str | None, checkpoint: Path | None, resume: bool
) -> None:
    """Refuse what `infer` would, before a cluster is started for it."""
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"--time-limit must be a positive number of seconds, not {time_limit:g}.")
    if memory_limit is not None:
        parse_size(memory_limit)
    if resume and checkpoint is None:
        raise InputError("--resume needs --checkpoint, the folder that holds the saved state.")


def _check_batch(other_options: list[str], output: Path | None) -> None:
    from beliefmesh.formats.table_writer import check_table_path

    if other_options:
        raise InputError(f"--cases does not take {_flag(other_options[0])}.")
    check_table_path(output)


def _answer_of(result: Result) -> Answer:
    is_map = result.task == "map"
    return Answer(
        variables=result.variables,
        task=result.task,
        method=result.method,
        status=result.status(),
        exact=result.exact,
        converged=result.converged,
        iterations=result.iterations,
        residual=result.residual,
        probabilities=result.probabilities,
        query=result.query,
        joint=result.joint,
        assignment=result.assignment if is_map else None,
        log_score=result.log_score if is_map else None,
        log_z=None if is_map else result.log_z,
        bounds=result.bounds,
    )
