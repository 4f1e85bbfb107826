"""Mehrotra's (1992) predictor-corrector method, and a last step from its path to the exact kinks.

It needs 10 to 30 steps whatever the scaling, and each factors one Gram matrix.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked.boxes import Boxes, Move
from subgrad.linear.kinked.cones import ConeMove, Cones
from subgrad.linear.kinked.goal import Goal, as_point, seeming_gap
from subgrad.linear.kinked.kinks import Kinks, correlate, steepest_slope
from subgrad.linear.kinked.newton_system import newton_system
from subgrad.linear.problem import Problem

# A step goes this part of the way to the boundary. Cones lose their centring nearer to it.
_REACH, _REACH_WITH_CONES = 0.9995, 0.98
# Early on, a few kinks cut every step short. These first steps are this many times too long, up
# to this length, and the kinks that they carry too far are put back.
_BOLD_STEPS, _BOLDNESS, _BOLD_REACH = 20, 2.5, 0.9
# The predictor's second-order term misleads beyond this many times its own longest step.
_TRUST = 3.0
# The method ends after this many steps, or when the gap is this part of the objective.
_MOST_STEPS, _LEAST_GAP = 200, 1e-14
# Once the gap is small enough, this many more steps are spent on finding the exact kinks, and
# this many on any point that is good enough.
_TRIES_FOR_EXACT, _TRIES = 4, 12
# A coefficient is only set to its kink if that moves the scores by less than this part of y.
_LARGEST_SNAP = 1e-3
# Newton steps on the equations of the kinks: the second mends the first's rounding errors.
_POLISHES = 2
# An ill-conditioned Newton system is solved again for its own error, this many times.
_REFINEMENTS = 2
# A rough solution's gap is this part of the error of its sample, with duals this near to feasible.
_ROUGH, _ROUGH_INFEASIBILITY = 0.3, 0.02


class Direction(NamedTuple):
    """A Newton direction in all the variables."""

    model: Array
    boxes: Move
    cones: ConeMove | None


class InteriorPoint:
    """The state of the method on rows in memory, all of which have some weight."""

    def __init__(self, problem: Problem, strength: float, start: Point, blur: float) -> None:
        rows, penalty = problem.data, problem.penalty
        assert isinstance(rows, Rows)
        self._problem, self._strength, self._rows = problem, strength, rows
        self._kinks = kinks = Kinks(rows, problem.loss, penalty, strength)
        self._ridge = np.append(strength * penalty.box.l2, 0.0)
        self._model = np.append(start.coefs, start.intercepts)
        residuals = self._true_residuals(self._model)

        # Merged rows are heavy and far from their kinks, and say nothing of the rows near theirs.
        widths = kinks.widths[: kinks.row_count]
        typical = np.minimum(widths, np.median(widths)) @ np.abs(residuals[: kinks.row_count])
        mu = max(typical, blur * self._objective(residuals), 1e-100) / kinks.row_count
        self._boxes = Boxes(residuals, kinks.widths, mu)
        # The rooms would give a dual only to within the rounding error of its range.
        self._duals = kinks.lower + self._boxes.rooms[0]
        self._cones = None
        if penalty.groups is not None and strength > 0:
            self._cones = Cones(penalty.groups, strength, self._model, mu)
        self._system = newton_system(rows, self._ridge[:-1] > 0, self._cones is not None)
        self.first_gap = mu * self._boxes.count
        # The part of the start's dual infeasibility that is left.
        self.infeasibility, self._steps = 1.0, 0

    def linearise(self) -> tuple[float, float]:
        """Factor the Newton system. Returns the objective, and the gap of feasible duals."""
        kinks, cones = self._kinks, self._cones
        self._residuals = self._boxes.residuals
        self._stiffness, self._gap = self._boxes.linearise()
        self._slopes = self._unbalanced(self._model, self._duals)
        if cones is not None:
            self._gap += cones.linearise()
        curvature = self._ridge + kinks.by_column(self._stiffness)
        self._system.factor(kinks.by_row(self._stiffness), curvature, cones)
        return self._objective(self._residuals), self._gap

    def step(self) -> None:
        """Predict how far the gap can fall, and then aim for that point of the central path."""
        boxes, cones = self._boxes, self._cones
        predictor = self._direction(0.0, None)
        lengths = self._lengths(predictor, 1.0)
        predicted, count = boxes.gap_after(predictor.boxes, *lengths), boxes.count
        if cones is not None and predictor.cones is not None:
            predicted += cones.gap_after(predictor.cones, *lengths)
            count += cones.count
        mu = min(max(predicted, 0.0) / self._gap, 1.0) ** 3 * self._gap / count

        predictor.boxes.dual_changes[:] *= min(_TRUST * min(lengths), 1.0)
        corrector = self._direction(mu, predictor)
        primal, dual = self._lengths(corrector, _REACH if cones is None else _REACH_WITH_CONES)
        self._steps += 1
        if cones is None and self._steps <= _BOLD_STEPS:
            primal, dual = (max(a, min(_BOLDNESS * a, _BOLD_REACH)) for a in (primal, dual))
        self._model = self._model + primal * corrector.model
        self._duals = boxes.advance(corrector.boxes, primal, dual, self._duals)
        if cones is not None and corrector.cones is not None:
            cones.advance(corrector.cones, primal, dual)
        self.infeasibility *= 1 - dual

    def point(self) -> Point:
        """The current point."""
        return self._point(self._model, self._duals)

    def exact_points(self) -> Iterator[Point]:
        """Guesses at the solution with exact zeros: in model and duals, then in the model alone."""
        kinks, cones, residuals = self._kinks, self._cones, self._residuals
        # A kink is met if its residual is smaller than its dual's room, each in natural units.
        unit, steepest = self._rows.y_spread or 1.0, steepest_slope(self._problem.loss)
        sizes, own = np.abs(residuals) / unit, slice(kinks.row_count, None)
        sizes[own] *= np.maximum(self._rows.spreads[kinks.columns], kinks.widths[own] / steepest)
        at_kink = sizes < self._boxes.rooms.min(axis=0) / kinks.widths
        snapped = np.flatnonzero(at_kink[own] & (sizes[own] < _LARGEST_SNAP))

        noticed = np.append(np.where(self._rows.spreads > 0, self._rows.spreads, np.inf), 1.0)

        def snap(model: Array) -> Array:
            model = model * (np.abs(model) > EPS * unit / noticed)
            model[kinks.columns[snapped]] = kinks.targets[own][snapped]
            if cones is not None:
                slopes = np.maximum(self._rows.spreads[cones.members], cones.radii / steepest)
                effects = np.abs(model[cones.members]) * slopes / unit
                model[cones.resting(effects, _LARGEST_SNAP)] = 0.0
            return model

        # A kink that is not met has its dual at an end. The others have residuals of 0.
        model = self._model
        duals = np.where(at_kink, self._duals, np.where(residuals > 0, kinks.upper, kinks.lower))
        stiffness = self._stiffness * at_kink
        for _ in range(_POLISHES if cones is None else 1):
            aim, slopes = self._true_residuals(model), self._unbalanced(model, duals)
            if cones is not None:
                slopes[cones.members] += cones.radii * cones.pulls(cones.aim(0.0, None))
            change, value_changes = self._solve(slopes, stiffness * aim)
            model, duals = model + change, duals + stiffness * (aim - value_changes)
        yield self._point(snap(model), np.clip(duals, kinks.lower, kinks.upper))
        yield self._point(snap(self._model), self._duals)

    def _direction(self, mu: float, predictor: Direction | None) -> Direction:
        cones, slopes = self._cones, self._slopes
        guess = None if predictor is None else predictor.boxes
        aim = self._residuals if guess is None else self._boxes.aim(mu, guess)
        if cones is not None:
            cone_aim, slopes = cones.aim(mu, predictor and predictor.cones), slopes.copy()
            slopes[cones.members] += cones.radii * cones.pulls(cone_aim)
        change, value_changes = self._solve(slopes, self._stiffness * aim)
        for _ in range(_REFINEMENTS if guess and self._system.is_doubtful else 0):
            dual_changes = self._stiffness * (aim - value_changes)
            slopes = self._unbalanced(self._model + change, self._duals + dual_changes)
            if cones is not None:
                slopes[cones.members] += cones.radii * cones.move(cone_aim, change).dual.tails
            more, more_values = self._solve(slopes, np.zeros(aim.size))
            change, value_changes = change + more, value_changes + more_values
        move = self._boxes.move(aim, value_changes, mu, guess)
        return Direction(change, move, None if cones is None else cones.move(cone_aim, change))

    def _lengths(self, direction: Direction, reach: float) -> tuple[float, float]:
        primal, dual = direction.boxes.primal_limit, direction.boxes.dual_limit
        if direction.cones is not None:
            primal = dual = min(primal, dual, *direction.cones[2:])
        return min(reach * primal, 1.0), min(reach * dual, 1.0)

    def _solve(self, slopes: Array, pulls: Array) -> tuple[Array, Array]:
        kinks = self._kinks
        change, scores = self._system.solve(slopes + kinks.by_column(pulls), kinks.by_row(pulls))
        return change, kinks.values(change, scores)

    def _unbalanced(self, model: Array, duals: Array) -> Array:
        """Minus the gradient of the Lagrangian, which is 0 if the duals are feasible."""
        kinks = self._kinks
        slopes = correlate(self._rows, kinks.by_row(duals)) + kinks.by_column(duals)
        slopes -= self._ridge * model
        if self._cones is not None:
            slopes[self._cones.members] += self._cones.slopes
        return slopes

    def _true_residuals(self, model: Array) -> Array:
        kinks = self._kinks
        return kinks.targets - kinks.values(model, kinks.scores(model))

    def _objective(self, residuals: Array) -> float:
        kinks, coefs, penalty = self._kinks, self._model[:-1], self._problem.penalty
        rows = slice(kinks.row_count)
        loss = np.maximum(kinks.upper[rows] * residuals[rows], kinks.lower[rows] * residuals[rows])
        return loss.sum() + self._strength * penalty.increase(np.zeros(coefs.size), coefs)

    def _point(self, model: Array, duals: Array) -> Point:
        rows, problem = self._rows, self._problem
        by_row = problem.loss.clip(self._kinks.by_row(duals) / rows.weights, rows.y)
        return as_point(problem.penalty.nearest(model[:-1]), model[-1], by_row)


def solve_interior(problem: Problem, goal: Goal, start: Point, blur: float = 1.0) -> Point:
    """The best point found. The first gap is at least `blur` times the objective at `start`."""
    method = InteriorPoint(problem, goal.strength, start, blur)
    noise = 8 * EPS * problem.data.y_spread * steepest_slope(problem.loss)
    best, least, tries = None, math.inf, 0
    for _ in range(_MOST_STEPS):
        objective, gap = method.linearise()
        enough = goal.accuracy * objective + noise
        if goal.effort.is_spent or not gap > _LEAST_GAP * objective + EPS * noise:
            break
        if gap <= enough + 1e3 * noise and method.infeasibility < 1e-3:
            tries += 1
            for rank, point in enumerate(_candidates(method)):
                error = seeming_gap(problem, goal.strength, point)
                if error <= enough and rank <= tries // _TRIES_FOR_EXACT:
                    return point
                if error < least:
                    best, least = point, error
            if tries == _TRIES:
                break
        method.step()
        goal.effort.steps += 1
    for point in _candidates(method):
        error = seeming_gap(problem, goal.strength, point)
        if error <= enough:
            return point
        if best is None or error < least:
            best, least = point, error
    assert best is not None
    return best


def solve_roughly(problem: Problem, goal: Goal, start: Point, blur: float) -> tuple[Point, float]:
    """A point that is as good as a sample of rows can give, and the gap at the start."""
    method = InteriorPoint(problem, goal.strength, start, blur)
    count, width = problem.data.shape
    for _ in range(_MOST_STEPS):
        objective, gap = method.linearise()
        sampling_error = (width + 1) / count * min(method.first_gap, objective)
        is_good = gap <= _ROUGH * sampling_error and method.infeasibility <= _ROUGH_INFEASIBILITY
        if is_good or goal.effort.is_spent or not gap > _LEAST_GAP * method.first_gap:
            break
        method.step()
        goal.effort.steps += 1
    return method.point(), method.first_gap


def _candidates(method: InteriorPoint) -> Iterator[Point]:
    yield from method.exact_points()
    yield method.point()
