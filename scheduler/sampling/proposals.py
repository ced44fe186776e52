"""Distributions that are drawn one variable after another, and the weights that correct them."""

from typing import NamedTuple

import numpy as np

from beliefmesh.base.elementary import log
from beliefmesh.base.lanes import any_lane, lanes_at, like, where
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FlatFactors, FrozenGraph
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import all_states, with_likelihoods
from beliefmesh.scheduler.sampling.model import Arcs
from beliefmesh.scheduler.sampling.simd import (
    LANES,
    choose,
    gather,
    lane_array,
    lane_numbers,
    offsets_in,
    uniforms,
)
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables, runs

_NORMALISED = 1e-12
_STATE_SECONDS, _EDGE_SECONDS, _STEP_SECONDS = 4e-9, 1e-9, 8e-9


class Steps(NamedTuple):
    """Step i draws `variables[i]` by the sum of the tables `tables[offsets[i]:offsets[i + 1]]`.

    Those are in `conditionals`, as plain numbers and not logarithms. `own_strides` goes with `tables`.
    """

    variables: Indices
    sizes: Indices
    offsets: Indices
    tables: Indices
    own_strides: Indices
    conditionals: FlatFactors
    strides: Indices


class Weighing(NamedTuple):
    """A draw's weight is the product of the `scored` factors, divided by the probability of the draw.

    If `cancels`, the steps' tables are the model's other factors, and only the totals of their rows remain.
    """

    scored: Indices
    factors: FlatFactors
    strides: Indices
    cancels: bool


class Proposal(NamedTuple):
    """No draw has a log weight above `ceiling`."""

    model: Tables
    steps: Steps
    weighing: Weighing
    ceiling: float

    @property
    def seconds(self) -> float:
        """Roughly what one draw takes."""
        steps, edges = self.steps, len(self.steps.strides) + len(self.weighing.strides)
        entries = int(steps.sizes @ np.diff(steps.offsets)) + len(self.weighing.scored)
        return (
            _STATE_SECONDS * entries + _EDGE_SECONDS * edges + _STEP_SECONDS * (len(self.model.sizes) + 4)
        ) / LANES


def unconditioned(graph: FrozenGraph, evidence: Evidence) -> Tables:
    """The model with all of its states, and a unary factor for each observation."""
    sizes = graph.variables.cardinalities
    likelihoods = {v: 1.0 * (np.arange(sizes[v]) == state) for v, state in evidence.hard.items()}
    return Tables(with_likelihoods(graph.flat, likelihoods | dict(evidence.soft)), all_states(graph))


def own_steps(model: Tables, order: Indices) -> Steps:
    """Steps that draw some variables of a Bayesian network from their own tables."""
    conditionals = model.factors._replace(log_values=np.exp(model.factors.log_values))
    each = np.arange(len(order) + 1)
    return Steps(order, model.sizes[order], each, order, np.ones_like(order), conditionals, model.strides)


def joined(first: Steps, second: Steps) -> Steps:
    """The steps of one, and then those of the other."""
    one, other, join = first.conditionals, second.conditionals, np.append
    return Steps(
        variables=join(first.variables, second.variables),
        sizes=join(first.sizes, second.sizes),
        offsets=join(first.offsets, second.offsets[1:] + len(first.tables)),
        tables=join(first.tables, second.tables + len(one.table_starts)),
        own_strides=join(first.own_strides, second.own_strides),
        conditionals=FlatFactors(
            join(one.scope_offsets, other.scope_offsets[1:] + len(one.scopes)),
            join(one.scopes, other.scopes),
            join(one.table_starts, other.table_starts + len(one.log_values)),
            join(one.log_values, other.log_values),
        ),
        strides=join(first.strides, second.strides),
    )


def ancestral_proposal(graph: FrozenGraph, model: Tables) -> Proposal:
    """Each free variable of a Bayesian network is drawn from its own table, and the other factors weigh."""
    order, factors = Arcs(graph).order, model.factors
    order = order[model.sizes[order] > 1]
    scored = np.delete(np.arange(len(factors.table_starts)), order)
    lengths = np.diff(model.table_offsets)[scored]
    logs = factors.log_values[runs(factors.table_starts[scored], lengths)]
    ceiling = float(np.maximum.reduceat(logs, lengths.cumsum() - lengths).sum())
    return Proposal(model, own_steps(model, order), Weighing(scored, factors, model.strides, True), ceiling)


def draw(proposal: Proposal, key: int, first: int, groups: int) -> tuple[Reals, Reals]:
    """Groups of LANES draws from number `first` on: (groups, variables, LANES) states, and log weights."""
    count = len(proposal.model.sizes)
    states, log_weights = lane_array(groups * count).reshape(groups, count, LANES), lane_array(groups)
    spare = lane_array(int(proposal.steps.sizes.max(initial=1)))
    _draw(proposal.steps, proposal.weighing, key, first, states, log_weights, spare)
    return states, log_weights


@kernel
def _draw(
    steps: Steps, weighing: Weighing, key: int, first: int, out: Reals, logs: Reals, spare: Reals
) -> None:
    tables, factors, weights = steps.conditionals, weighing.factors, lanes_at(spare, 0)
    for group in range(len(out)):
        states, log_weight = lanes_at(out, group * out.shape[1] * LANES), like(weights, 0.0)
        for step in range(len(steps.variables)):
            for state in range(steps.sizes[step]):
                weights[state] = 0.0
            for index in range(steps.offsets[step], steps.offsets[step + 1]):
                table, stride = steps.tables[index], steps.own_strides[index]
                row = offsets_in(tables, steps.strides, table, states)  # its own state is still 0
                for state in range(steps.sizes[step]):
                    weights[state] += gather(
                        tables.log_values, tables.table_starts[table] + state * stride, row
                    )
            uniform = uniforms(key, (first + group) * len(steps.variables) + step)
            chosen, total = choose(weights, steps.sizes[step], uniform)
            states[steps.variables[step]] = chosen
            if not weighing.cancels:
                total = where(total > 0.0, total / gather(spare, 0, chosen * LANES + lane_numbers()), 0.0)
            if any_lane(abs(total - 1.0) > _NORMALISED):
                log_weight += log(total)
        for factor in weighing.scored:
            entries = offsets_in(factors, weighing.strides, factor, states)
            log_weight += gather(factors.log_values, factors.table_starts[factor], entries)
        lanes_at(logs, 0)[group] = log_weight
