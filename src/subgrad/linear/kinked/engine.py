"""Choose the solvers for a kinked problem, run them along a path, and certify what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import certify
from subgrad.linear.data import Point
from subgrad.linear.iterate import Iterate
from subgrad.linear.kinked import ascent, span
from subgrad.linear.kinked.columns import has_few_columns, solve_on_working_set, widen
from subgrad.linear.kinked.goal import Effort, Goal, Steps, answer_of, relay, seen_as
from subgrad.linear.kinked.screening import Screen
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.problem import Problem
from subgrad.result import Status, proves_optimal

# Steps for each strength, unless the caller says otherwise. Most need fewer than 100.
_DEFAULT_MAX_STEPS = 5000
# Solvers aim this far inside the tolerance at each attempt. Their gaps add up.
_MARGINS = 0.3, 1e-3
# A solution is a useful centre for a strength within this factor of its own. Under a plain
# ridge, solutions lie closer together.
_NEAR, _NEAR_UNDER_RIDGE = 3.0, 12.0
# The duals of the empty model set where a path starts, so they are found to rounding level.
_NULL_ACCURACY = 1e-10


def ascends(problem: Problem, strength: float) -> bool:
    """Whether dual ascent goes first. It also suits piecewise-quadratic losses under a ridge."""
    loss = problem.loss
    if loss.is_smooth:
        is_piecewise = isinstance(loss, ResidualLoss) and not loss.is_quadratic
        return is_piecewise and problem.penalty.is_smooth and ascent.suits(problem, strength)
    return not span.suits(problem, strength) and ascent.suits(problem, strength)


def iterate_by_ascent(
    problem: Problem, strengths: Array, start: Point, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """For a smooth loss: certified points for falling `strengths`, until one is not proved."""
    for place, strength in enumerate(strengths.tolist()):
        if not ascends(problem, strength):
            return
        goal = Goal(strength, _MARGINS[0] * tol, Effort(max_steps))
        start, _ = answer_of(ascent.solve_by_ascent(problem, goal, start))
        yield (iterate := _judge(problem, place, strength, tol, goal.effort, start))
        if not iterate.status:
            return


def iterate_kinked(
    problem: Problem,
    strengths: Array,
    start: Point | None,
    tol: float,
    max_steps: int | None,
    every_step: bool = False,
) -> Iterator[Iterate]:
    """Certified points for falling `strengths`, until each has a status.

    With `every_step` there is one for each step, which costs a few passes more.
    """
    solvers, reached = _Solvers(problem), strengths[0] if start else np.inf
    # At the head of a path many models are optimal, and the empty one is the one to report.
    tries_null = start is None and len(strengths) > 1 and bool(problem.penalty.kink_sizes.any())
    point = start or (null_point(problem) if tries_null else _origin(problem))
    near = _NEAR_UNDER_RIDGE if problem.penalty.is_smooth else _NEAR
    for place, strength in enumerate(strengths.tolist()):
        effort = Effort(_DEFAULT_MAX_STEPS if max_steps is None else max_steps)
        judge = partial(_judge, problem, place, strength, tol, effort)
        if tries_null and (tries_null := (iterate := judge(point)).status == "optimal"):
            reached = strength
            yield iterate
            continue
        best = None
        for margin in _MARGINS:
            goal = Goal(strength, margin * tol, effort, is_wary=best is not None)
            steps = solvers.solve(goal, point, reached <= near * strength)
            if every_step:
                point = yield from relay(partial(_glimpse, judge), steps)
            else:
                point = answer_of(steps)
            iterate = judge(point)
            if best is None or iterate.status == "optimal" or iterate.gap < best.gap:
                best = iterate
            if iterate.status or margin == _MARGINS[-1]:
                yield best._replace(steps=effort.steps, status=iterate.status or "stalled")
                break
            yield iterate
        reached = strength


class _Solvers:
    """Picks a solver for each goal, and keeps what serves the next strength too."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._screen = problem, Screen(problem)
        self._spans: dict[bool, tuple[span.Span, _Solvers]] = {}

    def solve(self, goal: Goal, start: Point, is_near: bool) -> Steps[Point]:
        problem = self._problem
        if span.suits(problem, goal.strength):
            within, solvers = self._span(goal.strength > 0)
            steps = solvers.solve(goal, within.project(start), is_near)
            return within.extend((yield from seen_as(within.extend, steps)))
        if ascent.suits(problem, goal.strength) and not (
            goal.is_wary and ascent.has_rival(problem)
        ):
            start, is_solved = yield from ascent.solve_by_ascent(problem, goal, start)
            if is_solved:
                return start
            is_near = True
        if has_few_columns(problem, goal.strength):
            return (yield from self._screen.solve(goal, start, is_near))
        return (yield from solve_on_working_set(problem, goal, start, is_near))

    def _span(self, is_penalised: bool) -> tuple[span.Span, _Solvers]:
        if is_penalised not in self._spans:
            within = span.Span(self._problem, is_penalised)
            self._spans[is_penalised] = within, _Solvers(within.problem)
        return self._spans[is_penalised]


def null_point(problem: Problem) -> Point:
    """The best model of the unpenalised columns alone, with its duals."""
    free = np.flatnonzero(problem.penalty.is_free)
    smaller, goal = problem.restrict(free), Goal(0.0, _NULL_ACCURACY, Effort(_DEFAULT_MAX_STEPS))
    point = answer_of(Screen(smaller).solve(goal, _origin(smaller), False))
    point = widen(problem, smaller, free, point)
    coefs = problem.penalty.nearest(point.coefs)
    return point if np.array_equal(coefs, point.coefs) else point._replace(coefs=coefs, scores=None)


def _origin(problem: Problem) -> Point:
    return Point(problem.penalty.nearest(np.zeros((1, problem.penalty.size))), np.zeros((1, 1)))


def _glimpse(judge: Callable[[Point], Iterate], current: Callable[[], Point]) -> Iterate:
    return judge(current())._replace(status=None)


def _judge(
    problem: Problem, place: int, strength: float, tol: float, effort: Effort, point: Point
) -> Iterate:
    proof = certify(problem, point, np.array([strength]))
    status: Status | None = "max_iter" if effort.is_spent else None
    if proves_optimal(proof.objectives[0], proof.gaps[0], tol, proof.rounding[0]):
        status = "optimal"
    return Iterate(place, proof, 0, effort.steps, status)
