"""The quadratic model kept as the columns of X: for working sets too large for a Gram matrix."""

from __future__ import annotations

from collections.abc import Callable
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
from subgrad.linear.quadratic.preconditioners import preconditioner
from subgrad.linear.quadratic.sweeps import Sweeper, follow

# Coordinate steps are shortened to this floor where the intercept cancels a column's curvature.
_LEAST_CURVATURE = 1e-6
# Smaller weights are dropped, as their products would be slow subnormals in single precision.
_NEGLIGIBLE = 1e-15


class _Weights(NamedTuple):
    """The curvature in the columns' precision: `diagonal` is at most 1, in units of `scale`."""

    diagonal: Array
    shares: Array
    ones: Array
    scale: float


@record
class ColumnTracker(NamedTuple):
    """A `Tracker` whose state is the change in the scores, and in the intercepts that follow.

    `scores` has a row for each output and, with many classes, one for their mean under `shares`.
    It and `intercepts` are views of `state`, which counts in multiples of `unit`.
    """

    columns: Columns
    weights: _Weights
    border: Array
    responses: Array
    corner: Array
    unit: float
    scores: Array
    intercepts: Array
    state: Array

    def place(self, coordinate: int) -> tuple[int, int]:
        outputs = self.intercepts.size
        return (0, coordinate) if outputs == 1 else divmod(coordinate, len(self.border) // outputs)

    def image(self, coordinate: int) -> float:
        output, column = self.place(coordinate)
        diagonal = self.weights.diagonal[output]
        total = self.columns.dot(column, diagonal, self.scores[output])
        if self.weights.shares.size:
            total -= self.columns.dot(column, diagonal, self.scores[-1])
        total *= self.weights.scale
        for k in range(self.intercepts.size):
            total -= self.border[coordinate, k] * self.intercepts[k]
        return total * self.unit

    def move(self, coordinate: int, amount: float) -> None:
        output, column = self.place(coordinate)
        amount /= self.unit
        self.columns.add(column, amount, self.weights.ones, self.scores[output])
        if self.weights.shares.size:
            self.columns.add(column, amount, self.weights.shares[output], self.scores[-1])
        for k in range(self.intercepts.size):
            self.intercepts[k] += amount * self.responses[coordinate, k]

    def bending(self, trial: ColumnTracker, coefs: Array, moved: Array) -> float:
        diagonal, coupled = self.weights.diagonal, self.weights.shares.size > 0
        stride, total = int(diagonal.shape[1] > 1), 0.0
        for k in range(self.intercepts.size):
            part = 0.0
            for i in range(self.scores.shape[1]):
                step = trial.scores[k, i] - (trial.scores[-1, i] if coupled else 0.0)
                part += (
                    diagonal[k, i * stride] * step * (self.scores[k, i] + trial.scores[k, i] / 2)
                )
            total += self.weights.scale * part
            for other in range(self.intercepts.size):
                midway = self.intercepts[other] + trial.intercepts[other] / 2
                total -= trial.intercepts[k] * self.corner[k, other] * midway
        return total * self.unit**2


class ColumnModel(QuadraticModel):
    """See `QuadraticModel`. `curvature` includes the rows' weights; scores are about `unit`."""

    def __init__(
        self, design: Design, curvature: Curvature, has_intercept: bool, unit: float
    ) -> None:
        self._design, self._curvature, self._unit = design, curvature, unit
        self._corner = curvature.total() * has_intercept
        self._inverse = pseudo_inverse(self._corner)
        self._sweeper: Sweeper | None = None
        # With many classes, one pass at their mean weights serves until sweeps need each one's.
        own = curvature.own()
        sums, squares = design.sums(own.mean(axis=0))
        totals = own.sum(axis=1)
        self._sums = sums[None]
        self.diagonal = np.outer(totals / (totals.mean() or 1.0), squares).ravel()

    def minimise(
        self, penalty: Penalty, strength: float, coefs: Array, slopes: Array, precision: Precision
    ) -> None:
        if penalty.is_smooth_at(strength):
            change = newton_direction(
                self, penalty, strength, coefs, slopes, precision.reduction, precision.budget
            )
            coefs += change
            if precision.needs_slopes:
                slopes -= self.product(change)
            return
        if self._sweeper is None:
            if self._curvature.shares is not None:
                self.diagonal = np.ravel([self._design.sums(w)[1] for w in self._curvature.own()])
            absorbed = np.einsum("jk,jk->j", self._border @ self._inverse, self._border)
            self.diagonal = np.maximum(self.diagonal - absorbed, _LEAST_CURVATURE * self.diagonal)
            self._sweeper = Sweeper(self, penalty)
        self._sweeper.minimise(self, strength, coefs, slopes, precision.reduction, precision.budget)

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

    def preconditioner(self, inverses: Array) -> Callable[[Array], Array] | None:
        return preconditioner(self._design, self._curvature, bool(self._corner.any()), inverses)

    def follow(self, change: Array, slopes: Array) -> None:
        if self._sweeper is None:  # nothing yet calls for the columns' copy
            super().follow(change, slopes)
        else:
            follow(self.tracker(), change, slopes)

    def tracker(self) -> ColumnTracker:
        columns, weights, border, responses = self._for_trackers
        outputs, length = self._curvature.diagonal.shape
        state = np.zeros((outputs + (outputs > 1)) * length + outputs, weights.ones.dtype)
        views = state[:-outputs].reshape(-1, length), state[-outputs:], state
        return ColumnTracker(columns, weights, border, responses, self._corner, self._unit, *views)

    def _forces(self, change: Array) -> Array:
        """H X change."""
        return self._curvature.apply(self._design.product(change.reshape(len(self._corner), -1)))

    @cached_property
    def _border(self) -> Array:
        if self._curvature.shares is None:
            return self._sums.T
        return intercept_border(self._design, self._curvature)

    @cached_property
    def _for_trackers(self) -> tuple[Columns, _Weights, Array, Array]:
        columns, offsets, dtype = self._design.columns()
        # The intercepts take up any offsets left in the columns, so sparse ones stay sparse.
        shifts = self._corner[:, None, :] * offsets[:, None]
        border = np.ascontiguousarray(self._border + shifts.reshape(self._border.shape))
        diagonal, shares = self._curvature
        scale = diagonal.max() or 1.0
        if shares is None:
            shares = np.empty((0, 0))
            diagonal = diagonal[:, :1] if diagonal.min() == scale else diagonal
        else:
            dtype = np.float64  # the score of a class that is all but sure cancels with the mean
        diagonal, shares = (
            (v * (v > _NEGLIGIBLE)).astype(dtype) for v in (diagonal / scale, shares)
        )
        weights = _Weights(diagonal, shares, np.ones(1, dtype), scale)
        return columns, weights, border, border @ self._inverse
