"""minimise Σ s loss(Xw + b, y) + strength · penalty(w), with weights s that sum to 1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.losses import Loss
from subgrad.linear.penalty import Penalty

# Slopes carry rounding errors of about 1e-15 of their natural size. A kink smaller than this part
# of that size, or a ridge smaller than its square, cannot absorb them without spoiling the gap.
_NEGLIGIBLE_KINK = 1e-8


class Gradient(NamedTuple):
    """The mean loss at one point, minus its derivatives, and the root mean square dual."""

    loss: float
    slopes: Array
    intercept_slopes: Array
    dual_norm: float


@dataclass(frozen=True)
class Problem:
    """A family of problems, one for each strength of the penalty."""

    data: Data
    loss: Loss
    penalty: Penalty

    def restrict(self, columns: Array, earlier: Problem | None = None) -> Problem:
        """With every other column held at 0. See `Data.restrict`."""
        data = self.data.restrict(columns, earlier.data if earlier else None)
        return Problem(data, self.loss, self.penalty.restrict(columns))

    @cached_property
    def spreads(self) -> Array:
        """The spread of each coordinate's column."""
        spreads = self.data.spreads
        return spreads if self.loss.outputs == 1 else np.tile(spreads, self.loss.outputs)

    def barely_penalised(self, strength: float) -> Array | None:
        """Which coordinates have a penalty of 0 or at rounding level, or None if none has."""
        if strength > self._strongest_negligible:
            return None
        return strength <= self._negligible_strengths

    def starting_point(self) -> Point:
        """The model with no columns, or as near to it as the bounds allow."""
        origin = Point(np.zeros((1, self.penalty.size)), np.zeros((1, self.loss.outputs)))
        intercepts = origin.intercepts
        if self.data.has_intercept and not self.loss.is_shift_invariant:
            intercepts = self.loss.intercepts_alone(self.data.total(_mean_duals, self.loss, origin))
        return Point(self.penalty.nearest(origin.coefs), intercepts)

    def mean_loss(self, point: Point) -> Array:
        """The weighted mean loss at each point."""
        return self.data.total(_mean_loss, self.loss, point)

    def gradient(self, point: Point) -> Gradient:
        """The first-order picture at a single point."""
        loss, slopes, sums, squares = self.data.total(_gradient, self.loss, point)
        intercept_slopes = sums[0] * self.data.has_intercept
        return Gradient(loss[0], slopes[0], intercept_slopes, np.sqrt(squares[0]))

    @cached_property
    def _negligible_strengths(self) -> Array:
        """For each coordinate, the strength at and below which its penalty is negligible."""
        size, penalty = _NEGLIGIBLE_KINK * self.spreads, self.penalty
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            by_kink = size * self.loss.dual_size(self.data.y_spread) / penalty.kink_sizes
            strengths = np.fmin(by_kink, size**2 / penalty.box.l2)
        return np.where(size > 0, strengths, -1.0)

    @cached_property
    def _strongest_negligible(self) -> float:
        return self._negligible_strengths.max(initial=-1.0)


def _mean_duals(rows: Rows, loss: Loss, point: Point) -> Array:
    return rows.fit(loss, point).duals @ rows.weights


def _mean_loss(rows: Rows, loss: Loss, point: Point) -> Array:
    return rows.fit(loss, point).losses @ rows.weights


def _gradient(rows: Rows, loss: Loss, point: Point) -> tuple[Array, Array, Array, Array]:
    return _mean_loss(rows, loss, point), *rows.pulls(rows.fit(loss, point).duals)
