"""Kernel functions and the Gram operator. Names are loaded on first use."""

from beliefmesh.base.lazy import lazy_names

_NAMES_FOR_MODULE = {
    "base": ("Kernel",),
    "combinators": ("Columns", "Normalized", "Product", "Scaled", "Sum"),
    "dot": ("Cosine", "Linear", "Polynomial", "Sigmoid"),
    "gram": ("Gram",),
    "graphs": ("ShortestPath", "WeisfeilerLehman"),
    "labelled_graph": ("LabelledGraph",),
    "mercer": ("check_mercer",),
    "special": ("Constant", "Custom", "Precomputed", "White"),
    "stationary": ("Matern", "Periodic", "RBF", "RationalQuadratic"),
    "strings": ("BagOfCharacters", "BagOfWords", "Spectrum"),
    "substrings": ("AllSubstrings",),
    "syntax": ("parse_kernel",),
    "trees": ("SubsetTree",),
}

__all__, __getattr__, __dir__ = lazy_names(__name__, _NAMES_FOR_MODULE)
