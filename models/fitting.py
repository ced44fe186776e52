"""Fitting the tables of a Bayesian network to cases: by counting, and by EM where cells are empty."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.errors import TooLargeError
from beliefmesh.base.progress import Progress
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.scheduler.exact.batch import UNOBSERVED, Cases, solve_cases
from beliefmesh.scheduler.exact.plan import Budget, Question
from beliefmesh.scheduler.exact.slices import belief_starts

_MOST_NAMED = 8
_RANDOM_SHARE = 0.3  # of a hidden variable's first tables: equal ones would stay equal for ever


class FittedNetwork(BayesianNetwork):
    """A network with the record of its fit. `log_likelihood` is that of the observed cells, in nats.

    `hidden` names the variables that no case observes.
    """

    log_likelihood: float
    iterations: int
    converged: bool
    hidden: tuple[str, ...] = ()

    def status(self) -> str:
        ending = "converged" if self.converged else "NOT converged"
        how = f"EM: {ending} after {self.iterations:,} iterations" if self.iterations else "counts: exact"
        names = ", ".join(self.hidden[:_MOST_NAMED]) + ", ..." * (len(self.hidden) > _MOST_NAMED)
        return f"{how}, log likelihood {self.log_likelihood:.6f}" + (
            f"; never observed: {names}" if names else ""
        )


@dataclass(frozen=True)
class FitOptions:
    prior: float
    max_iter: int
    tol: float
    seed: int | None


class _Tables:
    """All of a network's tables as one flat array, in which each distribution is a run."""

    def __init__(self, graph: FrozenGraph) -> None:
        self.graph, self.starts = graph, belief_starts(graph)
        sizes = graph.variables.cardinalities
        self._run_sizes = sizes.repeat(np.diff(self.starts) // sizes)
        self._places = [self.starts[g.ids, None] + np.arange(math.prod(g.shape)) for g in graph.groups]

    def family(self, variable: int) -> NDArray[np.int32]:
        offsets, scopes = self.graph.flat[:2]
        return scopes[offsets[variable] : offsets[variable + 1]]

    def given(self) -> NDArray[np.float64]:
        flat = np.empty(self.starts[-1])
        for group, places in zip(self.graph.tables, self._places, strict=True):
            flat[places] = group.values.reshape(len(group.values), -1)
        return flat

    def graph_of(self, flat: NDArray[np.float64]) -> FrozenGraph:
        pairs = zip(self.graph.tables, self._places, strict=True)
        groups = [replace(group, values=flat[places].reshape(-1, *group.shape)) for group, places in pairs]
        return replace(self.graph, groups=tuple(groups))

    def normalised(self, counts: NDArray[np.float64]) -> NDArray[np.float64]:
        """A distribution with no counts is uniform."""
        sizes = self._run_sizes
        totals = np.add.reduceat(counts, sizes.cumsum() - sizes).repeat(sizes)
        return np.divide(counts, totals, out=1 / sizes.repeat(sizes), where=totals > 0)

    def count(self, states: NDArray[np.int32]) -> NDArray[np.float64]:
        """How often each entry occurs, among the cases that observe its whole family."""
        counts, columns = np.empty(self.starts[-1]), np.ascontiguousarray(states.T)
        for variable in range(self.graph.num_variables):
            entries, is_seen = np.zeros(len(states), dtype=np.int64), np.ones(len(states), dtype=np.bool_)
            for member in self.family(variable):
                entries *= self.graph.variables.cardinalities[member]
                entries += columns[member]
                is_seen &= columns[member] != UNOBSERVED
            table = counts[self.starts[variable] : self.starts[variable + 1]]
            table[:] = np.bincount(entries[is_seen], minlength=len(table))
        return counts


def fit_tables(
    graph: FrozenGraph, states: NDArray[np.int32], options: FitOptions, budget: Budget
) -> FittedNetwork:
    """Each distribution is its (expected) counts plus `prior`, normalised."""
    tables, is_complete = _Tables(graph), (states != UNOBSERVED).all(axis=1)
    counts = tables.count(states[is_complete])
    if is_complete.all():
        fitted = tables.normalised(counts + options.prior)
        return _network(tables.graph_of(fitted), _weighted_log(counts, fitted), 0, True)
    fitted, cases = _first_guess(tables, states, options.seed), _distinct(states[~is_complete])
    order, objective = None, -math.inf
    with Progress("EM", options.max_iter) as progress:
        for iteration in range(options.max_iter + 1):
            current = tables.graph_of(fitted)
            (outputs, refusals), order = solve_cases(current, cases, Question("beliefs"), budget, order)
            if refusals:
                raise TooLargeError(
                    f"EM needs exact inference on every case. {next(iter(refusals.values()))}"
                )
            log_likelihood = _weighted_log(counts, fitted) + float(cases.weights @ outputs.log_values)
            before, objective = (
                objective,
                log_likelihood + _weighted_log(np.full_like(fitted, options.prior), fitted),
            )
            converged = objective - before < options.tol * len(states)
            if converged or iteration == options.max_iter:
                break
            fitted = tables.normalised(counts + outputs.beliefs + options.prior)
            progress.advance(note=f"log likelihood {log_likelihood:.6g}")
    network = _network(current, log_likelihood, iteration, converged)
    network.hidden = tuple(
        map(graph.variables.label, np.flatnonzero((states == UNOBSERVED).all(axis=0)).tolist())
    )
    return network


def _weighted_log(weights: NDArray[np.float64], probabilities: NDArray[np.float64]) -> float:
    return float(weights[weights > 0] @ np.log(probabilities[weights > 0]))


def _first_guess(tables: _Tables, states: NDArray[np.int32], seed: int | None) -> NDArray[np.float64]:
    """Smoothed counts. Around a hidden variable, the given tables, so that its states keep their meaning."""
    is_hidden, counts = (states == UNOBSERVED).all(axis=0), tables.count(states)
    has_hidden = np.array([is_hidden[tables.family(v)].any() for v in range(len(is_hidden))])
    random = tables.normalised(np.random.default_rng(seed or 0).exponential(size=len(counts)))
    shaken = (1 - _RANDOM_SHARE) * tables.given() + _RANDOM_SHARE * random
    return np.where(has_hidden.repeat(np.diff(tables.starts)), shaken, tables.normalised(counts + 1))


def _distinct(states: NDArray[np.int32]) -> Cases:
    whole_rows = np.ascontiguousarray(states).view(f"V{states.itemsize * states.shape[1]}").ravel()
    _, firsts, repeats = np.unique(whole_rows, return_index=True, return_counts=True)
    return Cases(states[firsts], repeats.astype(np.float64))


def _network(graph: FrozenGraph, log_likelihood: float, iterations: int, converged: bool) -> FittedNetwork:
    network = FittedNetwork.from_factors(graph)
    network.log_likelihood, network.iterations, network.converged = log_likelihood, iterations, converged
    return network
