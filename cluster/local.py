"""A private Ray that listens only on loopback and contacts nothing outside.

Stock Ray does both, and not all of it has a switch, so this file reaches into `ray._private`. That is why
the Ray version is pinned, and tests/cluster/test_privacy.py checks the outcome.
"""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from ipaddress import ip_address
from unittest.mock import patch

import psutil
import ray
from ray._private import node, ray_constants, services, worker
from ray._raylet import AuthenticationTokenLoader

NO_USAGE_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
_EXIT_SECONDS = 2.0


def without_api_server() -> AbstractContextManager[object]:
    """Even with the dashboard off, that process would ask metadata addresses which cloud it is on."""
    return patch.object(node.Node, "start_api_server", lambda *_, **__: None)


@contextmanager
def own_address(ip: str) -> Iterator[None]:
    """Tell Ray this machine's address, which it would find with a socket toward a public DNS server."""
    with (
        # Ray's own processes are handed the address, and would look it up only to label their logs.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", not ip_address(ip).is_loopback),
        patch.object(services, "node_ip_address_from_perspective", lambda *_: ip),
    ):
        yield


def init_quietly(address: str, **options: int) -> None:
    with (
        # Under `uv run`, Ray would upload the working directory and start each worker through uv.
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # A lost worker reaches us as an exception, so Ray need not also print a paragraph about it.
        patch.object(worker, "listen_error_messages", lambda *_: None),
    ):
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)


class LocalRay:
    def __init__(self, cpus: int) -> None:
        self._earlier_children = set(psutil.Process().children())
        self._roots: set[psutil.Process] = set()
        token = secrets.token_hex(32)  # other users of this machine can reach loopback too
        environment = {**NO_USAGE_REPORTS, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        try:
            with own_address("127.0.0.1"), without_api_server(), patch.dict(os.environ, environment):
                AuthenticationTokenLoader.instance().reset_cache()
                try:
                    init_quietly("local", num_cpus=cpus, num_gpus=0, include_dashboard=False)
                finally:
                    self._roots = set(psutil.Process().children()) - self._earlier_children
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Return once every process of this Ray has ended."""
        processes = set(self._roots)
        for root in self._roots:
            with suppress(psutil.Error):
                processes.update(root.children(recursive=True))
        try:
            ray.shutdown()
        finally:
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(self._roots, _EXIT_SECONDS)
            AuthenticationTokenLoader.instance().reset_cache()
