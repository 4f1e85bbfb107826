"""Models with several kinks or with constraints, against CVXPY."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from benchmarks.workloads import Contender, Measurement, Race, Suite, decades, ours

NOTES = """
Each contender gets the arrays and builds its own expression. CVXPY's time is that of `solve`, which
includes its rewriting of the problem. Neighbouring columns are correlated at 0.6, the truth is
piecewise constant and mostly zero, and penalties are a fiftieth of the weight that would give zero.
The constrained Lasso has 20 equations and 50 inequalities; a miss of them counts against the
objective, at a price above every multiplier. So does a miss of the geometric program's one
constraint, and of the supplies and demands in the transport problem, which HiGHS gets through
SciPy's `linprog`. A sparse matrix has three entries a row.
"""


# In units of the penalty's weight. The largest multiplier is 0.25.
MISS_PRICE = 0.5
GEOMETRIC_MISS_PRICE = 10


class Data(NamedTuple):
    A: Any
    b: np.ndarray
    weight: float
    equations: np.ndarray
    inequalities: np.ndarray


def data(rows: int, columns: int, is_sparse: bool, folder: Any = None) -> Data:
    rng = np.random.default_rng(0)
    if is_sparse:
        A = sparse.random_array((rows, columns), density=3 / columns, format="csr", rng=rng)
        A.data = rng.standard_normal(A.nnz)
    else:
        A = rng.standard_normal((rows, columns))
        for j in range(1, columns):
            A[:, j] = 0.6 * A[:, j - 1] + 0.8 * A[:, j]
    levels = rng.standard_normal(columns // 20) * (rng.random(columns // 20) < 0.3)
    b = A @ np.repeat(levels, 20) + rng.standard_normal(rows)
    limits = rng.standard_normal((70, columns))
    return Data(A, b, np.abs(A.T @ b).max() / 50, limits[:20], limits[20:])


# Each model is written once, for any library `m` with these atoms, NumPy's included.


def fused_lasso(m: Any, d: Data, x: Any) -> tuple[Any, list[Any]]:
    penalty = m.norm1(x) + m.norm1(x[1:] - x[:-1])
    return 0.5 * m.sum_squares(d.A @ x - d.b) + d.weight * penalty, []


def constrained_lasso(m: Any, d: Data, x: Any) -> tuple[Any, list[Any]]:
    f = 0.5 * m.sum_squares(d.A @ x - d.b) + d.weight * m.norm1(x)
    return f, [d.equations @ x == 0, d.inequalities @ x <= 1]


def chebyshev_fit(m: Any, d: Data, x: Any) -> tuple[Any, list[Any]]:
    return m.norm_inf(d.A @ x - d.b), []


def geometric_program(m: Any, d: Data, x: Any) -> tuple[Any, list[Any]]:
    return m.log_sum_exp(d.A @ x - d.b), [m.log_sum_exp(d.inequalities @ x) <= 4]


class Plain:
    log_sum_exp = staticmethod(logsumexp)
    norm1 = staticmethod(partial(np.linalg.norm, ord=1))
    norm_inf = staticmethod(partial(np.linalg.norm, ord=np.inf))
    sum_squares = staticmethod(lambda r: r @ r)


def objective(model: Callable[..., Any], d: Data, x: np.ndarray) -> float:
    value, constraints = model(Plain, d, x)
    if model is geometric_program:
        value += max(logsumexp(d.inequalities @ x) - 4, 0) * GEOMETRIC_MISS_PRICE
    elif constraints:
        miss = np.abs(d.equations @ x).sum() + np.maximum(d.inequalities @ x - 1, 0).sum()
        value += MISS_PRICE * d.weight * miss
    return float(value)


def with_subgrad(model: Callable[..., Any], d: Data, tol: float) -> np.ndarray:
    import subgrad as sg

    f, constraints = model(sg, d, sg.Variable(d.A.shape[1]))
    return sg.minimize(f, constraints=constraints, tol=tol).x


def with_cvxpy(solver: str, model: Callable[..., Any], d: Data, tol: float) -> Any:
    import cvxpy as cp

    x = cp.Variable(d.A.shape[1])
    f, constraints = model(cp, d, x)
    if model is chebyshev_fit:
        # CVXPY will not give SCS a bare norm_inf, so both solvers get the linear program.
        f = cp.Variable()
        constraints = [d.A @ x - d.b <= f, d.b - d.A @ x <= f]
    names = ["eps"] if solver == "SCS" else ["tol_gap_abs", "tol_gap_rel", "tol_feas"]
    cp.Problem(cp.Minimize(f), constraints).solve(solver, **dict.fromkeys(names, tol))
    return x.value


def race(model: Callable[..., Any], rows: int, columns: int, is_sparse: bool = False) -> Race:
    contenders = [
        ours(partial(with_subgrad, model)),
        Contender("SCS", partial(with_cvxpy, "SCS", model), decades(4, 9)),
        Contender("Clarabel", partial(with_cvxpy, "CLARABEL", model), decades(5, 9)),
    ]
    name = f"{model.__name__.replace('_', ' ').capitalize()}, {rows} × {columns}"
    name = name.replace("lasso", "Lasso") + ", sparse" * is_sparse
    return Race(
        name,
        partial(data, rows, columns, is_sparse),
        partial(objective, model),
        contenders,
        limit=8,
    )


class Transport(NamedTuple):
    cost: np.ndarray
    supply: np.ndarray
    demand: np.ndarray


def transport(sources: int, sinks: int) -> Race:
    def load(folder: Any) -> Transport:
        rng = np.random.default_rng(0)
        shares = (rng.dirichlet(np.ones(count)) for count in (sources, sinks))
        return Transport(rng.random((sources, sinks)), *shares)

    def charge(t: Transport, x: np.ndarray) -> float:
        miss = np.abs(x.sum(1) - t.supply).sum() + np.abs(x.sum(0) - t.demand).sum()
        return float(np.sum(t.cost * x) + miss + np.maximum(-x, 0).sum())

    def with_ours(t: Transport, tol: float) -> np.ndarray:
        import subgrad as sg

        x = sg.Variable(t.cost.shape)
        limits = [x.sum(1) == t.supply, x.sum(0) == t.demand, x >= 0]
        return sg.minimize((t.cost * x).sum(), constraints=limits, tol=tol).x

    def with_highs(t: Transport, tol: None) -> np.ndarray:
        from scipy.optimize import linprog

        out = sparse.kron(sparse.eye_array(sources), np.ones((1, sinks)))
        into = sparse.kron(np.ones((1, sources)), sparse.eye_array(sinks))
        A, b = sparse.vstack([out, into]), np.append(t.supply, t.demand)
        return linprog(t.cost.ravel(), A_eq=A, b_eq=b).x.reshape(t.cost.shape)

    contenders = [ours(with_ours), Contender("HiGHS", with_highs, package="scipy")]
    return Race(f"Transport, {sources} × {sinks}", load, charge, contenders)


def random_models_passed(folder: Any) -> float:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from random_models import RandomModel

    passed = 0
    for model in map(RandomModel, range(200)):
        with suppress(AssertionError):
            model.check(model.solve(), model.optimum())
            passed += 1
    return passed


SUITE = Suite(
    "General models",
    NOTES,
    [
        race(fused_lasso, 30, 20),
        race(fused_lasso, 300, 100),
        race(fused_lasso, 4000, 1200, is_sparse=True),
        race(fused_lasso, 1500, 1000),
        race(fused_lasso, 200, 3000),
        race(constrained_lasso, 1500, 1000),
        race(chebyshev_fit, 1500, 1000),
        race(geometric_program, 300, 100),
        transport(120, 150),
        Measurement(
            "Random models solved and checked", random_models_passed, "of 200", at_least=200
        ),
    ],
)
