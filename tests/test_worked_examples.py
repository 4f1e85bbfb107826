"""Textbook facts and figures, through the public interface."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import subgrad as sg

t = sg.Variable()
w = sg.Variable(2)
LINE = np.column_stack([np.ones(4), np.arange(4.0)]), np.array([1.0, 3, 2, 5])


def mean_square(X, y):
    return sg.sum_squares(X @ sg.Variable(X.shape[1]) - y) / len(y)


def run(f, x0, method, step, steps, **options):
    return sg.minimize(
        f, x0, method=method, step=step, max_iter=steps, tol=0, record=True, **options
    )


def wine(standardise):
    table = load_wine().data
    X, y = table[:, 1:], table[:, 0]
    X = np.column_stack([np.ones(len(y)), (X - X.mean(0)) / X.std(0) if standardise else X])
    return mean_square(X, y), np.mean((X @ np.linalg.lstsq(X, y)[0] - y) ** 2)


@pytest.mark.parametrize(
    ("f", "at", "ends"),
    [
        (abs(t), 0, (-1, 1)),
        (abs(t), 5, (1, 1)),
        (abs(t), -3, (-1, -1)),
        (sg.relu(t), 0, (0, 1)),
        (sg.relu(t), 5, (1, 1)),
        (sg.relu(t), -2, (0, 0)),
        (sg.hinge(t), 1, (-1, 0)),
        (sg.hinge(t), 0.5, (-1, -1)),
        (sg.hinge(t), 2, (0, 0)),
        (2 * abs(t), 0, (-2, 2)),
        (abs(t) + t**2, 0, (-1, 1)),
        (sg.maximum(t, 2 * t), 0, (1, 2)),
        (sg.maximum(t**2, 2 - t), 1, (-1, 2)),
        (sg.indicator(sg.sets.Box(0, 1), t), 0, (-np.inf, 0)),
    ],
)
def test_subdifferentials_on_the_line(f, at, ends):
    assert f.subdifferential(at).interval() == ends
    assert f.subgradient(at) in f.subdifferential(at)


def test_the_kink_of_abs():
    slopes = abs(t).subdifferential(0.0)
    assert -0.7 in slopes
    assert 2 not in slopes
    assert (str(slopes), slopes.support(1.0), slopes.project(3.0)) == ("[-1, 1]", 1.0, 1.0)
    assert sg.relu(t).subgradient(0.0) == 0
    with pytest.raises(sg.NotConvexError, match="no subgradient"):
        -abs(t)


def test_subdifferentials_in_the_plane():
    assert str(sg.norm1(w).subdifferential([0, 0])) == "[-1, 1] × [-1, 1]"
    assert str(sg.norm1(w).subdifferential([2, 0])) == "{1} × [-1, 1]"
    assert str(sg.norm2(w).subdifferential([0, 0])) == "ball(radius=1)"
    corner = sg.indicator(sg.sets.Box(0, 1), w)
    assert [3, -2] in corner.subdifferential([1, 0])
    assert [3, 2] not in corner.subdifferential([1, 0])
    assert corner.subdifferential([2, 0]).is_empty


def test_a_minimiser_has_zero_among_its_subgradients():
    f = abs(t - 1) + abs(t - 3)
    assert [f.is_minimizer(x) for x in (0.9, 1, 2, 3, 3.1)] == [False, True, True, True, False]
    assert sg.minimize(f).fun == pytest.approx(2, rel=1e-6)
    observations = np.array([1, 3, 100])
    assert sg.norm1(t - observations).is_minimizer(3)
    assert sg.minimize(sg.norm1(t - observations)).x == pytest.approx(3, abs=1e-3)
    assert sg.minimize(sg.sum_squares(t - observations)).x == pytest.approx(104 / 3)


def test_the_checker_catches_automatic_differentiation_at_a_kink():
    def autodiff(x):
        return 2 * max(x, 0) - max(-x, 0), 2.0 * (x > 0) + 1.0 * (x < 0)

    check = sg.check_oracle(autodiff, 0.0)
    assert not check.ok
    assert autodiff(check.y)[0] < autodiff(check.x)[0] + autodiff(check.x)[1] * (check.y - check.x)


@pytest.mark.parametrize(
    ("start", "step", "iterates"),
    [
        (2, [1, 0.5, 0.5], [2, 1, 0.5, 0]),
        (0.2, 1, [0.2, -0.8, 0.2, -0.8]),
        (4, sg.steps.Harmonic(1), [4, 3, 2.5, 13 / 6]),
        (3, 10, [3, -7]),
    ],
)
def test_subgradient_iterates(start, step, iterates):
    result = run(abs(t), start, "subgradient", step, len(iterates) - 1)
    assert_allclose(result.history.x, iterates)
    assert result.x == pytest.approx(min(iterates, key=abs))


def test_the_choice_at_a_kink_is_the_callers():
    assert list(run(abs(t), 0, "subgradient", 1, 1, at_kink=0.5).history.x) == [0, -0.5]


def test_the_radius_bound_is_the_certificate():
    f = sg.norm1(w - [1, -2]) + 1
    result = run(f, [4, 2], "subgradient", sg.steps.InverseSqrt(1), 500, radius=5)
    steps, points = result.history.step, result.history.x[:-1]
    squares = np.array([np.sum(f.subgradient(x) ** 2) for x in points])
    assert result.lower_bound <= 1 <= result.fun
    assert result.gap <= (25 + steps**2 @ squares) / (2 * steps.sum()) + 1e-12
    assert sg.steps.budget(radius=5, lipschitz=10, accuracy=0.1) == 250_000
    assert sg.steps.budget(radius=2, lipschitz=5, accuracy=0.01) == 1_000_000


def test_ista_is_a_gradient_step_and_a_soft_threshold():
    random = np.random.default_rng(0)
    A, b, x0, x = random.normal(size=(20, 8)), random.normal(size=20), np.ones(8), sg.Variable(8)
    f = sg.sum_squares(A @ x - b) / 2 + 2 * sg.norm1(x)
    v = x0 - 0.01 * A.T @ (A @ x0 - b)
    assert_allclose(
        run(f, x0, "ista", 0.01, 1).history.x[1], np.sign(v) * np.maximum(abs(v) - 0.02, 0)
    )
    best = sg.minimize(f, method="fista", tol=1e-13).x
    pull = A.T @ (b - A @ best)
    assert 0 < np.count_nonzero(best) < 8
    assert_allclose(pull[best != 0], 2 * np.sign(best[best != 0]), rtol=1e-6)
    assert np.all(abs(pull[best == 0]) <= 2)


@pytest.mark.parametrize(("method", "power"), [("ista", 1), ("fista", 2)])
def test_proximal_rates_are_the_theorys(method, power):
    # Curvatures spread evenly over many decades leave no linear rate to fall back on.
    x, scales = sg.Variable(300), np.logspace(-5, 0, 300)
    f = sg.sum_squares(scales * (x - 1)) / 2 + 1e-14 * sg.norm1(x)
    values = run(f, np.zeros(300), method, 1.0, 1000).history.fun
    assert np.log10(values[100] / values[1000]) == pytest.approx(power, abs=0.1)


def test_the_subgradient_rate_is_the_theorys():
    x = sg.Variable(200)
    f = sg.norm1(x - np.random.default_rng(0).normal(size=200))
    values = run(f, None, "subgradient", sg.steps.InverseSqrt(1), 2000).history.fun
    assert np.log10(values[:200].min() / values.min()) == pytest.approx(0.5, abs=0.1)


def test_gradient_descent_on_a_line():
    f = mean_square(*LINE)
    history = run(f, [0, 0], "gradient", 0.2, 2).history
    assert_allclose(history.x, [[0, 0], [1.1, 2.2], [0.44, 0.66]])
    assert_allclose(history.fun, [9.75, 4.91, 2.659], atol=1e-3)
    found = sg.diagnose(f)
    assert_allclose(
        [found.mu, found.L, found.condition_number, found.max_step, found.best_step, found.rate],
        [0.595, 8.405, 14.13, 0.238, 0.222, 0.868],
        rtol=2e-3,
    )
    assert found.standardized_condition_number == pytest.approx(1)
    for step, needed in [(0.05, 194), ("1/L", 80), ("2/(L+mu)", 49)]:
        distances = np.linalg.norm(run(f, [0, 0], "gradient", step, 200).history.x - 1.1, axis=1)
        assert np.argmax(distances <= distances[0] / 1000) == needed
    assert found.steps(1e-3) == 49
    diverged = sg.minimize(f, method="gradient", step=0.24)
    assert diverged.status == "diverged"
    assert "0.238" in diverged.message


def test_one_step_arrives():
    X, y = LINE
    standard = np.column_stack([X[:, 0], (X[:, 1] - 1.5) / X[:, 1].std()])
    for result in (
        sg.minimize(mean_square(standard, y), method="gradient", step=0.5),
        sg.minimize(mean_square(X, y), [50, -70], method="newton"),
    ):
        assert (result.nit, result.status, result.fun) == (1, "optimal", pytest.approx(0.675))


def test_descent_reaches_the_solution_of_least_norm():
    X, y = np.column_stack([LINE[0], 2 * LINE[0][:, 1]]), LINE[1]
    result = sg.minimize(mean_square(X, y), method="gradient", step="1/L")
    assert result.success
    assert_allclose(result.x, np.linalg.pinv(X) @ y, atol=1e-4)


@pytest.mark.parametrize(
    ("standardise", "kappa", "excess"),
    [(False, 1.6e8, [1e-1, 9e-2, 2e-2, 1e-2]), (True, 45, [8e-3, 2e-8, 0, 0])],
)
def test_wine_is_slow_until_it_is_standardised(standardise, kappa, excess):
    f, least = wine(standardise)
    assert sg.diagnose(f).condition_number == pytest.approx(kappa, rel=0.04)
    values = run(f, None, "gradient", "1/L", 10_000).history.fun - least
    assert_allclose(values[[10, 100, 1000, 10_000]] / values[0], excess, rtol=0.45, atol=1e-15)


def test_backtracking_on_wine():
    f, _ = wine(standardise=True)
    history = run(f, None, "gradient", sg.steps.Backtracking(), 100).history
    assert Counter(history.step) == {0.0625: 12, 0.125: 41, 0.25: 9, 0.5: 12, 1: 26}
    assert np.linalg.norm(f.gradient(history.x[-1])) == pytest.approx(2e-6, rel=0.3)
    fixed = run(f, None, "gradient", "1/L", 100).x
    assert np.linalg.norm(f.gradient(fixed)) == pytest.approx(1e-3, rel=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_the_guarantees_of_gradient_descent(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(30, 5)) * random.uniform(0.3, 3, 5), random.normal(size=30)
    f, best, k = mean_square(X, y), np.linalg.lstsq(X, y)[0], np.arange(1, 51)
    L, kappa = f.smoothness, f.smoothness / f.strong_convexity
    history = run(f, None, "gradient", "1/L", 50).history
    slopes = np.array([np.sum(f.gradient(x) ** 2) for x in history.x[:-1]])
    assert np.all(-np.diff(history.fun) >= slopes / (2 * L) - 1e-15)
    assert np.all(history.fun[1:] - f(best) <= 2 * L * (best @ best) / k)
    excess = run(f, None, "gradient", "2/(L+mu)", 50).history.fun[1:] - f(best)
    assert np.all(excess <= L / 2 * np.exp(-4 * k / (kappa + 1)) * (best @ best) + 1e-15)


def test_without_convexity_only_a_small_gradient_is_claimed():
    f = sg.oracle(lambda x: (np.sum(1 + np.cos(x)), -np.sin(x)), convex=False, smoothness=1)
    history = run(f, [0.5, -1.0], "gradient", "1/L", 5).history
    assert np.sum(np.sin(history.x[:-1]) ** 2, axis=1).min() <= 2 * history.fun[0] / 5
    result = sg.minimize(f + 1, [0.5, -1.0])
    assert (result.status, result.lower_bound) == ("converged", -np.inf)
    assert_allclose(np.sin(result.x), 0, atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "newton", "gradient", "fista"])
def test_huber_ignores_the_outlier(method):
    y = np.array([1.3, 1.1, 2.2, 3.0, 2.7, 3.6, 3.5, 4.9, 13.0, 5.3])
    result = sg.minimize(sg.huber(w[0] + w[1] * np.arange(10) - y, 1), method=method)
    assert result.success
    assert_allclose(result.x, [0.986, 0.533], atol=1e-3)
