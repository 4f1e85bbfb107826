"""The parts of an interior-point method that depend on the kind of row.

Each keeps its dual values y and its own slacks and multipliers, and eliminates the latter from
Newton's equations. All that is left is Δy = W Δa + shift, for the change Δa in its rows.
"""

from __future__ import annotations

from math import inf
from typing import Protocol

import numpy as np

from subgrad.arrays import Array
from subgrad.general.metric import Bends, Metric
from subgrad.general.program import Budgets, Entries


class Barrier(Protocol):
    """`degree` counts the complementary pairs, whose products all equal μ on the central path."""

    rows: Array
    degree: int

    @property
    def y(self) -> Array: ...

    def metric(self, a: Array) -> Metric:
        """W at the current point, where the rows have the values a."""

    def shift(self, target: float, correct: float) -> Array:
        """The shift that aims at μ = target; with that share of the last direction's error."""

    def direct(self, da: Array, dy: Array) -> float:
        """Take in a direction, and return the longest step along it that stays inside."""

    def gap(self, step: float) -> float:
        """The sum of the products after such a step."""

    def advance(self, step: float) -> None: ...


class _Inequalities:
    """Linear inequalities on y. Each has y's `distance` from it, and a `multiplier`.

    A subclass says what they are: `_growth` is their matrix C, and `_pull` is Cᵀ.
    """

    y: Array
    residual: Array
    _metric: Metric

    def __init__(self, distance: Array, multiplier: Array) -> None:
        self.distance, self.multiplier, self.degree = distance, multiplier, distance.size
        self.d_distance = self.d_multiplier = np.zeros(self.degree)

    def _growth(self, dy: Array) -> Array:
        raise NotImplementedError

    def _pull(self, multipliers: Array) -> Array:
        raise NotImplementedError

    def shift(self, target: float, correct: float) -> Array:
        wanted = target - correct * self.d_distance * self.d_multiplier
        self.aim = wanted / self.distance - self.multiplier
        return self._metric.apply(self.residual + self._pull(self.aim))

    def direct(self, da: Array, dy: Array) -> float:
        self.dy, self.d_distance = dy, self._growth(dy)
        shrinkage = -self.d_distance / self.distance
        self.d_multiplier = self.aim + self.multiplier * shrinkage
        return longest_step(np.maximum(shrinkage, -self.d_multiplier / self.multiplier))

    def gap(self, step: float) -> float:
        distance = self.distance + step * self.d_distance
        return float((distance * (self.multiplier + step * self.d_multiplier)).sum())

    def advance(self, step: float) -> None:
        self.y = self.y + step * self.dy
        self.distance = self.distance + step * self.d_distance
        self.multiplier = self.multiplier + step * self.d_multiplier


class Intervals(_Inequalities):
    """`Entries`: an inequality for each finite end."""

    def __init__(self, entries: Entries, a: Array, spread: Array, mu: float) -> None:
        self.rows, lower, upper, l2, entropy = entries
        movable = lower < upper
        ends = [np.flatnonzero(movable & np.isfinite(end)) for end in (lower, upper)]
        self.at, self.side = np.concatenate(ends), np.repeat([-1.0, 1.0], list(map(len, ends)))
        self.l2, self.least_stiffness = l2, np.where(movable, l2, inf)
        self.entropy, self.curved = entropy[self.at], bool(entropy.any())

        # Start on the central path, as far as each row alone decides it.
        push, half = np.maximum(self.side * a[self.at], 0.0), (upper - lower)[self.at] / 2
        distance = np.where(half < inf, half, mu / (push + spread[self.at]))
        super().__init__(distance, push + mu / distance)
        self.y = np.where(movable, a / np.where(l2 > 0, l2, inf), lower)
        self.y[self.at] = np.concatenate([lower[ends[0]], upper[ends[1]]]) - self.side * distance

    def metric(self, a: Array) -> Metric:
        push, stiffness = self.multiplier, (self.multiplier + self.entropy) / self.distance
        if self.curved:
            push = push - self.entropy * np.log(self.distance)
        self.residual = a - self.l2 * self.y + self._pull(push)
        self._metric = Metric(1 / (self.least_stiffness + np.bincount(self.at, stiffness, a.size)))
        return self._metric

    def _growth(self, dy: Array) -> Array:
        return -self.side * dy[self.at]

    def _pull(self, multipliers: Array) -> Array:
        return np.bincount(self.at, -self.side * multipliers, self.y.size)


class ScaledIntervals(_Inequalities):
    """`Budgets`. With λ for the dual value of a limit: λ ≥ 0, y ≥ λ lower and y ≤ λ upper.

    An `entropy` is that of each distance d over λ, times λ: d log(d / λ) - d.
    """

    def __init__(self, budgets: Budgets, a: Array, spread: Array, mu: float) -> None:
        limits, rows, self.labels, lower, upper, entropy = budgets
        self.rows, self.count = np.concatenate([limits, rows]), limits.size
        self.at = np.append(np.arange(rows.size), np.flatnonzero(upper < inf))
        self.side = np.repeat([-1.0, 1.0], [rows.size, self.at.size - rows.size])
        self.ends, self.owners = np.append(lower, upper[upper < inf]), self.labels[self.at]
        self.entropy = entropy[self.at]

        k, sizes = self.count, np.bincount(self.labels)
        half = np.where(upper < inf, (upper - lower) / 2, 1 / sizes[self.labels])
        slack = np.maximum(np.bincount(self.labels, half * spread[k:]), -a[:k]) / sizes
        self.y = np.concatenate([mu / slack, (mu / slack)[self.labels] * (lower + half)])
        distance = self._growth(self.y)
        push = np.append(np.zeros(k), np.maximum(self.side * a[k:][self.at], 0.0))
        super().__init__(distance, push + mu / distance)

    def metric(self, a: Array) -> Metric:
        """The inverse of an arrowhead matrix: a diagonal, and one bend for each limit.

        That matrix sums stiffness · (Δy - slope Δλ)², over the ends and their entropies.
        """
        k, stiffness = self.count, self.multiplier / self.distance
        distance, at = self.distance[k:], np.tile(self.at, 2)
        share = distance / self.distance[self.owners]
        spent = np.bincount(self.owners, self.entropy * share)
        self.residual = a + self._pull(
            self.multiplier + np.append(spent, -self.entropy * np.log(share))
        )
        springs = np.append(stiffness[k:], self.entropy / distance)
        slopes = np.append(self.ends, self.ends - self.side * share)
        weights = 1 / np.bincount(at, springs)
        mean = np.bincount(at, springs * slopes) * weights
        pivots = stiffness[:k] + np.bincount(self.labels[at], springs * (slopes - mean[at]) ** 2)
        labels = np.concatenate([np.arange(k), self.labels])
        values = np.append(np.ones(k), mean) / np.sqrt(pivots)[labels]
        bends = Bends(np.arange(a.size), labels, values, np.ones(k))
        self._metric = Metric(np.concatenate([np.zeros(k), weights]), bends)
        return self._metric

    def _growth(self, dy: Array) -> Array:
        limits, rows = dy[: self.count], dy[self.count :]
        return np.append(limits, self.side * (limits[self.owners] * self.ends - rows[self.at]))

    def _pull(self, multipliers: Array) -> Array:
        signed = self.side * multipliers[self.count :]
        spent = np.bincount(self.owners, signed * self.ends)
        return np.append(multipliers[: self.count] + spent, -np.bincount(self.at, signed))


def longest_step(rates: Array) -> float:
    """The step at which the first quantity, shrinking at these relative rates, reaches 0."""
    fastest = float(rates.max(initial=0.0))
    return 1 / fastest if fastest else inf
