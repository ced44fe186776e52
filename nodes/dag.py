"""Questions about a directed acyclic graph, given as each node's parents and children."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence

Neighbours = Sequence[Sequence[int]]


def reachable(starts: Iterable[int], neighbours: Neighbours) -> Iterator[tuple[int, int | None]]:
    """Each node that `starts` lead to, nearest first, with the node it was reached from."""
    seen: set[int] = set()
    waiting: deque[tuple[Iterable[int], int | None]] = deque([(starts, None)])
    while waiting:
        nodes, source = waiting.popleft()
        for node in nodes:
            if node not in seen:
                seen.add(node)
                waiting.append((neighbours[node], node))
                yield node, source


def cycle_through(
    child: int, new_parents: Collection[int], parents: Neighbours, children: Neighbours
) -> list[int] | None:
    """The cycle from `child` back to itself that giving it these parents would close, if any."""
    if not children[child] and child not in new_parents:
        return None
    # Searching from both ends stops with the smaller side, so a chain is cheap to build in any order.
    downwards, upwards = reachable([child], children), reachable(new_parents, parents)
    if not any(
        below in new_parents or above == child
        for (below, _), (above, _) in zip(downwards, upwards, strict=False)
    ):
        return None
    source_for_node = dict(reachable(new_parents, parents))
    cycle = [child]
    while (step := source_for_node[cycle[-1]]) is not None:
        cycle.append(step)
    return [*cycle, child]


def d_connected(
    sources: Iterable[int], given: set[int], parents: Neighbours, children: Neighbours
) -> set[int]:
    """The unobserved nodes that an active trail joins to `sources`, by the Bayes-ball rules."""
    passed_up: set[int] = set()
    passed_down: set[int] = set()
    visits = [(node, True) for node in sources]
    while visits:
        node, from_child = visits.pop()
        observed = node in given
        if from_child != observed and node not in passed_up:
            passed_up.add(node)
            visits += [(parent, True) for parent in parents[node]]
        if not observed and node not in passed_down:
            passed_down.add(node)
            visits += [(child, False) for child in children[node]]
    return passed_down


def is_acyclic(parents: Neighbours, children: Neighbours) -> bool:
    return len(parents_first(parents, children)) == len(parents)


def parents_first(parents: Neighbours, children: Neighbours) -> list[int]:
    """The nodes in topological order, without those that a cycle leads to."""
    missing = list(map(len, parents))
    ready = [node for node, count in enumerate(missing) if not count]
    for node in ready:  # grows as nodes lose their last parent
        for child in children[node]:
            missing[child] -= 1
            if not missing[child]:
                ready.append(child)
    return ready
