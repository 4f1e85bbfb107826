"""The subproblem for the squared loss, which is its own quadratic model at every strength."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Rows
from subgrad.linear.losses import Curvature
from subgrad.linear.problem import Problem
from subgrad.linear.quadratic.choice import gram_price_in_sweeps, quadratic_model
from subgrad.linear.quadratic.gram import GramModel
from subgrad.linear.quadratic.model import SMOOTH_BUDGET, SWEEP_BUDGET, Precision, QuadraticModel
from subgrad.linear.subproblem import Outcome, Solved, Subproblem, seeming_gap

# What sweeps are expected to take before any have been tried: for a start, and for each strength.
_FIRST_SWEEPS, _SWEEPS_PER_STRENGTH = 20, 20
# About how many strengths share a working set.
_ROUND = 10
# Slopes kept in step with the model drift, so after this many steps they are taken afresh.
_MAX_STEPS = 5
# An exact solver gains next to nothing by being less accurate than this.
_EXACT = 1e-7
# Up to this many coordinates, Python would be much of each solve, so a round is one kernel call.
_TRACED = 500


class LeastSquares(Subproblem):
    """Keeps one model, and extends its Gram matrix and factor as columns arrive."""

    def __init__(self, strength_count: int) -> None:
        self._strength_count, self._spent_sweeps = strength_count, 0
        self._model: QuadraticModel = GramModel(np.empty((0, 0)))

    def grow(self, problem: Problem, kept: int) -> None:
        self.problem, data = problem, problem.data
        self._price = gram_price_in_sweeps(data, problem.penalty, data.shape[1])
        as_gram = self._prefers_gram()
        self._spent_sweeps += self._model.sweeps
        self._model.sweeps = 0
        if not as_gram:
            self._model = quadratic_model(data, _unit_curvature, as_gram=False)
        elif kept and isinstance(self._model, GramModel):
            self._model.extend(data.total(_gram_rows, kept))
        elif data.moments is not None:
            self._model = GramModel(data.moments[:-1, :-1].copy())
        else:
            self._model = GramModel(data.total(_gram_rows, 0))

    def solve(self, strength: float, trail: list[Solved], accuracy: float, budget: int) -> Outcome:
        if self._is_outgrown():
            self.grow(self.problem, 0)
        model, penalty, last = self._model, self.problem.penalty, trail[-1]
        coefs, slopes = last.coefs.copy(), last.slopes.copy()
        exact, steps = _exact_precision(last, accuracy), 1
        if model.is_exact(penalty, strength):
            model.minimise(penalty, strength, coefs, slopes, exact)
        else:
            if guess := self.extrapolate(strength, trail):
                model.follow(guess[0] - coefs, slopes)
                coefs = guess[0]
            gap = seeming_gap(self.problem, strength, coefs, slopes, _loss(last, coefs, slopes))
            while True:
                precision = Precision.towards(accuracy, gap, exact.noise, penalty)
                precision = precision._replace(budget=self._budget(strength))
                model.minimise(penalty, strength, coefs, slopes, precision)
                gap = seeming_gap(self.problem, strength, coefs, slopes, _loss(last, coefs, slopes))
                if gap <= accuracy or steps >= min(budget, _MAX_STEPS) or self._is_outgrown():
                    break
                steps += 1
        loss = _loss(last, coefs, slopes)
        return Outcome(Solved(strength, coefs, last.intercepts, loss, slopes), steps)

    def solve_each(
        self, strengths: list[float], trail: list[Solved], accuracy: float, budget: int
    ) -> list[Outcome]:
        model, penalty, last = self._model, self.problem.penalty, trail[-1]
        plain = penalty.groups is None and not penalty.has_ridge and penalty.size <= _TRACED
        if not (plain and len(strengths) > 1 and isinstance(model, GramModel)):
            return super().solve_each(strengths, trail, accuracy, budget)
        precision = _exact_precision(last, accuracy)
        coefs, slopes = model.trace(
            penalty, np.array(strengths), last.coefs, last.slopes, precision
        )
        points = zip(strengths, coefs, _loss(last, coefs, slopes).tolist(), slopes, strict=True)
        return [Outcome(Solved(s, w, last.intercepts, loss, v), 1) for s, w, loss, v in points]

    def _prefers_gram(self) -> bool:
        # Once sweeps have cost what the matrix would, it is bought: at worst twice the best.
        data, sweeps = self.problem.data, self._model.sweeps
        if data.is_sparse:  # its matrix is formed anew in each round
            sweeps = max(sweeps, _SWEEPS_PER_STRENGTH * min(self._strength_count, _ROUND))
        else:
            expected = _FIRST_SWEEPS + _SWEEPS_PER_STRENGTH * self._strength_count
            sweeps = max(sweeps + self._spent_sweeps, expected)
        return self._price <= sweeps

    def _is_outgrown(self) -> bool:
        return self._model.matrix is None and self._prefers_gram()

    def _budget(self, strength: float) -> int:
        """Sweeps for one step: no more than would pay for the matrix."""
        most = SMOOTH_BUDGET if self.problem.penalty.is_smooth_at(strength) else SWEEP_BUDGET
        return most if self._model.matrix is not None else int(min(most, self._price + 1))


def _exact_precision(start: Solved, accuracy: float) -> Precision:
    return Precision(0.0, min(accuracy, _EXACT), 4 * EPS * math.sqrt(2 * start.loss))


def _loss(start: Solved, coefs: Array, slopes: Array) -> Any:
    """At one point or several: the trapezoid rule is exact for a quadratic."""
    return np.maximum(start.loss - np.vecdot(start.slopes + slopes, coefs - start.coefs) / 2, 0.0)


def _unit_curvature(rows: Rows) -> Curvature:
    return Curvature(np.ones((1, rows.shape[0])))


def _gram_rows(rows: Rows, first: int) -> Array:
    return rows.design.gram(rows.weights, first)
