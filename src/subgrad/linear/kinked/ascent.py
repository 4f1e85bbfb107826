"""Under a ridge, climb the dual with steps that cost a row each, for as long as that pays."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Data, Point
from subgrad.linear.kinked.dual import CALL_TIME, Dual, pass_time
from subgrad.linear.kinked.goal import Goal, Steps
from subgrad.linear.kinked.newton_system import factoring_time
from subgrad.linear.kinked.screening import sample_size
from subgrad.linear.problem import Problem

# Times are rough, in nanoseconds. The interior-point method takes about this many steps, or twice
# as many and a few passes if it samples the rows. Each spends this long in Python.
_INTERIOR_STEPS, _SCREENING_PASSES, _INTERIOR_CALLS = 14, 5, 35e3
# Within this time its exact answer is worth waiting for. It is a last resort up to so many passes.
_INSTANT, _AFFORDABLE_PASSES = 1e6, 10_000
# Ascent leaves it some of the default steps, by giving up after this many passes at most.
_MOST_PASSES = 3000
# For a smooth loss the rival is Newton's method. It takes as long as this many Gram matrices with
# two rows or more a column, or this many with fewer, or else these passes.
_TALL_GRAMS, _WIDE_GRAMS, _NEWTON_PASSES = 2, 14, 300
# Ascent needs this many passes if one dual can move its own score by the size of y, and they grow
# as this power of that reach. With fewer than two rows a column, the duals stop short of that.
_PASSES, _GROWTH, _FEWEST_PASSES, _WIDE_PASSES = 12, 2 / 3, 3, 60
# With more, rows settle, and a pass's worth of work is spread over about this many calls.
_CALLS_PER_PASS = 7
# Its gap is almost the certificate's, so ascent may stop this much further out than it is asked.
_LENIENCE = 2.8
# A round ends when its gap has shrunk by this factor, or after this many passes.
_REDUCTION, _ROUND_PASSES = 0.01, 20
# Once a sweep leaves this part of the gap, steps are this many times too long. That halves the
# sweeps on text, but rows that are all but orthogonal would lose by it.
_SLOWING, _OVERRELAXATION = 0.55, 1.35
# Conjugate gradients take over once sweeps leave this part on average over so many, and the duals
# in play are mostly between their ends.
_CRAWLING, _WATCHED, _SORTED_OUT = 0.88, 6, 0.65
# Scouting spares rounds that cost about so many steps on the working set that it finds waiting.
# It may take the time of a few steps on the columns that it finds, within these numbers of sweeps.
_SPARED_STEPS, _SCOUTING_STEPS, _FEWEST_SWEEPS, _MOST_SWEEPS = 100, 8, 140, 800


def suits(problem: Problem, strength: float) -> bool:
    """Whether to try ascent first."""
    data, penalty = problem.data, problem.penalty
    count, width = data.shape
    if not (data.in_memory and strength and penalty.has_ridge) or _rival_time(problem) < _INSTANT:
        return False
    free, ridged = np.count_nonzero(penalty.is_free), penalty.box.l2 > 0
    if np.count_nonzero(ridged) + free < width or 2 * free >= width or penalty.groups is not None:
        return False
    response = data.spreads[ridged] ** 2 @ (1 / penalty.box.l2[ridged]) / (strength * count)
    reach = response * problem.loss.dual_size(data.y_spread) / (data.y_spread or 1.0)
    passes, calls = max(_PASSES * reach**_GROWTH, _FEWEST_PASSES), _CALLS_PER_PASS
    if _is_wide(data):
        passes, calls = min(passes, _WIDE_PASSES), 1
    return bool(passes * (pass_time(data) + calls * CALL_TIME) < _rival_time(problem))


def has_rival(problem: Problem) -> bool:
    """Whether the interior-point method is affordable, should ascent's duals fail the proof."""
    return _rival_time(problem) < _AFFORDABLE_PASSES * pass_time(problem.data)


def solve_by_ascent(problem: Problem, goal: Goal, start: Point) -> Steps[tuple[Point, bool]]:
    """A point with duals, and False if a Newton method had better take over."""
    dual, effort, first_step = Dual(problem, goal.strength, start), goal.effort, goal.effort.steps
    patience, most = _rival_time(problem), _MOST_PASSES if has_rival(problem) else math.inf
    most = min(most, effort.limit - first_step)
    for _ in _climb(dual, _LENIENCE * goal.accuracy):
        effort.steps = min(first_step + math.ceil(dual.passes), effort.limit)
        yield dual.point
        if dual.passes >= most or dual.time > patience:
            return dual.point(), effort.is_spent
    return dual.point(), True


def _climb(dual: Dual, accuracy: float) -> Iterator[None]:
    """Yield after each step. A round works on fewer and fewer rows, and then checks them all."""
    aim, length, crawls, is_local = 0.0, 1.0, False, False
    while True:
        gaps: list[float] = []
        end = dual.passes + _ROUND_PASSES
        while dual.passes < end and (not gaps or gaps[-1] > aim):
            if dual.narrow() >= _SORTED_OUT and crawls:
                for gap in dual.conjugate_gradients():
                    yield
                    if gap <= aim:
                        break
                break
            gaps.append(dual.sweep(length))
            is_local = length > 1 and gaps[-1] > aim and dual.focus()
            yield
            aim = aim or _REDUCTION * gaps[0]
            if len(gaps) > 2 and gaps[-1] > _SLOWING * gaps[-2]:
                length = _OVERRELAXATION
            crawls |= (
                not is_local
                and len(gaps) > _WATCHED
                and gaps[-1] > _CRAWLING**_WATCHED * gaps[-1 - _WATCHED]
            )
        objective, gap = dual.check()
        if gap <= accuracy * objective:
            return
        aim = max(_REDUCTION * gap, 0.85 * accuracy * objective)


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
    return _sampled_share(data) * factoring_time(data, curved) / pass_time(data)


def _rival_time(problem: Problem) -> float:
    """About the time of a whole solve by the method that would take over."""
    data, share = problem.data, _sampled_share(problem.data)
    factoring = factoring_time(data, problem.penalty.box.l2 > 0)
    if problem.loss.is_smooth:
        grams = _WIDE_GRAMS if _is_wide(data) else _TALL_GRAMS
        work = min(grams * factoring, _NEWTON_PASSES * pass_time(data))
        return _INTERIOR_STEPS * _INTERIOR_CALLS + work
    step = _INTERIOR_CALLS + share * (factoring + pass_time(data))
    screening = _INTERIOR_STEPS * step + _SCREENING_PASSES * pass_time(data)
    return _INTERIOR_STEPS * step + (1 - share) * screening


def _sampled_share(data: Data) -> float:
    return min(sample_size(data) / data.shape[0], 1.0)


def _is_wide(data: Data) -> bool:
    return data.shape[0] < 2 * data.shape[1]
