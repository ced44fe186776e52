"""What `propagate` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.display import data_frame, html_table
from beliefmesh.base.errors import InputError
from beliefmesh.scheduler.bp.engine import Trace
from beliefmesh.scheduler.partition import Quality

_MOST_NAMED = 8


class Counts(NamedTuple):
    """`strangers` are labels or priors for nodes in no edge. No evidence came to the `unreached` nodes."""

    nodes: int
    edges: int
    repeats: int
    self_loops: int
    known: int
    strangers: int
    unreached: int


class Rows(NamedTuple):
    nodes: NDArray[Any]
    labels: NDArray[Any]
    probabilities: NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Propagation:
    """A label and class probabilities for every node.

    `nodes`, `labels` and the rows of `probabilities` are in order of id, or in a NetworkX graph's own order.
    They are not kept if they were written to an output. `classes` names the columns of `probabilities`.
    `compatibility` is the matrix that was used, scaled so that its rows sum to 1 on average.
    """

    classes: list[Any]
    compatibility: NDArray[np.float64]
    estimated: bool
    calibrated: bool
    weighted: bool
    counts: Counts
    partition: Quality
    method: str
    trace: Trace
    rows: Rows | None
    exact = False

    @property
    def converged(self) -> bool:
        return self.trace.converged

    @property
    def iterations(self) -> int:
        return self.trace.iterations

    @property
    def residual(self) -> float:
        return self.trace.residual

    @property
    def nodes(self) -> NDArray[Any]:
        return self._kept().nodes

    @property
    def labels(self) -> NDArray[Any]:
        return self._kept().labels

    @property
    def probabilities(self) -> NDArray[np.float64]:
        return self._kept().probabilities

    def label(self, node: Hashable) -> Any:
        return self.labels.item(self._row_of(node))

    def marginal(self, node: Hashable) -> NDArray[np.float64]:
        """One node's probabilities, in the order of `classes`."""
        return self.probabilities[self._row_of(node)].copy()

    def to_pandas(self) -> Any:
        """A data frame with the columns of the CSV output."""
        return data_frame(self._columns(), self)

    def _repr_html_(self) -> str:
        columns, count = (self._columns(), self.counts.nodes) if self.rows else ({}, 0)
        return html_table(repr(self)[1:-1], columns, count)

    def _columns(self) -> dict[str, Any]:
        by_class = zip(self.classes, self.probabilities.T, strict=True)
        return {
            "node": self.nodes,
            "label": self.labels,
            **{f"p_{name}": column for name, column in by_class},
        }

    def _kept(self) -> Rows:
        if self.rows is None:
            raise InputError(
                "The beliefs were written to the output. Leave `output` out to get them as arrays."
            )
        return self.rows

    def _row_of(self, node: Hashable) -> int:
        if (row := self._row_for_name.get(str(node))) is None:
            raise InputError(f"The network has no node {node!r}.")
        return row

    @cached_property
    def _row_for_name(self) -> dict[str, int]:
        return {str(node): row for row, node in enumerate(self.nodes.tolist())}

    def status(self) -> str:
        """One line that says what was run and how it ended."""
        ending = "converged" if self.converged else "NOT converged"
        steps = _counted(self.iterations, "iteration")
        return f"{self.method}: approximate, {ending} after {steps} (residual {self.residual:.2g})"

    def summary(self) -> str:
        """A few lines on what was read, left out and decided."""
        counts, kind = self.counts, "weighted edge" if self.weighted else "edge"
        same = self.compatibility.trace() / len(self.classes)
        named = f" ({', '.join(map(str, self.classes))})" if len(self.classes) <= _MOST_NAMED else ""
        lines = [
            f"{_counted(counts.nodes, 'node')} and {_counted(counts.edges, kind)}; "
            f"{_counted(counts.repeats, 'repeat')} merged, "
            f"{_counted(counts.self_loops, 'self-loop')} dropped",
            f"{_counted(counts.known, 'known node')} in {len(self.classes):,} classes{named}; "
            f"{_counted(counts.strangers, 'label')} for unknown nodes ignored",
            f"{'estimated' if self.estimated else 'given'} coupling, homophily {same:.3g}"
            + ("; probabilities calibrated on the known nodes" if self.calibrated else ""),
        ]
        if self.partition.shards > 1:
            lines.append(str(self.partition))
        if counts.unreached:
            lines.append(f"no evidence reached {_counted(counts.unreached, 'node')}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Propagation: {self.counts.nodes:,} nodes in {len(self.classes)} classes by {self.status()}>"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
