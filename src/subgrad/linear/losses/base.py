"""What an engine may ask of a loss.

Scores and duals have the shape (points, outputs, rows): several points at once, and one output
unless there are many classes. Losses never see X.
"""

from __future__ import annotations

from abc import ABC
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from subgrad.arrays import Array, read_only
from subgrad.compiled import kernel
from subgrad.linear.losses.curvature import Curvature
from subgrad.threads import split, split_sum

# A score takes about as long as streaming this many numbers.
_SCORE_COST = 8


class Fit(NamedTuple):
    """What some points mean for each row."""

    scores: Array
    losses: Array
    duals: Array


class Formulas(Protocol):
    """A loss for kernels: a record whose methods take one point's arrays, of (outputs, rows).

    `rows` is a range of unsigned numbers.
    """

    def evaluate(self, fit: Fit, y: Array, rows: range) -> None:
        """Write the losses and duals that go with the scores."""

    def bend(self, fit: Fit, y: Array, damping: float, out: Array) -> None:
        """Write the `diagonal` of `Loss.curvature`."""

    def confine(self, duals: Array, y: Array) -> None:
        """`Loss.clip`, in place."""

    def total_gap(
        self, fit: Fit, duals: Array, scale: float, y: Array, weights: Array, rows: range
    ) -> float:
        """What some rows add to `Loss.mean_gaps`."""


class Loss(ABC):
    """A convex, non-negative loss."""

    formulas: Formulas
    outputs = 1
    is_smooth = True
    is_quadratic = False
    # Whether the loss depends on y - z alone, so that y may be centred.
    is_shift_invariant = False
    # Whether the loss falls for ever along some direction, so that a minimiser may not exist.
    can_recede = False

    def evaluate(self, scores: Array, y: Array) -> Fit:
        """Each row's loss, and its dual variable."""
        fit = Fit(scores, np.empty((len(scores), y.size)), np.empty(scores.shape))
        split(
            partial(_evaluate, self.formulas, fit, read_only(y)), y.size, _SCORE_COST * scores.size
        )
        return fit

    def curvature(self, fit: Fit, y: Array, damping: float) -> Curvature:
        """The second derivative, raised where it vanishes to `damping` times a safe value."""
        diagonal = _bend(self.formulas, fit, read_only(y), damping)
        return Curvature(diagonal, diagonal if self.outputs > 1 else None)

    def leeway(self, fit: Fit, y: Array) -> Curvature:
        """How freely each dual can move: not at all at the edge of the conjugate's domain."""
        return self.curvature(fit, y, 0.0)

    def clip(self, duals: Array, y: Array) -> Array:
        """Move `duals`, in place, to nearby ones at which the conjugate of the loss is finite."""
        _confine(self.formulas, duals.reshape(-1, self.outputs, y.size), read_only(y))
        return duals

    def mean_gaps(self, fit: Fit, duals: Array, scales: Array, y: Array, weights: Array) -> Array:
        """Σ s (loss(z) + loss*(-u) + u z) >= 0 for each point, where u is its scale · duals."""
        part = partial(_gaps, self.formulas, fit, duals, scales, read_only(y), weights)
        return split_sum(part, y.size, _SCORE_COST * duals.size)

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


@kernel
def _evaluate(formulas: Formulas, fit: Fit, y: Array, start: int, stop: int) -> None:
    for b in range(len(fit.scores)):
        one = Fit(fit.scores[b], fit.losses[b], fit.duals[b])
        formulas.evaluate(one, y, range(np.uint64(start), np.uint64(stop)))


@kernel
def _bend(formulas: Formulas, fit: Fit, y: Array, damping: float) -> Array:
    out = np.empty(fit.scores.shape)
    for b in range(len(out)):
        formulas.bend(Fit(fit.scores[b], fit.losses[b], fit.duals[b]), y, damping, out[b])
    return out


@kernel
def _confine(formulas: Formulas, duals: Array, y: Array) -> None:
    for b in range(len(duals)):
        formulas.confine(duals[b], y)


@kernel
def _gaps(
    formulas: Formulas,
    fit: Fit,
    duals: Array,
    scales: Array,
    y: Array,
    weights: Array,
    start: int,
    stop: int,
) -> Array:
    gaps = np.empty(len(duals))
    for b in range(len(duals)):
        one = Fit(fit.scores[b], fit.losses[b], fit.duals[b])
        rows = range(np.uint64(start), np.uint64(stop))
        gaps[b] = formulas.total_gap(one, duals[b], scales[b], y, weights, rows)
    return gaps
