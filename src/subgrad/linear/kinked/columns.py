"""Many columns under a sparse penalty: solve for a few, and add those that the duals ask for."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.ascent import scout, scouting_pays
from subgrad.linear.kinked.band import DualRule
from subgrad.linear.kinked.goal import Goal, Steps, seen_as
from subgrad.linear.kinked.screening import Screen
from subgrad.linear.penalty import Penalty
from subgrad.linear.problem import Problem

# With this few columns, solving for all of them is cheaper than solving more than once.
_FEW_COLUMNS = 100
# As parts of its kink: the slope at which a column is in use, is taken on, and is let go.
_IN_USE, _NEAR_KINK, _IDLE = 0.97, 0.8, 0.7
# A round takes on at most this many columns, plus this many for each one in use.
_GROWTH, _GROWTH_PER_USED = 100, 1.0
# Rounds are this rough until the columns that they lack are at most this part of those in use.
_ROUGH_ACCURACY, _NEARLY_SETTLED = 0.01, 0.1
# After this many rounds none is rough and no column is let go, so that they cannot cycle.
_FREE_ROUNDS = 12
# Rows for each column at which screening starts to sample them.
_TALL = 20
# After n sweeps of scouting, slopes are good to about this part of their kinks, over n.
_SCOUTING_ERROR = 30.0


def has_few_columns(problem: Problem, strength: float) -> bool:
    """Whether a working set would be most of the columns anyway."""
    width = problem.data.shape[1]
    optional = int(np.count_nonzero(problem.penalty.kink_sizes)) if strength > 0 else 0
    return width <= _FEW_COLUMNS or 2 * optional <= width


def solve_on_working_set(problem: Problem, goal: Goal, start: Point, is_near: bool) -> Steps[Point]:
    """The solution with its duals."""
    penalty, point, is_final = problem.penalty, start, False
    needed = _with_groups(penalty, (penalty.kink_sizes == 0) | (penalty.nearest(np.zeros(1)) != 0))
    chosen = needed | _with_groups(penalty, start.coefs[0] != 0)
    may_scout = True
    for rounds in itertools.count():
        urgency = _urgency(problem, goal, point)
        lacking = int(np.count_nonzero(~chosen & (urgency > 1 + goal.accuracy)))
        if rounds and (goal.effort.is_spent or (is_final and not lacking)):
            break
        used = int(np.count_nonzero(chosen & (urgency > _IN_USE)))
        is_settled = lacking <= _NEARLY_SETTLED * used + 1 or rounds >= _FREE_ROUNDS
        is_near, is_final = (is_final and is_settled, is_settled) if rounds else (is_near, is_near)
        wanted = np.flatnonzero(~chosen & (urgency > _NEAR_KINK))
        if wanted.size > (room := int(_GROWTH + _GROWTH_PER_USED * used)):
            # The columns of a group are equally urgent, so a threshold keeps them together.
            wanted = wanted[urgency[wanted] >= np.partition(urgency[wanted], -room)[-room]]
        # On many rows, a rough solution's slopes are too noisy to let a column go.
        if 0 < rounds < _FREE_ROUNDS and problem.data.shape[0] < _TALL * np.count_nonzero(chosen):
            chosen &= needed | (urgency > _IDLE)
        chosen[wanted] = True

        if may_scout and rounds and not is_final and scouting_pays(problem, int(chosen.sum())):
            before = goal.effort.steps
            point = yield from scout(problem, goal, point)
            least = 1 - _SCOUTING_ERROR / max(goal.effort.steps - before, 1)
            chosen = needed | (point.coefs[0] != 0) | (_urgency(problem, goal, point) > least)
            may_scout, is_final = False, True

        columns = np.flatnonzero(chosen)
        smaller, origin = (
            problem.restrict(columns),
            Point(point.coefs[:, columns], point.intercepts),
        )
        aim = goal if is_final else goal._replace(accuracy=_ROUGH_ACCURACY, is_final=False)
        extend = partial(widen, problem, smaller, columns)
        point = extend((yield from seen_as(extend, Screen(smaller).solve(aim, origin, is_near))))
    return point


def _urgency(problem: Problem, goal: Goal, point: Point) -> Array:
    """Each column's slope, as a part of its kink."""
    return problem.penalty.entry_strengths(problem.gradient(point).slopes) / goal.strength


def _with_groups(penalty: Penalty, chosen: Array) -> Array:
    return chosen if penalty.labels is None else np.isin(penalty.labels, penalty.labels[chosen])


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
