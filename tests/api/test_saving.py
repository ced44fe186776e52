import json
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import gaussian_process

import beliefmesh as bm
from beliefmesh.kernels import RBF, parse_kernel
from beliefmesh.saving import load_with_metadata

X = np.random.default_rng(0).normal(size=(4, 12))


@pytest.mark.parametrize(
    ("kernel", "items"),
    [
        ("rbf", pd.DataFrame(X).add_prefix("x")),
        ("precomputed", X @ X.T),
        ("laplacian", X),
        (parse_kernel("2 * matern(3, nu=inf) + white + linear(columns=[1])"), sp.csr_matrix(X * (X > 1))),
        (parse_kernel("words(tfidf=true) + substrings"), ["red fox", "", "red hen", "猫猫"]),
        (parse_kernel("tree"), ["(A b)", "(A (A b))", "(A c)", ""]),
        (parse_kernel("wl"), [nx.path_graph(n) for n in range(4)]),
    ],
)
def test_a_loaded_model_predicts_the_same(tmp_path, kernel, items):
    model = bm.KernelRidge(kernel=kernel).fit(items, [1, 2, 3, 4])
    bm.save(model, tmp_path / "model")
    loaded = bm.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(items), model.predict(items))


def test_metadata_is_kept_and_the_cluster_is_not(tmp_path, cluster):
    model = bm.KernelPCA(2, fit_inverse_transform=True, cluster=cluster).fit(X)
    graph = nx.path_graph(3)
    graph.nodes[1]["label"] = "C"
    metadata = {"names": ("a", "b"), "scale": np.float32(2), 3: [None, np.inf]}
    bm.save(model, tmp_path / "model", {**metadata, "graph": graph})
    loaded, found = load_with_metadata(tmp_path / "model")
    assert nx.utils.graphs_equal(found.pop("graph"), graph) and found == metadata
    assert loaded.cluster is None and model.cluster is cluster
    assert np.array_equal(loaded.inverse_transform(X[:, :2]), model.inverse_transform(X[:, :2]))


def test_damage_is_refused_or_harmless(tmp_path):
    path, kernel = tmp_path / "model", RBF(np.arange(1.0, 9))
    bm.save(kernel, path)
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert bm.load(path) == kernel
            except bm.InputError:
                refused += 1
    assert refused > 1.8 * len(whole)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"format": "other"}, "not a beliefmesh model"),
        ({"content": {"model": ["record", "pathlib", "Path", ["dict"]]}}, "unknown entry"),
        (
            {"content": {"model": ["record", "beliefmesh.kernels.gram", "Gram", ["dict"]]}},
            "no part of a model",
        ),
    ],
)
def test_foreign_files_are_refused(tmp_path, changes, message):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr(
            "model.json", json.dumps({"format": "beliefmesh model", "version": 1, "arrays": 0, **changes})
        )
    with pytest.raises(bm.FormatError, match=message):
        bm.load(tmp_path / "model")


def test_a_function_cannot_be_saved(tmp_path):
    with pytest.raises(bm.InputError, match="a Python function"):
        bm.save(bm.KernelRidge(kernel=lambda a, b: a @ b), tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_scikit_learn_kernel_and_a_series_are_saved(tmp_path):
    rows = np.arange(6.0)[:, None]
    model = bm.GPRegressor(gaussian_process.kernels.RBF(2.0), alpha=pd.Series([0.1] * 6), optimizer=None)
    bm.save(model.fit(rows, np.sin(rows[:, 0])), tmp_path / "model")
    loaded = bm.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict(rows + 0.5, True), model.predict(rows + 0.5, True))
