"""Simulated annealing on one variable at a time, which suits dense models and very large ones."""

from typing import NamedTuple

import numpy as np

from beliefmesh.base.elementary import exp
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.tables import Incidence, Indices, Reals, Tables

_READ_SECONDS, _VARIABLE_SECONDS = 1e-9, 4e-8
_BATCH_SECONDS = 0.02


class _Walker(NamedTuple):
    states: Indices
    entries: Indices  # the place in the log tables that each factor is at
    weights: Reals


def sweep_seconds(model: Tables) -> float:
    return float(
        _READ_SECONDS * model.sizes[model.factors.scopes].sum() + _VARIABLE_SECONDS * len(model.sizes)
    )


def anneal(
    model: Tables, start: Indices, temperatures: Reals, rng: np.random.Generator, clock: Clock
) -> Indices:
    """One sweep at each temperature. At 0, each variable takes its best state. `start` must be possible."""
    walker = _Walker(start.copy(), model.entries_at(start), np.empty(model.sizes.max(initial=1)))
    seconds = sweep_seconds(model)
    step = 1 + int(_BATCH_SECONDS / seconds)
    for first in range(0, len(temperatures), step):
        batch = temperatures[first : first + step]
        uniforms = rng.random((len(batch), len(start)))
        _sweeps(model.sizes, model.incidence, model.factors.log_values, walker, batch, uniforms)
        clock.spend(seconds * len(batch))
        if not clock.left:
            break
    return walker.states


@kernel
def _sweeps(
    sizes: Indices, edges: Incidence, logs: Reals, walker: _Walker, temperatures: Reals, uniforms: Reals
) -> None:
    for sweep in range(len(temperatures)):
        for variable in range(len(sizes)):
            weights, old = walker.weights[: sizes[variable]], walker.states[variable]
            for state in range(len(weights)):
                weights[state] = 0.0
            for edge in range(edges.offsets[variable], edges.offsets[variable + 1]):
                first = walker.entries[edges.factors[edge]] - old * edges.strides[edge]
                for state in range(len(weights)):
                    weights[state] += logs[np.uint64(first + state * edges.strides[edge])]
            new = old
            for state in range(len(weights)):
                new = state if weights[state] > weights[new] else new
            if temperatures[sweep] > 0:
                peak, total, new = weights[new], 0.0, 0
                for state in range(len(weights)):
                    total += exp((weights[state] - peak) / temperatures[sweep])
                    weights[state] = total
                while weights[new] <= uniforms[sweep, variable] * total and weights[new] < total:
                    new += 1
            if new != old:
                walker.states[variable] = new
                for edge in range(edges.offsets[variable], edges.offsets[variable + 1]):
                    walker.entries[edges.factors[edge]] += (new - old) * edges.strides[edge]
