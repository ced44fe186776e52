"""`fit_network`: the tables of a Bayesian network, from cases."""

import math
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from beliefmesh.base.budget import parse_size, require_memory
from beliefmesh.base.errors import ConvergenceWarning, FormatError, InputError, suggest
from beliefmesh.base.execution import Executor
from beliefmesh.base.threads import executor_for
from beliefmesh.case_input import Column, cell_text, columns_of, encode_cases, is_table, load_cases
from beliefmesh.formats.cells import is_missing_number
from beliefmesh.formats.evidence import respelt
from beliefmesh.formats.labels import checked_classes, lookalikes
from beliefmesh.models.fitting import FitOptions, FittedNetwork, fit_tables
from beliefmesh.nodes.bayesian import BayesianNetwork
from beliefmesh.scheduler.exact.batch import UNOBSERVED
from beliefmesh.scheduler.exact.methods import LONGEST_SECONDS
from beliefmesh.scheduler.exact.plan import Budget
from beliefmesh.scheduler.variational.method import check_count


def fit_network(
    structure: BayesianNetwork | Mapping[str, Iterable[str]],
    cases: Any,
    *,
    prior: float = 1.0,
    max_iter: int = 500,
    tol: float = 1e-6,
    seed: int | None = None,
    cluster: Executor | None = None,
    memory_limit: float | str | None = None,
) -> FittedNetwork:
    """A new network with tables fitted to cases. Warns with `ConvergenceWarning` if EM has not settled.

    Args:
        structure: A network, whose variables, states and arcs are kept. Or a mapping from each variable
            to its parents: the states are then the values in the columns, in sorted order.
        cases: As for `infer_cases`. Empty cells, and variables with no column, are filled in by EM.
        prior: A pseudo-count that is added to every entry. 0 gives the maximum likelihood.
        max_iter: The most iterations of EM.
        tol: EM has converged when an iteration gains less log posterior than this for each case.
        seed: For the first guess at the tables around variables that are never observed.
        cluster: Where EM runs. By default, on threads of this process.
        memory_limit: For the tables of inference: bytes, or text such as "200MB".
    """
    for name, value in (("prior", prior), ("tol", tol)):
        if not isinstance(value, Real) or not 0 <= value < math.inf:
            raise InputError(f"{name} must be a finite number from 0, not {value!r}.")
    check_count("max_iter", max_iter)
    if seed is not None:
        check_count("seed", seed, least=0)
    budget = Budget(
        executor_for(cluster), LONGEST_SECONDS, None if memory_limit is None else parse_size(memory_limit)
    )
    source = cases = load_cases(cases)
    if isinstance(structure, Mapping):
        structure, cases = _network_from_arcs(structure, cases)
    if not isinstance(structure, BayesianNetwork):
        kind = type(structure).__name__
        raise InputError(
            f"Fitting needs a Bayesian network, or a mapping of variables to parents, not a {kind}."
        )
    graph = structure.freeze()
    encoded = encode_cases(graph.variables, cases)
    if encoded.likelihoods is not None:
        raise InputError("Fitting takes no soft evidence.")
    if encoded.errors:
        row = min(encoded.errors)
        cause = encoded.errors[row]
        raise source.error(row, None, cause) if is_table(source) else InputError(f"Case {row}: {cause}")
    states = encoded.states[
        (encoded.states != UNOBSERVED).any(axis=1)
    ]  # an empty row would only slow EM down
    if not len(states):
        raise InputError("The cases hold no observations to fit to.")
    fitted = fit_tables(graph, states, FitOptions(prior, max_iter, tol, seed), budget)
    fitted.name = structure.name
    if not fitted.converged:
        warnings.warn(fitted.status(), ConvergenceWarning, stacklevel=2)
    return fitted


def _network_from_arcs(
    arcs: Mapping[str, Iterable[str]], cases: Any
) -> tuple[BayesianNetwork, dict[str, Column]]:
    """A network with uniform tables, and the columns that it uses."""
    parents_of = {
        child: [given] if isinstance(given, str) else [] if given is None else list(given)
        for child, given in arcs.items()
    }
    if isinstance(cases, list) and all(isinstance(case, Mapping) for case in cases):
        cases = {name: [case.get(name) for case in cases] for name in set().union(*cases)}
    if (columns := columns_of(cases)) is None:
        raise InputError("To find the states from the cases, they need named columns. Or pass a network.")
    column_for_name, network, sizes, used = dict(columns), BayesianNetwork(), {}, {}
    for name in dict.fromkeys([*parents_of, *(parent for given in parents_of.values() for parent in given)]):
        if (
            heading := respelt(name, [key for key in column_for_name if isinstance(key, str)])
        ) not in column_for_name:
            hint = suggest(str(name), map(str, column_for_name))
            raise InputError(f"The cases have no column {name!r}, so its states are not known. {hint}")
        used[name] = column_for_name[heading]
        states = _states_in(name, used[name])
        if not states:
            raise InputError(f"Column {name!r} is empty, so its states are not known. Pass a network.")
        network.add_variable(name, states)
        sizes[name] = len(states)
    for name, size in sizes.items():
        shape = [*(sizes[parent] for parent in parents_of.get(name, [])), size]
        require_memory(64 * math.prod(shape), f"The table of {name}")
        network.add_cpt(name, parents_of.get(name, []), np.full(shape, 1 / size))
    return network, used


def _states_in(name: str, column: Column) -> list[str]:
    texts = {cell_text(value) for value in column.values}
    states = [text for text in texts if text.lower() == "none" or not is_missing_number(text)]
    if lookalikes(states):
        cells = np.array([cell_text(value) for value in column.values], dtype=object)[column.codes]
        labels = checked_classes(
            cells[np.isin(cells, states)], lambda _, cause: FormatError(f"Column {name!r}", cause)
        )
        states = list(set(labels))
    return sorted(states, key=lambda text: (not text.isdecimal(), len(text) * text.isdecimal(), text))
