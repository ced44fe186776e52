"""The compiled loop over cases that share one small tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.blocks import Walk
from beliefmesh.scheduler.exact.buckets import Source
from beliefmesh.scheduler.exact.kernel import helper, kernel, widen
from beliefmesh.scheduler.exact.passes import (
    add_factor_beliefs,
    choose_run,
    collect_run,
    distribute_run,
    write_marginals,
)
from beliefmesh.scheduler.exact.run import Run
from beliefmesh.scheduler.exact.store import Store
from beliefmesh.scheduler.exact.tree import Tree


class Outputs(NamedTuple):
    """Arrays that the goal does not ask for are empty. An impossible case leaves its rows as they were.

    `marginals` has the entries `columns` of each case's flat marginals. `beliefs` is summed over cases.
    """

    log_values: NDArray[np.float64]
    marginals: NDArray[np.float64]
    assignments: NDArray[np.int64]
    beliefs: NDArray[np.float64]
    columns: NDArray[np.int64]
    belief_starts: NDArray[np.int64]


class _Observations(NamedTuple):
    always: NDArray[np.int64]
    sometimes: NDArray[np.int64]
    states: NDArray[np.int32]
    weights: NDArray[np.float64]


class _Scratch(NamedTuple):
    walk: Walk
    masses: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    choices: NDArray[np.int64]
    no_uniforms: NDArray[np.float64]


def run_cases(
    run: Run,
    always: NDArray[np.int64],
    sometimes: NDArray[np.int64],
    states: NDArray[np.int32],
    weights: NDArray[np.float64],
    outputs: Outputs,
) -> None:
    sizes, _, all_states = run.source.domains
    masses, choices = np.zeros(len(all_states) + 1), np.zeros((1, len(sizes)), dtype=np.int64)
    scratch = _Scratch(run.walks[0], masses, np.zeros_like(masses), choices, np.empty((0, 0)))
    # Copies are writable, which spares a second compilation for a cluster's read-only arrays.
    observations = _Observations(always.copy(), sometimes.copy(), states.copy(), weights.copy())
    _loop(run.source, run.tree, run.store, scratch, run.first_max, observations, outputs)


@helper
def _observe(source: Source, observations: _Observations, row: int) -> None:
    case, offsets, factors = observations.states[row], source.domains.offsets, source.factors
    for variable in observations.always:
        source.domains.states[offsets[variable]] = case[variable]
    first = len(factors.table_starts) - len(observations.sometimes)
    for index in range(len(observations.sometimes)):
        variable, table = (
            observations.sometimes[index],
            factors.log_values[factors.table_starts[first + index] :],
        )
        for state in range(offsets[variable + 1] - offsets[variable]):
            table[state] = 0.0 if case[variable] < 0 or case[variable] == state else -np.inf


@kernel
def _loop(
    source: Source,
    tree: Tree,
    store: Store,
    scratch: _Scratch,
    first_max: int,
    observations: _Observations,
    outputs: Outputs,
) -> None:
    first, end, domains = widen(0), len(tree.rows), source.domains
    for row in range(len(observations.states)):
        _observe(source, observations, row)
        collect_run(source, tree, store, scratch.walk, first, end, first_max, end)
        outputs.log_values[row] = 0.0
        for log_scale in store.log_scales:
            outputs.log_values[row] += log_scale
        if outputs.log_values[row] == -np.inf:
            continue
        if outputs.assignments.shape[1]:
            choose_run(tree, store, first_max, end, scratch.no_uniforms, scratch.choices, scratch.masses)
            for variable in range(len(domains.sizes)):
                place = domains.offsets[variable] + scratch.choices[0, variable]
                outputs.assignments[row, variable] = domains.states[place]
        elif len(outputs.beliefs) or len(outputs.columns):
            first_wanted = first if len(outputs.beliefs) else len(store.starts) - end
            distribute_run(
                tree, store, scratch.walk, first, end, first_wanted, domains.offsets, scratch.masses
            )
        if len(outputs.beliefs):
            weight, starts = observations.weights[row], outputs.belief_starts
            add_factor_beliefs(source, tree, store, first, end, weight, starts, outputs.beliefs)
        if len(outputs.columns):
            write_marginals(domains, scratch.masses, scratch.probabilities)
            for index in range(len(outputs.columns)):
                outputs.marginals[row, index] = scratch.probabilities[outputs.columns[index]]
                scratch.probabilities[outputs.columns[index]] = 0.0
