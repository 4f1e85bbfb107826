import numpy as np
import pytest

import subgrad as sg

A = np.random.default_rng(0).normal(size=(30, 20))


def single_precision(x):
    residual = A.astype("f4") @ x.astype("f4") - 1
    return residual @ residual, 2 * A.T.astype("f4") @ residual


@pytest.mark.parametrize("start", [0, 1, 1e6])
@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (np.abs(A @ x).sum() + 1e9, A.T @ np.sign(A @ x)),
        lambda x: (1e-12 * (A @ x).max(), 1e-12 * A[(A @ x).argmax()]),
        lambda x: (A[0] @ x - 3, A[0]),
        single_precision,
    ],
)
def test_true_oracles_pass(fun, start):
    assert sg.check_oracle(fun, np.full(20, start))


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (x @ x, 2.02 * x),
        lambda x: (x @ x, 2 * x * (np.arange(20) != 7)),
        lambda x: (np.sin(x).sum(), np.cos(x)),
        lambda x: (np.maximum(x, 2 * x).sum(), 2.0 * (x > 0) + (x < 0)),
    ],
)
def test_false_oracles_are_shown_two_points(fun):
    check = sg.check_oracle(fun, np.full(20, 0.7))
    value, slope = fun(check.x)
    assert value + slope @ (check.y - check.x) - fun(check.y)[0] == pytest.approx(check.violation)
    assert check.violation > 0


def test_the_oracle_is_kept_within_bounds():
    assert sg.check_oracle(lambda x: (-np.log(x).sum(), -1 / x), [1, 1], bounds=(0.1, None))
