"""Under a ridge, climb the dual with steps that cost a row each, for as long as that pays."""

from __future__ import annotations

import math

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Data, Point
from subgrad.linear.kinked.dual import Dual
from subgrad.linear.kinked.goal import Goal, Steps
from subgrad.linear.kinked.newton_system import factoring_time
from subgrad.linear.kinked.screening import sample_size
from subgrad.linear.problem import Problem

# With fewer entries or columns than this, a fit's time is mostly overhead either way.
_FEW_ENTRIES, _FEW_COLUMNS = 50_000, 20
# The nanoseconds that a sweep spends on each entry.
_DENSE_ENTRY, _SPARSE_ENTRY = 0.7, 2.0
# The interior-point method takes about this many steps, each with so many passes over its rows.
_INTERIOR_STEPS, _PASSES_PER_STEP, _SCREENING_PASSES = 20, 6, 10
# It is a last resort up to the time of this many passes.
_AFFORDABLE_PASSES = 10_000
# Ascent needs this many passes, and this many more for each time that one dual can move its own
# score by the size of y. With fewer than two rows a column, the duals stop short of that.
_FIRST_PASSES, _PASSES_PER_REACH, _WIDE_PASSES = 10, 7, 60
# Its gap is almost the certificate's, so ascent may stop this much further out than it is asked.
_LENIENCE = 2.8
# A round ends when its gap has shrunk by this factor, or after this many passes.
_REDUCTION, _ROUND_PASSES = 0.01, 20
# Once a sweep leaves this part of the gap, steps are this many times too long. That halves the
# sweeps on text, but rows that are all but orthogonal would lose by it.
_SLOWING, _OVERRELAXATION = 0.55, 1.35
# Conjugate gradients take over once sweeps leave this part on average over so many, and the kinks
# in play are mostly between their ends.
_CRAWLING, _WATCHED, _SORTED_OUT = 0.88, 6, 0.65
# Scouting spares rounds that cost about so many steps on the working set that it finds waiting.
# It may take the time of a few steps on the columns that it finds, within these numbers of sweeps.
_SPARED_STEPS, _SCOUTING_STEPS, _FEWEST_SWEEPS, _MOST_SWEEPS = 100, 8, 140, 800


def suits(problem: Problem, strength: float) -> bool:
    """Whether to try ascent first."""
    data, penalty = problem.data, problem.penalty
    count, width = data.shape
    if data.entries < _FEW_ENTRIES or width < _FEW_COLUMNS or not (data.in_memory and strength):
        return False
    free, ridged = np.count_nonzero(penalty.is_free), penalty.box.l2 > 0
    if np.count_nonzero(ridged) + free < width or 2 * free >= width or penalty.groups is not None:
        return False
    response = data.spreads[ridged] ** 2 @ (1 / penalty.box.l2[ridged]) / (strength * count)
    reach = response * problem.loss.dual_size(data.y_spread) / (data.y_spread or 1.0)
    needed = _FIRST_PASSES + _PASSES_PER_REACH * reach
    return bool(min(needed, _WIDE_PASSES if count < 2 * width else needed) < _rival_passes(problem))


def has_rival(problem: Problem) -> bool:
    """Whether the interior-point method is affordable, should ascent's duals fail the proof."""
    return _rival_passes(problem) < _AFFORDABLE_PASSES


def solve_by_ascent(problem: Problem, goal: Goal, start: Point) -> Steps[tuple[Point, bool]]:
    """A point with duals, and False if a Newton method had better take over."""
    dual, effort, first_step = Dual(problem, goal.strength, start), goal.effort, goal.effort.steps
    limit = min(effort.limit - first_step, _rival_passes(problem) / 2 + _FIRST_PASSES)
    aim, length, crawls, is_local = 0.0, 1.0, False, False
    while True:
        gaps: list[float] = []
        end = min(dual.passes + _ROUND_PASSES, limit)
        while dual.passes < end and (not gaps or gaps[-1] > aim):
            if dual.narrow() >= _SORTED_OUT and crawls:
                gaps.append(dual.conjugate_gradients(aim, limit))
                end = 0
            else:
                gaps.append(dual.sweep(length))
                is_local = length > 1 and gaps[-1] > aim and dual.focus()
            effort.steps = min(first_step + math.ceil(dual.passes), effort.limit)
            yield dual.point
            aim = aim or _REDUCTION * gaps[0]
            if len(gaps) > 2 and gaps[-1] > _SLOWING * gaps[-2]:
                length = _OVERRELAXATION
            crawls |= (
                not is_local
                and len(gaps) > _WATCHED
                and gaps[-1] > _CRAWLING**_WATCHED * gaps[-1 - _WATCHED]
            )
        objective, gap = dual.check()
        enough = _LENIENCE * goal.accuracy * objective
        if gap <= enough or dual.passes >= limit:
            return dual.point(), gap <= enough or effort.is_spent
        aim = max(_REDUCTION * gap, 0.85 * enough)


def scouting_pays(problem: Problem, width: int) -> bool:
    """Whether to `scout`, if the working set would otherwise grow on from this width."""
    if not problem.data.in_memory or problem.penalty.has_ridge or problem.penalty.groups:
        return False
    return _SPARED_STEPS * _step_passes(problem.data, np.ones(width, bool)) > _FEWEST_SWEEPS


def scout(problem: Problem, goal: Goal, start: Point) -> Steps[Point]:
    """Without a ridge ascent never gets close, but it soon shows which columns are in use."""
    dual, effort = Dual(problem, goal.strength, start), goal.effort
    for sweeps in range(1, min(_MOST_SWEEPS, effort.limit - effort.steps) + 1):
        dual.narrow()
        dual.sweep(_OVERRELAXATION)
        effort.steps += 1
        yield dual.point
        if sweeps % _ROUND_PASSES == 0:
            dual.check()
            used = np.ones(np.count_nonzero(dual.point().coefs), bool)
            if sweeps >= max(_FEWEST_SWEEPS, _SCOUTING_STEPS * _step_passes(problem.data, used)):
                break
    return dual.point()


def _step_passes(data: Data, curved: Array) -> float:
    """About the time that an interior-point step takes to factor, in passes of ascent."""
    one_pass = data.entries * (_SPARSE_ENTRY if data.is_sparse else _DENSE_ENTRY)
    return _sampled_share(data) * factoring_time(data, curved) / one_pass


def _rival_passes(problem: Problem) -> float:
    """The same for that method's whole solve."""
    data = problem.data
    step = _step_passes(data, problem.penalty.box.l2 > 0) + _sampled_share(data) * _PASSES_PER_STEP
    return _SCREENING_PASSES + _INTERIOR_STEPS * step


def _sampled_share(data: Data) -> float:
    return min(sample_size(data) / data.shape[0], 1.0)
