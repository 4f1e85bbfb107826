"""The subproblem for any smooth loss: the proximal Newton method.

Minimise the loss's quadratic model plus the penalty, then search along the step.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from subgrad.arrays import EPS
from subgrad.linear.certificate import certify
from subgrad.linear.data import Point, Rows
from subgrad.linear.losses import Curvature, Loss
from subgrad.linear.problem import Gradient, Problem
from subgrad.linear.quadratic.choice import prefers_gram, quadratic_model
from subgrad.linear.quadratic.model import Precision, QuadraticModel
from subgrad.linear.recession import Trend, trend
from subgrad.linear.subproblem import Outcome, Solved, Subproblem

# Rows where the loss is straight get this part of a safe curvature: at first, and at least.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-10
# What a model is expected to take in sweeps before any have been tried.
_FIRST_SWEEPS = 12
# Sweeps can drift along nearly equal columns and gain nothing, so they get a budget. It doubles
# each time that it runs out.
_FIRST_BUDGET, _MAX_BUDGET = 14, 120
# A model is only so good a guide, and is minimised more finely only as the gap closes.
_COARSEST_REDUCTION, _FINEST_REDUCTION = 0.2, 0.02
# With this many coordinates a Gram matrix costs more than the rest of a step, and serves again
# after a step that multiplied the gap by no more than this.
_KEEP_FROM_SIZE, _KEEP_IF_REDUCED = 24, 0.12
# Armijo's rule: a step must bring this part of the decrease that its slope promises.
_SUFFICIENT_DECREASE = 1e-4
_MAX_SHORTENINGS = 60
# After this many steps the caller certifies, and so notices a stall and shows progress.
_MAX_STEPS = 40


class ProximalNewton(Subproblem):
    """Carries its damping, and what models have cost, from one solve to the next."""

    def __init__(self) -> None:
        self._damping, self._sweeps = _FIRST_DAMPING, float(_FIRST_SWEEPS)
        self._budget = _FIRST_BUDGET
        self._kept: QuadraticModel | None = None

    def grow(self, problem: Problem, kept: int) -> None:
        self.problem, self._kept = problem, None

    def solve(self, strength: float, trail: list[Solved], accuracy: float, budget: int) -> Outcome:
        problem, last = self.problem, trail[-1]
        coefs, intercepts = self.extrapolate(strength, trail) or (last.coefs, last.intercepts)
        point = Point(coefs[None], intercepts[None])
        problem.data.rehearse(self._model, point, self._damping)
        gradient = problem.gradient(point)
        gap, steps, heading = self._gap(strength, point, gradient), 0, Trend.SETTLING
        while steps < min(budget, _MAX_STEPS):
            steps += 1
            moved = self._step(strength, point, gradient, accuracy, gap)
            if moved is None:
                self._kept = None
                break
            if heading is not Trend.RECEDING:
                heading = trend(problem, strength, point, moved)
            point, before, gradient = moved, gradient, problem.gradient(moved)
            previous_gap, gap = gap, self._gap(strength, point, gradient)
            if heading is Trend.RECEDING and gradient.loss <= accuracy:
                break
            self._judge_model(gap / previous_gap if previous_gap else 0.0)
            unchanged = abs(gradient.loss - before.loss) <= self._noise(point, gradient)
            at_rounding = gap >= previous_gap and unchanged
            if (gap <= accuracy and heading is not Trend.DRIFTING) or at_rounding:
                break
        solved = Solved(strength, point.coefs[0], point.intercepts[0], *gradient[:2])
        return Outcome(solved, steps, heading is Trend.RECEDING)

    def _gap(self, strength: float, point: Point, gradient: Gradient) -> float:
        gap = self.seeming_gap(strength, point.coefs[0], gradient.slopes, gradient.loss)
        imbalance = np.abs(gradient.intercept_slopes).max()
        return gap + imbalance / gradient.dual_norm if imbalance else gap

    def _noise(self, point: Point, gradient: Gradient) -> float:
        """The rounding error of the mean loss."""
        terms = np.abs(point.coefs[0]) @ self.problem.spreads
        return 8 * EPS * (gradient.loss + terms * gradient.dual_norm)

    def _judge_model(self, reduction: float) -> None:
        """Keep a Gram matrix for the next step only while its steps cut the gap well."""
        if not reduction <= _KEEP_IF_REDUCED:
            self._kept = None

    def _step(
        self, strength: float, point: Point, gradient: Gradient, accuracy: float, gap: float
    ) -> Point | None:
        penalty, model = self.problem.penalty, self._kept or self._model(point, self._damping)
        # Where a pass over the rows is the cost, a fresh matrix comes with it.
        worth_keeping = self.problem.data.in_memory and penalty.size >= _KEEP_FROM_SIZE
        self._kept = model if model.matrix is not None and worth_keeping else None
        coefs = point.coefs[0].copy()
        slopes = model.eliminate_intercepts(gradient.slopes, gradient.intercept_slopes)
        precision = Precision.towards(accuracy, gap, 4 * EPS * gradient.dual_norm)
        # Without kinks the gap falls as the square of the slopes' error.
        needed = precision.reduction ** (0.5 if penalty.is_smooth else 1.0)
        useful = _COARSEST_REDUCTION * math.sqrt(min(gap, 1.0))
        precision = precision._replace(
            reduction=max(needed, useful, _FINEST_REDUCTION), budget=self._budget
        )
        model.minimise(penalty, strength, coefs, slopes, precision)
        if model.matrix is None:
            # Hard models in a row count for more and more, until the Gram matrix is cheaper.
            hard = model.sweeps >= self._budget
            self._sweeps = max(_FIRST_SWEEPS, model.sweeps + hard * self._sweeps * 0.75)
            self._budget = min(2 * self._budget, _MAX_BUDGET) if hard else self._budget
        shift = model.intercept_step(coefs - point.coefs[0], gradient.intercept_slopes)
        target = Point(coefs[None], point.intercepts + shift)
        return self._search(strength, point, gradient, target, seems_last=gap**2 <= accuracy)

    def _model(self, point: Point, damping: float) -> QuadraticModel:
        data, loss, penalty = self.problem.data, self.problem.loss, self.problem.penalty
        as_gram = prefers_gram(data, penalty, data.shape[1], self._sweeps)
        return quadratic_model(data, partial(_curvature, loss, point, damping), as_gram)

    def _look_ahead(
        self, strength: float, point: Point, trial: Point, damping: float, seems_last: bool
    ) -> None:
        """Have the pass that tests `trial` also sum up what is needed if it is accepted."""
        problem, rehearse = self.problem, self.problem.data.rehearse
        rehearse(problem.gradient, trial)
        rehearse(trend, problem, strength, point, trial)
        rehearse(certify, problem, trial, np.array([strength]))
        if not seems_last:
            rehearse(self._model, trial, damping)

    def _search(
        self, strength: float, point: Point, gradient: Gradient, target: Point, seems_last: bool
    ) -> Point | None:
        """Backtrack from `target`, and damp the next model by how far that went."""
        penalty = self.problem.penalty
        change, shift = target.coefs - point.coefs, target.intercepts - point.intercepts
        promised = gradient.slopes @ change[0] + gradient.intercept_slopes @ shift[0]
        promised -= strength * penalty.increase(point.coefs[0], target.coefs[0])
        length, trial, noise = 1.0, target, self._noise(point, gradient)
        for _ in range(_MAX_SHORTENINGS):
            factor = 0.1 if length == 1 else 1 / math.sqrt(length)
            damping = min(max(factor * self._damping, _LEAST_DAMPING), 1.0)
            if not self.problem.data.in_memory:
                self._look_ahead(strength, point, trial, damping, seems_last)
            increase = self.problem.mean_loss(trial)[0] - gradient.loss
            increase += strength * penalty.increase(point.coefs[0], trial.coefs[0])
            if increase <= noise - _SUFFICIENT_DECREASE * length * promised:
                self._damping = damping
                return trial
            # The minimum of the parabola through what is known, within safe limits.
            best = 0.5 * length * promised / (increase + length * promised)
            self._kept = None
            length *= min(best, 0.5) if best > 0.1 else 0.1
            coefs = penalty.nearest(point.coefs + length * change)
            trial = Point(coefs, point.intercepts + length * shift)
        return None


def _curvature(loss: Loss, point: Point, damping: float, rows: Rows) -> Curvature:
    fit = rows.fit(loss, point)
    return loss.curvature(fit.scores, fit.duals, rows.y, damping).of_point(0)
