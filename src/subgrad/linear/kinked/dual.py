"""The dual of a problem with a ridge, and two ways up it: sweeps and conjugate gradients.

A ridge makes the model a simple function of the duals, w = shrink(compliance · Xᵀu), so moving a
dual costs one row. The intercept and other columns without a ridge get one about a moving centre,
which makes them *soft*: the multipliers of an augmented Lagrangian.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from subgrad.arrays import EPS, Array
from subgrad.linear.data import Data, Point, Rows
from subgrad.linear.kinked import dual_kernels as kernels
from subgrad.linear.kinked.goal import as_point
from subgrad.linear.kinked.kinks import dual_ranges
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
# Rows that lag get this part of a sweep's work, in at most so many visits each, of this length.
_FOCUS_WORK, _REPEATS, _FOCUS_LENGTH = 0.5, 100, 1.6
# A step that runs into so many ends that it would descend is cut by this factor, so many times.
_CUT, _MOST_CUTS = 0.3, 20
# A sparse entry takes as long as streaming this many numbers.
_SPARSE_COST = 3
# The nanoseconds that a sweep spends on each dense entry, on each row, and in Python. A step of
# conjugate gradients spends this many times as long in Python.
_ENTRY_TIME, _ROW_TIME, CALL_TIME, _CONJUGATE_CALLS = 0.6, 30.0, 12e3, 2


class Dual:
    """A dual for each row, and the model that they give.

    Attributes:
        playing: The rows that are being worked on, ascending. The others are settled at an end.
        passes, time: The work so far, in passes over all the rows and about in nanoseconds.
    """

    def __init__(self, problem: Problem, strength: float, start: Point) -> None:
        rows, loss = problem.data, problem.loss
        assert isinstance(rows, Rows)
        assert isinstance(loss, ResidualLoss)
        self._problem, self._rows, self._strength = problem, rows, strength
        self._row_cost = rows.entries / rows.shape[0] * (_SPARSE_COST if rows.is_sparse else 1)

        self._compliance, self._soft = _compliances(problem, strength)
        own = self._compliance[:-1]
        # Sweeps are faster with one number for all the coefficients.
        self._brief = self._compliance[-2:] if own.min() == own.max() else self._compliance
        self._shrinkage = None
        if not problem.penalty.is_smooth:
            l1, _, lower, upper = problem.penalty.box.times(strength)
            self._shrinkage = ElasticBox(l1 * own, np.zeros(own.size), lower, upper)

        lines, offsets = rows.design.rows()
        self._stored = lines, offsets if offsets.any() else offsets[:0]
        self._tube: float = loss.box.l1
        self._weights = np.where(rows.weights > 0, rows.weights, 1.0)
        self._terms = terms = np.zeros(rows.shape[0], kernels.TERM)
        lower, upper = dual_ranges(rows, loss, loss.box.lower, loss.box.upper)
        terms["target"], terms["lower"], terms["upper"] = rows.y, lower, upper
        terms["smoothing"] = smoothing = loss.box.l2 / self._weights
        squares = np.empty(terms.size)
        split(partial(kernels.squares, lines, own, squares), terms.size, rows.entries)
        if offsets.any():
            terms["lean"] = lean = rows.design.product((own * offsets)[None])[0]
            squares -= 2 * lean + own @ offsets**2
        # A row of zeros would take infinite steps.
        squares = np.maximum(squares, EPS**2 * squares.max() or 1.0)
        terms["response"] = squares + smoothing + self._compliance[-1]

        self._live = np.flatnonzero(lower < upper)
        self._model, self._held = np.zeros(own.size + 1), np.zeros(own.size)
        if isinstance(start.duals, np.ndarray):
            terms["dual"] = duals = np.clip(start.duals[0, 0] * rows.weights, lower, upper)
            self._model = self._compliance * self._combine(self._live, duals[self._live])
        self._centres = np.append(start.coefs, start.intercepts)[self._soft]
        self._model[self._soft] += self._centres
        self._shrink(self._model, self._held)
        self.playing, self.passes, self.time = self._live.copy(), 0.0, 0.0
        self._seed = np.ones(1, np.uint64)

    def check(self) -> tuple[float, float]:
        """The objective and the gap. Every row is back in play."""
        self.playing, terms, coefs = self._live.copy(), self._terms, self._model[:-1]
        gap, duals = self._measure(), terms["dual"].copy()
        losses = gap + duals @ (terms["residual"] + terms["smoothing"] * duals / 2)
        losses -= self._tube * np.abs(duals).sum()
        penalty = self._strength * self._problem.penalty.increase(0 * coefs, coefs)
        # A soft coordinate that is off its centre shows an equation that the duals miss.
        drift = self._model[self._soft] - self._centres
        return float(losses + penalty), gap + drift**2 @ (1 / self._compliance[self._soft])

    def narrow(self) -> float:
        """Leave out the settled rows. Returns the part of the others that is between its ends."""
        count, inside = kernels.drop_settled(self._terms, self._tube, self.playing)
        self.playing = self.playing[:count]
        return inside / max(count, 1)

    def sweep(self, length: float) -> float:
        """Move each dual in play `length` times the way to its best. Returns the gap seen."""
        self._recentre(_DAMPING)
        kernels.shuffle(order := self.playing.copy(), self._seed)
        return self._sweep(order, length)

    def focus(self) -> bool:
        """Whether a few rows lag behind, as near-duplicates do. If so, sweep those often."""
        few = np.empty_like(self.playing)
        if count := kernels.find_laggards(self._terms, self._tube, self.playing, few):
            kernels.shuffle(few := few[:count], self._seed)
            repeats = min(int(_FOCUS_WORK * self.playing.size / count), _REPEATS)
            self._sweep(np.tile(few, repeats), _FOCUS_LENGTH)
        return count > 0

    def conjugate_gradients(self) -> Iterator[float]:
        """Move the duals in play together, and yield their gap before each step.

        A dual that meets an end stops there, and the others keep their direction.
        """
        self._recentre(1.0)
        playing, progress = self.playing, math.inf
        state, table = (self._terms, self._tube, playing), np.zeros((5, playing.size))
        direction, _, _, moved, cut = table
        while True:
            self._count_work(playing.size, _CONJUGATE_CALLS)
            yield self._measure()
            progress, slope, curvature = kernels.conjugate(*state, table, progress)
            slopes = self._combine(playing, direction)
            yielding = self._compliance * slopes
            if self._shrinkage is not None:
                yielding[:-1] *= self._model[:-1] != 0
            step = slope / (slopes.dot(yielding) + curvature or 1.0)
            for _ in range(_MOST_CUTS):
                gain, stopped = kernels.try_step(*state, direction, step, moved, cut)
                pull = step * slopes
                if stopped:
                    places = cut.nonzero()[0]
                    pull += self._combine(playing[places], cut[places])
                model, held = self._model + self._compliance * pull, self._held
                if self._shrinkage is not None:
                    self._shrink(model, held := held.copy())
                if 2 * gain > pull.dot(model - self._model):
                    break
                step *= _CUT
            else:
                return
            self._terms["dual"][playing], self._model, self._held = moved, model, held
            if stopped:
                direction[places] = 0.0

    def point(self) -> Point:
        """The current point."""
        duals = self._problem.loss.clip(self._terms["dual"] / self._weights, self._rows.y)
        return as_point(self._model[:-1].copy(), self._model[-1], duals)

    def _shrink(self, model: Array, held: Array) -> None:
        """Apply the L1 terms and bounds afresh, in place. `held` is what they took off before."""
        if self._shrinkage is not None:
            kernels.shrink(self._shrinkage, model, held)

    def _sweep(self, rows: Array, length: float) -> float:
        state = *self._stored, self._terms, self._tube, rows, self._model
        gap = kernels.sweep(*state, self._brief, length)
        self._shrink(self._model, self._held)
        self._count_work(rows.size, 1)
        return gap

    def _recentre(self, part: float) -> None:
        if self._soft.size:
            move = part * (self._model[self._soft] - self._centres)
            self._model[self._soft] += move
            self._centres += move
            self._shrink(self._model, self._held)

    def _measure(self) -> float:
        state = *self._stored, self._terms, self._tube, self.playing, self._model
        task = partial(kernels.measure, *state)
        return sum(split(task, self.playing.size, self.playing.size * self._row_cost))

    def _combine(self, rows: Array, amounts: Array) -> Array:
        """Σ amount · (x, 1) over some centred rows x."""

        def part(start: int, stop: int) -> Array:
            total = np.zeros(self._compliance.size)
            kernels.combine(*self._stored, rows[start:stop], amounts[start:stop], total)
            return total

        return split_sum(part, rows.size, rows.size * self._row_cost)

    def _count_work(self, rows: int, calls: int) -> None:
        # However few rows are left, a step costs something.
        self.passes += rows / self._live.size + 0.01
        self.time += rows / self._live.size * pass_time(self._rows) + calls * CALL_TIME


def pass_time(data: Data) -> float:
    """About the nanoseconds of a sweep over all the rows, less its `CALL_TIME`."""
    entries = data.entries * (_SPARSE_COST if data.is_sparse else 1)
    return entries * _ENTRY_TIME + data.shape[0] * _ROW_TIME


def _compliances(problem: Problem, strength: float) -> tuple[Array, Array]:
    """How far each entry of the model yields to its slope, and which entries are soft."""
    data, box = problem.data, problem.penalty.box
    sizes, varies = np.append(data.spreads**2, 1.0), data.spreads > 0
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
