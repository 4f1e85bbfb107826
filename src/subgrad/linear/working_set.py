"""The columns worth solving for: those in use, and those that the slopes say are about to be."""

from __future__ import annotations

import numpy as np

from subgrad.arrays import Array
from subgrad.linear.data import Point, Rows
from subgrad.linear.problem import Problem
from subgrad.linear.quadratic.choice import gram_price
from subgrad.linear.subproblem import Solved, Subproblem

# Choosing is not worth its passes with this few columns, or with a Gram matrix this cheap (ns).
_FEW_COLUMNS, _FEW_IF_TALL, _CHEAP_GRAM = 40, 128, 1.5e6
# From this many entries, a copy of more than half of X is memory that matters.
_LARGE = 4_000_000
# A column is taken on when its slope is forecast to come within this part of its kink, or this
# one at a point that still lacks columns.
_FORECAST_NEAR, _NEAR = 0.99, 0.9
# A round takes on at most this many columns, plus this many for each one in use.
_GROWTH, _GROWTH_PER_USED = 100, 3.0
# A set is crowded from this many columns, and this many for each one in use. Then it starts again
# with this many spare ones for each.
_CROWDED, _CROWDED_PER_USED, _SPARE = 1000.0, 3.0, 0.7
_RELAX = 1.3
# A column whose slope at the start is this many times its kink will very likely enter.
_FAR_BELOW = 30.0
# Columns that already violate come before any forecast.
_PRIORITY = 1e3


class WorkingSet:
    """A growing set of columns, and the `subproblem` on them."""

    def __init__(
        self, problem: Problem, subproblem: Subproblem, coefs: Array, least_strength: float
    ) -> None:
        self._problem, self.subproblem = problem, subproblem
        self._columns = np.empty(0, np.int64)
        self.coordinates: Array | slice = self._columns
        self.is_whole, self._crowded = False, _CROWDED
        if least_strength == 0 or self._is_small():
            self._take_all()
        else:
            self._take(np.flatnonzero(self._needed([coefs])))

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.subproblem.problem.data.shape[1]

    def anticipate(self, start: Solved, strength: float) -> None:
        """Take all of a tall table at once, if `strength` is so weak that most of it will enter."""
        count, width = self._problem.data.shape
        if not self.is_whole and count > 2 * width and not self._problem.data.is_sparse:
            entries = self._problem.penalty.entry_strengths(start.slopes)
            if 2 * np.count_nonzero(entries > _FAR_BELOW * strength) > width:
                self._take_all()

    def grow(self, unfinished: list[Solved], trail: list[Solved], strength: float) -> int:
        """Take on what `unfinished` points lack, and what `trail` forecasts down to `strength`.

        Returns the number of new columns.
        """
        if self.is_whole:
            return 0
        penalty, last = self._problem.penalty, trail[-1]
        forecast = last.slopes
        if len(trail) > 1 and trail[0].strength > last.strength > strength:
            reach = (last.strength - strength) / (trail[0].strength - last.strength)
            forecast = forecast + min(reach, 2.0) * (last.slopes - trail[0].slopes)
        urgency = penalty.entry_strengths(forecast) / (_FORECAST_NEAR * strength)
        for point in unfinished:
            violation = penalty.entry_strengths(point.slopes) / point.strength
            np.maximum(
                urgency, np.where(violation > 1, _PRIORITY, 1 / _NEAR) * violation, out=urgency
            )
        used = np.count_nonzero(last.coefs) / penalty.outputs
        outside = urgency.copy()
        outside[self._columns] = 0.0
        wanted = _most_urgent(outside, 1.0, _GROWTH + _GROWTH_PER_USED * used)
        if wanted.size and self.size + wanted.size > max(self._crowded, _CROWDED_PER_USED * used):
            self._start_again(urgency, [point.coefs for point in unfinished + trail[-2:]])
        elif wanted.size:
            self._take(wanted)
        return wanted.size

    def expand(self, points: list[Solved]) -> Point:
        """The subproblem's points as points of the whole problem."""
        point = Point(np.array([p.coefs for p in points]), np.array([p.intercepts for p in points]))
        if self.is_whole:
            return point
        coefs = np.zeros((len(points), self._problem.penalty.size))
        coefs[:, self.coordinates] = point.coefs
        rows = self.subproblem.problem.data
        return Point(
            coefs, point.intercepts, rows.scores(point) if isinstance(rows, Rows) else None
        )

    def _needed(self, points: list[Array]) -> Array:
        """Which columns have no kink to rest on, or are in use, alone or in a group."""
        penalty = self._problem.penalty
        sizes = np.abs(points).max(axis=0)
        kept = (penalty.kink_sizes == 0) | (sizes != 0) | (penalty.stiffness(sizes) > 0)
        return kept.reshape(penalty.outputs, -1).any(axis=0)

    def _start_again(self, urgency: Array, points: list[Array]) -> None:
        """Shed the idle columns, but for the most urgent. Each time takes a larger crowd."""
        needed = self._needed(points)
        spare = _most_urgent(np.where(needed, 0.0, urgency), 0.0, _GROWTH + _SPARE * needed.sum())
        self._columns, self._crowded = self._columns[:0], _RELAX * self._crowded
        self._take(np.concatenate([np.flatnonzero(needed), spare]))

    def _is_small(self) -> bool:
        data = self._problem.data
        count, width = data.shape
        if width <= (_FEW_IF_TALL if count > 10 * width else _FEW_COLUMNS):
            return True
        known = data.moments is not None or gram_price(data, width) + width**2 <= _CHEAP_GRAM
        return self._problem.loss.is_quadratic and known

    def _take(self, added: Array) -> None:
        data, kept = self._problem.data, self._columns.size
        if kept + added.size > data.shape[1] * (0.5 if data.entries > _LARGE else 0.9):
            self._take_all()
            return
        self._columns = np.concatenate([self._columns, added])
        self.coordinates = self._problem.penalty.coordinates(self._columns)
        earlier = self.subproblem.problem if kept else None
        self.subproblem.grow(self._problem.restrict(self._columns, earlier), kept)

    def _take_all(self) -> None:
        self.is_whole, self.coordinates = True, slice(None)
        self.subproblem.grow(self._problem, 0)


def _most_urgent(urgency: Array, above: float, room: float) -> Array:
    wanted, count = np.flatnonzero(urgency > above), int(room)
    if wanted.size <= count:
        return wanted
    # The columns of a group are equally urgent, so a threshold keeps them together.
    return wanted[urgency[wanted] >= np.partition(urgency[wanted], -count)[-count]]
