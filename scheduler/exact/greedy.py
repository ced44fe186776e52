"""Greedy elimination orders: min-fill and its weighted and randomised forms.

Each variable's fill is kept up to date edge by edge, at a cost of the smaller of the two degrees, so a
hub costs no more than its edges.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.exact.kernel import helper, kernel, widen
from beliefmesh.scheduler.exact.shrink import Structure

_STAGE = 1e9  # larger than any score
_FINISHED, _TOO_COSTLY, _OUT_OF_ROOM = range(3)
_MOST_FILL_EDGES = 1 << 21  # beyond the model's own; an order that needs more is of no use
_FEW_EDGES = 20_000  # a small graph tries a small hash set first
_LINKS_USED, _TOUCHED, _PROBES = range(3)
_GONE = -1


class Heuristic(NamedTuple):
    """Next is the variable of the earliest stage with the least `noise × fill + log2(clique size) / 100`.

    A missing edge adds the product of its ends' `weights` to the fill.
    """

    stages: NDArray[np.int64]
    weights: NDArray[np.float64]
    noise: NDArray[np.float64]


class Cutset(NamedTuple):
    """A variable whose clique has more than `bits` waits until its neighbours have been `held` out of it.

    Those with the largest degree times `eagerness` are held first.
    """

    bits: float
    eagerness: NDArray[np.float64]
    held: NDArray[np.bool_]


_NO_CUTSET = Cutset(math.inf, np.empty(0), np.empty(0, dtype=np.bool_))


class _Graph(NamedTuple):
    edges: NDArray[np.int64]  # a hash set
    first_link: NDArray[np.int64]  # neighbours are linked lists, which end at link 0
    links: NDArray[np.int32]  # rows of (neighbour, next link)
    degree: NDArray[np.int64]
    weights: NDArray[np.float64]
    own_bits: NDArray[np.float64]
    neighbour_weight: NDArray[np.float64]
    neighbour_bits: NDArray[np.float64]
    fill: NDArray[np.float64]
    touched: NDArray[np.int64]  # the variables whose score is out of date
    is_touched: NDArray[np.int64]
    counters: NDArray[np.int64]


class _Tournament(NamedTuple):
    scores: NDArray[np.float64]
    winners: NDArray[np.int64]  # a binary tree with the variables as leaves, and the best at 1


def greedy_order(
    structure: Structure, heuristic: Heuristic, bound: float = np.inf, cutset: Cutset = _NO_CUTSET
) -> tuple[NDArray[np.int32] | None, int]:
    """All variables in elimination order, and the number of steps that the search took.

    There is no order if its cliques would hold more than `bound` entries, or it adds millions of edges.
    """
    count, arities = len(structure.sizes), structure.offsets[1:] - structure.offsets[:-1]
    own_edges = int(arities @ (arities - 1)) // 2
    order = np.empty(count, dtype=np.int32)
    # A triangulated graph has at most `width` edges for each variable, which ends a dense graph early.
    most = int(min(own_edges + _MOST_FILL_EDGES, count * math.log2(min(max(bound, 2), 1e300))))
    if cutset.bits < math.inf:
        most = own_edges + int(count * (1 + cutset.bits) ** 2)
    for room in (5 * own_edges if own_edges < _FEW_EDGES else most, 32 * own_edges, most):
        graph = _empty_graph(structure, heuristic, min(room, most))
        tournament = _Tournament(np.full(count, np.inf), np.zeros(2 * count, dtype=np.int64))
        cutset.held[:] = False
        outcome = _eliminate(structure, heuristic, graph, tournament, float(bound), cutset, order)
        if outcome != _OUT_OF_ROOM or room >= most:
            break
    return order if outcome == _FINISHED else None, int(graph.counters[_PROBES])


def _empty_graph(structure: Structure, heuristic: Heuristic, room: int) -> _Graph:
    count = len(structure.sizes)
    return _Graph(
        edges=np.zeros(2 << room.bit_length(), dtype=np.int64),
        first_link=np.zeros(count, dtype=np.int64),
        links=np.empty((2 * room + 3, 2), dtype=np.int32),
        degree=np.zeros(count, dtype=np.int64),
        weights=heuristic.weights,
        own_bits=np.log2(structure.sizes),
        neighbour_weight=np.zeros(count),
        neighbour_bits=np.zeros(count),
        fill=np.zeros(count),
        touched=np.arange(count),
        is_touched=np.ones(count, dtype=np.int64),
        counters=np.array([0, count, 0]),
    )


@helper
def _slot(edges: NDArray[np.int64], one: int, other: int) -> tuple[int, int]:
    """Where an edge is in the hash set, or would go, and its key."""
    key = (one << 32 | other) if one > other else (other << 32 | one)
    slot = (key * 0x2545F4914F6CDD1D >> 34) & (len(edges) - 1)
    while edges[slot] != 0 and edges[slot] != key:
        slot = (slot + 1) & (len(edges) - 1)
    return slot, key


@helper
def _add_fill(graph: _Graph, variable: int, change: float) -> None:
    graph.fill[variable] += change
    if not graph.is_touched[variable]:
        graph.is_touched[variable] = 1
        graph.touched[graph.counters[_TOUCHED]] = variable
        graph.counters[_TOUCHED] += 1


@helper
def _join(graph: _Graph, one: int, other: int) -> None:
    """Add an edge that is not there yet."""
    if graph.degree[one] > graph.degree[other]:
        one, other = other, one
    graph.counters[_PROBES] += 4 + graph.degree[one]
    shared, previous, link = 0.0, 0, graph.first_link[one]
    while link:
        neighbour = widen(graph.links[link, 0])
        if graph.degree[neighbour] == _GONE and previous:
            graph.links[previous, 1] = graph.links[link, 1]
        else:
            previous = link
        if graph.degree[neighbour] != _GONE and graph.edges[_slot(graph.edges, neighbour, other)[0]]:
            shared += graph.weights[neighbour]
            _add_fill(graph, neighbour, -graph.weights[one] * graph.weights[other])
        link = graph.links[link, 1]
    for _ in range(2):
        _add_fill(graph, one, graph.weights[other] * (graph.neighbour_weight[one] - shared))
        graph.neighbour_weight[one] += graph.weights[other]
        graph.neighbour_bits[one] += graph.own_bits[other]
        graph.degree[one] += 1
        link = graph.counters[_LINKS_USED] = graph.counters[_LINKS_USED] + 1
        graph.links[link, 0], graph.links[link, 1] = other, graph.first_link[one]
        graph.first_link[one] = link
        one, other = other, one


@helper
def _join_all(graph: _Graph, members: NDArray[np.int32]) -> bool:
    """Make a clique of the members that are not fixed. False if there is no room for its edges."""
    graph.counters[_PROBES] += len(members) * len(members) // 2
    for index in range(len(members)):
        for earlier in range(index):
            one, other = widen(members[index]), widen(members[earlier])
            slot, key = _slot(graph.edges, one, other)
            if graph.edges[slot] == 0 and graph.own_bits[one] * graph.own_bits[other] > 0:
                if graph.counters[_LINKS_USED] + 3 >= len(graph.links):
                    return False
                graph.edges[slot] = key
                _join(graph, one, other)
    return True


@helper
def _rescore(graph: _Graph, heuristic: Heuristic, tournament: _Tournament) -> None:
    scores, winners = tournament
    for index in range(graph.counters[_TOUCHED]):
        variable = graph.touched[index]
        graph.is_touched[variable] = 0
        bits = graph.own_bits[variable] + graph.neighbour_bits[variable]
        score = heuristic.noise[variable] * graph.fill[variable] + bits / 100
        score = (score if score < _STAGE else _STAGE - 1) + _STAGE * heuristic.stages[variable]
        scores[variable] = np.inf if graph.degree[variable] == _GONE else score
        node = len(scores) + variable
        winners[node] = variable
        while node > 1:
            left, right = winners[node & ~1], winners[node | 1]
            node >>= 1
            winners[node] = left if scores[left] <= scores[right] else right
    graph.counters[_PROBES] += 4 * graph.counters[_TOUCHED]
    graph.counters[_TOUCHED] = 0


@helper
def _most_eager(graph: _Graph, eagerness: NDArray[np.float64], variable: int) -> int:
    link = graph.first_link[variable]
    while link:
        other, link = widen(graph.links[link, 0]), graph.links[link, 1]
        if graph.degree[other] * eagerness[other] > graph.degree[variable] * eagerness[variable]:
            variable = other
    return variable


@helper
def _shared_weight(graph: _Graph, one: int, other: int) -> float:
    """The weight of the neighbours that two variables have in common."""
    shared, link = 0.0, graph.first_link[one if graph.degree[one] < graph.degree[other] else other]
    far = other if graph.degree[one] < graph.degree[other] else one
    while link:
        neighbour, link = widen(graph.links[link, 0]), graph.links[link, 1]
        if graph.degree[neighbour] != _GONE and graph.edges[_slot(graph.edges, neighbour, far)[0]]:
            shared += graph.weights[neighbour]
    return shared


@kernel
def _eliminate(
    structure: Structure,
    heuristic: Heuristic,
    graph: _Graph,
    tournament: _Tournament,
    bound: float,
    cutset: Cutset,
    order: NDArray[np.int32],
) -> int:
    for factor in range(len(structure.offsets) - 1):
        if not _join_all(graph, structure.scopes[structure.offsets[factor] : structure.offsets[factor + 1]]):
            return _OUT_OF_ROOM
    entries = 0.0
    for step in range(len(order)):
        _rescore(graph, heuristic, tournament)
        variable = tournament.winners[1]
        bits = graph.own_bits[variable] + graph.neighbour_bits[variable]
        is_held = bits > cutset.bits and graph.degree[variable] > 0
        if is_held:
            variable = _most_eager(graph, cutset.eagerness, variable)
            cutset.held[variable] = True
        order[step] = variable
        entries += 0.0 if is_held else np.exp2(bits)
        if entries > bound:
            return _TOO_COSTLY
        # The part of the order that is not written yet has room for the neighbours.
        neighbours = order[step + 1 : step + 1 + graph.degree[variable]]
        found, link = 0, graph.first_link[variable]
        while link:
            if graph.degree[graph.links[link, 0]] != _GONE:
                neighbours[found] = graph.links[link, 0]
                found += 1
            link = graph.links[link, 1]
        if graph.fill[variable] > 0 and not is_held and not _join_all(graph, neighbours):
            return _OUT_OF_ROOM
        weight, clique_weight = graph.weights[variable], graph.neighbour_weight[variable]
        for index in range(found):
            neighbour = widen(neighbours[index])
            outside = graph.neighbour_weight[neighbour] - weight - clique_weight + graph.weights[neighbour]
            if is_held:  # its neighbours were not joined
                outside = (
                    graph.neighbour_weight[neighbour] - weight - _shared_weight(graph, neighbour, variable)
                )
            _add_fill(graph, neighbour, -weight * outside)
            graph.neighbour_weight[neighbour] -= weight
            graph.neighbour_bits[neighbour] -= graph.own_bits[variable]
            graph.degree[neighbour] -= 1
        graph.degree[variable] = _GONE
        _add_fill(graph, variable, 0.0)
    return _FINISHED
