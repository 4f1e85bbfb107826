"""Losses that are piecewise quadratic in a residual: squared, Huber, pinball, hinge and others."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subgrad.arrays import Array
from subgrad.compiled import difference, record
from subgrad.linear.losses.base import Fit, Loss
from subgrad.linear.losses.curvature import Curvature
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip


@record
class ResidualFormulas(NamedTuple):
    """See `Formulas` and `ResidualLoss`."""

    box: ElasticBox
    signed: bool

    def orientation(self, y: float) -> float:
        """The sign that turns y - z into the residual, and its slope into the dual variable."""
        return y if self.signed else 1.0

    def evaluate(self, fit: Fit, y: Array, rows: range) -> None:
        scores, losses, duals = fit.scores[0], fit.losses, fit.duals[0]
        for i in rows:
            sign = self.orientation(y[i])
            residual = sign * (y[i] - scores[i])
            losses[i], duals[i] = self.box.conjugate(residual), sign * self.box.maximiser(residual)

    def bend(self, fit: Fit, y: Array, damping: float, out: Array) -> None:
        box = self.box
        for i in range(y.size):
            residual = self.orientation(y[i]) * (y[i] - fit.scores[0, i])
            dual = box.maximiser(residual)
            if box.lower < dual < box.upper and abs(residual) >= box.l1:
                out[0, i] = 1 / box.l2
            else:
                # dual / residual is the least curvature of a parabola that stays above the loss.
                out[0, i] = damping * (dual / residual if dual else 1 / box.l2)

    def confine(self, duals: Array, y: Array) -> None:
        for i in range(y.size):
            sign = self.orientation(y[i])
            duals[0, i] = sign * clip(sign * duals[0, i], self.box.lower, self.box.upper)

    def total_gap(
        self, fit: Fit, duals: Array, scale: float, y: Array, weights: Array, rows: range
    ) -> float:
        total = 0.0
        for i in rows:
            sign = self.orientation(y[i])
            residual = sign * difference(y[i], fit.scores[0, i])
            total += weights[i] * self.box.gap(sign * scale * duals[0, i], residual)
        return total


@dataclass(frozen=True)
class ResidualLoss(Loss):
    """The conjugate of an `ElasticBox` at the residual y - z: squared, Huber, pinball, hinge...

    If `signed`, y is ±1 and the residual is 1 - yz.
    """

    box: ElasticBox
    signed: bool = False

    def __post_init__(self) -> None:
        box = ElasticBox(*map(float, self.box))
        traits = {
            "box": box,
            "formulas": ResidualFormulas(box, self.signed),
            "is_smooth": box.l2 > 0,
            "is_quadratic": box == ElasticBox(l2=1.0) and not self.signed,
            "is_shift_invariant": not self.signed,
        }
        vars(self).update(traits)

    def leeway(self, fit: Fit, y: Array) -> Curvature:
        above, below, tube = self.box.upper, self.box.lower, self.box.l1
        if math.isinf(above) and math.isinf(below) and not tube:
            return Curvature(np.ones_like(fit.duals))
        oriented = fit.duals * y if self.signed else fit.duals
        room = np.minimum(above - oriented, oriented - below)
        return Curvature(np.minimum(room, np.abs(fit.duals)) if tube else room)

    def dual_size(self, y_spread: float) -> float:
        widest = max(self.box.upper, -self.box.lower)
        return min(widest, y_spread / self.box.l2) if self.is_smooth else widest

    def rounding(self, score_error: Array, mean_loss: Array) -> Array:
        widest = max(self.box.upper, -self.box.lower)
        if not self.is_smooth:
            return score_error * widest
        slope = np.sqrt(2 * mean_loss / self.box.l2) + score_error / self.box.l2
        return score_error * np.minimum(slope, widest)


def squared_loss() -> ResidualLoss:
    """r² / 2."""
    return ResidualLoss(ElasticBox(l2=1.0))


def huber_loss(delta: float) -> ResidualLoss:
    """r² / 2 within ±delta, and linear beyond."""
    return ResidualLoss(ElasticBox(l2=1.0, lower=-delta, upper=delta))


def pinball_loss(quantile: float) -> ResidualLoss:
    """max(q r, (q - 1) r)."""
    return ResidualLoss(ElasticBox(lower=quantile - 1, upper=quantile))


def hinge_loss(*, squared: bool = False) -> ResidualLoss:
    """max(0, 1 - yz), or its square."""
    box = ElasticBox(l2=0.5, lower=0.0) if squared else ElasticBox(lower=0.0, upper=1.0)
    return ResidualLoss(box, signed=True)


def tube_loss(epsilon: float, *, squared: bool = False) -> ResidualLoss:
    """max(0, |r| - epsilon), or its square."""
    return ResidualLoss(ElasticBox(epsilon, 0.5) if squared else ElasticBox(epsilon, 0.0, -1, 1))
