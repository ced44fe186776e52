import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import beliefmesh as bm
from beliefmesh.kernels import RBF, Columns, Matern, Periodic, Scaled, Spectrum, White, parse_kernel

RNG = np.random.default_rng(0)
X = np.repeat(RNG.normal(size=(20, 3)), 2, axis=0)  # with duplicates, where rough kernels have no slope
STRINGS = ["", "abab", "babba", "cab"]
TREES = ["", "(A (B c) (B c))", "(A (B c) (B d))", "(C (A (B c) (B d)))"]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        *(
            (f"matern([1, 2, 0.7], nu={nu}) + matern(2, nu={nu})", X)
            for nu in (0.3, 0.5, 1, 1.5, 2.5, 3.3, 21, "inf")
        ),
        ("2 * rbf([1, 2, 3]) + white(0.1) + 0.5", X),
        ("rbf([1, 2, 3]) + rbf(2)", sp.csr_matrix(X * (X > 1))),
        ("rbf(2, covariance=[[2, 1, 0], [1, 2, 0], [0, 0, 1]])", X),
        ("rq([1, 2, 3], alpha=0.7) * periodic(0.8, 2.1)", X),
        ("poly(3, 0.4, 2) + sigmoid(0.2, 0.3) + poly(2, coef0=0)", X),
        ("normalized(poly(2) * rbf(columns=[0, 2]) + white(0.3))", X),
        ("rbf(lengthscale_bounds=fixed) * periodic(period_bounds=fixed) * white", X),
        ("substrings(0.6) + substrings(0.4, normalize=true) + 2 * spectrum(2)", STRINGS),
        ("tree(0.6) + tree(0.4, normalize=true)", TREES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gradients_equal_finite_differences(text, items):
    kernel = parse_kernel(text)
    for other in (None, items[1:4]):
        gram = bm.gram(kernel, items, other)
        weights = RNG.normal(size=gram.shape)
        weights = weights + weights.T if other is None else weights
        steps = 1e-5 * np.eye(len(kernel.theta))
        up, down = (
            [kernel.with_theta(kernel.theta + s)(items, other) for s in side] for side in (steps, -steps)
        )
        expected = (np.subtract(up, down) * weights).sum(axis=(1, 2)) / 2e-5
        np.testing.assert_allclose(gram.contract(weights), expected, rtol=1e-6, atol=1e-6)


def test_names_and_bounds():
    kernel = 2 * RBF([1, 3], lengthscale_bounds=(0.1, 10)) + White(0.5, "fixed")
    names = [(each.name, each.fixed) for each in kernel.hyperparameters]
    assert names == [("k1__variance", False), ("k1__kernel__lengthscale", False), ("k2__noise", True)]
    np.testing.assert_allclose(np.exp(kernel.theta), [2, 1, 3])
    np.testing.assert_allclose(np.exp(kernel.bounds), [[2e-5, 2e5], [0.1, 10], [0.1, 10]])


def test_clone_and_set_params_leave_the_original_alone():
    kernel = 2 * Matern(np.array([1.0, 2.0])) + White()
    copy = clone(kernel)
    assert copy == kernel
    assert copy.set_params(k1__kernel__nu=2.5).k1.kernel.nu == 2.5 and kernel.k1.kernel.nu == 1.5
    with pytest.raises(bm.InputError, match="Did you mean 'lengthscale'"):
        RBF().set_params(length_scale=2)


def test_starting_values_follow_the_data_and_respect_given_ones():
    kernel = Scaled(RBF(ard=True)) + Periodic(period=7) + White()
    small, large = kernel.with_data_scale(X, 1), kernel.with_data_scale(X * [1, 1e3, 1e-3] + 1e4, 25)
    ratios = np.exp(large.theta - small.theta)
    np.testing.assert_allclose(ratios, [25, 1, 1e3, 1e-3, 1, 1, 25])
    assert np.isfinite(kernel.with_data_scale(np.ones((1, 2))).theta).all()


def test_noise_is_on_the_diagonal_of_one_set_only():
    kernel = RBF() + White(0.5)
    np.testing.assert_allclose(kernel(X) - kernel(X, X), 0.5 * np.eye(40))
    np.testing.assert_allclose(kernel.without_noise()(X), RBF()(X))
    assert bm.gram(White(2), X)[[5, 3], 2:6].tolist() == [[0, 0, 0, 2], [0, 2, 0, 0]]


def test_syntax():
    assert parse_kernel(" RBF(lengthscale=2)\n + white") == RBF(2) + White()
    assert parse_kernel("3 * (matern(nu=5/2) + white)") == 3 * (Matern(nu=2.5) + White())
    assert parse_kernel("rbf(columns=[age, 'net pay', 0])", ["x", "age", "net pay"]) == Columns(
        RBF(), [1, 2, 0]
    )
    assert parse_kernel("spectrum(5, normalize=true)") == Spectrum(5, True)
    kernel = parse_kernel("2 * rbf([1, 2]) * (periodic(period=3) + linear(columns=1)) + normalized(poly)")
    assert parse_kernel(repr(kernel)) == kernel


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rbf(", "Cannot read the kernel"),
        ("", "Cannot read the kernel"),
        ("rfb", "Did you mean 'rbf'"),
        ("rbf(length_scale=2)", "Did you mean 'lengthscale'"),
        ("rbf(1, lengthscale=2)", "twice"),
        ("rbf - white", "cannot contain"),
        ("print('x')", "no kernel 'print'"),
        ("rbf().theta", "cannot contain"),
        ("3", "not a kernel"),
        ("'a' * rbf", "finite number"),
        ("normalized", "needs its parameter"),
        ("rbf(columns=[age])", "no column 'age'"),
        ("spectrum(normalize=no)", "no kernel 'no'"),
        ("spectrum(normalize='false')", "True or False"),
        ("+".join(["rbf"] * 3000), "nested too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_syntax(text, message):
    with pytest.raises(bm.InputError, match=message):
        parse_kernel(text)
