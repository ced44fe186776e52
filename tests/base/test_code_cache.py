import os
import subprocess
import sys

CALLER = """
from beliefmesh.base.native import compiled
from beliefmesh.base.callee import value

@compiled()
def answer():
    return value()
"""
CALLEE = """
from beliefmesh.base.native import inner

@inner()
def value():
    return {}
"""
PROGRAM = """
import beliefmesh.base
beliefmesh.base.__path__.append(".")
from beliefmesh.base.caller import answer
print(answer(), answer.stats.cache_hits.total())
"""


def test_a_change_in_an_imported_helper_is_compiled_anew(tmp_path):
    def answer_and_cache_hits():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert answer_and_cache_hits() == ["1", "0"]
    assert answer_and_cache_hits() == ["1", "1"]
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_cache_hits() == ["2", "0"]
