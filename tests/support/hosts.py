"""A cluster of several hosts on one machine, each in its own network namespace, with no way out."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

SUPPORT = Path(__file__).resolve().parent
SCRIPTS = SUPPORT.parents[1] / "deploy" / "hosts"
ADDRESS = "10.77.0.1:6379"
SHORT_HEALTH_CHECKS = {
    "RAY_health_check_initial_delay_ms": "10000",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "1500",
    "RAY_health_check_failure_threshold": "3",
}


def can_make_namespaces():
    tools = all(map(shutil.which, ("ip", "nsenter", "unshare")))
    return tools and not subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_actor(process):
    with suppress(psutil.NoSuchProcess):
        return "".join(process.cmdline()).startswith("ray::Host")
    return False


class Hosts:
    """Host 0 runs deploy/hosts/head.sh and the others worker.sh, with one CPU each."""

    def __init__(self, count=3, head_options=()):
        self.folder = Path(tempfile.mkdtemp(prefix="hosts"))  # short, since it will hold sockets
        self._count, self._head_options, self._started, self._nodes = count, head_options, [], {}
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        self.environment |= SHORT_HEALTH_CHECKS | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_TMPDIR": str(self.folder),
            "RAY_AUTH_TOKEN_PATH": str(self.folder / "token"),
        }

    def __enter__(self):
        try:
            self._switch, *self._hosts = (self._namespace() for _ in range(self._count + 1))
            self._ip(self._switch, "link add switch type bridge", "link set switch up")
            for index, host in enumerate(self._hosts):
                cable = f"link add port{index} type veth peer name eth0 netns {host}"
                self._ip(self._switch, cable, f"link set port{index} master switch up")
                address = f"address add 10.77.0.{index + 1}/24 dev eth0"
                self._ip(host, "link set lo up", address, "link set eth0 up")
            self.start_missing_nodes()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._started):
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _namespace(self):
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"], stdout=subprocess.PIPE
        )
        self._started.append(holder)
        holder.stdout.readline()
        return holder.pid

    def _ip(self, namespace, *commands):
        enter = ["nsenter", "--target", str(namespace), "--net"]
        subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def start(self, host, *command, **options):
        line = ["nsenter", "--target", self._hosts[host], "--net", *command]
        self._started.append(
            subprocess.Popen(list(map(str, line)), env=self.environment, text=True, **options)
        )
        return self._started[-1]

    def start_missing_nodes(self):
        for index in range(self._count):
            if index not in self._nodes or self._nodes[index].poll() is not None:
                head = [SCRIPTS / "head.sh", "10.77.0.1", *self._head_options]
                command = [SCRIPTS / "worker.sh", ADDRESS] if index else head
                self._nodes[index] = self.start(index, *command, "--cpus", 1, stdout=subprocess.DEVNULL)
        assert not self.start(
            0, "beliefmesh", "node", "wait", "--address", ADDRESS, "--cpus", self._count
        ).wait()

    def logs(self):
        """All that the nodes and the drivers have logged."""
        return "".join(
            path.read_text(errors="replace") for path in self.folder.glob("ray/session_2*/logs/*.*")
        )

    def actors(self):
        """How many of our actors each host runs."""
        nodes = (psutil.Process(node.pid) for node in self._nodes.values())
        return [sum(map(is_actor, node.children(recursive=True))) for node in nodes]

    def kill_node(self, index):
        kill_tree(self._nodes[index].pid)
        self._nodes[index].wait()

    def set_link(self, index, state):
        self._ip(self._switch, f"link set port{index} {state}")

    def job(self, schedule, workers=3, checkpoint=""):
        """Starts cluster_job.py on the head, and returns once it is iterating."""
        command = [sys.executable, SUPPORT / "cluster_job.py", ADDRESS, workers, schedule, checkpoint]
        driver = self.start(0, *command, stdout=subprocess.PIPE)
        assert driver.stdout.readline() == "iterating\n"
        return driver
