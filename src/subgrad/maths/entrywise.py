"""Operations on whole arrays that kernels can also apply to single numbers."""

import numpy as np

from subgrad.arrays import Values


def select(condition: Values, if_true: Values, if_false: Values) -> Values:
    """`np.where`, which compiles to a plain branch."""
    return np.where(condition, if_true, if_false)


def clip(value: Values, lower: Values, upper: Values) -> Values:
    """The nearest point of [lower, upper]."""
    return np.minimum(np.maximum(value, lower), upper)


def exp(value: Values) -> Values:
    """`np.exp`, for values <= 0."""
    return np.exp(value)


def log(value: Values) -> Values:
    """`np.log`."""
    return np.log(value)


def log1p(value: Values) -> Values:
    """`np.log1p`."""
    return np.log1p(value)


def soft_threshold(value: Values, threshold: Values) -> Values:
    """sign(value) max(|value| - threshold, 0), with exact zeros."""
    return value - clip(value, -threshold, threshold)
