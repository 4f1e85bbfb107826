import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import subgrad as sg


def packing(seed=0, rows=12, columns=50):
    """A linear programme over the unit box whose first three rows are equations."""
    rng = np.random.default_rng(seed)
    A, c = rng.uniform(size=(rows, columns)), rng.normal(size=columns)
    b = A @ rng.uniform(0, 0.6, columns)
    return A, b, c, linprog(c, A[3:], b[3:], A[:3], b[:3], bounds=(0, 1))


def relaxation(A, b, c):
    def subproblem(u):
        x = c + u @ A < 0
        return c @ x + u @ (A @ x - b), A @ x - b, x

    return subproblem


@pytest.mark.parametrize("equalities", [[0, 1, 2], np.arange(12) < 3])
@pytest.mark.parametrize("seed", range(3))
def test_bound_multipliers_and_primal_point_are_those_of_the_linear_programme(seed, equalities):
    A, b, c, lp = packing(seed)
    found = sg.lagrangian_dual(relaxation(A, b, c), 12, equalities=equalities)
    assert found.success
    assert lp.fun - 1e-5 <= found.bound <= lp.fun + 1e-9
    assert -found.multipliers == pytest.approx(
        [*lp.eqlin.marginals, *lp.ineqlin.marginals], abs=1e-2
    )
    assert found.x == pytest.approx(lp.x, abs=1e-3)
    assert found.cost == pytest.approx(c @ found.x)
    assert found.residual == pytest.approx(A @ found.x - b, abs=1e-9)
    assert found.violation < 1e-5


def test_a_maximum():
    A, b, c, lp = packing()
    least = relaxation(A, b, c)
    found = sg.lagrangian_dual(
        lambda u: (-least(u)[0], *least(u)[1:]), 12, equalities=[0, 1, 2], maximize=True
    )
    assert (found.bound, found.cost) == pytest.approx((-lp.fun, -lp.fun), rel=1e-5)


@pytest.mark.parametrize("columns", [50, 250])
def test_a_list_of_subproblems_takes_fewer_calls(columns):
    A, b, c, lp = packing(columns=columns)
    parts = [relaxation(A[:, [j]], b / columns, c[[j]]) for j in range(columns)]
    whole, apart = (
        sg.lagrangian_dual(given, 12, equalities=[0, 1, 2])
        for given in (relaxation(A, b, c), parts)
    )
    assert apart.bound == pytest.approx(lp.fun, rel=1e-6)
    assert np.concatenate(apart.x) == pytest.approx(lp.x, abs=1e-3)
    assert apart.nfev < whole.nfev / 2


def test_solutions_may_be_sparse_reused_or_left_out():
    A, b, c, lp = packing()
    subproblem, buffer = relaxation(A, b, c), np.empty(50)

    def solved(convert):
        def converted(u):
            value, residual, buffer[:] = subproblem(u)
            return value, residual, *convert(buffer)

        return sg.lagrangian_dual(converted, np.ones(12), equalities=[0, 1, 2])

    assert solved(lambda x: [x]).x == pytest.approx(lp.x, abs=1e-3)
    assert solved(lambda x: [sparse.csr_array(x[None])]).x.toarray()[0] == pytest.approx(
        lp.x, abs=1e-3
    )
    bare = solved(lambda x: [])
    assert bare.x is None
    assert bare.cost == pytest.approx(lp.fun, rel=1e-5)


def test_stopping_early_leaves_a_valid_bound():
    A, b, c, lp = packing()
    subproblem, seen = relaxation(A, b, c), []

    def fragile(u):
        if len(seen) == 8:
            raise MemoryError
        return subproblem(u)

    with pytest.raises(MemoryError) as raised:
        sg.lagrangian_dual(fragile, 12, equalities=[0, 1, 2], callback=seen.append)
    kept = raised.value.result
    assert kept.bound == seen[-1].bound == subproblem(kept.multipliers)[0] < lp.fun
    assert sg.lagrangian_dual(subproblem, 12, callback=lambda now: now.nfev == 5).nfev == 5
    assert sg.lagrangian_dual(subproblem, 12, max_iter=2).status == "max_iter"


def test_an_infeasible_problem():
    A, _, c, _ = packing()
    assert sg.lagrangian_dual(relaxation(A, -np.ones(12), c), 12).status == "infeasible"


def test_a_residual_of_the_wrong_sign_is_reported():
    subproblem = relaxation(*packing()[:3])
    found = sg.lagrangian_dual(lambda u: (subproblem(u)[0], -subproblem(u)[1]), 12, equalities=True)
    assert not found.success
    assert "contradict" in found.message


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (1.0, {}, "must return"),
        ((1.0, [1.0]), {}, "3 residuals"),
        ((np.nan, [1, 1, 1]), {}, "NaN"),
        ((1.0, [1, 1, 1]), {"equalities": [3]}, "indices below 3"),
        ((1.0, [1, 1, 1]), {"equalities": [1, 0, 1]}, "mask"),
        ((1.0, [1, 1, 1]), {"equalities": [True, False]}, "shape"),
    ],
)
def test_bad_input(answer, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sg.lagrangian_dual(lambda u: answer, 3, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_multipliers_that_make_the_subproblem_unbounded_get_a_shorter_step(sign):
    def subproblem(u):
        if u[0] > 0.5:
            return -sign * np.inf, [0.0]
        return sign * (100 - abs(u[0] - 0.1)), [np.sign(0.1 - u[0])]

    found = sg.lagrangian_dual(subproblem, 1, maximize=sign < 0)
    assert found.success
    assert found.bound == pytest.approx(sign * 100, rel=1e-6)


@pytest.mark.parametrize(
    ("written", "error", "message"),
    [
        (np.flatnonzero, ValueError, "one shape"),
        (lambda x: {"x": x}, TypeError, "solution must be"),
    ],
)
def test_a_solution_that_cannot_be_averaged_is_refused_at_once(written, error, message):
    relaxed, calls = relaxation(*packing()[:3]), []

    def subproblem(u):
        calls.append(u)
        value, residual, x = relaxed(u)
        return value, residual, written(x)

    with pytest.raises(error, match=message):
        sg.lagrangian_dual(subproblem, 12)
    assert len(calls) < 5
