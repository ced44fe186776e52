"""Large blocks of variables, which are solved exactly while a random cutset is held at its states."""

import math

import numpy as np

from beliefmesh.scheduler.exact.greedy import Cutset, Heuristic, greedy_order
from beliefmesh.scheduler.exact.layout import whole_layout
from beliefmesh.scheduler.exact.orders import ordering_of
from beliefmesh.scheduler.exact.plan import Cost, Goal, Plan, Question
from beliefmesh.scheduler.exact.run import Run
from beliefmesh.scheduler.exact.shrink import Shrunk
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.tables import Indices, Tables, whole_domains

_SET_UP_SECONDS, _EDGE_SECONDS = 3e-4, 4e-7
_BYTES_PER_ENTRY = 8


def largest_block(model: Tables, memory: float) -> float:
    """The size of clique at which a block is sure to fit in memory."""
    return max(memory / _BYTES_PER_ENTRY / len(model.sizes), 1.0)


def set_up_seconds(model: Tables) -> float:
    return _SET_UP_SECONDS + _EDGE_SECONDS * len(model.factors.scopes)


def random_block(
    model: Tables, assignment: Indices, goal: Goal, size: float, rng: np.random.Generator, clock: Clock
) -> Run:
    """A run with no clique above `size` entries. Which variables it holds does not depend on their states."""
    count = len(model.sizes)
    heuristic = Heuristic(np.zeros(count, dtype=np.int64), np.ones(count), 1 + rng.random(count))
    eagerness = rng.lognormal(sigma=rng.uniform(0.2, 1.5), size=count)
    eagerness *= np.diff(model.incidence.offsets) ** rng.uniform(0, 3)
    held = np.zeros(count, dtype=np.bool_)
    order, _ = greedy_order(model.structure, heuristic, cutset=Cutset(math.log2(size), eagerness, held))
    assert order is not None
    domains = whole_domains(model.sizes)
    domains.sizes[held], domains.states[model.offsets[:-1][held]] = 1, assignment[held]
    block = Shrunk(model.factors, domains, model.structure._replace(sizes=domains.sizes))
    ordering, question = ordering_of(block.structure, order), Question(goal)
    assert ordering is not None
    layout, passes = whole_layout(ordering.tree), 1 + 1.5 * question.distributes
    cost = Cost(ordering.extent.width, passes * ordering.extent.operations, _BYTES_PER_ENTRY * layout.entries)
    clock.spend(set_up_seconds(model) + 2 * cost.seconds)
    return Run(Plan(question, block, ordering, layout, {}, cost))
