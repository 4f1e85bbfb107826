"""Least squares on a tall table, from its second moments alone.

The Cholesky factor of the moments of (X, y) is a square table with the same squared loss at
every point. One pass forms it, and a whole path is then solved and certified on it. Each gap is
widened by what rounding in the moments could hide; a point that then falls short is left to
the real rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.certificate import DualPoint
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.design import ColumnStatistics, Design
from subgrad.linear.iterate import Iterate
from subgrad.linear.problem import Problem
from subgrad.linear.smooth import iterate_smooth
from subgrad.result import proves_optimal

# Half of the error allowed for in the moments is added to their diagonal, so that dependent
# columns still have a factor. Rounding takes the rest, at most.
_LEAST_ERROR = 2e-13
# Moments cost about as much as one pass for each of this many columns. A path takes about 20
# passes, and a single fit 5.
_COLUMNS_PER_PASS = 40
# Below this many entries a pass costs less than setting the small table up.
_SMALL = 60_000
# Sparse rows are summed in runs, as their rounding grows with the run. Each run costs a copy.
_SHORTEST_RUN, _MOST_RUNS = 40_000, 16


def pays_off(problem: Problem, strength_count: int) -> bool:
    """Whether to solve this many strengths from the moments."""
    data = problem.data
    if not problem.loss.is_quadratic or (data.entries < _SMALL and data.in_memory):
        return False
    count, width = data.shape
    passes = min(4 + strength_count, 25)
    cheap = data.entries / count <= passes * _COLUMNS_PER_PASS and 4 * width**2 <= data.entries
    return cheap or data.moments is not None


def moments_of(rows: Rows, factors: Array | None = None) -> Array:
    """Σ s a aᵀ over the centred rows a = (x, y, 1), each weight s times its factor."""
    run = _sparse_run(rows) if rows.is_sparse else rows.shape[0]
    if factors is None and run >= rows.shape[0]:
        return _moments(rows.design, rows.y, rows.weights)
    weights = rows.weights if factors is None else rows.weights * factors
    kept, moments = np.flatnonzero(weights), np.zeros((rows.shape[1] + 2,) * 2)
    for start in range(0, kept.size, run):
        part = kept[start : start + run]
        design, y, own = rows.design.take(part), rows.y[part], weights[part]
        moments += _moments(design, y, own)
        moments[-1] += [*design.correlate(own[None])[0], own @ y, own.sum()]
    moments[:, -1] = moments[-1]
    return moments


def _moments(design: Design, y: Array, weights: Array) -> Array:
    """All but the last row and column of `moments_of`, which are 0 for all the centred rows."""
    width = design.shape[1]
    moments = np.zeros((width + 2, width + 2))
    moments[:width, :width] = design.gram(weights)
    sums = *design.correlate((weights * y)[None])[0], weights @ y**2
    moments[-2, :-1] = moments[:-1, -2] = sums
    return moments


def _sparse_run(data: Data) -> int:
    """How many sparse rows are summed straight through, with an error that grows with them."""
    return max(_SHORTEST_RUN, data.shape[0] // _MOST_RUNS + 1)


def centre_fold(data: Data, moments: Array) -> tuple[ColumnStatistics, Array] | None:
    """A fold's statistics and its own moments, from its `moments_of`; None if they would cancel."""
    moments = moments / moments[-1, -1]
    means, squares = moments[-1, :-1], moments.diagonal()[:-1]
    centred = moments[:-1, :-1] - np.outer(means, means)
    if np.any(4 * centred.diagonal() < squares):
        return None
    return ColumnStatistics(
        data.statistics.means + means[:-1], np.sqrt(centred.diagonal()[:-1])
    ), centred


def iterate_moments(
    problem: Problem, strengths: Array, start: Point, tol: float, max_steps: int
) -> Iterator[Iterate]:
    """Like `iterate_smooth`, but some strengths may end without a status."""
    data = problem.data
    if data.moments is None:
        data.moments = data.total(moments_of)[:-1, :-1]
    table = _square_table(data.moments, _error(data))
    if table is None:
        return
    small = Problem(table, problem.loss, problem.penalty)
    start = Point(start.coefs, np.zeros((1, 1)))
    ends = [i for i in iterate_smooth(small, strengths, start, tol / 2, max_steps) if i.status]
    for _, batch in groupby(ends, key=lambda iterate: id(iterate.certificate)):
        yield from _widen(problem, strengths, list(batch), tol)


def stand_in(problem: Problem) -> Problem:
    """A problem with the same slopes to rounding that needs no pass, or else `problem` itself."""
    known = problem.data.moments if problem.loss.is_quadratic else None
    table = None if known is None else _square_table(known, _error(problem.data))
    return problem if table is None else Problem(table, problem.loss, problem.penalty)


def _error(data: Data) -> float:
    """The error allowed for in each moment, over the product of its two spreads."""
    count = data.shape[0]
    if not data.is_sparse:
        return _LEAST_ERROR + EPS * count / 2000  # summed in runs of about 1000 rows
    # The centring of sparse sums cancels.
    varying = data.spreads > 0
    offsets = data.statistics.means[varying] * data.has_intercept / data.spreads[varying]
    cancelling = 1 + np.minimum(offsets**2, count).max(initial=0.0)
    return _LEAST_ERROR + EPS * min(count, _sparse_run(data)) / 4 * cancelling


def _square_table(moments: Array, error: float) -> Rows | None:
    size, squares = len(moments), moments.diagonal()
    # A column of zeros gets a pivot of its own, and loses it again below.
    raised = moments + np.diag(np.where(squares > 0, error / 2 * squares, 1.0))
    try:
        factor = np.linalg.cholesky(raised, upper=True) * (squares > 0) * np.sqrt(size)
    except np.linalg.LinAlgError:
        return None
    table = Rows(factor[:, :-1], factor[:, -1], None, intercept=False, centre_y=False)
    table.moments = moments + np.diag(error / 2 * squares)
    return table


def _widen(
    problem: Problem, strengths: Array, batch: list[Iterate], tol: float
) -> Iterator[Iterate]:
    """Iterates of the square table that share a certificate, as iterates of the real rows."""
    data, penalty, certificate = problem.data, problem.penalty, batch[0].certificate
    point, objectives = certificate.dual.point, certificate.objectives
    row_strengths = np.ones(len(objectives))
    row_strengths[[i.row for i in batch]] = strengths[[i.place for i in batch]]
    size = np.abs(point.coefs) @ data.spreads + data.y_spread
    # Each slope may be off by this much times its column's spread. To stay feasible, the duals
    # must shrink by the part that this is of a kink, or pay its square over a ridge.
    slope_errors = _error(data) * size
    varying = data.spreads > 0
    spreads, kinks, ridges = (
        data.spreads[varying],
        penalty.kink_sizes[varying],
        penalty.box.l2[varying],
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        by_kink = np.linalg.norm((spreads / kinks)[kinks > 0]) * objectives
        by_ridge = (spreads**2 / ridges)[kinks == 0].sum() * slope_errors
        doubt = slope_errors * (size + 2 * (by_kink + by_ridge) / row_strengths)
        gaps = np.fmin(certificate.gaps + doubt, objectives)
    dual = DualPoint(
        Point(point.coefs, point.intercepts), Point(point.coefs[:, :0], point.intercepts)
    )
    widened = certificate._replace(gaps=gaps, dual=dual)
    optimal = proves_optimal(objectives, gaps, tol)
    for iterate in batch:
        yield iterate._replace(
            certificate=widened, status="optimal" if optimal[iterate.row] else None
        )
