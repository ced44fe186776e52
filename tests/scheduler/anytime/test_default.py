import _thread
import itertools
import json
import re
import signal

import numpy as np
import pytest
from bp_models import grid
from enumeration import log_joint, random_graph

import beliefmesh as bm
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import Threads
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.scheduler import default
from beliefmesh.scheduler.anytime.chains import Chains
from beliefmesh.scheduler.anytime.maximiser import Maximiser
from beliefmesh.scheduler.exact.shrink import shrink
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import factor_cover
from beliefmesh.scheduler.variational.rounds import OutOfTimeError, pace_keeper
from beliefmesh.scheduler.variational.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::beliefmesh.ConvergenceWarning")


@pytest.fixture
def too_wide(monkeypatch):
    """Makes every model count as too wide, with little work to spend on it."""
    monkeypatch.setattr(default, "EXACT_SECONDS", 1e-9)
    monkeypatch.setattr(default, "APPROXIMATE_SECONDS", 1.0)


def complete_graph(count, table, field=0.0):
    graph = bm.FactorGraph()
    graph.add_factors(graph.add_variables(count)[:, None], [field, 0.0], log=True)
    graph.add_factors(list(itertools.combinations(range(count), 2)), table, log=True)
    return graph


def frustrated(count):
    couplings = np.random.default_rng(0).normal(size=(count * (count - 1) // 2, 1, 1))
    return complete_graph(count, couplings * [[1, -1], [-1, 1]], field=0.1)


def read_uai(data, name):
    return bm.read(data / f"uai2014/{name}.uai.gz"), bm.read_evidence(data / f"uai2014/{name}.uai.evid")


def error(result, exact):
    return np.abs(result.probabilities - exact.probabilities).max()


def test_a_narrow_model_is_solved_exactly():
    assert bm.infer(grid(8), time_limit=600).method == "junction tree"


def test_far_nearer_than_bp_and_always_the_same(too_wide, cluster):
    graph = grid(18, coupling=1)
    exact, result = bm.infer(graph, method="jt"), bm.infer(graph)
    assert result.converged
    assert not result.exact
    assert error(result, exact) < error(bm.infer(graph, method="bp"), exact) / 10
    assert result.log_z == pytest.approx(exact.log_z, abs=0.02)
    assert result.factor_belief(500) == pytest.approx(exact.factor_belief(500), abs=0.01)
    assert bm.infer(graph, cluster=cluster).probabilities == pytest.approx(result.probabilities, abs=1e-9)


def test_joint_of_distant_variables_and_bounds_on_log_z(too_wide):
    graph, question = grid(18, coupling=1), {"evidence": {5: 1, 7: [0.3, 0.9]}, "query": [38, 0]}
    exact = bm.infer(graph, method="jt", **question)
    assert bm.infer(graph, **question).joint == pytest.approx(exact.joint, abs=2e-3)
    result = bm.infer(graph, question["evidence"], task="log_z")
    assert result.bounds[0] < exact.log_z < result.bounds[1] < exact.log_z + 5
    assert result.log_z == pytest.approx(exact.log_z, abs=0.05)


def test_a_network_that_prunes_to_nothing(too_wide, data):
    result = bm.infer(bm.read(data / "bnlearn/alarm.bif.gz"), task="log_z")
    assert result.bounds == pytest.approx((0, 0), abs=1e-9)


def test_both_modes_of_a_ferromagnet_are_weighed(too_wide):
    graph = complete_graph(24, 0.4 * np.eye(2), field=0.02)
    exact = bm.infer(graph, method="jt")
    assert error(bm.infer(graph, method="bp"), exact) > 0.3
    assert error(bm.infer(graph), exact) < 0.02


def test_an_answer_that_has_not_settled_says_so(too_wide, cli, tmp_path):
    with pytest.warns(bm.ConvergenceWarning):
        assert not bm.infer(frustrated(60)).converged
    bm.write(frustrated(60), tmp_path / "glass.uai")
    assert cli("infer", tmp_path / "glass.uai", "--task", "map", "-o", tmp_path / "out.json")[0] == 3
    low, high = json.loads((tmp_path / "out.json").read_text())["bounds"]
    assert low < high


@pytest.mark.parametrize("task", ["marginals", "log_z"])
def test_agreement_on_a_model_with_no_known_solution_is_not_convergence(too_wide, task):
    pigeons = bm.FactorGraph()
    pigeons.add_variables(13, 12)
    pigeons.add_factors(list(itertools.combinations(range(13), 2)), 1 - np.eye(12))
    assert not bm.infer(pigeons, task=task).converged


def test_block_chains_reach_the_marginals_despite_zeros():
    graph = random_graph(1, 12, 25, zeros=0.2)
    model = Tables.of(shrink(graph.freeze(), Evidence()))
    chains = Chains(model, [np.zeros(12, dtype=np.int64)] * 2, 12 * 8 * 2 * 30, np.random.default_rng(0))
    chains.advance(Threads(), Clock(0.5, counted=True), 0.5)
    assert model.given_marginals(chains.estimate()[0]) == pytest.approx(
        bm.infer(graph, method="jt").probabilities, abs=0.04
    )


def test_less_memory_means_narrower_cuts_and_at_last_plain_bp(too_wide):
    graph = grid(24, coupling=1.5)
    methods = [bm.infer(graph, memory_limit=limit).method for limit in ("1GB", "4MB", "1MB")]
    roomy, tight = (int(re.search(r"width (\d+)", method).group(1)) for method in methods[:2])
    assert tight < roomy
    assert methods[2].startswith("loopy BP")


@pytest.mark.parametrize("task", ["marginals", "map"])
def test_interrupt_gives_the_best_answer_so_far(monkeypatch, task):
    real_map = Threads.map

    def interrupted(*arguments):
        _thread.interrupt_main()
        return real_map(*arguments)

    monkeypatch.setattr(Threads, "map", interrupted)
    result = bm.infer(frustrated(60), task=task, time_limit=3600)
    assert not result.converged
    assert result.log_score > 0


def test_interrupt_during_an_exact_run_gives_an_approximation(monkeypatch):
    graph = grid(18)
    with monkeypatch.context() as patch:
        # Counted work, or the answer would depend on the machine's load.
        patch.setattr(default, "Clock", lambda seconds, **_: Clock(seconds, counted=True))
        patch.setattr(bm.JunctionTree, "execute", lambda *_: signal.raise_signal(signal.SIGINT))
        result = bm.infer(graph)
    assert not result.exact
    assert error(result, bm.infer(graph, method="jt")) < 0.01


def test_interrupt_ends_plain_bp_with_its_answer_so_far(monkeypatch):
    monkeypatch.setattr(default, "is_worth_ordering", lambda problem: False)
    monkeypatch.setattr(Progress, "update", lambda *_: _thread.interrupt_main())
    result = bm.infer(grid(18))
    assert (result.iterations, result.converged) == (1, False)


def test_an_exact_run_that_falls_behind_is_given_up(monkeypatch):
    clock = Clock(10)
    monkeypatch.setattr(Clock, "used", 0.0)
    slow_start, slow = pace_keeper(clock), pace_keeper(clock)
    monkeypatch.setattr(Clock, "used", 2.5)
    slow_start(0.02)
    monkeypatch.setattr(Clock, "used", 4.0)
    slow_start(0.2)
    with pytest.raises(OutOfTimeError):
        slow(0.2)


def test_very_large_graphs_go_straight_to_bp():
    assert bm.infer(grid(330, shared=True)).method.startswith("loopy BP (")


@pytest.mark.parametrize("task", ["marginals", "map"])
def test_impossible_evidence_is_named(too_wide, task):
    graph = grid(6)
    graph.add_factor([0, 35], np.eye(2))
    with pytest.raises(bm.ImpossibleEvidenceError, match="0=0, 35=1"):
        bm.infer(graph, {0: 0, 35: 1}, task=task)


@pytest.mark.parametrize("seed", range(18))
def test_dual_brackets_the_best_score(seed):
    graph = random_graph(seed, 9, 22, most_states=4, zeros=0.15 * (seed % 3), scale=(1, 300)[seed % 2])
    best = log_joint(graph, {0: 0}).max()
    for options in ({"max_iter": 1}, {}, {"size": 30}, {"cycles": 3}):
        result = bm.infer(graph, {0: 0}, task="map", method=bm.DualDecomposition(**options))
        assert result.score(result.assignment) == pytest.approx(result.bounds[0])
        assert -np.inf < result.bounds[0] <= best + 1e-9 <= result.bounds[1] + 1e-5
        assert result.log_score == pytest.approx(best) or not result.exact
    model = Tables.of(shrink(graph.freeze(), Evidence({0: 0})))
    maximiser = Maximiser(model, 1e8, seed)
    maximiser.start(factor_cover(model), 0, 1, Clock(0))
    maximiser.improve(Threads(), Clock(0.02, counted=True))
    assert maximiser.score <= best + 1e-9 <= maximiser.bound + 1e-5


def test_dual_bound_never_rises_and_larger_regions_tighten_it():
    graph = grid(10, states=3, coupling=2)
    methods = [*(bm.DualDecomposition(max_iter=n) for n in (1, 3, 200)), bm.DualDecomposition(cycles=4)]
    bounds = [bm.infer(graph, task="map", method=method).bounds[1] for method in methods]
    assert np.all(np.diff(bounds) < 0)
    with pytest.raises(bm.InputError, match="map"):
        bm.infer(graph, method="dual")


@pytest.mark.parametrize(
    ("name", "optimum"), [("Segmentation_11", -312.7596648033118), ("Promedas_25", -33.78374633154726)]
)
def test_proves_the_optimum_of_wide_competition_models(data, name, optimum):
    result = bm.infer(*read_uai(data, f"MAP/{name}"), task="map")
    assert result.exact
    assert result.score(result.assignment) == pytest.approx(optimum)
    assert result.bounds == pytest.approx((optimum, optimum))
