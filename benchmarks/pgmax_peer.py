"""PGMax 0.6.1 on pairwise models, for the benchmarks that compare with it."""

import functools
import types

import numpy as np


def load():
    """Import PGMax, which looks for the backend where older versions of JAX kept it."""
    import jax
    import jax.extend.backend

    jax.lib.xla_bridge = types.SimpleNamespace(get_backend=jax.extend.backend.get_backend)
    import pgmax.fgraph
    import pgmax.fgroup
    import pgmax.infer
    import pgmax.vgroup

    return jax, pgmax


def pairwise_solver(unary, edges, tables):
    """`solve(iterations, temperature)`, jitted, which gives the normalised beliefs after that many."""
    jax, pgmax = load()
    variables = pgmax.vgroup.NDVarArray(num_states=unary.shape[1], shape=(len(unary),))
    graph, named = pgmax.fgraph.FactorGraph(variable_groups=variables), variables[:]
    scopes = [[named[a], named[b]] for a, b in edges.tolist()]
    graph.add_factors(
        pgmax.fgroup.PairwiseFactorGroup(variables_for_factors=scopes, log_potential_matrix=tables)
    )
    bp = pgmax.infer.build_inferer(graph.bp_state, backend="bp")
    start = bp.init(evidence_updates={variables: unary})

    @functools.partial(jax.jit, static_argnums=(1, 2))
    def run(arrays, iterations, temperature):
        arrays = bp.run(arrays, num_iters=iterations, damping=0.5, temperature=temperature)
        return pgmax.infer.get_marginals(bp.get_beliefs(arrays))[variables]

    return lambda iterations, temperature: np.asarray(run(start, iterations, temperature))
