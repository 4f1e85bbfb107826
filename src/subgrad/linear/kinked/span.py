"""More columns than rows, all under a ridge or all free: the model lies in the span of the rows.

So a factor of the rows' Gram matrix can stand in for X, and it has at most a column for each row.
Of the many models that free columns allow, this gives the least in standard units.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack, solve_triangular

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.newton_system import check_side
from subgrad.linear.penalty import Penalty
from subgrad.linear.problem import Problem

# Under a ridge, the Gram matrix costs less than ascent's passes up to this many dense rows, and is
# worth having if there are this many columns for each.
_MOST_ROWS, _WIDE = 500, 4
# Free columns are factored in every step. Up to this many, that costs little and is more accurate.
_FEW_COLUMNS = 200
# Free columns with a loss of this part of y's size fit exactly, and their duals are only noise.
_EXACT = 1e-12


def suits(problem: Problem, strength: float) -> bool:
    """Whether to solve in the span of the rows."""
    data, penalty = problem.data, problem.penalty
    count, width = data.shape
    if not data.in_memory or width <= max(count, _FEW_COLUMNS) or penalty.has_bounds:
        return False
    if strength == 0 or penalty.is_free.all():
        return True
    is_cheap = count <= _MOST_ROWS and width >= _WIDE * count and not data.is_sparse
    return is_cheap and penalty.is_smooth and bool(penalty.box.l2.all())


class Span:
    """`problem` is the smaller problem, for every strength that is 0 or every one that is not."""

    def __init__(self, problem: Problem, is_penalised: bool) -> None:
        rows = problem.data
        assert isinstance(rows, Rows)
        check_side(rows.shape[0])
        is_penalised &= problem.penalty.has_ridge
        costs = problem.penalty.box.l2 if is_penalised else rows.spreads**2
        self._design = rows.design
        self._compliance = np.divide(1, costs, out=np.zeros(costs.size), where=rows.spreads > 0)
        factor, pivots, rank, _ = lapack.dpstrf(self._design.row_gram(self._compliance), lower=1)
        factor, self._basis = np.tril(factor[:, :rank]), pivots[:rank] - 1
        self._triangle = factor[:rank]
        smaller = Rows(
            factor[pivots.argsort()],
            rows.y,
            rows.weights,
            intercept=rows.has_intercept,
            centre_y=False,
        )
        self.problem = Problem(smaller, problem.loss, Penalty.build(rank, l2=float(is_penalised)))

    def project(self, point: Point) -> Point:
        """A point of the whole problem as one of the smaller, with the same scores."""
        return point._replace(coefs=self._coordinates(point.coefs)[None], scores=None)

    def extend(self, point: Point) -> Point:
        """A point of the smaller problem as one of the whole."""
        coefs = self._model(point.coefs[0])
        # The Gram matrix squares the condition number, and a second go wins those digits back.
        coefs += self._model(point.coefs[0] - self._coordinates(coefs))
        rows = self.problem.data
        assert isinstance(rows, Rows)
        fit = rows.fit(self.problem.loss, point)
        is_exact = fit.losses[0] @ rows.weights <= _EXACT * rows.y_spread
        needs_duals = self.problem.penalty.has_ridge or not is_exact
        return Point(coefs, point.intercepts, None, fit.duals * needs_duals)

    def _coordinates(self, coefs: Array) -> Array:
        scores = self._design.product(coefs)[0, self._basis]
        return solve_triangular(self._triangle, scores, lower=True, check_finite=False)

    def _model(self, coordinates: Array) -> Array:
        amounts = np.zeros((1, self._design.shape[0]))
        amounts[0, self._basis] = solve_triangular(
            self._triangle, coordinates, "T", lower=True, check_finite=False
        )
        return self._compliance * self._design.correlate(amounts)
