import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import subgrad as sg
from subgrad.sets import Ball, Simplex

random = np.random.default_rng(0)
A, b = random.normal(size=(30, 8)), random.normal(size=30)
t, x = sg.Variable(), sg.Variable(8)
SQUARES = sg.sum_squares(A @ x - b) / 2
BEST = np.linalg.lstsq(A, b)[0]


@pytest.mark.parametrize(
    ("step", "sizes"),
    [
        (sg.steps.Constant(0.5), [0.5, 0.5, 0.5]),
        (sg.steps.ConstantLength(0.5), [0.25, 0.25, 0.25]),
        (sg.steps.InverseSqrt(1), [1, 2**-0.5, 3**-0.5]),
        (sg.steps.Adaptive(2), [1, 2**-0.5, 3**-0.5]),
        (lambda k: k + 1, [1, 2, 3]),
        (np.array([3.0, 2.0]), [3, 2]),
    ],
)
def test_step_rules(step, sizes):
    result = sg.minimize(2 * abs(t), 100, method="subgradient", step=step, max_iter=3, record=True)
    assert_allclose(result.history.step, sizes)
    assert result.status == "max_iter"
    assert result.info["average"] == pytest.approx(np.average(result.history.x[:-1], weights=sizes))


@pytest.mark.parametrize("step", [0, -1, [1, 0], np.nan, "armijo", sg.steps.Backtracking()])
def test_unsound_steps_are_refused(step):
    with pytest.raises(ValueError, match=r"(?i)step|line search"):
        sg.minimize(abs(t), 1, method="subgradient", step=step)


@pytest.mark.parametrize("optimum", [3, None])
def test_polyak_steps_converge_on_a_sharp_minimum(optimum):
    f = sg.norm1(A @ (x - 1)) + 3
    result = sg.minimize(f, method="subgradient", step=sg.steps.Polyak(optimum), max_iter=4000)
    assert result.fun == pytest.approx(3, rel=1e-6)
    assert result.status == ("max_iter" if optimum is None else "converged")


@pytest.mark.parametrize(
    ("constraints", "holds"),
    [
        (Ball(0.1), lambda v: v @ v <= 0.01 + 1e-15),
        (Simplex(), lambda v: v.min() >= 0 and abs(v.sum() - 1) < 1e-14),
        ([x >= 0, x.sum() == 1], lambda v: v.min() >= 0 and abs(v.sum() - 1) < 1e-14),
        (sg.norm1(x) <= 0.3, lambda v: abs(v).sum() <= 0.3 + 1e-15),
        (A[:3] @ x == b[:3], lambda v: np.allclose(A[:3] @ v, b[:3], atol=1e-13)),
        ([A[:5] @ x <= -1, x[0] == 1], lambda v: np.all(A[:5] @ v <= -1 + 1e-13)),
    ],
)
def test_every_iterate_is_projected(constraints, holds):
    slow, quick = (
        sg.minimize(SQUARES, constraints=constraints, method=method, max_iter=600, record=True)
        for method in ("subgradient", "fista")
    )
    assert all(map(holds, [*slow.history.x, *quick.history.x]))
    assert quick.success
    assert slow.lower_bound <= quick.fun * (1 + 1e-12)
    assert slow.fun == pytest.approx(quick.fun, rel=1e-2)


def test_a_blocked_step_proves_the_optimum():
    result = sg.minimize(abs(t), 3, bounds=(1, None), method="subgradient", step=1)
    assert (result.x, result.status) == (1, "optimal")


def test_memory_does_not_grow_with_the_steps():
    f = sg.norm1(sg.Variable(1000) - 0.3)
    tracemalloc.start()
    sg.minimize(f, method="subgradient", step=1, max_iter=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 8000


@pytest.mark.parametrize("method", ["gradient", "ista", "fista", "subgradient"])
def test_a_step_costs_one_product_each_way(method):
    counts = {"A": 0, "transpose": 0}

    def counted(name, matrix):
        def product(v):
            counts[name] += 1
            return matrix @ v

        return product

    operator = LinearOperator(A.shape, counted("A", A), counted("transpose", A.T), dtype=float)
    f = sg.sum_squares(operator @ x - b) + (method != "gradient") * sg.norm1(x)
    sg.minimize(f, method=method, step=1e-4, max_iter=100, tol=0)
    assert all(100 <= count <= 101 for count in counts.values())


def test_a_linear_svm_trains_by_mini_batches():
    X = random.normal(size=(2000, 8))
    y = np.sign(X @ BEST + 0.05 * random.normal(size=2000))
    f = sg.hinge(y * (X @ x)) / 2000 + 0.005 * sg.sum_squares(x)
    runs = [
        sg.minimize(f, method="stochastic_subgradient", max_iter=1000, seed=s) for s in (1, 1, 2)
    ]
    assert runs[0].fun == runs[1].fun != runs[2].fun
    assert runs[0].fun == pytest.approx(sg.minimize(f).fun, rel=0.01)
    assert runs[0].nit == 1000


def test_a_full_batch_is_the_subgradient_method():
    options = {"step": [0.01, 0.02, 0.03], "record": True}
    f = sg.norm1(A @ x - b) + sg.norm1(x)
    batched = sg.minimize(f, method="stochastic_subgradient", batch_size=30, **options)
    assert_allclose(batched.history.x, sg.minimize(f, method="subgradient", **options).history.x)


def test_the_grid_takes_its_largest_stable_step():
    result = sg.minimize(SQUARES, method="gradient", step=sg.steps.LogGrid(), record=True)
    assert result.history.step[0] < 2 / SQUARES.smoothness < 10 * result.history.step[0]


def test_stopping_rules():
    def descend(stop):
        return sg.minimize(SQUARES, method="gradient", step=1e-3, tol=0, record=True, stop=stop)

    slopes = [
        np.linalg.norm(SQUARES.gradient(v))
        for v in descend(sg.stopping.GradientNorm(0.1)).history.x
    ]
    assert slopes[-1] <= 0.1 < slopes[-2]
    values = descend(sg.stopping.RelativeDecrease(1e-4)).history.fun
    assert values[-2] - values[-1] <= 1e-4 * values[-1] < values[-3] - values[-2]
    early = descend(sg.stopping.Validation(lambda v: np.sum((v - BEST / 2) ** 2), patience=5))
    assert_allclose(early.x, early.history.x[-6])


@pytest.mark.parametrize("method", ["gradient", "fista", "newton"])
@pytest.mark.parametrize(("x_unit", "f_unit"), [(1e-6, 1e9), (1e8, 1e-12)])
def test_units_do_not_matter(method, x_unit, f_unit):
    result = sg.minimize(f_unit * sg.huber(A @ x / x_unit - b, 0.3), method=method)
    plain = sg.minimize(sg.huber(A @ x - b, 0.3), method=method)
    assert result.success
    assert result.fun == pytest.approx(f_unit * plain.fun, rel=1e-6)
    assert result.nit <= 2 * plain.nit


@pytest.mark.parametrize("method", ["auto", "gradient", "fista", "newton"])
def test_an_optimum_of_zero_and_none_at_all(method):
    assert sg.minimize(sg.sum_squares(A @ (x - 1)), method=method).success
    assert sg.minimize(sg.sum_squares(A @ x), np.ones(8), method=method).success
    assert sg.minimize(SQUARES, BEST, method=method).success
    assert sg.minimize(sg.huber(x[1:]) + x[0], method=method).status == "unbounded"
    assert sg.minimize(sg.huber(x) + 2 * x[0], method=method).status == "unbounded"


def test_complex_problems():
    M, z = A + 1j * A[::-1], sg.Variable(8, complex=True)
    assert_allclose(sg.minimize(sg.sum_squares(M @ z - b)).x, np.linalg.lstsq(M, b)[0])
    stacked = np.vstack([M.real, M.imag]), np.append(b, 0 * b)
    assert_allclose(sg.minimize(sg.sum_squares(M @ x - b)).x, np.linalg.lstsq(*stacked)[0])
    result = sg.minimize(sg.sum_squares(M @ z - b) / 2 + 5 * sg.norm1(z), method="fista", tol=1e-13)
    pull, used = M.conj().T @ (b - M @ result.x), result.x != 0
    assert 0 < used.sum() < 8
    assert_allclose(pull[used], 5 * np.sign(result.x[used]), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "f", "advice"),
    [
        ("gradient", sg.norm1(x), "has kinks"),
        ("newton", sg.norm1(x), "smooth"),
        ("fista", sg.norm1(A @ x), "exact prox"),
        ("stochastic_subgradient", sg.norm2(x), "rows"),
        ("simplex", sg.norm1(x), "no method"),
    ],
)
def test_a_method_that_does_not_fit_says_what_does(method, f, advice):
    with pytest.raises(ValueError, match=f"{advice}.*auto"):
        sg.minimize(f, method=method)


def test_huge_means_are_not_mistaken_for_convergence():
    X = np.column_stack([A[:, 1:] + 1e8, np.ones(30)])
    centred = X - np.append(np.full(7, 1e8), 0)
    least = np.sum((centred @ np.linalg.lstsq(centred, b)[0] - b) ** 2)
    for matrix in (X, aslinearoperator(X)):
        result = sg.minimize(sg.sum_squares(matrix @ x - b))
        assert (result.success, result.fun) == (True, pytest.approx(least, rel=1e-6))
    assert not sg.minimize(sg.sum_squares(X @ x - b), method="fista", max_iter=500).success


def test_a_vanishing_step_is_not_convergence():
    def kinked(v):
        across = np.sign(v[0] - v[1])
        return abs(v[0]) + 3 * abs(v[0] - v[1]), [np.sign(v[0]) + 3 * across, -3 * across]

    assert sg.minimize(sg.oracle(kinked), [3, 1.3], method="gradient").status == "stalled"
    assert (
        sg.minimize(SQUARES + sg.norm1(x), np.ones(8), method="ista", step=1e-30).status
        == "stalled"
    )


def test_contradictions_are_infeasible():
    for constraints in ([x >= 1, x <= 0], sg.norm2(x) <= -1):
        assert sg.minimize(SQUARES, constraints=constraints).status == "infeasible"


@pytest.mark.parametrize("atom", [sg.logistic, sg.log_sum_exp, sg.huber])
def test_newton_crosses_regions_without_curvature(atom):
    e = A @ x - 1e4 * b
    f = atom(e) + atom(-e)
    result = sg.minimize(f, method="newton", tol=1e-9)
    assert result.success
    assert_allclose(f.gradient(result.x), 0, atol=1e-3)


def test_newton_finds_no_minimum_where_there_is_none():
    assert sg.minimize(sg.log_sum_exp(x), method="newton").status == "unbounded"
    assert not sg.minimize(sg.logistic(t), method="newton").success


def test_an_optimum_that_is_undercut_is_no_success():
    result = sg.minimize(abs(sg.Variable()), 1.0, method="subgradient", step=sg.steps.Polyak(5))
    assert result.status == "stalled"
    assert "below the given optimum" in result.message


@pytest.mark.parametrize("method", ["gradient", "fista"])
@pytest.mark.parametrize("distance", [1e6, 1e12, 1e17])
def test_a_distant_start_does_not_pass_for_convergence(method, distance):
    generator = np.random.default_rng(0)
    matrix, target = generator.normal(size=(20, 2)), generator.normal(size=20)
    f = sg.sum_squares(matrix @ sg.Variable(2) - target)
    result = sg.minimize(f, [distance, distance / 1000], method=method)
    assert result.success
    assert result.fun == pytest.approx(np.linalg.lstsq(matrix, target)[1][0], rel=1e-5)
