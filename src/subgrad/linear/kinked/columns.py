"""Many columns under a sparse penalty: solve for a few, and add those that the duals ask for."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.band import DualRule
from subgrad.linear.kinked.goal import Goal
from subgrad.linear.kinked.screening import Screen
from subgrad.linear.problem import Problem

# With this few columns, solving for all of them is cheaper than solving more than once.
_FEW_COLUMNS = 100
# A column is kept at hand while its slope is within this part of its kink.
_NEAR_KINK = 0.8
# A round takes on at most this many columns, plus this many for each one in use.
_GROWTH, _GROWTH_PER_USED = 100, 1.0


def has_few_columns(problem: Problem, strength: float) -> bool:
    """Whether a working set would be most of the columns anyway."""
    width = problem.data.shape[1]
    optional = int(np.count_nonzero(problem.penalty.kink_sizes)) if strength > 0 else 0
    return width <= _FEW_COLUMNS or 2 * optional <= width


def solve_on_working_set(problem: Problem, goal: Goal, start: Point, is_near: bool) -> Point:
    """The solution with its duals."""
    penalty, point = problem.penalty, start
    chosen = (penalty.kink_sizes == 0) | (start.coefs[0] != 0)
    if penalty.labels is not None:
        chosen |= np.isin(penalty.labels, penalty.labels[start.coefs[0] != 0])
    while True:
        urgency = penalty.entry_strengths(problem.gradient(point).slopes) / goal.strength * ~chosen
        if point is not start and (urgency.max() <= 1 + goal.accuracy or goal.effort.is_spent):
            return point
        wanted = np.flatnonzero(urgency > _NEAR_KINK)
        room = int(_GROWTH + _GROWTH_PER_USED * np.count_nonzero(point.coefs))
        if wanted.size > room:
            # The columns of a group are equally urgent, so a threshold keeps them together.
            wanted = wanted[urgency[wanted] >= np.partition(urgency[wanted], -room)[-room]]
        chosen[wanted] = True
        columns = np.flatnonzero(chosen)
        smaller = problem.restrict(columns)
        origin = Point(point.coefs[:, columns], point.intercepts)
        point = widen(problem, smaller, columns, Screen(smaller).solve(goal, origin, is_near))


def widen(problem: Problem, smaller: Problem, columns: Array, point: Point) -> Point:
    """A point of `smaller`, which is `problem` on some `columns`, as a point of `problem`."""
    coefs, duals = np.zeros((1, problem.penalty.size)), point.duals
    coefs[0, columns] = point.coefs[0]
    if isinstance(smaller.data, Rows):
        fit = smaller.data.fit(problem.loss, point)
        return Point(coefs, point.intercepts, fit.scores, fit.duals)
    if isinstance(duals, DualRule):
        duals = replace(duals, columns=columns)
    return Point(coefs, point.intercepts, None, duals)
