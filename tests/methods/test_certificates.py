"""No method's bound lies above the optimum, at any stop, and success means the optimum."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import subgrad as sg

LOSSES = {
    "squares": (lambda z, y: sg.sum_squares(z - y) / 2, lambda z, y: cp.sum_squares(z - y) / 2),
    "huber": (lambda z, y: 2 * sg.huber(y - z, 0.5), lambda z, y: cp.sum(cp.huber(y - z, 0.5))),
    "logistic": (
        lambda z, y: sg.logistic(np.sign(y) * z, weights=abs(y)),
        lambda z, y: abs(y) @ cp.logistic(-cp.multiply(np.sign(y), z)),
    ),
    "absolute": (lambda z, y: sg.norm1(3 * (z - y)), lambda z, y: 3 * cp.norm1(z - y)),
    "pinball": (
        lambda z, y: sg.pinball(y - z, 0.8),
        lambda z, y: cp.sum(cp.maximum(0.8 * (y - z), 0.2 * (z - y))),
    ),
    "hinge": (
        lambda z, y: sg.hinge(np.sign(y) * z) / 7,
        lambda z, y: cp.sum(cp.pos(1 - cp.multiply(np.sign(y), z))) / 7,
    ),
}
SMOOTH = ["squares", "huber", "logistic"]
PENALTIES = {
    "none": (lambda w: 0, lambda w: 0),
    "l1": (sg.norm1, cp.norm1),
    "ridge": (sg.sum_squares, cp.sum_squares),
    "net": (
        lambda w: sg.norm1(w) + sg.sum_squares(2 * w),
        lambda w: cp.norm1(w) + 4 * cp.sum_squares(w),
    ),
    "groups": (
        lambda w: sg.group_norm(w, [0, 1, 0, 1, 2]) + sg.norm1(w) / 2,
        lambda w: cp.norm2(w[[0, 2]]) + cp.norm2(w[[1, 3]]) + cp.abs(w[4]) + cp.norm1(w) / 2,
    ),
}


def model(loss, penalty, seed):
    """A linear model, with or without an intercept, bounds and a sparse matrix; and its optimum."""
    random = np.random.default_rng([seed, *loss.encode(), *penalty.encode()])
    intercept, bounded, is_sparse = random.integers(2, size=3)
    X = random.normal(size=(40, 5)) * random.uniform(0.5, 2, 5) + random.normal(size=5)
    y = X @ random.normal(size=5) / 3 + 2 * random.normal(size=40)
    matrix = sparse.csr_array(X) if is_sparse else X
    x, v = sg.Variable(5 + intercept), cp.Variable(5 + intercept)

    def write(x, side):
        scores = matrix @ x[:5] + (x[5] if intercept else 0)
        objective = LOSSES[loss][side](scores, y) + 0.3 * PENALTIES[penalty][side](x[:5]) - 1
        return objective, [x[:3] >= -0.1, x[:2] <= 0.2] if bounded else []

    peer, limits = write(v, 1)
    optimum = cp.Problem(cp.Minimize(peer), limits).solve(solver="CLARABEL")
    return *write(x, 0), optimum


def check(result, f, optimum):
    slack = 1e-7 * (1 + abs(optimum))
    assert result.lower_bound <= optimum + slack
    assert result.fun >= optimum - slack
    assert result.fun == pytest.approx(f(result.x), rel=1e-10)
    if result.success:
        assert result.fun <= optimum + 1e-6 * abs(optimum) + slack


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_linear_models_reach_the_engines(loss, penalty):
    for seed in range(2):
        f, constraints, optimum = model(loss, penalty, seed)
        assert sg.explain(f, constraints=constraints).method == "linear_model"
        result = sg.minimize(f, constraints=constraints)
        assert result.status == "optimal"
        check(result, f, optimum)
        check(sg.minimize(f, constraints=constraints, max_iter=2), f, optimum)


@pytest.mark.parametrize("penalty", ["none", "l1", "ridge", "net"])
@pytest.mark.parametrize("loss", SMOOTH)
def test_gradient_methods_never_claim_too_much(loss, penalty):
    for seed in range(2):
        f, constraints, optimum = model(loss, penalty, seed)
        for method in ["ista", "fista"] + ["newton"] * (f.is_smooth and not constraints):
            result = sg.minimize(f, constraints=constraints, method=method, record=True)
            assert result.success
            check(result, f, optimum)
            assert result.history.lower_bound.max() <= optimum + 1e-7 * (1 + abs(optimum))


@pytest.mark.parametrize("loss", ["absolute", "hinge", "huber"])
def test_subgradient_methods_come_close(loss):
    f, constraints, optimum = model(loss, "l1", 0)
    for options in ({}, {"radius": 10}, {"bounds": (-5, 5)}):
        result = sg.minimize(
            f, constraints=constraints, method="subgradient", max_iter=1500, **options
        )
        check(result, f, optimum)
        assert result.fun <= optimum + 0.01 * (1 + abs(optimum))
        assert (result.lower_bound > -np.inf) == bool(options)
    result = sg.minimize(f, constraints=constraints, method="stochastic_subgradient", batch_size=8)
    assert result.fun <= optimum + 0.02 * (1 + abs(optimum))


@pytest.mark.parametrize("step", [None, 0.5, 0.3, sg.steps.Harmonic(1)])
def test_a_radius_that_the_iterates_disprove_proves_nothing(step):
    t = sg.Variable()
    result = sg.minimize(abs(t - 10) + 1, method="subgradient", radius=1, step=step, record=True)
    assert (result.status, result.lower_bound) == ("stalled", -np.inf)
    assert "radius" in result.message
    assert np.all(result.history.lower_bound == -np.inf)


def test_a_true_radius_still_proves():
    x = sg.Variable(2)
    result = sg.minimize(sg.norm1(x - [3, 4]) + 10, method="subgradient", radius=5, tol=1e-2)
    assert result.status == "optimal"
    assert result.lower_bound <= 10


@pytest.mark.parametrize("method", ["fista", "newton"])
@pytest.mark.parametrize("x0", [None, [5.0, -3.0, 1.0]])
def test_separable_classes_have_no_minimiser(method, x0):
    X, x = np.random.default_rng(0).normal(size=(40, 3)), sg.Variable(3)
    f = sg.logistic(np.sign(X @ [1, 2, -1]) * (X @ x))
    assert sg.minimize(f, x0, method=method).status == "unbounded"
    assert sg.minimize(f + 1e-6 * sg.sum_squares(x), x0, method=method).status == "optimal"
