"""Choose the solvers for a kinked problem, run them along a path, and certify what they find."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import certify
from subgrad.linear.data import Point
from subgrad.linear.iterate import Iterate
from subgrad.linear.kinked import ascent
from subgrad.linear.kinked.columns import has_few_columns, solve_on_working_set, widen
from subgrad.linear.kinked.goal import Effort, Goal
from subgrad.linear.kinked.screening import Screen
from subgrad.linear.problem import Problem
from subgrad.result import Status, proves_optimal

# Steps for each strength, unless the caller says otherwise. Most need fewer than 100.
_DEFAULT_MAX_STEPS = 5000
# Solvers aim this far inside the tolerance at each attempt. Their gaps add up.
_MARGINS = 0.3, 1e-3
# A solution is a useful centre for a strength within this factor of its own.
_NEAR = 3.0
# The duals of the empty model set where a path starts, so they are found to rounding level.
_NULL_ACCURACY = 1e-10


def method_name(problem: Problem) -> str:
    """The solver that goes first."""
    return "dual_coordinate_ascent" if ascent.suits(problem, 1.0) else "screened_interior_point"


def iterate_kinked(
    problem: Problem, strengths: Array, start: Point | None, tol: float, max_steps: int | None
) -> Iterator[Iterate]:
    """Certified points for falling `strengths`, until each has a status."""
    screen, reached = Screen(problem), strengths[0] if start else np.inf
    # At the head of a path many models are optimal, and the empty one is the one to report.
    tries_null = start is None and len(strengths) > 1 and bool(problem.penalty.kink_sizes.any())
    point = start or (null_point(problem) if tries_null else _origin(problem))
    for place, strength in enumerate(strengths.tolist()):
        effort = Effort(_DEFAULT_MAX_STEPS if max_steps is None else max_steps)
        if tries_null:
            iterate = _judge(problem, place, strength, point, tol, effort)
            if tries_null := iterate.status == "optimal":
                reached = strength
                yield iterate
                continue
        best = None
        for margin in _MARGINS:
            goal, is_near = Goal(strength, margin * tol, effort), reached <= _NEAR * strength
            is_solved = False
            if ascent.suits(problem, strength):
                point, is_solved = ascent.solve_by_ascent(problem, goal, point)
            if not is_solved and has_few_columns(problem, strength):
                point = screen.solve(goal, point, is_near)
            elif not is_solved:
                point = solve_on_working_set(problem, goal, point, is_near)
            iterate = _judge(problem, place, strength, point, tol, effort)
            if best is None or iterate.status == "optimal" or iterate.gap < best.gap:
                best = iterate
            if iterate.status or margin == _MARGINS[-1]:
                yield best._replace(steps=effort.steps, status=iterate.status or "stalled")
                break
            yield iterate
        reached = strength


def null_point(problem: Problem) -> Point:
    """The best model of the unpenalised columns alone, with its duals."""
    free = np.flatnonzero(problem.penalty.is_free)
    smaller, goal = problem.restrict(free), Goal(0.0, _NULL_ACCURACY, Effort(_DEFAULT_MAX_STEPS))
    point = widen(problem, smaller, free, Screen(smaller).solve(goal, _origin(smaller), False))
    coefs = problem.penalty.nearest(point.coefs)
    return point if np.array_equal(coefs, point.coefs) else point._replace(coefs=coefs, scores=None)


def _origin(problem: Problem) -> Point:
    return Point(problem.penalty.nearest(np.zeros((1, problem.penalty.size))), np.zeros((1, 1)))


def _judge(
    problem: Problem, place: int, strength: float, point: Point, tol: float, effort: Effort
) -> Iterate:
    proof = certify(problem, point, np.array([strength]))
    status: Status | None = "max_iter" if effort.is_spent else None
    if proves_optimal(proof.objectives[0], proof.gaps[0], tol, proof.rounding[0]):
        status = "optimal"
    return Iterate(place, proof, 0, effort.steps, status)
