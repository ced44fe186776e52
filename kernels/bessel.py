"""The Matérn function of any order, finite at distance zero and at orders where K_ν overflows."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Polynomial

_ASYMPTOTIC_FROM = 20
_ASYMPTOTIC_TERMS = 11
_FARTHEST = 1e4  # below the asymptotic orders, the function is 0 long before this s


def matern(nu: float, squares: np.ndarray) -> np.ndarray:
    """2^(1-ν) / Γ(ν) s^ν K_ν(s), given s²."""
    if nu >= _ASYMPTOTIC_FROM:
        return _asymptotic(nu, squares)
    values = _scaled_bessel(nu, nu, squares)
    return np.where(np.isfinite(values), np.minimum(values, 1), 1)  # K_ν overflows only where the value is 1


def rough_slope(nu: float, squares: np.ndarray) -> np.ndarray:
    """-2 d/d(s²) of `matern`, for ν <= 1. It has no limit at s = 0, where the 0 given meets a factor s²."""
    values = _scaled_bessel(nu, nu - 1, squares)
    return np.where(np.isfinite(values), values, 0)


def _scaled_bessel(nu: float, order: float, squares: np.ndarray) -> np.ndarray:
    from scipy.special import kv

    s = np.minimum(np.sqrt(squares), _FARTHEST)
    with np.errstate(all="ignore"):
        return 2 ** (1 - nu) / math.gamma(nu) * s**order * kv(order, s)


def _asymptotic(nu: float, squares: np.ndarray) -> np.ndarray:
    """Debye's expansion of K_ν(ν z), divided by its own limit at z = 0."""
    series = sum((term * (-1 / nu) ** k for k, term in enumerate(_debye_polynomials())), Polynomial([0.0]))
    z2 = np.minimum(squares / nu / nu, 1e100)
    root = np.sqrt(1 + z2)
    excess = z2 / (1 + root)  # root - 1, without cancellation
    return np.exp(nu * (np.log1p(excess / 2) - excess)) / np.sqrt(root) * series(1 / root) / series(1.0)


@cache
def _debye_polynomials() -> list[Polynomial]:
    terms = [Polynomial([1.0])]
    while len(terms) < _ASYMPTOTIC_TERMS:
        last = terms[-1]
        terms.append(
            Polynomial([0, 0, 1, 0, -1]) * last.deriv() / 2 + (Polynomial([1, 0, -5]) * last).integ() / 8
        )
    return terms
