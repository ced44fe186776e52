"""A model as the approximate methods see it: only possible states, in tables that are ready to index."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import Domains, Shrunk, Structure, list_entries, narrow

Reals = NDArray[np.float64]
Indices = NDArray[np.int64]


class ContradictionError(Exception):
    """Zeros have ruled out every assignment."""


class Incidence(NamedTuple):
    """The edges of variable v are `offsets[v]:offsets[v + 1]`: a factor, and v's stride in its table."""

    offsets: Indices
    factors: Indices
    strides: Indices


def runs(starts: Indices, lengths: Indices) -> Indices:
    """The indices of several ranges, end to end."""
    ends = offsets_of(lengths)
    return np.arange(ends[-1]) + (starts - ends[:-1]).repeat(lengths)


def owners_of(offsets: Indices) -> Indices:
    """For each item, the run that holds it."""
    return np.arange(len(offsets) - 1).repeat(np.diff(offsets))


def table_sizes(structure: Structure) -> Reals:
    """The number of entries of a table over each scope."""
    sizes, filled = np.ones(len(structure.offsets) - 1), np.diff(structure.offsets) > 0
    states = structure.sizes[structure.scopes].astype(np.float64)
    sizes[filled] = np.multiply.reduceat(states, structure.offsets[:-1][filled])
    return sizes


@dataclass(frozen=True, eq=False)
class Tables:
    """Factors keep their ids, and variables theirs. States are numbered among those in `domains`.

    A variable with one possible state is in no scope.
    """

    factors: FlatFactors
    domains: Domains

    @classmethod
    def of(cls, model: Shrunk) -> Tables:
        """Only tables that have lost a state or a variable are copied, so shared ones stay shared."""
        factors, domains, structure = model
        whole = table_sizes(Structure(np.diff(domains.offsets), factors.scope_offsets, factors.scopes))
        sizes = table_sizes(structure).astype(np.int64)
        changed = np.flatnonzero(sizes < whole)
        places = len(factors.log_values) + offsets_of(sizes[changed])
        starts, values = factors.table_starts.copy(), np.resize(factors.log_values, places[-1])
        starts[changed] = places[:-1]
        compact = FlatFactors(structure.offsets, structure.scopes, starts, values)
        _copy_tables(model, changed, np.empty(sizes.max(initial=1), dtype=np.int64), compact)
        return cls(compact, domains)

    @property
    def sizes(self) -> Indices:
        return self.domains.sizes

    @cached_property
    def offsets(self) -> Indices:
        """Where each variable starts in an array that has an entry for each state."""
        return offsets_of(self.sizes)

    @property
    def structure(self) -> Structure:
        return Structure(self.sizes, self.factors.scope_offsets, self.factors.scopes)

    @cached_property
    def table_offsets(self) -> Indices:
        """Where each factor starts in an array that has a table for every one of them."""
        return offsets_of(table_sizes(self.structure).astype(np.int64))

    @cached_property
    def strides(self) -> Indices:
        """For each place in `factors.scopes`, that variable's stride in the table."""
        offsets, scopes = self.factors.scope_offsets, self.factors.scopes
        strides, later = np.ones(len(scopes), dtype=np.int64), offsets[1:].repeat(np.diff(offsets))
        later -= np.arange(len(scopes)) + 1
        for count in range(1, later.max(initial=0) + 1):
            places = np.flatnonzero(later == count)
            strides[places] = strides[places + 1] * self.sizes[scopes[places + 1]]
        return strides

    @cached_property
    def incidence(self) -> Incidence:
        scopes = self.factors.scopes
        places = np.argsort(scopes, kind="stable")
        offsets = offsets_of(np.bincount(scopes, minlength=len(self.sizes)))
        return Incidence(offsets, owners_of(self.factors.scope_offsets)[places], self.strides[places])

    def entries_at(self, assignment: Indices) -> Indices:
        """For each factor, the place in `log_values` that an assignment picks."""
        steps = offsets_of(assignment[self.factors.scopes] * self.strides)
        return self.factors.table_starts + np.diff(steps[self.factors.scope_offsets])

    def score(self, assignment: Indices) -> float:
        return float(self.factors.log_values[self.entries_at(assignment)].sum())

    @cached_property
    def given_places(self) -> Indices:
        """For each state, its place among all states of the model as it was given."""
        starts = self.domains.offsets[:-1]
        return self.domains.states[runs(starts, self.sizes)] + starts.repeat(self.sizes)

    def given_marginals(self, marginals: Reals) -> Reals:
        probabilities = np.zeros(self.domains.offsets[-1])
        probabilities[self.given_places] = marginals
        return probabilities

    def given_states(self, assignment: Indices) -> Indices:
        return self.domains.states[self.domains.offsets[:-1] + assignment]

    def own_states(self, given: Indices) -> Indices:
        """The inverse of `given_states`. A state that is not possible here becomes one that is."""
        places = np.searchsorted(self.given_places, self.domains.offsets[:-1] + given)
        return np.clip(places - self.offsets[:-1], 0, self.sizes - 1)

    def normalised(self, weights: Reals) -> Reals:
        """Weights for each state, scaled to sum to 1 for each variable."""
        return weights / np.add.reduceat(weights, self.offsets[:-1]).repeat(self.sizes)

    def least_states(self, keys: Reals) -> Indices:
        """For each variable, its first state with the least key."""
        starts = self.offsets[:-1]
        winners = np.flatnonzero(keys == np.minimum.reduceat(keys, starts).repeat(self.sizes))
        return winners[np.searchsorted(winners, starts)] - starts

    def with_logs(self, log_values: Reals) -> Tables:
        """The same graph with other numbers. It shares what has been worked out about the graph."""
        other = copy.copy(self)
        object.__setattr__(other, "factors", self.factors._replace(log_values=log_values))
        return other

    def shrunk(self) -> Shrunk:
        """The model for exact inference."""
        return Shrunk(self.factors, whole_domains(self.sizes), self.structure)

    def restricted(self, allowed: NDArray[np.bool_]) -> Tables | None:
        """The model with fewer states, or None if that plainly leaves no assignment."""
        model = restrict(self.factors, self.sizes, allowed)
        if model is None:
            return None
        sizes, starts = model.domains.sizes, self.domains.offsets[:-1]
        states, kept = self.domains.states.copy(), model.domains.states[runs(self.offsets[:-1], sizes)]
        states[runs(starts, sizes)] = self.domains.states[starts.repeat(sizes) + kept]
        return Tables(Tables.of(model).factors, Domains(sizes, self.domains.offsets, states))


def whole_domains(sizes: Indices) -> Domains:
    return Domains(sizes.copy(), offsets_of(sizes), runs(np.zeros_like(sizes), sizes))


def restrict(factors: FlatFactors, sizes: Indices, allowed: NDArray[np.bool_]) -> Shrunk | None:
    """A model for exact inference in which only some states are allowed, at least one for each variable."""
    _, offsets, states = whole_domains(sizes)
    kept = np.add.reduceat(allowed, offsets[:-1], dtype=np.int64)
    states[runs(offsets[:-1], kept)] = states[allowed]
    largest = table_sizes(Structure(sizes, factors.scope_offsets, factors.scopes)).max(initial=1)
    return narrow(factors, Domains(kept, offsets, states), np.empty(int(largest), dtype=np.int64))


@kernel
def _copy_tables(model: Shrunk, changed: Indices, entries: Indices, compact: FlatFactors) -> None:
    for factor in changed:
        axes = compact.scopes[compact.scope_offsets[factor] : compact.scope_offsets[factor + 1]]
        source = model.factors.log_values[model.factors.table_starts[factor] :]
        for entry in range(list_entries(model.factors, model.domains, factor, axes, entries)):
            compact.log_values[compact.table_starts[factor] + entry] = source[entries[entry]]
