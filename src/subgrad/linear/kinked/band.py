"""The rows near a kink, and the smaller problem in which the other rows are merged.

Rows on one side of the kinks, with one label, form a *cluster*. The loss is linear there, so their
mean row stands for them exactly while they stay on that side, and is a lower bound if they do not.

The functions of `rows` here run once on each block of a `Data`. What they return is bounded.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import kernel
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.design import Design
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.sampling import draws

# Below, within and above the tube of the loss, for each of two labels.
CLUSTERS = 6
# Distances are ranked by the leading bits of their float32 form: 8 ranks for each doubling.
RANKS, _DROPPED_BITS = 2048, 20
# A residual within this part of y's spread is a tie. Ties are ranked at random.
_TIE = 1e-9


class Centre(NamedTuple):
    """A model from which rows' distances to their kinks are measured, in units of leverage.

    A row's leverage is the size of its scores under `probes`: models that are typical errors.
    `unit` is the size of y.
    """

    loss: ResidualLoss
    point: Point
    probes: Point | None
    unit: float


class Layout(NamedTuple):
    """Each row's cluster, and the rank of its distance."""

    clusters: Array
    ranks: Array


class Census(NamedTuple):
    """By cluster and rank: how many rows have weight, and their weights times their leverages."""

    counts: Array
    importances: Array


class Band(NamedTuple):
    """The rows up to `last_rank`, and those whose numbers are in `forced`.

    With `rates`, a row is only drawn with the chance of its importance times its cluster's rate.
    """

    centre: Centre
    last_rank: int
    forced: Array
    rates: Array | None


class Piece(NamedTuple):
    """A block's rows of a band."""

    numbers: Array
    design: Design
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class DualRule:
    """The duals of all rows, from those of the rows kept and of the clusters.

    The centre may be a model of some `columns` only.
    """

    centre: Centre
    numbers: Array
    by_kept_row: Array
    by_cluster: Array
    columns: Array | None = None

    def __call__(self, rows: Rows) -> Array:
        own = rows if self.columns is None else rows.restrict(self.columns)
        duals = self.by_cluster.take(layout(own, self.centre).clusters)
        span, places = _within(rows, self.numbers)
        duals[places] = self.by_kept_row[span]
        return duals[None, None]


class Reduced(NamedTuple):
    """The rows of a band, followed by one for each of the `merged` clusters."""

    rows: Rows
    band: Band
    numbers: Array
    merged: Array

    def dual_rule(self, point: Point) -> DualRule:
        """For all rows, given a point with a dual for each of these."""
        duals = point.duals
        assert isinstance(duals, np.ndarray)
        by_cluster, kept = np.zeros(CLUSTERS), self.numbers.size
        by_cluster[self.merged] = duals[0, 0, kept:]
        return DualRule(self.band.centre, self.numbers, duals[0, 0, :kept], by_cluster)


def reduce(data: Data, band: Band) -> Reduced:
    """Gather a band, and merge the rest."""
    pieces, sums = data.total(_gather, band)
    merged = np.flatnonzero(sums[:, -1] > 0)
    means = sums[merged, :-1] / sums[merged, -1:]
    if band.centre.loss.signed:
        means[:, -1] = np.sign(means[:, -1])
    numbers, designs, y, weights = zip(*pieces, strict=True)
    rows = Rows.like(
        data,
        designs[0].stack(designs[1:], means[:, :-1]),
        np.concatenate([*y, means[:, -1]]),
        np.concatenate([*weights, sums[merged, -1]]),
    )
    return Reduced(rows, band, np.concatenate(numbers), merged)


def layout(rows: Rows, centre: Centre) -> Layout:
    """Where each row lies."""
    return _measure(rows, centre)[0]


def census(rows: Rows, centre: Centre) -> Census:
    """How many rows lie where."""
    return _measure(rows, centre)[1]


def _measure(rows: Rows, centre: Centre) -> tuple[Layout, Census]:
    def measure() -> tuple[Layout, Census]:
        loss, unit = centre.loss, centre.unit
        scores, leverages = rows.scores(centre.point)[0, 0], _leverages(rows, centre.probes)
        clusters, distances = _locate(
            scores, rows.y, loss.signed, loss.box.l1, unit, leverages, _draws(rows)
        )
        ranks = (distances.view(np.uint32) >> _DROPPED_BITS).astype(np.uint16)
        return Layout(clusters, ranks), Census(*_count(clusters, ranks, rows.weights, leverages))

    return rows.remember("layout", centre, measure)


def _leverages(rows: Rows, probes: Point | None) -> Array:
    def measure() -> Array:
        if probes is None:
            return np.ones(rows.shape[0], np.float32)
        scores = rows.scores(probes)[:, 0]
        return np.sqrt(np.einsum("kn,kn->n", scores, scores) + 1e-30).astype(np.float32)

    return rows.remember("leverages", probes, measure)


def _draws(rows: Rows) -> Array:
    return rows.remember("draws", None, lambda: draws(rows).astype(np.float32))


def _within(rows: Rows, numbers: Array) -> tuple[slice, Array]:
    """Which of some ascending row numbers are in this block, and their places in it."""
    span = slice(*np.searchsorted(numbers, [rows.first, rows.first + rows.shape[0]]))
    return span, numbers[span] - rows.first


def _gather(rows: Rows, band: Band) -> tuple[list[Piece], Array]:
    """The block's piece, and for each cluster Σ s (x, y, 1) over its rows outside the band."""
    clusters, ranks = layout(rows, band.centre)
    inside, forced = ranks <= band.last_rank, _within(rows, band.forced)[1]
    inside[forced] = True
    kept = np.flatnonzero(inside)
    weights = rows.weights[kept]
    if band.rates is None:
        drawn = weights > 0
    else:
        importances = weights * _leverages(rows, band.centre.probes)[kept]
        chances = np.minimum(band.rates[clusters[kept]] * importances, 1.0)
        chances[np.searchsorted(kept, forced)] = 1.0
        drawn = _draws(rows)[kept] < chances
        weights = weights / np.where(drawn, chances, 1.0)
    sums = np.zeros((CLUSTERS, rows.shape[1] + 2))
    if kept.size < rows.shape[0]:
        outside = rows.weights.copy()
        outside[kept] = 0.0
        sums[:, :-2] = rows.design.cluster_sums(clusters, outside, CLUSTERS)
        sums[:, -2:] = _cluster_totals(clusters, outside, rows.y)
    kept = kept[drawn]
    return [Piece(kept + rows.first, rows.design.take(kept), rows.y[kept], weights[drawn])], sums


@kernel
def _locate(
    scores: Array, y: Array, signed: bool, tube: float, unit: float, leverages: Array, jitter: Array
) -> tuple[Array, Array]:
    clusters, distances = np.empty(y.size, np.uint8), np.empty(y.size, np.float32)
    tie = _TIE * unit
    for i in range(y.size):
        residual = (y[i] - scores[i]) * (y[i] if signed else 1.0)
        side = (residual > tie - tube) + (residual > tie + tube)
        clusters[i] = 2 * side + (signed & (y[i] > 0))
        distance = abs(abs(residual) - tube)
        distances[i] = (distance if distance > tie else tie * jitter[i]) / (unit * leverages[i])
    return clusters, distances


@kernel
def _count(clusters: Array, ranks: Array, weights: Array, leverages: Array) -> tuple[Array, Array]:
    counts, importances = np.zeros((CLUSTERS, RANKS)), np.zeros((CLUSTERS, RANKS))
    for i in range(weights.size):
        rank = min(ranks[i], RANKS - 1)
        counts[clusters[i], rank] += weights[i] > 0
        importances[clusters[i], rank] += weights[i] * leverages[i]
    return counts, importances


@kernel
def _cluster_totals(clusters: Array, weights: Array, y: Array) -> Array:
    totals = np.zeros((CLUSTERS, 2))
    for i in range(y.size):
        totals[clusters[i], 0] += weights[i] * y[i]
        totals[clusters[i], 1] += weights[i]
    return totals
