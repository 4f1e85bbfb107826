"""The options that every estimator shares, and the penalty that they describe."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from subgrad.arrays import Array, Values
from subgrad.estimators.validation import check_flag, check_number, check_weights
from subgrad.linear import Data, Penalty


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """The penalty is `alpha` (or 1, beside `C`) times

        l1_ratio · sparsity(w) + (1 - l1_ratio) · Σ p w² / 2,

    where sparsity(w) is Σ p |w| or, with groups,

        group_ratio · Σ √(size of g) ‖(p w)_g‖₂ + (1 - group_ratio) · Σ p |w|.

    Attributes:
        groups: A label for each column, in any order. With many classes, a group spans them all.
        group_ratio: 1 selects whole groups; below 1 it also selects within them.
        penalty_weights: p, one for each column. 0 leaves a column unpenalised.
        positive: Keep every coefficient at 0 or above.
        bounds: `(lower, upper)` for the coefficients: each None, a number or one for each column.
        standardize: Penalise each coefficient times its column's standard deviation. Coefficients
            and bounds stay in the original units.
        fit_intercept: Whether there is an intercept. It is never penalised.
        tol: The relative duality gap to prove.
        max_iter: The most steps for one fit. None allows far more than is usually needed.
        warm_start: Start from the previous fit.
    """

    groups: Any = None
    group_ratio: float = 1.0
    penalty_weights: Any = None
    positive: bool = False
    bounds: tuple[Any, Any] | None = None
    standardize: bool = False
    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int | None = None
    warm_start: bool = False


def build_penalty(options: Options, l1_ratio: float, data: Data, outputs: int) -> Penalty:
    """The penalty at unit strength."""
    width = data.shape[1]
    l1_ratio = check_number(l1_ratio, "l1_ratio", 0, 1, "[]")
    weights: Values = 1.0
    if options.penalty_weights is not None:
        weights = check_weights(options.penalty_weights, "penalty_weights", width, "columns")
    lower, upper = _bounds(options, width)
    units: Values = 1.0
    if check_flag(options.standardize, "standardize"):
        # A redundant constant column that may stay at 0 keeps a penalty, which holds it there.
        idle = (data.spreads == 0) & (lower <= 0) & (upper >= 0)
        units = np.where(idle, 1.0, data.statistics.deviations)
    l1, l2 = l1_ratio * weights * units, (1 - l1_ratio) * weights * units**2
    group_ratio = check_number(options.group_ratio, "group_ratio", 0, 1, "[]")
    if options.groups is None:
        return Penalty.build(width, outputs, l1=l1, l2=l2, lower=lower, upper=upper)

    labels = _group_labels(options.groups, width)
    sizes = np.bincount(labels)[labels]
    # A group of one coefficient is an L1 term, which has a faster solver.
    ratio = group_ratio * (sizes * outputs > 1)
    l1, radii = (1 - ratio) * l1, ratio * np.sqrt(sizes) * l1
    return Penalty.build(
        width, outputs, l1=l1, l2=l2, lower=lower, upper=upper, radii=radii, labels=labels
    )


def _group_labels(groups: Any, width: int) -> Array:
    try:
        labels = np.asarray(groups)
    except ValueError:  # lists of different lengths
        labels = np.empty((len(groups), 0))
    if labels.shape != (width,):
        raise ValueError(f"groups needs one label for each of the {width} columns of X.")
    if np.any(labels != labels):
        raise ValueError(f"groups has no label for column {np.argmax(labels != labels)}.")
    if labels.dtype == object:
        labels = np.array([repr(label) for label in labels])
    return np.unique(labels, return_inverse=True)[1]


def _bounds(options: Options, width: int) -> tuple[Values, Values]:
    floor = 0.0 if check_flag(options.positive, "positive") else -math.inf
    if options.bounds is None:
        return floor, math.inf
    try:
        lower, upper = (
            np.broadcast_to(np.asarray(default if bound is None else bound, np.float64), width)
            for bound, default in zip(options.bounds, (-math.inf, math.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (lower, upper): each None, a number or {width} numbers, one a column."
        ) from None
    lower = np.maximum(lower, floor)
    if not (allowed := (lower <= upper) & (lower < math.inf) & (upper > -math.inf)).all():
        j = allowed.argmin()
        raise ValueError(f"The bounds of column {j} allow no value: [{lower[j]:g}, {upper[j]:g}].")
    return lower, upper
