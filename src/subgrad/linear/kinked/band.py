"""The rows near a kink, and the smaller problem in which the other rows are merged.

Rows with one label, on one side of the kinks and about equally far from them, form a *cluster*.
The loss is linear there, so their mean row stands for them exactly while they stay on that side,
and is a lower bound if they do not. Rows that tie at a kink form clusters of their own.

The functions of `rows` here run once on each block of a `Data`. What they return is bounded.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import difference, kernel
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.design import Design
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.sampling import uniform
from subgrad.threads import split_sum

# Below, within and above the tube of the loss, for each of two labels.
SIDES = 6
# A distance is ranked by the leading bits of its float32 form, 8 ranks to a doubling, from 2⁻⁴⁸
# to 2¹⁶. A row's *cell* is its side · RANKS + its rank.
RANKS, _DROPPED_BITS, _FIRST_RANK = 512, 20, 8 * (127 - 48)
# A residual within this part of y's size is a tie. Ties are ranked at random.
_TIE = 1e-9
# Leverages are about 1. Beyond this one, a few rows would use up a sample's whole allowance.
_MOST_FAVOURED = 4.0
# Finding a row's cell takes as long as streaming this many numbers.
_LOCATING_COST = 10
# Hashing this many row numbers at a time stays in the cache.
_DRAWS_AT_ONCE = 8192


class Centre(NamedTuple):
    """A model from which rows' distances to their kinks are measured, in units of leverage.

    A row's leverage is the size of its scores under `probes`: models that are typical errors.
    `unit` is the size of y.
    """

    loss: ResidualLoss
    point: Point
    probes: Point | None
    unit: float


class Band(NamedTuple):
    """The rows in cells whose entry in `clusters` is 0, and those whose numbers are in `forced`.

    With `rates`, a row is only drawn with the chance of its importance times its side's rate.
    """

    centre: Centre
    clusters: Array
    forced: Array
    rates: Array | None

    @classmethod
    def of_all(cls, centre: Centre, sample: float) -> Band:
        """About `sample` of all the rows, drawn by their importance alone."""
        clusters = np.zeros((SIDES, RANKS), np.uint8)
        return cls(centre, clusters, np.empty(0, np.int64), np.full(SIDES, float(sample)))


class Piece(NamedTuple):
    """A block's rows of a band."""

    numbers: Array
    design: Design
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class DualRule:
    """The duals of all rows, from those of the rows kept and of the clusters.

    The band may be that of some `columns` only.
    """

    band: Band
    numbers: Array
    by_kept_row: Array
    by_cluster: Array
    columns: Array | None = None

    def __call__(self, rows: Rows) -> Array:
        own = rows if self.columns is None else rows.restrict(self.columns)
        duals = self.by_cluster.take(memberships(own, self.band))
        span, places = _within(rows, self.numbers)
        duals[places] = self.by_kept_row[span]
        return duals[None, None]


class Reduced(NamedTuple):
    """The rows of a band, followed by one for each of the `merged` clusters."""

    rows: Rows
    band: Band
    numbers: Array
    merged: Array

    def extend(self, point: Point) -> Point:
        """A point with a dual for each of these rows, as one with a rule for all rows."""
        duals = point.duals
        assert isinstance(duals, np.ndarray)
        by_cluster, kept = np.zeros(self.band.clusters.max() + 1), self.numbers.size
        by_cluster[self.merged] = duals[0, 0, kept:]
        rule = DualRule(self.band, self.numbers, duals[0, 0, :kept], by_cluster)
        return point._replace(duals=rule)


def reduce(data: Data, band: Band) -> Reduced:
    """Gather a band, and merge the rest."""
    pieces, sums = data.total(_gather, band)
    merged = 1 + np.flatnonzero(sums[1:, -1] > 0)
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


def locate(rows: Rows, centre: Centre) -> tuple[Array, Array]:
    """Each row's cell, and the census: by side and rank, the rows' count and their importance.

    A row's importance is its weight times its leverage. Rows with no weight do not count.
    """

    def measure() -> tuple[Array, Array]:
        loss, count = centre.loss, rows.shape[0]
        scores, cells = rows.scores(centre.point)[0, 0], np.empty(count, np.uint16)
        by_row = scores, rows.y, rows.weights, _leverages(rows, centre.probes), _draws(rows), cells
        part = partial(_locate, loss.signed, loss.box.l1, centre.unit, *by_row)
        return cells, split_sum(part, count, _LOCATING_COST * count).T.reshape(2, SIDES, RANKS)

    return rows.remember("cells", centre, measure)


def memberships(rows: Rows, band: Band) -> Array:
    """Each row's cluster, which is 0 within the band."""

    def look_up() -> Array:
        clusters = _look_up(band.clusters.ravel(), locate(rows, band.centre)[0])
        clusters[_within(rows, band.forced)[1]] = 0
        return clusters

    return rows.remember("clusters", band, look_up)


def _leverages(rows: Rows, probes: Point | None) -> Array:
    def measure() -> Array:
        if probes is None:
            return np.ones(rows.shape[0], np.float32)
        scores = rows.scores(probes)[:, 0]
        return np.sqrt(np.einsum("kn,kn->n", scores, scores) + 1e-30).astype(np.float32)

    return rows.remember("leverages", probes, measure)


def _draws(rows: Rows) -> Array:
    def draw() -> Array:
        draws = np.empty(rows.shape[0], np.float32)
        for start in range(0, draws.size, _DRAWS_AT_ONCE):
            part = draws[start : start + _DRAWS_AT_ONCE]
            part[:] = uniform(np.arange(rows.first + start, rows.first + start + part.size))
        return draws

    return rows.remember("draws", None, draw)


def _within(rows: Rows, numbers: Array) -> tuple[slice, Array]:
    """Which of some ascending row numbers are in this block, and their places in it."""
    span = slice(*np.searchsorted(numbers, [rows.first, rows.first + rows.shape[0]]))
    return span, numbers[span] - rows.first


def _gather(rows: Rows, band: Band) -> tuple[list[Piece], Array]:
    """The block's piece, and for each cluster Σ s (x, y, 1)."""
    clusters, count = memberships(rows, band), int(band.clusters.max()) + 1
    rates = np.full(SIDES, np.inf) if band.rates is None else band.rates
    by_row = locate(rows, band.centre)[0], _leverages(rows, band.centre.probes), _draws(rows)
    forced = np.append(_within(rows, band.forced)[1], -1)
    kept, weights, totals = _draw(clusters, count, rates, forced, rows.y, rows.weights, *by_row)
    sums = np.zeros((count, rows.shape[1]))
    if count > 1:
        sums = rows.design.cluster_sums(clusters, rows.weights, count)
    piece = Piece(kept + rows.first, rows.design.take(kept), rows.y[kept], weights)
    return [piece], np.hstack([sums, totals])


@kernel
def _locate(
    signed: bool,
    tube: float,
    unit: float,
    scores: Array,
    y: Array,
    weights: Array,
    leverages: Array,
    jitter: Array,
    cells: Array,
    start: int,
    stop: int,
) -> Array:
    census, tie = np.zeros((SIDES * RANKS, 2)), _TIE * unit
    for i in range(np.uint64(start), np.uint64(stop)):
        residual = (y[i] - scores[i]) * (y[i] if signed else 1.0)
        side = 2 * ((residual > tie - tube) + (residual > tie + tube)) + (signed & (y[i] > 0))
        distance = max(abs(abs(residual) - tube), tie * jitter[i]) / (unit * leverages[i])
        rank = (np.float32(distance).view(np.int32) >> _DROPPED_BITS) - _FIRST_RANK
        cells[i] = side * RANKS + min(max(rank, 0), RANKS - 1)
    for i in range(np.uint64(start), np.uint64(stop)):
        census[cells[i], 0] += weights[i] > 0
        census[cells[i], 1] += weights[i] * min(leverages[i], _MOST_FAVOURED)
    return census


@kernel
def _look_up(table: Array, cells: Array) -> Array:
    entries = np.empty(cells.size, table.dtype)
    for i in range(cells.size):
        entries[i] = table[cells[i]]
    return entries


@kernel
def _draw(
    clusters: Array,
    count: int,
    rates: Array,
    forced: Array,
    y: Array,
    weights: Array,
    cells: Array,
    leverages: Array,
    uniforms: Array,
) -> tuple[Array, Array, Array]:
    """The rows drawn, their weights over their chances, and each cluster's Σ s (y, 1)."""
    kept, kept_weights = np.empty(y.size, np.int64), np.empty(y.size)
    totals, batch, size, next_forced = np.zeros((count, 2)), np.zeros((count, 2)), 0, 0
    for i in range(y.size):
        batch[clusters[i], 0] += weights[i] * y[i]
        batch[clusters[i], 1] += weights[i]
        chance = rates[cells[i] // RANKS] * weights[i] * min(leverages[i], _MOST_FAVOURED)
        if i == forced[next_forced]:
            chance, next_forced = 1.0, next_forced + 1
        if (clusters[i] == 0) & (uniforms[i] <= chance) & (weights[i] > 0):
            kept[size], kept_weights[size] = i, weights[i] / min(chance, 1.0)
            size += 1
        # Equal weights, added one by one, would all round the same way. So short batches are
        # added, and what rounding drops is carried over to the next.
        if i % 32 == 31 or i == y.size - 1:
            for cluster in range(count):
                for k in range(2):
                    before, added = totals[cluster, k], batch[cluster, k]
                    totals[cluster, k] = difference(before, -added)
                    batch[cluster, k] = difference(added, difference(totals[cluster, k], before))
    return kept[:size], kept_weights[:size].copy(), totals


def distance_at(rank: Array | int) -> Array | float:
    """About the distance of a rank, as a part of y's size."""
    return 2.0 ** ((rank + _FIRST_RANK) / 8 - 127)
