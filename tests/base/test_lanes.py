import numba
import numpy as np
import pytest

from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import REGISTER_BYTES, any_lane, lanes_at, like, where


@numba.njit
def exp_and_log(x, y, exps, logs):
    for i in range(len(x)):
        exps[0, i], logs[0, i] = exp(x[i]), log(y[i])
    for i in range(x.nbytes // REGISTER_BYTES):
        lanes_at(exps, len(x))[i] = exp(lanes_at(x, 0)[i])
        lanes_at(logs, len(x))[i] = log(lanes_at(y, 0)[i])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_equal_numpys_in_plain_floats_and_in_lanes(dtype):
    rng, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) - 2
    x = np.concatenate([rng.uniform(-reach, reach, 4096), rng.normal(scale=1e-3, size=4096)]).astype(dtype)
    x[:6] = [0, -np.inf, np.inf, np.nan, -1e30, 1e30]
    with np.errstate(all="ignore"):
        y = np.exp(x)
        expected = np.log(y)
    exps, logs = np.empty((2, 2, len(x)), dtype)
    exp_and_log(x, y, exps, logs)
    np.testing.assert_allclose(exps, [y, y], rtol=4 * np.finfo(dtype).eps)
    np.testing.assert_allclose(logs, [expected, expected], rtol=4 * np.finfo(dtype).eps)


def test_operators_work_lane_by_lane():
    @numba.njit
    def combine(x, out):
        a, b = lanes_at(x, 0)[0], (lanes_at(x, 0) + 1)[0]
        total = like(a, 1.0)
        total += where((a > 0) & (b < 0.5), -a / b, 2 * abs(b))
        lanes_at(out, 0)[0] = max(total, a) - min(b, 0)
        return any_lane(a > 0), any_lane(a > 100)

    x, out = np.random.default_rng(0).normal(size=16), np.empty(8)
    a, b = x.reshape(2, 8)
    assert combine(x, out) == (True, False)
    total = 1 + np.where((a > 0) & (b < 0.5), -a / b, 2 * abs(b))
    np.testing.assert_allclose(out, np.maximum(total, a) - np.minimum(b, 0))
