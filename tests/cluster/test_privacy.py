"""The private Ray, seen from outside: what it listens on, what it calls, and what it leaves behind."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

AUDITED = Path(__file__).parents[1] / "support" / "audited"
PROGRAM = """
import os, socket, sys
import beliefmesh as bm

def trip(port):
    try:
        socket.create_connection(("127.0.0.1", port)).close()
    except PermissionError:
        return os.getpid(), os.environ["HOME"]

cluster = bm.Cluster(workers=2)
graph = bm.FactorGraph()
graph.add_variables(3)
graph.add_factors([[0, 1], [1, 2], [2, 0]], [[2, 1], [1, 3]])
bm.infer(graph, method="bp", cluster=cluster)
print(*next(cluster.map(trip, [int(os.environ["AUDIT_TRIPWIRE"])])), flush=True)
if input() == "fail":
    with cluster:
        sys.exit(1)
"""


@contextmanager
def program(source, tmp_path, *arguments, **variables):
    """Runs in its own session, with an empty home and none of Ray's settings."""
    (home := tmp_path / "home").mkdir(exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with socket.create_server(("127.0.0.1", 0)) as tripwire:
        environment |= {"HOME": str(home), "PYTHONPATH": str(AUDITED), "AUDIT_LOG": str(tmp_path / "audit")}
        environment |= {"AUDIT_TRIPWIRE": str(tripwire.getsockname()[1]), **variables}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", source, *arguments]
        with subprocess.Popen(
            command, env=environment, text=True, start_new_session=True, **pipes
        ) as process:
            try:
                yield process
            finally:
                process.kill()


def survivors(processes, seconds):
    _, alive = psutil.wait_procs(processes, seconds)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def listening_hosts(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    address = ipaddress.ip_address(connection.laddr.ip)
                    yield getattr(address, "ipv4_mapped", None) or address


@pytest.mark.parametrize("ending", ["exit", "fail", "interrupt"])
def test_it_stays_on_loopback_and_leaves_nothing_behind(ending, tmp_path):
    with program(PROGRAM, tmp_path) as driver:
        tripped, home = driver.stdout.readline().split()
        children = psutil.Process(driver.pid).children(recursive=True)
        pythons = {child.pid for child in children if "python" in Path(child.exe()).name}
        hosts = list(listening_hosts([psutil.Process(driver.pid), *children]))
        if ending == "interrupt":
            os.killpg(driver.pid, signal.SIGINT)
            driver.wait(60)
        output, errors = driver.communicate(ending + "\n", timeout=60)

    assert len(hosts) > 4 and all(host.is_loopback for host in hosts)
    records = [line.split() for line in (tmp_path / "audit").read_text().splitlines()]
    assert pythons <= {int(pid) for pid, *_ in records} and int(tripped) in pythons
    assert [pid for pid, what, *_ in records if what == "refused"] == [tripped]
    assert not output and (errors.endswith("KeyboardInterrupt\n") if ending == "interrupt" else not errors)
    assert not survivors(children, 1)
    assert home == str(tmp_path / "home") and not list(Path(home).iterdir())


def test_a_ray_that_is_already_running_is_used_and_left_running(tmp_path):
    owner = """if True:
        import ray, beliefmesh as bm
        from beliefmesh.cluster.local import LocalRay
        LocalRay(cpus=2)
        with bm.Cluster() as cluster:
            assert cluster.workers == 2 and list(cluster.map(abs, [-1])) == [1]
        print(ray.get_runtime_context().gcs_address, flush=True)
        input()
        print(ray.get(ray.put("alive")))
    """
    guest = """if True:
        import sys, beliefmesh as bm
        try:
            with bm.Cluster(address=sys.argv[1]) as cluster:
                print(*cluster.map(abs, [-1, -2]))
        except bm.ClusterError as error:
            print(error)
    """
    with program(owner, tmp_path) as head:
        address = head.stdout.readline().strip()
        raylet = next(child for child in psutil.Process(head.pid).children() if child.name() == "raylet")
        for token, expected in ((raylet.environ()["RAY_AUTH_TOKEN"], "1 2\n"), ("wrong", "Cannot join")):
            with program(guest, tmp_path, address, RAY_AUTH_TOKEN=token) as joining:
                assert joining.communicate(timeout=120)[0].startswith(expected)
        assert head.communicate("\n", timeout=60)[0] == "alive\n"
    assert "refused" not in (tmp_path / "audit").read_text()
