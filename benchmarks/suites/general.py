"""Models with several kinks or with constraints, against CVXPY."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads import Contender, Measurement, Race, Suite, decades, ours

NOTES = """
Each contender gets the arrays and builds its own expression. CVXPY's time is that of `solve`, which
includes its rewriting of the problem. Neighbouring columns are correlated at 0.6, the truth is
piecewise constant and mostly zero, and penalties are a fiftieth of the weight that would give zero.
The constrained Lasso has 20 equations and 50 inequalities; a miss of them counts against the
objective, at a price above every multiplier.
"""


# In units of the penalty's weight. The largest multiplier is 0.25.
MISS_PRICE = 0.5


class Data(NamedTuple):
    A: np.ndarray
    b: np.ndarray
    weight: float
    equations: np.ndarray
    inequalities: np.ndarray


def data(rows: int, columns: int, folder: Any = None) -> Data:
    rng = np.random.default_rng(0)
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


class Plain:
    norm1 = staticmethod(partial(np.linalg.norm, ord=1))
    norm_inf = staticmethod(partial(np.linalg.norm, ord=np.inf))
    sum_squares = staticmethod(lambda r: r @ r)


def objective(model: Callable[..., Any], d: Data, x: np.ndarray) -> float:
    value, constraints = model(Plain, d, x)
    if constraints:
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


def race(model: Callable[..., Any], rows: int, columns: int) -> Race:
    contenders = [
        ours(partial(with_subgrad, model)),
        Contender("SCS", partial(with_cvxpy, "SCS", model), decades(4, 9)),
        Contender("Clarabel", partial(with_cvxpy, "CLARABEL", model), decades(5, 9)),
    ]
    name = f"{model.__name__.replace('_', ' ').capitalize()}, {rows} × {columns}"
    name = name.replace("lasso", "Lasso")
    return Race(name, partial(data, rows, columns), partial(objective, model), contenders, limit=8)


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
        race(fused_lasso, 1500, 1000),
        race(fused_lasso, 200, 3000),
        race(constrained_lasso, 1500, 1000),
        race(chebyshev_fit, 1500, 1000),
        Measurement(
            "Random models solved and checked", random_models_passed, "of 200", at_least=200
        ),
    ],
)
