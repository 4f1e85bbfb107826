"""The pass that judges a band's solution on all the rows, and lays out the next band."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from subgrad.arrays import EPS, Array
from subgrad.compiled import kernel
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.kinked.band import (
    RANKS,
    SIDES,
    Band,
    Centre,
    DualRule,
    distance_at,
    locate,
    memberships,
)
from subgrad.linear.kinked.matrix import Matrix
from subgrad.maths.elastic_box import ElasticBox
from subgrad.threads import split_sum

# A cluster spans this many ranks: its distances are within a factor of 8.
_RANKS_PER_CLUSTER = 24
# A band is made of ties if it is this many times narrower than its share of the rows suggests.
_TIED = 300.0
# Leverages are estimated from this many probes, to about a quarter of their size.
_PROBES = 8
# A direction that a sample does not span is taken to have this variance, in standard units.
_UNSEEN = 1e-4
# Leverages are not worth a pass if no square in the sample is this many times their mean.
_EVEN = 5.0
# Judging a row takes as long as streaming this many numbers.
_JUDGING_COST = 8


class Survey(NamedTuple):
    """The mean loss at `point`, and the census of the rows around a `centre` at or next to it.

    `misfit` is what merged rows add to the duality gap, and `strays` are the worst of them.
    """

    point: Point
    loss: float
    centre: Centre
    census: Array
    misfit: float
    strays: Array

    @property
    def row_count(self) -> float:
        """The rows with any weight."""
        return self.census[0].sum()

    def band(self, width: float, sample: float) -> Band:
        """The `width` nearest rows, or a sample of them that favours sides with few rows."""
        counts, importances = self.census
        inside = RANKS if 1.5 * width >= self.row_count else self._rank_of(width) + 1
        shells = np.arange(SIDES)[:, None] * RANKS + np.arange(RANKS - inside) // _RANKS_PER_CLUSTER
        occupied = np.unique(shells[counts[:, inside:] > 0])
        clusters = np.zeros((SIDES, RANKS), np.uint8)
        clusters[:, inside:] = np.minimum(1 + np.searchsorted(occupied, shells), occupied.size)
        rates = None
        if sample < min(width, self.row_count):
            roots = np.sqrt(importances[:, :inside].sum(axis=1))
            rates = sample / roots.sum() / np.where(roots > 0, roots, 1.0)
        return Band(self.centre, clusters, self.strays[:0], rates)

    def is_tied(self, width: float, share: float) -> bool:
        """Whether the `width` nearest rows are all but at their kinks. See `ordinary_share`."""
        typical = share * self.loss / self.centre.unit * width / self.row_count
        return bool(_TIED * distance_at(self._rank_of(width)) < typical)

    def _rank_of(self, width: float) -> int:
        return int(np.searchsorted(self.census[0].sum(axis=0).cumsum(), width))


def survey(data: Data, point: Point, centre: Centre, memory: float, most_strays: int) -> Survey:
    """Judge `point`, which is that of `centre`, but for a part `memory` of its band's centre."""
    if isinstance(data, Rows):
        point = point._replace(scores=data.scores(point))
    middle = bare = Point(*point[:3])
    merging = None
    if isinstance(rule := point.duals, DualRule) and most_strays:
        merging = rule.band, rule.by_cluster
        middle = _blend(bare, rule.band.centre.point, memory) if memory else bare
    centre = centre._replace(point=middle)
    census, (loss, misfit), pieces = data.total(_look, bare, centre, merging, most_strays)
    numbers, urgencies = map(np.concatenate, zip(*pieces, strict=True))
    return Survey(point, loss, centre, census, misfit, numbers[_largest(urgencies, most_strays)])


def forecast(sample: Rows, centre: Centre, count: int) -> Survey:
    """The survey of `count` rows, as a sample of them suggests. No cell is ruled out."""
    seen = survey(sample, centre.point, centre, 0.0, 0)
    importances = seen.census[1] + EPS
    counts = count * importances / importances.sum()
    return seen._replace(centre=centre, census=np.array([counts, importances]))


def leverage_probes(sample: Rows) -> Point | None:
    """Random models with the covariance of least squares on a sample, or None if rows are alike."""
    units = np.append(sample.spreads, float(sample.has_intercept))
    units = np.divide(1.0, units, out=np.zeros_like(units), where=units > 0)
    gram = Matrix(sample).gram(sample.weights) * units * units[:, None]
    factor = np.linalg.cholesky(gram + np.diag(np.where(units > 0, _UNSEEN, 1.0)))
    whitening = solve_triangular(factor, np.diag(units), lower=True, check_finite=False)
    if factor.diagonal().min() ** 2 > 10 * _UNSEEN and units.size <= 16 * _PROBES:
        scores = sample.scores(_as_models(whitening))[:, 0]
        if np.einsum("kn,kn->n", scores, scores).max() < _EVEN * (units.size + 3):
            return None
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(units.size, _PROBES)))[0].T
    return _as_models(directions @ whitening / math.sqrt(len(directions)))


def _as_models(table: Array) -> Point:
    return Point(np.ascontiguousarray(table[:, :-1]), table[:, -1:])


def _blend(new: Point, old: Point, memory: float) -> Point:
    def between(a: Array, b: Array) -> Array:
        blend = b - a
        blend *= memory
        blend += a
        return blend

    scores = None if new.scores is None or old.scores is None else between(new.scores, old.scores)
    return Point(between(new.coefs, old.coefs), between(new.intercepts, old.intercepts), scores)


def _look(
    rows: Rows, point: Point, centre: Centre, merging: tuple[Band, Array] | None, most_strays: int
) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """The census; the mean loss and the misfit; the strays, with their urgencies.

    `merging` is the band that `point` solves, and the duals of its clusters.
    """
    loss, count = centre.loss, rows.shape[0]
    clusters, duals = np.zeros(count, np.uint8), np.zeros(1)
    if merging is not None:
        clusters, duals = memberships(rows, merging[0]), merging[1]
    misfits = np.empty(count, np.float32)
    by_row = rows.scores(point)[0, 0], rows.y, rows.weights, clusters, misfits
    part = partial(_judge, loss.box, loss.signed, centre.unit, duals, *by_row)
    totals = split_sum(part, count, _JUDGING_COST * count)
    strays = np.flatnonzero(misfits > 0)
    urgencies = misfits[strays].astype(np.float64)
    if merging is not None:
        # On the way from the old centre to the point, the most urgent rows crossed first.
        urgencies /= distance_at(locate(rows, merging[0].centre)[0][strays] % RANKS)
    first = _largest(urgencies, most_strays)
    return locate(rows, centre)[1], totals, [(strays[first] + rows.first, urgencies[first])]


def _largest(values: Array, count: int) -> Array:
    return (
        np.argpartition(-values, count)[:count] if values.size > count else np.arange(values.size)
    )


@kernel
def _judge(
    box: ElasticBox,
    signed: bool,
    unit: float,
    duals: Array,
    scores: Array,
    y: Array,
    weights: Array,
    clusters: Array,
    misfits: Array,
    start: int,
    stop: int,
) -> Array:
    loss = misfit = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        sign = y[i] if signed else 1.0
        residual, dual = sign * (y[i] - scores[i]), sign * duals[clusters[i]]
        value = max(box.upper * (residual - box.l1), box.lower * (residual + box.l1), 0.0)
        gap = (value + box.l1 * abs(dual) - dual * residual) * (
            (clusters[i] > 0) & (weights[i] > 0)
        )
        loss += weights[i] * value
        misfit += weights[i] * gap
        # A cluster's dual is seldom exactly at its end, which makes no stray of its rows.
        is_stray = gap > max(
            0.1 * (box.upper - box.lower) * abs(abs(residual) - box.l1), 1e-9 * unit
        )
        misfits[i] = gap / unit if is_stray else 0.0
    totals = np.empty(2)
    totals[0], totals[1] = loss, misfit
    return totals
