"""Many rows: only those near a kink need to be seen one by one (Portnoy and Koenker, 1997).

Each round solves a band of rows around the best model so far, with the other rows merged. A wide
band is only sampled, and that still narrows the next. Once a band is solved whole and no merged
row has strayed across a kink, its solution is that of all the rows. A round costs two passes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.certificate import certify
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.kinked.band import Band, Centre, reduce
from subgrad.linear.kinked.goal import Goal, Steps, ordinary_share, seen_as
from subgrad.linear.kinked.interior import solve_interior, solve_roughly
from subgrad.linear.kinked.survey import Survey, forecast, leverage_probes, survey
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.penalty import Penalty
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
# A sample that narrows the band by less than this factor is a setback too. After strays, the band
# is scaled by one of these: as the model got better, or worse.
_TOO_LITTLE, _NARROWER, _WIDER = 0.6, 0.5, 2.5
# Along a path, the next first band is scaled by these if this one took 1, 2 or more rounds.
_BY_ROUNDS = 0.9, 1.25, 1.6
# The objective of a band is mostly its merged rows', so its first gap may be this part of that.
_BLUR = 1e-4
# The next centre keeps this part of the last, by which rows that now tie can still be told apart.
_MEMORY = 0.02
# A sample keeps within its band if its misfit is below this part of its first gap.
_WITHIN = 0.01
# A misfit below this part of the objective is rounding error.
_ROUNDING = 1e-14


@dataclass
class _Plan:
    """The next round: the rows in its band, about how many to solve for, and some to include."""

    width: float
    sample: float
    narrowest: float
    forced: Array
    trusts_ties: bool = True

    def band(self, around: Survey, share: float) -> Band:
        if self.trusts_ties and self.width > self.sample and around.is_tied(self.width, share):
            self.width, self.trusts_ties = self.sample, False
        self.width = min(self.width, around.row_count)
        sample = math.inf if self.width <= _WHOLE * self.sample else self.sample
        return around.band(self.width, sample)._replace(forced=self.forced)

    def after_sample(self, size: int, misfit_share: float) -> None:
        """A model of this size is as good as a sample can make it."""
        factor = _MARGIN * math.sqrt(size / self.sample + _STRAY_WEIGHT * misfit_share)
        self.sample *= _SETBACK if factor > _TOO_LITTLE else 1
        self._scale(min(factor, 1.0))

    def after_strays(self, strays: Array, factor: float) -> None:
        """Merged rows have crossed their kinks."""
        self.forced, self.narrowest = np.union1d(self.forced, strays), _SETBACK * self.narrowest
        self._scale(factor)

    def _scale(self, factor: float) -> None:
        self.width = max(factor * self.width, self.narrowest)
        self.sample = max(self.sample, self.narrowest / _WHOLE)


class Screen:
    """Solves a problem at one strength after another, and learns how wide a band that takes."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.loss, ResidualLoss)
        self._problem, self._loss = problem, problem.loss
        self._size = problem.data.shape[1] + 1
        self._narrowest = self._warm_width = float(_BAND + _BAND_PER_COLUMN * self._size)
        self._probes: Point | None = None
        self._has_probed, self._share = False, 1.0
        self._last: Survey | None = None

    def solve(self, goal: Goal, start: Point, is_near: bool) -> Steps[Point]:
        """The solution with its duals, from a `start` that may be near it."""
        data, sample = self._problem.data, sample_size(self._problem.data)
        data.check_gram(self._size)
        is_near = is_near and data.shape[0] > 2 * self._warm_width
        is_small = data.shape[0] <= _WHOLE * sample
        if is_small and not is_near and isinstance(data, Rows):
            return (yield from _solve_all(self._problem, data, goal, start))
        width = self._warm_width if is_near else data.shape[0]
        plan = _Plan(width, sample, self._narrowest, np.empty(0, np.int64))
        if data.in_memory or is_near or is_small:
            if is_near and not self._has_probed:
                self._probe(reduce(data, Band.of_all(self._centre(start), sample)).rows)
            is_known = self._last is not None and self._last.point is start
            best = self._last if self._last and is_known else self._survey(start)
            band = plan.band(best, self._share)
        else:
            best, band = yield from self._start_from_pilot(goal, start, plan)
        return (yield from self._narrow(goal, plan, best, band, is_near))

    def _start_from_pilot(
        self, goal: Goal, start: Point, plan: _Plan
    ) -> Steps[tuple[Survey, Band]]:
        """Spare two passes: a plain sample needs no survey, and foretells the next one."""
        data = self._problem.data
        pilot = reduce(data, Band.of_all(self._centre(start), plan.sample))
        steps = solve_roughly(replace(self._problem, data=pilot.rows), goal, start, 1.0)
        point, _ = yield from seen_as(pilot.extend, steps)
        self._probe(pilot.rows)
        plan.after_sample(self._size, 0.0)
        band = plan.band(forecast(pilot.rows, self._centre(point), data.shape[0]), self._share)
        data.rehearse(reduce, data, band)
        return self._survey(point), band

    def _narrow(
        self, goal: Goal, plan: _Plan, best: Survey, band: Band, is_near: bool
    ) -> Steps[Point]:
        data, rounds = self._problem.data, 0
        objective = partial(_objective, self._problem.penalty, goal.strength)
        while True:
            reduced, is_whole = reduce(data, band), band.rates is None
            problem, centre = replace(self._problem, data=reduced.rows), band.centre.point
            blur = _BLUR if reduced.merged.size else 1.0
            if is_whole:
                steps = solve_interior(problem, goal, centre, blur)
                point = reduced.extend((yield from seen_as(reduced.extend, steps)))
                if not reduced.merged.size:
                    return point
                if goal.is_final:
                    data.rehearse(certify, self._problem, point, np.array([goal.strength]))
            else:
                rough = solve_roughly(problem, goal, centre, blur)
                point, first_gap = yield from seen_as(reduced.extend, rough)
                point = reduced.extend(point)
            if not self._has_probed:
                self._probe(reduced.rows)

            most_strays = int(min(plan.width, plan.sample) / 2)
            trial, rounds = self._survey(point, _MEMORY * is_whole, most_strays), rounds + 1
            accuracy = max(goal.accuracy * self._share, _ROUNDING)
            if is_whole and trial.misfit <= accuracy * objective(trial):
                if is_near:
                    self._learn_width(rounds)
                self._last = trial
                return trial.point
            is_better = objective(trial) <= objective(best) * (1 + _BLUR * self._share)
            best = trial if is_better else best
            if goal.effort.is_spent or (not goal.is_final and is_better and rounds > 1):
                return best.point if is_whole and is_better else best.centre.point

            # If a sample kept within its band and still lost, the centre is as good as it can tell.
            # That is no help if its rows are all equally far from their kinks, and never merge.
            can_narrow = not is_whole and (rounds == 1 or reduced.merged.size > 0)
            if not (is_better or (can_narrow and trial.misfit <= _WITHIN * first_gap)):
                plan.sample *= 1 if is_whole else 2
                plan.after_strays(trial.strays, _WIDER)
            elif is_whole:
                plan.after_strays(trial.strays, _NARROWER)
            else:
                plan.after_sample(self._size, trial.misfit / first_gap)
            band = plan.band(best, self._share)

    def _probe(self, sample: Rows) -> None:
        self._probes, self._has_probed = leverage_probes(sample), True
        self._share = ordinary_share(sample)

    def _learn_width(self, rounds: int) -> None:
        factor = _BY_ROUNDS[min(rounds, len(_BY_ROUNDS)) - 1]
        self._warm_width = max(factor * self._warm_width, self._narrowest)

    def _centre(self, point: Point) -> Centre:
        unit = self._share * self._problem.data.y_spread or 1.0
        return Centre(self._loss, Point(*point[:3]), self._probes, unit)

    def _survey(self, point: Point, memory: float = 0.0, most_strays: int = 0) -> Survey:
        return survey(self._problem.data, point, self._centre(point), memory, most_strays)


def _objective(penalty: Penalty, strength: float, surveyed: Survey) -> float:
    coefs = surveyed.point.coefs[0]
    return surveyed.loss + strength * penalty.increase(np.zeros(coefs.size), coefs)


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
