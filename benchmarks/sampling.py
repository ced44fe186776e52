"""Samplers: beside pyAgrum's, the coverage of their intervals, hard models, and the limits.

python benchmarks/sampling.py [peer] [coverage] [hard] [limits]
"""

import gzip
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from exact import UAI, answers_of, network_path, peer_network
from harness import PeakMemory, Table

import beliefmesh as bm

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from enumeration import log_joint, marginal
from sampling_models import ferromagnet, random_network

PEER_SECONDS = 2.0
SEEDS = range(3)
HARD_SECONDS = 1.0
HARD_MODELS = (
    "CSP_11",
    "DBN_11",
    "Grids_11",
    "ObjectDetection_11",
    "Pedigree_11",
    "Promedus_11",
    "Segmentation_11",
)


def error_of(probabilities: np.ndarray, exact: Any) -> float:
    """The root mean square error over the states of unobserved variables."""
    is_free = ~np.isin(np.arange(len(exact.variables)), list(exact.evidence.hard))
    return math.sqrt(
        np.mean((probabilities - exact.probabilities)[is_free.repeat(exact.variables.cardinalities)] ** 2)
    )


def peer_marginals(kind: str, network: Any, evidence: dict[int, int], seed: int) -> np.ndarray:
    import pyagrum

    pyagrum.initRandom(seed + 1)
    engine = getattr(pyagrum, kind)(network)
    engine.setEvidence(evidence)
    engine.setEpsilon(1e-300)  # so that only the clock stops it
    engine.setMinEpsilonRate(1e-300)
    engine.setMaxIter(10**12)
    engine.setMaxTime(PEER_SECONDS)
    engine.makeInference()
    return np.concatenate([engine.posterior(node).toarray() for node in range(network.size())])


def our_marginals(method: Any, network: Any, evidence: dict[int, int], seed: int) -> np.ndarray:
    return bm.infer(network, evidence, method=method, seed=seed).probabilities


def measure(run: Callable[[int], np.ndarray], exact: Any) -> tuple[float, float]:
    """The median seconds and the median error over the seeds."""
    times, errors = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        probabilities = run(seed)
        times.append(time.perf_counter() - start)
        errors.append(error_of(probabilities, exact))
    return statistics.median(times), statistics.median(errors)


def seconds_to_reach(target: float, kind: Callable[..., Any], network: Any, exact: Any) -> float:
    """The time of the first run, as the samples double, whose error is within the target."""
    our_marginals(kind(samples=16), network, exact.evidence.hard, 0)
    for power in range(8, 21):
        seconds, error = measure(
            partial(our_marginals, kind(samples=2**power), network, exact.evidence.hard), exact
        )
        if error <= target:
            return seconds
    return math.inf


def peer() -> None:
    columns = ["network", "sampler", "pyAgrum, s", "its error", "ours to that error, ms", "ratio"]
    table = Table("Time to reach pyAgrum's error", columns)
    for name in ("alarm", "andes"):
        network = bm.read(network_path(name))
        exact = bm.infer(network, answers_of(name)["evidence"], method="jt")
        for label, kind, theirs in (
            ("likelihood weighting", bm.LikelihoodWeighting, "WeightedSampling"),
            ("Gibbs", bm.Gibbs, "GibbsSampling"),
        ):
            seconds, error = measure(
                partial(peer_marginals, theirs, peer_network(network), exact.evidence.hard), exact
            )
            ours = seconds_to_reach(error, kind, network, exact)
            table.row(name, label, seconds, error, 1000 * ours, f"{seconds / ours:,.0f}")


def coverage() -> None:
    table = Table("Share of 95% intervals that hold the true value", ["sampler", "marginals", "log Z"])
    evidence = {9: 0, 8: 1, 7: 2, 6: [0.2, 1.5, 0.7]}
    networks = [random_network(seed, 10) for seed in range(1000)]
    joints = [log_joint(network, evidence)[..., 2, 1, 0] for network in networks]
    for method in (
        bm.ForwardSampling,
        bm.LikelihoodWeighting,
        partial(bm.ImportanceSampling, size=1),
        bm.Gibbs,
    ):
        held, held_log_z = [], []
        for seed, (network, joint) in enumerate(zip(networks, joints, strict=True)):
            result = bm.infer(network, evidence, method=method(samples=16_000), seed=seed)
            for variable in range(joint.ndim):
                (low, high), truth = result.interval(variable).T, marginal(joint, variable)
                held += list(((low <= truth) & (truth <= high))[result.standard_error(variable) > 1e-9])
            if (result.log_z_standard_error or 0) > 1e-6:
                low, high = result.log_z_interval()
                held_log_z.append(low <= math.log(np.exp(joint).sum()) <= high)
        table.row(method().name, f"{np.mean(held):.1%}", f"{np.mean(held_log_z):.1%}" if held_log_z else "")


def hard_models() -> Iterator[tuple[str, Any, Any, np.ndarray]]:
    for name in ("insurance", "barley", "pigs", "munin", "link"):
        network, evidence = bm.read(network_path(name)), answers_of(name)["evidence"]
        yield name, network, evidence, bm.infer(network, evidence, method="jt").probabilities
    for name in HARD_MODELS:
        graph, evidence = (
            bm.read(UAI / "MAR" / f"{name}.uai.gz"),
            bm.read_evidence(UAI / "MAR" / f"{name}.uai.evid"),
        )
        numbers = np.array(
            gzip.decompress((UAI / "MAR" / f"{name}.uai.MAR.gz").read_bytes()).decode().split()[2:], float
        )
        counts = graph.variables.offsets[:-1] + np.arange(graph.num_variables)
        yield name, graph, evidence, np.delete(numbers, counts)


def hard() -> None:
    methods = ("lw", "is", "gibbs")
    table = Table(
        f"Largest error after {HARD_SECONDS:g} s; in brackets if not converged", ["model", *methods]
    )
    for name, model, evidence, truth in hard_models():
        cells = []
        for method in methods:
            try:
                result = bm.infer(model, evidence, method=method, time_limit=HARD_SECONDS, seed=0)
            except bm.InputError as error:
                cells.append("no state found" if isinstance(error, bm.ImpossibleEvidenceError) else "")
            else:
                largest = f"{np.abs(result.probabilities - truth).max():.2g}"
                cells.append(largest if result.converged else f"({largest})")
        table.row(name, *cells)


def limits() -> None:
    columns = ["model", "sampler", "time limit, s", "took, s", "samples", "memory limit, MB", "added, MB"]
    table = Table("Limits", columns)
    andes = bm.read(network_path("andes")), answers_of("andes")["evidence"]
    for name, (model, evidence), kind, limit, megabytes in (
        ("andes", andes, bm.LikelihoodWeighting, 2, 10),
        ("andes", andes, bm.Gibbs, 2, 10),
        ("50×50 grid", (ferromagnet(50, 0.4).freeze(), None), bm.ImportanceSampling, 2, 100),
        ("316×316 grid", (ferromagnet(316, 0.4).freeze(), None), bm.Gibbs, 2, 300),
        ("1000×1000 grid", (ferromagnet(1000, 0.4).freeze(), None), bm.Gibbs, 6, 3000),
    ):
        bm.infer(*andes, method=kind(samples=64))
        with PeakMemory() as idle:
            pass
        with PeakMemory(interval=0.1) as busy:
            start = time.perf_counter()
            result = bm.infer(
                model, evidence, method=kind(tol=0), time_limit=limit, memory_limit=megabytes * 10**6
            )
            seconds = time.perf_counter() - start
        table.row(
            name,
            kind.name,
            limit,
            seconds,
            f"{result.draws:,}",
            megabytes,
            round((busy.total - idle.total) / 1e6),
        )
        del result


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    parts = {"peer": peer, "coverage": coverage, "hard": hard, "limits": limits}
    for part in sys.argv[1:] or parts:
        parts[part]()
