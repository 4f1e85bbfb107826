"""Count the calls until an oracle first returns a value near its optimum, for us and the peers."""

import contextlib
import math
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np


@dataclass
class Problem:
    """Minimise `oracle`, over x ≥ 0 if `non_negative`."""

    oracle: Callable
    start: Any
    optimum: float
    non_negative: bool = False

    def __post_init__(self):
        self.start = np.array(self.start, float)

    def error(self, value: float) -> float:
        """Relative, or absolute where the optimum is less than 1."""
        return (value - self.optimum) / max(abs(self.optimum), 1.0)

    def in_units(self, of_x: float, of_f: float) -> "Problem":
        def oracle(x):
            value, slope = self.oracle(x / of_x)
            return of_f * value, of_f / of_x * slope

        return Problem(oracle, of_x * self.start, of_f * self.optimum, self.non_negative)


class _Over(Exception):
    """The target or the budget is reached."""


def calls_to_reach(solve, problem: Problem, accuracy: float, budget: int, **setting) -> float:
    """Infinite if `solve(oracle, problem)` gives up first, or runs through the budget."""
    calls, reached = 0, False

    def oracle(x):
        nonlocal calls, reached
        value, slope = problem.oracle(x)
        calls, reached = calls + 1, problem.error(value) <= accuracy
        if reached or calls == budget:
            raise _Over
        return value, slope

    with contextlib.suppress(_Over), np.errstate(all="ignore"):
        solve(oracle, problem, **setting)
    return calls if reached else math.inf


def subgrad(oracle, problem, **options):
    import subgrad as sg

    bounds = (0, None) if problem.non_negative else None
    return sg.minimize(sg.oracle(oracle), problem.start, bounds=bounds, **options)


def ralgb5(oracle, problem):
    # The function stands alone in its file, and importing intvalpy takes seconds.
    source = metadata.distribution("intvalpy").locate_file("intvalpy/kernel/ralgb5.py")
    solve = runpy.run_path(str(source))["ralgb5"]
    solve(_mirrored(oracle, problem), problem.start, tolf=0, maxiter=10**6)


def bfgs(oracle, problem):
    from scipy.optimize import minimize

    minimize(_mirrored(oracle, problem), problem.start, jac=True, method="BFGS", tol=0)


def l_bfgs_b(oracle, problem):
    from scipy.optimize import Bounds, minimize

    bounds = Bounds(0, np.inf) if problem.non_negative else None
    minimize(oracle, problem.start, jac=True, method="L-BFGS-B", bounds=bounds, tol=0)


def _mirrored(oracle, problem):
    """f(|x|), which is how methods without bounds are usually given multipliers."""

    def mirrored(x):
        value, slope = oracle(abs(x))
        return value, np.where(x < 0, -slope, slope)

    return mirrored if problem.non_negative else oracle
