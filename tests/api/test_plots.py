"""Pictures must hold the right numbers, and survive names and sizes that users really have."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import beliefmesh as bm
from beliefmesh.plots import figures, layout

EXAMPLES = Path(__file__).parents[2] / "examples"
ODD_NAMES = ["$\\nonsense{$ and $", "_Zoë\x07", "long " * 40 + "end"]


def texts(figure):
    """Everything written on a figure, once it has been drawn without complaint."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure.draw_without_rendering()
    return " | ".join(text.get_text().replace("\n", " ") for text in figure.findobj(Text))


def labelled(figure, label):
    return next(artist for artist in figure.axes[0].get_children() if label in str(artist.get_label()))


def lattice(rows, columns, states=2):
    graph = bm.FactorGraph()
    x = graph.add_variables(rows * columns, states).reshape(rows, columns)
    graph.add_factors(x.reshape(-1, 1), np.random.default_rng(0).random((x.size, states)))
    for first, second in ((x[:, :-1], x[:, 1:]), (x[:-1], x[1:])):
        graph.add_factors(np.column_stack([first.ravel(), second.ravel()]), 1 + np.eye(states))
    return graph


def blobs(classes, features, count=60):
    random = np.random.default_rng(0)
    y = np.arange(count) % classes
    X = random.normal(size=(count, features))
    X[:, [0, -1]] += 3 * np.column_stack([np.cos(2 * y), np.sin(2 * y)])
    return X, y


def test_names_stay_text_in_graphs_and_marginals():
    network = bm.BayesianNetwork()
    for place, name in enumerate(ODD_NAMES):
        network.add_variable(name, ODD_NAMES)
        network.add_cpt(name, ODD_NAMES[:place], np.full([3] * (place + 1), 1 / 3))
    for figure in (bm.plots.factor_graph(network, shards=2), bm.plots.marginals(bm.infer(network))):
        written = texts(figure)
        assert "_Zoë" in written and "end" in written and "long " * 5 not in written
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_partition_and_its_cut_are_reported():
    written = texts(bm.plots.factor_graph(lattice(60, 40), shards=2))
    assert "grid of 60 × 40" in written and "of 9,400 edges run between the 2 shards" in written
    assert 40 <= int(written.partition(" of 9,400")[0].split()[-1]) <= 42  # one row of links


def test_only_a_part_of_a_large_graph_is_drawn(monkeypatch):
    monkeypatch.setattr("beliefmesh.plots.structure._MOST_NODES", 101)
    graph = bm.FactorGraph()
    x = graph.add_variables(500)
    graph.add_factors(np.column_stack([x[10:-1], x[11:]]), np.ones((2, 2)))
    assert "Only 51 variables and 50 factors" in texts(bm.plots.factor_graph(graph, {3: 0}))


def test_a_dense_graph_stands_in_a_circle():
    graph = bm.FactorGraph()
    graph.add_variables(12)
    graph.add_factors(np.column_stack(np.triu_indices(12, 1)), np.ones((2, 2)))
    variables = bm.plots.factor_graph(graph).axes[0].collections[-1].get_offsets()
    np.testing.assert_allclose(np.hypot(*variables.T), np.ones(12))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_graphs_without_edges(count):
    graph = bm.FactorGraph()
    graph.add_variables(count)
    assert f"{count} variables" in texts(bm.plots.factor_graph(graph))


def test_boxes_are_parted():
    points = np.random.default_rng(0).normal(size=(30, 2))
    parted = layout.parted(points, np.tile([1.0, 0.3], (30, 1)), np.array([8.0, 6.0]))
    gaps = np.abs(parted[:, None] - parted) + 9 * np.eye(30)[..., None]
    assert (gaps >= [0.99, 0.29]).any(axis=2).all()


def test_bars_are_as_wide_as_the_marginals():
    result = bm.infer(bm.read(EXAMPLES / "sprinkler.bif"), {"WetGrass": "yes"})
    figure = Figure()
    assert bm.plots.marginals(result, ["Season", "WetGrass"], ax=figure.add_subplot()) is figure
    widths = [np.ptp(path.vertices[:, 0]) for path in figure.axes[0].collections[0].get_paths()]
    np.testing.assert_allclose(widths, result.marginal("Season"))
    assert "yes (observed)" in texts(figure)


def test_grid_marginals_and_convergence_of_bp():
    result = bm.infer(lattice(7, 9), method="bp")
    image = bm.plots.grid(result).axes[0].images[0].get_array()
    np.testing.assert_array_equal(image, result.marginals()[:, 1].reshape(7, 9))
    shown = [int(label.get_text()) for label in bm.plots.marginals(result).axes[0].get_yticklabels()]
    certainty = result.marginals().max(axis=1)
    assert len(shown) == 40 and (np.diff(certainty[shown]) > 0).all()
    assert (shown[0], shown[-1]) == (certainty.argmin(), certainty.argmax())
    line = labelled(bm.plots.convergence({"plain": result}), "plain")
    np.testing.assert_array_equal(line.get_ydata(), result.residuals)


def test_the_grid_of_an_assignment():
    result = bm.infer(lattice(3, 4, states=3), task="map")
    image = bm.plots.grid(result).axes[0].images[0].get_array()
    np.testing.assert_array_equal(image, result.assignment.reshape(3, 4))


def test_the_svm_boundary_and_margins_lie_where_the_decision_is_0_and_1():
    X, y = blobs(2, 2)
    model = bm.SVC(scale=True).fit(X, labels := np.array(ODD_NAMES)[y])
    figure = bm.plots.svm(model, X, labels, names=ODD_NAMES[:2])
    lines = [own for own in figure.axes[0].collections if getattr(own, "filled", None) is False]
    assert len(lines) == 4
    for line in lines:
        decisions = model.decision_function(line.get_paths()[0].vertices)
        np.testing.assert_allclose(np.abs(decisions), line.levels[0], atol=0.01)
    np.testing.assert_array_equal(labelled(figure, "support").get_offsets(), X[np.sort(model.support_)])
    assert "_Zoë" in texts(figure)


def test_an_svm_on_many_features_is_sliced_where_the_classes_differ():
    X, y = blobs(3, 6)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = bm.SVC().fit(frame, y)
    axes = bm.plots.svm(model, frame, y).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("a", "f") and "slice through 6" in texts(axes.figure)
    assert bm.plots.svm(model, frame, y, features=("c", 1)).axes[0].get_xlabel() == "c"
    assert labelled(bm.plots.svm_margins(model, frame, y), "support").get_offsets()[:, 0].max() < 1.01
    assert model.decision_function_shape == "ovr" and list(model.feature_names_in_) == list("abcdef")


def test_strings_are_drawn_by_their_decisions_and_predictions():
    words, y = ["abab", "baba", "abba", "cdcd", "dcdc", "cddc"], [0, 0, 0, 1, 1, 1]
    kernel = bm.kernels.Spectrum(2)
    model = bm.SVC(kernel=kernel).fit(words, y)
    drawn = bm.plots.svm(model, words, y).axes[0].collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(drawn), np.sort(model.decision_function(words)))
    process = bm.GPRegressor(kernel, alpha=0.1, optimizer=None).fit(words, y)
    drawn = labelled(bm.plots.gp(process, words, y), "mean").get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, process.predict(words))


def test_the_gp_band_and_relevance():
    X = np.random.default_rng(0).uniform(0, 6, (40, 2))
    y = np.append(np.sin(X[1:, 1]), np.nan)
    model = bm.GPRegressor(bm.kernels.RBF([50.0, 1.0]), alpha=0.01, optimizer=None).fit(X, y)
    figure = bm.plots.gp(model, X, y, limits=(-1, 9), names=ODD_NAMES[:2])
    along, drawn = labelled(figure, "mean").get_data()
    line = np.column_stack([np.full_like(along, np.median(X[:-1, 0])), along])
    mean, deviation = model.predict(line, return_std=True)
    np.testing.assert_allclose(drawn, mean)
    band = labelled(figure, "95% band").get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx((mean + 1.96 * deviation).max())
    assert "_Zoë" in texts(figure)
    bars = bm.plots.relevance(model).axes[0].patches
    assert [bar.get_width() for bar in bars] == [row.relevance for row in model.feature_relevance()]


def test_kernel_pca_draws_the_components():
    X, _ = blobs(3, 4)
    model = bm.KernelPCA(3, kernel="rbf").fit(X)
    drawn = bm.plots.kernel_pca(model, y=X[:, 0]).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(drawn, model.transform(X)[:, :2], atol=1e-9)


def test_what_cannot_be_drawn_is_refused():
    network, (X, y) = bm.read(EXAMPLES / "sprinkler.bif"), blobs(2, 2)
    exact, machine = bm.infer(network), bm.SVC().fit(X, y)
    for draw, cause in [
        (lambda: bm.plots.grid(exact), "not a grid"),
        (lambda: bm.plots.grid(exact, (3, 3)), "do not fill"),
        (lambda: bm.plots.convergence(exact), "no residuals"),
        (lambda: bm.plots.marginals(network), "result of infer"),
        (lambda: bm.plots.factor_graph(network, shards=7), "7 shards"),
        (lambda: bm.plots.svm(bm.SVC(), X, y), "fitted SVC"),
        (lambda: bm.plots.svm(machine, X[:9], y[:9]), "60 rows"),
        (lambda: bm.plots.svm(machine, X, y + 1), "no class 2"),
        (lambda: bm.plots.svm(machine, X, y, features=(0, 2)), "no feature 2"),
    ]:
        with pytest.raises(bm.InputError, match=cause):
            draw()


def test_letters_that_the_font_lacks_give_one_warning(tmp_path):
    graph = bm.FactorGraph()
    graph.add_variable("天气预报")
    with pytest.warns(UserWarning, match="font lacks") as caught:
        bm.plots.save(bm.plots.factor_graph(graph), tmp_path / "graph.png")
    assert len(caught) == 1


COMMANDS = [
    ("infer", EXAMPLES / "sprinkler.bif", "-e", "Rain=yes"),
    ("infer", EXAMPLES / "grid.uai", "--method", "bp"),
    ("info", EXAMPLES / "sprinkler.bif", "--shards", 2),
    ("svm", "train", EXAMPLES / "seeds.csv"),
    ("gp", "fit", EXAMPLES / "ovens.csv"),
    ("gram", EXAMPLES / "seeds.csv", "--target", "variety"),
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_commands_draw(cli, tmp_path, command):
    status, _, errors = cli(*command, "--plot", tmp_path / "picture.svg")
    assert status == 0 and "Drew" in errors and "warning" not in errors
    assert (tmp_path / "picture.svg").read_text().count("<path") > 20


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_commands_check_the_picture_before_they_read(cli, tmp_path, monkeypatch, command):
    command = ["missing.csv" if isinstance(word, Path) else word for word in command]
    for path, cause in (("picture.doc", "ends in .png"), ("nowhere/picture.png", "no folder")):
        status, _, errors = cli(*command, "--plot", tmp_path / path)
        assert status == 2 and cause in errors
    monkeypatch.setattr(figures, "can_plot", lambda: False)
    assert "beliefmesh[plot]" in cli(*command, "--plot", tmp_path / "picture.png")[2]
