"""What every atom and rule must satisfy. A new one needs one row in CASES."""

from itertools import pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import subgrad as sg
from subgrad.operators import Wavelet
from subgrad.sets import AffineSet, Ball, Box, ConvexHull, Halfspace, L1Ball, Simplex

N = 6
_random = np.random.default_rng(0)
A, b = _random.integers(-2, 3, (4, N)) * 1.0, np.array([1.0, 0, -1, 0])
TALL, c = _random.normal(size=(9, N)), np.array([1.0, -1, 0, 0, 2, 0])
W = np.array([0.5, 0, 2, 1, 3, 1])
Q, CORNERS = TALL.T @ TALL, np.vstack([np.eye(N), -np.ones(N), c])
LABELS, HAAR = [2, 0, 0, 1, 2, 2], Wavelet(N, "haar")
x = sg.Variable(N)


class Case(NamedTuple):
    f: sg.Function
    peer: object  # The same in CVXPY: an objective, or an objective and constraints.
    exact: str = "prox conjugate"


def rows(v):
    return cp.reshape(v, (2, 3), order="C")


def groups(v, lists, weights=(1, 1, 1)):
    return sum(w * cp.norm2(v[g]) for g, w in zip(lists, weights, strict=False))


def isotropic(v):
    down = cp.hstack([v[3:] - v[:3], np.zeros(3)])
    right = cp.hstack([v[1:3] - v[:2], 0, v[4:] - v[3:5], 0])
    return cp.sum(cp.norm(cp.vstack([down, right]), 2, axis=0))


def in_hull(v):
    mixture = cp.Variable(len(CORNERS), nonneg=True)
    return 0, [v == CORNERS.T @ mixture, cp.sum(mixture) == 1]


def smoothed_norm2(v):
    return cp.huber(cp.norm2(v), 0.5)


def entropy(v):
    return -cp.sum(cp.entr(v)), [cp.sum(v) == 1]


GROUPS = [[1, 2], [3], [0, 4, 5]]
CASES = {
    "norm1": Case(sg.norm1(x, weights=W), lambda v: W @ cp.abs(v)),
    "norm2": Case(3 * sg.norm2(x), lambda v: 3 * cp.norm2(v)),
    "norm_inf": Case(sg.norm_inf(x), cp.norm_inf),
    "group_norm": Case(sg.group_norm(x, LABELS, [1, 2, 3]), lambda v: groups(v, GROUPS, [1, 2, 3])),
    "overlapping groups": Case(
        sg.group_norm(x, [[0, 1, 2], [2, 3]]), lambda v: groups(v, [[0, 1, 2], [2, 3]]), ""
    ),
    "nuclear_norm": Case(sg.nuclear_norm(x.reshape(2, 3)), lambda v: cp.normNuc(rows(v))),
    "total_variation": Case(sg.total_variation(x), cp.tv, "prox"),
    "fused lasso": Case(
        0.8 * sg.total_variation(x) + 0.3 * sg.norm1(x - 0.25) + sg.sum_squares(x - c) / 4,
        lambda v: 0.8 * cp.tv(v) + 0.3 * cp.norm1(v - 0.25) + cp.sum_squares(v - c) / 4,
        "prox",
    ),
    "variation of a part": Case(
        sg.total_variation(x[3::-1]) + sg.norm2(x[4:]),
        lambda v: cp.tv(v[:4]) + cp.norm2(v[4:]),
        "prox",
    ),
    "variation and uneven kinks": Case(
        sg.total_variation(x) + sg.norm1(x - c), lambda v: cp.tv(v) + cp.norm1(v - c), ""
    ),
    "isotropic": Case(sg.total_variation(x.reshape(2, 3)), isotropic, ""),
    "anisotropic": Case(
        sg.total_variation(x.reshape(2, 3), isotropic=False),
        lambda v: cp.norm1(v[3:] - v[:3]) + cp.tv(v[:3]) + cp.tv(v[3:]),
        "",
    ),
    "sum_squares": Case(sg.sum_squares(x - c, weights=W), lambda v: W @ cp.square(v - c)),
    "least squares": Case(sg.sum_squares(TALL @ x - 1), lambda v: cp.sum_squares(TALL @ v - 1)),
    "wide least squares": Case(
        sg.sum_squares(sparse.csr_matrix(A) @ x - b) + c @ x,
        lambda v: cp.sum_squares(A @ v - b) + c @ v,
    ),
    "quad_form": Case(sg.quad_form(x - c, Q), lambda v: cp.quad_form(v - c, Q)),
    "singular quad_form": Case(sg.quad_form(x, A.T @ A), lambda v: cp.sum_squares(A @ v)),
    "sparse quad_form": Case(sg.quad_form(x, sparse.csr_array(Q)), lambda v: cp.quad_form(v, Q)),
    "relu": Case(sg.relu(x, weights=W), lambda v: W @ cp.pos(v)),
    "hinge": Case(sg.hinge(-2 * x), lambda v: cp.sum(cp.pos(1 + 2 * v))),
    "pinball": Case(
        sg.pinball(c - x, 0.8), lambda v: cp.sum(cp.maximum(0.8 * (c - v), 0.2 * (v - c)))
    ),
    "huber": Case(2 * sg.huber(x - c, 0.7, weights=W), lambda v: W @ cp.huber(v - c, 0.7)),
    "logistic": Case(sg.logistic(x, weights=W), lambda v: W @ cp.logistic(-v)),
    "log_sum_exp": Case(2 * sg.log_sum_exp(x + c), lambda v: 2 * cp.log_sum_exp(v + c)),
    "max_entry": Case(sg.max_entry(x), cp.max),
    "box": Case(sg.indicator(Box(-1, W), x), lambda v: (0, [v >= -1, v <= W])),
    "ball": Case(sg.indicator(Ball(2, center=c), x), lambda v: (0, [cp.norm2(v - c) <= 2])),
    "l1 ball": Case(sg.indicator(L1Ball(2), x), lambda v: (0, [cp.norm1(v) <= 2])),
    "simplex": Case(sg.indicator(Simplex(), x), lambda v: (0, [v >= 0, cp.sum(v) == 1])),
    "halfspace": Case(sg.indicator(Halfspace(c, -1), x), lambda v: (0, [c @ v <= -1])),
    "affine set": Case(sg.indicator(AffineSet(A, b), x), lambda v: (0, [A @ v == b])),
    "hull": Case(sg.indicator(ConvexHull(CORNERS), x), in_hull),
    "polyhedron": Case(
        sg.indicator(Box(None, b), A @ x)
        + sg.indicator(Box(0, 0), x[0] - x[1])
        + sg.indicator(Box(-1, 1), x),
        lambda v: (0, [A @ v <= b, v[0] == v[1], cp.abs(v) <= 1]),
        "prox",
    ),
    "budget": Case(
        sg.norm1(x) + sg.indicator(Box(1, 1), W @ x) + sg.indicator(Box(-1, 1), x),
        lambda v: (cp.norm1(v), [W @ v == 1, cp.abs(v) <= 1]),
        "prox",
    ),
    "elastic net": Case(
        sg.norm1(x - c) + sg.sum_squares(x + 1) + W @ x + 3,
        lambda v: cp.norm1(v - c) + cp.sum_squares(v + 1) + W @ v + 3,
    ),
    "bounded l1": Case(
        sg.relu(x) + sg.indicator(Box(-1, 2), x[1:]),
        lambda v: (cp.sum(cp.pos(v)), [v[1:] >= -1, v[1:] <= 2]),
    ),
    "bounded huber": Case(
        sg.huber(x - 3, 1) + sg.indicator(Box(-1, 1), x),
        lambda v: (cp.sum(cp.huber(v - 3, 1)) / 2, [cp.abs(v) <= 1]),
        "prox",
    ),
    "sparse group": Case(
        sg.norm1(x) + sg.group_norm(x, LABELS) + sg.indicator(Box(0, None), x[:2]),
        lambda v: (cp.norm1(v) + groups(v, GROUPS), [v[:2] >= 0]),
        "prox",
    ),
    "separate parts": Case(
        sg.norm2(2 * x[:3] - 1) + sg.sum_squares(x[:3]) + sg.norm_inf(x[3:5]) + abs(x[5]),
        lambda v: (
            cp.norm2(2 * v[:3] - 1) + cp.sum_squares(v[:3]) + cp.norm_inf(v[3:5]) + cp.abs(v[5])
        ),
    ),
    "one row": Case(sg.hinge(c @ x), lambda v: cp.pos(1 - c @ v), "prox"),
    "unitary": Case(
        sg.norm1(HAAR @ x) + sg.sum_squares(x - c),
        lambda v: cp.norm1((HAAR @ np.eye(N)) @ v) + cp.sum_squares(v - c),
    ),
    "chain rule": Case(sg.norm1(A @ x) + sg.norm1(x), lambda v: cp.norm1(A @ v) + cp.norm1(v), ""),
    "operator": Case(
        sg.norm2(aslinearoperator(A) @ x) + sg.norm_inf(x),
        lambda v: cp.norm2(A @ v) + cp.norm_inf(v),
        "",
    ),
    "matrix product": Case(
        sg.norm1(A[:, :2] @ x.reshape(2, 3) @ A[:3, :2]),
        lambda v: cp.sum(cp.abs(A[:, :2] @ rows(v) @ A[:3, :2])),
        "",
    ),
    "many terms": Case(
        sum(abs(a @ x) + sg.norm2(x - a) + sg.huber(a @ x) for a in TALL),
        lambda v: sum(cp.abs(a @ v) + cp.norm2(v - a) + cp.huber(a @ v) / 2 for a in TALL),
        "",
    ),
    "maximum": Case(
        2 * sg.maximum(sg.norm2(x), sg.norm1(A @ x), sg.maximum(c @ x, sg.sum_squares(x))),
        lambda v: 2 * cp.maximum(cp.norm2(v), cp.norm1(A @ v), c @ v, cp.sum_squares(v)),
        "",
    ),
    "maximum of lines": Case(sg.maximum(*(A @ x), 0), lambda v: cp.pos(cp.max(A @ v)), ""),
    "envelope": Case(sg.moreau_envelope(sg.norm2(x), 0.5), smoothed_norm2),
    "conjugate of a norm": Case(
        sg.conjugate(2 * sg.norm_inf(x)), lambda v: (0, [cp.norm1(v) <= 2])
    ),
    "conjugate of a box": Case(
        sg.conjugate(sg.indicator(Box(-1, W), x)),
        lambda v: cp.sum(cp.maximum(-v, cp.multiply(W, v))),
    ),
    "conjugate of huber": Case(
        3 * sg.conjugate(sg.huber(x, 1)), lambda v: (1.5 * cp.sum_squares(v), [cp.abs(v) <= 1])
    ),
    "conjugate of log_sum_exp": Case(sg.conjugate(sg.log_sum_exp(x)), entropy),
    "scaled entropy": Case(
        2 * sg.conjugate(sg.log_sum_exp(x)), lambda v: (2 * entropy(v)[0], entropy(v)[1])
    ),
}

each_case = pytest.mark.parametrize("name", CASES)


def having(operation):
    return pytest.mark.parametrize("name", [k for k in CASES if operation in CASES[k].exact])


def points(name, count=6):
    """Points of the domain: most on kinks, as small integers are, and the rest anywhere."""
    random, f = np.random.default_rng(list(name.encode())), CASES[name].f
    found = [np.zeros(N), c, *random.integers(-1, 2, (count, N)), *random.normal(size=(2, N))]
    return [p * 1.0 if f(p) < np.inf else f.prox(p) for p in found]


def peer_problem(name):
    v, z = cp.Variable(N), cp.Parameter(N)
    peer = CASES[name].peer(v)
    objective, constraints = peer if isinstance(peer, tuple) else (peer, [])
    return v, z, cp.Problem(cp.Minimize(0.7 * objective + cp.sum_squares(v - z) / 2), constraints)


@each_case
def test_values_match_cvxpy(name):
    for point in points(name):
        peer = CASES[name].peer(cp.Constant(point))
        expected = (cp.Constant(0) + (peer[0] if isinstance(peer, tuple) else peer)).value
        assert CASES[name].f(point) == pytest.approx(expected, rel=1e-12, abs=1e-12)


@each_case
def test_subgradients_support_the_graph(name):
    f, others = CASES[name].f, np.array(points(name, 20))
    values, random = np.array([f(y) for y in others]), np.random.default_rng(1)
    for point in points(name, 3):
        slopes = f.subdifferential(point)
        if slopes.is_empty:
            assert "log_sum_exp" in name
            continue
        assert slopes.exact
        for g in (
            f.subgradient(point),
            slopes.least_norm(),
            slopes.project(5 * random.normal(size=N)),
        ):
            assert g in slopes
            assert np.all(values >= f(point) + (others - point) @ g - 1e-9)


@each_case
def test_the_support_function_is_the_directional_derivative(name):
    f = CASES[name].f
    for point, other in zip(points(name), points(name)[::-1], strict=True):
        # Towards another point of the domain; extrapolation removes the curvature.
        slopes, d, h = (
            f.subdifferential(point),
            (other - point) * (abs(other - point) > 1e-14),
            1e-6,
        )
        if not slopes.is_empty:
            derivative = (4 * f(point + h * d) - f(point + 2 * h * d) - 3 * f(point)) / (2 * h)
            assert slopes.support(d) == pytest.approx(derivative, rel=1e-5, abs=1e-5)


@each_case
def test_projections_on_the_subdifferential_are_nearest(name):
    f, random = CASES[name].f, np.random.default_rng(2)
    for point in points(name, 3):
        slopes, z = f.subdifferential(point), 5 * random.normal(size=N)
        if not slopes.is_empty and z not in slopes:
            nearest = slopes.project(z)
            if f.flat.finite:
                assert slopes.support(z - nearest) == pytest.approx(
                    (z - nearest) @ nearest, abs=1e-6
                )
            else:
                assert all(
                    (z - nearest) @ (slopes.project(y) - nearest) <= 1e-6
                    for y in 5 * random.normal(size=(4, N))
                )
            assert nearest + 1e-6 * (z - nearest) not in slopes


@having("prox")
def test_the_prox_is_optimal_and_matches_cvxpy(name):
    f, (v, z, problem) = CASES[name].f, peer_problem(name)
    for point in np.random.default_rng(3).normal(size=(4, N)) * [[0.2], [1], [2], [6]]:
        prox = f.prox(point, step=0.7)
        assert (point - prox) / 0.7 in f.subdifferential(prox, tol=1e-12)
        z.value = point
        problem.solve(solver="CLARABEL")
        assert_allclose(prox, v.value, atol=5e-4)


@having("conjugate")
def test_fenchel_young(name):
    f, random = CASES[name].f, np.random.default_rng(4)
    dual, others = sg.conjugate(f), points(name)
    for z in 2 * random.normal(size=(4, N)):
        point = f.prox(z)
        g = z - point
        assert f(point) + dual(g) == pytest.approx(point @ g, abs=1e-10)
        assert all(f(y) + dual(g) >= y @ g - 1e-10 for y in others)
        assert_allclose(dual.prox(z), g, atol=1e-10)
        assert dual.conjugate(point) == pytest.approx(f(point), abs=1e-10)
        if name != "nuclear_norm":
            assert point in dual.subdifferential(g, tol=1e-12)


@each_case
def test_what_is_not_exact_raises(name):
    f, _, exact = CASES[name]
    for operation in {"prox", "conjugate"}.difference(exact.split()):
        with pytest.raises(sg.NotExactError):
            getattr(f, operation)(np.ones(N))


@each_case
def test_constants_bound_what_they_claim_to(name):
    f, found = (
        CASES[name].f,
        [p for p in points(name) if not CASES[name].f.subdifferential(p).is_empty],
    )
    for p, q in pairwise(found):
        distance, change = np.linalg.norm(p - q), f.subgradient(p) - f.subgradient(q)
        if distance:
            assert abs(f(p) - f(q)) <= f.lipschitz * distance + 1e-12
            assert np.linalg.norm(change) <= f.smoothness * distance + 1e-12
            assert change @ (p - q) >= f.strong_convexity * distance**2 - 1e-12
    assert f.is_smooth == (f.smoothness < np.inf)
