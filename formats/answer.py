"""The result of inference as plain arrays, and the one routine that turns its marginals into text."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.nodes.variables import Variables

_STATES_AT_ONCE = 1 << 16

Escape = Callable[[str], str]


class Answer(NamedTuple):
    """The fields of a `Result` that a file holds. `status` says in one line what was run and how it ended."""

    variables: Variables
    task: str
    method: str
    status: str
    exact: bool
    converged: bool
    iterations: int = 0
    residual: float = 0.0
    probabilities: NDArray[np.float64] | None = None
    query: tuple[int, ...] | None = None
    joint: NDArray[np.float64] | None = None
    assignment: NDArray[np.int64] | None = None
    log_score: float | None = None
    log_z: float | None = None
    bounds: tuple[float, float] | None = None

    def chosen_states(self, escape: Escape) -> Iterator[tuple[str, str]]:
        """The label of each variable that was maximised over, and of its state."""
        assert self.assignment is not None
        names, states, assignment = (
            self.variables.name_for_id,
            self.variables.states_for_id,
            self.assignment.tolist(),
        )
        for variable in self.query or range(len(assignment)):
            state = assignment[variable]
            yield (
                escape(names[variable]) if variable in names else str(variable),
                escape(states[variable][state]) if variable in states else str(state),
            )

    def joint_rows(self, escape: Escape) -> Iterator[tuple[tuple[str, ...], float]]:
        """The labels of each combination of the query's states, and its probability."""
        assert self.query is not None and self.joint is not None
        labels = [list(map(escape, self.variables.state_labels(variable))) for variable in self.query]
        return zip(product(*labels), map(float, self.joint.flat), strict=True)

    def marginals_as_text(
        self, escape: Escape, template: Callable[[Sequence[str]], list[str]], width: int = 0
    ) -> Iterator[str]:
        """The text of all marginals, in large pieces.

        `template(states)` gives one variable's text, with a % field for each probability, cut wherever the
        variable's label goes. Labels are padded to `width`. One % operation then fills in many variables.
        """
        assert self.probabilities is not None
        names, states_for_id, offsets = (
            self.variables.name_for_id,
            self.variables.states_for_id,
            self.variables.offsets,
        )

        @cache
        def pieces(states: tuple[str, ...] | int) -> list[str]:
            labels = map(str, range(states)) if isinstance(states, int) else map(escape, states)
            return template([label.replace("%", "%%") for label in labels])

        firsts = np.unique(np.searchsorted(offsets, np.arange(0, offsets[-1], _STATES_AT_ONCE)))
        for start, stop in pairwise([*firsts.tolist(), len(self.variables)]):
            text = [
                (
                    escape(names[v]).ljust(width).replace("%", "%%") if v in names else str(v).ljust(width)
                ).join(pieces(states_for_id.get(v, size)))
                for v, size in enumerate(self.variables.cardinalities[start:stop].tolist(), start)
            ]
            yield "".join(text) % tuple(self.probabilities[offsets[start] : offsets[stop]].tolist())
