"""Newton's steps on a small dense table, where Python would be most of a general step.

The intercepts are ordinary coordinates here, after the others, with a column of ones.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array, read_only
from subgrad.compiled import inline, kernel
from subgrad.linear.data import Rows
from subgrad.linear.losses import Fit, Formulas
from subgrad.linear.newton.iteration import Standing
from subgrad.linear.newton.recession import Trend
from subgrad.linear.penalty import Penalty
from subgrad.linear.problem import Problem
from subgrad.linear.quadratic.active_set import ActiveSet
from subgrad.linear.quadratic.choice import class_pairs
from subgrad.linear.quadratic.cholesky import add_row
from subgrad.linear.quadratic.model import Precision
from subgrad.linear.subproblem import Solved, seeming_gap
from subgrad.maths.elastic_box import ElasticBox

# Beyond this many multiplications in a Gram matrix, BLAS and threads make up for Python.
_LARGEST_GRAM_WORK = 2e7
# ... and beyond this many coordinates, LAPACK or sweeps do.
_MOST_COORDINATES = 200
# A Gram matrix is summed this many times as fast as a step streams X, and a row's loss takes as
# long as this many of its entries. The Python of a step takes as long as this many.
_GRAM_SPEEDUP, _ROW_COST, _STEP_COST = 1.5, 40, 300_000


def suits(problem: Problem) -> bool:
    """Whether the problem is small and dense, and has no groups."""
    data, size = problem.data, problem.penalty.size
    return (
        data.in_memory
        and not data.is_sparse
        and size <= _MOST_COORDINATES
        and data.shape[0] * (size + 8) ** 2 / 2 <= _LARGEST_GRAM_WORK
        and problem.penalty.groups is None
    )


class _Table(NamedTuple):
    """The centred columns as `lines`. Coordinate `places[k, j]` is output k's weight on line j."""

    lines: Array
    y: Array
    weights: Array
    places: Array
    spreads: Array


class _Visit(NamedTuple):
    """A point, and what `_evaluate` found there."""

    point: Array
    slopes: Array
    loss: float
    imbalance: float
    dual_norm: float
    terms: float


class SmallWalker:
    """A `Walker` for a problem that `suits` and has a minimiser."""

    def __init__(self, problem: Problem) -> None:
        rows, penalty, outputs = problem.data, problem.penalty, problem.loss.outputs
        assert isinstance(rows, Rows)
        (count, width), size = rows.shape, penalty.size + outputs * rows.has_intercept
        lines = np.ones((width + rows.has_intercept, count))
        lines[:width] = rows.design.transposed()
        places = np.empty((outputs, len(lines)), np.int64)
        places[:, :width] = np.arange(penalty.size).reshape(outputs, width)
        places[:, width:] = np.arange(penalty.size, penalty.size + outputs)[:, None]
        fields = np.empty((5, size))
        fields[:, : penalty.size] = *penalty.box, problem.spreads
        fields[:, penalty.size :].T[:] = *ElasticBox(), 0.0
        *box, spreads = fields
        scores, duals = np.empty((2, outputs, count))
        self._problem, self._penalty = problem, Penalty(ElasticBox(*box), 1)
        self._coefs, self._intercepts = slice(penalty.size), slice(penalty.size, None)
        self._arguments = (
            problem.loss.formulas,
            _Table(lines, read_only(rows.y), rows.weights, places, spreads),
            Fit(scores, np.empty(count), duals),  # of the last point visited
        )
        self._hessian, self._active_set = np.empty((size, size)), ActiveSet()

    def start(self, coefs: Array, intercepts: Array, damping: float) -> None:
        self._now = self._visit(np.concatenate([coefs, intercepts])[: self._penalty.size])

    def solved(self, strength: float) -> Solved:
        return self._solved(strength, self._now.point)

    def standing(self, strength: float) -> Standing:
        point, slopes, loss, *rest = self._now
        gap = seeming_gap(self._problem, strength, point[self._coefs], slopes[self._coefs], loss)
        return Standing(loss, gap, *rest)

    def model_price(self) -> float:
        outputs, width = self._problem.loss.outputs, self._problem.data.shape[1]
        step = 2 * outputs * (width + _ROW_COST) + _STEP_COST / self._problem.data.shape[0]
        return class_pairs(outputs) * width**2 / (2 * _GRAM_SPEEDUP * step)

    def remodel(self, damping: float) -> None:
        _sum_hessian(*self._arguments, damping, self._hessian)
        self._active_set.forget()

    def propose(self, strength: float, accuracy: float, gap: float) -> float:
        now, self._target = self._now, self._now.point.copy()
        precision = Precision(0.0, accuracy, 4 * EPS * now.dual_norm)
        self._active_set.minimise(
            self._hessian, self._penalty, strength, self._target, now.slopes.copy(), precision
        )
        self._cost = strength * self._penalty.increase(now.point, self._target)
        return now.slopes @ (self._target - now.point) - self._cost

    def leap(self, strength: float) -> Solved:
        return self._solved(strength, self._target)

    def attempt(self, strength: float, length: float, damping: float) -> float:
        point, trial, cost = self._now.point, self._target, self._cost
        if length < 1:
            trial = self._penalty.nearest(point + length * (trial - point))
            cost = strength * self._penalty.increase(point, trial)
        self._trial = self._visit(trial)
        return self._trial.loss - self._now.loss + cost

    def accept(self, strength: float) -> Trend:
        self._now = self._trial
        return Trend.SETTLING

    def _solved(self, strength: float, point: Array) -> Solved:
        intercepts, now = point[self._intercepts], self._now
        intercepts = intercepts if intercepts.size else np.zeros(self._problem.loss.outputs)
        return Solved(strength, point[self._coefs], intercepts, now.loss, now.slopes[self._coefs])

    def _visit(self, point: Array) -> _Visit:
        slopes = np.empty(point.size)
        return _Visit(point, slopes, *_evaluate(*self._arguments, point, slopes, self._coefs.stop))


@kernel
def _evaluate(
    formulas: Formulas, table: _Table, fit: Fit, point: Array, slopes: Array, coef_count: int
) -> tuple[float, float, float, float]:
    """Write the `fit` and the `slopes` of a point, and return the rest of its `_Visit`."""
    (lines, y, weights, places, spreads), (outputs, count) = table, fit.scores.shape
    fit.scores.fill(0.0)
    for k in range(outputs):
        for j in range(len(lines)):
            if point[places[k, j]] != 0:
                add_row(fit.scores[k], point[places[k, j]], lines, j, 0, count)
    formulas.evaluate(fit, y, range(np.uint64(count)))
    weighted, sums = np.empty(count), np.empty(len(lines))
    loss = squares = imbalance = terms = 0.0
    for i in range(count):
        loss += weights[i] * fit.losses[i]
    for k in range(outputs):
        for i in range(count):
            weighted[i] = weights[i] * fit.duals[k, i]
            squares += weighted[i] * fit.duals[k, i]
        _dot_lines(lines, weighted, sums)
        for j, place in enumerate(places[k]):
            slopes[place] = sums[j]
            terms += abs(point[place]) * spreads[place]
            imbalance = max(imbalance, abs(sums[j]) * (place >= coef_count))
    return loss, imbalance, math.sqrt(squares), terms


@kernel
def _sum_hessian(
    formulas: Formulas, table: _Table, fit: Fit, damping: float, hessian: Array
) -> None:
    """With many classes, each pair adds a Gram matrix to its two blocks, and less to the others."""
    (lines, y, weights, places, _), outputs = table, len(fit.duals)
    diagonal = np.empty(fit.duals.shape)
    formulas.bend(fit, y, damping, diagonal)
    weighted, sums = np.empty(weights.size), np.empty(len(lines))
    hessian.fill(0.0)
    for one in range(outputs):
        for other in range(one if outputs > 1 else 1):
            for j in range(len(lines)):
                for i in range(weights.size):
                    share = diagonal[other, i] if outputs > 1 else 1.0
                    weighted[i] = weights[i] * diagonal[one, i] * share * lines[j, i]
                _dot_lines(lines[: j + 1], weighted, sums)
                for m in range(j + 1):
                    _add_both_ways(hessian, places, one, one, j, m, sums[m])
                    if outputs > 1:
                        _add_both_ways(hessian, places, other, other, j, m, sums[m])
                        _add_both_ways(hessian, places, one, other, j, m, -sums[m])
                        _add_both_ways(hessian, places, other, one, j, m, -sums[m])


@inline
def _add_both_ways(
    hessian: Array, places: Array, one: int, other: int, j: int, m: int, amount: float
) -> None:
    hessian[places[one, j], places[other, m]] += amount
    hessian[places[one, m], places[other, j]] += amount * (j != m)


@inline
def _dot_lines(lines: Array, vector: Array, out: Array) -> None:
    """out[j] = line j · vector; by fours, to read the vector less often."""
    last = len(lines) - 1
    for a in range(0, len(lines), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        p = q = r = s = 0.0
        for i in range(vector.size):
            p += lines[a, i] * vector[i]
            q += lines[b, i] * vector[i]
            r += lines[c, i] * vector[i]
            s += lines[d, i] * vector[i]
        out[a], out[b], out[c], out[d] = p, q, r, s
