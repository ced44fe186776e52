import copy
import os
import pickle
import signal
import socket

import msgpack
import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.base.errors import WorkerLostError
from beliefmesh.cluster import connection, machines, wire


def test_frames_are_msgpack_with_arrays_as_raw_bytes():
    frame = {
        "values": np.arange(12, dtype="f4").reshape(3, 4).T,
        "version": np.int64(3),
        "empty": np.empty(0),
    }
    payload = wire.pack("first", frame)
    assert msgpack.unpackb(payload)[2]["values"]["data"] == frame["values"].tobytes()
    np.testing.assert_equal(wire.unpack(payload), ("first", frame))
    with pytest.raises(bm.ClusterError, match="wire format 2"):
        wire.unpack(msgpack.packb([2, "first", {}]))


def test_map_keeps_order_and_runs_a_lost_task_again(cluster, tmp_path):
    def power(item, exponent):
        if item == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item**exponent

    assert list(cluster.map(power, range(20), cluster.share(3))) == [item**3 for item in range(20)]


def test_an_error_in_our_own_code_is_no_lost_worker(cluster):
    class Worker:
        def __init__(self, link, fails):
            self.link, self.fails = link, fails

        def work(self):
            if self.fails:
                raise bm.InputError("a plain error")
            self.link.receive()

    group = cluster.spawn(Worker, [(False,), (True,)], linked=True)
    with pytest.raises(bm.InputError, match=r"^a plain error$"):
        group.call("work")
    assert group.rebuild() == []
    group.close()


def test_a_worker_that_dies_after_its_call_does_not_hang_one_that_waits_for_it(cluster):
    class Worker:
        def __init__(self, link):
            self.link = link

        def work(self, waits):
            self.link.receive() if waits else signal.alarm(1)

    group = cluster.spawn(Worker, [(), ()], linked=True)
    with pytest.raises(WorkerLostError):
        group.call_each("work", [(True,), (False,)])
    assert group.rebuild() == [1]
    group.close()


def test_a_copy_is_the_same_handle_and_a_pickle_holds_only_settings(cluster):
    assert copy.deepcopy(cluster) is cluster
    with pickle.loads(pickle.dumps(cluster)) as other:
        assert other.closed and list(other.map(abs, [-1])) == [1]
    with pytest.raises(bm.ClusterError, match="closed"):
        other.share(1)
    assert list(cluster.map(abs, [-2])) == [2]


def test_a_node_with_another_version_is_named(cluster, monkeypatch):
    monkeypatch.setattr(machines, "version", lambda _: "99.0")
    with pytest.raises(bm.ClusterError, match=r"Node 127.0.0.1 has beliefmesh .*Install version 99.0"):
        machines.check_installed(machines.living_machines())


def test_a_cluster_too_small_says_so_with_the_numbers(cluster, monkeypatch):
    monkeypatch.setattr(machines, "_JOINING_SECONDS", 0)
    with pytest.raises(bm.ClusterError, match=r"50 workers of 1 CPU each .* 2 CPUs on 1 nodes"):
        bm.Cluster(workers=50, address="auto")


def test_an_unreachable_address_is_a_quick_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(bm.ClusterError, match=r"Cannot reach a Ray cluster at 127\.0\.0\.1"):
            connection.reach(f"127.0.0.1:{closed.getsockname()[1]}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "from 1"),
        ({"workers": 10**6}, "too small"),
        ({"placement": "pernode"}, "Did you mean 'per-node'"),
        ({"address": "no port"}, "HOST:PORT"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(bm.BeliefMeshError, match=message):
        bm.Cluster(**options)
