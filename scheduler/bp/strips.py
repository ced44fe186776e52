"""Which thread floods which factors, and in what order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.scheduler.bp.layout import Plan

_STRIP_ENTRIES = 8192  # long enough to stream from memory, short enough that its totals stay in cache


class Shares(NamedTuple):
    """For each thread, its strips as rows (run, first block, end block), and the totals that they span."""

    strips: list[NDArray[np.int64]]
    spans: NDArray[np.int64]


def share_out(plan: Plan, threads: int) -> Shares:
    """Give each thread an equal part of every run, ordered by the totals that the factors touch.

    A grid often lists all its rows' edges before its columns'. In that order each total would be fetched
    twice, and by different threads.
    """
    runs = plan.runs
    per_thread = -(-runs["blocks"] * runs["message_step"] // (threads * _STRIP_ENTRIES))
    counts = per_thread * threads
    run = np.arange(len(runs)).repeat(counts)
    rank = np.arange(len(run)) - (counts.cumsum() - counts)[run]
    first, end = runs["blocks"][run] * np.array([rank, rank + 1]) // counts[run]
    starts = runs["message_start"][run] + first * runs["message_step"][run]
    lows, highs = np.minimum.reduceat(plan.entries, starts), np.maximum.reduceat(plan.entries, starts)
    owners = np.empty_like(run)
    owners[np.lexsort((lows, run))] = rank // per_thread[run]

    strips = np.column_stack([run, runs["first_block"][run] + first, runs["first_block"][run] + end])
    order = lows.argsort(kind="stable")
    shares = [order[owners[order] == thread] for thread in range(threads)]
    spans = [(lows[own[0]], int(highs[own].max()) + 1) if len(own) else (0, 0) for own in shares]
    return Shares([strips[own] for own in shares], np.array(spans, np.int64))
