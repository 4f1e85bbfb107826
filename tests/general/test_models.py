"""Particular models, each with an answer that is known another way."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.optimize import isotonic_regression, linprog
from scipy.sparse.linalg import LinearOperator

import subgrad as sg
from subgrad import sets

METHODS = ["interior_point", "admm", "primal_dual"]


def regression(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    A, truth = rng.standard_normal((rows, columns)), np.zeros(columns)
    truth[2:5], truth[5:8] = 2.0, -2.0
    return A, A @ truth + 0.5 * rng.standard_normal(rows), sg.Variable(columns)


def cvxpy_optimum(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL")


def assert_proved(result, optimum, rel=2e-6):
    assert result.status == "optimal", result.message
    assert result.fun == pytest.approx(optimum, rel=rel)
    assert result.lower_bound <= optimum + 1e-7 * abs(optimum)


def chebyshev_optimum(A, b):
    ones = np.ones((len(A), 1))
    rows, cost = np.block([[A, -ones], [-A, -ones]]), np.append(np.zeros(A.shape[1]), 1.0)
    return linprog(cost, rows, np.concatenate([b, -b]), bounds=(None, None)).fun


@pytest.mark.parametrize("shape", [(300, 80), (30, 700)], ids=["tall", "wide"])
@pytest.mark.parametrize("method", METHODS)
def test_fused_lasso_under_constraints(shape, method):
    (A, b, x), v = regression(*shape), cp.Variable(shape[1])
    f = 0.5 * sg.sum_squares(A @ x - b) + 20 * sg.norm1(x) + 5 * sg.total_variation(x)
    result = sg.minimize(f, constraints=[x.sum() == 1, x <= 1.5], method=method)
    g = 0.5 * cp.sum_squares(A @ v - b) + 20 * cp.norm1(v) + 5 * cp.tv(v)
    assert_proved(result, cvxpy_optimum(g, [cp.sum(v) == 1, v <= 1.5]))
    assert result.x.max() <= 1.5
    assert result.x.sum() == pytest.approx(1, abs=1e-5)
    if method == "interior_point":
        assert np.array_equal(result.x == 0, np.abs(v.value) < 1e-5)


@pytest.mark.parametrize("shape", [(300, 80), (30, 700)], ids=["tall", "wide"])
def test_norms_and_budgets_of_dense_rows(shape):
    (A, b, x), v = regression(*shape), cp.Variable(shape[1])
    f = sg.norm2(A @ x - b) + sg.group_norm(x, np.arange(shape[1]) // 4)
    limits = [sg.norm1(x) <= 8, sg.relu(A @ x) <= 30, sg.norm2(x) <= 2 + x[2]]
    g = cp.norm2(A @ v - b) + cp.sum(cp.norm(cp.reshape(v, (-1, 4), order="C"), axis=1))
    theirs = [cp.norm1(v) <= 8, cp.sum(cp.pos(A @ v)) <= 30, cp.norm2(v) <= 2 + v[2]]
    result = sg.minimize(f, constraints=limits, tol=1e-8, method="interior_point")
    assert_proved(result, cvxpy_optimum(g, theirs))
    assert result.info["methods"] == ["interior_point"]


def test_chebyshev_fit_and_its_multipliers():
    A, b, x = regression(400, 60)
    result = sg.minimize(sg.norm_inf(A @ x - b))
    assert_proved(result, chebyshev_optimum(A, b))
    (y,) = result.dual
    assert np.abs(y).sum() <= 1 + 1e-12
    assert np.abs(A.T @ y).max() < 1e-12
    assert -b @ y == pytest.approx(result.lower_bound)


def test_monomials_fit_as_well_as_an_orthogonal_basis():
    t = np.linspace(0, 1, 200)
    b, x = np.abs(t - 0.4), sg.Variable(13)
    best = chebyshev_optimum(np.polynomial.chebyshev.chebvander(2 * t - 1, 12), b)
    result = sg.minimize(sg.norm_inf(np.vander(t, 13) @ x - b))
    assert result.success
    assert result.fun == pytest.approx(best, rel=1e-5)


def test_huge_means_and_repeated_columns_change_nothing():
    A, b, _ = regression(60, 8)
    best = chebyshev_optimum(np.column_stack([A, np.ones(60)]), b)
    raw, x = np.column_stack([A + 1e6, 1e-4 * (A[:, 0] + 1e6), np.zeros(60)]), sg.Variable(11)
    assert_proved(sg.minimize(sg.norm_inf(raw @ x[:-1] + x[-1] - (b + 1e7))), best)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("size", "worth"), [(1e-9, 1e12), (1e9, 1e-12)])
def test_units_change_nothing(method, size, worth):
    A, b, x = regression(30, 10)

    def solve(size, worth):
        f = sg.norm1(A @ x - size * b) + sg.norm2(x) + sg.sum_squares(x) / size
        limits = [x >= -size, x <= 1e20 * size, sg.norm1(x) + sg.norm2(x) <= 9 * size]
        return sg.minimize(worth * f, constraints=limits, method=method)

    assert_proved(solve(size, worth), size * worth * solve(1.0, 1.0).fun)


def test_a_long_banded_model():
    y = np.linspace(0, 1, 5000) + np.random.default_rng(0).normal(0, 0.1, 5000)
    x = sg.Variable(y.size)
    result = sg.minimize(sg.sum_squares(x - y), constraints=[x[1:] >= x[:-1]])
    assert_proved(result, np.sum((isotonic_regression(y).x - y) ** 2))


def test_a_sparse_model_with_an_intercept():
    rng = np.random.default_rng(0)
    A = sparse.random_array((900, 600), density=0.003, random_state=rng).tocsr()
    b, x, v = rng.standard_normal(900), sg.Variable(601), cp.Variable(601)
    result = sg.minimize(sg.norm1(A @ x[:-1] + x[-1] - b) + sg.norm2(x), constraints=[x.sum() == 1])
    g = cp.norm1(A @ v[:-1] + v[-1] - b) + cp.norm2(v)
    assert_proved(result, cvxpy_optimum(g, [cp.sum(v) == 1]))


def test_a_large_operator_is_never_written_out():
    n, products = 8000, []

    def blur(v):
        products.append(1)
        return np.convolve(v.ravel(), [0.2, 0.6, 0.2], "same")

    b, x = np.random.default_rng(0).standard_normal(n), sg.Variable(n)
    matrix = sparse.diags_array([0.2, 0.6, 0.2], offsets=[-1, 0, 1], shape=(n, n))
    hidden, explicit = (
        sg.minimize(
            sg.huber(A @ x - b) + 0.3 * sg.norm1(x) + sg.norm2(x),
            constraints=[x[1:] - x[:-1] <= 1],
            tol=1e-5,
        )
        for A in (LinearOperator((n, n), blur, blur, dtype=float), matrix)
    )
    assert hidden.success
    assert hidden.lower_bound <= explicit.fun
    assert hidden.fun == pytest.approx(explicit.fun, rel=2e-5)
    assert len(products) < n


def test_an_image_model_is_solved_with_transforms():
    rng = np.random.default_rng(0)
    image = np.kron(rng.random((4, 4)), np.ones((25, 25))) + rng.normal(0, 0.1, (100, 100))
    x = sg.Variable(image.shape)
    f = 0.5 * sg.sum_squares(x - image) + 0.05 * sg.total_variation(x)
    best = sg.imaging.denoise_tv(image, 0.05, tol=1e-5)
    # The ball holds the denoised image, so it changes the method and not the answer.
    result = sg.minimize(f, constraints=[sg.norm2(x) <= 100], tol=1e-3)
    assert result.info["methods"] == ["admm"]
    assert result.status == "optimal"
    assert result.lower_bound <= best.fun
    assert best.lower_bound <= result.fun <= 1.001 * best.fun


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_mesh_is_factorised_in_any_order(shuffled):
    rng, x, v = np.random.default_rng(0), sg.Variable(1600), cp.Variable(1600)
    D = sg.operators.Differences((40, 40)).tosparse()
    D, b = D[:, rng.permutation(1600)] if shuffled else D, rng.standard_normal(1600)
    f = sg.norm1(D @ x) + 2 * sg.norm1(x - b)
    result = sg.minimize(f, constraints=[x.sum() == 100], method="interior_point")
    g = cp.norm1(D @ v) + 2 * cp.norm1(v - b)
    assert_proved(result, cvxpy_optimum(g, [cp.sum(v) == 100]))
    assert result.info["methods"] == ["interior_point"]


def test_an_image_model_that_crawls_is_finished_early():
    rng, x = np.random.default_rng(0), sg.Variable((100, 100))
    image = np.pad(np.ones((50, 50)), 25) + 0.1 * rng.standard_normal((100, 100))
    f = sg.total_variation(x) + sg.norm1(x - image)
    result = sg.minimize(f)
    assert result.status == "optimal"
    assert result.fun == pytest.approx(f(result.x))
    assert result.info["methods"] == ["admm", "interior_point"]
    assert result.nit < 1000


def test_matrix_completion():
    rng = np.random.default_rng(0)
    truth, seen = np.outer(*rng.standard_normal((2, 30))), rng.random((30, 30)) < 0.6
    x = sg.Variable(truth.shape)
    result = sg.minimize(sg.nuclear_norm(x), constraints=[x[seen] == truth[seen]])
    assert_proved(result, np.linalg.norm(truth, "nuc"))


SETS = {
    "ball": (sets.Ball(2, center=np.ones(8)), lambda v: [cp.norm2(v - 1) <= 2]),
    "simplex": (sets.Simplex(), lambda v: [v >= 0, cp.sum(v) == 1]),
    "halfspace": (sets.Halfspace(np.arange(8), -40), lambda v: [np.arange(8) @ v <= -40]),
    "affine": (sets.AffineSet(np.ones((2, 8)), [3, 3]), lambda v: [cp.sum(v) == 3]),
    "hull": (sets.ConvexHull(2 * np.eye(8)), lambda v: [v >= 0, cp.sum(v) == 2]),
    "l1 ball": (sets.L1Ball(2), lambda v: [cp.norm1(v) <= 2]),
    "sum": (
        sets.Box(-np.ones(8), 1) + sets.Ball(0.5),
        lambda v: [cp.norm2(cp.pos(cp.abs(v) - 1)) <= 0.5],
    ),
    "image": (2 * np.eye(8) @ sets.L1Ball(1), lambda v: [cp.norm1(v) <= 2]),
}


@pytest.mark.parametrize("name", SETS)
def test_sets_as_constraints(name):
    (A, b, x), v, (region, written_out) = regression(20, 8), cp.Variable(8), SETS[name]
    result = sg.minimize(sg.norm1(A @ x - b), constraints=[region])
    assert_proved(result, cvxpy_optimum(cp.norm1(A @ v - b), written_out(v)))


def test_a_simplex_gets_exact_zeros_and_an_exact_sum():
    A, b, x = regression(20, 8)
    f = sg.norm_inf(A @ x - b) + sg.indicator(sets.Simplex(), x)
    result = sg.minimize(f)
    assert f(result.x) == pytest.approx(result.fun)
    assert np.all((result.x == 0) | (result.x > 1e-4))


@pytest.mark.parametrize("method", ["auto", "admm", "primal_dual"])
def test_envelopes_and_conjugates(method):
    (A, b, x), v, u = regression(20, 8), cp.Variable(8), cp.Variable(8)
    loss, same = sg.norm1(A @ x - b), cp.norm1(A @ v - b)
    cases = [
        (sg.moreau_envelope(sg.norm2(x - 1), 2.0), cp.norm2(u - 1) + cp.sum_squares(u - v) / 4, []),
        (sg.conjugate(sg.huber(x, 1.5)), cp.sum_squares(v) / 2, [cp.abs(v) <= 1.5]),
        (
            sg.conjugate(sg.norm1(x) + sg.sum_squares(x)),
            cp.sum_squares(cp.pos(cp.abs(v) - 1)) / 4,
            [],
        ),
        (sg.conjugate(sg.log_sum_exp(x)), -cp.sum(cp.entr(v)), [cp.sum(v) == 1]),
    ]
    for f, g, limits in cases:
        result = sg.minimize(loss + f, method=method)
        assert_proved(result, cvxpy_optimum(same + g, limits))
        assert (loss + f)(result.x) == pytest.approx(result.fun)


def test_a_real_variable_under_a_complex_matrix():
    rng = np.random.default_rng(0)
    A, x, v = rng.standard_normal((12, 5, 2)) @ [1, 1j], sg.Variable(5), cp.Variable(5)
    result = sg.minimize(sg.norm_inf(A @ x - 1j - 1), constraints=[A[0] @ x == 1])
    assert_proved(result, cvxpy_optimum(cp.max(cp.abs(A @ v - 1j - 1)), [A[0] @ v == 1]))
    assert result.x.dtype == float


def test_a_badly_scaled_smooth_model_is_finished_after_fista():
    A, b, x = regression(40, 12)
    A, v = A * np.logspace(-3, 3, 12), cp.Variable(12)
    result = sg.minimize(sg.sum_squares(A @ x - b) + sg.norm_inf(x) / 100, record=True)
    assert_proved(result, cvxpy_optimum(cp.sum_squares(A @ v - b) + cp.norm_inf(v) / 100))
    assert result.info["methods"][0] == "fista"
    assert len(result.history.x) == len(result.history.step) + 1 == result.nit + 1


def test_deblurring_under_a_sign_constraint_is_proved():
    def blur(v):
        return gaussian_filter(v.reshape(72, 72), 0.7).ravel()

    rng, x = np.random.default_rng(0), sg.Variable((72, 72))
    image = np.kron(rng.random((4, 4)) > 0.5, np.ones((18, 18)))
    B = LinearOperator((x.size, x.size), blur, blur, dtype=float)
    f = (
        sg.sum_squares(B @ x - blur(image) - rng.normal(0, 0.1, x.size))
        + sg.total_variation(x) / 20
    )
    result = sg.minimize(f, bounds=(0, None), tol=1e-3)
    assert (result.status, result.info["methods"]) == ("optimal", ["primal_dual"])
    assert result.lower_bound <= f(sg.minimize(f, bounds=(0, None), tol=0, max_iter=600).x)


@pytest.mark.parametrize("shape", [(40, 50), (3, 900)], ids=["square", "long"])
def test_transport_is_solved_in_the_space_of_its_constraints(shape):
    rng, x, v = np.random.default_rng(0), sg.Variable(shape), cp.Variable(shape)
    cost, (supply, demand) = rng.random(shape), (rng.dirichlet(np.ones(n)) for n in shape)
    limits = [x.sum(1) == supply, x.sum(0) == demand, x >= 0]
    result = sg.minimize((cost * x).sum(), constraints=limits, method="interior_point")
    theirs = [v.sum(1) == supply, v.sum(0) == demand, v >= 0]
    assert_proved(
        result, cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, v))), theirs).solve("SCIPY")
    )
    assert result.info["methods"] == ["interior_point"]


@pytest.mark.parametrize(
    ("shape", "atom", "methods"),
    [
        ((20, 8), sg.norm2, ["clarabel"]),
        ((2400, 900), sg.norm2, ["primal_dual"]),
        ((2400, 900), sg.norm_inf, ["primal_dual", "interior_point"]),
    ],
)
def test_shortcuts_agree_with_the_interior_point_method(shape, atom, methods):
    rng, x = np.random.default_rng(0), sg.Variable(shape[1])
    A = sparse.random_array(shape, density=max(0.004, 4 / shape[1]), random_state=rng)
    f = atom(A @ x - rng.standard_normal(shape[0])) + sg.total_variation(x) / 50
    result = sg.minimize(f, bounds=(-1, 1))
    assert result.info["methods"] == methods
    assert_proved(result, sg.minimize(f, bounds=(-1, 1), method="interior_point", tol=1e-8).fun)


@pytest.mark.parametrize("atom", ["log_sum_exp", "logistic"])
def test_exponential_constraints_need_no_cone_solver(atom):
    (A, b, x), v = regression(150, 40), cp.Variable(40)
    theirs = cp.log_sum_exp(A @ v) if atom == "log_sum_exp" else cp.sum(cp.logistic(-A @ v))
    ours = 3 * getattr(sg, atom)(A @ x)
    level = 1.1 * ours(np.zeros(40))
    result = sg.minimize(sg.log_sum_exp(A @ x - b), constraints=[ours <= level])
    assert_proved(result, cvxpy_optimum(cp.log_sum_exp(A @ v - b), [3 * theirs <= level]))
    assert ours(result.x) == pytest.approx(level, rel=1e-5)
    assert result.info["methods"] == ["interior_point"]


def test_a_matrix_on_the_right_of_a_variable_is_factorised():
    A, B = np.array([[1.0, 0.1], [0.0, 1.0]]), np.array([[0.0], [0.1]])

    def control(m, plan):
        states, inputs = plan[:, :2], plan[:, 2:]
        motion = states[1:] == states[:-1] @ A.T + inputs[:-1] @ B.T
        return m.sum_squares(plan), [motion, states[0] == [5, 0], inputs <= 1, inputs >= -1]

    f, constraints = control(sg, sg.Variable((2000, 3)))
    result = sg.minimize(f, constraints=constraints)
    assert_proved(result, cvxpy_optimum(*control(cp, cp.Variable((2000, 3)))))
    assert result.method == "interior_point"


def test_a_linear_program_with_dear_factorisations():
    rng, x = np.random.default_rng(0), sg.Variable(1600)
    A = sparse.random_array((800, 1600), density=0.005, rng=rng, format="csr")
    b, cost = A @ rng.random(1600), rng.random(1600)
    result = sg.minimize(cost @ x, constraints=[A @ x == b, x >= 0], method="interior_point")
    assert_proved(result, linprog(cost, A_eq=A, b_eq=b).fun)
