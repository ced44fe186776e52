"""Using evidence and zeros to make a model smaller before anything is eliminated."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FlatFactors, FrozenGraph
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import helper, kernel

_MOST_SWEEPS = 20  # stopping early only leaves some impossible states in


class Domains(NamedTuple):
    """The states still possible: for variable v, the first `sizes[v]` from `states[offsets[v]]` on."""

    sizes: NDArray[np.int64]
    offsets: NDArray[np.int64]
    states: NDArray[np.int64]


class Structure(NamedTuple):
    """All that an elimination order depends on. A variable of size 1 is fixed, and counts as absent.

    Factor f varies with `scopes[offsets[f]:offsets[f + 1]]`.
    """

    sizes: NDArray[np.int64]
    offsets: NDArray[np.int64]
    scopes: NDArray[np.int32]


class Shrunk(NamedTuple):
    """A model with its evidence applied. Soft evidence is in unary factors, after the model's own."""

    factors: FlatFactors
    domains: Domains
    structure: Structure

    def fixing(self, variables: Iterable[int]) -> Shrunk:
        """The model with some variables held at their first state, which the caller may overwrite."""
        sizes = self.domains.sizes.copy()
        sizes[list(variables)] = 1
        domains = Domains(sizes, self.domains.offsets, self.domains.states.copy())
        return Shrunk(self.factors, domains, self.structure._replace(sizes=sizes))


def shrink(
    graph: FrozenGraph, evidence: Evidence, needed: Iterable[int] | None = None, whole_scopes: bool = False
) -> Shrunk | None:
    """Drop impossible states, and variables from factors that ignore them. None if no state is left.

    If only the `needed` variables are asked about, a Bayesian network keeps just their ancestors and
    those of the evidence. `whole_scopes` keeps every variable in its factors, as factor beliefs require.
    """
    factors, domains = graph.flat, all_states(graph)
    for variable, state in evidence.hard.items():
        domains.sizes[variable], domains.states[domains.offsets[variable]] = 1, state
    if needed is not None and graph.is_bayesian:
        relevant = _ancestors(factors, [*needed, *evidence.hard, *evidence.soft])
        factors, domains.sizes[~relevant] = select_factors(factors, relevant), 1
    if evidence.soft:
        factors = with_likelihoods(factors, evidence.soft)
    return narrow(factors, domains, entry_buffer(graph), whole_scopes)


def narrow(
    factors: FlatFactors, domains: Domains, entries: NDArray[np.int64], whole_scopes: bool = False
) -> Shrunk | None:
    """`shrink`, from any factors and domains. It changes `domains`, and `entries` is an `entry_buffer`."""
    structure = Structure(domains.sizes, np.zeros_like(factors.scope_offsets), np.empty_like(factors.scopes))
    if not _drop_states(factors, domains, entries, np.zeros_like(domains.sizes)):
        return None
    _find_scopes(factors, domains, entries, whole_scopes, structure)
    return Shrunk(factors, domains, structure._replace(scopes=structure.scopes[: structure.offsets[-1]]))


def all_states(graph: FrozenGraph) -> Domains:
    sizes, offsets = graph.variables.cardinalities.astype(np.int64), graph.variables.offsets
    return Domains(sizes, offsets.copy(), np.arange(offsets[-1]) - offsets[:-1].repeat(sizes))


def entry_buffer(graph: FrozenGraph) -> NDArray[np.int64]:
    """Room for `list_entries` to list any factor of the graph, or any soft evidence."""
    largest = max((group.entries_per_factor for group in graph.tables), default=1)
    return np.empty(max(largest, int(graph.variables.cardinalities.max(initial=1))), dtype=np.int64)


def with_likelihoods(factors: FlatFactors, likelihoods: Mapping[int, NDArray[np.float64]]) -> FlatFactors:
    """The factors, followed by a unary one for each variable of `likelihoods`."""
    starts = len(factors.log_values) + offsets_of(np.array([len(row) for row in likelihoods.values()]))
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate([np.empty(0), *likelihoods.values()]))
    return FlatFactors(
        np.concatenate([factors.scope_offsets, len(factors.scopes) + 1 + np.arange(len(likelihoods))]),
        np.concatenate([factors.scopes, np.array(list(likelihoods), dtype=np.int32)]),
        np.concatenate([factors.table_starts, starts[:-1]]),
        np.concatenate([factors.log_values, logs]),
    )


def _ancestors(tables: FlatFactors, variables: list[int]) -> NDArray[np.bool_]:
    offsets, families = tables.scope_offsets.tolist(), tables.scopes.tolist()
    found = bytearray(len(tables.table_starts))
    while variables:
        variable = variables.pop()
        if not found[variable]:
            found[variable] = True
            variables += families[offsets[variable] : offsets[variable + 1] - 1]
    return np.frombuffer(found, dtype=np.bool_)


def select_factors(factors: FlatFactors, chosen: NDArray[np.bool_]) -> FlatFactors:
    arities = np.diff(factors.scope_offsets)
    scopes = factors.scopes[chosen.repeat(arities)]
    return FlatFactors(offsets_of(arities[chosen]), scopes, factors.table_starts[chosen], factors.log_values)


@helper
def list_entries(
    factors: FlatFactors, domains: Domains, factor: int, axes: NDArray[np.int32], entries: NDArray[np.int64]
) -> int:
    """List where a factor's possible entries are in its table, with the last of `axes` fastest.

    Its other variables stay at their first possible state. Returns the number of entries.
    """
    first, last = factors.scope_offsets[factor], factors.scope_offsets[factor + 1]
    origin = 0
    for place in range(first, last):
        variable = factors.scopes[place]
        origin *= domains.offsets[variable + 1] - domains.offsets[variable]
        origin += domains.states[domains.offsets[variable]]
    entries[0], count = origin, 1
    for axis in range(len(axes) - 1, -1, -1):
        variable, stride, place = axes[axis], 1, last - 1
        while factors.scopes[place] != variable:
            stride *= domains.offsets[factors.scopes[place] + 1] - domains.offsets[factors.scopes[place]]
            place -= 1
        states = domains.states[domains.offsets[variable] :]
        for index in range(1, domains.sizes[variable]):
            step = (states[index] - states[0]) * stride
            for entry in range(count):
                entries[index * count + entry] = entries[entry] + step
        count *= domains.sizes[variable]
    return count


@kernel
def _drop_states(
    factors: FlatFactors, domains: Domains, entries: NDArray[np.int64], due: NDArray[np.int64]
) -> bool:
    """Arc consistency. The factors of variable v are looked at in every sweep up to `due[v]`."""
    total = len(factors.table_starts)
    for sweep in range(_MOST_SWEEPS):
        settled = True
        for step in range(total):
            factor = total - 1 - step if sweep % 2 else step
            scope = factors.scopes[factors.scope_offsets[factor] : factors.scope_offsets[factor + 1]]
            table, stale = factors.log_values[factors.table_starts[factor] :], False
            for variable in scope:
                stale |= due[variable] >= sweep
            if not stale:
                continue
            count = run = list_entries(factors, domains, factor, scope, entries)
            for variable in scope:
                size, kept, start = domains.sizes[variable], 0, domains.offsets[variable]
                run //= size
                for index in range(size):
                    entry = index * run
                    while entry < count and table[entries[entry]] == -np.inf:
                        entry += 1 if (entry + 1) % run else 1 + (size - 1) * run
                    if entry < count:
                        domains.states[start + kept] = domains.states[start + index]
                        kept += 1
                if kept == 0:
                    return False
                if kept < size:
                    domains.sizes[variable], due[variable], settled = kept, sweep + 1, False
        if settled:
            break
    return True


@kernel
def _find_scopes(
    factors: FlatFactors, domains: Domains, entries: NDArray[np.int64], whole: bool, structure: Structure
) -> None:
    used = 0
    for factor in range(len(factors.table_starts)):
        scope = factors.scopes[factors.scope_offsets[factor] : factors.scope_offsets[factor + 1]]
        table = factors.log_values[factors.table_starts[factor] :]
        count = run = list_entries(factors, domains, factor, scope, entries)
        for variable in scope:
            span, run = run, run // domains.sizes[variable]
            varies, entry = whole and run < span, run
            while entry < count and not varies and run < span:
                varies = table[entries[entry]] != table[entries[entry - run]]
                entry += 1 if (entry + 1) % span else 1 + run
            if varies:
                structure.scopes[used] = variable
                used += 1
        structure.offsets[factor + 1] = used
