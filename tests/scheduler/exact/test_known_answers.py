"""Public models against answers that other solvers gave."""

import csv
import gzip
import json

import numpy as np
import pytest

import beliefmesh as bm

NETWORKS = ["asia", "child", "insurance", "alarm", "hailfinder", "andes", "pigs", "barley", "munin", "link"]


def read_instance(data, instance):
    stem = data / "uai2014" / instance
    return bm.read(f"{stem}.uai.gz"), bm.read_evidence(f"{stem}.uai.evid")


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.parametrize("name", NETWORKS)
def test_bayesian_networks(data, name):
    network = bm.read(data / "bnlearn" / f"{name}.bif.gz")
    answers = json.loads((data / "bnlearn" / f"{name}.answers.json").read_text())
    evidence = answers["evidence"]
    result = bm.infer(network, evidence, method="jt")
    for variable, expected in answers["marginals"].items():
        np.testing.assert_allclose(result.marginal(variable), expected, rtol=0, atol=1e-6)
    assert result.log_z == pytest.approx(answers["ln_p_evidence"], abs=1e-6)
    pruned = bm.infer(network, evidence, query=[variable], method="ve")
    np.testing.assert_allclose(pruned.joint, expected, rtol=0, atol=1e-6)
    assert pruned.log_z == pytest.approx(answers["ln_p_evidence"], abs=1e-6)
    best = bm.infer(network, evidence, task="map", method="jt")
    assert best.score(best.assignment) == pytest.approx(answers["ln_p_mpe"], abs=1e-6)


def test_rechecked_competition_models(data):
    optima = {row["instance"]: row["ln_score"] for row in read_rows(data / "uai2014" / "map_optima.tsv")}
    for instance in (row["instance"] for row in read_rows(data / "uai2014" / "rechecked.tsv")):
        graph, evidence = read_instance(data, instance)
        result = bm.infer(graph, evidence, method="jt")
        numbers = iter(
            gzip.decompress((data / "uai2014" / f"{instance}.uai.MAR.gz").read_bytes()).split()[2:]
        )
        published = [float(next(numbers)) for size in numbers for _ in range(int(size))]
        np.testing.assert_allclose(result.probabilities, published, rtol=0, atol=2e-6, err_msg=instance)
        log10_z = float((data / "uai2014" / f"{instance}.uai.PR").read_text().split()[-1])
        assert result.log_z / np.log(10) == pytest.approx(log10_z, rel=5e-6), instance
        if instance in optima:
            best = bm.infer(graph, evidence, task="map", method="jt")
            assert best.score(best.assignment) == pytest.approx(float(optima[instance]), abs=1e-6), instance


def test_annealing_makes_a_pedigree_tractable(data):
    """Min-fill alone needs over 1e12 entries here."""
    result = bm.infer(*read_instance(data, "MAR/linkage_11"), task="log_z", method="jt")
    assert result.cost.operations < 1e10
    published = float((data / "uai2014/MAR/linkage_11.uai.PR").read_text().split()[-1])
    assert result.log_z / np.log(10) == pytest.approx(published, rel=5e-6)
