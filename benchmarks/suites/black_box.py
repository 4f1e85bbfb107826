"""Oracle calls on black boxes, and the bundle method's own time."""

import math
import time
from functools import partial

import numpy as np

from benchmarks.black_box import counting
from benchmarks.black_box.classics import CLASSICS
from benchmarks.workloads import Contender, Measured, Measurement, Race, Suite, ours

BUDGET = 4000
COVERING = ["scp41", "scp51", "scp61", "scpa1", "scpc1", "scpnre1"]
ASSIGNMENT = ["c05100", "d05100", "d10200", "e10100", "e20400", "d15900", "d201600"]
TOURS = ["berlin52", "kroA100", "a280", "pcb442"]


def _dual(kind, name, data):
    from benchmarks.black_box import duals

    return getattr(duals, kind)(data, name)


def _duals(kind, names):
    return {name: partial(_dual, kind, name) for name in names}


USUAL = CLASSICS | _duals("covering", COVERING) | _duals("assignment", ASSIGNMENT)
USUAL |= _duals("one_tree", TOURS)
LARGE = _duals("covering", ["scpnrg1", "rail507"]) | _duals("one_tree", ["pr1002"])


def _race(name, load):
    def counted(solve):
        return lambda problem, _: Measured(
            None, counting.calls_to_reach(solve, problem, 1e-6, BUDGET)
        )

    contenders = [
        ours(counted(counting.subgrad), tolerances=(None,), default=None, prepare=load),
        Contender("ralgb5", counted(counting.ralgb5), package="intvalpy", prepare=load),
        Contender("BFGS", counted(counting.bfgs), package="scipy", prepare=load),
        Contender("L-BFGS-B", counted(counting.l_bfgs_b), package="scipy", prepare=load),
    ]
    return Race(name, lambda data: data, None, contenders, unit="calls", limit=120)


def _calls_on_large(load, data):
    return counting.calls_to_reach(counting.subgrad, load(data), 1e-4, BUDGET)


def _small(data):
    return [USUAL[name](data) for name in [*CLASSICS, "scp41", *ASSIGNMENT, *TOURS[:3]]]


def _worst_error_on_stopping(data):
    runs = [(problem, counting.subgrad(problem.oracle, problem)) for problem in _small(data)]
    return max(problem.error(run.fun) if run.success else math.inf for problem, run in runs) / 1e-6


def _calls(problem):
    return counting.calls_to_reach(counting.subgrad, problem, 1e-6, BUDGET)


def _calls_until_stopping(data):
    ratios = [counting.subgrad(each.oracle, each).nfev / _calls(each) for each in _small(data)]
    return float(np.exp(np.log(ratios).mean()))


def _worst_change_with_units(data):
    changes = []
    for problem in _small(data):
        plain = counting.subgrad(problem.oracle, problem).nfev
        for units in [(1e3, 1), (1e-3, 1), (1, 1e3), (1, 1e-3)]:
            other = problem.in_units(*units)
            changes.append(abs(counting.subgrad(other.oracle, other).nfev / plain - 1))
    return 100 * max(changes)


def _own_time_per_call(problem):
    def once():
        in_oracle = 0.0

        def timed(x):
            nonlocal in_oracle
            start = time.perf_counter()
            answer = problem.oracle(x)
            in_oracle += time.perf_counter() - start
            return answer

        start = time.perf_counter()
        calls = counting.subgrad(timed, problem, max_iter=500).nfev
        return (time.perf_counter() - start - in_oracle) / calls

    return min(once() for _ in range(4))


def _deviations(size):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(2 * size, size)), rng.normal(size=2 * size)
    return counting.Problem(
        lambda x: (abs(A @ x - b).sum(), np.sign(A @ x - b) @ A), np.zeros(size), math.nan
    )


def _primal_error(data):
    import subgrad as sg
    from benchmarks.black_box.duals import read_cover

    costs, matrix, optimum = read_cover(data, "scp41")

    def subproblem(u):
        x = (costs < u @ matrix) * 1.0
        return costs @ x + u @ (1 - matrix @ x), 1 - matrix @ x, x

    x = sg.lagrangian_dual(subproblem, matrix.shape[0]).x
    return max(abs(costs @ x / optimum - 1), (1 - matrix @ x).max())


NOTES = f"""\
Oracle calls until a value is first within 1e-6 of the known optimum (relative, or absolute if the
optimum is below 1), out of {BUDGET}. subgrad runs with its defaults. The peers run with their own
stopping tests switched off; those without bounds are given f(|x|) for non-negative multipliers.
The classic problems are from Lukšan and Vlček's collection and its usual companions. The duals
start from 0 and relax the covering rows of OR-Library instances (Beasley), the capacities of
generalised assignment instances (Chu and Beasley; Yagiura, Ibaraki and Glover), and the degrees
of TSPLIB tours (Reinelt). The stopping and units figures cover the problems of up to 280 variables,
with scp41 for set covering.
"""

SUITE = Suite(
    "Black boxes",
    NOTES,
    [
        *(_race(name, load) for name, load in USUAL.items()),
        *(
            Measurement(f"Calls to 1e-4, {name}", partial(_calls_on_large, load), "calls")
            for name, load in LARGE.items()
        ),
        Measurement("Worst error on stopping, over tol", _worst_error_on_stopping, "×", at_most=10),
        Measurement("Calls until stopping, over calls to 1e-6", _calls_until_stopping, "×"),
        Measurement(
            "Worst change in calls when x or f is scaled by 1000",
            _worst_change_with_units,
            "%",
            at_most=30,
        ),
        Measurement(
            "Own time per call, 200 free variables",
            lambda _: _own_time_per_call(_deviations(200)),
            at_most=3e-4,
        ),
        Measurement(
            "Own time per call, 200 bounded variables (scp41)",
            lambda data: _own_time_per_call(USUAL["scp41"](data)),
            at_most=3e-4,
        ),
        Measurement("Error of the recovered primal point, scp41", _primal_error, "", at_most=1e-4),
    ],
)
