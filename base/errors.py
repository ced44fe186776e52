"""The errors and warnings that a user can cause."""

import difflib
from collections.abc import Iterable
from itertools import islice

_MOST_CANDIDATES = 20_000  # difflib is slow, and an error should come quickly
_MOST_LISTED = 8


class BeliefMeshError(Exception):
    """Base of every error that the user can cause."""


class InputError(BeliefMeshError, ValueError):
    """An argument, a table or a data set is not valid."""


class FormatError(InputError):
    """A file cannot be read. The message starts with the file and, where there is one, the line."""

    def __init__(self, path: object, cause: str, line: int | None = None) -> None:
        super().__init__(str(path), cause, line)
        self.path, self.cause, self.line = str(path), cause, line

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.cause}"


class ImpossibleEvidenceError(InputError):
    """The evidence, or the model itself, has probability zero."""


class TooLargeError(InputError):
    """The job is past a stated limit or a budget, and was refused before memory was taken."""


class ClusterError(BeliefMeshError):
    """The cluster cannot be reached, or cannot run the job."""


class WorkerLostError(ClusterError):
    """A worker died or became unreachable. `WorkerGroup.rebuild` replaces it."""


class ConvergenceWarning(UserWarning):
    """An iterative method stopped before it met its tolerance."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence for an error message that points from an unknown `word` to the valid ones."""
    candidates = list(islice(choices, _MOST_CANDIDATES))
    by_folded_case = {choice.casefold(): choice for choice in candidates}
    nearest = difflib.get_close_matches(word.casefold(), by_folded_case, n=1, cutoff=0.6)
    if nearest:
        return f"Did you mean {by_folded_case[nearest[0]]!r}?"
    listed = ", ".join(repr(choice) for choice in candidates[:_MOST_LISTED])
    more = ", ..." if len(candidates) > _MOST_LISTED else ""
    return f"The choices are {listed}{more}." if candidates else "There are none to choose from."
