"""Affine expressions behave as arrays do, and what is not convex or does not fit is refused."""

import functools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import subgrad as sg
from subgrad.operators import Coils, Fourier
from subgrad.sets import Ball, Box, Halfspace

random = np.random.default_rng(0)
A, B, c = random.normal(size=(4, 6)), random.normal(size=(3, 2)), random.normal(size=6)
t, x, w = sg.Variable(), sg.Variable(6), sg.Variable(2)

EXPRESSIONS = {
    "arithmetic": lambda x: 1 - (2 * x - c) / 4 + c * x - (-x),
    "lists": lambda x: A.tolist() @ x + np.array([1, 2, 3, 4]),
    "intercept": lambda x: A[:, :5] @ x[:-1] + x[-1],
    "row scale": lambda x: c[:4] * (A @ (c * x + 1) + x[0]),
    "chain": lambda x: B.T @ (A @ x - 1)[[0, 3, 3]],
    "from the right": lambda x: x @ A.T + x @ c,
    "mask": lambda x: x[c > 0][::-1],
    "matrices": lambda x: (B @ x.reshape(2, 3) @ B).T + c[:3],
    "sums": lambda x: x.reshape(2, 3).sum(axis=0) + np.sum(x) - x.reshape(3, 2).mean(axis=1),
    "long sum": lambda x: sum(k * x[k % 6] + A[k % 4] @ x for k in range(40)),
    "csr matrix": lambda x: sparse.csr_matrix(A) @ x,
    "coo array": lambda x: (sparse.coo_array(A) @ (x + 1))[1:],
    "operator": lambda x: (aslinearoperator(A) @ (c * x + 1))[1:],
    "frame": lambda x: pd.DataFrame(A) @ x,
    "series": lambda x: pd.Series(c) - x,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions_match_numpy(name):
    build, point = EXPRESSIONS[name], random.normal(size=6)
    expected = np.asarray(build(point))
    assert build(x).shape == expected.shape
    assert_allclose(build(x)(point), expected)
    jacobian = np.array([np.ravel(build(point + unit) - expected) for unit in np.eye(6)])
    assert_allclose(
        sg.sum_squares(build(x)).gradient(point), 2 * jacobian @ expected.ravel(), atol=1e-9
    )


def test_complex_functions_treat_parts_as_coordinates():
    z, maps = sg.Variable((4, 4), complex=True), random.normal(size=(2, 4, 8)).view(complex)
    fourier, coils = Fourier(random.random((4, 4)) < 0.6), Coils(maps)
    smooth = sg.sum_squares(fourier @ (coils @ z) - 1j) + sg.huber(z + 1j, 0.5)
    f = smooth + sg.norm1(z) + sg.norm_inf(z - 3) + sg.total_variation(z) + sg.nuclear_norm(z)
    point, d = random.normal(size=(2, 4, 8)).view(complex)
    point[:2] = 0
    assert f.subdifferential(point).support(d) == pytest.approx(
        (f(point + 1e-7 * d) - f(point)) / 1e-7, abs=1e-4
    )
    assert_allclose(sg.norm1(z).prox(d), np.sign(d) * np.maximum(abs(d) - 1, 0))


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1.0, 1e9, 1e200])
def test_kinks_are_recognised_to_rounding_at_any_scale(scale):
    f, at = abs(t - 0.3 * scale), 0.1 * scale + 0.2 * scale
    assert f.subdifferential(at).interval() == (-1, 1)
    assert f.subdifferential(at * (1 + 1e-13)).interval() == (1, 1)
    assert sg.maximum(t, 0.3 * scale).subdifferential(at).interval() == (0, 1)
    assert sg.norm2(w - 0.3 * scale).is_minimizer([at, at])
    assert not sg.norm2(w).is_minimizer([0, scale])
    assert not (scale * abs(t)).is_minimizer(1)


def test_optimality_to_rounding_or_to_a_tolerance():
    f, best = sg.sum_squares(A.T @ sg.Variable(4) - c), np.linalg.lstsq(A.T, c)[0]
    assert f.is_minimizer(best)
    assert not f.is_minimizer(best + 1e-9)
    assert f.is_minimizer(best + 1e-9, tol=1e-6)


def test_a_subset_is_said_to_be_one():
    disc = sg.indicator(Ball(1, [-1, 0]), w)
    touching = (disc + sg.indicator(Ball(1, [1, 0]), w) + w[1]).subdifferential([0, 0])
    assert not touching.exact
    assert "subset" in str(touching)
    assert (disc + sg.indicator(Halfspace([0, 1], 0), w)).subdifferential([0, 0]).exact
    assert not (disc + sg.indicator(Box(0, None), w)).subdifferential([0, 0]).exact
    with pytest.raises(sg.NotExactError, match="subset"):
        sg.oracle(lambda v: (abs(v), 1.0)).is_minimizer(0.0)


def test_scalars_come_out_as_floats():
    f = abs(t) + t**2
    answers = f(1), f.subgradient(1), f.prox(2), f.subdifferential(0).project(3), sg.minimize(f).x
    assert [type(answer) for answer in answers] == [float] * 5


def test_oracles_mix_with_atoms_and_cannot_spoil_the_point():
    def fun(v):
        v -= 1
        return v @ v, 2 * v

    f, point = 2 * sg.oracle(fun) + sg.norm1(w), np.array([3.0, 0])
    assert (f(point), list(f.subgradient(point)), list(point)) == (13, [9, -4], [3, 0])
    assert sg.oracle(fun, B @ w)(point) == pytest.approx(np.sum((B @ point - 1) ** 2))


def test_long_sums_and_loops_do_not_nest():
    centres = random.normal(size=3000)
    assert sum(abs(t - a) for a in centres)(0.5) == pytest.approx(np.abs(0.5 - centres).sum())
    nested = functools.reduce(sg.maximum, [abs(t - a) for a in centres[:200]])
    assert nested(0.5) == np.abs(0.5 - centres[:200]).max()
    with pytest.raises(ValueError, match="terms"):
        functools.reduce(lambda f, _: f + f, range(60), abs(t))
    with pytest.raises(ValueError, match="nested"):
        functools.reduce(lambda f, _: sg.maximum(f + abs(t), t), range(60), abs(t))


def test_functions_print_and_pickle():
    f = 0.5 * sg.sum_squares(A @ x - 1) + 2 * sg.norm1(x[:-1]) - 3
    assert str(f) == "0.5*sum_squares(A @ x - 1) + 2*norm1(x[:-1]) - 3"
    assert pickle.loads(pickle.dumps(f))(c) == f(c)
    long = sum(abs(t - k) for k in range(3000))
    assert pickle.loads(pickle.dumps(long))(0.5) == long(0.5)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: abs(t) - t**2, "concave"),
        (lambda: t - abs(t), "concave"),
        (lambda: np.float64(-2) * abs(t), "concave"),
        (lambda: abs(t) * abs(t), "product"),
        (lambda: t * abs(t), "product"),
        (lambda: x @ x, "sum_squares"),
        (lambda: 1 / t, "division"),
        (lambda: t**3, "powers"),
        (lambda: sg.relu(abs(t)), "affine"),
        (lambda: sg.norm1(x, weights=-c), "negative"),
        (lambda: sg.quad_form(w, [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: sg.quad_form(w, sparse.csr_array([[1, 2], [2, 1]])), "semidefinite"),
        (lambda: abs(t) >= 1, "from above"),
        (lambda: abs(t) == 1, "equation"),
        (lambda: A.T @ x, "columns"),
        (lambda: A @ x - c, "shape"),
        (lambda: x - c[:, None], "shape"),
        (lambda: sg.norm1(x)([1, 2]), "shape"),
        (lambda: sg.norm1(x) + x, "one real number"),
        (lambda: abs(x), "norm1"),
        (lambda: sg.norm1(x) + abs(t), "one variable"),
        (lambda: A * np.nan @ x, "NaN"),
        (lambda: sg.group_norm(x, [0, 1]), "labels"),
        (lambda: sg.norm1(c), "expression in a variable"),
        (lambda: 0 <= t <= 1, "two constraints"),
        (lambda: abs(t).gradient(0), r"\[-1, 1\]"),
        (lambda: abs(t).prox(1, step=0), "positive"),
        (lambda: sg.indicator(Box(0, 1), t).subgradient(2), "domain"),
        (lambda: sg.oracle(lambda v: (np.nan, v))(1.0), "NaN"),
        (lambda: sg.oracle(lambda v: (0.0, [1, 2]))(1.0), "entries"),
        (lambda: sg.oracle(lambda v: v)(1.0), "pair"),
        (lambda: sg.minimize(sg.oracle(lambda v: (v, 1))), "x0"),
        (lambda: sg.minimize(lambda v: v, 1.0), "sg.oracle"),
        (lambda: sg.minimize(abs(t), constraints=[True]), "comparison"),
        (lambda: sg.minimize(abs(t), step=1), "no option"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        mistake()


@pytest.mark.parametrize(
    "groups", [{"a": [0, 1], "b": [1, 2], "c": [2]}, [{0, 1}, {1, 2}, {2}], [(0, 1), (1, -1), (2,)]]
)
def test_groups_may_be_named_or_sets(groups):
    assert sg.group_norm(sg.Variable(3), groups)([3, 4, 3]) == pytest.approx(5 + 5 + 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sg.group_norm(w, [[0, 1], [2]]), "from 0 to 1"),
        (lambda: sg.group_norm(w, [[True, False], [False, True]]), "integers"),
        (lambda: sg.group_norm(w, {"first": "a", "second": "b"}), "list of indices"),
        (lambda: sg.group_norm(w, ["a", np.nan]), "missing label"),
        (lambda: sg.norm1(B.dot(w) - 1), "Write A @ x"),
        (lambda: sg.norm2([w[0], w[1]]), "not an array of them"),
        (lambda: max(t, 0), "sg.maximum"),
        (lambda: max(abs(t), 1), "sg.maximum"),
    ],
)
def test_a_near_miss_names_the_right_spelling(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_maximum_takes_a_generator():
    assert sg.maximum(abs(t - k) for k in range(3))(0.5) == 1.5


def test_the_fused_prox_heeds_bounds_and_keeps_its_input():
    signal, y = np.array([-4.0, -3, 1, 9]), sg.Variable(4)
    f = sg.total_variation(y) + sg.indicator(Box(0, 5), y)
    assert_allclose(f.prox(signal), [0, 0, 1, 5])
    assert_allclose(signal, [-4, -3, 1, 9])


@pytest.mark.parametrize("left", [aslinearoperator(A), pd.DataFrame(A), pd.Series(c)])
@pytest.mark.parametrize(
    "right", [c, c.tolist(), A.T, pd.Series(c), aslinearoperator(A.T), c[:2], 2.0, None]
)
def test_products_of_other_libraries_are_as_they_were(left, right):
    def outcome(multiply):
        try:
            product = multiply(left, right)
        except Exception as error:
            return type(error), str(error)
        entries = product @ np.eye(4) if hasattr(product, "matvec") else product
        return type(product), np.asarray(entries).tolist()

    sg.Variable(), sg.Variable()
    original = type(left).__matmul__.__wrapped__
    assert not hasattr(original, "defers_to")
    assert outcome(type(left).__matmul__) == outcome(original)


@pytest.mark.parametrize("seed", range(5))
def test_the_prox_of_several_kinks_on_an_entry(seed):
    random, y = np.random.default_rng(seed), sg.Variable(4)
    a, b, z = random.normal(size=(3, 4))
    f = sg.norm1(y - a) + sg.hinge(-3 * y + b) + sg.pinball(y[0] - z, 0.2) + sg.sum_squares(y[1:])
    f += sg.indicator(Box(-1, 2), y) + abs(y[3]) + y[2]
    for step in (0.05, 0.7, 20):
        moved = f.prox(3 * z, step)
        assert (3 * z - moved) / step in f.subdifferential(moved)
    assert [(abs(t - 1) + abs(t - 3)).prox(z) for z in (-2, 0, 2, 4, 6)] == [0, 1, 2, 3, 4]


def test_only_the_callers_own_variable_touches_other_libraries():
    program = """
import numpy as np, subgrad as sg
from scipy.sparse.linalg import LinearOperator, aslinearoperator
before = LinearOperator.__matmul__
assert sg.minimize(sg.oracle(lambda x: (x @ x, 2 * x)), [1.0], method="gradient").success
sg.basis_pursuit(aslinearoperator(np.eye(2)), [1, 0], max_iter=0)
assert LinearOperator.__matmul__ is before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
