"""The dual of a problem with a ridge, and two ways up it: sweeps and conjugate gradients.

A ridge makes the model a simple function of the duals, w = shrink(compliance · Xᵀu), so moving a
dual costs one row. The intercept and other columns without a ridge get one about a moving centre,
which makes them *soft*: the multipliers of an augmented Lagrangian.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.kinked import dual_kernels as kernels
from subgrad.linear.kinked.goal import as_point
from subgrad.linear.kinked.kinks import row_kinks
from subgrad.linear.losses import ResidualLoss
from subgrad.linear.problem import Problem
from subgrad.maths.elastic_box import ElasticBox
from subgrad.threads import split, split_sum

# The free coordinates together have this part of the others' compliance. However strong the ridge,
# one dual can move them by this part of y's size.
_SOFTNESS, _LEAST_REACH = 0.005, 0.02
# With no ridge at all, one dual can move its score by this many times that. Less would oscillate.
_L1_REACH = 6.0
# Centres follow a sweep by this part of the way. All the way, they would oscillate on wide data.
_DAMPING = 0.5
# A squared residual stands out at this many times the mean. If those have this part of the total,
# they get this part of a sweep's work, in at most so many visits each, with steps this long.
_OUTSTANDING, _CONCENTRATED, _FOCUS_WORK, _REPEATS, _FOCUS_LENGTH = 10.0, 0.25, 0.5, 100, 1.6
# A step that runs into so many ends that it would descend is cut by this factor, so many times.
_CUT, _MOST_CUTS = 0.3, 20
# A sparse entry takes as long as streaming this many numbers.
_SPARSE_COST = 3


class Dual:
    """A dual for each kink, and the model for the rows as they are stored, which may be uncentred.

    Attributes:
        playing: The kinks that are being worked on. The others are settled at an end.
        passes: The work so far, in passes over all the kinks.
    """

    def __init__(self, problem: Problem, strength: float, start: Point) -> None:
        rows, loss = problem.data, problem.loss
        assert isinstance(rows, Rows)
        assert isinstance(loss, ResidualLoss)
        self._problem, self._rows, self._strength = problem, rows, strength
        self._lines, self._offsets = rows.design.rows()
        self._row_cost = rows.entries / rows.shape[0] * (_SPARSE_COST if rows.is_sparse else 1)

        l1, _, lower, upper = problem.penalty.box.times(strength)
        self._compliance, self._soft = _compliances(problem, strength, self._offsets)
        own = self._compliance[:-1]
        self._shrinkage = None
        if not problem.penalty.is_smooth:
            self._shrinkage = ElasticBox(l1 * own, np.zeros(own.size), lower, upper)

        targets, lower, upper = row_kinks(rows, loss).reshape(3, -1)
        places = np.tile(np.arange(rows.shape[0]), targets.size // rows.shape[0])
        self._weights = np.where(rows.weights > 0, rows.weights, 1.0)
        smoothing, responses = loss.box.l2 / self._weights, np.empty(rows.shape[0])
        split(partial(kernels.squares, self._lines, own, responses), responses.size, rows.entries)
        responses += self._compliance[-1] + smoothing
        self._terms = kernels.Terms(
            places, targets, lower, upper, smoothing[places], responses[places]
        )
        self._live = np.flatnonzero(lower < upper)
        self._duals, self._residuals = np.zeros(places.size), np.zeros(places.size)
        self._model, self._held = np.zeros(own.size + 1), np.zeros(own.size)
        if isinstance(start.duals, np.ndarray):
            self._duals = np.clip((start.duals[0, 0] * rows.weights)[places], lower, upper)
            self._model = self._compliance * self._combine(self._live, self._duals[self._live])
        given = np.append(start.coefs, start.intercepts - start.coefs @ self._offsets)
        self._centres = given[self._soft]
        self._model[self._soft] += self._centres
        self._shrink(self._model, self._held)
        self.playing, self.passes = self._live.copy(), 0.0
        self._seed = np.ones(1, np.uint64)

    def check(self) -> tuple[float, float]:
        """The objective and the gap. Every kink is back in play."""
        self.playing, duals, coefs = self._live.copy(), self._duals, self._model[:-1]
        gap = self._measure()
        losses = gap + duals @ (self._residuals + self._terms.smoothing * duals / 2)
        penalty = self._strength * self._problem.penalty.increase(0 * coefs, coefs)
        # A soft coordinate that is off its centre shows an equation that the duals miss.
        drift = self._model[self._soft] - self._centres
        return float(losses + penalty), gap + drift**2 @ (1 / self._compliance[self._soft])

    def narrow(self) -> float:
        """Leave out the settled kinks. Returns the part of the others that is between its ends."""
        state = self._duals, self._residuals, self._seed
        count, inside = kernels.drop_settled(self._terms, self.playing, *state)
        self.playing = self.playing[:count]
        return inside / max(count, 1)

    def sweep(self, length: float) -> float:
        """Move each dual in play `length` times the way to its best. Returns the gap seen."""
        self._recentre(_DAMPING)
        return self._sweep(self.playing, length)

    def focus(self) -> bool:
        """Whether a few kinks lag behind, as near-duplicate rows do. If so, sweep those often."""
        playing, terms = self.playing, self._terms
        duals = self._duals[playing]
        is_inside = (terms.lower[playing] < duals) & (duals < terms.upper[playing])
        squares = self._residuals[playing] ** 2 * is_inside
        few = np.flatnonzero(squares * squares.size > _OUTSTANDING * squares.sum())
        if squares[few].sum() <= _CONCENTRATED * squares.sum():
            return False
        repeats = min(int(_FOCUS_WORK * playing.size / few.size), _REPEATS)
        self._sweep(np.tile(playing[few], repeats), _FOCUS_LENGTH)
        return True

    def conjugate_gradients(self, enough: float, passes: float) -> float:
        """Move the duals in play together, until their gap is `enough`. Returns that gap.

        A dual that meets an end stops there, and the others keep their direction.
        """
        self._recentre(1.0)
        playing = self.playing = np.sort(self.playing)
        _, _, lower, upper, smoothing, responses = (field[playing] for field in self._terms)
        direction, before, progress = np.zeros(playing.size), np.zeros(playing.size), math.inf
        while (gap := self._measure()) > enough and self.passes < passes:
            self._count_work(playing)
            duals, residuals = self._duals[playing], self._residuals[playing]
            can_move = duals != np.where(residuals > 0, upper, lower)
            steepest = residuals / responses * can_move
            direction *= max(steepest @ (residuals - before) / progress, 0.0) * can_move
            direction += steepest
            direction = direction if direction @ residuals > 0 else steepest
            before, progress = residuals, steepest @ residuals

            slopes = self._combine(playing, direction)
            yielding = self._compliance * slopes
            if self._shrinkage is not None:
                yielding[:-1] *= self._model[:-1] != 0
            step = direction @ residuals / (slopes @ yielding + smoothing @ direction**2 or 1.0)
            for _ in range(_MOST_CUTS):
                aim = duals + step * direction
                moved = aim.clip(lower, upper)
                stopped, pull = np.flatnonzero(moved != aim), step * slopes
                if stopped.size:
                    pull += self._combine(playing[stopped], (moved - aim)[stopped])
                model, held = self._model + self._compliance * pull, self._held.copy()
                self._shrink(model, held)
                change = moved - duals
                if change @ (2 * residuals - smoothing * change) > pull @ (model - self._model):
                    break
                step *= _CUT
            else:
                break
            self._duals[playing], self._model, self._held = moved, model, held
            direction[stopped] = 0.0
        return gap

    def point(self) -> Point:
        """The current point, for the centred rows."""
        problem, coefs = self._problem, self._model[:-1].copy()
        duals = self._duals.reshape(-1, self._weights.size).sum(axis=0) / self._weights
        intercept = self._model[-1] + coefs @ self._offsets
        return as_point(coefs, intercept, problem.loss.clip(duals, self._rows.y))

    def _shrink(self, model: Array, held: Array) -> None:
        """Apply the L1 terms and bounds afresh, in place. `held` is what they took off before."""
        if self._shrinkage is not None:
            kernels.shrink(self._shrinkage, model, held)

    def _sweep(self, kinks: Array, length: float) -> float:
        state = self._duals, self._residuals, self._model
        gap = kernels.sweep(self._lines, self._terms, kinks, *state, self._compliance, length)
        self._shrink(self._model, self._held)
        self._count_work(kinks)
        return gap

    def _recentre(self, part: float) -> None:
        move = part * (self._model[self._soft] - self._centres)
        self._model[self._soft] += move
        self._centres += move
        self._shrink(self._model, self._held)

    def _measure(self) -> float:
        state = self._duals, self._residuals, self._model
        task = partial(kernels.measure, self._lines, self._terms, self.playing, *state)
        return sum(split(task, self.playing.size, self.playing.size * self._row_cost))

    def _combine(self, kinks: Array, amounts: Array) -> Array:
        """Σ amount · (x, 1) over the kinks' rows."""
        places = self._terms.places[kinks]

        def part(start: int, stop: int) -> Array:
            total = np.zeros(self._compliance.size)
            kernels.combine(self._lines, places[start:stop], amounts[start:stop], total)
            return total

        return split_sum(part, kinks.size, kinks.size * self._row_cost)

    def _count_work(self, kinks: Array) -> None:
        # However few kinks are left, a step costs something.
        self.passes += kinks.size / self._live.size + 0.01


def _compliances(problem: Problem, strength: float, offsets: Array) -> tuple[Array, Array]:
    """How far each entry of the model yields to its slope, and which entries are soft."""
    data, box = problem.data, problem.penalty.box
    sizes, varies = np.append(data.spreads**2 + offsets**2, 1.0), data.spreads > 0
    # Σ compliance · size, at which one dual can move its own score by the size of y.
    unit = data.shape[0] * (data.y_spread / (problem.loss.dual_size(data.y_spread) or 1.0) or 1.0)
    costs = strength * box.l2 if problem.penalty.has_ridge else box.l1 * np.sqrt(sizes[:-1])
    compliance = np.append(np.divide(varies, costs, out=np.zeros(costs.size), where=costs > 0), 0)
    if not problem.penalty.has_ridge:
        compliance *= _L1_REACH * unit / (compliance @ sizes or 1.0)
    free = np.flatnonzero(np.append(varies & (costs == 0), data.has_intercept))
    share = max(_SOFTNESS * compliance @ sizes, _LEAST_REACH * unit) / max(free.size, 1)
    compliance[free] = share / sizes[free]
    return compliance, free if problem.penalty.has_ridge else np.flatnonzero(compliance)
