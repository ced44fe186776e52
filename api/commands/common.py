"""What all commands share: their look, and the options that choose where they run."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import typer

from beliefmesh.base.execution import Executor
from beliefmesh.cli import NOT_CONVERGED

Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Run on N Ray workers: private local ones, or the cluster's at --address."
    ),
]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Join this running Ray cluster, or 'auto'.")
]
MemoryLimit = Annotated[str | None, typer.Option(metavar="SIZE", help="Most memory to use, such as 2GB.")]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="Seed for random choices.")]


def new_app(summary: str | None = None) -> typer.Typer:
    """An application with plain help, which starts faster than Rich's."""
    return typer.Typer(
        help=summary,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def open_cluster(
    workers: int | None, address: str | None, placement: str | None = None
) -> AbstractContextManager[Executor | None]:
    """The cluster that the options ask for, or None to run in this process."""
    if workers is None and address is None and placement is None:
        return nullcontext()
    from beliefmesh.cluster.handle import Cluster

    return Cluster(workers=workers, address=address, placement=placement or "packed")


def exit_unless(converged: bool) -> None:
    """End with the status that says: written, but not converged."""
    if not converged:
        raise typer.Exit(NOT_CONVERGED)
