from pathlib import Path

import numpy as np
from enumeration import log_joint

import beliefmesh as bm

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_chain_of_conversions_keeps_every_number(cli, tmp_path):
    source = EXAMPLES / "sprinkler.bif"
    expected = log_joint(bm.read(source))
    for name in ("a.net", "b.xmlbif.gz", "c.uai", "d.fg", "e.bif"):
        status, _, errors = cli("convert", source, tmp_path / name)
        assert (status, "no names" in errors) == (0, name == "c.uai")
        source = tmp_path / name
    np.testing.assert_array_equal(log_joint(bm.read(source)), expected)


def test_refusals_write_nothing(cli, tmp_path):
    for target, cause in [
        ("m.bif", "only a Bayesian network"),
        ("m.doc", "extension"),
        ("no/m.fg", "no folder"),
    ]:
        status, _, errors = cli("convert", EXAMPLES / "grid.uai", "-o", tmp_path / target)
        assert (status, cause in errors) == (2, True)
    assert not list(tmp_path.iterdir())
