"""What loopy BP shows about a model: first marginals, whether there is a second mode, and strong edges."""

from typing import NamedTuple

import numpy as np

from beliefmesh.scheduler.anytime.cuts import edge_strengths
from beliefmesh.scheduler.variational.clock import Clock
from beliefmesh.scheduler.variational.covers import Cover
from beliefmesh.scheduler.variational.propagation import Propagation
from beliefmesh.scheduler.variational.tables import Reals, Tables

_TOLERANCE, _SWEEPS, _DAMPING = 1e-6, 300, 0.3
_LEAST_SECONDS = 0.25  # even past the time limit, since a few sweeps are no answer
_PUSH, _PUSHED_SWEEPS = 10.0, 4  # in logarithms, away from the first answer
_OTHER_MODE, _LIGHTEST_MODE = 0.05, 12.0  # its least mean distance, and how far its log Z may be below


class Start(NamedTuple):
    """`spread` is how far apart BP ended from two starts, or 1 if it did not settle."""

    modes: list[Reals]
    log_zs: list[float]
    spread: float
    iterations: int
    factor_beliefs: Reals
    strengths: Reals


def start_by_bp(model: Tables, cover: Cover, clock: Clock) -> Start:
    """Run BP from the usual start, and then from as far from its answer as can be."""
    bp = Propagation(model, cover)
    alone, rule = edge_strengths(model, bp.factor_beliefs()), bp.rule(_DAMPING)
    clock = Clock(max(clock.left, _LEAST_SECONDS), clock.counted, clock.stop)
    iterations, residual = bp.settle(rule, _TOLERANCE, _SWEEPS, clock)
    modes, log_zs, beliefs, spread = [bp.marginals()], [bp.log_z(rule)], bp.factor_beliefs(), 1.0
    if residual < _TOLERANCE and clock.left:
        _push_away(bp, modes[0], clock)
        if bp.settle(rule, _TOLERANCE, _SWEEPS, clock).residual < _TOLERANCE:
            distances = np.abs(bp.marginals() - modes[0])
            spread = float(distances.max())
            if distances.mean() > _OTHER_MODE and bp.log_z(rule) > log_zs[0] - _LIGHTEST_MODE:
                modes, log_zs = [*modes, bp.marginals()], [*log_zs, bp.log_z(rule)]
    # BP's beliefs show which edges matter, but it is often too sure that one does not.
    strengths = np.sqrt(alone * edge_strengths(model, beliefs)) + alone / 50
    return Start(modes, log_zs, spread, iterations, beliefs, strengths)


def _push_away(bp: Propagation, marginals: Reals, clock: Clock) -> None:
    push = _PUSH * np.sign(1 / bp.model.sizes.repeat(bp.model.sizes) - marginals)
    bp.restart()
    bp.tables.values[: len(push)] += push  # the first regions are the variables
    bp.settle(bp.rule(), _TOLERANCE, _PUSHED_SWEEPS, clock)
    bp.tables.values[: len(push)] -= push
