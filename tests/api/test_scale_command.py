import numpy as np
import pandas as pd
import pytest

import beliefmesh as bm
from beliefmesh.base.threads import Threads
from beliefmesh.models.scaling.cost import Load, Traffic
from beliefmesh.models.scaling.experiment import count_edges, measure, synthetic_model


def test_it_measures_every_combination_and_labels_projections(cli, cluster, tmp_path):
    options = ["--nodes", 10_000, "--scaling", "both", "--latency", 0.001, "--project"]
    assert cli("scale", *options, "-o", tmp_path / "out.csv")[0] == 0
    table = pd.read_csv(tmp_path / "out.csv")
    measured, projected = (table[table.source == source] for source in ("measured", "projected"))
    assert len(measured) == 8 and measured.converged.all()
    assert (measured.nodes == np.where(measured.scaling == "weak", measured.workers, 1) * 10_000).all()
    assert ((measured.frames > 0) == (measured.workers > 1)).all()
    parts = measured[["compute_seconds", "packing_seconds", "waiting_seconds"]].sum(axis=1)
    np.testing.assert_allclose(parts, measured.seconds, rtol=0.1)
    assert (measured.model_seconds.notna() == (measured.schedule == "sync")).all()
    assert (projected.workers.max(), projected.edges.max()) == (1000, 10**10)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["grid", "planted"])
def test_projected_traffic_is_what_a_larger_run_counts(kind):
    larger = synthetic_model(kind, 160_000)
    method = bm.LoopyBP("sync", tol=0, max_iter=50, shards=12, partitioner="contiguous")
    counted = Load.of(measure(larger, method, Threads()))
    projected = Traffic(kind, 20_000, "contiguous").load(count_edges(larger), 12)
    np.testing.assert_allclose(projected, counted, rtol=0.15)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--workers", "two", "whole numbers"),
        ("--schedule", "sync,asnyc", "'async'"),
        ("--graph", "gird", "'grid'"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(cli, option, value, message):
    status, _, errors = cli("scale", option, value)
    assert status == 2 and message in errors
