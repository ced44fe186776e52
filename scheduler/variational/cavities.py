"""Cavity distributions: how a variable's neighbours depend on each other once its factors are gone."""

import math
from itertools import islice

import numpy as np

from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import factor_cover
from beliefmesh.scheduler.variational.propagation import Propagation
from beliefmesh.scheduler.variational.tables import ContradictionError, Indices, Reals, Tables, runs

_MOST_NEARBY = 200  # variables that BP is run on again; beyond them, its messages stay as they were
_TOLERANCE, _MOST_SWEEPS, _DAMPING = 1e-7, 200, 0.1


def blankets_of(model: Tables) -> list[list[int]]:
    """For each variable, the others that share a factor with it."""
    offsets, factors, _ = model.incidence
    starts, arities = model.factors.scope_offsets[factors], np.diff(model.factors.scope_offsets)[factors]
    members, ends = (
        model.factors.scopes[runs(starts, arities)].tolist(),
        np.append(0, arities.cumsum())[offsets],
    )
    return [sorted(set(members[ends[v] : ends[v + 1]]) - {v}) for v in range(len(model.sizes))]


def cavities(variables: Indices, common: tuple[Tables, list[list[int]]], clock: Clock) -> dict[int, Reals]:
    """Log tables over the blankets of as many variables as time allows: BP's log Z for each joint state."""
    model, blankets = common
    bp, found = Propagation(model, factor_cover(model)), {}
    bp.settle(bp.rule(0.3), _TOLERANCE, _MOST_SWEEPS, clock)
    for variable in variables.tolist():
        cavity = _cavity(bp, variable, blankets[variable], _nearby(variable, blankets), clock)
        if cavity is None:
            break
        found[variable] = cavity
    return found


def _nearby(variable: int, blankets: list[list[int]]) -> Indices:
    queue = [variable, *blankets[variable]]
    seen = set(queue)
    for member in queue:
        fresh = (other for other in blankets[member] if other not in seen)
        for other in islice(fresh, max(_MOST_NEARBY - len(queue), 0)):
            seen.add(other)
            queue.append(other)
    return np.array(queue)


def _cavity(
    bp: Propagation, variable: int, blanket: list[int], nearby: Indices, clock: Clock
) -> Reals | None:
    cover, (tables, messages), rule = bp.cover, (bp.tables, bp.state.messages), bp.rule(_DAMPING)
    links = runs(cover.offsets[nearby], bp.degrees[nearby])
    regions, removed = np.unique(cover.members[links]), cover.members[links[: bp.degrees[variable]]]
    entries, sent = tables.places(regions), messages.places(links)
    saved = tables.values[entries], messages.values[sent]
    tables.values[tables.places(removed)] = 0
    messages.values[messages.places(links[np.isin(cover.members[links], removed)])] = 0
    start = tables.values[entries], messages.values[sent]
    cavity = np.empty(bp.model.sizes[blanket])
    for states in np.ndindex(cavity.shape):
        if not clock.left:
            return None
        tables.values[entries], messages.values[sent] = start
        for neighbour, state in zip(blanket, states, strict=True):
            own = tables.values[tables.offsets[neighbour] : tables.offsets[neighbour + 1]]
            own[:state] = own[state + 1 :] = -np.inf
        try:
            bp.settle(rule, _TOLERANCE, _MOST_SWEEPS, clock, nearby)
            cavity[states] = bp.log_z(rule, regions, nearby)
        except ContradictionError:
            cavity[states] = -math.inf
    tables.values[entries], messages.values[sent] = saved
    return cavity
