import subprocess
import sys

PROGRAM = """
import sys
from beliefmesh.startup import hasten
hasten()
import sklearn.base
assert "pandas" not in sys.modules and "scipy.stats.distributions" not in sys.modules
from numpy.testing import assert_equal
import numpy.f2py.symbolic
assert_equal(numpy.f2py.get_include.__name__, "get_include")
"""


def test_unused_packages_load_only_when_they_are_used():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
