"""The quadratic model kept as the columns of X: for working sets too large for a Gram matrix."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import record
from subgrad.linear.design import Columns, Design
from subgrad.linear.losses import Curvature
from subgrad.linear.penalty import Penalty
from subgrad.linear.quadratic.face import newton_direction
from subgrad.linear.quadratic.gram import intercept_border
from subgrad.linear.quadratic.model import Precision, QuadraticModel, pseudo_inverse
from subgrad.linear.quadratic.sweeps import Sweeper

# After this many sweeps the caller looks again, and may turn to a Gram matrix.
_SWEEP_BUDGET = 120
# Coordinate steps are shortened to this floor where the intercept cancels a column's curvature.
_LEAST_CURVATURE = 1e-12


@record
class ColumnTracker(NamedTuple):
    """A `Tracker` whose state is the change in the scores and in what the intercepts take up.

    `scores` has a row for each output and, with many classes, one for their mean under `shares`.
    It and `absorbed` are views of `state`.
    """

    columns: Columns
    diagonal: Array
    shares: Array
    border: Array
    best_intercepts: Array
    unit: Array
    scores: Array
    absorbed: Array
    state: Array

    def image(self, coordinate: int) -> float:
        output, column = divmod(coordinate, len(self.border) // len(self.diagonal))
        weights = self.diagonal[output]
        total = self.columns.dot(column, weights, self.scores[output])
        if self.shares.size:
            total -= self.columns.dot(column, weights, self.scores[-1])
        for k in range(self.absorbed.size):
            total -= self.border[coordinate, k] * self.absorbed[k]
        return total

    def move(self, coordinate: int, amount: float) -> None:
        output, column = divmod(coordinate, len(self.border) // len(self.diagonal))
        self.columns.add(column, amount, self.unit, self.scores[output])
        if self.shares.size:
            self.columns.add(column, amount, self.shares[output], self.scores[-1])
        for k in range(self.absorbed.size):
            self.absorbed[k] += amount * self.best_intercepts[coordinate, k]


class ColumnModel(QuadraticModel):
    """See `QuadraticModel`. `curvature` includes the rows' weights."""

    def __init__(self, design: Design, curvature: Curvature, has_intercept: bool) -> None:
        self._design, self._curvature = design, curvature
        self._corner = curvature.total() * has_intercept
        self._inverse = pseudo_inverse(self._corner)
        self._sweeper: Sweeper | None = None
        diagonal, shares = curvature
        own = diagonal if shares is None else diagonal * (1 - shares)
        self._sums, squares = np.stack([design.sums(weights) for weights in own], axis=1)
        self.diagonal = squares.ravel()

    def minimise(
        self, penalty: Penalty, strength: float, coefs: Array, slopes: Array, precision: Precision
    ) -> None:
        if penalty.is_smooth:
            change = newton_direction(self, penalty, strength, coefs, slopes, precision.reduction)
            coefs += change
            slopes -= self.product(change)
            return
        if self._sweeper is None:
            absorbed = np.einsum("jk,jk->j", self._border @ self._inverse, self._border)
            self.diagonal = np.maximum(self.diagonal - absorbed, _LEAST_CURVATURE * self.diagonal)
            self._sweeper = Sweeper(self, penalty)
        self._sweeper.minimise(self, strength, coefs, slopes, precision.reduction, _SWEEP_BUDGET)

    def eliminate_intercepts(self, slopes: Array, intercept_slopes: Array) -> Array:
        step = self._inverse @ intercept_slopes
        if self._curvature.shares is None:
            return slopes - self._sums[0] * step
        return slopes - self._design.correlate(self._curvature.apply(step[:, None])).ravel()

    def intercept_step(self, change: Array, intercept_slopes: Array) -> Array:
        if self._curvature.shares is None:
            return self._inverse @ (intercept_slopes - self._sums @ change)
        return self._inverse @ (intercept_slopes - self._forces(change).sum(axis=1))

    def product(self, change: Array) -> Array:
        forces = self._forces(change)
        forces -= self._curvature.apply((self._inverse @ forces.sum(axis=1))[:, None])
        return self._design.correlate(forces).ravel()

    def tracker(self) -> ColumnTracker:
        outputs, length = self._curvature.diagonal.shape
        state = np.zeros((outputs + (outputs > 1)) * length + outputs)
        scores, absorbed = state[:-outputs].reshape(-1, length), state[-outputs:]
        return ColumnTracker(*self._tracker_constants, scores, absorbed, state)

    def bilinear(
        self, tracker: ColumnTracker, change: Array, change_tracker: ColumnTracker
    ) -> float:
        outputs = len(self._corner)
        forces = self._curvature.apply(tracker.scores[:outputs])
        absorbed = tracker.absorbed @ self._corner @ change_tracker.absorbed
        return float(np.vdot(forces, change_tracker.scores[:outputs]) - absorbed)

    def _forces(self, change: Array) -> Array:
        """H X change."""
        return self._curvature.apply(self._design.product(change.reshape(len(self._corner), -1)))

    @cached_property
    def _border(self) -> Array:
        if self._curvature.shares is None:
            return self._sums.T
        return intercept_border(self._design, self._curvature)

    @cached_property
    def _tracker_constants(self) -> tuple[Columns, Array, Array, Array, Array, Array]:
        columns, offsets = self._design.columns()
        # The intercepts take up any offsets left in the columns, so sparse ones stay sparse.
        shifts = self._corner[:, None, :] * offsets[:, None]
        border = np.ascontiguousarray(self._border + shifts.reshape(self._border.shape))
        diagonal, shares = self._curvature
        if shares is None:
            shares = np.empty((0, 0))
            if diagonal.min() == diagonal.max():
                diagonal = diagonal[:, :1].copy()
        return columns, diagonal, shares, border, border @ self._inverse, np.ones(1)
