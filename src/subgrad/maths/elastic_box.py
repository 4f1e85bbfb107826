"""g(u) = l1 |u| + l2 u² / 2 on [lower, upper]: the one formula behind most penalties and losses.

As a penalty it is the Lasso, ridge, the elastic net, a sign constraint or a bound. Its
conjugate g*(r) = max of u r - g(u) is a loss of the residual r:

    loss                  lower   upper   l2    l1
    squared, r² / 2       -inf    inf     1     0
    Huber                 -δ      δ       1     0
    absolute              -1      1       0     0
    pinball               τ - 1   τ       0     0
    ReLU, hinge           0       1       0     0
    squared hinge         0       inf     1/2   0
    ε-insensitive         -1      1       0     ε
"""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from subgrad.arrays import Values
from subgrad.maths.entrywise import clip, select, soft_threshold


class ElasticBox(NamedTuple):
    """Entrywise formulas. Fields and arguments are floats or arrays that broadcast."""

    l1: Values = 0.0
    l2: Values = 0.0
    lower: Values = -inf
    upper: Values = inf

    def at(self, index: Values) -> ElasticBox:
        """The chosen entries of a box whose four fields are arrays."""
        return ElasticBox(self.l1[index], self.l2[index], self.lower[index], self.upper[index])

    def times(self, factor: Values) -> ElasticBox:
        """factor · g, on the same interval."""
        return ElasticBox(factor * self.l1, factor * self.l2, self.lower, self.upper)

    def value(self, u: Values) -> Values:
        """g(u), for u within the bounds."""
        return self.l1 * abs(u) + 0.5 * self.l2 * u * u

    def slopes(self, u: Values) -> tuple[Values, Values]:
        """The ends of the subdifferential ∂g(u), for u within the bounds."""
        left = self.l2 * u + select(u > 0, self.l1, -self.l1)
        right = self.l2 * u + select(u < 0, -self.l1, self.l1)
        return select(u <= self.lower, -inf, left), select(u >= self.upper, inf, right)

    def argmin(self, slope: Values, curvature: Values) -> Values:
        """The minimiser of g(u) + curvature u² / 2 - slope u, for l2 + curvature > 0."""
        return clip(soft_threshold(slope, self.l1) / (self.l2 + curvature), self.lower, self.upper)

    def prox(self, point: Values, step: Values) -> Values:
        """The minimiser of step · g(u) + (u - point)² / 2."""
        return self.times(step).argmin(point, 1.0)

    def maximiser(self, v: Values) -> Values:
        """The u of least size that attains g*(v): a subgradient of g*, infinite where g* is."""
        excess = soft_threshold(v, self.l1)
        unbounded = select(excess > 0, inf, select(excess < 0, -inf, 0.0))
        free = select(self.l2 > 0, excess / (self.l2 + (self.l2 == 0)), unbounded)
        return clip(free, self.lower, self.upper)

    def conjugate(self, v: Values) -> Values:
        """g*(v) = max over u of u v - g(u)."""
        u = self.maximiser(v)
        return u * (v - select(u < 0, -self.l1, self.l1) - 0.5 * self.l2 * select(self.l2, u, 0.0))

    def gap(self, u: Values, v: Values) -> Values:
        """g(u) + g*(v) - u v >= 0 (Fenchel-Young) where g*(v) is finite, without cancelling."""
        best = self.maximiser(v)
        return self.l1 * (abs(u) - abs(best)) + (u - best) * (0.5 * self.l2 * (u + best) - v)
