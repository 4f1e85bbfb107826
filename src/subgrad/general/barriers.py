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
from subgrad.general.program import Cones, Entries, Norms


class Barrier(Protocol):
    """`degree` counts the complementary pairs, whose products all equal μ on the central path."""

    rows: Array
    degree: int

    @property
    def y(self) -> Array: ...

    def metric(self, a: Array) -> Metric:
        """W at the current point, where the rows have the values a."""

    def shift(self, target: float, correct: bool) -> Array:
        """The shift that aims at μ = target; `correct` adds the last direction's second order."""

    def direct(self, da: Array, dy: Array) -> float:
        """Take in a direction, and return the longest step along it that stays inside."""

    def gap(self, step: float) -> float:
        """The sum of the products after such a step."""

    def advance(self, step: float) -> None: ...


class Intervals:
    """`Entries`. Each finite end of an interval has y's distance from it, and a multiplier."""

    def __init__(self, entries: Entries, a: Array, spread: Array, mu: float) -> None:
        self.rows, lower, upper, self.l2, entropy = entries
        self.movable = lower < upper
        ends = [np.flatnonzero(self.movable & np.isfinite(end)) for end in (lower, upper)]
        self.at, self.side = np.concatenate(ends), np.repeat([-1.0, 1.0], list(map(len, ends)))
        self.entropy, self.degree = entropy[self.at], self.at.size
        self.curved = bool(self.entropy.any())
        self.free = np.isinf(lower) & np.isinf(upper)

        # Start on the central path as far as each row alone decides it.
        push, half = np.maximum(self.side * a[self.at], 0.0), (upper - lower)[self.at] / 2
        self.distance = np.where(half < inf, half, mu / (push + spread[self.at]))
        self.multiplier = push + mu / self.distance
        self.y = np.where(self.movable, a / np.where(self.l2 > 0, self.l2, inf), lower)
        self.y[self.at] = (
            np.concatenate([lower[ends[0]], upper[ends[1]]]) - self.side * self.distance
        )
        self.dy = np.zeros(a.size)
        self.d_distance = self.d_multiplier = np.zeros(self.degree)

    def metric(self, a: Array) -> Metric:
        pull, stiffness = self.multiplier, (self.multiplier + self.entropy) / self.distance
        if self.curved:
            pull = pull - self.entropy * np.log(self.distance)
        self.residual = a - self.l2 * self.y - self._gather(self.side * pull)
        self.weights = self.movable / (self.l2 + self._gather(stiffness))
        self.weights[~self.movable] = 0.0
        return Metric(self.weights)

    def shift(self, target: float, correct: bool) -> Array:
        wanted = target - self.d_distance * self.d_multiplier if correct else target
        self.aim = wanted / self.distance - self.multiplier
        return self.weights * (self.residual - self._gather(self.side * self.aim))

    def direct(self, da: Array, dy: Array) -> float:
        self.dy, self.d_distance = dy, -self.side * dy[self.at]
        shrinkage = -self.d_distance / self.distance
        self.d_multiplier = self.aim + self.multiplier * shrinkage
        return _longest(np.maximum(shrinkage, -self.d_multiplier / self.multiplier))

    def gap(self, step: float) -> float:
        distance = self.distance + step * self.d_distance
        return float(np.sum(distance * (self.multiplier + step * self.d_multiplier)))

    def advance(self, step: float) -> None:
        self.y = self.y + step * self.dy
        self.distance = self.distance + step * self.d_distance
        self.multiplier = self.multiplier + step * self.d_multiplier

    def _gather(self, values: Array) -> Array:
        return np.bincount(self.at, values, self.y.size)


class SecondOrderCones:
    """`Cones`, with the scaling of Nesterov and Todd. A vector holds all heads, then all tails.

    The slack s tracks the rows, its multiplier is v = -y, and both stay inside the cones.
    """

    def __init__(self, cones: Cones, a: Array, spread: Array, mu: float) -> None:
        self._lay_out(np.concatenate([cones.heads, cones.tails]), cones.heads.size, cones.labels)
        k, self.s = self.degree, a.copy()
        self.s[:k] = np.maximum(a[:k], 2 * self._tail_length(a)) + spread[:k]
        self.v = mu * self.flip * self.s / self._determinant(self.s)[self.labels]

    def _lay_out(self, rows: Array, count: int, labels: Array) -> None:
        self.rows, self.degree = rows, count
        self.labels = np.concatenate([np.arange(count), labels])
        self.flip = np.repeat([1.0, -1.0], [count, labels.size])
        self.ds = self.dv = np.zeros(self.labels.size)

    @property
    def y(self) -> Array:
        return -self.v

    def metric(self, a: Array) -> Metric:
        self._scale()
        self.residual = a - self.s
        bend = 2**0.5 * self.flip * self.w / self.eta
        bends = Bends(np.arange(a.size), self.labels, bend, np.ones(self.degree))
        self._metric = Metric(-self.flip / self.eta**2, bends)
        return self._metric

    def shift(self, target: float, correct: bool) -> Array:
        return self._metric.apply(self.residual) - self._aim(target, correct)

    def direct(self, da: Array, dy: Array) -> float:
        return self._direct(da + self.residual, -dy)

    def gap(self, step: float) -> float:
        return float(np.sum((self.s + step * self.ds) * (self.v + step * self.dv)))

    def advance(self, step: float) -> None:
        self.s, self.v = self.s + step * self.ds, self.v + step * self.dv

    def _scale(self) -> None:
        """Find η and w, which define the symmetric S with S v = S⁻¹ s."""
        self.s_size, self.v_size = (np.sqrt(self._determinant(u)) for u in (self.s, self.v))
        s, v = self.s / self.s_size[self.labels], self.v / self.v_size[self.labels]
        self.w = (s + self.flip * v) / np.sqrt(2 + 2 * self._dot(s, v))[self.labels]
        self.eta = np.sqrt(self.s_size / self.v_size)[self.labels]
        self.scaled = self.eta * self._boost(self.w, self.v)

    def _aim(self, target: float, correct: bool) -> Array:
        """The u in Δv + S⁻² Δs = u."""
        if not correct:
            return -self.v
        k, scaled, back = self.degree, self.scaled, self.flip * self.w
        ds, dv = self._boost(back, self.ds), self._boost(self.w, self.dv)
        wanted = -(ds[:k][self.labels] * dv + dv[:k][self.labels] * ds)
        wanted[:k] = target - self._dot(ds, dv)
        # Divide by the scaled point, in the algebra of the cone.
        head = self._dot(self.flip * scaled, wanted) / (self.s_size * self.v_size)
        quotient = (wanted - head[self.labels] * scaled) / scaled[:k][self.labels]
        quotient[:k] = head
        return self._boost(back, quotient) / self.eta - self.v

    def _direct(self, ds: Array, dv: Array) -> float:
        self.ds, self.dv, rates = ds, dv, []
        for point, size, change in ((self.s, self.s_size, ds), (self.v, self.v_size, dv)):
            # Seen from a frame in which the point is on the axis.
            seen = self._boost(self.flip * point / size[self.labels], change)
            rates.append((self._tail_length(seen) - seen[: self.degree]) / size)
        return _longest(np.maximum(*rates))

    def _boost(self, w: Array, u: Array) -> Array:
        """u under the hyperbolic rotation that takes the axis to w."""
        k = self.degree
        head = self._dot(w, u)
        result = u + ((head + u[:k]) / (1 + w[:k]))[self.labels] * w
        result[:k] = head
        return result

    def _dot(self, u: Array, v: Array) -> Array:
        return np.bincount(self.labels, u * v)

    def _tail_length(self, u: Array) -> Array:
        k = self.degree
        return np.sqrt(np.bincount(self.labels[k:], u[k:] ** 2, k))

    def _determinant(self, u: Array) -> Array:
        head, tail = u[: self.degree], self._tail_length(u)
        return (head - tail) * (head + tail)


class SumOfNorms(SecondOrderCones):
    """`Norms`: cones whose heads are their own variables, with multipliers fixed at the radii."""

    def __init__(self, norms: Norms, a: Array, spread: Array, mu: float) -> None:
        self._lay_out(norms.rows, norms.radius.size, norms.labels)
        self.s = np.concatenate([norms.radius, a])
        self.s[: self.degree] = 2 * self._tail_length(self.s) + mu / norms.radius
        self.v = self.flip * self.s * (norms.radius / self.s[: self.degree])[self.labels]

    @property
    def y(self) -> Array:
        return -self.v[self.degree :]

    def metric(self, a: Array) -> Metric:
        k = self.degree
        self._scale()
        self.residual, self.pivot = a - self.s[k:], 2 * self.w[:k] ** 2 - 1
        bend = (np.sqrt(2 / self.pivot)[self.labels] * self.w / self.eta)[k:]
        bends = Bends(np.arange(a.size), self.labels[k:], bend, np.full(k, -1.0))
        self._metric = Metric(self.eta[k:] ** -2, bends)
        return self._metric

    def shift(self, target: float, correct: bool) -> Array:
        k, self.aim = self.degree, self._aim(target, correct)
        through_head = (2 * self.w[:k] * self.aim[:k] / self.pivot)[self.labels] * self.w
        return self._metric.apply(self.residual) - (self.aim + through_head)[k:]

    def direct(self, da: Array, dy: Array) -> float:
        k = self.degree
        ds, dv = (np.concatenate([np.zeros(k), tail]) for tail in (da + self.residual, -dy))
        along = 2 * self.w[:k] * self._dot(self.w, ds)
        ds[:k] = (self.eta[:k] ** 2 * self.aim[:k] + along) / self.pivot
        return self._direct(ds, dv)


def _longest(rates: Array) -> float:
    """The step at which the first quantity, shrinking at these relative rates, reaches 0."""
    fastest = float(rates.max(initial=0.0))
    return 1 / fastest if fastest else inf
