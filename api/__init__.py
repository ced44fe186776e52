"""Inference in graphical models and kernel methods, from one laptop to a Ray cluster.

Names are loaded on first use, so that importing the package brings in neither NumPy nor Ray.
"""

from importlib import import_module
from typing import Any

from beliefmesh.base.lazy import lazy_names

_NAMES_FOR_MODULE = {
    "base.errors": (
        "BeliefMeshError",
        "ClusterError",
        "ConvergenceWarning",
        "FormatError",
        "ImpossibleEvidenceError",
        "InputError",
        "TooLargeError",
    ),
    "cases": ("infer_cases",),
    "cluster.handle": ("Cluster",),
    "files": ("read", "read_evidence", "write"),
    "formats.objects": ("from_pgmpy", "from_pyagrum"),
    "gram_matrix": ("gram",),
    "inference": ("infer",),
    "learners.gp.classifier": ("GPClassifier",),
    "learners.gp.regressor": ("GPRegressor",),
    "learners.pca": ("KernelPCA",),
    "learners.ridge": ("KernelRidge",),
    "learners.svm.classifier": ("SVC",),
    "learners.svm.regressor": ("SVR",),
    "learning": ("fit_network",),
    "models.series.emissions": ("CategoricalEmission",),
    "models.series.gaussian_emission": ("GaussianEmission",),
    "models.series.hmm": ("HMM",),
    "models.series.lds": ("LDS",),
    "network": ("propagate",),
    "nodes.bayesian": ("BayesianNetwork",),
    "nodes.gaussian": ("GaussianGraph",),
    "nodes.graph": ("FactorGraph",),
    "scheduler.anytime.decomposition": ("DualDecomposition",),
    "scheduler.bp.channel": ("Conditions",),
    "scheduler.bp.method": ("LoopyBP",),
    "scheduler.exact.methods": ("JunctionTree", "VariableElimination"),
    "series": ("read_series", "write_series"),
    "sampling": ("sample_cases",),
    "saving": ("load", "save"),
    "scheduler.result": ("Result",),
    "scheduler.sampling.gibbs": ("Gibbs",),
    "scheduler.sampling.importance": ("ImportanceSampling",),
    "scheduler.sampling.weighted": ("ForwardSampling", "LikelihoodWeighting"),
    "scheduler.variational.generalized": ("GeneralizedBP",),
    "scheduler.variational.loop_corrected": ("LoopCorrectedBP",),
    "scheduler.variational.meanfield": ("MeanField",),
    "scheduler.variational.weighted": ("WeightedMiniBuckets",),
}
_SUBMODULES = ("factors", "kernels", "models", "plots", "rules")

__all__, _load, __dir__ = lazy_names(__name__, _NAMES_FOR_MODULE, _SUBMODULES)


def __getattr__(name: str) -> Any:
    return import_module("importlib.metadata").version(__name__) if name == "__version__" else _load(name)
