"""The loss of a row as a function of its scores z, and the dual variable u = -∂loss/∂z.

Scores and duals have the shape (points, outputs, rows): several points at once, and one output
unless there are many classes. Losses never see X.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, kernel
from subgrad.maths.elastic_box import ElasticBox
from subgrad.maths.entrywise import clip
from subgrad.maths.logistic import entropy_term, error_probability, log_softmax, logistic_loss


class Curvature(NamedTuple):
    """A matrix for each row: diag(diagonal) - diagonal ⊗ shares, or the diagonal alone."""

    diagonal: Array
    shares: Array | None = None

    def of_point(self, index: int) -> Curvature:
        """The matrices of one of several points."""
        return Curvature(self.diagonal[index], None if self.shares is None else self.shares[index])

    def weighted(self, weights: Array) -> Curvature:
        """Each row's matrix times its weight."""
        return Curvature(self.diagonal * weights, self.shares)

    def apply(self, changes: Array) -> Array:
        """Each row's matrix times its change in the scores."""
        if self.shares is not None:
            changes = changes - (self.shares * changes).sum(axis=-2, keepdims=True)
        return self.diagonal * changes

    def total(self) -> Array:
        """The sum of the rows' matrices."""
        if self.shares is None:
            return self.diagonal.sum(axis=-1, keepdims=True)
        # Each row of the matrix sums to 0, which gives its diagonal without cancelling.
        identity = np.eye(self.shares.shape[-2])
        across = (self.diagonal @ self.shares.swapaxes(-1, -2)) * (1 - identity)
        return identity * across.sum(axis=-1, keepdims=True) - across


class Loss(ABC):
    """A convex, non-negative loss."""

    outputs = 1
    is_smooth = True
    is_quadratic = False
    # Whether the loss depends on y - z alone, so that y may be centred.
    is_shift_invariant = False
    # Whether the loss falls for ever along some direction, so that a minimiser may not exist.
    can_recede = False

    @abstractmethod
    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its dual variable."""

    @abstractmethod
    def curvature(self, scores: Array, duals: Array, y: Array, damping: float) -> Curvature:
        """The second derivative, raised where it vanishes to `damping` times a safe value."""

    @abstractmethod
    def clip(self, duals: Array, y: Array) -> Array:
        """Nearby duals at which the conjugate of the loss is finite."""

    @abstractmethod
    def gap(self, scores: Array, duals: Array, y: Array) -> Array:
        """Each row's Fenchel-Young gap, loss(z) + loss*(-u) + u z >= 0."""

    def leeway(self, duals: Array, y: Array) -> Curvature:
        """How freely each dual can move: not at all at the edge of the conjugate's domain."""
        return self.curvature(duals, duals, y, 0.0)

    def intercepts_alone(self, mean_duals: Array) -> Array:
        """The best intercepts with no columns, or a guess, from the mean duals at scores of 0."""
        return np.zeros_like(mean_duals)

    def dual_size(self, y_spread: float) -> float:
        """The order of the duals of a model that has learnt nothing."""
        return 1.0

    def rounding(self, score_error: Array, mean_loss: Array) -> Array:
        """How far the mean loss moves when the scores are off by `score_error`."""
        return np.zeros_like(mean_loss)

    def margins(self, scores: Array, y: Array) -> Array:
        """What a loss that `can_recede` decreases in."""
        raise NotImplementedError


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
            "is_smooth": box.l2 > 0,
            "is_quadratic": box == ElasticBox(l2=1.0) and not self.signed,
            "is_shift_invariant": not self.signed,
        }
        vars(self).update(traits)

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return _evaluate_residuals(self.box, self.signed, scores, y)

    def curvature(self, scores: Array, duals: Array, y: Array, damping: float) -> Curvature:
        return Curvature(_residual_curvature(self.box, self.signed, scores, y, damping))

    def leeway(self, duals: Array, y: Array) -> Curvature:
        above, below, tube = self.box.upper, self.box.lower, self.box.l1
        if math.isinf(above) and math.isinf(below) and not tube:
            return Curvature(np.ones_like(duals))
        oriented = duals * y if self.signed else duals
        room = np.minimum(above - oriented, oriented - below)
        return Curvature(np.minimum(room, np.abs(duals)) if tube else room)

    def clip(self, duals: Array, y: Array) -> Array:
        if self.signed:
            return y * clip(y * duals, self.box.lower, self.box.upper)
        return clip(duals, self.box.lower, self.box.upper)

    def gap(self, scores: Array, duals: Array, y: Array) -> Array:
        return _residual_gaps(self.box, self.signed, scores, duals, y)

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


@inline
def _residual(signed: bool, score: float, y: float) -> tuple[float, float]:
    """The residual, and the sign that turns its slope into the dual variable."""
    sign = y if signed else 1.0
    return sign * (y - score), sign


@kernel
def _evaluate_residuals(
    box: ElasticBox, signed: bool, scores: Array, y: Array
) -> tuple[Array, Array]:
    losses, duals = np.empty((len(scores), y.size)), np.empty(scores.shape)
    for b in range(len(scores)):
        for i in range(y.size):
            residual, sign = _residual(signed, scores[b, 0, i], y[i])
            losses[b, i], duals[b, 0, i] = box.conjugate(residual), sign * box.maximiser(residual)
    return losses, duals


@kernel
def _residual_gaps(box: ElasticBox, signed: bool, scores: Array, duals: Array, y: Array) -> Array:
    gaps = np.empty((len(scores), y.size))
    for b in range(len(scores)):
        for i in range(y.size):
            residual, sign = _residual(signed, scores[b, 0, i], y[i])
            gaps[b, i] = box.gap(sign * duals[b, 0, i], residual)
    return gaps


@kernel
def _residual_curvature(
    box: ElasticBox, signed: bool, scores: Array, y: Array, damping: float
) -> Array:
    curvature = np.empty(scores.shape)
    for b in range(len(scores)):
        for i in range(y.size):
            residual, _ = _residual(signed, scores[b, 0, i], y[i])
            dual = box.maximiser(residual)
            if box.lower < dual < box.upper and abs(residual) >= box.l1:
                curvature[b, 0, i] = 1 / box.l2
            else:
                # dual / residual is the least curvature of a parabola that stays above the loss.
                curvature[b, 0, i] = damping * (dual / residual if dual else 1 / box.l2)
    return curvature


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """log(1 + exp(-yz)) for y = ±1."""

    can_recede = True

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        margins = self.margins(scores, y)
        return logistic_loss(margins[:, 0]), y * error_probability(margins)

    def curvature(self, scores: Array, duals: Array, y: Array, damping: float) -> Curvature:
        error = np.abs(duals)
        return Curvature(error * np.maximum(1 - error, damping))

    def clip(self, duals: Array, y: Array) -> Array:
        return y * clip(y * duals, 0.0, 1.0)

    def gap(self, scores: Array, duals: Array, y: Array) -> Array:
        margins, error = y * scores[:, 0], y * duals[:, 0]
        entropy = entropy_term(error) + (1 - error) * np.log1p(-np.minimum(error, 1 - EPS))
        return logistic_loss(margins) + entropy + error * margins

    def intercepts_alone(self, mean_duals: Array) -> Array:
        return 2 * np.arctanh(clip(2 * mean_duals, EPS - 1, 1 - EPS))

    def margins(self, scores: Array, y: Array) -> Array:
        return y * scores


@dataclass(frozen=True)
class MultinomialLoss(Loss):
    """log Σ exp(z) - z[y], for y from 0 to `outputs` - 1."""

    outputs: int
    can_recede = True

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        log_shares, truth = log_softmax(scores, axis=1), self._truth(y)
        losses = -(log_shares * truth).sum(axis=1)
        return losses, self._duals(np.exp(log_shares), truth)

    def curvature(self, scores: Array, duals: Array, y: Array, damping: float) -> Curvature:
        truth = self._truth(y)
        # Giving the true class a share keeps some curvature in rows that are badly wrong.
        shares = np.maximum(truth - (1 - damping) * duals, 0.0)
        return Curvature(shares, shares)

    def clip(self, duals: Array, y: Array) -> Array:
        truth = self._truth(y)
        others = np.where(truth, 0.0, np.maximum(-duals, 0.0))
        return self._duals(others / np.maximum(others.sum(axis=1, keepdims=True), 1.0), truth)

    def gap(self, scores: Array, duals: Array, y: Array) -> Array:
        truth = self._truth(y)
        shares, error = np.maximum(truth - duals, 0.0), (duals * truth).sum(axis=1)
        others = np.where(truth, 0.0, entropy_term(shares)).sum(axis=1)
        entropy = others + (1 - error) * np.log1p(-np.minimum(error, 1 - EPS))
        return entropy - (shares * log_softmax(scores, axis=1)).sum(axis=1)

    def intercepts_alone(self, mean_duals: Array) -> Array:
        return np.log(np.maximum(mean_duals + 1 / self.outputs, EPS))

    def margins(self, scores: Array, y: Array) -> Array:
        return (scores * self._truth(y)).sum(axis=1, keepdims=True) - scores

    def _truth(self, y: Array) -> Array:
        return np.arange(self.outputs)[:, None] == y

    @staticmethod
    def _duals(shares: Array, truth: Array) -> Array:
        """truth - shares, with the true class's entry summed from the others, not cancelled."""
        others = np.where(truth, 0.0, shares)
        return truth * others.sum(axis=1, keepdims=True) - others
