import tracemalloc

import numpy as np
import pytest
from black_boxes import (
    BOUNDED,
    OBJECTIVES,
    REGIONS,
    Counted,
    deviations,
    farthest_point,
    random_problem,
)
from scipy.optimize import linprog

import subgrad as sg
from subgrad.methods.bundle import method, problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.fixture(params=["dense", "linear memory"])
def either_metric(request, monkeypatch):
    if request.param == "linear memory":
        monkeypatch.setattr(method, "MOST_FOR_DENSE_METRIC", 0)


def median_regression(rows=60, size=10):
    """The oracle, and the optimum by linear programming."""
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(rows, size)), rng.normal(size=rows)
    return deviations(A, b), -linprog(b, A_eq=A.T, b_eq=np.zeros(size), bounds=(-1, 1)).fun


@pytest.mark.usefixtures("either_metric")
@pytest.mark.parametrize("region", REGIONS)
def test_agrees_with_clarabel_and_never_proves_too_much(region):
    for seed, objective in enumerate(OBJECTIVES):
        f, constraints, optimum, violation = random_problem(objective, region, 3 + seed % 4, seed)
        result = sg.minimize(f, constraints=constraints, record=True)
        assert result.method == "bundle"
        assert result.fun == pytest.approx(optimum, rel=3e-6)
        assert violation(result.x) < 1e-5
        assert result.success
        assert result.status == "optimal" or region not in BOUNDED
        assert result.history.lower_bound.max() <= optimum + 1e-7 * abs(optimum)


def test_without_a_bound_it_gives_a_valid_aggregate_cut():
    fun, optimum = median_regression()
    result = sg.minimize(sg.oracle(fun), np.zeros(10))
    assert (result.status, result.lower_bound) == ("converged", -np.inf)
    assert result.fun == pytest.approx(optimum, rel=1e-6)
    for stop in (3, 20):
        early = sg.minimize(sg.oracle(fun), np.zeros(10), max_iter=stop)
        assert (early.status, early.nfev) == ("max_iter", stop + 1)
        slope, error = early.info["aggregate_subgradient"], early.info["aggregate_error"]
        for z in result.x + np.random.default_rng(0).normal(size=(100, 10)) * 0.1:
            assert fun(z)[0] >= early.fun - error + slope @ (z - early.x)


@pytest.mark.parametrize("name", ["bundle", "r_algorithm"])
def test_a_radius_gives_a_proof(name):
    fun, optimum = median_regression()
    result = sg.minimize(sg.oracle(fun), np.zeros(10), method=name, radius=10)
    assert result.status == "optimal"
    assert result.lower_bound <= optimum == pytest.approx(result.fun, rel=1e-6)


def test_a_radius_that_is_too_small_is_found_out():
    result = sg.minimize(sg.oracle(median_regression()[0]), np.zeros(10), radius=1e-3)
    assert (result.success, result.lower_bound) == (False, -np.inf)
    assert "radius is too small" in result.message


@pytest.mark.parametrize(("x_unit", "f_unit"), [(1e3, 1), (1e-3, 1), (1, 1e3), (1e9, 1e-12)])
def test_units_do_not_matter(x_unit, f_unit):
    fun, optimum = median_regression()

    def scaled(x):
        value, slope = fun(x / x_unit)
        return f_unit * value, f_unit / x_unit * slope

    plain, other = (sg.minimize(sg.oracle(g), np.zeros(10)) for g in (fun, scaled))
    assert other.fun == pytest.approx(f_unit * optimum, rel=1e-6, abs=0)
    assert other.nfev == pytest.approx(plain.nfev, rel=0.3)


@pytest.mark.parametrize(("steepness", "tol"), [(1e6, 1e-6), (1e4, 1e-4), (100, 1e-2)])
def test_steep_kinks_do_not_hide_a_gentle_slope(steepness, tol):
    A = np.vstack([steepness * np.diff(np.eye(5), axis=0), np.ones(5)])
    f = sg.oracle(deviations(A, np.array([0, 0, 0, 0, 1e3]))) + 1
    result = sg.minimize(f, np.arange(5) * 1e-9, tol=tol)
    assert result.success
    assert result.fun == pytest.approx(1, rel=10 * tol)


def test_tight_tolerance_on_a_curved_problem():
    points = np.vstack([np.eye(6)[:3], -np.eye(6)[:3]]) + 0.5
    result = sg.minimize(sg.oracle(farthest_point(points)), np.arange(6), tol=1e-11)
    assert result.success
    assert result.fun == pytest.approx(1, rel=1e-10)


@pytest.mark.parametrize("start", [0.0, 3.0])
def test_an_optimum_of_zero(start):
    f = sg.oracle(lambda t: (abs(t) + t * t, (1 if t >= 0 else -1) + 2 * t))
    for bounds in (None, (-5, 5)):
        result = sg.minimize(f, start, bounds=bounds)
        assert result.success
        assert isinstance(result.x, float)
        assert result.fun < 1e-10
        assert result.nfev < 40


@pytest.mark.parametrize("name", ["bundle", "r_algorithm"])
@pytest.mark.usefixtures("either_metric")
def test_the_oracle_is_never_called_outside_the_bounds(name):
    fun = Counted(median_regression()[0])
    lower, upper = np.linspace(-0.3, 0.1, 10), np.array([0.1] * 8 + [np.inf, 0.1])
    result = sg.minimize(sg.oracle(fun), np.full(10, 5), bounds=(lower, upper), method=name)
    assert result.success
    assert result.nfev == len(fun.points)
    assert np.all((lower <= fun.points) & (fun.points <= upper))


def test_a_model_for_each_term_saves_calls():
    rng = np.random.default_rng(1)
    A, b = rng.normal(size=(300, 12)), rng.normal(size=300)
    whole = sg.minimize(sg.oracle(deviations(A, b)), np.zeros(12))
    terms = [sg.oracle(deviations(A[[k]], b[[k]])) for k in range(300)]
    apart = sg.minimize(sum(terms), np.zeros(12))
    assert apart.fun == pytest.approx(whole.fun, rel=1e-6)
    assert apart.nfev < whole.nfev / 3


def test_matrix_and_complex_variables():
    target = np.array([[1 + 2j, -1j], [3, 1 - 1j]])
    z = sg.Variable((2, 2), complex=True)
    f = sg.oracle(lambda w: (abs(w - target).sum(), np.sign(w - target)), z)
    result = sg.minimize(f, constraints=[z[0, 0] == 1j])
    assert result.fun == pytest.approx(2**0.5, rel=1e-5)
    assert result.x == pytest.approx(np.array([[1j, -1j], [3, 1 - 1j]]), abs=1e-4)
    assert result.info["aggregate_subgradient"].shape == (2, 2)


@pytest.mark.parametrize("name", ["bundle", "r_algorithm"])
def test_unbounded(name):
    f = sg.oracle(lambda x: (abs(x[0]) - x[1], np.array([np.sign(x[0]), -1])))
    result = sg.minimize(f, [1, 0], method=name)
    assert (result.status, result.success) == ("unbounded", False)
    assert result.nfev < 300


@pytest.mark.usefixtures("either_metric")
def test_infeasible():
    x = sg.Variable(10)
    f = sg.oracle(median_regression()[0], x)
    for constraints in (
        [x >= 0, x.sum() <= -1],
        [x.sum() == 1, 2 * x.sum() == 1],
        [sg.norm2(x) <= 1, x.sum() >= 4],
        [sg.norm2(x) <= 1, sg.norm2(x - 1) <= 1],
    ):
        result = sg.minimize(f, constraints=constraints)
        assert (result.status, result.fun, result.lower_bound) == ("infeasible", np.inf, -np.inf)
        assert result.nit >= 0


def test_cuts_that_contradict_convexity_are_reported_and_prove_nothing():
    def wavy(x):
        return (x * x / 10 + np.cos(3 * x)).sum(), x / 5 - 3 * np.sin(3 * x)

    def wrong_sign(x):
        return abs(x).sum(), -np.sign(x)

    for fun in (wavy, wrong_sign):
        result = sg.minimize(sg.oracle(fun), [0.3, 4.0], bounds=(-9, 9))
        assert not result.success
        assert "not convex" in result.message
        assert result.lower_bound == -np.inf


def test_single_precision_is_not_taken_for_non_convexity():
    rng = np.random.default_rng(2)
    A, b = rng.normal(size=(60, 10)), rng.normal(size=60)
    single = deviations(A.astype(np.float32), b.astype(np.float32))
    result = sg.minimize(sg.oracle(lambda x: single(x.astype(np.float32))), np.zeros(10))
    assert result.success
    assert result.fun == pytest.approx(sg.minimize(sg.oracle(deviations(A, b)), np.zeros(10)).fun)


@pytest.mark.parametrize("name", ["bundle", "r_algorithm"])
def test_the_best_point_survives_an_error_and_an_interrupt(name):
    def failing(error):
        counted = Counted(median_regression()[0])

        def fun(x):
            if len(counted.values) == 15:
                raise error
            return counted(x)

        return sg.oracle(fun), counted

    f, counted = failing(KeyboardInterrupt)
    result = sg.minimize(f, np.zeros(10), method=name)
    assert (result.status, result.fun) == ("stopped", min(counted.values))
    f, counted = failing(OSError("the solver went away"))
    with pytest.raises(OSError, match="went away") as raised:
        sg.minimize(f, np.zeros(10), method=name)
    assert raised.value.result.fun == min(counted.values)


def test_an_overflow_shortens_the_step():
    def steep(t):
        with np.errstate(over="ignore"):
            return np.expm1(1e4 * t) - 3e4 * t, 1e4 * np.exp(1e4 * t) - 3e4

    assert sg.minimize(sg.oracle(steep), 0.0).fun == pytest.approx(2 - 3 * np.log(3), rel=1e-6)
    with pytest.raises(ValueError, match="bounds="):
        sg.minimize(sg.oracle(lambda t: (t if t >= 1 else np.inf, 1.0)), 2.0)


@pytest.mark.parametrize("name", ["bundle", "r_algorithm"])
@pytest.mark.parametrize("nested", [False, True])
def test_an_overflow_is_survived_in_any_form_and_place(name, nested):
    def steep(t):
        with np.errstate(over="ignore"):
            return [np.array(np.expm1(1e4 * t) - 3e4 * t), 1e4 * np.exp(1e4 * t) - 3e4]

    t = sg.Variable()
    f = sg.maximum(sg.oracle(steep, t), t - 9) if nested else sg.oracle(steep, t)
    assert sg.minimize(f, method=name).fun == pytest.approx(2 - 3 * np.log(3), rel=1e-6)


def test_an_oracle_in_a_constraint_is_called_once_a_step():
    fun = Counted(farthest_point(np.zeros((1, 30))))
    x = sg.Variable(30)
    result = sg.minimize(x.sum(), constraints=[sg.oracle(fun, x) <= 30])
    assert result.fun == pytest.approx(-30, rel=3e-6)
    assert len(fun.points) == result.nfev < 100


def test_an_oracle_may_reuse_its_arrays_and_write_to_x():
    fun, optimum = median_regression()
    buffer = np.empty(10)

    def careless(x):
        value, buffer[:] = fun(x)
        x[:] = np.nan
        return value, buffer

    assert sg.minimize(sg.oracle(careless), np.zeros(10)).fun == pytest.approx(optimum, rel=1e-6)


def test_cuts_are_merged_when_there_is_no_room(monkeypatch):
    monkeypatch.setattr(problem, "_MOST_ENTRIES", 0)
    fun, optimum = median_regression(rows=80, size=30)
    result = sg.minimize(sg.oracle(fun), np.zeros(30), radius=5, tol=1e-4)
    assert result.status == "optimal"
    assert result.lower_bound <= optimum <= result.fun


def test_many_variables_take_linear_memory():
    size = 100_000
    target = np.linspace(-1, 2, size)

    def distance(x):
        length = np.linalg.norm(x - target)
        return length, (x - target) / length

    sg.minimize(sg.oracle(distance), np.zeros(size), bounds=(0, 1), max_iter=2)
    tracemalloc.start()
    result = sg.minimize(sg.oracle(distance), np.zeros(size), bounds=(0, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == "optimal"
    assert result.fun == pytest.approx(distance(target.clip(0, 1))[0], rel=1e-6)
    assert peak < 150 * 8 * size


def test_the_r_algorithm_agrees_with_clarabel():
    for seed, objective in enumerate(OBJECTIVES):
        region = ["free", "positive", "box"][seed % 3]
        f, constraints, optimum, _ = random_problem(objective, region, 6, seed)
        result = sg.minimize(f, constraints=constraints, method="r_algorithm", record=True)
        assert result.success
        assert result.fun == pytest.approx(optimum, rel=3e-6)
        assert len(result.history.fun) == result.nfev


def test_refusals():
    f = sg.oracle(median_regression()[0])
    with pytest.raises(ValueError, match="no constraints but bounds"):
        sg.minimize(f, np.zeros(10), constraints=[sg.sets.Ball()], method="r_algorithm")
    with pytest.raises(ValueError, match="square matrix"):
        sg.minimize(f, np.zeros(10**5), method="r_algorithm")
    with pytest.raises(sg.NotConvexError):
        sg.minimize(sg.oracle(lambda t: (t**3, 3 * t**2), convex=False), 1.0, method="bundle")
