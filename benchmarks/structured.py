"""Structured factors against PGMax and against dense tables, and LDPC decoding.

python benchmarks/structured.py [boltzmann | noisy-or | potts | potts-256 | ldpc | cases]...
"""

import functools
import sys
import warnings

import numpy as np
import pgmax_peer
from harness import SHARED_DATA, Table, best_seconds
from scipy import sparse

import beliefmesh as bm
from beliefmesh.rules import Rule

ITERATIONS = 100
NEVER = -30.0  # the log-potential that stands for zero in PGMax
TEMPERATURE_FOR_TASK = {"marginals": 1.0, "map": 0.0}
PEER_COLUMNS = ["Model", "Task", "PGMax", "float32", "Ratio", "float64", "Ratio", "Largest difference"]
warnings.simplefilter("ignore", bm.ConvergenceWarning)


def run(graph, evidence=None, task="marginals", dtype="float32", iterations=ITERATIONS):
    method = bm.LoopyBP("sync", tol=0, max_iter=iterations, dtype=dtype)
    return bm.infer(graph, evidence, task=task, method=method)


def compare(table, name, graph, evidence, task, peer):
    """Milliseconds for the whole call. Ours includes laying the graph out; the peer is already compiled."""
    solve = functools.partial(peer, ITERATIONS, TEMPERATURE_FOR_TASK[task])
    expected, cells = solve(), []
    theirs = best_seconds(solve, repeats=2, warm_up=False)
    for dtype in ("float32", "float64"):
        ran_in = run(graph, evidence, task, dtype).dtype
        ours = best_seconds(functools.partial(run, graph, evidence, task, dtype), warm_up=False)
        cells += [1e3 * ours if ran_in == dtype else f"{1e3 * ours:.3g} (in {ran_in})", theirs / ours]
    difference = abs(run(graph, evidence, task).marginals()[: len(expected)] - expected).max()
    table.row(name, task, round(1e3 * theirs), *cells, f"{difference:.0e}")


def boltzmann(visible=784, hidden=200):
    rng = np.random.default_rng(0)
    weights, biases = rng.normal(scale=0.05, size=(visible, hidden)), rng.normal(size=visible + hidden)
    graph = bm.models.restricted_boltzmann_machine(weights, biases[:visible], biases[visible:])
    unary, pairs = graph.freeze().tables
    peer = pgmax_peer.pairwise_solver(unary.values, pairs.scopes, pairs.values)
    table = Table(f"Boltzmann machine: ms for {ITERATIONS} iterations", PEER_COLUMNS)
    for task in TEMPERATURE_FOR_TASK:
        compare(table, f"{visible} × {hidden}", graph, None, task, peer)


def link_tables(chances):
    """Log tables over a cause and whether its link fires."""
    tables = np.zeros((chances.size, 2, 2))
    tables[:, 0, 1], tables[:, 1, 0], tables[:, 1, 1] = (
        NEVER,
        np.log1p(-chances.ravel()),
        np.log(chances.ravel()),
    )
    return tables


def with_links(prior, parents, chances, leak):
    """The graph that PGMax runs, since it has no noisy-OR: a variable for each link, and an OR over them."""
    graph, effects = bm.FactorGraph(), len(parents)
    cause, effect, leaking = (graph.add_variables(count) for count in (parents.max() + 1, effects, effects))
    links = graph.add_variables(parents.size).reshape(parents.shape)
    graph.add_factors(cause[:, None], [1 - prior, prior])
    graph.add_factors(leaking[:, None], [1 - leak, leak])
    graph.add_factors(np.column_stack([parents.ravel(), links.ravel()]), link_tables(chances), log=True)
    graph.add_factors(np.column_stack([links, leaking, effect]), bm.factors.logical_or())
    return graph


def peer_noisy_or(prior, parents, chances, leak, observed):
    jax, pgmax = pgmax_peer.load()
    (effects, degree), causes = parents.shape, parents.max() + 1
    sizes = [(causes,), (effects, degree), (effects,), (effects,)]
    cause, link, leaking, effect = (pgmax.vgroup.NDVarArray(num_states=2, shape=size) for size in sizes)
    graph = pgmax.fgraph.FactorGraph(variable_groups=[cause, link, leaking, effect])
    named, links = cause[:], link[:, :]
    pairs = [[named[parent], own] for parent, own in zip(parents.ravel(), links, strict=True)]
    gates = [[*links[row * degree : (row + 1) * degree], leaking[row], effect[row]] for row in range(effects)]
    graph.add_factors(pgmax.fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=link_tables(chances)))
    graph.add_factors(pgmax.fgroup.ORFactorGroup(gates))
    bp = pgmax.infer.build_inferer(graph.bp_state, backend="bp")
    evidence = {
        cause: np.tile(np.log([1 - prior, prior]), (causes, 1)),
        leaking: np.tile(np.log([1 - leak, leak]), (effects, 1)),
        effect: np.where(observed[:, None] == [0, 1], 0.0, NEVER),
    }
    start = bp.init(evidence_updates=evidence)

    @functools.partial(jax.jit, static_argnums=(1, 2))
    def solve(arrays, iterations, temperature):
        arrays = bp.run(arrays, num_iters=iterations, damping=0.5, temperature=temperature)
        return pgmax.infer.get_marginals(bp.get_beliefs(arrays))[cause]

    return lambda iterations, temperature: np.asarray(solve(start, iterations, temperature))


def noisy_or(causes=2000, effects=4000, degree=20, prior=0.05, leak=0.01):
    rng = np.random.default_rng(0)
    parents = np.array([rng.choice(causes, degree, replace=False) for _ in range(effects)])
    chances = rng.uniform(0.1, 0.8, parents.shape)
    fired = (rng.random(causes) < prior)[parents] & (rng.random(parents.shape) < chances)
    observed = (fired.any(axis=1) | (rng.random(effects) < leak)).astype(int)
    links = sparse.coo_array((chances.ravel(), (parents.ravel(), np.arange(effects).repeat(degree))))
    graph, evidence = bm.models.noisy_or_network(prior, links, leak), (causes + np.arange(effects), observed)
    table = Table(f"Noisy-OR network: ms for {ITERATIONS} iterations", PEER_COLUMNS)
    peer = peer_noisy_or(prior, parents, chances, leak, observed)
    compare(table, "`noisy_or`", graph, evidence, "marginals", peer)
    graph = with_links(prior, parents, chances, leak)
    for task in TEMPERATURE_FOR_TASK:
        compare(table, "PGMax's graph", graph, evidence, task, peer)


def send_nothing(arity, sizes, parameters, cavities, messages, scratch):
    for entry in range(sizes[0]):
        messages[entry] = 0.0


class Constant(bm.factors.StructuredFactors):
    """Its rule does no arithmetic, so its time is the engine's own, which no rule can beat."""

    def log_potentials(self, states):
        return np.zeros(states.shape[1:])

    def log_range(self):
        return 0.0

    def rule(self, maximum, dtype):
        return Rule(send_nothing, (sum(self.shape),), self.parameters)


def potts(side=48, states=64):
    rng = np.random.default_rng(0)
    unary, edges = rng.normal(size=(side, side, states)), 2 * side * (side - 1)
    gaps, weights = abs(np.arange(states) - np.arange(states)[:, None]), rng.uniform(0.5, 1, edges)
    models = {
        "Potts, one strength": (bm.factors.potts(0.8), 0.8 * (gaps == 0)),
        "Potts, a strength for each edge": (bm.factors.potts(weights), weights[:, None, None] * (gaps == 0)),
        "Truncated linear, one slope": (bm.factors.truncated_linear(0.2, 8), -0.2 * np.minimum(gaps, 8)),
        "A rule that does nothing": (Constant.given(), 0.8 * (gaps == 0)),
    }
    columns = ["Factor", "Task", "Precision", "Formula", "Table", "Ratio"]
    table = Table(f"{side} × {side} grid, {states} states: ms for an iteration", columns)
    for name, pair in models.items():
        graphs = [bm.models.grid(unary, factors, log=True) for factors in pair]
        for task in TEMPERATURE_FOR_TASK:
            for dtype in ("float32", "float64"):
                ours, dense = (
                    min(run(graph, None, task, dtype, 20).trace.seconds for _ in range(2)) / 20
                    for graph in graphs
                )
                table.row(name, task, dtype, 1e3 * ours, 1e3 * dense, dense / ours)


def potts_256():
    potts(side=16, states=256)


def ldpc(frames=100, ebn0_db=1.5):
    code = bm.read(SHARED_DATA / "ldpc/DVB-S2_64800x32400.alist.gz")
    words = code.encode(np.random.default_rng(0).integers(2, size=(frames, code.dimension)))
    llrs = code.transmit(words, ebn0_db, seed=1)
    decoded, seconds = code.decode(llrs), best_seconds(lambda: code.decode(llrs))
    columns = ["Wrong bits", "Mean iterations", "Seconds", "Coded Mbit/s", "Message Mbit/s"]
    speed = words.size / seconds / 1e6
    Table(f"DVB-S2, {frames} frames at {ebn0_db} dB", columns).row(
        (decoded.bits != words).sum(), decoded.iterations.mean(), seconds, speed, speed * code.rate
    )


def cases(count=2000):
    rng, table = np.random.default_rng(0), Table("Evidence in bulk", ["Job", "Seconds"])
    graph, likelihoods = (
        bm.models.ising(0.3, edges=bm.models.grid_edges((10, 10))),
        rng.random((count, 100, 2)),
    )
    together = best_seconds(lambda: bm.infer_cases(graph, likelihoods, method="bp"))
    apart = best_seconds(lambda: [bm.infer(graph, rows, method="bp").log_z for rows in likelihoods[:100]], 1)
    table.row(f"{count:,} cases of a 10 × 10 grid by `infer_cases`", together)
    table.row("The same by `infer` in a loop, scaled up from 100 cases", apart * count / 100)
    graph, rows = bm.models.ising(0.3, edges=bm.models.grid_edges((1000, 1000))), rng.random((10**6, 2))
    for name, evidence in (("no evidence", None), ("soft evidence on every variable", rows)):
        seconds = best_seconds(functools.partial(run, graph, evidence, iterations=1))
        table.row(f"One iteration on a 1000 × 1000 grid, {name}", seconds)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["boltzmann", "noisy-or", "potts", "potts-256", "ldpc", "cases"]:
        globals()[name.replace("-", "_")]()
