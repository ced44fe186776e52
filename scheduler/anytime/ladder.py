"""One rung of the ladder from loopy BP to exact: several cuts of one size, and what they agree on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from beliefmesh.scheduler.anytime.compensation import CutModel, Estimate
from beliefmesh.scheduler.anytime.cuts import Cut, Cutter
from beliefmesh.scheduler.exact.plan import OPERATIONS_PER_SECOND, Question, TooWideError
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.tables import Reals, Tables

_PASS_OPERATIONS = 2 * 2.5  # one core, there and back
_BYTES_PER_OPERATION = 0.3  # what a tree takes at best, with its tables recomputed
_LEAST_DOUBT = 1e-4


class Rung(NamedTuple):
    """`guesses` has marginals to start from, one for each mode. `passes` is how many to leave time for."""

    model: Tables
    strengths: Reals
    guesses: list[Reals]
    passes: int
    memory: int


class Attempt(NamedTuple):
    """`modes` has an estimate from each guess, and `mixed` weighs them by their Z."""

    cut: Cut
    modes: list[Estimate]
    mixed: Estimate


def attempt(order: tuple[int, np.random.Generator], rung: Rung, clock: Clock) -> Attempt | None:
    """Tasks take turns between the two kinds of cut. From the third on, they shake the strengths."""
    (index, rng), model = order, rung.model
    operations = clock.left * OPERATIONS_PER_SECOND / _PASS_OPERATIONS / rung.passes / len(rung.guesses)
    strengths = rung.strengths * rng.lognormal(sigma=0.5 * (index > 1), size=len(rung.strengths))
    cutter = Cutter(model.structure, strengths, min(operations, rung.memory / _BYTES_PER_OPERATION), clock)
    cut = cutter.through_weak_edges() if index % 2 else cutter.along_separators(int(rng.integers(1 << 30)))
    if cut is None or not clock.left:
        return None
    relaxed, modes = CutModel(model, cut, rung.memory), []
    try:
        plan = relaxed.plan(Question("marginals"))
    except TooWideError:
        return None
    for number, guess in enumerate(rung.guesses):
        estimate = relaxed.settle(plan, guess, clock.portion(clock.left / (len(rung.guesses) - number)))
        if estimate is None:
            return None
        modes.append(estimate)
    return Attempt(cut, modes, _mixed(model, modes))


def _mixed(model: Tables, modes: list[Estimate]) -> Estimate:
    heaviest = max(modes, key=lambda mode: mode.log_z)
    marginals, log_z = mixture(model, [mode.marginals for mode in modes], [mode.log_z for mode in modes])
    return heaviest._replace(marginals=marginals, log_z=log_z, residual=max(mode.residual for mode in modes))


def mixture(model: Tables, marginals: Sequence[Reals], log_zs: Sequence[float]) -> tuple[Reals, float]:
    """The marginals and log Z of one or two fixed points together. What they share is counted once."""
    weights = softmax(log_zs)
    overlap = np.add.reduceat(np.sqrt(marginals[0] * marginals[-1]), model.offsets[:-1])
    shared = min(np.prod(overlap), 1.0) * (1 - weights.max())
    return weights @ np.array(marginals), float(max(log_zs) + np.log((1 - shared) / weights.max()))


def consensus(model: Tables, estimates: Sequence[Estimate]) -> Reals:
    """Each variable mostly follows the estimates in which it depends least on the cut."""
    doubts = np.array([e.doubts + e.doubts.mean() / 4 + e.residual / 10 + _LEAST_DOUBT for e in estimates])
    weights = (doubts**-2.0).repeat(model.sizes, axis=1)
    return model.normalised((weights * [estimate.marginals for estimate in estimates]).sum(axis=0))
