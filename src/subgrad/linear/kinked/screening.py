"""Many rows: only those near a kink need to be seen one by one (Portnoy and Koenker, 1997).

Each round solves a band of rows around the best model so far, with the other rows merged. A wide
band is only sampled, and that still narrows the next. Once a band is solved whole and no merged
row has strayed across a kink, its solution is that of all the rows. A round costs two passes.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from subgrad.linear.certificate import certify
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.kinked.band import Centre, reduce
from subgrad.linear.kinked.goal import Goal, Steps, ordinary_share, seen_as
from subgrad.linear.kinked.interior import solve_interior, solve_roughly
from subgrad.linear.kinked.survey import Survey, leverage_probes, survey
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.problem import Problem
from subgrad.linear.sampling import affordable, pilot_size

# A sample has this many rows, or for each column, or this part of all if that is more: then its
# interior-point steps take about as long as the round's passes.
_SAMPLE, _SAMPLE_PER_COLUMN, _SAMPLE_SHARE = 1400, 40, 1 / 60
# More rows than this would fall out of the cache, and slow each step more than they help.
_LARGEST_SAMPLE = 30_000
# Passes over remote rows cost far more, and are worth larger samples.
_REMOTE_SAMPLE_SHARE = 1 / 12
# A band is solved whole if it is at most this many samples.
_WHOLE = 1.8
# m rows of a band fix p coefficients to about √(p / m) of its width. The next band is this many
# times as wide as that, and wider by this much for the strays' share of the band's own objective.
_MARGIN, _STRAY_WEIGHT = 2.5, 4.0
# The narrowest band has this many rows and this many for each column, and setbacks widen it.
_BAND, _BAND_PER_COLUMN, _SETBACK = 100, 8, 1.5
# The objective of a band is mostly its merged rows', so its first gap may be this part of that.
_BLUR = 1e-4
# The next centre keeps this part of the last, by which rows that now tie can still be told apart.
_MEMORY = 0.02
# A misfit below this part of the objective is rounding error.
_ROUNDING = 1e-14


class Screen:
    """Solves a problem at one strength after another, and learns how wide a band that takes."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.loss, ResidualLoss)
        self._problem, self._loss = problem, problem.loss
        self._size = problem.data.shape[1] + 1
        self._narrowest = self._warm_width = float(_BAND + _BAND_PER_COLUMN * self._size)
        self._probes: Point | None = None
        self._has_probed, self._share = False, 1.0

    def solve(self, goal: Goal, start: Point, is_near: bool) -> Steps[Point]:
        """The solution with its duals, from a `start` that may be near it."""
        data, sample = self._problem.data, sample_size(self._problem.data)
        data.check_gram(self._size)
        is_near = is_near and data.shape[0] > 2 * self._warm_width
        if not is_near and data.shape[0] <= _WHOLE * sample and isinstance(data, Rows):
            return (yield from _solve_all(self._problem, data, goal, start))
        if is_near and not self._has_probed:
            self._probe(reduce(data, self._survey(goal, start).band(math.inf, sample)).rows)

        best, forced = self._survey(goal, start), np.empty(0, np.int64)
        width, floor = self._warm_width if is_near else best.row_count, self._narrowest
        rounds, trusts_ties = 0, True
        while True:
            if trusts_ties and width > sample and best.is_tied(width, self._share):
                width, trusts_ties = sample, False
            is_whole = min(width, best.row_count) <= _WHOLE * sample
            band = best.band(width, math.inf if is_whole else sample)._replace(forced=forced)
            reduced = reduce(data, band)
            problem, centre = replace(self._problem, data=reduced.rows), best.centre.point
            blur = _BLUR if reduced.merged.size else 1.0
            if is_whole:
                point = yield from seen_as(
                    reduced.extend, solve_interior(problem, goal, centre, blur)
                )
            else:
                steps = solve_roughly(problem, goal, centre, blur)
                point, first_gap = yield from seen_as(reduced.extend, steps)
            point = reduced.extend(point)
            if is_whole and not reduced.merged.size:
                return point
            if not self._has_probed:
                self._probe(reduced.rows)

            if is_whole and goal.is_final:
                data.rehearse(certify, self._problem, point, np.array([goal.strength]))
            memory = _MEMORY if is_whole else 0.0
            trial = self._survey(goal, point, memory, most_strays=int(min(width, sample) / 2))
            rounds += 1
            accuracy = max(goal.accuracy * self._share, _ROUNDING)
            if is_whole and trial.misfit <= accuracy * trial.objective:
                if is_near:
                    self._learn_width(rounds)
                return trial.point
            is_better = trial.objective <= best.objective * (1 + _BLUR * self._share)
            if not goal.is_final and is_better and rounds > 1:
                return trial.point if is_whole else trial.centre.point
            if goal.effort.is_spent:
                return (
                    trial.point
                    if is_whole and is_better
                    else (trial if is_better else best).centre.point
                )

            if not is_better:
                factor, sample = 2.5, sample * (1 if is_whole else 2)
            elif is_whole:
                factor = 0.5
            else:
                error = self._size / sample + _STRAY_WEIGHT * trial.misfit / first_gap
                factor = min(_MARGIN * math.sqrt(error), 1.0)
                sample *= _SETBACK if factor > 0.6 else 1
            if is_whole or not is_better:
                forced, floor = np.union1d(forced, trial.strays), _SETBACK * floor
            best = trial if is_better else best
            width = min(max(factor * width, floor), best.row_count)
            sample = max(sample, floor / _WHOLE)

    def _probe(self, sample: Rows) -> None:
        self._probes, self._has_probed = leverage_probes(sample), True
        self._share = ordinary_share(sample)

    def _learn_width(self, rounds: int) -> None:
        factor = 0.9 if rounds == 1 else 1.25 if rounds == 2 else 1.6
        self._warm_width = max(factor * self._warm_width, self._narrowest)

    def _survey(
        self, goal: Goal, point: Point, memory: float = 0.0, most_strays: int = 0
    ) -> Survey:
        problem = self._problem
        centre = Centre(self._loss, point, self._probes, self._share * problem.data.y_spread or 1.0)
        return survey(problem, goal.strength, centre, memory, most_strays)


def _solve_all(problem: Problem, rows: Rows, goal: Goal, start: Point) -> Steps[Point]:
    kept = np.flatnonzero(rows.weights)
    if kept.size == rows.shape[0]:
        return (yield from solve_interior(problem, goal, start))

    def extend(point: Point) -> Point:
        duals = np.zeros(rows.shape[0])
        duals[kept] = np.asarray(point.duals)
        return point._replace(duals=duals[None, None])

    copy = Rows.like(rows, rows.design.take(kept), rows.y[kept], rows.weights[kept])
    steps = solve_interior(replace(problem, data=copy), goal, start)
    return extend((yield from seen_as(extend, steps)))


def sample_size(data: Data) -> float:
    """The rows that a round solves for, about."""
    count, width = data.shape
    least = max(_SAMPLE, _SAMPLE_PER_COLUMN * (width + 1))
    if data.in_memory:
        return max(least, min(_SAMPLE_SHARE * count, _LARGEST_SAMPLE))
    return max(least, pilot_size(data), affordable(data, int(_REMOTE_SAMPLE_SHARE * count)))
