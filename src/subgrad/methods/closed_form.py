"""A function with an exact conjugate needs no iteration: its minimisers are ∂f*(0)."""

from __future__ import annotations

import numpy as np

from subgrad.arrays import Array
from subgrad.errors import NotExactError
from subgrad.formulas.least_squares import LeastSquares
from subgrad.maths.entrywise import clip
from subgrad.methods.driver import Settings, State, States, drive
from subgrad.problem import Problem
from subgrad.result import Result


def minimiser(problem: Problem) -> Array | None:
    """A minimiser, if the conjugate gives one."""
    whole = problem.whole
    # Where a matrix mixes entries, only squares have a conjugate, and Newton's method is quicker.
    if any(term.gain is None and not term.map.selection for term in whole.terms):
        return None
    try:
        if isinstance(whole.proximable, LeastSquares):
            return None
        value, x = whole.conjugate().first_order(np.zeros_like(whole.linear))
    except NotExactError:
        return None
    if not (np.isfinite(value) and np.isfinite(x).all()):
        return None
    return clip(x, problem.lower, problem.upper) if problem.has_bounds else x


def solve(problem: Problem, settings: Settings) -> Result:
    x = minimiser(problem)
    if x is None:
        raise ValueError("This problem has no minimiser in closed form. Use method='auto'.")

    def states() -> States:
        yield State(problem.start, problem.whole.value(problem.start))
        fun = problem.objective.value(x, np.inf)
        yield State(x, fun, lower_bound=fun)
        return None

    return drive(states(), "closed_form", settings, output=problem.output)
