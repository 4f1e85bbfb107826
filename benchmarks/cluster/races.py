"""subgrad against dask-glm, with no intercept, since dask-glm would penalise it."""

import time
from functools import cache, wraps
from typing import NamedTuple

import numpy as np

from benchmarks.cluster.setup import block, persisted, start_cluster
from benchmarks.workloads import Contender, Measured, Race, ours

BLOCKS, ROWS, COLUMNS = 4, 40_000, 50
_ITERATIONS = [6, 8, 11, 40, 120]


class Problem(NamedTuple):
    """The mean squared or logistic loss plus `alpha` ‖w‖₁."""

    binary: bool
    alpha: float


@cache
def rows(binary, length=ROWS):
    X, y = zip(*(block(seed, length, COLUMNS, binary) for seed in range(BLOCKS)), strict=True)
    return np.concatenate(X), np.concatenate(y)


def _problem(binary):
    X, y = rows(binary)
    return Problem(binary, np.abs((y - binary / 2) @ X).max() / len(y) / 100)


def objective(problem, coefs):
    X, y = rows(problem.binary)
    z = X @ coefs
    losses = np.logaddexp(0, z) - y * z if problem.binary else (y - z) ** 2 / 2
    return losses.mean() + problem.alpha * np.abs(coefs).sum()


_cluster = cache(start_cluster)


def _prepare(problem):
    _cluster()
    return problem, *persisted(BLOCKS, ROWS, COLUMNS, problem.binary)


def _with_workers_time(solve):
    """Calibration goes by processor time, most of which is the workers'."""

    def spent():
        return time.process_time() + sum(_cluster().run(time.process_time).values())

    @wraps(solve)
    def measured(*arguments, **settings):
        before, start = spent(), time.perf_counter()
        answer = solve(*arguments, **settings)
        return Measured(answer, time.perf_counter() - start, spent() - before)

    return measured


@_with_workers_time
def _subgrad(prepared, tol):
    import subgrad as sg

    (binary, alpha), X, y = prepared
    model = sg.LogisticRegression(1 / (alpha * len(y)), l1_ratio=1) if binary else sg.Lasso(alpha)
    return model.set_params(fit_intercept=False, tol=tol).fit(X, y).coef_.ravel()


@_with_workers_time
def _dask_glm(prepared, iterations, solver, rho=None):
    from dask_glm import algorithms, families

    (binary, alpha), X, y = prepared
    # Its losses are sums, and its squares are not halved.
    family, scale = (families.Logistic, len(y)) if binary else (families.Normal, 2 * len(y))
    options = {"tol": 0.0}
    if solver == "admm":
        options = {"rho": rho * scale / BLOCKS, "over_relax": 1.5, "abstol": 0.0, "reltol": 0.0}
    return getattr(algorithms, solver)(
        X, y, family=family, lamduh=alpha * scale, max_iter=iterations, normalize=False, **options
    )


def race(name, binary, rho):
    """`rho` is ADMM's penalty for each row."""
    peer = Contender(
        "dask-glm",
        _dask_glm,
        _ITERATIONS,
        prepare=_prepare,
        settings=[{"solver": "admm", "rho": rho}, {"solver": "proximal_grad"}],
        startup=4.0,
    )
    contenders = [ours(_subgrad, prepare=_prepare, tolerances=[1e-2, 1e-4, 1e-6, 1e-8]), peer]
    return Race(name, lambda _: _problem(binary), objective, contenders, limit=12.0)
