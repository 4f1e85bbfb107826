"""Shor's r-algorithm: steepest descent in a space that is dilated across every kink it meets.

It solves no subproblem, so a call costs only a few products with one square matrix. Nor can it
tell how near it is. When it comes to rest, its last cuts go to the bundle method, which confirms
the answer or finishes the job.

N. Z. Shor, Minimization Methods for Non-Differentiable Functions, 1985, chapter 3.
"""

import math
from collections import deque

import numpy as np

from subgrad.arrays import Array
from subgrad.errors import TooFarError
from subgrad.methods.bundle.accuracy import Accuracy
from subgrad.methods.bundle.method import proximal_bundle
from subgrad.methods.bundle.model import Point, evaluate
from subgrad.methods.bundle.problem import OracleProblem
from subgrad.methods.driver import State, States
from subgrad.vectors import length

# The matrix takes 200 MB at this size.
_MOST_VARIABLES = 5000
# The usual range for the dilation is 2 to 4.
_DILATION = 2.0
# The stride adapts so that a line search takes about two calls.
_SHORTER, _LONGER, _STRIDES_BEFORE_LONGER = 0.85, 1.3, 2
# The cuts to hand over, and the calls without real gain that count as rest.
_FEWEST_RECENT, _MOST_RECENT = 20, 100
# A walk this many allowed errors above the best value is still exploring.
_AT_REST = 100.0


def r_algorithm(problem: OracleProblem, tol: float) -> States:
    """Yield the best point after each call."""
    _check(problem)
    x = problem.start
    first = best = point = evaluate(problem, x)
    accuracy = Accuracy(problem, tol, first.x, first.fun, first.slope)
    recent: deque[Point] = deque(maxlen=min(2 * x.size + _FEWEST_RECENT, _MOST_RECENT))
    space, stride, slope, calls = np.eye(x.size), accuracy.first_step, first.slope, 1

    while not _at_rest(recent, best, accuracy) and length(scaled := slope @ space):
        direction = space @ (scaled / length(scaled))
        before, strides = slope, 0
        while slope @ direction > 0 and not accuracy.is_endless and strides < _MOST_RECENT:
            yield State(best.x, best.fun, step=stride)
            strides += 1
            stride *= _LONGER if strides > _STRIDES_BEFORE_LONGER else 1.0
            x = x - stride * direction
            inside, signs = _folded(x, problem)
            calls += 1
            try:
                point = evaluate(problem, inside)
            except TooFarError:  # The bundle method knows how to retreat.
                return (yield from proximal_bundle(problem, tol, [first, best, *recent], calls))
            slope = signs * point.slope
            recent.append(point)
            if point.fun < best.fun:
                best = point
                accuracy.move_to(best.x, best.fun, best.slope)
        stride *= _SHORTER if strides == 1 else 1.0
        axis = (slope - before) @ space
        if not (strides and length(axis)) or accuracy.is_endless:
            break
        axis /= length(axis)
        space += np.outer((1 / _DILATION - 1) * (space @ axis), axis)
    return (yield from proximal_bundle(problem, tol, [first, best, *recent], calls))


def _check(problem: OracleProblem) -> None:
    if problem.inequalities or problem.equalities or problem.curved:
        raise ValueError("The r-algorithm takes no constraints but bounds. Use method='bundle'.")
    if problem.size > _MOST_VARIABLES:
        raise ValueError(
            f"The r-algorithm keeps a square matrix, and takes {_MOST_VARIABLES} variables at "
            "most. Use method='bundle', whose memory is linear."
        )


def _at_rest(recent: deque[Point], best: Point, accuracy: Accuracy) -> bool:
    if len(recent) < _FEWEST_RECENT:
        return False
    highest = max(recent[-k].fun for k in range(1, _FEWEST_RECENT))
    return highest - best.fun <= max(_AT_REST * accuracy.allowed, accuracy.zero)


def _folded(x: Array, problem: OracleProblem) -> tuple[Array, Array | float]:
    """x reflected in the bounds until it is within them, and the derivative of that.

    The function of the unfolded x has the same minima, mirrored, and no others.
    """
    if not problem.has_bounds:
        return x, 1.0
    lower, upper = problem.lower, problem.upper
    below, beyond = x < lower, abs(x - problem.clip(x))
    width = upper - lower
    beyond %= np.where(width > 0, 2 * width, math.inf)
    bounced = beyond > width
    depth = np.where(bounced, 2 * width - beyond, beyond)
    inside = np.where(below, lower + depth, np.where(x > upper, upper - depth, x))
    signs = np.where((below | (x > upper)) & ~bounced, -1.0, 1.0) * (width > 0)
    return problem.clip(inside), signs
