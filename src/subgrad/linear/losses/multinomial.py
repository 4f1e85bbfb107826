"""log Σ exp(z) - z[y], for y from 0 to `outputs` - 1.

A wrong class's dual is minus its probability. The true class's is summed from those, as 1 less
its own probability would cancel. Inner loops run along the rows, where they vectorise.
"""

from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import difference, inline, record
from subgrad.linear.losses.base import Fit, Loss
from subgrad.linear.losses.logistic import entropy_of_rest
from subgrad.maths.entrywise import exp, log1p
from subgrad.maths.logistic import entropy_term


@record
class MultinomialFormulas(NamedTuple):
    """See `Formulas`."""

    outputs: int

    def evaluate(self, fit: Fit, y: Array, rows: range) -> None:
        scores, losses, duals = fit
        tops, wrong, totals = losses, np.empty(y.size), np.empty(y.size)
        for i in rows:
            tops[i], wrong[i] = scores[0, i], 0.0
        for k in range(1, self.outputs):
            for i in rows:
                tops[i] = max(tops[i], scores[k, i])
        for k in range(self.outputs):
            for i in rows:
                duals[k, i] = exp(scores[k, i] - tops[i]) * (y[i] != k)
                wrong[i] += duals[k, i]
        for i in rows:
            losses[i] = tops[i] - scores[int(y[i]), i]
        for i in rows:
            own = exp(-losses[i])
            totals[i] = wrong[i] + own
            losses[i] += log1p(wrong[i] + difference(own, 1.0))
        _share_out(duals, y, wrong, totals, rows)

    def bend(self, fit: Fit, y: Array, damping: float, out: Array) -> None:
        # Giving the true class up to half keeps some curvature in rows that are badly wrong.
        for k in range(self.outputs):
            for i in range(y.size):
                out[k, i] = max((y[i] == k) - (1 - damping / 2) * fit.duals[k, i], 0.0)

    def confine(self, duals: Array, y: Array) -> None:
        wrong, totals = np.zeros(y.size), np.empty(y.size)
        for k in range(self.outputs):
            for i in range(y.size):
                duals[k, i] = max(-duals[k, i], 0.0) * (y[i] != k)
                wrong[i] += duals[k, i]
        for i in range(y.size):
            totals[i] = max(wrong[i], 1.0)
        _share_out(duals, y, wrong, totals, range(np.uint64(y.size)))

    def total_gap(
        self, fit: Fit, duals: Array, scale: float, y: Array, weights: Array, rows: range
    ) -> float:
        total, true_scores = 0.0, np.empty(y.size)
        for i in rows:
            true_scores[i] = fit.scores[int(y[i]), i]
            total += weights[i] * (fit.losses[i] + entropy_of_rest(scale * duals[int(y[i]), i]))
        for k in range(self.outputs):
            for i in rows:
                share = max(-scale * duals[k, i], 0.0)
                margin = difference(true_scores[i], fit.scores[k, i])
                total += weights[i] * (entropy_term(share) + share * margin)
        return total


@inline
def _share_out(duals: Array, y: Array, wrong: Array, totals: Array, rows: range) -> None:
    """Turn the wrong classes' odds, which sum to `wrong` out of `totals`, into duals."""
    for k in range(len(duals)):
        for i in rows:
            duals[k, i] = (wrong[i] * (y[i] == k) - duals[k, i]) / totals[i]


class MultinomialLoss(Loss):
    """See `Loss`."""

    can_recede = True

    def __init__(self, outputs: int) -> None:
        self.outputs, self.formulas = outputs, MultinomialFormulas(outputs)

    def intercepts_alone(self, mean_duals: Array) -> Array:
        return np.log(np.maximum(mean_duals + 1 / self.outputs, EPS))

    def margins(self, scores: Array, y: Array) -> Array:
        truth = np.arange(self.outputs)[:, None] == y
        return (scores * truth).sum(axis=1, keepdims=True) - scores
