"""The logistic loss log(1 + exp(-margin)) and its many-class form, log-sum-exp."""

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.maths.entrywise import exp, log, log1p, select


def logistic_loss(margin: Values) -> Values:
    """log(1 + exp(-margin)), without overflow."""
    return log1p(exp(-abs(margin))) + select(margin < 0, -margin, 0.0)


def error_probability(margin: Values) -> Values:
    """1 / (1 + exp(margin)): minus the derivative of the logistic loss."""
    odds = exp(-abs(margin))
    return select(margin < 0, 1.0, odds) / (1.0 + odds)


def entropy_term(probability: Values) -> Values:
    """p log p, which is 0 at 0. Summed over the classes it is the conjugate of log-sum-exp."""
    return probability * log(probability + (probability == 0))


def log_softmax(scores: Array, axis: int | None = None) -> Array:
    """scores - log Σ exp(scores), accurate even where one probability is all but 1."""
    shifted = scores - scores.max(axis=axis, keepdims=True)
    is_top = shifted == 0
    others = np.where(is_top, 0.0, np.exp(shifted)).sum(axis=axis, keepdims=True)
    return shifted - np.log1p(others + (is_top.sum(axis=axis, keepdims=True) - 1))
