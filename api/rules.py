"""What a user's own message rule is written with. All but `Rule` work only inside its kernel."""

from beliefmesh.base.elementary import exp, log, sqrt
from beliefmesh.base.lanes import any_lane, like, where
from beliefmesh.nodes.rules.discrete import read_cavities, write_messages
from beliefmesh.nodes.rules.rule import Rule
from beliefmesh.nodes.rules.semiring import log_add

__all__ = [
    "Rule",
    "any_lane",
    "exp",
    "like",
    "log",
    "log_add",
    "read_cavities",
    "sqrt",
    "where",
    "write_messages",
]
