"""Finding which observations cannot hold together."""

import time
from bisect import bisect_left
from collections.abc import Sequence

from beliefmesh.base.errors import ImpossibleEvidenceError
from beliefmesh.nodes.evidence import Evidence
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.exact.plan import Budget, Question, TooWideError
from beliefmesh.scheduler.exact.planner import make_plan
from beliefmesh.scheduler.exact.shrink import shrink
from beliefmesh.scheduler.exact.slices import answer

_SEARCH_SECONDS = 3.0
_TRIAL_SECONDS = 0.2


def impossible_evidence(graph: FrozenGraph, evidence: Evidence, budget: Budget) -> ImpossibleEvidenceError:
    """The error for evidence of probability zero. It names as few observations as a short search can."""
    culprits = _narrow(graph, evidence, budget._replace(seconds=_TRIAL_SECONDS))
    if not culprits:
        return ImpossibleEvidenceError("The model gives every assignment a weight of zero.")
    return ImpossibleEvidenceError(describe_impossible(graph, evidence, culprits))


def describe_impossible(graph: FrozenGraph, evidence: Evidence, culprits: Sequence[int] | None = None) -> str:
    return f"The evidence is impossible: {evidence.describe(graph.variables, culprits)} has probability zero."


def _narrow(graph: FrozenGraph, evidence: Evidence, budget: Budget) -> list[int]:
    """Bisect for the last observation of the shortest impossible prefix, keep it, and go on before it."""
    is_plain = shrink(graph, evidence) is None

    def is_impossible(observed: list[int]) -> bool:
        hard = {v: evidence.hard[v] for v in observed if v in evidence.hard}
        soft = {v: evidence.soft[v] for v in observed if v in evidence.soft}
        model = shrink(graph, Evidence(hard, soft), needed=())
        if model is None or time.monotonic() > deadline or (is_plain and observed):
            return model is None
        try:
            return not answer(make_plan(model, Question("joint"), budget), budget.executor).values.size
        except TooWideError:
            return False

    culprits: list[int] = []
    suspects, deadline = [*evidence.hard, *evidence.soft], time.monotonic() + _SEARCH_SECONDS
    while suspects and time.monotonic() < deadline and not is_impossible(culprits):
        lengths = range(1, len(suspects))
        index = bisect_left(lengths, True, key=lambda length: is_impossible(culprits + suspects[:length]))
        culprits.insert(0, suspects[index])
        del suspects[index:]
    return culprits if is_impossible(culprits) else suspects + culprits
