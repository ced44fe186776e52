import numpy as np
import pytest
from numpy.testing import assert_allclose

from beliefmesh.base.budget import limit_threads
from beliefmesh.learners import dense


def positive_definite(size):
    rows = np.random.default_rng(size).standard_normal((size, size + 5))
    return rows @ rows.T / size + 0.1 * np.eye(size)


@pytest.mark.parametrize(("size", "threads"), [(1, 1), (2, 2), (129, 1), (257, 2), (700, 2), (1001, 3)])
def test_factor_solve_and_inverse_match_numpy(size, threads):
    whole = positive_definite(size)
    matrix = np.where(np.tri(size), whole, np.nan)  # the upper triangle is never read
    with limit_threads(threads):
        assert dense.cholesky(matrix)
        assert_allclose(np.tril(matrix), np.linalg.cholesky(whole), atol=1e-12)
        for columns in (1, 3):
            targets = np.arange(size * columns, dtype=float).reshape(size, columns) / size
            assert_allclose(whole @ dense.solve(matrix, targets), targets, atol=1e-10)
        dense.invert(matrix)
    assert_allclose(np.tril(matrix), np.tril(np.linalg.inv(whole)), atol=1e-11)


@pytest.mark.parametrize("known", [1, 150, 299])
def test_a_factor_is_extended(known):
    whole = positive_definite(300)
    expected = np.linalg.cholesky(whole)
    whole[:known] = expected[:known]
    assert dense.cholesky(whole, known)
    assert_allclose(np.tril(whole), expected, atol=1e-12)


@pytest.mark.parametrize("corner", [0.5, 1.0, 1 + 1e-15, np.nan])
def test_a_pivot_that_is_only_rounding_is_refused(corner):
    assert not dense.cholesky(np.array([[1, 1], [1, corner]]))
