"""Regions: sets of variables that each hold a table, and between them all of a model's factors."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from beliefmesh.base.elementary import exp
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.variational.links import Links, make_links, peak_of, project, soft_maximum, spread
from beliefmesh.scheduler.variational.tables import Indices, Reals, Tables, owners_of, runs, table_sizes


class Packed(NamedTuple):
    """Table t is `values[offsets[t]:offsets[t + 1]]`."""

    offsets: Indices
    values: Reals

    def places(self, tables: Indices) -> Indices:
        return runs(self.offsets[tables], self.offsets[tables + 1] - self.offsets[tables])


def zeros_over(structure: Structure) -> Packed:
    offsets = offsets_of(table_sizes(structure).astype(np.int64))
    return Packed(offsets, np.zeros(offsets[-1]))


def structure_of(sizes: Indices, scopes: Sequence[Iterable[int]]) -> Structure:
    listed = [tuple(scope) for scope in scopes]
    offsets = offsets_of(np.fromiter(map(len, listed), np.int64, len(listed)))
    return Structure(sizes, offsets, np.fromiter(chain.from_iterable(listed), np.int32, offsets[-1]))


def singletons(sizes: Indices, variables: Indices) -> Structure:
    return Structure(sizes, np.arange(len(variables) + 1), variables.astype(np.int32))


class Regions:
    """The log table of each scope of `outer` starts as the sum of the factors whose `homes` it is."""

    def __init__(self, model: Tables, outer: Structure, homes: Indices) -> None:
        self.model, self.outer, self.tables = model, outer, zeros_over(outer)
        self.factor_links = make_links(outer, homes, model.structure, np.arange(len(homes)))
        self.scratch = np.empty(2 * np.diff(self.tables.offsets).max(initial=1))
        self.load_factors()

    def load_factors(self) -> None:
        self.tables.values[:] = 0
        _load(self.model.factors, self.factor_links, self.tables)

    def marginals(self) -> Reals:
        """Each variable's belief, from the smallest region that has it."""
        offsets, links = self._variable_links
        free = np.flatnonzero(np.diff(offsets))
        beliefs = Packed(self.model.offsets, np.ones(self.model.offsets[-1]))
        _read(self.tables, links, offsets[free], free, beliefs, self.scratch)
        return beliefs.values

    def factor_beliefs(self) -> Reals:
        """All factors' beliefs, laid out by `model.table_offsets`."""
        offsets, factors = self.model.table_offsets, np.arange(len(self.factor_links.regions))
        beliefs = Packed(offsets, np.empty(offsets[-1]))
        _read(self.tables, self.factor_links, factors, factors, beliefs, self.scratch)
        return beliefs.values

    def decode(self, order: Indices) -> Indices:
        """Give each variable in turn the state that its regions like best, given the choices so far."""
        tables = self.tables._replace(values=self.tables.values.copy())
        return self._weigh_states(tables, order, choose=True)[1]

    def losses(self) -> Reals:
        """For each state, by how much choosing it lowers the sum of the regions' largest entries."""
        return self._weigh_states(self.tables, np.arange(len(self.model.sizes)), choose=False)[0]

    def _weigh_states(self, tables: Packed, order: Indices, choose: bool) -> tuple[Reals, Indices]:
        losses = Packed(self.model.offsets, np.zeros(self.model.offsets[-1]))
        states = np.zeros(len(order) if choose else 0, dtype=np.int64)
        _weigh_states(tables, *self._variable_links, order, losses, states, self.scratch)
        return losses.values, states

    @cached_property
    def _variable_links(self) -> tuple[Indices, Links]:
        """A link from each variable to each of its regions, the smallest first, and where they start."""
        sizes, variables, regions = self.model.sizes, self.outer.scopes, owners_of(self.outer.offsets)
        places = np.lexsort((np.diff(self.tables.offsets)[regions], variables))
        alone = singletons(sizes, np.arange(len(sizes)))
        links = make_links(self.outer, regions[places], alone, variables[places].astype(np.int64))
        return offsets_of(np.bincount(variables, minlength=len(sizes))), links


@kernel
def _load(factors: FlatFactors, links: Links, tables: Packed) -> None:
    for factor in range(len(links.regions)):
        table = tables.values[tables.offsets[links.regions[factor]] :]
        spread(links, factor, table, factors.log_values[factors.table_starts[factor] :])


@kernel
def _read(tables: Packed, links: Links, used: Indices, into: Indices, out: Packed, scratch: Reals) -> None:
    """Table `into[i]` of `out` gets the probabilities that come through link `used[i]`."""
    for index in range(len(used)):
        belief = out.values[out.offsets[into[index]] : out.offsets[into[index] + 1]]
        table = tables.values[tables.offsets[links.regions[used[index]]] :]
        project(links, used[index], table, 1.0, belief, scratch)
        total = soft_maximum(belief, 1.0)
        for entry in range(len(belief)):
            belief[entry] = exp(belief[entry] - total)


@kernel
def _weigh_states(
    tables: Packed,
    offsets: Indices,
    links: Links,
    order: Indices,
    losses: Packed,
    states: Indices,
    scratch: Reals,
) -> None:
    """If there is room for `states`, each variable takes its best one, and the tables lose the others."""
    for variable in order:
        loss = losses.values[losses.offsets[variable] : losses.offsets[variable + 1]]
        best = scratch[len(scratch) - len(loss) :]
        for link in range(offsets[variable], offsets[variable + 1]):
            project(links, link, tables.values[tables.offsets[links.regions[link]] :], 0.0, best, scratch)
            peak = best[peak_of(best)]
            for state in range(len(loss) if peak > -np.inf else 0):
                loss[state] += peak - best[state]
        if len(states) == 0 or len(loss) == 1:
            continue
        for state in range(len(loss)):
            states[variable] = state if loss[state] < loss[states[variable]] else states[variable]
            best[state] = -np.inf
        best[states[variable]] = 0.0
        for link in range(offsets[variable], offsets[variable + 1]):
            spread(links, link, tables.values[tables.offsets[links.regions[link]] :], best)
