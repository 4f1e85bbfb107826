"""Newton's steps on any data and penalty, with whichever model is cheaper."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.certificate import certify
from subgrad.linear.data import Point, Rows
from subgrad.linear.losses import Curvature, Loss
from subgrad.linear.newton.iteration import Standing
from subgrad.linear.newton.recession import Trend, may_recede, trend
from subgrad.linear.newton.secants import Secants
from subgrad.linear.problem import Gradient, Problem
from subgrad.linear.quadratic.choice import (
    gram_price_in_steps,
    gram_price_in_sweeps,
    quadratic_model,
)
from subgrad.linear.quadratic.gram import GramModel
from subgrad.linear.quadratic.model import SMOOTH_BUDGET, SWEEP_BUDGET, Precision, QuadraticModel
from subgrad.linear.subproblem import Solved, seeming_gap

# What a model is expected to take in sweeps before any have been tried.
_FIRST_SWEEPS = 12
# A Gram matrix does the work of this many fresh models, and one more for each strength of a path.
_USES, _MOST_USES = 1, 8
# Sweeps can drift along nearly equal columns and gain nothing, so they get a budget. It doubles
# each time that it runs out.
_FIRST_BUDGET = 14
# A model is only so good a guide, and is minimised more finely only as the gap closes.
_COARSEST_REDUCTION, _FINEST_REDUCTION = 0.2, 0.02
# Sweeps that go uphill by this part of the loss are misled by rounding: any Gram matrix is better.
_UPHILL, _MISLED_SWEEPS = 1e-12, 1e12
# A Gram matrix that costs this many steps is worth correcting by what each step shows.
_LEARN_FROM_PRICE = 1.0


class GeneralWalker:
    """A `Walker`. It remembers what sweeps have cost on earlier problems."""

    _point: Point
    _gradient: Gradient

    def __init__(self, strength_count: int) -> None:
        self._uses = min(_USES + strength_count, _MOST_USES)
        self._sweeps, self._budget = float(_FIRST_SWEEPS), _FIRST_BUDGET

    def take(self, problem: Problem) -> None:
        """Go on with another problem."""
        self._problem = problem
        self._model: QuadraticModel | None = None

    def start(self, coefs: Array, intercepts: Array, damping: float) -> None:
        self._point, self._recedes = Point(coefs[None], intercepts[None]), False
        self._problem.data.rehearse(self._model_at, self._point, damping)
        self._gradient, self._damping = self._problem.gradient(self._point), damping

    def solved(self, strength: float) -> Solved:
        point, gradient = self._point, self._gradient
        return Solved(strength, point.coefs[0], point.intercepts[0], gradient.loss, gradient.slopes)

    def standing(self, strength: float) -> Standing:
        coefs, (loss, slopes, intercept_slopes, dual_norm) = self._point.coefs[0], self._gradient
        gap = seeming_gap(self._problem, strength, coefs, slopes, loss)
        terms = np.abs(coefs) @ self._problem.spreads
        return Standing(loss, gap, np.abs(intercept_slopes).max(), dual_norm, terms)

    def model_price(self) -> float:
        if not isinstance(self._model, GramModel):
            return 0.0
        return gram_price_in_steps(self._problem.data, self._problem.penalty)

    def remodel(self, damping: float) -> None:
        self._model = self._model_at(self._point, damping)
        self._modelled, self._secants = (self._point, self._gradient), Secants()

    def propose(self, strength: float, accuracy: float, gap: float) -> float:
        penalty, point, gradient = self._problem.penalty, self._point, self._gradient
        precision = Precision.towards(accuracy, gap, 4 * EPS * gradient.dual_norm, penalty)
        useful = _COARSEST_REDUCTION * math.sqrt(min(gap, 1.0))
        precision = precision._replace(
            reduction=max(precision.reduction, useful, _FINEST_REDUCTION),
            budget=SMOOTH_BUDGET if penalty.is_smooth_at(strength) else self._budget,
            needs_slopes=False,
        )
        if self._learn() and penalty.is_smooth:
            change, shift = self._secant_step(strength, precision)
            coefs = point.coefs[0] + change
        else:
            coefs, shift = self._minimum(strength, point.coefs[0], *gradient[1:3], precision)
            change = coefs - point.coefs[0]
        self._target = Point(coefs[None], point.intercepts + shift)
        self._seems_last = gap**2 <= accuracy
        promised = gradient.slopes @ change + gradient.intercept_slopes @ shift
        promised -= strength * penalty.increase(point.coefs[0], coefs)
        misled = not promised >= -_UPHILL * gradient.loss
        if misled and not isinstance(self._model, GramModel) and self._sweeps < _MISLED_SWEEPS:
            self._sweeps = _MISLED_SWEEPS
            self.remodel(self._damping)
            return self.propose(strength, accuracy, gap)
        return promised

    def leap(self, strength: float) -> Solved | None:
        problem, (coefs, intercepts, *_) = self._problem, self._target
        if not problem.data.in_memory or may_recede(problem, strength):
            return None
        return Solved(strength, coefs[0], intercepts[0], *self._gradient[:2])

    def attempt(self, strength: float, length: float, damping: float) -> float:
        problem, point, trial = self._problem, self._point, self._target
        if length < 1:
            coefs = problem.penalty.nearest(point.coefs + length * (trial.coefs - point.coefs))
            trial = Point(coefs, point.intercepts + length * (trial.intercepts - point.intercepts))
        self._trial, self._damping = trial, damping
        if not problem.data.in_memory:
            self._look_ahead(strength)
        increase = problem.mean_loss(trial)[0] - self._gradient.loss
        return increase + strength * problem.penalty.increase(point.coefs[0], trial.coefs[0])

    def accept(self, strength: float) -> Trend:
        problem, trial = self._problem, self._trial
        heading = Trend.RECEDING if self._recedes else trend(problem, strength, self._point, trial)
        self._point, self._gradient = trial, problem.gradient(trial)
        self._recedes = heading is Trend.RECEDING
        return heading

    def _model_at(self, point: Point, damping: float) -> QuadraticModel:
        data, loss, penalty = self._problem.data, self._problem.loss, self._problem.penalty
        as_gram = gram_price_in_sweeps(data, penalty, data.shape[1], self._uses) <= self._sweeps
        return quadratic_model(data, partial(_curvature, loss, point, damping), as_gram)

    def _minimum(
        self, strength: float, start: Array, slopes: Array, pulls: Array, precision: Precision
    ) -> tuple[Array, Array]:
        """The coefs and the intercepts' step, given the `slopes` and the intercepts' `pulls`."""
        model, coefs = self._model, start.copy()
        assert model is not None
        slopes = model.eliminate_intercepts(slopes, pulls)
        model.minimise(self._problem.penalty, strength, coefs, slopes, precision)
        if model.matrix is None and self._sweeps < _MISLED_SWEEPS:
            # Hard models in a row count for more and more, until the Gram matrix is cheaper.
            hard = model.sweeps >= self._budget
            self._sweeps = max(_FIRST_SWEEPS, model.sweeps + hard * self._sweeps * 0.95)
            self._budget = min(2 * self._budget, SWEEP_BUDGET) if hard else self._budget
        return coefs, model.intercept_step(coefs - start, pulls)

    def _secant_step(self, strength: float, precision: Precision) -> list[Array]:
        size, scale = self._problem.penalty.size, self._scale

        def first_step(descent: Array) -> Array:
            parts = np.split(descent / scale, [size])
            found = self._minimum(strength / scale, np.zeros(size), parts[0], parts[1], precision)
            return np.concatenate(found)

        now = np.append(self._point.coefs, self._point.intercepts)
        ridge = np.zeros(now.size)
        ridge[:size] = strength * self._problem.penalty.box.l2
        descent = np.concatenate(self._gradient[1:3]) - ridge * now
        return np.split(self._secants.step(descent, ridge, first_step), [size])

    def _learn(self) -> bool:
        """Note how the slopes have changed since a costly model was last used, if it was."""
        (point, gradient), now, model = self._modelled, self._point, self._model
        if point is now or self.model_price() < _LEARN_FROM_PRICE:
            return False
        assert isinstance(model, GramModel)
        step = np.append(now.coefs - point.coefs, now.intercepts - point.intercepts)
        fall = np.concatenate(gradient[1:3]) - np.concatenate(self._gradient[1:3])
        total = self._problem.data.total(_total_curvature, self._problem.loss, now, self._damping)
        if self._problem.penalty.is_smooth:
            self._secants.add(step, fall)
            self._scale = total / model.total
        else:
            self._model = model.corrected(step, fall, total)
        self._modelled = now, self._gradient
        return True

    def _look_ahead(self, strength: float) -> None:
        """Have the pass that tests the trial also sum up what is needed if it is accepted."""
        problem, rehearse, trial = self._problem, self._problem.data.rehearse, self._trial
        rehearse(problem.gradient, trial)
        rehearse(trend, problem, strength, self._point, trial)
        rehearse(certify, problem, trial, np.array([strength]))
        if not self._seems_last:
            rehearse(self._model_at, trial, self._damping)


def _curvature(loss: Loss, point: Point, damping: float, rows: Rows) -> Curvature:
    return loss.curvature(rows.fit(loss, point), rows.y, damping).of_point(0)


def _total_curvature(rows: Rows, loss: Loss, point: Point, damping: float) -> float:
    return _curvature(loss, point, damping, rows).total(rows.weights).trace()
