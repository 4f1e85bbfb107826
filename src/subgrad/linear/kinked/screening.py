"""Many rows: only those near a kink need to be seen one by one (Portnoy and Koenker, 1997).

Each round solves a band of rows around the best model so far, with the other rows merged. A wide
band is only sampled, and that still narrows the next. Once a band is solved whole and no merged
row has changed sides, its solution is that of all the rows. A round costs two passes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from subgrad.arrays import Array
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.kinked.band import RANKS, Band, Census, Centre, census, layout, reduce
from subgrad.linear.kinked.goal import Goal
from subgrad.linear.kinked.interior import solve_interior, solve_roughly
from subgrad.linear.kinked.newton_system import bordered_gram
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.problem import Problem
from subgrad.linear.sampling import affordable

# A sample has this many rows, or for each column, or this part of all if that is more: then its
# interior-point steps take about as long as the round's passes.
_SAMPLE, _SAMPLE_PER_COLUMN, _SAMPLE_SHARE = 800, 40, 1 / 60
# Passes over remote rows cost far more, and are worth larger samples.
_REMOTE_SAMPLE_SHARE = 1 / 16
# A band is solved whole if it is at most this many samples.
_WHOLE = 2.0
# m rows of a band fix p coefficients to about √(p / m) of its width. The next band is this
# many times as wide as that.
_MARGIN = 2.5
# The narrowest band has this many rows, and this many for each column.
_BAND, _BAND_PER_COLUMN = 100, 8
# Leverages are estimated from this many probes, to about a quarter of their size.
_PROBES = 8
# A direction that the sample does not span is taken to have this variance, in standard units.
_UNSEEN = 1e-4
# The objective of a band is mostly its merged rows', so its first gap may be this part of that.
_BLUR = 1e-4


class _Survey(NamedTuple):
    """What one pass finds at a model: the objective, and the merged rows on the wrong side."""

    centre: Centre
    census: Census
    objective: float
    misfit: float = 0.0
    stray_count: int = 0
    strays: Array = np.empty(0, np.int64)


class Screen:
    """Solves a problem at one strength after another, and learns how wide a band that takes."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.loss, ResidualLoss)
        self._problem, self._loss = problem, problem.loss
        self._probes: Point | None = None
        self._size = problem.data.shape[1] + 1
        self._narrowest = self._warm_width = _BAND + _BAND_PER_COLUMN * self._size

    def solve(self, goal: Goal, start: Point, is_near: bool) -> Point:
        """The solution with its duals, from a `start` that may be near it."""
        data = self._problem.data
        sample = sample_size(data)
        is_small = data.shape[0] <= _WHOLE * (self._warm_width if is_near else sample)
        if is_small and isinstance(data, Rows) and data.weights.all():
            return solve_interior(self._problem, goal, start)
        if is_near and not is_small and self._probes is None:
            blind = self._survey(goal, Point(0 * start.coefs, start.intercepts))
            self._probes = _probes(reduce(data, _band(blind, math.inf, sample)).rows)

        best, forced = self._survey(goal, start), _Survey._field_defaults["strays"]
        width = self._warm_width if is_near and not is_small else math.inf
        floor, rounds = float(self._narrowest), 0
        while True:
            band = _band(best, width, math.inf if is_small else sample)._replace(forced=forced)
            width, is_whole = min(width, best.census.counts.sum()), band.rates is None
            reduced = reduce(data, band)
            problem, blur = (
                replace(self._problem, data=reduced.rows),
                _BLUR ** bool(reduced.merged.size),
            )
            if is_whole:
                point = solve_interior(problem, goal, best.centre.point, blur)
                point = point._replace(duals=reduced.dual_rule(point))
                if not reduced.merged.size:
                    return point
            else:
                point = solve_roughly(problem, goal, best.centre.point, blur)
                if self._probes is None:
                    self._probes = _probes(reduced.rows)

            trial = self._survey(goal, point, band, int(min(width, sample)) // 2)
            is_better, rounds = trial.objective < best.objective, rounds + 1
            if is_whole and trial.misfit <= goal.accuracy * trial.objective:
                if is_near:
                    self._learn_width(width, rounds)
                return trial.centre.point
            if goal.effort.is_spent:
                return (trial if is_better else best).centre.point

            if is_whole or not is_better:
                forced = np.union1d(forced, trial.strays)
                floor *= 1.5
            if is_better:
                narrowing = 1 / 2 if is_whole else _MARGIN * math.sqrt(self._size / sample)
                width = max(min(narrowing * width + 4 * trial.stray_count, 2 * width), floor)
                best = trial
                if not is_whole and narrowing * trial.stray_count > 0.05 * width:
                    sample *= 1.5
            else:
                width = max(2 * width, floor)
                sample *= 1 if is_whole else 2
            sample = max(sample, floor / _WHOLE)

    def _learn_width(self, width: float, rounds: int) -> None:
        factor = 0.85 if rounds == 1 else 1.0 if rounds == 2 else 1.4
        self._warm_width = max(int(factor * 1.1 * self._warm_width), self._narrowest)

    def _survey(self, goal: Goal, point: Point, band: Band | None = None, most: int = 0) -> _Survey:
        problem, coefs = self._problem, point.coefs[0]
        if isinstance(problem.data, Rows):
            point = point._replace(scores=problem.data.scores(point))
        point = point if band else point._replace(duals=None)
        centre = Centre(self._loss, point, self._probes, problem.data.y_spread or 1.0)
        counted, loss, misfit, count, pieces = problem.data.total(_look, centre, band, most)
        objective = loss + goal.strength * problem.penalty.increase(0 * coefs, coefs)
        if not pieces:
            return _Survey(centre, counted, objective)
        numbers, urgencies = map(np.concatenate, zip(*pieces, strict=True))
        return _Survey(
            centre, counted, objective, misfit, count, numbers[_largest(urgencies, most)]
        )


def sample_size(data: Data) -> float:
    """The rows that a round solves for, about."""
    count, width = data.shape
    share = _SAMPLE_SHARE if data.in_memory else _REMOTE_SAMPLE_SHARE
    return max(_SAMPLE, _SAMPLE_PER_COLUMN * (width + 1), affordable(data, int(share * count)))


def _band(survey: _Survey, width: float, sample: float) -> Band:
    """The `width` nearest rows, or a sample of them that favours small clusters."""
    counts, importances = survey.census
    reached = counts.sum(axis=0).cumsum()
    last_rank = RANKS if 1.5 * width >= reached[-1] else int(np.searchsorted(reached, width))
    rates = None
    if min(width, reached[-1]) > _WHOLE * sample:
        roots = np.sqrt(importances[:, : last_rank + 1].sum(axis=1))
        rates = sample / roots.sum() / np.where(roots > 0, roots, 1.0)
    return Band(survey.centre, last_rank, survey.strays[:0], rates)


def _probes(sample: Rows) -> Point:
    """Random models, whose covariance is that of least squares on the sample."""
    gram = bordered_gram(sample, sample.weights)
    units = np.append(sample.spreads, float(sample.has_intercept))
    units = np.divide(1.0, units, out=np.zeros_like(units), where=units > 0)
    factor = np.linalg.cholesky(gram * units * units[:, None] + _UNSEEN * np.eye(units.size))
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(units.size, _PROBES)))[0]
    models = solve_triangular(factor, directions, lower=True, trans="T").T * units
    return Point(np.ascontiguousarray(models[:, :-1]), models[:, -1:])


def _look(
    rows: Rows, centre: Centre, band: Band | None, most: int
) -> tuple[Census, float, float, int, list[tuple[Array, Array]]]:
    """The census and mean loss at `centre`; the gap, number and first of the strays from `band`."""
    loss, point = centre.loss, centre.point
    fit = rows.fit(loss, point)
    mean_loss = fit.losses[0] @ rows.weights
    if band is None:
        return census(rows, centre), mean_loss, 0.0, 0, []
    before = layout(rows, band.centre)
    counted, after = census(rows, centre), layout(rows, centre)
    crossed = np.flatnonzero((before.clusters != after.clusters) & (before.ranks > band.last_rank))
    crossed = crossed[rows.weights[crossed] > 0]
    misfit = loss.gap(fit.scores, fit.duals, rows.y)[0] @ rows.weights
    # On the way from the old centre to the new, these rows were the first to cross.
    urgencies = after.ranks[crossed].astype(np.int64) - before.ranks[crossed]
    first = _largest(urgencies, most)
    return (
        counted,
        mean_loss,
        misfit,
        crossed.size,
        [(crossed[first] + rows.first, urgencies[first])],
    )


def _largest(values: Array, count: int) -> Array:
    return np.argsort(-values, kind="stable")[:count]
