"""A problem as a sum of kinks: max over lower <= u <= upper of u · (target - value).

A value is a row's score or a coefficient. A row has one kink, or two if the loss has a flat
tube. An L1 term is a kink at 0, and a bound is one too steep to be worth crossing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Rows
from subgrad.linear.losses import Loss, ResidualLoss
from subgrad.linear.penalty import Penalty


class RowKink(NamedTuple):
    """A kink of the loss: where it lies in the residual, and the range of its dual."""

    residual: float
    lower: float
    upper: float


def kinks_of(loss: Loss) -> list[RowKink]:
    """From left to right."""
    assert isinstance(loss, ResidualLoss)
    tube, _, lower, upper = loss.box
    if tube == 0:
        return [RowKink(0.0, lower, upper)]
    sides = RowKink(-tube, lower, 0.0), RowKink(tube, 0.0, upper)
    return [side for side in sides if side.lower < side.upper]


def steepest_slope(loss: Loss) -> float:
    """The largest size of a dual."""
    return loss.dual_size(1.0)


def dual_ranges(rows: Rows, loss: Loss, lower: float, upper: float) -> tuple[Array, Array]:
    """A range of the loss's dual as that of each row's, which includes its weight and its sign."""
    weights = _orientations(loss, rows.y) * rows.weights
    one, other = (np.where(weights, end, 0.0) * weights for end in (lower, upper))
    return np.minimum(one, other), np.maximum(one, other)


def _orientations(loss: Loss, y: Array) -> Array | float:
    """The signs that turn y - z into the residual that the loss reads."""
    return y if isinstance(loss, ResidualLoss) and loss.signed else 1.0


def _row_kinks(rows: Rows, loss: Loss) -> Array:
    """Targets, lower ends and upper ends, each for all the rows at one kink after another."""
    signs = _orientations(loss, rows.y)
    tables = [
        (rows.y - residual * signs, *dual_ranges(rows, loss, lower, upper))
        for residual, lower, upper in kinks_of(loss)
    ]
    return np.concatenate(tables, axis=1)


class Kinks:
    """The kinks of the rows, then those of the coefficients in `columns`."""

    def __init__(self, rows: Rows, loss: Loss, penalty: Penalty, strength: float) -> None:
        self._count = rows.shape[0]
        by_row = _row_kinks(rows, loss)
        self.row_count = by_row.shape[1]

        l1, l2, lower, upper = penalty.box.times(strength)
        sparse = np.flatnonzero(l1)
        floored, capped = np.flatnonzero(lower > -np.inf), np.flatnonzero(upper < np.inf)
        self.columns = np.concatenate([sparse, floored, capped])
        tables: list[Any] = [by_row, [np.zeros(sparse.size), -l1[sparse], l1[sparse]]]
        for columns, bounds, sign in (floored, lower, 1.0), (capped, upper, -1.0):
            if columns.size:
                # Twice the most that everything else can pull on a coefficient at its bound.
                pull = steepest_slope(loss) * rows.spreads + strength * penalty.kink_sizes
                wall = 2 * (pull[columns] + l2[columns] * np.abs(bounds[columns]))
                wall = sign * np.where(wall > 0, wall, 1.0)
                tables.append([bounds[columns], np.minimum(wall, 0.0), np.maximum(wall, 0.0)])
        self.targets, self.lower, self.upper = np.concatenate(tables, axis=1)
        self.widths = self.upper - self.lower

    def values(self, model: Array, scores: Array) -> Array:
        """Each kink's value, given the model's `scores`."""
        if scores.size == self.targets.size:
            return scores
        return np.concatenate([scores] * (self.row_count // scores.size) + [model[self.columns]])

    def by_row(self, terms: Array) -> Array:
        """Each row's sum of `terms`, which has an entry for each kink."""
        count = self._count
        return (
            terms[:count] if count == self.row_count else terms[:count] + terms[count : 2 * count]
        )

    def plus_by_column(self, totals: Array, terms: Array) -> Array:
        """`totals`, which has an entry for each of a model's, plus each column's sum of `terms`."""
        if not self.columns.size:
            return totals
        return totals + np.bincount(self.columns, terms[self.row_count :], totals.size)
