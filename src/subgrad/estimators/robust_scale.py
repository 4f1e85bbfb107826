"""Choosing the threshold of the Huber loss from the data."""

from dataclasses import replace

import numpy as np

from subgrad import linear
from subgrad.arrays import Array
from subgrad.linear import Point, Problem, Rows
from subgrad.linear.sampling import pilot_size, sample_rows

# In median absolute deviations: 1.345 standard deviations of a normal distribution.
_THRESHOLD = 1.345 / 0.6745
# Pilot fits go on while each shrinks the threshold below this part of the last, up to this many.
_SETTLED, _MAX_PILOTS = 0.7, 6
_PILOT_TOL = 1e-4
# Residuals below this part of the spread of y are an exact fit, and say nothing about the noise.
_EXACT = 1e-6


def huber_threshold(problem: Problem, strength: float) -> float:
    """A threshold that fits the residuals of the model that it leads to.

    Many rows are judged by a sample, which is the same one in memory and on Dask.
    """
    rows = sample_rows(problem.data, pilot_size(problem.data))
    problem = replace(problem, data=rows)
    point = problem.starting_point()
    threshold = first = _THRESHOLD * _robust_spread(rows, point) or 1.0
    for _ in range(_MAX_PILOTS):
        pilot = replace(problem, loss=linear.huber_loss(threshold))
        *_, last = linear.iterates(pilot, np.array([strength]), point, _PILOT_TOL)
        point = Point(last.coefs[None], last.intercepts[None])
        previous, threshold = threshold, _THRESHOLD * _robust_spread(rows, point)
        if threshold <= _EXACT * first:
            return previous
        if threshold >= _SETTLED * previous:
            break
    return threshold


def _robust_spread(rows: Rows, point: Point) -> float:
    """The residuals' median absolute deviation, or their mean one if most are equal."""
    residuals, weights = rows.y - rows.scores(point)[0, 0], rows.weights
    deviations = np.abs(residuals - _median(residuals, weights))
    return _median(deviations, weights) or float(np.average(deviations, weights=weights))


def _median(values: Array, weights: Array) -> float:
    # Just below a half, so that rounding in the weights cannot decide a tie.
    uneven = weights if weights.min() < weights.max() else None
    return float(np.quantile(values, 0.5 - 1e-9, weights=uneven, method="inverted_cdf"))
