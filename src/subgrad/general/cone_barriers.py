"""The `Barrier` of second-order cones, as constraints and as norms in the objective."""

from __future__ import annotations

import numpy as np

from subgrad.arrays import Array
from subgrad.general.barriers import longest_step
from subgrad.general.metric import Bends, Metric
from subgrad.general.program import Cones, Norms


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

    def shift(self, target: float, correct: float) -> Array:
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

    def _aim(self, target: float, correct: float) -> Array:
        """The u in Δv + S⁻² Δs = u."""
        if not correct:
            return -self.v
        k, scaled, back = self.degree, self.scaled, self.flip * self.w
        ds, dv = correct * self._boost(back, self.ds), self._boost(self.w, self.dv)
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
        return longest_step(np.maximum(*rates))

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

    def shift(self, target: float, correct: float) -> Array:
        k, self.aim = self.degree, self._aim(target, correct)
        through_head = (2 * self.w[:k] * self.aim[:k] / self.pivot)[self.labels] * self.w
        return self._metric.apply(self.residual) - (self.aim + through_head)[k:]

    def direct(self, da: Array, dy: Array) -> float:
        k = self.degree
        ds, dv = (np.concatenate([np.zeros(k), tail]) for tail in (da + self.residual, -dy))
        along = 2 * self.w[:k] * self._dot(self.w, ds)
        ds[:k] = (self.eta[:k] ** 2 * self.aim[:k] + along) / self.pivot
        return self._direct(ds, dv)
