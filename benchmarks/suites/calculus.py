"""The cost of writing a problem as an expression, and FISTA against PyProximal's."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads import Contender, Measurement, Race, Suite, ours

_STEP_COUNTS = [round(10 * 1.1**power) for power in range(75)]


class Lasso(NamedTuple):
    """‖A x - b‖² / 2 + penalty ‖x‖₁."""

    A: Any
    b: Any
    penalty: float


def lasso(rows: int, columns: int, ratio: float, correlation: float = 0.6) -> Lasso:
    from scipy.signal import lfilter

    random = np.random.default_rng(0)
    A = lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], random.normal(size=(rows, columns))
    )
    truth = np.zeros(columns)
    used = min(rows, columns) // 10
    truth[random.choice(columns, used, replace=False)] = random.normal(size=used)
    b = A @ truth + random.normal(size=rows)
    return Lasso(A, b, np.abs(A.T @ b).max() / ratio)


def objective(problem: Lasso, x: Any) -> float:
    return np.sum((problem.A @ x - problem.b) ** 2) / 2 + problem.penalty * np.abs(x).sum()


def expression(problem: Lasso) -> Any:
    import subgrad as sg

    x = sg.Variable(problem.A.shape[1])
    return sg.sum_squares(problem.A @ x - problem.b) / 2 + problem.penalty * sg.norm1(x)


def our_fista(problem: Lasso, tol: float) -> Any:
    import subgrad as sg

    return sg.minimize(expression(problem), method="fista", tol=tol).x


def pyproximal_parts(problem: Lasso) -> tuple[Any, Any, float, int]:
    import pylops
    import pyproximal

    smooth = pyproximal.L2(Op=pylops.MatrixMult(problem.A), b=problem.b)
    step = 1 / np.linalg.norm(problem.A, 2) ** 2
    return smooth, pyproximal.L1(sigma=problem.penalty), step, problem.A.shape[1]


def their_fista(parts: tuple[Any, Any, float, int], steps: int, acceleration: str) -> Any:
    from pyproximal.optimization.primal import ProximalGradient

    smooth, penalty, step, size = parts
    return ProximalGradient(
        smooth, penalty, np.zeros(size), tau=step, niter=steps, acceleration=acceleration
    )


def fista_race(rows: int, columns: int, ratio: float, correlation: float = 0.6) -> Race:
    settings = [{"acceleration": "fista"}, {"acceleration": "vandenberghe"}]
    peer = Contender(
        "pyproximal", their_fista, _STEP_COUNTS, prepare=pyproximal_parts, settings=settings
    )
    return Race(
        f"FISTA, {rows} × {columns} at αmax/{ratio}",
        lambda folder: lasso(rows, columns, ratio, correlation),
        objective,
        [ours(our_fista, tolerances=[1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6]), peer],
    )


def quickest(*calls: Callable[[], Any], repeats: int = 7) -> list[float]:
    """The least seconds of each call, taking turns so that both meet the same machine."""
    times = np.empty((repeats, len(calls)))
    for place in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[place[1]]()
        times[place] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def expression_overhead(rows: int, columns: int, folder: Any) -> float:
    """The time of `minimize`, less a millisecond, over that of `Lasso.fit`."""
    import subgrad as sg

    A, b, penalty = lasso(rows, columns, 20)
    x, estimator = sg.Variable(columns + 1), sg.Lasso(penalty / rows)
    f = sg.sum_squares(A @ x[:-1] + x[-1] - b) / 2 + penalty * sg.norm1(x[:-1])
    written, fitted = quickest(lambda: sg.minimize(f), lambda: estimator.fit(A, b))
    return max(written - 1e-3, 0.0) / fitted


def driver_overhead(folder: Any) -> float:
    from subgrad.methods.driver import Settings, State, drive

    def run() -> None:
        drive((State(0.0, 1.0, 0.0) for _ in count()), "idle", Settings(max_iter=10_000))

    return 100 * quickest(run)[0]


def oracle_overhead(folder: Any) -> float:
    """What `minimize` adds to each step of a subgradient loop written by hand."""
    import subgrad as sg

    def fun(x: Any) -> tuple[float, Any]:
        return np.abs(x - 0.3).sum(), np.sign(x - 0.3)

    def by_hand() -> None:
        x = np.zeros(10)
        for _ in range(2000):
            x = x - 1.0 * fun(x)[1]

    def run() -> None:
        sg.minimize(sg.oracle(fun), np.zeros(10), method="subgradient", step=1.0, max_iter=2000)

    library, loop = quickest(run, by_hand)
    return 500 * (library - loop)


def products_per_step(folder: Any) -> float:
    from scipy.sparse.linalg import LinearOperator

    import subgrad as sg

    problem, calls = lasso(200, 1000, 100), count()

    def counted(matrix: Any, v: Any) -> Any:
        next(calls)
        return matrix @ v

    products = partial(counted, problem.A), partial(counted, problem.A.T)
    operator = LinearOperator(problem.A.shape, *products, dtype=float)
    step = 1 / np.linalg.norm(problem.A, 2) ** 2
    result = sg.minimize(expression(problem._replace(A=operator)), method="fista", step=step)
    return next(calls) / (result.nit + 1)


def growth_of_sums(folder: Any) -> float:
    import subgrad as sg

    t = sg.Variable()
    long, short = quickest(
        *(lambda n=n: sum(abs(t - k) for k in range(n))(0.5) for n in (10_000, 1000)), repeats=3
    )
    return long / short


SUITE = Suite(
    "Expressions and textbook methods",
    "Neighbouring columns are correlated at 0.6, or 0.9 in the tall problem. PyProximal is given "
    "its step 1/L and its operators untimed, the better of its two accelerations, and just enough "
    "steps. Our time includes writing the expression, finding the step and proving the gap.",
    [
        fista_race(100, 300, 50),
        fista_race(500, 2000, 100),
        fista_race(1000, 5000, 20),
        fista_race(3000, 500, 1000, correlation=0.9),
        *(
            Measurement(
                f"minimize less 1 ms, over Lasso.fit, {rows} × {columns}",
                partial(expression_overhead, rows, columns),
                "×",
                at_most=1.1,
            )
            for rows, columns in [(100, 10), (500, 2000), (1000, 10_000), (50_000, 200)]
        ),
        Measurement("Driver, per step", driver_overhead, "µs", at_most=10),
        Measurement(
            "Subgradient step on an oracle, over a bare loop", oracle_overhead, "µs", at_most=10
        ),
        Measurement(
            "Products with A or its transpose, per FISTA step",
            products_per_step,
            "products",
            at_most=2,
        ),
        Measurement(
            "Building and evaluating 10,000 terms, over 1000", growth_of_sums, "×", at_most=15
        ),
    ],
)
