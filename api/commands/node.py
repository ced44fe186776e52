"""`beliefmesh node`: the processes of a standing cluster, which the launchers in deploy/ run."""

from typing import Annotated

import typer

from beliefmesh.commands.common import new_app

app = new_app(
    "Run a head or a worker of a Ray cluster on this machine, until it is sent a signal.\n\n"
    "\b\nExample:\n  beliefmesh node head 10.0.0.1\n  beliefmesh node worker --address 10.0.0.1:6379"
)

Head = Annotated[str, typer.Option("--address", metavar="HOST:PORT", help="The cluster's head.")]
Cpus = Annotated[int | None, typer.Option(metavar="N", min=0, help="CPUs to offer. By default, all.")]
Patience = Annotated[float, typer.Option("--time-limit", metavar="SECONDS", min=0, help="How long to wait.")]


@app.command(no_args_is_help=True)
def head(
    host: Annotated[str, typer.Argument(help="The name or address by which workers reach this machine.")],
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535)] = 6379,
    cpus: Cpus = None,
    jobs_port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="Serve Ray's Jobs API on this port.")
    ] = None,
) -> None:
    """Start a cluster. Every node needs the same token, for instance in RAY_AUTH_TOKEN.

    \b
    Example:
      beliefmesh node head 10.0.0.1
    """
    from beliefmesh.cluster.node import run_head

    run_head(host, port, cpus, jobs_port)


@app.command(no_args_is_help=True)
def worker(address: Head, cpus: Cpus = None, patience: Patience = 120) -> None:
    """Join a cluster.

    \b
    Example:
      beliefmesh node worker --address 10.0.0.1:6379
    """
    from beliefmesh.cluster.node import run_worker

    run_worker(address, cpus, patience)


@app.command(no_args_is_help=True)
def wait(
    address: Head,
    cpus: Annotated[int, typer.Option(metavar="N", min=1, help="CPUs that the cluster must have.")] = 1,
    patience: Patience = 120,
) -> None:
    """Return once the cluster has enough CPUs, and every node has this version of beliefmesh.

    \b
    Example:
      beliefmesh node wait --address 10.0.0.1:6379 --cpus 64
    """
    from beliefmesh.cluster.node import await_cluster

    await_cluster(address, cpus, patience)
