"""Factors that never build their table. Each function gives what `add_factors` takes in place of one."""

from beliefmesh.nodes.structured.base import StructuredFactors
from beliefmesh.nodes.structured.logic import logical_and, logical_or, noisy_or, parity
from beliefmesh.nodes.structured.pairwise import potts, truncated_linear
from beliefmesh.nodes.structured.sparse import sparse

__all__ = [
    "StructuredFactors",
    "logical_and",
    "logical_or",
    "noisy_or",
    "parity",
    "potts",
    "sparse",
    "truncated_linear",
]
