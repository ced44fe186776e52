"""Sum-product decoding of many frames at once, one in each SIMD lane.

Checks are updated in turn, each seeing the newest messages, which takes half the iterations of flooding.
A frame stops changing once it meets every check, so its answer does not depend on the frames beside it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.lanes import REGISTER_BYTES, any_lane, lanes_at, like, where
from beliefmesh.base.native import compiled, inner
from beliefmesh.nodes.rules.parity import SCRATCH_PER_VARIABLE, parity_messages
from beliefmesh.nodes.rules.semiring import SUM_OF_WEIGHTS
from beliefmesh.scheduler.bp.layout import aligned_zeros

LANES = REGISTER_BYTES // 4
_STRONGEST = 30.0  # log-odds; a surer bit counts as this sure, so that nothing underflows in float32
_UNDECIDED = 1e-5  # an erased bit stays within rounding of zero, and must not pass for a 0


class Checks(NamedTuple):
    """Check c is over `bits[offsets[c]:offsets[c + 1]]`."""

    offsets: NDArray[np.int64]
    bits: NDArray[np.int32]


class Decoded(NamedTuple):
    """`llrs` are the posterior ln P(0)/P(1). A frame is `valid` if its `bits` meet every check.

    It is BP's approximation: a valid frame is a codeword, and almost always the one that was sent.
    """

    bits: NDArray[np.uint8]
    llrs: NDArray[np.float32]
    valid: NDArray[np.bool_]
    iterations: NDArray[np.int64]


def decode_frames(llrs: NDArray[np.floating], checks: Checks, max_iter: int) -> Decoded:
    """Decode up to `LANES` frames."""
    (count, length), degree = llrs.shape, int(np.diff(checks.offsets).max(initial=0))
    sizes = (length, len(checks.bits), (2 + SCRATCH_PER_VARIABLE) * degree, 2)
    totals, messages, scratch, status = (aligned_zeros(size * LANES, np.float32) for size in sizes)
    frames, (running, iterations) = (
        totals.reshape(length, LANES).T[:count],
        status.reshape(2, LANES)[:, :count],
    )
    with np.errstate(over="ignore"):
        np.negative(llrs, out=frames)
    running[:] = 1
    _iterate(
        Checks(*map(np.array, checks)), totals, messages, scratch, status, max_iter
    )  # writable: one type
    posterior = np.negative(frames, order="C")
    return Decoded((posterior < 0).view(np.uint8), posterior, running == 0, iterations.astype(np.int64))


@compiled(_nrt=False)
def _iterate(checks: Checks, totals: Any, messages: Any, scratch: Any, status: Any, max_iter: int) -> None:
    """`status` has, for each lane, whether its frame is still running and how many iterations it has had."""
    log_odds, flags = lanes_at(totals, 0), lanes_at(status, 0)
    for iteration in range(max_iter + 1):
        flags[0] = flags[0] - _finished(checks, log_odds, flags[0])
        if iteration == max_iter or not any_lane(flags[0] > 0):
            return
        flags[1] = flags[1] + flags[0]
        _sweep(checks, log_odds, lanes_at(messages, 0), lanes_at(scratch, 0), flags[0] > 0)


@inner()
def _finished(checks: Checks, log_odds: Any, running: Any) -> Any:
    """1 in the running lanes that meet every check, and 0 in the rest."""
    for check in range(len(checks.offsets) - 1):
        sign = running
        for edge in range(checks.offsets[check], checks.offsets[check + 1]):
            total = log_odds[checks.bits[edge]]
            sign = where(total > _UNDECIDED, -sign, where(total < -_UNDECIDED, sign, 0.0))
        running = max(sign, 0.0)
        if not any_lane(running > 0):
            break
    return running


@inner(forceinline=True)
def _sweep(checks: Checks, log_odds: Any, messages: Any, scratch: Any, running: Any) -> None:
    for check in range(len(checks.offsets) - 1):
        first, degree = checks.offsets[check], checks.offsets[check + 1] - checks.offsets[check]
        cavities, fresh, own = scratch, scratch + degree, messages + first
        for slot in range(degree):
            cavities[slot] = _limited(log_odds[checks.bits[first + slot]] - own[slot])
        parity_messages(SUM_OF_WEIGHTS, degree, like(scratch, 0.0), cavities, fresh, fresh + degree)
        for slot in range(degree):
            bit, message = checks.bits[first + slot], _limited(fresh[slot])
            log_odds[bit] = where(running, log_odds[bit] - own[slot] + message, log_odds[bit])
            own[slot] = message


@inner(forceinline=True)
def _limited(log_odds: Any) -> Any:
    return min(max(log_odds, -_STRONGEST), _STRONGEST)
