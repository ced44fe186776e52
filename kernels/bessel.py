"""The Matérn function of any order, finite at distance zero and at orders where K_ν overflows.

A Bessel function takes hundreds of nanoseconds, so each order's logarithm is tabulated once, as
polynomials on short stretches of s² that match it to rounding.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from beliefmesh.base.native import compiled

GAUSSIAN_FROM = 1e17  # the order from which the Matérn and RBF kernels round to the same values

_ASYMPTOTIC_FROM = 20
_ASYMPTOTIC_TERMS = 11
_TERMS = 10
_CELL_SHIFT = 49  # a float's exponent and first three mantissa bits number its stretch
_NEAREST, _FARTHEST = 2.0**-60, 2.0**21  # the table's s², in units of max(ν, 1); beyond it all values are 0

LogFunction = Callable[[float, np.ndarray], np.ndarray]


def matern(nu: float, squares: np.ndarray) -> np.ndarray:
    """2^(1-ν) / Γ(ν) s^ν K_ν(s), given s²."""
    return np.minimum(_tabulated(_log_matern, nu, squares), 1)


def rough_slope(nu: float, squares: np.ndarray) -> np.ndarray:
    """-2 d/d(s²) of `matern`, for ν <= 1. It has no limit at s = 0, where the 0 given meets a factor s²."""
    return _tabulated(_log_rough_slope, nu, squares)


def _log_matern(nu: float, squares: np.ndarray) -> np.ndarray:
    if nu >= _ASYMPTOTIC_FROM:
        return _log_asymptotic(nu, squares)
    logs = _log_scaled_bessel(nu, nu, squares)
    return np.where(np.isfinite(logs), logs, 0)  # K_ν overflows only where the value is 1


def _log_rough_slope(nu: float, squares: np.ndarray) -> np.ndarray:
    logs = _log_scaled_bessel(nu, nu - 1, squares)
    return np.where(logs < 600, logs, -np.inf)


def _log_scaled_bessel(nu: float, order: float, squares: np.ndarray) -> np.ndarray:
    from scipy.special import kve

    s = np.sqrt(squares)
    with np.errstate(all="ignore"):
        return np.log(2 ** (1 - nu) / math.gamma(nu) * s**order * kve(order, s)) - s


def _log_asymptotic(nu: float, squares: np.ndarray) -> np.ndarray:
    """Debye's expansion of K_ν(ν z), divided by its own limit at z = 0."""
    series = sum((term * (-1 / nu) ** k for k, term in enumerate(_debye_polynomials())), Polynomial([0.0]))
    z2 = squares / nu**2
    root = np.sqrt(1 + z2)
    excess = z2 / (1 + root)  # root - 1, without cancellation
    return nu * (np.log1p(excess / 2) - excess) + np.log(series(1 / root) / series(1.0) / np.sqrt(root))


@cache
def _debye_polynomials() -> list[Polynomial]:
    terms = [Polynomial([1.0])]
    while len(terms) < _ASYMPTOTIC_TERMS:
        derived, integrated = terms[-1].deriv(), (Polynomial([1, 0, -5]) * terms[-1]).integ()
        terms.append(Polynomial([0, 0, 1, 0, -1]) * derived / 2 + integrated / 8)
    return terms


def _tabulated(function: LogFunction, nu: float, squares: np.ndarray) -> np.ndarray:
    logs = _interpolate(squares.ravel().view(np.int64), *_table(function, nu)).reshape(squares.shape)
    if (near := np.isnan(logs)).any():
        logs[near] = function(nu, squares[near])
    return np.exp(logs, out=logs)


@lru_cache(16)
def _table(function: LogFunction, nu: float) -> tuple[int, np.ndarray]:
    """The first stretch's number, and each one's coefficients in a variable that runs from -1 to 1."""
    first, last = (np.array([_NEAREST, _FARTHEST]) * max(nu, 1)).view(np.int64) >> _CELL_SHIFT
    edges = (np.arange(first, last + 1) << _CELL_SHIFT).view(np.float64)
    nodes = np.polynomial.chebyshev.chebpts1(_TERMS)
    logs = function(nu, edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2)
    return int(first), np.ascontiguousarray(np.linalg.solve(np.vander(nodes), logs).T)


@compiled(fastmath={"contract"})
def _interpolate(bits: np.ndarray, first: int, table: np.ndarray) -> np.ndarray:
    """The table's values for floats given by their bits: NaN before its start, and -inf after its end."""
    out = np.empty(len(bits))
    for index in range(len(bits)):
        cell = (bits[index] >> _CELL_SHIFT) - first
        if 0 <= cell < len(table):
            x, value = (bits[index] & (1 << _CELL_SHIFT) - 1) * 2.0 ** (1 - _CELL_SHIFT) - 1, 0.0
            for term in range(_TERMS):
                value = value * x + table[cell, term]
            out[index] = value
        else:
            out[index] = np.nan if cell < 0 else -np.inf
    return out
