import cvxpy as cp
import numpy as np
import pytest
from imaging_reference import Reference, noise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import aslinearoperator

import subgrad as sg
from subgrad.operators import Fourier, Wavelet

LAYOUTS = [np.asarray, sparse.csr_array, aslinearoperator]


def spikes(rng, size, count, is_complex=False):
    return noise(rng, size, is_complex) * (rng.permutation(size) < count)


def lp_optimum(A, b):
    return linprog(np.ones(2 * A.shape[1]), A_eq=np.hstack([A, -A]), b_eq=b).fun


def check_proof(result, A, b, limit=0.0):
    y = result.dual
    assert abs(A.conj().T @ y).max() <= 1 + 1e-7
    assert np.vdot(y, b).real - limit * np.linalg.norm(y) >= result.lower_bound * (1 - 1e-9)
    if result.success:
        assert np.linalg.norm(A @ result.x - b) <= limit + 1e-6 * (limit or np.linalg.norm(b))
        assert result.gap <= 1e-6 * abs(result.x).sum()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_complex", [False, True])
def test_recovers_a_sparse_vector_with_exact_zeros(layout, is_complex):
    rng = np.random.default_rng(0)
    A, x = noise(rng, (60, 200), is_complex), spikes(rng, 200, 8, is_complex)
    result = sg.basis_pursuit(layout(A), A @ x)
    assert result.status == "optimal"
    assert_array_equal(result.x != 0, x != 0)
    assert_allclose(result.x, x, atol=1e-10)
    check_proof(result, A, A @ x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", range(12, 24, 2))
def test_matches_the_linear_programme_across_the_threshold(layout, count):
    rng = np.random.default_rng(count)
    A = noise(rng, (50, 200))
    b = A @ spikes(rng, 200, count)
    result = sg.basis_pursuit(layout(A), b)
    assert result.status == "optimal"
    assert result.fun == pytest.approx(lp_optimum(A, b), rel=2e-6)
    check_proof(result, A, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("share", [1e-3, 0.3])
def test_noisy_agrees_with_cvxpy_and_bounds_hold_on_early_stops(layout, is_complex, share):
    rng = np.random.default_rng(1)
    A = noise(rng, (15, 40), is_complex)
    b = A @ spikes(rng, 40, 4, is_complex) + 0.05 * noise(rng, 15)
    limit, x = share * np.linalg.norm(b), cp.Variable(40, complex=is_complex)
    judge = Reference(x, cp.norm1(x), [cp.norm(A @ x - b) <= limit])
    result = sg.basis_pursuit(layout(A), b, limit)
    judge.check(result, tol=2e-6)
    check_proof(result, A, b, limit)
    assert np.count_nonzero(result.x) <= 30
    for steps in (0, 1, 12):
        judge.check(sg.basis_pursuit(layout(A), b, limit, max_iter=steps))


AWKWARD = {
    "columns in wild units": lambda G: G * np.logspace(-3, 3, G.shape[1]),
    "rows in wild units": lambda G: G * np.logspace(-4, 4, len(G))[:, None],
    "repeated columns": lambda G: np.hstack([G, G, -2 * G[:, :5]]),
    "low rank": lambda G: G[:, :8] @ G[:8],
    "zero rows and columns": lambda G: np.pad(G, 2),
    "zeros and ones": lambda G: 1.0 * (G > 0),
    "a large mean": lambda G: G + 1e3,
    "tall": lambda G: G.T,
    "ill-conditioned": lambda G: np.linalg.qr(G[:, : len(G)])[0] * np.logspace(0, -6, len(G)) @ G,
}


@pytest.mark.parametrize("make", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("count", [3, 20])
def test_awkward_matrices(make, count):
    rng = np.random.default_rng(2)
    A = make(noise(rng, (25, 70)))
    x = spikes(rng, A.shape[1], count)
    result = sg.basis_pursuit(A, A @ x)
    rows = np.linalg.svd(A / np.maximum(abs(A).max(axis=1, keepdims=True), 1e-300))[2]
    rows = rows[: np.linalg.matrix_rank(A)]
    assert result.status == "optimal"
    assert result.fun == pytest.approx(lp_optimum(rows, rows @ x), rel=3e-6)
    check_proof(result, A, A @ x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("matrix_unit", "unit"), [(1e-20, 1), (1e20, 1e-20), (1, 1e30)])
def test_units_do_not_matter(layout, matrix_unit, unit):
    rng = np.random.default_rng(3)
    A, x = matrix_unit * noise(rng, (30, 80)), spikes(rng, 80, 4)
    assert_allclose(sg.basis_pursuit(layout(A), unit * A @ x).x / unit, x, atol=1e-9)


def test_single_precision_data_keeps_its_zeros():
    rng = np.random.default_rng(4)
    A, x = noise(rng, (40, 100)).astype(np.float32), spikes(rng, 100, 5).astype(np.float32)
    assert_array_equal(sg.basis_pursuit(A, A @ x).x != 0, x != 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("limit", [0, 0.5])
def test_infeasible_is_reported(layout, limit):
    rng = np.random.default_rng(5)
    for A in (noise(rng, (12, 4)), np.zeros((12, 4))):
        result = sg.basis_pursuit(layout(A), noise(rng, 12), limit)
        assert (result.status, result.fun) == ("infeasible", np.inf)


def test_an_early_stop_outside_the_constraint_claims_no_gap():
    message = sg.basis_pursuit(np.eye(2), [1, 2], max_iter=0).message
    assert "does not meet the constraints" in message
    assert "gap" not in message


def test_x0_counts_only_if_it_is_feasible():
    A, b = [[1, 0, 1], [0, 1, 1]], [2, 2]
    for x0 in ([2, 2, 0], [0, 0, 1.999999]):
        result = sg.basis_pursuit(A, b, x0=x0, record=True)
        assert_array_equal(result.history.x[0], x0)
        assert_allclose(result.x, [0, 0, 2], atol=1e-12)


def test_an_operator_with_rows_in_wild_units():
    rng = np.random.default_rng(0)
    A, x = AWKWARD["rows in wild units"](noise(rng, (20, 50))), spikes(rng, 50, 4)
    A *= np.logspace(-1, 1, 20)[:, None]
    result = sg.basis_pursuit(aslinearoperator(A), A @ x, record=True)
    assert result.status == "optimal"
    assert_allclose(result.x, x, atol=1e-5)
    assert result.history.fun[0] == 0
    check_proof(result, A, A @ x)


@pytest.mark.parametrize(("b", "limit"), [([0, 0], 0), ([3, 4], 5), ([3, 4], 9)])
def test_zero_is_optimal_if_it_is_feasible(b, limit):
    result = sg.basis_pursuit(np.ones((2, 3)), b, limit)
    assert (result.status, result.fun) == ("optimal", 0)


@pytest.mark.parametrize("real", [False, True])
def test_an_image_that_is_sparse_in_wavelets(real):
    rng = np.random.default_rng(6)
    F, W = Fourier(rng.random((16, 16)) < 0.6), Wavelet((16, 16), "haar", levels=1)
    image = W.H @ spikes(rng, 256, 10).reshape(16, 16)
    x = sg.Variable(image.shape, complex=not real)
    result = sg.minimize(3 * sg.norm1(W @ x), constraints=[F @ x == F @ image])
    assert (result.method, result.status) == ("basis_pursuit", "optimal")
    assert result.fun == pytest.approx(3 * abs(W @ image).sum())
    assert_allclose(result.x, image, atol=1e-9)
    assert_allclose(sg.basis_pursuit(F @ W.H, F @ image).x, W @ image, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), [1, 2, 3]), "b has shape"),
        ((np.eye(2), [1, np.nan]), "NaN"),
        (([[1, np.inf]], [1]), "infinity"),
        (([1, 2], [1]), "matrix"),
        ((np.eye(2), [1, 2], -1), "noise"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sg.basis_pursuit(*arguments)


@pytest.mark.parametrize("share", [0, 0.02])
def test_an_ill_conditioned_complex_operator(share):
    rng = np.random.default_rng(7)
    A = (noise(rng, (10, 30), True) + 20) * np.logspace(-1, 1, 30)
    b = A @ spikes(rng, 30, 8, True)
    limit, x = share * np.linalg.norm(b), cp.Variable(30, complex=True)
    result = sg.basis_pursuit(aslinearoperator(A), b, limit)
    fits = cp.norm(A @ x - b) <= limit if share else A @ x == b
    Reference(x, cp.norm1(x), [fits]).check(result, tol=2e-6)
    check_proof(result, A, b, limit)
