"""Pictures of models and results. They need matplotlib: pip install 'beliefmesh[plot]'.

Each function returns a matplotlib Figure, and draws on `ax` if it is given one.
"""

from beliefmesh.plots.components import kernel_pca
from beliefmesh.plots.figures import save
from beliefmesh.plots.machines import svm, svm_margins
from beliefmesh.plots.processes import gp, relevance
from beliefmesh.plots.results import convergence, grid, marginals
from beliefmesh.plots.structure import factor_graph

__all__ = [
    "convergence",
    "factor_graph",
    "gp",
    "grid",
    "kernel_pca",
    "marginals",
    "relevance",
    "save",
    "svm",
    "svm_margins",
]
