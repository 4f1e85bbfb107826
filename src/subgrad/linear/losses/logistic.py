"""log(1 + exp(-yz)) for y = ±1. The dual is y times the probability of the wrong class."""

from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.compiled import inline, record
from subgrad.linear.losses.base import Fit, Loss
from subgrad.maths.entrywise import clip, log1p
from subgrad.maths.logistic import entropy_term, error_probability, logistic_loss


@inline
def entropy_of_rest(probability: float) -> float:
    """(1 - p) log(1 - p), accurate for a small p."""
    return (1 - probability) * log1p(-min(probability, 1 - EPS))


@record
class LogisticFormulas(NamedTuple):
    """See `Formulas`."""

    outputs: int = 1

    def evaluate(self, fit: Fit, y: Array, rows: range) -> None:
        scores, losses, duals = fit.scores[0], fit.losses, fit.duals[0]
        for i in rows:
            sign = y[i]
            margin = sign * scores[i]
            losses[i], duals[i] = logistic_loss(margin), sign * error_probability(margin)

    def bend(self, fit: Fit, y: Array, damping: float, out: Array) -> None:
        for i in range(y.size):
            error = abs(fit.duals[0, i])
            out[0, i] = error * max(1 - error, damping)

    def confine(self, duals: Array, y: Array) -> None:
        for i in range(y.size):
            duals[0, i] = y[i] * clip(y[i] * duals[0, i], 0.0, 1.0)

    def total_gap(
        self, fit: Fit, duals: Array, scale: float, y: Array, weights: Array, rows: range
    ) -> float:
        total = 0.0
        for i in rows:
            dual = scale * duals[0, i]
            entropy = entropy_term(y[i] * dual) + entropy_of_rest(y[i] * dual)
            total += weights[i] * (fit.losses[i] + entropy + dual * fit.scores[0, i])
        return total


class LogisticLoss(Loss):
    """See `Loss`."""

    formulas = LogisticFormulas()
    can_recede = True

    def intercepts_alone(self, mean_duals: Array) -> Array:
        return 2 * np.arctanh(clip(2 * mean_duals, EPS - 1, 1 - EPS))

    def margins(self, scores: Array, y: Array) -> Array:
        return y * scores
