"""Blocks of variables that Gibbs sampling redraws together, and colours of blocks that do not touch.

A coupling whose logarithms span r holds a lone variable for about e^r sweeps, and a zero may hold it for
ever. So a block grows along the strongest factors first, and accepts cliques of about e^r entries for them.
Its members are eliminated from the last to the first, which tells at once what a new one would cost.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.scheduler.exact.kernel import helper, kernel, widen
from beliefmesh.scheduler.variational.tables import Incidence, Indices, Reals, Tables

_MOST_CONTEXT = 12
_TIGHT, _LOOSE = 3.0, 0.7  # spans from which blocks may overlap, and below which none is formed
_THRESHOLDS = (np.inf, _TIGHT, _LOOSE)
_MOST_TRIES = 50  # to add one variable, each of which looks at all of its factors


class Reach(NamedTuple):
    """How large blocks may grow."""

    clique: int  # entries; the table of a factor with a zero may have more, unless this is 1
    boost: float  # a coupling of span r is worth a clique of boost × e^r entries
    members: int  # beyond these, a block takes only variables that zeros tie to it and no other block has
    uses: int  # blocks that one variable may be in


REACHES = (Reach(64, 2.0, 48, 3), Reach(512, 32.0, 256, 4), Reach(4096, 512.0, 1024, 6))
"""What to try in turn, for as long as the chains do not mix."""


class Blocks(NamedTuple):
    """Block b has the members `offsets[b]:offsets[b + 1]`, in the order in which they are drawn.

    Member m is `variables[m]`. Once later members are summed out, it depends on the earlier members
    `contexts[m, :widths[m]]`, which ascend.
    """

    offsets: Indices
    variables: NDArray[np.int32]
    widths: NDArray[np.int8]
    contexts: NDArray[np.int32]


class Couplings(NamedTuple):
    """The factors that join variables. `spans` is infinite for a factor with a zero."""

    sizes: Indices
    factors: FlatFactors
    incidence: Incidence
    spans: Reals
    allowances: Reals  # the largest clique that each factor is worth
    reach: Reach


class _Growth(NamedTuple):
    member_for_variable: Indices  # the latest; it is in the growing block if not below that block's first
    uses: NDArray[np.int8]
    tries: NDArray[np.int8]
    joined: Indices  # room for a context, and one more


def couplings_of(model: Tables, reach: Reach) -> Couplings:
    entries = np.diff(model.table_offsets)
    spans = np.zeros(len(entries))
    _measure_spans(model.factors, entries, spans)
    allowances = np.minimum(reach.boost * np.exp(np.minimum(spans, 100)), reach.clique)
    if reach.clique > 1:
        allowances = np.where(spans == np.inf, np.maximum(entries, reach.clique), allowances)
    return Couplings(model.sizes, model.factors, model.incidence, spans, allowances, reach)


def grow_blocks(couplings: Couplings) -> Blocks:
    """Blocks that between them have each free variable and, where they can, all of each tight factor."""
    count, seeds = len(couplings.sizes), np.flatnonzero(couplings.spans >= _LOOSE)
    seeds = seeds[np.argsort(-couplings.spans[seeds], kind="stable")]
    room = count * (couplings.reach.uses if couplings.spans.max(initial=0) >= _TIGHT else 1)
    blocks = Blocks(
        np.zeros(room + 1, np.int64),
        np.zeros(room, np.int32),
        np.zeros(room, np.int8),
        np.zeros((room, _MOST_CONTEXT), np.int32),
    )
    uses = np.zeros(count, np.int8)
    growth = _Growth(np.full(count, -1), uses, uses.copy(), np.empty(_MOST_CONTEXT + 1, np.int64))
    grown = _grow_all(couplings, seeds, np.zeros(len(couplings.spans), np.bool_), growth, blocks)
    used, alone = blocks.offsets[grown], np.flatnonzero((couplings.sizes > 1) & (uses == 0))
    blocks.variables[used : used + len(alone)] = alone
    blocks.offsets[grown : grown + len(alone) + 1] = used + np.arange(len(alone) + 1)
    end = used + len(alone)
    offsets = blocks.offsets[: grown + len(alone) + 1]
    return Blocks(offsets, blocks.variables[:end], blocks.widths[:end], blocks.contexts[:end])


def colour_blocks(couplings: Couplings, blocks: Blocks) -> Indices:
    """A colour for each block, such that no factor and no variable is shared within a colour."""
    colours = np.empty(len(blocks.offsets) - 1, np.int64)
    taken = np.zeros(len(couplings.spans), np.int64), np.zeros(len(couplings.spans), np.int64)
    _colour(couplings.incidence, blocks, *taken, colours)
    return colours


@kernel
def _measure_spans(factors: FlatFactors, entries: Indices, spans: Reals) -> None:
    previous, span = -1, 0.0
    for factor in range(len(spans)):
        if factors.scope_offsets[factor + 1] - factors.scope_offsets[factor] < 2:
            continue
        if factors.table_starts[factor] != previous:
            previous, lowest, highest = factors.table_starts[factor], np.inf, -np.inf
            for value in factors.log_values[previous : previous + entries[factor]]:
                lowest, highest = value if value < lowest else lowest, value if value > highest else highest
            span = highest - lowest
        spans[factor] = span


@helper
def _include(joined: Indices, width: int, member: int) -> int:
    """Put a member into an ascending list, unless that is already too long. Returns its new length."""
    place = width
    while place and joined[place - 1] > member:
        place -= 1
    if width > _MOST_CONTEXT or (place and joined[place - 1] == member):
        return width
    for later in range(width, place, -1):
        joined[later] = joined[later - 1]
    joined[place] = member
    return width + 1


@helper
def _neighbours(couplings: Couplings, growth: _Growth, variable: int, first: int) -> int:
    """List in `joined` the members of the growing block that share a factor with a variable."""
    factors, incidence, width = couplings.factors, couplings.incidence, widen(0)
    for edge in range(incidence.offsets[variable], incidence.offsets[variable + 1]):
        factor = incidence.factors[edge]
        for place in range(factors.scope_offsets[factor], factors.scope_offsets[factor + 1]):
            if growth.member_for_variable[factors.scopes[place]] >= first:
                width = _include(growth.joined, width, growth.member_for_variable[factors.scopes[place]])
    return width


@helper
def _pass_up(sizes: Indices, blocks: Blocks, joined: Indices, member: int, width: int, limit: float) -> bool:
    """Follow a new member's context up the tree, since each parent's context must take it in.

    Returns whether all cliques that grow stay within `limit`. With no limit, the contexts are changed.
    """
    while True:
        entries = 1.0 * sizes[blocks.variables[member]]
        for index in range(width):
            entries *= sizes[blocks.variables[joined[index]]]
        if width > _MOST_CONTEXT or (width and entries > limit):
            return False
        if limit == np.inf:
            blocks.widths[member] = width
            for index in range(width):
                blocks.contexts[member, index] = joined[index]
        if width < 2:
            return True
        member, width = joined[width - 1], width - 1
        for index in range(blocks.widths[member]):
            width = _include(joined, width, widen(blocks.contexts[member, index]))
        if width == blocks.widths[member]:
            return True


@helper
def _follow(couplings: Couplings, growth: _Growth, blocks: Blocks, factor: int, first: int, end: int) -> int:
    """Add those of a factor's variables that fit to the block of members `first:end`. Returns its new end."""
    factors, span = couplings.factors, couplings.spans[factor]
    for place in range(factors.scope_offsets[factor], factors.scope_offsets[factor + 1]):
        variable = widen(factors.scopes[place])
        uses, has_room = growth.uses[variable], end - first < couplings.reach.members
        is_welcome = (has_room or span == np.inf) if uses == 0 else has_room and span >= _TIGHT
        is_spent = uses == couplings.reach.uses or growth.tries[variable] == _MOST_TRIES
        if is_spent or not is_welcome or growth.member_for_variable[variable] >= first:
            continue
        growth.tries[variable] += 1
        blocks.variables[end], fits = variable, True
        for limit in (couplings.allowances[factor], np.inf):
            width = _neighbours(couplings, growth, variable, first) if fits else 0
            fits = fits and _pass_up(couplings.sizes, blocks, growth.joined, end, width, limit)
        if fits:
            growth.member_for_variable[variable], growth.uses[variable] = end, uses + 1
            end += 1
    return end


@kernel
def _grow_all(
    couplings: Couplings, seeds: Indices, is_inside: NDArray[np.bool_], growth: _Growth, blocks: Blocks
) -> int:
    """Start a block at each seed factor that no block has in full. Returns the number of blocks."""
    factors, incidence, count = couplings.factors, couplings.incidence, 0
    for seed in seeds:
        first = blocks.offsets[count]
        end = first if is_inside[seed] else _follow(couplings, growth, blocks, seed, first, first)
        if end == first + 1:  # the rest of the factor does not fit
            growth.member_for_variable[blocks.variables[first]] = -1
            growth.uses[blocks.variables[first]] -= 1
        if end < first + 2:
            continue
        for threshold in _THRESHOLDS:
            member = first
            while member < end:
                variable = blocks.variables[member]
                for factor in incidence.factors[
                    incidence.offsets[variable] : incidence.offsets[variable + 1]
                ]:
                    if couplings.spans[factor] >= threshold:
                        end, is_whole = _follow(couplings, growth, blocks, factor, first, end), True
                        for place in range(factors.scope_offsets[factor], factors.scope_offsets[factor + 1]):
                            is_whole &= growth.member_for_variable[factors.scopes[place]] >= first
                        is_inside[factor] |= is_whole
                member += 1
        count += 1
        blocks.offsets[count] = end
    return count


@kernel
def _colour(incidence: Incidence, blocks: Blocks, low: Indices, highest: Indices, colours: Indices) -> None:
    """Each factor notes its first 62 colours as the bits of `low`, and of the rest only the highest."""
    for block in range(len(colours)):
        members = blocks.variables[blocks.offsets[block] : blocks.offsets[block + 1]]
        taken, above, colour = 0, 61, 0
        for variable in members:
            for factor in incidence.factors[incidence.offsets[variable] : incidence.offsets[variable + 1]]:
                taken, above = taken | low[factor], highest[factor] if highest[factor] > above else above
        while taken >> colour & 1:
            colour += 1
        colour = colours[block] = colour if colour < 62 else above + 1
        for variable in members:
            for factor in incidence.factors[incidence.offsets[variable] : incidence.offsets[variable + 1]]:
                low[factor] |= 1 << colour if colour < 62 else 0
                highest[factor] = colour if colour > highest[factor] else highest[factor]
