import signal
from pathlib import Path

import pytest

import beliefmesh as bm
from beliefmesh.cli import run

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public data with known answers."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data, which are not part of the repository")
    return SHARED_DATA


@pytest.fixture(scope="session")
def cluster():
    """Two workers on a private Ray. Clusters opened while it lives join the same Ray."""
    with bm.Cluster(workers=2) as started:
        yield started


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, and returns its status, output and error output."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call
