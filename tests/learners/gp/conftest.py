import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (brings the second BLAS)

from beliefmesh.base.native import blas_threads


@pytest.fixture(autouse=True)
def serial_blas():
    """On a busy machine, the library's spinning threads slow scikit-learn's small fits a hundredfold."""
    with blas_threads(1):
        yield


@pytest.fixture
def waves():
    """Makes noisy rows of a smooth function of the first two of three columns."""

    def make(rows, seed=0, noise=0.1):
        random = np.random.default_rng(seed)
        X = random.uniform(-3, 3, (rows, 3))
        return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] ** 2 + noise * random.standard_normal(rows)

    return make


@pytest.fixture(scope="session")
def split(data):
    """Gives the first published split of a regression set, as training and test matrices with y last."""

    def read(name):
        rows = np.loadtxt(data / "regression" / f"{name}.csv.gz", delimiter=",")
        held_out = np.loadtxt(data / "regression" / f"{name}.test_mask.csv.gz", delimiter=",", usecols=0) > 0
        return rows[~held_out], rows[held_out]

    return read
