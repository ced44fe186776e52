"""scikit-learn's kernels for Gaussian processes as our own, with their values and their bounds."""

from typing import Any

import numpy as np

from beliefmesh.base.errors import InputError
from beliefmesh.kernels.base import Kernel
from beliefmesh.kernels.combinators import Product, Scaled, Sum
from beliefmesh.kernels.dot import Linear
from beliefmesh.kernels.parameters import Bounds
from beliefmesh.kernels.special import Constant, White
from beliefmesh.kernels.stationary import RBF, Matern, Periodic, RationalQuadratic


def is_borrowed(kernel: Any) -> bool:
    return type(kernel).__module__ == "sklearn.gaussian_process.kernels"


def translated(kernel: Any) -> Kernel:
    def own(name: str, ours: str | None = None) -> dict[str, Any]:
        value, ours = np.squeeze(getattr(kernel, name)), ours or name
        bounds = _bounds(getattr(kernel, f"{name}_bounds"))
        return {ours: value.astype(float) if value.ndim else float(value), f"{ours}_bounds": bounds}

    match type(kernel).__name__ if is_borrowed(kernel) else None:
        case "Sum":
            return Sum(translated(kernel.k1), translated(kernel.k2))
        case "Product":
            first, second = translated(kernel.k1), translated(kernel.k2)
            if isinstance(first, Constant):
                return Scaled(second, first.value, first.value_bounds)
            return Product(first, second)
        case "ConstantKernel":
            return Constant(**own("constant_value", "value"))
        case "WhiteKernel":
            return White(**own("noise_level", "noise"))
        case "RBF":
            return RBF(**own("length_scale", "lengthscale"))
        case "Matern":
            return Matern(nu=kernel.nu, **own("length_scale", "lengthscale"))
        case "RationalQuadratic":
            return RationalQuadratic(**own("length_scale", "lengthscale"), **own("alpha"))
        case "ExpSineSquared":
            return Periodic(**own("length_scale", "lengthscale"), **own("periodicity", "period"))
        case "DotProduct":
            return Constant(float(kernel.sigma_0) ** 2, _bounds(kernel.sigma_0_bounds, 2)) + Linear()
    raise InputError(f"scikit-learn's {kernel} has no counterpart here. Build it from beliefmesh.kernels.")


def _bounds(bounds: Any, power: int = 1) -> Bounds:
    if isinstance(bounds, str):
        return bounds
    limits = np.clip(np.asarray(bounds, float) ** power, 1e-150, 1e150)
    return float(limits.min()), float(limits.max())
