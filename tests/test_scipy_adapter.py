import numpy as np
import pytest
from black_boxes import Counted
from scipy import optimize, sparse

import subgrad as sg

TARGET = np.array([2.0, -1.0, 0.5])


def fun(x, target=TARGET):
    return 1 + abs(x - target).sum(), np.sign(x - target)


def solve(fun=fun, **arguments):
    return optimize.minimize(fun, np.zeros(3), method=sg.scipy_method, **{"jac": True} | arguments)


def test_result_and_count():
    counted = Counted(fun)
    result = solve(counted)
    assert isinstance(result, optimize.OptimizeResult)
    assert (result.success, result.status, result.nfev) == (True, 0, len(counted.points))
    assert result.x == pytest.approx(TARGET, abs=1e-5)


def test_args_and_a_separate_jac():
    result = solve(lambda x, t: fun(x, t)[0], jac=lambda x, t: fun(x, t)[1], args=(-TARGET,))
    assert result.x == pytest.approx(-TARGET, abs=1e-5)


@pytest.mark.parametrize(
    "bounds",
    [
        [(None, 1), (0, None), (0, 1)],
        np.array([[0, 1]] * 3),
        [(0, 1)],
        optimize.Bounds(0, 1),
        optimize.Bounds([0, 0, 0], [1, np.inf, 1]),
    ],
)
def test_every_form_of_bounds(bounds):
    assert solve(bounds=bounds).x == pytest.approx([1, 0, 0.5], abs=1e-5)


@pytest.mark.parametrize(
    ("constraints", "optimum"),
    [
        (optimize.LinearConstraint([1, 1, 1], 0, 0), 2.5),
        ([optimize.LinearConstraint(sparse.eye_array(3), ub=[1, np.inf, 0])], 2.5),
        ({"type": "ineq", "fun": lambda x: 0.75 - x @ x, "jac": lambda x: -2 * x}, 3),
        (optimize.NonlinearConstraint(lambda x: x * x, -np.inf, 1, lambda x: np.diag(2 * x)), 2),
    ],
)
def test_constraints(constraints, optimum):
    result = solve(constraints=constraints)
    assert result.success
    assert result.fun == pytest.approx(optimum, rel=1e-5)


def test_both_kinds_of_callback():
    points = []
    result = solve(callback=lambda xk: points.append(xk))
    assert np.shape(points) == (result.nit, 3)

    def stop(intermediate_result):
        if intermediate_result.fun < 4:
            raise StopIteration

    stopped = solve(callback=stop)
    assert (stopped.success, stopped.status) == (False, 99)
    assert stopped.fun < 4


def test_options():
    assert solve(options={"maxiter": 2}).status == 1
    proved = solve(tol=1e-9, options={"radius": 10})
    assert 1 - 1e-9 <= proved.lower_bound <= 1 <= proved.fun
    with pytest.warns(optimize.OptimizeWarning, match="ftol"):
        solve(options={"ftol": 1})


def test_refusals():
    with pytest.raises(ValueError, match="needs subgradients"):
        solve(lambda x: fun(x)[0], jac=None)
    with pytest.raises(ValueError, match="LinearConstraint"):
        solve(constraints={"type": "eq", "fun": np.sum, "jac": np.ones_like})
