"""Mehrotra's (1992) predictor-corrector method, and a last step from its path to the exact kinks.

It needs 10 to 30 steps whatever the scaling, and each factors one Gram matrix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.boxes import Boxes
from subgrad.linear.kinked.cones import ConeMove, Cones
from subgrad.linear.kinked.goal import Goal, Steps, as_point, ordinary_share, seeming_gap
from subgrad.linear.kinked.kinks import Kinks, steepest_slope
from subgrad.linear.kinked.matrix import matrix_for_many_uses
from subgrad.linear.kinked.newton_system import newton_system
from subgrad.linear.problem import Problem

# A step goes this part of the way to the boundary. Cones lose their centring nearer to it.
_REACH, _REACH_WITH_CONES = 0.9995, 0.98
# A few kinks would cut the early steps short. So many steps, while the gap is at least this part
# of the first, are this many times too long, up to this length; kinks that go too far are put back.
_BOLD_STEPS, _BOLD_GAP, _BOLDNESS, _BOLD_REACH = 20, 1e-4, 2.5, 0.9
# No point is final before the gap is this part of the first.
_SETTLED_GAP = _BOLD_GAP / 30
# The predictor's second-order term misleads beyond this many times its own longest step.
_TRUST = 3.0
# An ill-conditioned Newton system is solved again for its own error, this many times.
_REFINEMENTS = 2
# The method ends after this many steps, or when the gap is this part of the objective.
_MOST_STEPS, _LEAST_GAP = 200, 1e-14
# Once the gap is small enough, this many more steps may go to finding the exact kinks, twice as
# many to finding exact zeros, and three times as many to any point that is good enough.
_TRIES = 3
# Late steps lose digits, so a wary goal looks at all points from this many times its gap on.
_WARY = 1e4
# Looking for the exact kinks is in vain while some residual and room are within this factor.
_UNDECIDED = 5.0
# A coefficient is only set to its kink if that moves the scores by less than this part of y.
_LARGEST_SNAP = 1e-3
# A drag that fades with μ keeps a free coefficient's terms within about this many times y's size.
_LEASH = 3.0
# A rough solution's gap is this part of the error of its sample, with duals this near to feasible.
_ROUGH, _ROUGH_INFEASIBILITY = 0.3, 0.02


class Direction(NamedTuple):
    """A Newton direction (the boxes keep their own part), and the longest steps along it."""

    model: Array
    cones: ConeMove | None
    limits: tuple[float, float]


class InteriorPoint:
    """The state of the method on rows in memory, all of which have some weight.

    Attributes:
        infeasibility: About the part that is left of the start's error in the dual equations.
        share: The `ordinary_share` of the rows.
    """

    def __init__(self, problem: Problem, goal: Goal, start: Point, blur: float) -> None:
        rows, penalty, strength = problem.data, problem.penalty, goal.strength
        assert isinstance(rows, Rows)
        self._problem, self._rows, self._matrix = problem, rows, matrix_for_many_uses(rows)
        self.share = ordinary_share(rows)
        self._unit = self.share * rows.y_spread or 1.0
        self._steepest = steepest_slope(problem.loss)
        self._kinks = kinks = Kinks(rows, problem.loss, penalty, strength)
        self._ridge = np.append(strength * penalty.box.l2, 0.0)
        self._model = np.append(start.coefs, start.intercepts)
        residuals = self._true_residuals(self._model)

        # Merged rows are heavy and far from their kinks, and say nothing of the rows near theirs.
        count = kinks.row_count
        widths, sizes = kinks.widths[:count], np.abs(residuals[:count])
        usual_width = np.partition(widths, count // 2)[count // 2]
        typical = np.minimum(widths, usual_width) @ sizes
        objective = float(residuals @ np.where(residuals > 0, kinks.upper, kinks.lower))
        objective += strength * penalty.increase(0 * self._model[:-1], self._model[:-1])
        mu = max(float(typical), blur * self.share * objective, 1e-100) / count
        # In a narrow band every residual is small, so there small means smaller still.
        if blur < 1:
            self._unit = min(self._unit, mu / float(usual_width))
        self._boxes, self._cones = Boxes(kinks, residuals, mu), None
        if penalty.groups is not None and strength > 0:
            self._cones = Cones(penalty.groups, strength, self._model, mu)
        curved = strength * (penalty.box.l1 + penalty.box.l2) > 0
        # A barrier on one side would drive a coefficient that costs nothing away for ever,
        # even that of a constant column.
        sides = 1.0 * np.isfinite(penalty.box.lower) - np.isfinite(penalty.box.upper)
        leash = _LEASH * (max(rows.y_spread, mu * count / self._steepest) or 1.0)
        spreads = np.where(rows.spreads > 0, rows.spreads, 1.0)
        costs_nothing = penalty.is_free | (strength == 0)
        self._drag = np.append(sides * costs_nothing * spreads / leash, 0.0)
        self._system = newton_system(self._matrix, curved, self._cones is not None, goal.is_wary)
        self.first_gap, self.infeasibility, self._steps = mu * self._boxes.count, 1.0, 0

    def measure(self) -> tuple[float, float]:
        """The objective, and the gap if the duals are feasible. Call it first at each point."""
        objective, self._gap = self._boxes.linearise()
        if self._cones is not None:
            objective += self._cones.penalty
            self._gap += self._cones.linearise()
        self._is_factored = False
        return objective + self._ridge.dot(self._model**2) / 2, self._gap

    def noise(self) -> float:
        """A little less than what the certificate takes for the objective's rounding error."""
        rows = self._rows
        size = min(np.abs(self._model[:-1]).dot(rows.spreads), 1e3 * rows.y_spread)
        return 12 * EPS * (rows.y_spread + size) * self._steepest

    def step(self) -> None:
        """Predict how far the gap can fall, and then aim for that point of the central path."""
        boxes, cones = self._boxes, self._cones
        slopes = self._unbalanced(self._model, boxes.duals)
        predictor = self._direction(slopes, 0.0, None)
        primal, dual = min(predictor.limits[0], 1.0), min(predictor.limits[1], 1.0)
        predicted, count = boxes.gap_after(primal, dual), boxes.count
        if cones is not None and predictor.cones is not None:
            predicted += cones.gap_after(predictor.cones, primal, dual)
            count += cones.count
        mu = min(max(predicted, 0.0) / self._gap, 1.0) ** 3 * self._gap / count

        boxes.aim_at(mu, min(_TRUST * primal, _TRUST * dual, 1.0))
        corrector = self._direction(slopes - self._drag_at(mu), mu, predictor)
        primal, dual = map(self._step_length, corrector.limits)
        self._model = self._model + primal * corrector.model
        boxes.advance((primal, dual), corrector.limits)
        if cones is not None and corrector.cones is not None:
            cones.advance(corrector.cones, primal, dual)
        self.infeasibility *= 1 - dual
        self._steps += 1

    def point(self) -> Point:
        """The current point."""
        return self._point(self._model, self._boxes.duals)

    def snapped_point(self) -> Point:
        """The current point, with coefficients exactly at the kinks that they seem to meet."""
        return self._point(self._snap(self._model, *self._sizes()), self._boxes.duals)

    def exact_point(self) -> Point:
        """Solve the equations of the kinks that seem to be met, with other duals at their ends."""
        kinks, boxes, cones, model = self._kinks, self._boxes, self._cones, self._model
        sizes, rooms = self._sizes()
        ends = np.where(boxes.residuals > 0, kinks.upper, kinks.lower)
        duals, stiffness = np.where(sizes < rooms, boxes.duals, ends), boxes.stiffness
        stiffness = stiffness * (sizes < rooms)
        # The matrix is only about that of these equations, so a second step mends the first.
        for _ in range(2 if cones is None else 1):
            aim, slopes = self._true_residuals(model), self._unbalanced(model, duals)
            if cones is not None:
                slopes[cones.members] += cones.radii * cones.pulls(cones.aim(0.0, None))
            change, value_changes = self._solve(slopes, stiffness * aim)
            model, duals = model + change, duals + stiffness * (aim - value_changes)
        return self._point(
            self._snap(model, sizes, rooms), np.clip(duals, kinks.lower, kinks.upper)
        )

    def is_decided(self) -> bool:
        """Whether it is clear which kinks are met."""
        ratios = np.divide(*self._sizes())
        return not ((ratios < _UNDECIDED) & (ratios > 1 / _UNDECIDED)).any()

    def _sizes(self) -> tuple[Array, Array]:
        """Each kink's residual and its dual's room, in natural units. One of the two tends to 0."""
        kinks, own = self._kinks, slice(self._kinks.row_count, None)
        sizes = np.abs(self._boxes.residuals) / self._unit
        sizes[own] *= self._leverage(kinks.columns, kinks.widths[own])
        return sizes, self._boxes.rooms / kinks.widths

    def _leverage(self, columns: Array, slopes: Array) -> Array:
        """How far the scores move with some coefficients, or would to match their `slopes`."""
        return np.maximum(self._rows.spreads[columns], slopes / self._steepest)

    def _snap(self, model: Array, sizes: Array, rooms: Array) -> Array:
        kinks, cones, spreads = self._kinks, self._cones, self._rows.spreads
        unit, own = self._unit, slice(kinks.row_count, None)
        is_noise = np.abs(model[:-1]) * spreads < EPS * unit
        model = np.append(np.where(is_noise, 0.0, model[:-1]), model[-1])
        met = sizes[own] < np.minimum(rooms[own], _LARGEST_SNAP)
        model[kinks.columns[met]] = kinks.targets[own][met]
        if cones is not None:
            effects = np.abs(model[cones.members]) * self._leverage(cones.members, cones.radii)
            model[cones.resting(effects / unit, _LARGEST_SNAP)] = 0.0
        return model

    def _direction(self, slopes: Array, mu: float, predictor: Direction | None) -> Direction:
        boxes, cones = self._boxes, self._cones
        if cones is not None:
            aim, slopes = cones.aim(mu, predictor.cones if predictor else None), slopes.copy()
            slopes[cones.members] += cones.radii * cones.pulls(aim)
        change, value_changes = self._solve(slopes, boxes.pulls)
        for _ in range(_REFINEMENTS if predictor and self._system.is_doubtful else 0):
            duals = boxes.duals + boxes.stiffness * (boxes.aim - value_changes)
            slopes = self._unbalanced(self._model + change, duals) - self._drag_at(mu)
            if cones is not None:
                slopes[cones.members] += cones.radii * cones.move(aim, change).dual.tails
            more, more_values = self._solve(slopes, np.zeros(duals.size))
            change, value_changes = change + more, value_changes + more_values
        limits = boxes.direct(value_changes)
        if cones is None:
            return Direction(change, None, limits)
        move = cones.move(aim, change)
        limit = min(*limits, move.primal_limit, move.dual_limit)
        return Direction(change, move, (limit, limit))

    def _drag_at(self, mu: float) -> Array:
        """If it grew with μ beyond the start, it could pull coefficients through their bounds."""
        return min(mu, self.first_gap / self._boxes.count) * self._drag

    def _step_length(self, limit: float) -> float:
        if self._cones is not None:
            return min(_REACH_WITH_CONES * limit, 1.0)
        is_bold = self._steps < _BOLD_STEPS and self._gap > _BOLD_GAP * self.first_gap
        return max(min(_REACH * limit, 1.0), min(_BOLDNESS * limit, _BOLD_REACH) * is_bold)

    def _solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        kinks = self._kinks
        if not self._is_factored:
            stiffness, self._is_factored = self._boxes.stiffness, True
            curvature = kinks.plus_by_column(self._ridge, stiffness)
            self._system.factor(kinks.by_row(stiffness), curvature, self._cones)
        change, scores = self._system.solve(
            kinks.plus_by_column(slopes, pulls), kinks.by_row(pulls)
        )
        return change, kinks.values(change, scores)

    def _unbalanced(self, model: Array, duals: Array) -> Array:
        """Minus the gradient of the Lagrangian, which is 0 if the duals are feasible."""
        slopes = self._matrix.correlate(self._kinks.by_row(duals)) - self._ridge * model
        if self._cones is not None:
            slopes[self._cones.members] += self._cones.slopes
        return self._kinks.plus_by_column(slopes, duals)

    def _true_residuals(self, model: Array) -> Array:
        return self._kinks.targets - self._kinks.values(model, self._matrix.scores(model))

    def _point(self, model: Array, duals: Array) -> Point:
        rows, problem = self._rows, self._problem
        by_row = problem.loss.clip(self._kinks.by_row(duals) / rows.weights, rows.y)
        coefs = problem.penalty.nearest(np.where(rows.spreads > 0, model[:-1], 0.0))
        return as_point(coefs, model[-1], by_row)


def solve_interior(problem: Problem, goal: Goal, start: Point, blur: float = 1.0) -> Steps[Point]:
    """The best point found. The first gap is at least `blur` times the objective at `start`."""
    method = InteriorPoint(problem, goal, start, blur)
    best, least, tries = start, math.inf, 0
    for steps_left in range(_MOST_STEPS, -1, -1):
        objective, gap = method.measure()
        noise = method.noise()
        enough = max(goal.accuracy * method.share, _LEAST_GAP) * objective + noise
        is_over = goal.effort.is_spent or steps_left == 0 or tries == 3 * _TRIES
        is_over |= objective <= 1e-3 * noise or not gap > _LEAST_GAP * objective
        # Bold steps leave errors in the dual equations, which a few plain ones must work off.
        wanted = min(enough, _SETTLED_GAP * method.first_gap) if goal.is_final else enough
        is_close = gap <= wanted + 1e3 * noise and method.infeasibility < 1e-3
        if (is_over or is_close) and not goal.is_final:
            return method.point()
        guesses = [method.exact_point, method.snapped_point, method.point]
        if goal.is_wary and goal.is_final and gap <= _WARY * enough:
            count = max(1 + tries // _TRIES, 2)
        else:
            is_promising = is_close and (tries >= _TRIES or method.is_decided())
            count = 1 + tries // _TRIES if is_promising else 0
        for guess in guesses if is_over else guesses[:count]:
            error = seeming_gap(problem, goal, point := guess())
            if error <= enough:
                return point
            if error < least or best is start:
                best, least = point, error
        tries += is_close
        if is_over:
            break
        method.step()
        goal.effort.steps += 1
        yield method.point
    return best


def solve_roughly(
    problem: Problem, goal: Goal, start: Point, blur: float
) -> Steps[tuple[Point, float]]:
    """A point that is as good as a sample of rows can give, and the gap at the start."""
    method = InteriorPoint(problem, goal, start, blur)
    count, width = problem.data.shape
    for _ in range(_MOST_STEPS):
        objective, gap = method.measure()
        sampling_error = (width + 1) / count * min(method.first_gap, method.share * objective)
        is_good = gap <= _ROUGH * sampling_error and method.infeasibility <= _ROUGH_INFEASIBILITY
        if (
            is_good
            or goal.effort.is_spent
            or not min(gap, objective) > _LEAST_GAP * method.first_gap
        ):
            break
        method.step()
        goal.effort.steps += 1
        yield method.point
    return method.point(), method.first_gap
