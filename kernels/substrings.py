"""The kernel on all common substrings, in time linear in the two lengths, by a suffix automaton."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from beliefmesh.base.native import compiled
from beliefmesh.kernels.decaying import Decaying
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.strings import as_strings, code_points

_CODE_BITS = 21  # enough for all of Unicode
_CODE_MASK = (1 << _CODE_BITS) - 1


class AllSubstrings(Decaying):
    """The sum over all strings s of decay ** len(s) × (occurrences in x) × (occurrences in y).

    Only lengths from `min_length` to `max_length` count.
    """

    decay: float = 0.5
    min_length: int = 1
    max_length: int | None = None
    normalize: bool = False
    decay_bounds: Bounds = (1e-3, 1.0)
    reads = "strings"

    def _check(self) -> None:
        super()._check()
        self._check_integer("min_length", least=1)
        if self.max_length is not None:
            self._check_integer("max_length", least=self.min_length)

    def prepare(self, X: Any, dtype: DTypeLike = np.float64) -> np.ndarray:
        return as_strings(X)

    def _sums(self, a: np.ndarray, b: np.ndarray | None, slope: bool) -> np.ndarray:
        lengths = np.arange(max(map(len, a), default=0) + 1)
        weights = float(self._value("decay")) ** lengths * (lengths if slope else 1)
        weights[(lengths < self.min_length) | (lengths > (self.max_length or np.inf))] = 0
        return _common_substrings(
            code_points(a), code_points(a if b is None else b), weights.cumsum(), b is None
        )


class _Automaton(NamedTuple):
    """A state stands for the substrings that end at the same places: those longer than its link's."""

    length: np.ndarray  # of the state's longest substring
    link: np.ndarray
    occurrences: np.ndarray
    edges: np.ndarray  # a hash table of (state, character), or -1
    target: np.ndarray  # where each of those edges leads


@compiled(_nrt=False)
def _find(edges: np.ndarray, state: int, code: Any) -> int:
    """The place of an edge in the table, or the free place where it belongs."""
    key, mask = state << _CODE_BITS | code, len(edges) - 1
    at = (key * 0x1E3779B97F4A7C15 >> 32) & mask
    while edges[at] != key and edges[at] >= 0:
        at = (at + 1) & mask
    return at


@compiled()
def _build(text: np.ndarray) -> _Automaton:
    """Blumer's online construction. A text of n characters has at most 2n states and 3n edges."""
    size, most = 16, 2 * len(text) + 1
    while size < 6 * len(text):
        size *= 2
    length, link, occurrences = np.zeros(most, np.int64), np.full(most, -1), np.zeros(most, np.int64)
    edges, target = np.full(size, -1), np.zeros(size, np.int64)
    first_edge, next_edge = np.full(most, -1), np.zeros(size, np.int64)

    def add_edge(state: int, code: Any, to: int) -> None:
        at = _find(edges, state, code)
        edges[at], target[at] = state << _CODE_BITS | code, to
        next_edge[at], first_edge[state] = first_edge[state], at

    last, states = 0, 1
    for character in text:
        code, state, last, states = np.int64(character), last, states, states + 1
        length[last], link[last], occurrences[last] = length[state] + 1, 0, 1
        while state >= 0 and edges[_find(edges, state, code)] < 0:
            add_edge(state, code, last)
            state = link[state]
        if state < 0:
            continue
        link[last] = reached = target[_find(edges, state, code)]
        if length[reached] > length[state] + 1:
            copy, states, at = states, states + 1, first_edge[reached]
            length[copy], link[copy] = length[state] + 1, link[reached]
            link[reached] = link[last] = copy
            while at >= 0:
                add_edge(copy, edges[at] & _CODE_MASK, target[at])
                at = next_edge[at]
            while state >= 0 and target[_find(edges, state, code)] == reached:
                target[_find(edges, state, code)], state = copy, link[state]
    link[0] = 0
    return _Automaton(length[:states], link, occurrences, edges, target)


@compiled()
def _weigh(automaton: _Automaton, up_to: np.ndarray) -> np.ndarray:
    """Complete the occurrences. Give each state the weighted count of its longest string's suffixes."""
    length, link, occurrences = automaton.length, automaton.link, automaton.occurrences
    places, by_length = np.zeros(len(length) + 1, np.int64), np.zeros(len(length), np.int64)
    for size in length:
        places[size + 1] += 1
    for size in range(len(length)):
        places[size + 1] += places[size]
    for state, size in enumerate(length):
        by_length[places[size]] = state
        places[size] += 1
    for state in by_length[:0:-1]:
        occurrences[link[state]] += occurrences[state]
    totals = np.zeros(len(length))
    for state in by_length[1:]:
        parent = link[state]
        totals[state] = totals[parent] + occurrences[state] * (up_to[length[state]] - up_to[length[parent]])
    return totals


@compiled()
def _common_substrings(a: Any, b: Any, up_to: np.ndarray, paired: bool) -> np.ndarray:
    """`up_to[n]` is the sum of the weights of all lengths up to n."""
    (a_offsets, a_codes), (b_offsets, b_codes) = a, b
    out = np.zeros((len(a_offsets) - 1, 1 if paired else len(b_offsets) - 1))
    for i in range(len(out)):
        automaton = _build(a_codes[a_offsets[i] : a_offsets[i + 1]])
        totals = _weigh(automaton, up_to)
        length, link, occurrences, edges, target = automaton
        for column in range(out.shape[1]):
            j, state, matched, total = i if paired else column, 0, 0, 0.0
            for character in b_codes[b_offsets[j] : b_offsets[j + 1]]:
                at = _find(edges, state, np.int64(character))
                while edges[at] < 0 and state:
                    state = link[state]
                    matched, at = length[state], _find(edges, state, np.int64(character))
                if edges[at] >= 0:
                    state, matched = target[at], matched + 1
                    parent = link[state]
                    total += totals[parent] + occurrences[state] * (up_to[matched] - up_to[length[parent]])
            out[i, column] = total
    return out
