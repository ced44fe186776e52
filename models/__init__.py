"""Ready-made models. Names are loaded on first use, since some bring in Numba or SciPy."""

from beliefmesh.base.lazy import lazy_names

_NAMES_FOR_MODULE = {
    "causal": ("naive_bayes", "noisy_or_network"),
    "grids": ("grid", "grid_edges"),
    "ldpc": ("LDPCCode",),
    "spins": ("boltzmann_machine", "ising", "restricted_boltzmann_machine"),
}

__all__, __getattr__, __dir__ = lazy_names(__name__, _NAMES_FOR_MODULE)
