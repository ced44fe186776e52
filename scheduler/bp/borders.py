"""What a shard and its peers tell each other about the variables that they have in common.

Each side sends its total without what it last heard from the other. From a borrower, that is the sum of its
own messages, so a hub costs one message for each shard. From the owner, it is everything else.
"""

import numpy as np

from beliefmesh.nodes.rules.discrete import without
from beliefmesh.scheduler.bp.channel import Channel
from beliefmesh.scheduler.bp.part import Border, Part
from beliefmesh.scheduler.bp.state import State
from beliefmesh.scheduler.bp.sweeps import Reals


class Side:
    """Some totals in common with one peer, and what that peer last said about them."""

    def __init__(self, part: Part, variables: np.ndarray, state: State) -> None:
        self.entries = part.entries_of(variables)
        self.heard = np.zeros(len(self.entries), state.totals.dtype)
        self._state = state

    def say(self) -> Reals:
        return without(self._state.totals.take(self.entries), self.heard)

    def hear(self, values: Reals) -> None:
        state, change = self._state, difference(values, self.heard)
        with np.errstate(invalid="ignore"):
            state.totals[self.entries] = state.totals.take(self.entries) + change
        if len(state.drift):
            state.drift[self.entries] = np.fmax(state.drift.take(self.entries), np.abs(change))
        self.heard[:] = values


def difference(new: Reals, old: Reals) -> Reals:
    """`new - old`, where an infinity that stays is no change."""
    with np.errstate(invalid="ignore"):
        return np.subtract(new, old, out=np.zeros_like(old), where=new != old)


class Borders:
    def __init__(self, part: Part, state: State) -> None:
        def sides(kind: str) -> dict[int, Side]:
            chosen = {peer: getattr(part.borders[peer], kind) for peer in sorted(part.borders)}
            return {
                peer: Side(part, variables, state) for peer, variables in chosen.items() if len(variables)
            }

        self.borrowed, self.lent = map(sides, Border._fields)
        self.outside = [(side.entries, side.heard) for side in (*self.borrowed.values(), *self.lent.values())]

    def forget(self) -> None:
        for _, heard in self.outside:
            heard[:] = 0

    def exchange(self, channel: Channel) -> None:
        """Bring every copy of each total up to date: first to the owners, and then back from them."""
        for speaking, listening in ((self.borrowed, self.lent), (self.lent, self.borrowed)):
            channel.next_phase()
            for peer, side in speaking.items():
                channel.send(peer, values=side.say())
            values: dict[int, Reals] = {}
            while len(values) < len(listening):
                if frame := channel.receive():
                    values[frame["sender"]] = frame["values"]
            for peer, side in listening.items():  # in a fixed order, so that rounding repeats too
                side.hear(values[peer])
