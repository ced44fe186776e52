"""One machine of a standing cluster: `ray start`, with a token required and no call to the outside."""

import os
import secrets
import site
import socket
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray._private import node
from ray._raylet import AuthenticationTokenLoader
from ray.scripts.scripts import start

from beliefmesh.base.errors import ClusterError, InputError
from beliefmesh.cluster.connection import Connection, reach
from beliefmesh.cluster.local import NO_USAGE_REPORTS, own_address, without_api_server
from beliefmesh.cluster.machines import await_room, check_installed


def run_head(host: str, port: int, cpus: int | None, jobs_port: int | None) -> None:
    """Serve until a signal comes. With a `jobs_port`, the Jobs API listens on loopback there."""
    try:
        ip = socket.gethostbyname(host)
    except OSError as error:
        raise InputError(f"{host!r} is not an address of this machine: {error.strerror}.") from None
    options = ["--head", f"--port={port}", f"--include-dashboard={jobs_port is not None}"]
    if jobs_port is None:
        with without_api_server():
            return _run(ip, cpus, options)
    if find_spec("aiohttp_cors") is None:
        raise InputError("The Jobs API needs more of Ray: pip install 'beliefmesh[jobs]'")
    with tempfile.TemporaryDirectory() as home, _api_server_at_home(Path(home)):
        _run(ip, cpus, [*options, f"--dashboard-port={jobs_port}"])


def run_worker(address: str, cpus: int | None, patience: float) -> None:
    """Serve until a signal comes, or the head is lost."""
    _run(_await_head(address, patience), cpus, [f"--address={address}"])


def await_cluster(address: str, cpus: int, patience: float) -> None:
    _await_head(address, patience)
    connection = Connection.acquire(address, cpus)
    try:
        check_installed(await_room(cpus, 1, patience))
    finally:
        connection.release()


def _await_head(address: str, patience: float) -> str:
    """This machine's own address on the way to the head, once that answers."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return reach(address)
        except ClusterError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _api_server_at_home(home: Path) -> Any:
    """The API server asks metadata addresses which cloud it is on, unless its home has this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    start_api_server = node.Node.start_api_server

    def started_there(*arguments: Any, **options: Any) -> None:
        token = AuthenticationTokenLoader.instance().get_raw_token(ignore_auth_mode=True)
        with patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=site.getuserbase(), RAY_AUTH_TOKEN=token):
            start_api_server(*arguments, **options)

    return patch.object(node.Node, "start_api_server", started_there)


def _own_sockets() -> Any:
    """Ray takes the first free name, so nodes that start together in one folder would take the same."""
    prepare = node.Node._prepare_socket_file

    def named_at_random(self: Any, path: str | None, default_prefix: str) -> Any:
        return prepare(self, path, secrets.token_hex(6))

    return patch.object(node.Node, "_prepare_socket_file", named_at_random)


def _run(ip: str, cpus: int | None, options: list[str]) -> None:
    os.environ.update(NO_USAGE_REPORTS, RAY_AUTH_MODE="token")
    if not AuthenticationTokenLoader.instance().has_token(ignore_auth_mode=True):
        raise InputError(
            "A cluster needs a token, the same on every node: in RAY_AUTH_TOKEN, in the file that "
            "RAY_AUTH_TOKEN_PATH names, or in ~/.ray/auth_token. `ray get-auth-token --generate` makes one."
        )
    options += ["--block", f"--node-ip-address={ip}", *([f"--num-cpus={cpus}"] if cpus is not None else [])]
    try:
        with own_address(ip), _own_sockets():
            start.main(options, standalone_mode=False)
    except Exception as error:  # Ray raises plain ones
        raise ClusterError(f"Ray could not start on {ip}: {error}") from None
