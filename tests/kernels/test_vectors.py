import numpy as np
import pytest
import scipy.sparse as sp
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.stats import gamma
from sklearn.gaussian_process import kernels as peers
from sklearn.metrics import pairwise

import beliefmesh as bm
from beliefmesh.kernels import (
    RBF,
    Constant,
    Cosine,
    Custom,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
    White,
    check_mercer,
)

RNG = np.random.default_rng(0)


def points(rows, features, density=1.0):
    values = RNG.normal(size=(rows, features)) / np.sqrt(features * density)
    return values * (RNG.random(values.shape) < density)


def pairs_with_peers(features):
    scales = RNG.uniform(0.5, 2, features)
    return [
        (Linear(), pairwise.linear_kernel),
        (Cosine(), pairwise.cosine_similarity),
        (Polynomial(5, 0.3, 2), lambda a, b: pairwise.polynomial_kernel(a, b, 5, 0.3, 2)),
        (Sigmoid(0.3, -1), lambda a, b: pairwise.sigmoid_kernel(a, b, 0.3, -1)),
        (RBF(0.7), peers.RBF(0.7)),
        (RBF(scales), peers.RBF(scales)),
        (RationalQuadratic(1.3, 0.4), peers.RationalQuadratic(1.3, 0.4)),
        *((Matern(scales, nu), peers.Matern(scales, nu=nu)) for nu in (0.5, 1, 1.5, 2.5, 3.7, np.inf)),
        (
            2 * RBF() * Linear() + 3 + White(0.1),
            2 * peers.RBF() * peers.DotProduct(0) + 3 + peers.WhiteKernel(0.1),
        ),
    ]


@pytest.mark.parametrize(("features", "density"), [(1, 1), (7, 1), (300, 1), (40, 0.1)])
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-11), ("float32", 2e-5)])
def test_values_equal_scikit_learn(features, density, dtype, tol):
    X, Y = points(37, features, density), points(71, features, density)
    stored = sp.csr_matrix if density < 1 else np.asarray
    for kernel, peer in pairs_with_peers(features):
        for other in (None, Y):
            gram, expected = (
                bm.gram(kernel, stored(X), other if other is None else stored(Y), dtype=dtype),
                peer(X, other),
            )
            assert np.asarray(gram).dtype == dtype
            np.testing.assert_allclose(gram, expected, rtol=tol, atol=tol, err_msg=repr(kernel))
            np.testing.assert_allclose(gram.diagonal(), expected.diagonal(), rtol=tol, atol=tol)
        np.testing.assert_allclose(kernel(stored(X), Y), expected, rtol=1e-11, atol=1e-11)


def test_full_covariance():
    X, root = points(30, 3), RNG.normal(size=(3, 3))
    distances = cdist(X, X, "mahalanobis", VI=np.linalg.inv(root @ root.T))
    np.testing.assert_allclose(RBF(covariance=root @ root.T)(X), np.exp(-(distances**2) / 2), atol=1e-12)


def test_periodic_is_a_product_over_features():
    X, peer = points(30, 2), peers.ExpSineSquared(0.8, 1.7)
    np.testing.assert_allclose(Periodic(0.8, 1.7)(X), peer(X[:, :1]) * peer(X[:, 1:]), atol=1e-12)
    assert Periodic(period=86400)([[1.7e9], [1.7e9 + 86400 * 9000]]) == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("nu", [0.3, 7.2, 19.9, 20, 200, 1e4])
def test_matern_equals_its_mixture_of_gaussians(nu):
    radii, mixing = np.array([0.01, 0.3, 1, 4]), gamma(nu, scale=1 / nu)
    low, high = np.log(mixing.ppf(1e-16)), np.log(mixing.isf(1e-16))
    expected = [
        quad(
            lambda u, r: np.exp(mixing.logpdf(np.exp(u)) + u - r * r / 2 / np.exp(u)),
            low,
            high,
            (r,),
            epsabs=1e-12,
        )[0]
        for r in radii
    ]
    np.testing.assert_allclose(Matern(nu=nu)([[0]], radii[:, None])[0], expected, atol=1e-10)


@pytest.mark.parametrize("nu", [0.3, 0.5, 2.5, 19, 500, 1e12, 1e300])
def test_matern_is_finite_at_the_extremes(nu):
    values = Matern(nu=nu)([[0]], [[0], [1e-150], [1e-40], [1e5], [1e200]])[0]
    np.testing.assert_allclose(values, [1, 1, 1, 0, 0], atol=1e-13)


@pytest.mark.parametrize("features", [1, 300])
@pytest.mark.parametrize("stored", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-12), ("float32", 1e-6)])
@pytest.mark.parametrize("per_feature", [False, True])
def test_timestamps_a_year_apart_with_a_length_scale_of_seconds(features, stored, dtype, tol, per_feature):
    X = points(80, features, 0.05)
    X[:, 0] = 1.7e9 + RNG.uniform(0, 20, 80) + 3e7 * RNG.integers(0, 2, 80)
    r, scale = cdist(X, X) / 3, np.full(features, 3.0) if per_feature else 3.0
    for kernel, expected in (RBF(scale), np.exp(-(r**2) / 2)), (Matern(scale, 0.5), np.exp(-r)):
        np.testing.assert_allclose(bm.gram(kernel, stored(X), dtype=dtype), expected, atol=tol)


@pytest.mark.parametrize("features", [5, 300])
@pytest.mark.parametrize(("dtype", "gap", "tol"), [("float64", 1e-9, 1e-14), ("float32", 1e-4, 2e-6)])
def test_near_duplicates(features, dtype, gap, tol):
    X = (np.repeat(10 * points(10, features), 4, axis=0) + gap * points(40, features)).astype(dtype)
    matrix = np.asarray(bm.gram(Matern(nu=0.5), X, dtype=dtype))
    np.testing.assert_allclose(matrix, np.exp(-cdist(X, X)), atol=tol)
    assert (matrix.diagonal() == 1).all()


def test_zero_vectors_and_extreme_lengths_have_a_cosine():
    X = np.zeros((3, 10))
    X[1:, 0] = 1e-200, 1e200
    for stored in (np.asarray, sp.csr_matrix):
        assert Cosine()(stored(X)).tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 1]]
    assert Linear().normalized()([[0, 0], [3, 4]]) == pytest.approx(np.diag([0, 1]))


def test_unsorted_and_repeated_sparse_entries():
    X = sp.csr_matrix(([1.0, 2, 3, 4], [9, 2, 9, 2], [0, 3, 4]), shape=(2, 20))
    np.testing.assert_allclose(RBF(3)(X), RBF(3)(X.toarray()))
    assert X.indices.tolist() == [9, 2, 9, 2]


def test_columns_and_functions():
    X = points(20, 4)
    expected = RBF()(X[:, [3, 0]]) * Linear()(X[:, 1:2])
    np.testing.assert_allclose((RBF().on([3, 0]) * Linear().on(1))(X), expected)
    np.testing.assert_allclose(Custom(np.dot)(X), X @ X.T)
    np.testing.assert_allclose(bm.gram(peers.RBF(2), X), RBF(2)(X))
    assert Custom(lambda a, b: len(a & b))([{1, 2}, {2}]).tolist() == [[2, 1], [1, 1]]


@pytest.mark.parametrize(
    ("kernel", "width"), [(Linear(), 3), (Polynomial(2, coef0=0), 6), (Polynomial(4, 0.5, 2), 35)]
)
def test_feature_maps(kernel, width):
    X = points(9, 3)
    features = kernel.feature_map(X)
    assert features.shape == (9, width)
    np.testing.assert_allclose(features @ features.T, kernel(X), rtol=1e-12)


def test_mercer():
    X = points(50, 2)
    assert check_mercer(RBF(5), X)
    failed = check_mercer(Sigmoid(2, -1), X)
    assert not failed
    assert failed.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(2 * X @ X.T - 1))[0])
    assert not check_mercer(lambda a, b: a @ b + 1e-3 * (a[0] - b[0]), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RBF()([[1, 2], [3, np.nan]]), "NaN in row 1, column 1"),
        (lambda: RBF()(sp.csr_matrix([[0, 0], [0, 0], [0, np.inf]])), "infinity in row 2, column 1"),
        (lambda: RBF()([[1, 2], [3]]), "Row 1 has 1 values, but row 0 has 2"),
        (lambda: RBF()([[1, "x"]]), "Row 0, column 1.*'x'"),
        (lambda: RBF()([1, 2]), "reshape"),
        (lambda: RBF()([[1, 2]], [[1, 2, 3]]), "X has 2 columns, but Y has 3"),
        (lambda: RBF([1, 2, 3])([[1, 2]]), "3 length scales, but the data has 2"),
        (lambda: bm.gram(RBF, [[1]]), r"write RBF\(\)"),
        (lambda: RBF()(np.zeros((2, 1), "datetime64[s]")), "datetime64"),
        (lambda: RBF(-1), "lengthscale must be positive and finite, not -1"),
        (lambda: RBF([1, np.nan]), "lengthscale must be positive"),
        (lambda: RBF(covariance=[[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: RBF(lengthscale_bounds=(2, 1)), "lengthscale_bounds"),
        (lambda: Matern(nu=0), "nu must be positive, not 0"),
        (lambda: Polynomial(2.5), "degree must be an integer"),
        (lambda: Constant(np.inf), "finite"),
        (lambda: -1 * RBF(), "variance must be at least 0, not -1"),
        (lambda: RBF().on([2])([[1, 2]]), "no column 2"),
        (lambda: RBF() + bm.kernels.Spectrum(), "reads vectors, but Spectrum"),
        (lambda: Custom(lambda a, b: np.nan)([[1]]), "gave nan"),
        (lambda: Polynomial(20).feature_map(np.ones((5, 100))), "needs .* of memory"),
        (lambda: bm.gram(RBF(), [[1]], dtype="int32"), "float64 or float32"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bm.InputError, match=message):
        call()
