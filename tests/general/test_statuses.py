"""Models without an ordinary answer, and the promises of the named methods."""

import numpy as np
import pytest
from scipy.optimize import linprog

import subgrad as sg

METHODS = ["interior_point", "admm", "primal_dual"]

rng = np.random.default_rng(0)
A, b, x = rng.standard_normal((12, 5)), rng.standard_normal(12), sg.Variable(5)
loss = sg.norm1(A @ x - b) + sg.norm2(x)

INFEASIBLE = {
    "equations": (loss, [A @ x == b]),
    "inequalities": (loss, [x >= 1, x.sum() <= 4.999]),
    "balls": (loss, [sg.norm2(x - 3) <= 1, sg.norm1(x) <= 1]),
    "too close a fit": (sg.sum_squares(x), [sg.norm2(A @ x - b) <= 0.1]),
    "negative norm": (loss, [sg.norm1(x) <= -1]),
    "exponential": (loss, [sg.logistic(x) + sg.sum_squares(x) <= 1]),
    "with a ray of descent": (x[0], [x[1] + x[2] >= 1, x[1] + x[2] <= 0]),
}
UNBOUNDED = {
    "linear": (x.sum(), []),
    "polyhedron": (x.sum(), [x[0] - x[1] == 1, x[2:] >= 0]),
    "weak penalty": (sg.norm1(x[1:] - x[:-1]) + 0.1 * sg.norm2(x) - x[0], []),
    "flat square": (sg.sum_squares(A[:3] @ x - b[:3]) + sg.norm1(A[3:4] @ x) + x[0], []),
    "maximum": (sg.maximum(x[0] + sg.norm2(x[1:]), 2 * x[0]), []),
    "exponential": (sg.maximum(sg.log_sum_exp(x), x[0] + 1), [x[0] + x[1] <= 3]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", INFEASIBLE)
def test_infeasible(name, method):
    f, constraints = INFEASIBLE[name]
    result = sg.minimize(f, constraints=constraints, method=method)
    assert (result.status, result.success, result.fun) == ("infeasible", False, np.inf)


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize("name", UNBOUNDED)
def test_unbounded(name, method):
    f, constraints = UNBOUNDED[name]
    result = sg.minimize(f, constraints=constraints, method=method)
    assert (result.status, result.lower_bound) == ("unbounded", -np.inf)


NEARLY = {
    "one feasible point": (sg.norm2(x) + sg.norm1(x), [x >= 1, x.sum() <= 5], 5 + 5**0.5),
    "repeated equations": (sg.norm2(x), [x.sum() == 5, 2 * x.sum() == 10], 5**0.5),
    "a far optimum": (-x[0], [1e-6 * x[0] + x[1] <= 1, x[1:] >= 0], -1e6),
    "a far feasible set": (sg.norm_inf(x), [x[0] - x[1] >= 1, (1 + 1e-5) * x[1] >= x[0]], 1e5 + 1),
    "an optimum of zero": (sg.norm1(A[:3] @ x - b[:3]) + sg.norm2(A[3:5] @ x), [], 0.0),
    "the origin": (sg.norm1(A @ x) + sg.norm2(x) + 0.1 * x[0], [], 0.0),
    "no objective": (0, [A[:3] @ x == b[:3], sg.norm2(x) <= 10], 0.0),
}


@pytest.mark.parametrize("method", ["auto", "admm"])
@pytest.mark.parametrize("name", NEARLY)
def test_degenerate_models_are_solved(name, method):
    f, constraints, optimum = NEARLY[name]
    result = sg.minimize(f, constraints=constraints, method=method)
    assert result.success, result.message
    assert result.fun == pytest.approx(optimum, rel=1e-5, abs=1e-10)
    assert result.lower_bound <= optimum + 1e-9 * abs(optimum) + 1e-14


LOOSE = {
    "rows": lambda far: [A @ x <= far, A @ x >= -far],
    "bounds": lambda far: [x <= far, x >= -far],
    "ball": lambda far: [sg.norm2(A @ x) <= far],
    "level": lambda far: [sg.sum_squares(A @ x) + sg.norm1(x) <= far],
}


@pytest.mark.parametrize("far", [1e14, 1e30])
@pytest.mark.parametrize("kind", LOOSE)
def test_a_limit_that_stands_for_none_changes_nothing(kind, far):
    for f, constraints in [
        (sg.norm1(A @ x - b) + sg.norm_inf(x), []),
        (sg.norm_inf(x), [A[:2] @ x == 1]),
        (sg.log_sum_exp(A @ x) + 0.1 * sg.norm_inf(x), []),
    ]:
        optimum = sg.minimize(f, constraints=constraints).fun
        result = sg.minimize(f, constraints=constraints + LOOSE[kind](far))
        assert result.status == "optimal"
        assert result.fun == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("far", [1e14, 1e20])
def test_one_huge_term_excuses_no_error_in_the_others(far):
    f, both = sg.norm1(A @ x - b) + sg.norm_inf(x), np.vstack([A, -A])
    optimum = sg.minimize(f, constraints=[x.sum() == 3]).fun
    for result in (
        sg.minimize(f + sg.relu(both @ x - far), constraints=[x.sum() == 3]),
        sg.minimize(sg.maximum(f, sg.max_entry(both @ x - far)), constraints=[x.sum() == 3]),
        sg.minimize(f + far * abs(x.sum() - 3), max_iter=500),
    ):
        assert result.lower_bound <= optimum * (1 + 1e-9)
        assert not result.success or result.fun == pytest.approx(optimum, rel=1e-5)


def test_one_small_number_does_not_set_the_scale():
    optimum = sg.minimize(sg.norm1(A @ x - b) + sg.norm_inf(x), constraints=[x.sum() >= 0]).fun
    result = sg.minimize(sg.norm1(A @ x - 1e12 * b) + sg.norm_inf(x), constraints=[x.sum() >= 1e-3])
    assert result.status == "optimal"
    assert result.fun == pytest.approx(1e12 * optimum, rel=2e-6)


def test_a_loose_limit_does_not_hide_a_contradiction():
    result = sg.minimize(
        sg.norm_inf(x), constraints=[x.sum() >= 1, 2 * x.sum() <= 1], bounds=(-1e20, 1e20)
    )
    assert result.status == "infeasible"


def test_a_runaway_iterate_lifts_no_bound():
    f = sg.maximum(sg.log_sum_exp(A @ x) + 0.1 * sg.norm_inf(x), x[0])
    result = sg.minimize(f, constraints=LOOSE["rows"](1e30), max_iter=200)
    assert result.lower_bound <= sg.minimize(f).fun + 1e-9


def test_a_fall_along_a_curve_gets_no_bound():
    t = sg.Variable(6)
    result = sg.minimize(t[0], constraints=[t[0] ** 2 <= t[1]])
    assert (result.success, result.lower_bound) == (False, -np.inf)


def test_admm_with_a_step_is_the_textbooks():
    rho, z, u, expected = 2.0, np.zeros(5), np.zeros(5), []
    for _ in range(6):
        expected.append(np.linalg.solve(A.T @ A + rho * np.eye(5), A.T @ b + rho * (z - u)))
        v = expected[-1] + u
        z = np.sign(v) * np.maximum(np.abs(v) - 1 / rho, 0)
        u = v - z
    f = 0.5 * sg.sum_squares(A @ x - b) + sg.norm1(x)
    result = sg.minimize(f, method="admm", step=1 / rho, max_iter=6, tol=0, record=True)
    assert result.history.x[1:] == pytest.approx(np.array(expected))
    assert result.history.step == pytest.approx([1 / rho] * 6)


def test_primal_dual_with_a_step_is_the_textbooks():
    tau, point, y, ahead, expected = 0.1, np.ones(5), np.zeros(12), np.zeros(12), []
    sigma = 1 / (1.02 * tau * np.linalg.norm(A, 2) ** 2)
    for _ in range(6):
        expected.append(point := np.maximum(point - tau * A.T @ ahead, 0))
        y, last = np.clip(y + sigma * (A @ point - b), -1, 1), y
        ahead = 2 * y - last
    options = {"method": "primal_dual", "step": tau, "max_iter": 6, "tol": 0, "record": True}
    result = sg.minimize(sg.norm1(A @ x - b), np.ones(5), bounds=(0, None), **options)
    assert result.history.x[1:] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("method", METHODS)
def test_a_callback_sees_each_step_and_can_stop(method):
    seen = []
    result = sg.minimize(loss, method=method, callback=lambda s: seen.append(s.nit) or s.nit == 3)
    assert (result.status, seen) == ("stopped", [1, 2, 3])


def test_an_oracle_is_refused_with_advice():
    f = sg.oracle(lambda z: (z @ z, 2 * z), x) + loss
    with pytest.raises(ValueError, match="oracle has none"):
        sg.minimize(f, method="admm")


@pytest.mark.parametrize("seed", [29, 35, 145])
def test_a_value_below_the_bound_is_not_called_optimal(seed):
    """The optimum is 0, and points just outside the equations cost less."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 12)
    A = rng.normal(size=(rows, rows + rng.integers(1, 8)))
    b, x = rng.random() * A[:, -1], sg.Variable(A.shape[1])
    cost = -1.0 * (np.arange(x.size) < 2)
    result = sg.minimize(cost @ x, constraints=[A @ x == b], bounds=(0, 3))
    assert result.status == "optimal"
    assert result.fun == pytest.approx(linprog(cost, A_eq=A, b_eq=b, bounds=(0, 3)).fun, abs=1e-10)
