"""Turning a frozen graph back into one that can be added to."""

from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.graph import FactorGraph


def thaw(frozen: FrozenGraph) -> FactorGraph:
    """A graph that starts out as `frozen`."""
    graph, variables = FactorGraph(), frozen.variables
    graph.add_variables(len(variables), variables.cardinalities)
    graph._id_for_name, graph._states_for_id = dict(variables.id_for_name), dict(variables.states_for_id)
    graph._batches, graph.num_factors = list(frozen.groups), frozen.num_factors
    return graph
