"""The plain-host scripts, on three hosts. benchmarks/faults.py repeats these faults and more."""

import json
import stat
import time

import pytest
from hosts import Hosts, can_make_namespaces, kill_tree

pytestmark = pytest.mark.skipif(not can_make_namespaces(), reason="needs root, iproute2 and util-linux")


@pytest.fixture(scope="module")
def hosts():
    with Hosts() as started:
        yield started


def outcome_of(driver):
    outcome = json.loads(driver.communicate(timeout=200)[0])
    assert outcome["converged"] and outcome["error"] < 1e-12 and outcome["extra_iterations"] == 0
    return outcome


def test_the_head_makes_a_token_that_only_its_owner_can_read(hosts):
    assert stat.S_IMODE((hosts.folder / "token").stat().st_mode) == 0o600


def test_nodes_that_share_a_folder_do_not_race_for_a_socket(hosts):
    names = {path.name for path in hosts.folder.glob("ray/session_2*/sockets/*")}
    assert len(names) >= 6 and not names & {"raylet", "plasma_store"}


def test_a_killed_driver_is_resumed_on_fewer_workers_across_a_cut_link(hosts, tmp_path):
    driver = hosts.job("sync", checkpoint=tmp_path)
    while len(list(tmp_path.glob("generation-*"))) < 3:  # the third is being written
        assert driver.poll() is None
    kill_tree(driver.pid)
    driver = hosts.job("sync", workers=2, checkpoint=tmp_path)
    hosts.set_link(1, "down")
    time.sleep(1)
    hosts.set_link(1, "up")
    assert outcome_of(driver)["sweeps"] < 1


def test_no_process_looks_for_its_address_outside(hosts):
    logs = hosts.logs()  # with no way out, Ray logs each attempt
    assert "10.77.0.2" in logs and "external connectivity" not in logs


def test_a_run_spreads_over_the_nodes_and_outlives_one(hosts):
    driver = hosts.job("sync")
    assert hosts.actors() == [1, 1, 1]
    hosts.kill_node(2)
    assert outcome_of(driver)["restarts"] >= 1
