"""The cluster's machines: what they can hold, and whether they can run our code."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from beliefmesh.base.errors import ClusterError

_JOINING_SECONDS = 10  # machines of a new cluster may still be on their way
_CHECK_SECONDS = 60


class Machine(NamedTuple):
    id: str
    address: str
    cpus: int
    memory: int

    @property
    def preferred(self) -> NodeAffinitySchedulingStrategy:
        """Run here while this machine lives, and elsewhere after that."""
        return NodeAffinitySchedulingStrategy(self.id, soft=True)


def living_machines() -> list[Machine]:
    """The machines that offer CPUs."""
    return [
        Machine(node["NodeID"], node["NodeManagerAddress"], int(has["CPU"]), int(has.get("memory", 0)))
        for node in ray.nodes()
        if node["Alive"] and (has := node["Resources"]).get("CPU", 0) >= 1
    ]


def await_room(workers: int, threads: int, patience: float | None = None) -> list[Machine]:
    """The living machines, once they have CPUs for this many workers."""
    deadline = time.monotonic() + (_JOINING_SECONDS if patience is None else patience)
    while True:
        machines = living_machines()
        if sum(machine.cpus // threads for machine in machines) >= workers:
            return machines
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The cluster is too small: {workers} workers of {threads} CPU each were asked for, and it "
                f"has {sum(machine.cpus for machine in machines)} CPUs on {len(machines)} nodes."
            )
        time.sleep(0.25)


def check_installed(machines: Sequence[Machine]) -> None:
    """Refuse a cluster on which a machine lacks this version of the package."""

    def installed() -> str | None:  # nested, so that it travels by value to a machine without the package
        import importlib.metadata

        try:
            return importlib.metadata.version("beliefmesh")
        except importlib.metadata.PackageNotFoundError:
            return None

    ask, wanted = ray.remote(num_cpus=0)(installed), version("beliefmesh")
    answers = [ask.options(scheduling_strategy=machine.preferred).remote() for machine in machines]
    for machine, answer in zip(machines, answers, strict=True):
        try:
            found = ray.get(answer, timeout=_CHECK_SECONDS)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"Node {machine.address} cannot start a worker: {error}") from None
        if found != wanted:
            has = f"has beliefmesh {found}" if found else "does not have beliefmesh"
            raise ClusterError(f"Node {machine.address} {has}. Install version {wanted} on every node.")
